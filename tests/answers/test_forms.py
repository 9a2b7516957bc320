"""Every answer on each kind of model, with made-up draws."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from unfitted import unfitted

import ergodica as eg
from ergodica.regression.answers.refit import problem_of

ROWS = 60
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"x": np.linspace(1, 3, ROWS), "z": rng.random(ROWS), "g": np.arange(ROWS) % 5}
)
TABLE = TABLE.assign(h=np.tile(["a", "b"], ROWS // 2), t=rng.gamma(3, 2, ROWS) + 1, m=30)
TABLE = TABLE.assign(n=rng.poisson(2, ROWS), c=rng.random(ROWS) < 0.3, s=rng.uniform(1, 2, ROWS))
TABLE["end"] = (TABLE["t"] + 1).where(TABLE["c"])
MODELS = [
    ("n ~ s(x) + h + (1|g); zi ~ x + (1|g)", "zero_inflated_negbinomial", {}),
    ("t | cens(c) ~ s(log(x), by=h) + h; shape ~ z", "weibull", {}),
    ("t | trunc(lb=s / 2) ~ x + h; sigma ~ s(x)", "lognormal", {}),
    ("c ~ s(x, z, k=8) + h", "bernoulli", {"link": "cloglog"}),
    ("t | cens(2 * c, end) ~ x + h", "exponential", {}),
    ("t | se(s) ~ x + h + (1|g)", "gaussian", {}),
    ("n ~ h; hu ~ x", "hurdle_poisson", {}),
    ("I(t * c) ~ x * h", "hurdle_gamma", {"priors": {"x": "horseshoe()"}}),
    ("z ~ x + h; phi ~ h", "beta", {"link": "probit"}),
    ("n | trials(m) ~ x + h", "beta_binomial", {}),
    ("n ~ s(x) + h", "ordinal", {"link": "probit"}),
    ("t ~ x + h", "gaussian", {"link": "log"}),
]


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [pytest.param(*model, marks=[pytest.mark.slow] * (i > 1)) for i, model in enumerate(MODELS)],
)
def test_the_answers_agree_with_one_another(formula, family, options, tmp_path):
    fit = unfitted(formula, TABLE, family, count=50, **options)
    expected = fit.expected()
    assert expected.shape == (2, 50, ROWS)
    errors = (fit.simulate() - expected).ravel()
    assert abs(errors.mean()) < 4 * stats.sem(errors)
    assert fit.average()["mean"].item() == pytest.approx(expected.mean())

    def mean(**changes):
        return fit.expected(TABLE[fit.columns].assign(**changes)).mean()

    slope = (mean(x=TABLE["x"] + 1e-3) - mean(x=TABLE["x"] - 1e-3)) / 2e-3
    effects = pd.concat([fit.effects("x"), fit.effects("h")])
    assert list(effects["mean"]) == pytest.approx([slope, mean(h="b") - mean(h="a")], rel=1e-2)
    assert np.ptp(fit.expected(TABLE[::2].drop(columns="g").assign(z=0.5), groups=False), -1).all()
    assert {"x", "h"} <= {curves.column for curves in fit._curves(None)} - {"s"}

    fit.save(tmp_path / "fit.nc")
    loaded = eg.load(tmp_path / "fit.nc")
    np.testing.assert_allclose(loaded.effects("x"), effects[:1])
    again = problem_of(loaded, TABLE).regression
    assert list(again.priors.keys()) == list(fit.priors)
    assert {*again.coordinate_names()} == {*problem_of(fit, None).regression.coordinate_names()}


def test_truncation_leaves_a_successs_probability_alone():
    fit = unfitted("n | trials(m) + trunc(lb=1) ~ x", TABLE.query("n > 0"), "binomial")
    chances = fit.expected(TABLE[["x"]], probabilities=True)
    np.testing.assert_allclose(chances.mean((0, 1)), fit.predict_table(TABLE)["probability"])


@pytest.mark.parametrize(
    ("formula", "family", "name", "role"),
    [
        ("n | trials(m) ~ x", "binomial", "m", "counts the trials"),
        ("t | trunc(lb=z) ~ x", "weibull", "z", "is a bound"),
    ],
)
def test_a_column_of_the_left_side_has_contrasts_and_no_slope(formula, family, name, role):
    fit = unfitted(formula, TABLE, family)
    with pytest.raises(eg.SettingError, match=f"`{name}` has no slope, since it {role}"):
        fit.effects(name)
    assert fit.effects(name, values=[1, 2])["lower"].item() > 0
