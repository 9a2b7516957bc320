"""Tables worked in blocks, from scratch files, give what one block in memory gives."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from formulaic import transforms
from hypothesis import given
from hypothesis import strategies as st
from known import LIMIT, moment_errors
from posed import model_of
from scipy.interpolate import BSpline

import ergodica as eg
from ergodica.files import blocks, parquet, scratch
from ergodica.formula.transforms import transform
from ergodica.regression.answers.predictions import predictions
from ergodica.regression.problem import pose


def table_of(rows):
    """Sorted by `g`, so that levels turn up late. It opens with a run of rows that are dropped."""
    rng = np.random.default_rng(0)
    table = {
        "y": rng.gamma(5, 10, rows),
        "n": rng.poisson(4, rows).astype(np.int16),
        "x": rng.uniform(1, 5, rows).astype(np.float32),
        "z": rng.normal(-3, 2, rows),
        "w": rng.integers(0, 3, rows),
        "g": np.sort(rng.choice(["a", "b", "c"], rows))[::-1],
        "h": rng.choice(["no", "yes"], rows),
        "k": rng.choice([1, 2, 10], rows),
        "flag": rng.random(rows) < 0.5,
    }
    table["z"][:40] = table["z"][::11] = np.nan
    return table


TABLE = table_of(200)
MODELS = [
    ("y | weights(w) ~ poly(x, 3):g + ns(z, 3) + offset(z) + (x|k)", "gaussian"),
    ("y ~ 0 + g + scale(log(x)) + center(z):flag + (1|h)", "student"),
    ("p(n, n + k) ~ x * z + (1|g/h)", "binomial"),
    ("k ~ I(g >= 'b' & 2 < x < 4) + z + (1|h)", "ordinal"),
    ("C(g, levels=['b', 'c', 'a']) ~ h + z + (1|k)", "categorical"),
    ("I(y > 50) ~ bs(x, df=5) + C(k):z + (1|g)", "bernoulli"),
    ("n | weights(w) ~ z + offset(log(x)) + (1|g)", "poisson"),
    ("n ~ C(scale(z) > 0) + (h||g)", "negbinomial"),
    ("y ~ z + I(n * n * 1000) + (1|g)", "gamma"),
]


@pytest.fixture
def in_blocks(monkeypatch):
    """Once it is called, 200 rows are a large table."""

    def start(rows=32):
        monkeypatch.setattr(blocks, "BLOCK_ROWS", rows)
        monkeypatch.setattr(scratch, "HELD_ROWS", rows)

    return start


def saved(table, folder, form="file"):
    frame = pl.DataFrame(table).fill_nan(None)
    if form == "file":
        frame.write_parquet(path := folder / "table.parquet")
    elif form == "parts":
        (path := folder / "parts").mkdir()
        for i, part in enumerate(frame.iter_slices(70)):
            part.write_parquet(path / f"part-{i}.parquet")
    elif form == "structured":
        np.save(path := folder / "table.npy", np.rec.fromarrays(table.values(), names=list(table)))
    else:
        for name, column in table.items():
            np.save(folder / f"{name}.npy", column)
        maps = {name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in table}
        return maps if form == "maps" else folder
    return path


def made_up(problem):
    """A fit with random draws."""
    rng, old = np.random.default_rng(1), eg.load(Path(__file__).parent / "formats/regression-1.nc")
    model = model_of(problem)
    leaves = model.params.items()
    p = {name: rng.uniform(0.2, 0.5, (2, 15, *leaf.shape)).astype("f4") for name, leaf in leaves}
    return replace(
        old,
        _draws=model._report(p),
        stats={"step_size": np.ones((2, 15))},
        _stored=problem.specification.to_json(),
        _cases=problem.cases,
    )


def assert_same(found, expected):
    assert all(isinstance(column, np.memmap) for column in found.data.values())
    for name in ("rows", "dropped", "priors", "event"):
        assert getattr(found, name) == getattr(expected, name)
    assert found.regression.coordinate_names() == expected.regression.coordinate_names()
    assert found.cases.response.checksum == expected.cases.response.checksum

    def numbers(problem):
        fixed, groups = problem.regression.mean.fixed, problem.regression.groups
        learnt = [problem.specification.fingerprint, fixed.location, fixed.unit]
        learnt += [fixed.design.means, fixed.design.scales]
        return problem.data, learnt, [(t.centring, t.scales) for t in groups]

    for ours, theirs in zip(*map(jax.tree.leaves, map(numbers, (found, expected))), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_a_large_parquet_file_poses_the_same_problem(formula, family, in_blocks, tmp_path):
    expected = pose(formula, pd.DataFrame(TABLE), family)
    in_blocks()
    assert_same(pose(formula, saved(TABLE, tmp_path), family), expected)


@pytest.mark.parametrize("form", ["parts", "structured", "folder", "maps", "records"])
def test_every_form_of_a_large_table(form, in_blocks, tmp_path):
    formula = "y ~ . - w + (1|g)"
    table = dict(sorted(TABLE.items()))
    expected = pose(formula, pd.DataFrame(table))
    in_blocks()
    if form == "records":
        table = np.load(saved(table, tmp_path, "structured"), mmap_mode="r")
    assert_same(
        pose(formula, table if form == "records" else saved(table, tmp_path, form)), expected
    )


@pytest.mark.parametrize(
    ("formula", "family", "change", "message"),
    [
        ("n ~ z", "poisson", {"n": -1}, "`n` is -1 in row 150, but"),
        (
            "y ~ z + log(x)",
            "gaussian",
            {"x": 0},
            "not finite in row 150, where `x` is 0.0, nor in 1",
        ),
        ("y | weights(w) ~ z", "gaussian", {"w": -2}, "`w` is -2 in row 150"),
        ("n | trials(50) ~ z", "binomial", {"n": 51}, "51 in row 150, but it cannot be more"),
        ("h ~ z", "bernoulli", {"h": "eh"}, "'eh' in row 150"),
        (
            "y ~ z + C(g, levels=['a', 'b', 'c'])",
            "gaussian",
            {"g": "d"},
            "'d', which is in row 150",
        ),
        ("y ~ z + text", "gaussian", {"text": "l"}, "mostly numbers, but holds 'l' in row 150"),
    ],
)
def test_a_refusal_names_the_files_row(formula, family, change, message, in_blocks, tmp_path):
    table = {name: x.copy() for name, x in TABLE.items()} | {"text": TABLE["k"].astype(str)}
    for name, value in change.items():
        table[name][[149, 190]] = value
    in_blocks()
    with pytest.raises(eg.DataError, match=message):
        pose(formula, saved(table, tmp_path, "parts"), family)


@pytest.mark.parametrize(("formula", "family"), [MODELS[1], MODELS[4]])
def test_results_on_a_large_file_are_the_same(formula, family, in_blocks, tmp_path):
    fit, new = made_up(pose(formula, TABLE, family)), TABLE | {"h": np.tile(["no", "yes"], 100)}
    new |= {"k": np.arange(200) % 7}
    predicted, loo, check = fit.predict_table(new), fit.loo(), fit.replicate(rows=20)
    in_blocks()
    found = fit.predict_table(saved(new, tmp_path, "parts"))
    pd.testing.assert_frame_equal(found, predicted.set_axis(pd.RangeIndex(1, 201)))
    again = fit.loo(file := saved(TABLE, tmp_path))
    np.testing.assert_allclose(again.pointwise, loo.pointwise, rtol=1e-5)
    assert (again.p_loo, again._fingerprint) == (pytest.approx(loo.p_loo), loo._fingerprint)
    observed, simulated = fit.replicate(file, rows=20)
    pd.testing.assert_series_equal(observed, check[0])
    np.testing.assert_allclose(simulated, check[1])


CALLS = {
    "scale": [{}, {"center": False}, {"center": 2, "ddof": 0}, {"scale": 3}],
    "center": [{}],
    "poly": [{"degree": 4}, {"degree": 2, "raw": True}],
    "bs": [
        {"df": 6},
        {"df": 5, "degree": 2, "include_intercept": True},
        {"knots": [5, 9], "lower_bound": -1},
        {"df": 5, "upper_bound": 12, "extrapolation": "clip"},
        {"df": 5, "upper_bound": 12, "extrapolation": "extend"},
    ],
    "cr": [
        {"df": 4},
        {"knots": [5, 9]},
        {"df": 3, "cyclic": True},
        {"df": 3, "upper_bound": 12, "extrapolation": "clip"},
        {"df": 3, "lower_bound": 2, "extrapolation": "zero"},
    ],
}


@given(st.lists(st.integers(0, 30), max_size=20))
def test_transforms_learn_what_formulaic_learns_from_the_whole_column(extra):
    x = np.array([*extra, *range(15, 0, -1)], float)
    spellings = {"bs": "basis_spline", "cr": "natural_cubic_spline"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_ROWS", 8)
        for name, keywords in ((name, each) for name, calls in CALLS.items() for each in calls):
            centred = {"constraints": "center"} if name == "cr" else {}
            theirs = getattr(transforms, spellings.get(name, name))
            whole = theirs(x, **keywords, **centred, _state={})
            whole = np.column_stack(list(whole.values())) if isinstance(whole, dict) else whole
            ours, _ = transform(f"{name}(x)", x, [], keywords, None, version=1)
            np.testing.assert_allclose(ours, np.asarray(whole), atol=1e-9, err_msg=str(keywords))


def test_knots_may_come_in_any_order():
    x = np.linspace(0, 10, 21)
    expected = BSpline.design_matrix(x, [0] * 4 + [2, 7] + [10] * 4, 3).toarray()[:, 1:]
    ours, _ = transform("bs(x)", x, [], {"knots": [7, 2]}, None)
    np.testing.assert_allclose(ours, expected, atol=1e-12)


def peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def growth(use, folder, monkeypatch):
    """The bytes that `use(file)` takes for each further row."""
    monkeypatch.setattr(parquet, "MOST_VECTORS", 2)
    peaks = [peak_bytes(use, saved(table_of(rows), folder)) for rows in (5000, 20_000, 120_000)]
    return (peaks[2] - peaks[1]) / 100_000


@pytest.mark.parametrize(
    ("formula", "family"),
    [MODELS[2], *(pytest.param(*m, marks=pytest.mark.slow) for m in MODELS if m != MODELS[2])],
)
def test_posing_holds_no_column_in_memory(formula, family, in_blocks, tmp_path, monkeypatch):
    in_blocks(4096)
    assert growth(lambda file: pose(formula, file, family), tmp_path, monkeypatch) < 1


@pytest.mark.slow
def test_results_hold_no_column_in_memory(in_blocks, tmp_path, monkeypatch):
    def use(file):
        fit = made_up(pose("h ~ z + (1|g)", file, "bernoulli"))
        tracemalloc.reset_peak()  # fitting holds the designs of a table this small
        fit.replicate(rows=100)
        fit.loo()
        for _ in predictions(fit._forecast(), fit._read(file, fit.columns, True), 0.5):
            pass

    in_blocks(4096)
    assert growth(use, tmp_path, monkeypatch) < 1


@pytest.mark.slow
def test_a_large_file_gives_the_posterior_from_memory(in_blocks, tmp_path):
    """Not draw by draw: sums in blocks round otherwise, and tuning magnifies one changed bit."""
    expected = eg.regression("y ~ x + z + g", TABLE)
    in_blocks()
    found = eg.regression("y ~ x + z + g", saved(TABLE, tmp_path))
    assert found.verdict.ok and list(found.draws) == list(expected.draws)
    for name, draws in expected.draws.items():
        error = moment_errors(found.draws[name], draws.mean(), draws.std())
        assert error / np.sqrt(2) < LIMIT, name  # both runs have Monte Carlo error


@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
def test_a_fits_rows_are_safe_from_later_edits_of_the_table(kind):
    columns = {name: np.array([1.0, 2, 4, 8]) for name in "yxzw"} | {"g": [1, 1, 2, 2]}
    table = kind(columns)
    cases = pose("y | weights(w) ~ x + (0 + z|g)", table).cases
    for name in "yxzw":
        if kind is dict:
            table[name][0] = 99
        else:
            table.loc[0, name] = 99
    kept = [cases.response.values, cases.weights, *cases.terms[1].columns()]
    np.testing.assert_array_equal([*kept, *cases.groups[0].columns()], [[1, 2, 4, 8]] * 4)


def test_a_memory_mapped_column_is_not_copied(tmp_path):
    np.save(tmp_path / "y.npy", np.arange(4.0))
    y = np.load(tmp_path / "y.npy", mmap_mode="r")
    assert np.shares_memory(pose("y ~ 1", {"y": y}).cases.response.values, y)
