"""`compare` and `loo` know whether they were given the same rows. Draws are made up."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made import fit_of
from scipy import signal

import ergodica as eg
from ergodica.regression.problem import pose
from ergodica.regression.result import RegressionFit

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k")

rng = np.random.default_rng(0)
SORTED = pd.DataFrame(
    {"y": np.repeat([0, 1], 100), "u": rng.normal(size=200), "v": rng.normal(size=200)}
).assign(w=rng.integers(1, 4, 200), g=rng.choice(list("abc"), 200))
GAPS = SORTED.assign(
    u=SORTED["u"].mask(SORTED.index < 30), v=SORTED["v"].mask(SORTED.index.isin(range(40, 70)))
)
SHUFFLED = SORTED.sample(frac=1, random_state=0).sort_values("y", kind="stable")


def fitted(formula, table, memory=0.0, draws=100, family="bernoulli", **options):
    problem = pose(formula, table, family, **options)
    names = [name for term in problem.cases.terms for name in term.names]
    noise = np.random.default_rng(0).normal(0, 0.05, (len(names), 2, draws))
    series = signal.lfilter([1], [1, -memory], noise)
    return RegressionFit._of(fit_of(dict(zip(names, series, strict=True))), problem)


def complete(column, **options):
    return GAPS.dropna(subset=column, **options)


@pytest.mark.parametrize(
    ("one", "other", "cause"),
    [
        (GAPS, GAPS, "each dropped rows"),
        (complete("u")[["y", "u"]], complete("v")[["y", "v"]], "other labels"),
        (*(complete(x, ignore_index=True) for x in "uv"), "other values"),
        (*(pl.DataFrame(complete(x).to_dict("list")) for x in "uv"), "other values"),
        (SORTED, SHUFFLED, "another order"),
        (SORTED, SHUFFLED.to_dict("series"), "another order"),
        (SORTED, SHUFFLED.reset_index(drop=True), "another order"),
    ],
)
def test_other_rows_with_equal_responses_are_refused(one, other, cause):
    with pytest.raises(eg.DataError, match=f"same rows in the same order: .*{cause}"):
        eg.compare([fitted("y ~ u", one), fitted("y ~ v", other)])


@given(st.lists(st.integers(0, 99), min_size=2, max_size=2, unique=True))
def test_one_other_control_is_noticed(rows):
    table = SORTED.copy()
    table.loc[rows[0], "u"] = table.loc[rows[1], "v"] = np.nan
    with pytest.raises(eg.DataError, match="same rows"):
        eg.compare([fitted("y ~ u", table), fitted("y ~ v", table)])


@pytest.mark.parametrize("other", ["y ~ v", "y | weights(2 * w) ~ v", "y | weights(4 - w) ~ v"])
def test_other_weights_are_refused(other):
    one = fitted("y ~ u", SORTED, weights="w")
    assert len(eg.compare([one, fitted("y | weights(w) ~ v", SORTED)])) == 2
    with pytest.raises(eg.DataError, match="different weights"):
        eg.compare([one, fitted(other, SORTED)])


def test_other_trials_are_refused():
    one, other = (fitted(f"y | trials({n}) ~ u", SORTED, family="binomial") for n in (1, "w"))
    assert len(eg.compare([one, fitted("y ~ v", SORTED)])) == 2
    with pytest.raises(eg.DataError, match="different weights or trials"):
        eg.compare([one, other])


@pytest.mark.parametrize(
    "same",
    [
        complete("u"),
        complete("u", ignore_index=True),
        complete("u")[["y", "u"]].assign(u=lambda table: 5 - 1000 * table["u"]),
        complete("u").assign(u=lambda table: np.exp(table["u"])),
        complete("u").set_index("v").astype({"u": "float32", "y": bool}),
        pl.DataFrame(GAPS.to_dict("list")),
    ],
)
def test_the_same_rows_compare_however_they_are_held(same):
    assert len(eg.compare([fitted("y ~ u + g", GAPS), fitted("y ~ u", same)])) == 2


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "table",
    [
        GAPS.set_index(["g", "w"]),
        GAPS.set_axis(pd.date_range("2024-01-01", periods=200, tz="UTC")),
        GAPS.set_axis([1, "a", None, (2, 3)] * 50),
        GAPS.assign(a=[[1]] * 200, b=pd.array([1, None] * 100), c=np.inf, d=pd.Timestamp(0)),
        GAPS.set_axis(["y", "u", 0, 0, ("a", 1)], axis=1),
        GAPS.to_dict("list") | {"note": "anything", "short": np.zeros(3)},
        pl.DataFrame(GAPS.to_dict("list")).with_columns(a=pl.struct("u", "g"), b=[1], c=None),
        pl.DataFrame(GAPS.to_dict("list")).with_columns(a=pl.lit(2**62).cast(pl.Int128)),
        GAPS.assign(a=1e300 * GAPS["w"]),
    ],
)
def test_the_index_and_unused_columns_may_hold_anything(table):
    assert len(eg.compare([fitted("y ~ u", table), fitted("y ~ I(-u)", table)])) == 2


def test_a_loaded_fit_knows_its_rows(tmp_path):
    GAPS.to_csv(file := tmp_path / "table.csv", index=False, float_format="%.7g")
    (fit := fitted("y | weights(w) ~ u + g", GAPS)).save(tmp_path / "fit.nc")
    loaded = eg.load(tmp_path / "fit.nc")
    assert eg.compare([fit, loaded.loo(file)])["elpd_diff"].abs().max() < 1e-3
    assert loaded.loo(GAPS[::-1]).elpd == pytest.approx(fit.loo().elpd)
    other = fitted("y | weights(w) ~ v", GAPS)
    for own in (loaded.loo(GAPS), loaded.loo(file), pickle.loads(pickle.dumps(fit))):
        with pytest.raises(eg.DataError, match="each dropped rows"):
            eg.compare([own, other])
    changes = {"`u`": {"u": -GAPS["u"]}, "`g`": {"g": "a"}, "the weights": {"w": 1}}
    for name, change in changes.items():
        with pytest.raises(eg.DataError, match=f"differs from them in {name}"):
            loaded.loo(GAPS.assign(**change))


def test_what_was_stored_without_its_rows_identity_still_compares():
    fit = fitted("y ~ u", SORTED)
    old_fit = replace(fit, _cases=replace(fit._cases), _stored=dict(fit._stored))
    old_loo = fit.loo()
    del old_fit._stored["moments"], vars(old_fit._cases)["origin"]
    del vars(old_loo)["_weights"], vars(old_loo)["_rows"]
    assert not eg.compare([fit, old_fit, old_loo])["elpd_diff"].any()


def test_correlated_draws_give_arvizs_loo():
    arviz = pytest.importorskip("arviz")
    if not hasattr(arviz, "psislw"):
        pytest.skip("ArviZ 1 rounds the tail's length down")
    fit = fitted("y ~ u", SORTED[::10], memory=0.6, draws=1000)
    exported, found = fit.to_arviz(log_likelihood=True), fit.loo().pareto_k
    np.testing.assert_allclose(found, arviz.loo(exported, pointwise=True).pareto_k, atol=1e-3)
    assert abs(found - arviz.loo(exported, pointwise=True, reff=1).pareto_k).max() > 0.05
