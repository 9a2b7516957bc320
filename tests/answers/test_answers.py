"""Expected responses, averages and effects against their definitions, on made-up draws."""

import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from unfitted import unfitted

import ergodica as eg
from ergodica.files import blocks
from ergodica.regression.answers import strata
from ergodica.regression.prediction import forecast
from ergodica.regression.rows import cells, fitted_rows

FORMATS = Path(__file__).parents[1] / "regression/formats"
ROWS = 90
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "y": rng.gamma(5, 10, ROWS),
        "n": rng.poisson(4, ROWS),
        "m": 20,
        "x": rng.lognormal(0, 1, ROWS),
        "z": rng.integers(-3, 4, ROWS),
        "d": rng.integers(2, size=ROWS),
        "g": np.tile(["c", "a", "b"], ROWS // 3),
        "h": np.tile(["no", "yes"], ROWS // 2),
        "k": rng.choice([1, 2, 10], ROWS),
        "w": rng.integers(4, size=ROWS),
    }
)


def summary(draws, level=0.9):
    return [
        draws.mean(),
        draws.std(ddof=1),
        *np.quantile(draws, [0.5 - level / 2, 0.5 + level / 2]),
    ]


def assert_rows(found, draws, level=0.9, rtol=1e-9):
    assert list(found) == ["mean", "sd", "lower", "upper"]
    np.testing.assert_allclose(found, [summary(x, level) for x in draws], rtol=rtol, atol=rtol)


def column(fit, name):
    return fit.draws[name][..., None]


@pytest.fixture(scope="module")
def counts():
    return unfitted("n ~ z * h + offset(log(x)) + (1 + d|g)", TABLE, "poisson")


def test_expected_is_the_inverse_link_of_the_terms(counts):
    z, yes = TABLE["z"].to_numpy(), TABLE["h"].to_numpy() == "yes"
    eta = column(counts, "Intercept") + column(counts, "z") * z + np.log(TABLE["x"].to_numpy())
    eta += yes * (column(counts, "h=yes") + column(counts, "z:h=yes") * z)
    np.testing.assert_allclose(counts.expected(TABLE[["z", "h", "x"]], False), np.exp(eta))
    for i, (level, d) in enumerate(zip(TABLE["g"], TABLE["d"], strict=True)):
        eta[..., i] += counts.draws[f"g[{level}]"] + d * counts.draws[f"d|g[{level}]"]
    np.testing.assert_allclose(counts.expected(TABLE), np.exp(eta))
    np.testing.assert_allclose(counts.expected(), np.exp(eta))
    np.testing.assert_allclose(counts.expected(draws=4), np.exp(eta)[:, 2::5])


@pytest.mark.parametrize(
    ("left", "family"),
    [
        ("y", "gaussian"),
        ("h", "bernoulli"),
        ("n | trials(m)", "binomial"),
        ("n", "negbinomial"),
        ("y", "gamma"),
        ("k", "ordinal"),
    ],
)
def test_simulations_and_predictions_agree_with_the_expected_response(left, family):
    fit = unfitted(f"{left} ~ z + (1|g)", TABLE, family, count=100)
    table = TABLE.assign(z=TABLE["z"].mask(TABLE.index == 3))
    expected, simulated = fit.expected(table), fit.simulate(table)
    assert expected.shape == simulated.shape == (2, 100, ROWS)
    assert np.isnan(expected[..., 3]).all() and np.isnan(simulated[..., 3]).all()
    errors = np.delete(simulated - expected, 3, axis=-1).ravel()
    assert abs(errors.mean()) < 4 * stats.sem(errors)
    assert not np.array_equal(simulated, fit.simulate(table, seed=1), equal_nan=True)
    for groups in (True, False):
        found = fit.predict_table(table, 0.8, groups=groups)
        assert [*found.columns[:4], *found.columns[-2:]] == [
            *("mean", "sd", "lower", "upper", "mean_lower", "mean_upper")
        ]
        by_row = np.moveaxis(fit.expected(table, groups), -1, 0)
        np.testing.assert_allclose(found.iloc[:, [0, 1, -2, -1]], [summary(x, 0.8) for x in by_row])


