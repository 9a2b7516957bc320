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
    outputs, further = SIZES.get(name, (1, len(family.parameters)))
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
        found = values, score.eta, np.reshape(score.log_aux, arrays[3].shape)
        for ours, theirs in zip(found, exact, strict=True):
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance)


@pytest.mark.parametrize("name", [name for name in FAMILIES if FAMILIES[name].parameters])
@given(seed=st.integers(0, 2**32), dtype=st.sampled_from([np.float32, np.float64]))
def test_a_parameter_may_have_a_value_in_each_row(name, seed, dtype):
    """Each row must score as it would alone, where its value is a constant."""
    family, rng = FAMILIES[name], np.random.default_rng(seed)
    y, trials, eta, shared = (x.astype(dtype) for x in example(name, seed))
    varied, weights = rng.integers(len(shared)), rng.uniform(0, 2, ROWS).astype(dtype)
    for rows in (1, ROWS):
        aux = [own[None] for own in shared]
        aux[varied] = rng.lognormal(1, 1, (rows, POINTS)).astype(dtype)
        score = family.score(y, trials, eta, aux, weights)
        whole = [family.log_density(y, trials, eta, aux), score.eta[0], *score.log_aux]
        for i in (0, ROWS - 1):
            row = y[[i]], trials[[i]], eta[:, [i]], [own[i % len(own)] for own in aux]
            alone = family.score(*row, np.ones(1, dtype))
            expected = [family.log_density(*row)[0], alone.eta[0, 0], *alone.log_aux]
            np.testing.assert_allclose([x[i] for x in whole], expected, 1e-4, 1e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_information_is_the_variance_of_the_score(name):
    family, rows = FAMILIES[name], 40_000
    y, trials, eta, aux = example(name, 0, rows=rows)
    squares = family.score(y, trials, eta, aux, np.ones(rows)).eta[..., 0] ** 2
    information = np.broadcast_to(family.information(trials, eta, aux), eta.shape)[:, 0, 0]
    assert (abs(squares.mean(1) - information) < 4.5 * squares.std(1) / rows**0.5).all()
