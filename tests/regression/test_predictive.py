"""Prediction, simulation and pointwise likelihoods, on made-up draws. Nothing here samples."""

import pickle
import tracemalloc
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from posed import model_of
from scipy import special, stats

import ergodica as eg
from ergodica.diagnostics.loo import psis_loo, relative_efficiency
from ergodica.families.catalogue import FAMILIES
from ergodica.families.known import Known
from ergodica.regression.prediction import predictive
from ergodica.regression.problem import pose

FORMATS = Path(__file__).parent / "formats"
ROWS = 60
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "y": rng.gamma(5, 10, ROWS),
        "n": rng.poisson(4, ROWS),
        "x": rng.uniform(1, 5, ROWS),
        "z": rng.normal(-3, 2, ROWS),
        "g": np.tile(["c", "a", "b"], ROWS // 3),
        "h": np.tile(["no", "yes"], ROWS // 2),
        "k": rng.choice([1, 2, 10], ROWS),
    }
)


@pytest.fixture(scope="module")
def old():
    return eg.load(FORMATS / "regression-1.nc")


@pytest.fixture(scope="module")
def made_up(old):
    """A fit with given draws by name, or with random ones of the sampled parameters."""

    def build(formula, family="gaussian", draws=None, table=TABLE, count=50, **options):
        problem, rng = pose(formula, table, family, **options), np.random.default_rng(1)
        model = model_of(problem)
        leaves = model.params.items()
        p = {
            name: rng.uniform(0.2, 0.5, (2, count, *leaf.shape)).astype("f4")
            for name, leaf in leaves
        }
        if draws is None:
            draws = model._report(p).by_name()
        fit = replace(
            old,
            _draws={name: np.broadcast_to(x, (2, count)).copy() for name, x in draws.items()},
            stats={"step_size": np.ones((2, count))},
            _stored=problem.specification.to_json(),
            _cases=problem.cases,
        )
        vars(fit).update(problem=problem, model=model, p=p)
        return fit

    return build


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y | weights(x) ~ poly(x, 2):g + ns(z, 3) + offset(z)", "gaussian"),
        ("y ~ 0 + g + x", "student"),
        ("p(n, n + k) ~ x + (1|g:h)", "binomial"),
        ("k ~ x", "ordinal"),
        ("k ~ h + (1|g)", "categorical"),
        pytest.param("h ~ bs(x, df=4) + (z|g)", "bernoulli", marks=pytest.mark.slow),
        pytest.param("n ~ g + offset(log(x))", "poisson", marks=pytest.mark.slow),
        pytest.param("n ~ x + (h||g)", "negbinomial", marks=pytest.mark.slow),
        pytest.param("y ~ z * g", "gamma", marks=pytest.mark.slow),
    ],
)
def test_pointwise_likelihoods_are_those_that_were_sampled(made_up, formula, family):
    fit = made_up(formula, family)
    model, last = fit.model, {name: x[1, -1] for name, x in fit.p.items()}
    sampled = jax.jit(jax.vmap(model.log_likelihood, (None, 0)))(last, fit.problem.data)
    expected = np.asarray(sampled) - fit.problem.cases.weights * np.log(model.regression.unit)
    (block,) = fit._log_likelihoods(fit._cases_of(TABLE[::-1]))
    np.testing.assert_allclose(block[1, -1, ::-1], expected, rtol=1e-4, atol=1e-5)


MEAN = np.exp(3)
RESPONSES = {
    "gaussian": ("y", {"sigma": 2}, stats.norm(3, 2)),
    "student": ("y", {"sigma": 2}, stats.t(4, 3, 2)),
    "bernoulli": ("h", {}, stats.bernoulli(special.expit(3))),
    "binomial": ("n | trials(40)", {}, stats.binom(40, special.expit(3))),
    "poisson": ("n", {}, stats.poisson(MEAN)),
    "negbinomial": ("n", {"phi": 30}, stats.nbinom(30, 30 / (30 + MEAN))),
    "gamma": ("y", {"shape": 2}, stats.gamma(2, scale=MEAN / 2)),
}