def test_equal_rows_are_simulated_independently_across_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 2)
    simulated = unfitted("y ~ 1", TABLE).simulate(TABLE[:6])
    assert len(np.unique(simulated)) == simulated.size


def test_levels_have_their_probabilities():
    fit = unfitted("k ~ z", TABLE, "categorical")
    z = TABLE["z"].to_numpy()
    logits = [column(fit, f"Intercept[{k}]") + column(fit, f"z[{k}]") * z for k in (2, 10)]
    shares = special.softmax(np.stack([0 * logits[0], *logits], -1), -1)
    np.testing.assert_allclose(fit.expected(TABLE), shares)
    assert set(fit.simulate(TABLE).ravel()) == {0, 1, 2}
    found = fit.average(by="h")
    assert list(found.index[:4]) == [("no", "1"), ("no", "2"), ("no", "10"), ("yes", "1")]
    assert_rows(found, [shares[:, :, i::2, k].mean(-1) for i in (0, 1) for k in range(3)])
    slopes = np.stack([0 * fit.draws["z[2]"], fit.draws["z[2]"], fit.draws["z[10]"]], -1)[
        :, :, None
    ]
    slopes = (shares * (slopes - (shares * slopes).sum(-1, keepdims=True))).mean(2)
    assert_rows(fit.effects("z"), np.moveaxis(slopes, -1, 0), rtol=1e-4)

    ordinal = unfitted("k ~ z", TABLE, "ordinal")
    shares = ordinal.expected(probabilities=True)
    np.testing.assert_allclose(shares @ [1, 2, 10], ordinal.expected())
    assert_rows(ordinal.average(probabilities=True), np.moveaxis(shares.mean(2), -1, 0))


def test_a_census_needs_no_trials_for_probabilities():
    fit, census = unfitted("n | trials(m) ~ z", TABLE, "binomial"), TABLE[["z", "w"]]
    with pytest.raises(eg.DataError, match=r"no column `m`.*probabilities=True"):
        fit.average(census)
    found = fit.average(census, weights="w", probabilities=True)
    np.testing.assert_allclose(20 * found, fit.average(TABLE, weights="w"))


@pytest.mark.filterwarnings("ignore:.*new level")
@settings(max_examples=6)
@given(st.integers(0, 1000), st.integers(8, 40), st.sampled_from([160, 10**6]))
def test_an_average_is_the_weighted_mean_whatever_the_blocks(counts, seed, size, numbers):
    rng = np.random.default_rng(seed)
    census = TABLE[:20].sample(60, replace=True, random_state=rng)
    census = census.assign(g=rng.choice(["a", "b", "new", "newer"], 60), w=rng.random(60))
    expected, weights = counts.expected(census, seed=seed), census["w"].to_numpy()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cells, "BLOCK_ROWS", size)
        patch.setattr(strata, "CELLS_AT_ONCE", size)
        patch.setattr(blocks, "BLOCK_CELLS", numbers)
        found = counts.average(census, ["k", "h"], "w", 0.5, seed=seed)
    members = dict(sorted(census.groupby(["k", "h"]).indices.items()))
    assert list(found.index) == list(members) and found.index.names == ["k", "h"]
    assert_rows(
        found, [np.average(expected[..., i], -1, weights[i]) for i in members.values()], 0.5
    )


