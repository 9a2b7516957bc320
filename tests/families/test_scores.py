"""Each family's derivatives in closed form, against JAX's of the same density."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats

from ergodica.families.catalogue import FAMILIES, composed
from ergodica.families.known import Known
from ergodica.families.numeric import STEP

ROWS, POINTS = 12, 3
STIRLING = 7 / (1680 * 4**7)  # the slope in log z of the first term that the densities leave out
DIFFERENCES = 30 * STEP  # the error of a forward difference, for curvatures that are of order 10
LINKS = [("bernoulli", link) for link in FAMILIES["bernoulli"].links[1:]]
LINKS += [("ordinal", "probit"), ("ordinal", "cloglog"), ("gamma", "identity"), ("student", "log")]
FORMS = FAMILIES | {f"{name} {link}": composed(FAMILIES[name], link) for name, link in LINKS}
FORMS["gaussian se"] = composed(FAMILIES["gaussian"], se=True)
FORMS["student se"] = composed(FAMILIES["student"], se=True, sigma=True)
BOUNDED = {
    f"{name} bounded": composed(family, cens=True, trunc=True)
    for name, family in FAMILIES.items()
    if family.has_cdf
}
BOUNDED["gaussian se bounded"] = composed(
    FAMILIES["gaussian"], "log", se=True, sigma=True, cens=True, trunc=True
)
EVERY = FORMS | BOUNDED
# JAX takes seconds to compile the derivatives of the incomplete gamma and beta functions.
SLOW = ("student", "gamma", "beta", "zero_inflated_negbinomial", "hurdle_poisson")
COMPILED = [*FORMS, "gaussian bounded", "weibull bounded"]
COMPILED += [pytest.param(f"{name} bounded", marks=pytest.mark.slow) for name in SLOW]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def example(name, seed, reach=1.0, rows=ROWS):
    """Responses from the family itself, with the parameters of the first point."""
    family, rng = EVERY[name], np.random.default_rng(seed)
    outputs, further = (
        1 + 2 * (name == "categorical"),
        len(family.parameters) + 2 * family.has_cutpoints,
    )
    eta = np.repeat(reach * rng.normal(size=(outputs, 1, POINTS)), rows, axis=1)
    possible = {"bernoulli log": -0.01 - abs(eta), "bernoulli identity": 0.5 + np.tanh(eta) / 2.1}
    eta = (possible | {"gamma identity": np.exp(eta / 4), "gaussian se bounded": eta / 2}).get(
        name, eta
    )
    eta = eta / 4 if name in BOUNDED else eta  # or all of a row's probabilities nearly cancel
    aux = rng.lognormal(1, 1, (further, POINTS))
    if family.information_power in (2, -2) and not family.is_location_scale:
        eta, aux = eta / 4, aux**0.4  # or float32 would overflow
    known = Known(np.full((rows, 1), 7.0), rng.uniform(0.5, 2, (rows, 1)))
    uniforms = rng.uniform(1e-9, 1, (family.uniforms, rows, 1))
    y = family.simulate(known, eta[..., :1], aux[:, :1], uniforms).astype(float)
    if family.response in ("positive", "proportions"):
        y = y.clip(1e-20, 0.99 if family.response == "proportions" else None)
    y = np.where(abs(y) < 1e-20, 0, y)
    return y, bounded(known, y, family) if name in BOUNDED else known, eta, aux


def bounded(known, y, family):
    """Rows that are exact or censored in each way, with each kind of truncation."""
    is_count, kind, bounds = family.response in ("counts", "binary"), *np.divmod(range(len(y)), 3)
    if family.response == "numbers":
        below, above = y - 1, y + 1
    else:
        below, above = (
            (y - 1, y + 1) if is_count else (y / 2 - (y == 0), (y + 1) / 2 + y * (y >= 1))
        )
    lb = np.where(bounds[:, None] != 1, below - (is_count or abs(below) / 2), -np.inf)
    ub = np.where(bounds[:, None] != 0, above, np.inf)
    low = np.choose(kind[:, None] % 4, [[[-np.inf]], below, lb, below])
    high = np.choose(kind[:, None] % 4, [[[np.inf]], ub, above, above])
    return replace(known, lb=lb, ub=ub, low=low, high=high)


@partial(jax.jit, static_argnums=0)
def by_autodiff(family, y, known, eta, aux, weights):
    def values(eta, log_aux):
        with jax.numpy_rank_promotion("allow"):
            return family.log_density(y, Known(**known), eta, jnp.exp(log_aux))

    found, pull_back = jax.vjp(values, eta, jnp.log(aux))
    by_eta, by_log_aux = pull_back(jnp.broadcast_to(weights[:, None], found.shape))
    return found, by_eta / weights[None, :, None], by_log_aux


@pytest.mark.parametrize("name", COMPILED)
@settings(max_examples=12, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32), reach=st.sampled_from([0, 1, 5]))
def test_scores_are_the_densitys_derivatives_in_either_precision(name, seed, reach):
    family, weights = EVERY[name], np.linspace(0.01, 2, ROWS)
    narrow = [x.astype(np.float32) for x in (*example(name, seed, reach), weights)]
    wide = [x.astype(float) for x in narrow]
    with jax.enable_x64():
        exact = jax.device_get(by_autodiff(family, wide[0], wide[1].columns, *wide[2:]))
    size = np.sqrt(1 + abs(wide[0]).max())
    finest = DIFFERENCES * size if name in BOUNDED else STIRLING * weights.sum()
    for arrays, tolerance in [(wide, finest), (narrow, 1e-4 * size)]:
        score, values = family.score(*arrays), family.log_density(*arrays[:-1])
        assert score.eta.dtype == values.dtype == arrays[0].dtype
        found = values, score.eta, np.reshape(score.log_aux, arrays[3].shape)
        for ours, theirs in zip(found, exact, strict=True):
            assert np.isfinite(theirs).all()
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance)


@pytest.mark.parametrize("name", BOUNDED)
@pytest.mark.parametrize("seed", range(3))
def test_censored_and_truncated_scores_are_the_densitys_differences(name, seed):
    family, (y, known, eta, aux), step = BOUNDED[name], example(name, seed), 1e-4
    for moved, slope in zip(np.eye(1 + len(aux)), family.slopes(y, known, eta, aux), strict=True):
        before, after = (
            family.log_density(y, known, eta + x[0], aux * np.exp(x[1:, None]))
            for x in (-step * moved, step * moved)
        )
        np.testing.assert_allclose(slope, (after - before) / (2 * step), DIFFERENCES, DIFFERENCES)


@pytest.mark.parametrize("name", [name for name in EVERY if EVERY[name].parameters])
@settings(max_examples=4)
@given(seed=st.integers(0, 2**32), dtype=st.sampled_from([np.float32, np.float64]))
def test_a_parameter_may_have_a_value_in_each_row(name, seed, dtype):
    """Each row must score as it would alone, where its value is a constant."""
    family, rng = EVERY[name], np.random.default_rng(seed)
    y, known, eta, shared = (x.astype(dtype) for x in example(name, seed))
    varied, weights = rng.integers(len(shared)), rng.uniform(0, 2, ROWS).astype(dtype)
    for rows in (1, ROWS):
        aux = [own[None] for own in shared]
        aux[varied] = rng.lognormal(0.5, 0.5, (rows, POINTS)).astype(dtype)
        score = family.score(y, known, eta, aux, weights)
        whole = [family.log_density(y, known, eta, aux), score.eta[0], *score.log_aux]
        for i in (0, ROWS - 1):
            row = y[[i]], known[[i]], eta[:, [i]], [own[i % len(own)] for own in aux]
            alone = family.score(*row, np.ones(1, dtype))
            expected = [family.log_density(*row)[0], alone.eta[0, 0], *alone.log_aux]
            np.testing.assert_allclose([x[i] for x in whole], expected, 1e-4, 1e-4)


@pytest.mark.parametrize("name", FORMS)
def test_information_is_the_variance_of_the_score(name):
    family, rows = FORMS[name], 20_000
    y, known, eta, aux = example(name, 0, rows=rows)
    eta, aux = eta[..., :1], aux[:, :1]
    squares = family.score(y, known, eta, aux, np.ones(rows)).eta[..., 0] ** 2
    information = np.broadcast_to(family.information(known, eta, aux), eta.shape)[..., 0].mean(1)
    approximation = 0.15 * information * (name == "beta_binomial")
    margin = 4.5 * squares.std(1) / rows**0.5 + approximation
    assert (abs(squares.mean(1) - information) < margin).all()


def test_a_censored_or_truncated_row_has_the_normal_distributions_curvature():
    """With the inverse Mills ratio m at a bound z, that is m (m − z), or 1 less that."""
    z, eta, aux = np.c_[[-1.0, 0, 2]], np.zeros((1, 3, 1)), np.ones((1, 1))
    mills = stats.norm.pdf(z) / stats.norm.sf(z)
    censored = composed(FAMILIES["gaussian"], cens=True).information(Known(low=z), eta, aux)
    truncated = composed(FAMILIES["gaussian"], trunc=True).information(Known(lb=z), eta, aux)
    np.testing.assert_allclose([censored, 1 - truncated], [mills * (mills - z)] * 2, rtol=1e-4)