@pytest.mark.parametrize("family", RESPONSES)
def test_a_known_predictor_gives_the_familys_own_distribution(made_up, family):
    left, extra, exact = RESPONSES[family]
    fit = made_up(f"{left} ~ 1", family, {"Intercept": 3.0} | extra)
    for level in (0.5, 0.95):
        found = fit.predict_table(TABLE[:1], level=level).iloc[0]
        assert [found["mean"], found["sd"]] == pytest.approx([exact.mean(), 0])
        slack = 1 if family == "negbinomial" else 1e-6  # the one mixture among them
        assert [found["lower"], found["upper"]] == pytest.approx(exact.interval(level), abs=slack)
    _, simulated = fit.replicate(draws=200)
    values = np.unique(simulated)
    shares = np.searchsorted(np.sort(simulated, None), values, "right") / simulated.size
    assert abs(shares - exact.cdf(values)).max() < 2 / np.sqrt(simulated.size)


@given(trials=st.sampled_from([0, 1, 7, 33, 500, 10**7]), logit=st.floats(-12, 12))
def test_counts_are_simulated_by_their_quantiles(trials, logit):
    uniform = np.linspace(0.0005, 0.9995, 2000)
    known, eta = Known(np.array([[float(trials)]])), np.full((1, 1, 2000), logit)
    for name, gain, exact in [
        ("binomial", 1, stats.binom(trials, special.expit(logit))),
        ("poisson", 0.5, stats.poisson(np.exp(logit / 2))),
    ]:
        counts = FAMILIES[name].simulate(known, gain * eta, [], uniform[None])
        assert np.all(
            (exact.cdf(counts - 1) - 1e-3 < uniform) & (uniform < exact.cdf(counts) + 1e-3)
        )


def test_levels_get_their_probabilities(made_up):
    cutpoints = {"cutpoint[1|2]": -4.0, "cutpoint[2|10]": 1.0}
    ordinal = made_up("k ~ 1", "ordinal", cutpoints)
    shares = np.diff(special.expit([-np.inf, -4, 1, np.inf]))
    logits = dict(
        zip(["Intercept[2]", "Intercept[10]"], np.log(shares[1:] / shares[0]), strict=True)
    )
    categorical = made_up("k ~ 1", "categorical", logits)
    for fit, summary in [
        (ordinal, [shares @ [1, 2, 10], 0, 2, 10]),
        (categorical, shares[1] * np.array([1, 0, 1, 1])),
    ]:
        found = fit.predict_table(TABLE[:1]).iloc[0]
        assert list(found.index[4:-2]) == ["p[1]", "p[2]", "p[10]", "likeliest"]
        assert list(found) == pytest.approx([*summary, *shares, "2", *summary[:1], *summary[:1]])
        assert list(fit.predict_table(TABLE[:0])) == list(found.index)
        observed, simulated = fit.replicate(draws=200)
        assert list(observed.astype(int)) == list(TABLE["k"])
        errors = np.bincount(simulated.ravel()) / simulated.size - shares
        assert np.all(abs(errors) < 4 * np.sqrt(shares * (1 - shares) / simulated.size))