def test_an_average_says_what_it_leaves_out(counts):
    order = pd.Categorical(TABLE["g"], ["c", "b", "a"])
    table = TABLE.assign(g=order, w=TABLE["g"] != "b", z=TABLE["z"].mask(TABLE.index < 2))
    with pytest.warns(UserWarning, match="leaves out 2 of the rows") as caught:
        found = counts.average(table, by="g", weights="w")
    assert caught[0].filename == __file__
    assert list(found.index) == ["c", "b", "a"] and list(found["mean"].isna()) == [0, 1, 0]
    with pytest.warns(UserWarning, match="`g` has 1 new level, in 90 of the rows") as caught:
        counts.effects("h", pl.from_dict(TABLE.assign(g="new").to_dict("list")))
    assert len(caught) == 1


def test_a_slope_is_the_mean_derivative():
    formula = "h ~ log(x) * g + I(x^2) + z + I(z > 0) + I((z > 1) * (z - 1)) + (1|z)"
    fit, x = unfitted(formula, TABLE, "bernoulli"), TABLE["x"].to_numpy()
    p = fit.expected()
    by_level = sum(column(fit, f"log(x):g={g}") * (TABLE["g"] == g).to_numpy() for g in "bc")
    slopes = (
        p * (1 - p) * ((column(fit, "log(x)") + by_level) / x + 2 * x * column(fit, "I(x ** 2)"))
    )
    assert list(fit.effects("x").index) == ["x"]
    assert_rows(fit.effects("X"), [slopes.mean(-1)], rtol=1e-5)
    found = fit.effects("x", by="d", weights="w")
    weights = [(TABLE["w"] * (TABLE["d"] == d)).to_numpy() for d in found.index]
    assert_rows(found, [np.average(slopes, -1, w) for w in weights], rtol=1e-5)
    # Whole numbers lie on the steps, and a level of the group cannot be nudged.
    hinge = column(fit, "I((z > 1) * (z - 1))") * (TABLE["z"] > 1).to_numpy()
    assert_rows(fit.effects("z"), [(p * (1 - p) * (column(fit, "z") + hinge)).mean(-1)], rtol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("term", ["poly(v, 3)", "bs(v, df=5)", "ns(v, 3):h", "sqrt(v) + (v|g)"])
def test_slopes_along_a_curve_add_up_to_its_rise(term):
    fit = unfitted(f"y ~ {term}", TABLE.assign(v=np.linspace(1, 3, ROWS)))
    path = pd.DataFrame({"v": np.linspace(1, 3, 201), "h": "yes", "g": "a", "w": 1.0})
    path.loc[[0, 200], "w"] = 0.5
    rise = fit.effects("v", path, values=[1, 3])
    assert list(rise.index) == ["v=3"]
    np.testing.assert_allclose(2 * fit.effects("v", path, weights="w"), rise, rtol=2e-3, atol=0.01)


@given(st.sampled_from([1e-9, 1, 1e9]), st.sampled_from([0, 1e7]))
def test_a_lines_slope_is_its_coefficient_in_any_units(unit, origin):
    fit = unfitted("y ~ v", TABLE.assign(v=unit * (origin + TABLE["x"] ** 4)))
    np.testing.assert_allclose(fit.effects("v").iloc[0], summary(fit.draws["v"]), rtol=1e-3)


def test_times_have_a_slope_per_day_and_a_curve():
    table = TABLE.assign(day=pd.date_range("2020-01-01", periods=ROWS))
    line, curve = unfitted("y ~ as.numeric(day) + (1|day)", table), unfitted("y ~ s(day)", table)
    assert_rows(line.effects("day"), [line.draws["as_numeric(day)"]], rtol=1e-6)
    rises = np.gradient(curve.expected(), axis=-1)[..., 1:-1].mean(-1)
    assert_rows(curve.effects("day", table[1:-1]), [rises], rtol=1e-2)
    np.testing.assert_array_equal(curve.plot_effects().axes[0].lines[0].get_xdata(), table["day"])


def test_levels_are_set_against_the_baseline():
    fit = unfitted("n ~ relevel(g, 'b') * d + C(k) + I(z > 0)", TABLE, "poisson")

    def differences(name, baseline, *values, rows=TABLE):
        means = [fit.expected(rows.assign(**{name: x})).mean(-1) for x in (baseline, *values)]
        return [mean - means[0] for mean in means[1:]]

    assert list(fit.effects("g").index) == ["g=a", "g=c"]
    assert_rows(fit.effects("g", TABLE.drop(columns="g")), differences("g", "b", "a", "c"))
    assert list(fit.effects("k").index) == ["k=2", "k=10"]
    assert_rows(fit.effects("k"), differences("k", 1, 2, 10))
    assert_rows(fit.effects("d"), differences("d", 0, 1))
    treated = TABLE[TABLE["d"] == 1]
    assert_rows(fit.effects("d", by="d").loc[[1]], differences("d", 0, 1, rows=treated))
    assert list(fit.effects("k", by="h").index[:2]) == [("no", "k=2"), ("no", "k=10")]
    with pytest.raises(eg.SettingError, match=r"`z` has no slope.*values="):
        fit.effects("z")
    assert_rows(fit.effects("z", values=[0, 2]), differences("z", 0, 2))


def test_the_fitted_rows_count_as_they_were_weighted():
    table = TABLE.assign(
        y=TABLE["y"].mask(TABLE.index < 5), g=TABLE["g"].mask(TABLE["w"] == 0, "?")
    )
    fit, used = (
        unfitted("y | weights(w) ~ log(x) * g + h", table, "gamma"),
        table[5:].query("w > 0"),
    )
    repeated = used.loc[used.index.repeat(used["w"])]
    for name in ("x", "g", "h"):
        np.testing.assert_allclose(fit.effects(name), fit.effects(name, repeated))
    np.testing.assert_allclose(fit.expected(), fit.expected(used))


def test_a_fit_answers_alike_once_saved_pickled_or_its_table_is_edited(tmp_path):
    table = {name: x.to_numpy(copy=True) for name, x in TABLE.items()}
    table["x"], table["flag"] = np.float32(np.round(table["x"], 1) + 0.1), table["d"] == 1
    table["day"] = np.datetime64("2020-01-01") + table["z"].astype("timedelta64[D]")
    formula = "n | weights(w) ~ x * h + I(x > 0.3) + C(k) + flag + (1|g) + (1|day)"
    fit = unfitted(formula, table, "poisson")

    def answers(fit):
        asked = [("x", ["h", "k", "flag"]), ("flag", ["g", "day"])]
        return [fit.effects(name, by=by, draws=5) for name, by in asked]

    before, outside = answers(fit), fit.average(by="d")
    pd.testing.assert_frame_equal(
        outside, fit.average(pd.DataFrame(table).query("w > 0"), "d", "w")
    )
    table["x"][:] = 7
    with pytest.raises(eg.DataError, match="differs from them in `x`"):
        fit.average(by="d")
    fit.save(tmp_path / "fit.nc")
    eg.load(tmp_path / "fit.nc").save(tmp_path / "again.nc")
    for same in (fit, pickle.loads(pickle.dumps(fit)), loaded := eg.load(tmp_path / "again.nc")):
        for found, wanted in zip(answers(same), before, strict=True):
            pd.testing.assert_frame_equal(found, wanted)
    with pytest.raises(eg.SettingError, match=r"`d` is none of them\. Pass the table"):
        loaded.average(by="d")
    with pytest.raises(eg.SettingError, match="Pass the table"):
        loaded.expected()


def test_a_saved_fit_keeps_every_cell_or_else_says_that_it_has_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(fitted_rows, "MOST_CELLS", 50)
    few, many = unfitted("n ~ z * h", TABLE, "poisson"), unfitted("y ~ log(x)", TABLE)
    few.save(tmp_path / "few.nc")
    assert len(eg.load(tmp_path / "few.nc")._fitted_rows([]).rows) == 14
    many.save(tmp_path / "many.nc")
    with pytest.warns(UserWarning, match="a random 50 of its 90 rows"):
        found = eg.load(tmp_path / "many.nc").effects("x")["mean"].item()
    inverses = 1 / TABLE["x"]
    assert abs(found / many.draws["log(x)"].mean() - inverses.mean()) < 4 * inverses.std() / 50**0.5


def test_kept_files():
    old = eg.load(FORMATS / "regression-2.nc")
    with pytest.raises(eg.SettingError, match=r"earlier release\. Pass the table"):
        old.effects("x")
    table = {"x": [2, 4], "z": [0, 1], "h": ["u", "v"], "g": ["a", "c"]}
    assert old.average(table)["mean"].item() == pytest.approx((4.4364916348 + 17.1254353431) / 2)
    assert np.isfinite(old.effects("x", table)).all(axis=None)
    kept = eg.load(FORMATS / "prior-with-cells-3.nc")
    table = {"x": [1, 2, 2, 4], "g": ["a", "b", "b", "a"]}
    assert kept.prior_only and kept.formula == "y ~ log(x) * g"
    pd.testing.assert_frame_equal(kept.effects("x", by="g"), kept.effects("x", table, by="g"))


def test_a_file_is_a_table(counts, tmp_path):
    TABLE.to_csv(file := tmp_path / "census.csv", index=False)
    pd.testing.assert_frame_equal(counts.average(file, "k", "w"), counts.average(TABLE, "k", "w"))
    np.testing.assert_allclose(counts.expected(file), counts.expected())
    from_file = unfitted("y ~ log(x)", file)
    np.testing.assert_allclose(from_file.effects("x", by="g"), from_file.effects("x", TABLE, "g"))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.effects("y"), "not a column on the formula's right side"),
        (lambda fit: fit.effects("log(x)"), r"such as x for log\(x\)"),
        (lambda fit: fit.effects(TABLE), "name comes first"),
        (lambda fit: fit.effects("g", groups=False), "no effect with groups=False"),
        (lambda fit: fit.effects("z", values=[1]), "values is a list of 2"),
        (lambda fit: fit.effects("h", values=["no", "maybe"]), "'maybe' in row 1, a level that"),
        (lambda fit: fit.effects("z", by="nowhere"), "no column `nowhere`"),
        (lambda fit: fit.effects("z", level=90), "level is a probability"),
        (lambda fit: fit.average(TABLE, weights="z"), "must be finite and not negative"),
        (lambda fit: fit.average(TABLE, weights="g"), "`g` gives weights, but holds 'c'"),
        (lambda fit: fit.average(TABLE, weights=TABLE["w"]), "the name of a column"),
        (lambda fit: fit.average(TABLE.assign(w=0), weights="w"), "0 in every row"),
        (lambda fit: fit.average(TABLE[:0]), "has no rows"),
        (lambda fit: fit.average(TABLE.assign(x=TABLE["x"].mask(TABLE.index == 7, 0))), "in row 7"),
        (lambda fit: fit.average(probabilities=True), "has no levels or trials"),
        (lambda fit: fit.expected(TABLE, groups="g"), "True or False"),
        (lambda fit: fit.expected(TABLE, draws=0), "draws"),
        (lambda fit: fit.simulate(TABLE, re_formula=None), "Did you mean groups"),
    ],
)
def test_refusals(counts, ask, message):
    with pytest.raises(eg.ErgodicaError, match=message):
        ask(counts)


def test_too_many_numbers_are_refused(counts, monkeypatch):
    monkeypatch.setattr(forecast, "MOST_NUMBERS", 1000)
    with pytest.raises(eg.SettingError, match="Use average, effects or predict_table"):
        counts.expected()


@pytest.mark.slow
def test_memory_does_not_grow_with_rows_or_strata_times_draws():
    fit, rows = unfitted("y ~ x", TABLE, count=1000), 12_000
    census = {"x": np.linspace(0, 1, rows), "id": np.arange(rows)}
    tracemalloc.start()
    fit.effects("x", census), fit.average(census, by="id")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * rows * 2000 * 0.8
