"""Each family's derivatives in closed form, against JAX's of the same density."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ergodica.families.catalogue import FAMILIES

ROWS, POINTS = 12, 3
STIRLING = 7 / (1680 * 4**7)  # the slope in log z of the first term that the densities leave out
SIZES = {"categorical": (3, 0), "ordinal": (1, 2)}  # outputs and further parameters


def example(name, seed, reach=1.0, rows=ROWS):
    """Responses from the family itself, with the trials and parameters of the first point."""
    family, rng = FAMILIES[name], np.random.default_rng(seed)
    outputs, further = SIZES.get(name, (1, int(bool(family.dispersion))))
    eta = np.repeat(reach * rng.normal(size=(outputs, 1, POINTS)), rows, axis=1)
    aux, trials = rng.lognormal(1, 1, (further, POINTS)), np.full((rows, 1), 7.0)
    y = family.simulate(trials, eta[..., :1], aux[:, :1], rng.uniform(1e-9, 1, (2, rows, 1)))
    return y.astype(float), trials, eta, aux


@partial(jax.jit, static_argnums=0)
def by_autodiff(family, y, trials, eta, aux, weights):
    def values(eta, log_aux):
        with jax.numpy_rank_promotion("allow"):
            return family.log_density(y, trials, eta, jnp.exp(log_aux))

    found, pull_back = jax.vjp(values, eta, jnp.log(aux))
    weights = jnp.broadcast_to(weights[:, None], found.shape)
    return found, pull_back(jnp.ones_like(found))[0], pull_back(weights)[1]


@pytest.mark.parametrize("name", FAMILIES)
@given(seed=st.integers(0, 2**32), reach=st.sampled_from([0, 1, 5]))
def test_scores_are_the_densitys_derivatives_in_either_precision(name, seed, reach):
    family, weights = FAMILIES[name], np.linspace(0, 2, ROWS)
    narrow = [x.astype(np.float32) for x in (*example(name, seed, reach), weights)]
    wide = [x.astype(float) for x in narrow]
    with jax.enable_x64():
        exact = jax.device_get(by_autodiff(family, *wide))
    size = np.sqrt(1 + abs(wide[0]).max())
    for arrays, tolerance in [(wide, STIRLING * weights.sum()), (narrow, 1e-4 * size)]:
        score, values = family.score(*arrays), family.log_density(*arrays[:-1])
        assert score.eta.dtype == values.dtype == arrays[0].dtype
        found = values, score.eta, np.broadcast_to(score.log_aux, arrays[3].shape)
        for ours, theirs in zip(found, exact, strict=True):
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance)


@pytest.mark.parametrize("name", FAMILIES)
def test_information_is_the_variance_of_the_score(name):
    family, rows = FAMILIES[name], 40_000
    y, trials, eta, aux = example(name, 0, rows=rows)
    squares = family.score(y, trials, eta, aux, np.ones(rows)).eta[..., 0] ** 2
    information = np.broadcast_to(family.information(trials, eta, aux), eta.shape)[:, 0, 0]
    assert (abs(squares.mean(1) - information) < 4.5 * squares.std(1) / rows**0.5).all()