def test_a_row_is_predicted_alike_alone_and_after_loading(made_up, tmp_path):
    fit = made_up("y ~ poly(x, 2) + scale(z) + bs(z, df=4) + cr(x, knots=c(2, 3)) + I(g == 'a')")
    fitted = fit.predict_table(TABLE)
    fit.save(tmp_path / "fit.nc")
    for same in (fit, loaded := eg.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(same.predict_table(TABLE[:1][same.columns]), fitted[:1])
    assert (loaded.formula, loaded.family) == (fit.formula, "gaussian")
    with pytest.raises(eg.SettingError, match="Pass the table"):
        loaded.loo()
    with pytest.raises(eg.DataError, match="60 rows that were fitted"):
        loaded.loo(TABLE[1:])
    np.testing.assert_array_equal(loaded.loo(TABLE).pointwise, fit.loo().pointwise)


def test_rows_keep_their_index_and_values_match_however_typed(made_up):
    table = TABLE.assign(flag=TABLE["h"] == "yes")
    fit = made_up("y ~ x + C(k) + flag + (1|n)", table=table)
    plain = fit.predict_table(pl.DataFrame({"x": [2], "k": [10], "flag": [True], "n": [3]}))
    typed = {
        "x": ["2", None, 2.0],
        "K": ["10.0", 1, 10.0],
        "flag": ["TRUE", 1, 1],
        "n": [" 3", 3, 3.0],
    }
    found = fit.predict_table(pd.DataFrame(typed, index=["b", "a", "b"]))
    assert list(found.index) == ["b", "a", "b"] and found.loc["a"].isna().all()
    np.testing.assert_allclose(found.loc["b"], pd.concat([plain] * 2))
    with pytest.raises(eg.DataError, match="`x` was fitted as numbers, but holds 'two' in row 0"):
        fit.predict_table(table.assign(x="two"))


def test_a_new_group_is_drawn_from_the_population(made_up, monkeypatch):
    draws = {"Intercept": 1, "sigma": 1, "sd(g)": 3, "sd(x|g)": 2, "cor(Intercept,x|g)": -0.8}
    fit = made_up("y ~ (x|g)", draws=draws | {"g[a]": 5, "x|g[a]": 1}, count=2000)
    new = pd.DataFrame({"g": ["a", "d", "e", "d"], "x": 2.0})
    found, sd = fit.predict_table(new), np.sqrt(9 + 16 - 2 * 0.8 * 3 * 4)
    assert list(found.loc[0, ["mean", "sd"]]) == pytest.approx([8, 0])
    assert abs(found.loc[1, "mean"] - 1) < 4 * sd / np.sqrt(4000)
    assert abs(found.loc[1, "sd"] - sd) < 4 * sd / np.sqrt(8000)
    predicted = stats.norm(1, np.hypot(sd, 1))
    assert abs(predicted.cdf(found.loc[1, "upper"]) - 0.95) < 4 * np.sqrt(0.05 * 0.95 / 2000)
    assert found.loc[1, "mean"] == found.loc[3, "mean"] != found.loc[2, "mean"]
    monkeypatch.setattr(predictive, "BLOCK_NUMBERS", 1)
    np.testing.assert_allclose(fit.predict_table(new[::-1][:2]), found[::-1][:2])


def test_a_new_level_of_a_plain_factor_is_refused(made_up):
    with pytest.raises(eg.DataError, match=r"`g` is 'd' in row 1, a level that the fit has not"):
        made_up("y ~ g").predict_table({"g": ["a", "d"]})


def test_ordered_labels_compare_by_rank(made_up):
    table = TABLE.assign(g=pd.Categorical(TABLE["g"], ["c", "a", "b"], ordered=True))
    draws = {"Intercept": 0.0, "I(g >= 'a')": 1.0, "sigma": 1.0}
    fit = made_up("y ~ I(g >= 'a')", draws=draws, table=table)
    assert list(fit.predict_table({"g": ["a", "b", "c"]})["mean"]) == [1, 1, 0]
    with pytest.raises(eg.DataError, match="'d' has no place in the order c < a < b"):
        fit.predict_table({"g": ["d"]})


def test_splines_beyond_their_knots(made_up):
    far = {"x": [TABLE["x"].max(), 6, 7, 8]}
    assert np.diff(made_up("y ~ ns(x, 3)").predict_table(far)["mean"][1:], 2) == pytest.approx(0)
    with pytest.warns(UserWarning, match="in 3 of the rows"):
        assert np.ptp(made_up("y ~ bs(x, 5)").predict_table(far)["mean"]) == pytest.approx(0)


def test_prediction_needs_trials_unless_the_response_counts_them(made_up):
    planned = made_up("n | trials(m) + weights(x) ~ z", "binomial", table=TABLE.assign(m=20))
    assert (planned.columns, made_up("cbind(n, k) ~ z", "binomial").columns) == (["z", "m"], ["z"])
    found = planned.predict_table({"z": [0], "m": [1000]}).iloc[0]
    assert found["mean"] == pytest.approx(1000 * found["probability"])


def tall(rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"y": rng.normal(size=rows), "x": rng.normal(size=rows), "g": np.arange(rows) % 5}
    )


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_blocks_equal_the_dense_result(made_up):
    fit = made_up("y ~ x + C(g)", table=(table := tall(1000)), count=2000)
    draws = fit.draws | {"g=0": np.zeros((2, 2000))}
    means = np.stack([draws[f"g={g}"] for g in table["g"]], axis=-1)
    means += draws["Intercept"][..., None] + draws["x"][..., None] * table["x"].values
    found = fit.predict_table(table)
    np.testing.assert_allclose(found["mean"], means.mean((0, 1)))
    np.testing.assert_allclose(found["sd"], means.std((0, 1), ddof=1))
    values = stats.norm.logpdf(table["y"].values, means, draws["sigma"][..., None])
    dense = psis_loo([values], relative_efficiency(fit.summary(), 4000))
    np.testing.assert_allclose(fit.loo().pointwise, dense.pointwise, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("method", "family", "rows"),
    [
        ("predict_table", "gaussian", 8000),
        ("loo", "gaussian", 8000),
        # The same blocks, without the simulations that take two thirds of the time.
        pytest.param("predict_table", "bernoulli", 10**6, marks=pytest.mark.slow),
    ],
)
def test_memory_does_not_grow_with_rows_times_draws(made_up, method, family, rows):
    fit = made_up("I(y > 0) ~ x + C(g)", family, table=(table := tall(rows)), count=2000)
    assert peak_bytes(lambda: getattr(fit, method)(table)) < 40e6 + 200 * rows


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_fits_to_the_same_observations_compare_across_families(made_up):
    fits = {"a": made_up("y ~ x"), "b": made_up("y ~ x + z", "gamma").loo()}
    assert np.isfinite(eg.compare(fits)["elpd"]).all()
    with pytest.raises(eg.DataError, match="different observations"):
        eg.compare([fits["a"], made_up("log(y) ~ x")])


