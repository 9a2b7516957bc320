"""Every numeric family against sums and integrals of SciPy's density, far into the tails."""

from functools import cache
from itertools import pairwise
from math import inf

import numpy as np
import pytest
from family_table import TABLE, TRIALS
from scipy import special

from ergodica.families.catalogue import FAMILIES, composed
from ergodica.families.known import Known
from ergodica.families.leveled import LeveledFamily

WITH_CDF = [name for name in TABLE if FAMILIES[name].has_cdf]
# By kind of response: values from far in one tail to far in the other.
VALUES = {
    "numbers": [-40, -3, 0.5, 2, 60],
    "positive": [1e-9, 0.3, 1, 4, 150],
    "non-negative": [0, 1e-9, 0.3, 4, 150],
    "proportions": [1e-9, 0.2, 0.5, 0.9, 1 - 2.0**-13],
    "counts": [0, 1, 3, 9, 400],
    "binary": [0, 1, 3, 5, 6],
}
NODES, WEIGHTS = np.polynomial.legendre.leggauss(24)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def column(values, dtype=float):
    return np.array(values, dtype)[:, None]


def arguments(family, rows, eta, aux, dtype=float, **known):
    known = {name: column(np.broadcast_to(x, rows), dtype) for name, x in known.items()}
    trials = np.full((rows, 1), TRIALS, dtype)
    return Known(trials, **known), np.full((1, rows, 1), eta, dtype), np.array(aux, dtype)[:, None]


def aux_of(family, dispersion=1.75):
    return (dispersion,) * bool(family.dispersion) + (0.5,) * bool(family.chance)


@cache
def atoms(name, eta, aux):
    """Values and their log probabilities: the counts, or the nodes of a quadrature whose pieces
    shrink towards each of `VALUES`, from both sides."""
    kind = FAMILIES[name].response
    if kind in ("counts", "binary"):
        y = np.arange(TRIALS + 1.0 if kind == "binary" else 3000)
        return y, TABLE[name](y, eta, *aux)
    to_y, to_u, log_slope, reach = {
        "numbers": (np.sinh, np.arcsinh, lambda u: np.log(np.cosh(u)), (-16, 16)),
        "proportions": (special.expit, special.logit, log_logistic, (-90, 34)),
    }.get(kind, (np.exp, np.log, np.positive, (-90, 25)))
    marks = to_u([y for y in VALUES[kind] if y])
    near = np.add.outer(marks, np.outer([-1, 0, 1], 4.0 ** np.arange(-8, 0))).ravel()
    edges = np.unique(np.r_[near, np.arange(*reach, 0.25)])
    half = np.diff(edges)[:, None] / 2
    u = edges[:-1, None] + half * (1 + NODES)
    y, logs = to_y(u).ravel(), (np.log(half * WEIGHTS) + log_slope(u)).ravel()
    y, logs = (np.r_[0, y], np.r_[0, logs]) if kind == "non-negative" else (y, logs)
    return y, logs + TABLE[name](y, eta, *aux)


def log_logistic(u):
    return special.log_expit(u) + special.log_expit(-u)


def log_mass(y, logs, low, high):
    return special.logsumexp(logs[(y > low) & (y <= high)])


def intervals(family):
    values = VALUES[family.response]
    return np.array([*pairwise([-inf, *values, inf]), (-inf, values[-1]), (values[0], inf)])


def test_every_numeric_family_has_a_row():
    assert {*TABLE} == {name for name, x in FAMILIES.items() if not isinstance(x, LeveledFamily)}


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.parametrize("dispersion", [0.125, 1.75, 20])
def test_densities_are_scipys_in_float32(name, dispersion):
    family = FAMILIES[name]
    y, aux = np.array(VALUES[family.response], float), aux_of(family, dispersion)
    for eta in (-12, -1, 0.5, 6):
        given = arguments(family, len(y), eta, aux, np.float32)
        found = family.log_density(column(family.encoded(y), np.float32), *given)[:, 0]
        assert found.dtype == np.float32
        expected = TABLE[name](y, eta, *aux).astype(np.float32)  # which may overflow
        np.testing.assert_allclose(found, expected, rtol=5e-5, atol=2e-5)


