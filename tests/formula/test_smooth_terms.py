"""A smooth's basis, the fixed terms that come with it, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline, RBFInterpolator

import ergodica as eg
from ergodica.formula import thin_plate
from ergodica.formula.thin_plate import ThinPlate
from ergodica.regression.design.layout import Layout
from ergodica.regression.problem import pose

seeds = st.integers(0, 2**32 - 1)


def table_of(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({name: rng.normal(size=rows) for name in "yxzw"})
    table["g"], table["h"] = np.resize(list("abc"), rows), np.resize(list("uv"), rows)
    table["n"] = rng.integers(1, 5, rows)
    table["o"] = pd.Categorical(table["g"], ["a", "b", "c"], ordered=True)
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows), "D")
    return table


TABLE = table_of()


def basis_of(formula, table):
    return pose(formula, table).cases.smooths[0].basis()


def test_a_full_basis_is_natural_cubic_splines_with_one_wiggliness_each():
    knots = np.sort(np.random.default_rng(0).uniform(3, 9, 12))
    spline, fine = ThinPlate.through(knots[:, None], k=12), np.linspace(*knots[[0, -1]], 20_001)
    natural = CubicSpline(knots, spline(knots[:, None]), bc_type="natural")
    np.testing.assert_allclose(spline(fine[:, None]), natural(fine), atol=1e-8)
    wiggliness = natural(fine, nu=2).T @ natural(fine, nu=2)
    np.testing.assert_allclose(wiggliness / wiggliness[0, 0], np.eye(10), atol=1e-3)
    beyond = spline(np.array([[10.0], [20.0], [30.0]]))
    np.testing.assert_allclose(np.diff(beyond, 2, axis=0), 0, atol=1e-6)


def test_a_full_basis_of_two_variables_is_the_thin_plate_interpolant():
    rng = np.random.default_rng(0)
    knots, new, y = rng.normal(size=(20, 2)), rng.normal(size=(50, 2)), rng.normal(size=20)
    spline = ThinPlate.through(knots, k=20)

    def design(points):
        return np.column_stack([np.ones(len(points)), points, spline(points)])

    found = design(new) @ np.linalg.solve(design(knots), y)
    np.testing.assert_allclose(found, RBFInterpolator(knots, y)(new), atol=1e-7)


def test_clusters_stand_in_for_all_the_values_of_a_long_tail(monkeypatch):
    x = np.random.default_rng(0).lognormal(size=(700, 1))
    masses = np.full(len(x), 1 / len(x))
    clustered = ThinPlate.through(x, 10).orthogonal_over(x, masses)
    monkeypatch.setattr(thin_plate, "KNOTS_A_DIMENSION", len(x))
    whole = ThinPlate.through(x, 10).orthogonal_over(x, masses)
    assert len(clustered.knots) < len(whole.knots) / 2
    np.testing.assert_allclose(clustered(x), whole(x), atol=1e-3)


@settings(max_examples=8)
@given(seeds, st.sampled_from(["s(x)", "s(x, k=5)", "s(x, z)"]))
def test_the_basis_is_orthogonal_to_the_line_whatever_the_units_and_the_order(seed, term):
    table, rng = table_of(40, seed), np.random.default_rng(seed)
    basis = basis_of(f"y ~ {term}", table)
    np.testing.assert_allclose(basis.T @ np.column_stack([table["x"], np.ones(40)]), 0, atol=1e-8)
    assert np.sum(basis**2) == pytest.approx(40)
    order, unit = rng.permutation(40), 10 ** rng.uniform(-6, 6)
    moved = table.assign(x=(table["x"] + 2000) * unit, z=table["z"] * unit).iloc[order]
    np.testing.assert_allclose(basis_of(f"y ~ {term}", moved), basis[order], atol=1e-6)


def test_a_weight_counts_as_so_many_rows():
    repeated = basis_of("y ~ s(x)", TABLE.loc[TABLE.index.repeat(TABLE["n"])])
    weighted = basis_of("y | weights(n) ~ s(x)", TABLE)
    np.testing.assert_allclose(weighted.repeat(TABLE["n"], axis=0), repeated, atol=1e-9)


@pytest.mark.parametrize(
    ("term", "error"), [("s(n)", 1e-6), ("s(exp(x), by=g)", 1e-3), ("s(x, z, by=w)", 0.01)]
)
def test_a_tall_table_holds_positions_that_give_the_basis(term, error):
    problem = pose(f"y ~ {term}", table_of(12_000))
    (smooth,), layout = problem.cases.smooths, problem.regression.mean.layout
    assert problem.data["smooth0.x"].shape == (12_000, len(smooth.variables))
    written = Layout.as_written(problem.cases)
    exact = written.smooths[0].columns(written.data(problem.cases, float))
    found = layout.smooths[0].columns(problem.data) * layout.smooths[0].scale
    assert (np.std(found - exact, axis=0) < error * exact.std(0)).all()


@pytest.mark.parametrize(
    ("right", "lines", "curves"),
    [
        ("s(x) + s(x)", "linear(x)", [8]),
        ('s(x, bs="tp", k=-1, fx=FALSE, m=2)', "linear(x)", [8]),
        ("x + s(x, k=6)", "x", [4]),
        ("log(n) + (s(log(n)) + z)", "log(n) z", [2]),
        ("s(x, z) + s(x)", "linear(x) linear(z)", [27, 8]),
        ("s(x, by=h)", "linear(x):h=u linear(x):h=v", [16]),
        ("s(x, by=h) + s(x)", "linear(x) linear(x):h=v", [16, 8]),
        ("x * h + s(x, by=h)", "x h=v x:h=v", [16]),
        ("x:h + s(x)", "x:h=u x:h=v", [8]),
        ("s(x, by=o)", "linear(x):o=b linear(x):o=c", [16]),
        ("s(x, by=w)", "w linear(x):w", [8]),
        ("w + s(x, by=w)", "w linear(x):w", [8]),
        ("s(day)", "linear(day)", [8]),
        ("as.numeric(day) + s(day)", "as_numeric(day)", [8]),
    ],
)
def test_a_line_is_added_only_where_the_formula_lacks_it(right, lines, curves):
    problem = pose(f"y ~ {right}", TABLE)
    assert problem.regression.mean.fixed.design.names == ["Intercept", *lines.split()]
    assert [smooth.size for smooth in problem.cases.smooths] == curves
    matrix = problem.regression.mean.layout.matrix(problem.data, len(TABLE), float)
    whole = matrix.times(np.eye(problem.regression.size)[None])[0]
    fixed = whole[:, : 1 + len(lines.split())]
    assert np.linalg.matrix_rank(fixed, rtol=1e-5) == fixed.shape[1]


def test_rows_with_a_missing_value_are_dropped():
    holes = TABLE.assign(x=TABLE["x"].mask(TABLE.index < 3), g=TABLE["g"].mask(TABLE.index > 57))
    assert pose("y ~ s(x, by=g)", holes).dropped == 5


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("s(n, k=8)", "only 4 different values"),
        ("s(x, I(100 * z))", r"s\(scale\(x\), scale\(I"),
        ("s(ifelse(x == max(x), 1e5, x))", "so far from the rest"),
    ],
)
def test_what_is_warned_of(right, words):
    with pytest.warns(UserWarning, match=words):
        pose(f"y ~ {right}", TABLE)


@pytest.mark.parametrize(
    ("right", "words"),
    [
        *((f"{name}(x, z)", r"s\(scale\(x\), scale\(z\)\)") for name in ("te", "ti", "t2")),
        ("gp(x)", r"s\(x, k=40\)"),
        ("hsgp(x, m=10, c=2)", r"s\(x, k=40\)"),
        ("standardize(x)", r"Write scale\(x\)"),
        ("mo(n)", r"C\(x\)"),
        ("me(x, w)", "measurement error"),
        ("(1|gr(g, by=h))", "no options"),
        ('s(x, bs="cc")', "cyclic=TRUE"),
        ("s(g, bs='re')", r"\(1\|g\)"),
        ('s(x, g, bs="fs")', "by=g"),
        ('s(x, bs=c("cr", "cc"))', "thin plate"),
        ("s(x, fx=TRUE)", r"ns\(x"),
        ("s(x, xt=list(a=1))", "k and by"),
        ("s(x, k=2)", "from 3 to 300"),
        ("s(x, k=n)", "whole number"),
        ("s(x, k=c(4, 5))", "whole number"),
        ("s(x, 4)", "by name"),
        ("s()", "one or two"),
        ("s(x, z, w)", "one or two"),
        ("s(x) + s(x, k=5)", "twice"),
        ("s(x):g", "out of place"),
        ("(s(x)|g)", "out of place"),
        ("s(g)", "used as a number"),
        ("s(poly(x, 2))", "several columns"),
        ("s(x > 0)", "3 or more different values"),
        ("s(x, I(2 * x))", "on one line"),
        ("s(x, I(0 * z))", "on one line"),
        ("s(I(1e200 * x))", "too large"),
        ("s(y)", "both sides"),
        ("s(x, k=50, by=C(round(20 * z)))", "limit is 2,000"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_what_is_refused(right, words):
    with pytest.raises(eg.ErgodicaError, match=words):
        pose(f"y ~ {right}", table_of(120))
