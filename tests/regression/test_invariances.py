"""A table that says the same in other words gives the same posterior, in value and gradient."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from posed import model_of

from ergodica.backend.resources import Backend
from ergodica.regression.likelihood.closed_form import Likelihood
from ergodica.regression.model import RegressionModel
from ergodica.regression.posterior import RegressionPosterior
from ergodica.regression.problem import pose

ROWS = 48
rng = np.random.default_rng(0)
TABLE = pd.DataFrame({name: rng.normal(size=ROWS) for name in "xz"} | {"w": 1.0})
TABLE = TABLE.assign(y=rng.gamma(5, 2, ROWS), n=rng.poisson(2, ROWS).clip(0, 4), t=6)
TABLE = TABLE.assign(g=np.resize([*"abcde"], ROWS), h=np.resize([*"uvw"], ROWS))
MODELS = {
    "gaussian": "y | weights(w) ~ x + h + (z|g)",
    "student": "y | weights(w) ~ x + z * h",
    "gamma": "y | weights(w) ~ x + z",
    "bernoulli": "I(n > 1) | weights(w) ~ x + h",
    "binomial": "n | trials(t) + weights(w) ~ x + (1|g)",
    "poisson": "n | weights(w) ~ 0 + h + x + offset(z)",
    "negbinomial": "n | weights(w) ~ x + (0 + z|g)",
    "categorical": "h | weights(w) ~ x + z",
    "ordinal": "n | weights(w) ~ x + h",
}
pytestmark = pytest.mark.usefixtures("float64")
few = settings(max_examples=2)
seeds, factors, shifts = st.integers(0, 2**31), st.floats(1e-6, 1e6), st.floats(-1e4, 1e4)


@cache
def reference(family):
    return model_of(pose(MODELS[family], TABLE, family))


def assert_same(family, one, other):
    """At the same points, in the same coordinates. Gives each table's parameters there."""
    anchor, (mapping,) = reference(family).anchor, reference(family)._maps
    coordinates, gains = [mapping._coordinates[np.dtype(float)]], [mapping._gains[1:]]
    points = np.random.default_rng(1).normal(0, 0.3, (3, reference(family)._space.size))
    found, written = [], []
    for problem in (pose(MODELS[family], table, family) for table in (one, other)):
        model = RegressionModel(problem.regression, anchor, coordinates, gains)
        rows = Likelihood(problem.regression, problem.data_in(float), Backend(), np.dtype(float))
        values, gradients = RegressionPosterior(model, rows).evaluate(points)
        found.append(np.column_stack([values - values[0], gradients]))
        written.append(
            pd.DataFrame({k: x[0] for k, x in model._draws(points[None]).by_name().items()})
        )
    np.testing.assert_allclose(*found, rtol=1e-7, atol=1e-6)
    return written


@pytest.mark.parametrize("family", MODELS)
@few
@given(seed=seeds)
def test_the_order_of_rows_and_columns_does_not_matter(family, seed):
    shuffled = TABLE.sample(frac=1, random_state=seed).iloc[:, ::-1]
    pd.testing.assert_frame_equal(*assert_same(family, TABLE, shuffled), rtol=1e-8)


@pytest.mark.parametrize("family", MODELS)
@few
@given(seed=seeds)
def test_a_whole_weight_is_so_many_copies_of_its_row(family, seed):
    weights = np.random.default_rng(seed).integers(0, 4, ROWS)
    copies = TABLE.loc[TABLE.index.repeat(weights)]
    if any(copies[name].nunique() < TABLE[name].nunique() for name in "ngh"):
        weights += 1
        copies = TABLE.loc[TABLE.index.repeat(weights)]
    pd.testing.assert_frame_equal(*assert_same(family, TABLE.assign(w=weights), copies), rtol=1e-8)


@pytest.mark.parametrize("family", MODELS)
@few
@given(factor=factors, shift=shifts)
def test_a_columns_units_change_only_its_slope_and_the_intercepts(family, factor, shift):
    before, after = assert_same(family, TABLE, TABLE.assign(x=factor * (TABLE["x"] + shift)))
    for name in before:
        suffix = name[name.index("[") :] if family == "categorical" else ""
        expected, slope = before[name], before["x" + suffix]
        if name == "x" + suffix:
            expected = slope / factor
        elif name.startswith("cutpoint"):
            expected = expected + shift * slope
        elif name.startswith("h=" if family == "poisson" else "Intercept"):
            expected = expected - shift * slope
        np.testing.assert_allclose(after[name], expected, rtol=1e-7, err_msg=name)


@pytest.mark.parametrize("family", ["gaussian", "student"])
@few
@given(factor=factors, shift=shifts)
def test_the_responses_units_are_those_of_every_parameter(family, factor, shift):
    before, after = assert_same(family, TABLE, TABLE.assign(y=factor * (TABLE["y"] + shift)))
    before["Intercept"] += shift
    units = np.where(before.columns.str.startswith("cor("), 1, factor)
    np.testing.assert_allclose(after, before * units, rtol=1e-7)


@few
@given(factor=factors)
def test_a_gamma_responses_units_change_only_the_intercept(factor):
    before, after = assert_same("gamma", TABLE, TABLE.assign(y=factor * TABLE["y"]))
    before["Intercept"] += np.log(factor)
    np.testing.assert_allclose(after, before, rtol=1e-7)