@pytest.mark.parametrize("name", WITH_CDF)
@pytest.mark.parametrize("eta", [-1, 0.5, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_censored_row_has_the_probability_of_its_interval(name, eta, dtype):
    family = composed(FAMILIES[name], cens=True)
    (low, high), aux = intervals(family).T, aux_of(family, 1.75 + 4 * (name == "beta") * 2)
    given = arguments(family, len(low), eta, aux, dtype, low=low, high=high)
    found = family.log_density(np.zeros((len(low), 1), dtype), *given)[:, 0]
    assert found.dtype == dtype
    weighted = atoms(name, eta, aux)
    expected = [log_mass(*weighted, *ends) for ends in zip(low, high, strict=True)]
    tolerance = 1e-5 if dtype == np.float32 else 1e-7
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", WITH_CDF)
def test_truncation_divides_the_density_and_moves_the_mean(name):
    family = composed(FAMILIES[name], trunc=True)
    (lb, ub), aux = intervals(family).T, aux_of(family, 1.75 + 4 * (name == "beta"))
    y, logs = atoms(name, 0.5, aux)
    inside = [(y > a) & (y <= b) for a, b in zip(lb, ub, strict=True)]
    likeliest = np.array([y[own][logs[own].argmax()] for own in inside])
    masses = np.array([special.logsumexp(logs[own]) for own in inside])
    means = [y[own] @ special.softmax(logs[own]) for own in inside]
    given = arguments(family, len(lb), 0.5, aux, lb=lb, ub=ub)
    expected = TABLE[name](likeliest, 0.5, *aux) - masses
    np.testing.assert_allclose(
        family.log_density(column(likeliest), *given)[:, 0], expected, 0, 1e-6
    )
    np.testing.assert_allclose(family.mean(*given)[:, 0], means, rtol=1e-6)


@pytest.mark.parametrize("name", TABLE)
def test_means_are_the_densitys(name):
    family = FAMILIES[name]
    y, logs = atoms(name, 0.5, aux := aux_of(family))
    found = family.mean(*arguments(family, 1, 0.5, aux))
    np.testing.assert_allclose(found, [[y @ np.exp(logs)]], rtol=1e-7)


def assert_drawn_from(simulated, y, logs):
    below = special.softmax(logs).cumsum()
    for position in below.searchsorted([0.05, 0.3, 0.5, 0.7, 0.95]):
        chance = min(below[position], 1)
        margin = 4.5 * np.sqrt(chance * (1 - chance) / len(simulated))
        coarseness = 0 if y[position] % 1 == 0 else below[position] - below[position - 1]
        assert abs((simulated <= y[position]).mean() - chance) <= margin + coarseness + 1e-9


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.parametrize("eta", [-1, 2])
def test_simulations_follow_the_density(name, eta):
    family, rows = FAMILIES[name], 10_000
    uniforms, aux = np.random.default_rng(0).random((family.uniforms, rows, 1)), aux_of(family, 5)
    simulated = family.simulate(*arguments(family, rows, eta, aux), uniforms)
    assert_drawn_from(simulated, *atoms(name, eta, aux))


@pytest.mark.parametrize("name", WITH_CDF)
def test_truncated_simulations_follow_the_density_between_the_bounds(name):
    family, rows = composed(FAMILIES[name], trunc=True), 3000
    values, aux = VALUES[family.response], aux_of(family)
    uniforms = np.random.default_rng(0).random((family.uniforms, rows, 1))
    y, logs = atoms(name, 0.5, aux)
    for lb, ub in [(-inf, values[2]), (values[1], values[3]), (values[3], inf)]:
        simulated = family.simulate(*arguments(family, rows, 0.5, aux, lb=lb, ub=ub), uniforms)
        assert ((simulated > lb) & (simulated <= ub)).all()
        assert_drawn_from(simulated, *(x[(y > lb) & (y <= ub)] for x in (y, logs)))


@pytest.mark.parametrize("name", ["hurdle_poisson", "hurdle_negbinomial"])
def test_past_a_hurdle_a_vanishing_mean_leaves_only_ones(name):
    family, y = FAMILIES[name], column([1, 2], np.float32)
    given = arguments(family, 2, -200, aux_of(family, 1e6), np.float32)
    expected = np.array([0, -200 - np.log(2)]) - np.log(1.5)
    np.testing.assert_allclose(family.log_density(y, *given)[:, 0], expected, atol=1e-4)
    np.testing.assert_allclose(family.slopes(y, *given)[0][:, 0], [0, 1], atol=1e-5)


def test_a_proportion_next_to_one_keeps_its_digits():
    family, y = FAMILIES["beta"], np.array([1 - 1e-12])
    found = family.log_density(column(family.encoded(y), "f4"), *arguments(family, 1, 1, [3], "f4"))
    np.testing.assert_allclose(found[0], TABLE["beta"](y, 1, 3), rtol=1e-5)


@pytest.mark.parametrize("name", ["gaussian", "student"])
@pytest.mark.parametrize("aux", [[], [1.5]])
def test_known_errors_add_to_sigma_in_squares(name, aux):
    family, se = composed(FAMILIES[name], se=True, sigma=bool(aux)), np.array([0.1, 2, 30])
    found = family.log_density(column([1, -2, 9]), *arguments(family, 3, 0.5, aux, se=se))
    expected = TABLE[name]([1, -2, 9], 0.5, np.hypot(se, sum(aux)))
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-12)


@pytest.mark.parametrize("name", WITH_CDF)
@pytest.mark.parametrize("given", ["lb", "ub"])
def test_a_bound_that_is_left_out_is_infinite(name, given):
    family = composed(FAMILIES[name], trunc=True)
    y, bound = (
        column(VALUES[family.response][2:3]),
        VALUES[family.response][1 + 2 * (given == "ub")],
    )
    uniforms, found = np.full((family.uniforms, 1, 1), 0.99), []
    for other in ({}, {"lb": -inf, "ub": inf}):
        at = arguments(family, 1, 0.5, aux_of(family), **other | {given: bound})
        values = family.log_density(y, *at), family.mean(*at), family.simulate(*at, uniforms)
        found.append(np.ravel([*values, *family.slopes(y, *at)]))
    np.testing.assert_allclose(*found, rtol=1e-9, equal_nan=False)


@pytest.mark.parametrize("shape", [30, 300, 3000])
def test_a_mean_truncated_to_a_remote_tail_is_its_bound(shape):
    family = composed(FAMILIES["weibull"], trunc=True)
    assert family.mean(*arguments(family, 1, 0, [shape], lb=9)) == pytest.approx(9)