def test_a_fit_saved_in_format_1_opens_and_asks_to_be_refitted(old):
    assert (old.rows, old.dropped, old.event, old.formula) == (6, 1, "y = yes", None)
    assert list(old.draws) == ["Intercept", "x", "g=b"] and "Event: y = yes" in repr(old)
    for use in (old.predict_table, old.loo, old.replicate):
        with pytest.raises(eg.FileError, match="must be refitted to predict"):
            use(TABLE)


def test_a_fit_saved_in_format_2_predicts_as_it_did():
    """It holds what formulaic's transforms learnt, which a later formulaic must read alike."""
    fit = eg.load(FORMATS / "regression-2.nc")
    assert fit.formula == "y ~ poly(x, 2) + scale(z) + ns(z, df=2):h + (1|g)"
    found = fit.predict_table({"x": [2, 4], "z": [0, 1], "h": ["u", "v"], "g": ["a", "c"]})
    assert list(found["mean"]) == pytest.approx([4.4364916348, 17.1254353431])


def test_a_saved_model_is_not_trusted(made_up, tmp_path):
    fit, code = made_up("y ~ scale(x)"), f"y ~ I(open({str(tmp_path / 'written')!r}, 'w'))"
    for change in [{"text": code}, {"text": "y ~ z"}, {"memory": {"numeric": 3}}, {"extra": 1}]:
        with pytest.raises(eg.ErgodicaError):
            replace(fit, _stored=fit._stored | change).predict_table(TABLE)
    assert not list(tmp_path.iterdir())
