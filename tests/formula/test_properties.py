"""What a change to the table does to the design, and to the priors that follow from it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ergodica.formula.rows import UsableRows
from ergodica.regression.problem import pose

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = 48
OF_EACH_ROW = ["x", "log(x)", "g", "x:g", "g * h", "C(k)", "pmin(x, z)", "I(day > '2024-01-03')"]
OF_EACH_ROW += ["ifelse(z > 0, g, 'none')", "offset(z)", "(1|day)", "(z|g)", "(1|g:h)"]
UNITLESS = ["poly(x, 3)", "scale(x):h", "bs(x, df=5)", "ns(x, 4)", "I(x > median(x)):z + z"]
LEARNT = [*UNITLESS, "cr(z, 3)", "ns(k, 2)", "cut(z, 3)", "center(z)"]

few = settings(max_examples=12)
seeds = st.integers(0, 2**32 - 1)


def sums(*terms):
    chosen = st.lists(st.sampled_from(terms), min_size=1, max_size=4, unique=True)
    return st.builds(lambda one, rest: " + ".join([one, *rest]), st.sampled_from("01"), chosen).map(
        lambda right: f"y | weights(w) ~ {right} + z"
    )


def table_of(seed, stretch=1):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "y": stretch * rng.normal(size=ROWS),
            "x": stretch * rng.uniform(1, 5, ROWS),
            "z": stretch * rng.normal(size=ROWS),
            "k": stretch * rng.permutation(np.arange(ROWS) % 7) ** 2,
            "g": rng.choice([f"level {i}" for i in range(1 - stretch, 3)], ROWS),
            "h": rng.choice(["u", "v"], ROWS),
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(np.arange(ROWS) % (6 * stretch), "D"),
            "w": rng.integers(1, 4, ROWS),
        }
    )


def design(cases):
    """Every column by name, with those of the group effects."""
    cases = cases[:]
    columns = {"offset": cases.offset}
    for term in cases.terms:
        columns |= zip(term.names, term.columns(), strict=True)
    for group in cases.groups:
        for effect, column in zip(group.effects, group.columns(), strict=True):
            for code, level in enumerate(group.factor.levels):
                columns[f"{effect}|{group.name}[{level}]"] = column * (group.factor.codes == code)
    return pd.DataFrame(columns, dtype=float)


def assert_same(found, expected, rows=slice(None)):
    """`rows` are the positions in `expected` of those in `found`."""
    wanted = design(expected.cases).iloc[rows].reset_index(drop=True)
    pd.testing.assert_frame_equal(design(found.cases), wanted, rtol=1e-7, atol=1e-9)
    np.testing.assert_array_equal(found.cases.response.values, expected.cases.response.values[rows])
    assert found.priors == expected.priors


@few
@given(sums(*OF_EACH_ROW, *LEARNT), seeds)
def test_permuting_rows_and_columns_permutes_the_rows(formula, seed):
    table, rng = table_of(seed), np.random.default_rng(seed)
    order = rng.permutation(ROWS)
    shuffled = table.iloc[order, rng.permutation(table.shape[1])]
    assert_same(pose(formula, shuffled), pose(formula, table), order)


@few
@given(sums(*OF_EACH_ROW), seeds)
def test_a_weight_of_2_is_the_row_twice(formula, seed):
    table = table_of(seed)
    copies = np.repeat(np.arange(ROWS), table["w"])
    assert_same(pose(formula, table.iloc[copies].assign(w=1)), pose(formula, table), copies)


@few
@given(sums(*OF_EACH_ROW, *LEARNT), seeds, st.sampled_from([{"w": 0}, {"y": np.nan}]))
def test_a_weight_of_0_is_a_missing_row(formula, seed, change):
    table, ignored = table_of(seed), table_of(seed + 1, stretch=3).assign(**change)
    found = pose(formula, pd.concat([ignored, table]).sort_index(kind="stable"))
    assert_same(found, pose(formula, table))
    assert (found.rows, found.dropped) == (ROWS, ROWS)


@few
@given(sums(*UNITLESS), seeds, st.floats(-6, 6), st.floats(-1e3, 1e3))
def test_a_learnt_basis_has_no_unit(formula, seed, power, shift):
    table = table_of(seed)
    rescaled = table.assign(x=10**power * (table["x"] + shift))
    assert_same(pose(formula, rescaled), pose(formula, table))


@few
@given(seeds, st.floats(-6, 6), st.floats(-6, 6))
def test_rescaling_a_column_rescales_its_coefficients_and_leaves_what_is_sampled(seed, a, b):
    table, formula = table_of(seed), "y | weights(w) ~ x * z + x:g + (x|h)"
    plain = pose(formula, table)
    rescaled = pose(formula, table.assign(x=10**a * table["x"], y=10**b * table["y"]))
    for name, sampled in plain.data.items():
        np.testing.assert_allclose(rescaled.data[name], sampled, atol=1e-5)
    designs = [problem.regression.mean.fixed.design for problem in (plain, rescaled)]
    gains = [10**a if "x" in name else 1 for name in designs[0].names]
    np.testing.assert_allclose(designs[1].scales, designs[0].scales * gains)
    assert rescaled.regression.unit == pytest.approx(10**b * plain.regression.unit)


@few
@given(sums(*OF_EACH_ROW, *LEARNT), seeds)
def test_any_rows_of_the_table_get_the_design_that_they_had_in_the_fit(formula, seed):
    table, rows = table_of(seed), np.random.default_rng(seed).integers(0, ROWS, 1 + seed % 4)
    problem = pose(formula, table)
    stored = type(problem.specification).from_json(problem.specification.to_json())
    again = stored.predictors(UsableRows.of(table.iloc[rows], stored.formula.predictor_columns))
    pd.testing.assert_frame_equal(design(again), design(problem.cases[rows]))
