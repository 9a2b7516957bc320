"""Default priors allow the plain case, and the verdict notes where they decide."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from known import LIMIT, moment_errors
from scipy import special, stats

import ergodica as eg
from ergodica.families.distributions import Prior
from ergodica.regression.fitting.sensitivity import prior_notes
from ergodica.regression.problem import pose

FORMATS = Path(__file__).parent / "formats"


def test_the_default_for_phi_reaches_past_what_the_counts_can_resolve():
    for y in ([1, 0, 2] * 10, [50, 400, 20] * 20, [1e6, 1e7] * 500):
        prior = Prior.parse(pose("y ~ 1", {"y": y}, "negbinomial").priors["phi"])
        resolved = np.sqrt(np.sum(np.square(y)) / 2)  # one over the sd of 1/phi
        assert 0.2 < stats.gamma(prior.shape, scale=prior.scale).sf(resolved) < 0.8


def logistic(x):
    y = np.random.default_rng(1).random(len(x)) < special.expit(x / 2)
    return {"x": x, "y": y}


@pytest.mark.slow
def test_counts_with_no_over_dispersion_get_nearly_poissons_answer():
    """The table is of the kind of MASS's Insurance: 64 cells, of very unlike sizes."""
    rng, cells = np.random.default_rng(0), np.indices((4, 4, 4)).reshape(3, -1)
    holders = np.round(np.exp(6.3 - 0.7 * cells[0] - 0.6 * cells[1] + 0.5 * cells[2]))
    table = dict(zip("abc", cells, strict=True)) | {"t": holders, "y": rng.poisson(holders / 8)}
    formula = "y ~ C(a) + C(b) + C(c) + offset(log(t))"
    fit, poisson = (eg.regression(formula, table, name) for name in ("negbinomial", "poisson"))
    assert fit.verdict.ok and not fit.verdict.notes
    assert 0.95 < fit.draws["a=1"].std() / poisson.draws["a=1"].std() < 1.25


@pytest.mark.slow
def test_over_dispersion_is_left_to_the_data():
    y = np.random.default_rng(0).negative_binomial(0.3, 0.3 / 5.3, 300)
    fit = eg.regression("y ~ 1", {"y": y}, "negbinomial")
    logs, eta = np.linspace(-2.5, 0, 200)[:, None, None], np.linspace(0.8, 2.6, 200)[:, None]
    (counts, repeats), phi = np.unique(y, return_counts=True), np.exp(logs)
    each = special.gammaln(counts + phi) - special.gammaln(phi)
    each = each + counts * special.log_expit(eta - logs) + phi * special.log_expit(logs - eta)
    mass, logs = special.softmax(each @ repeats).sum(1), logs.ravel()  # flat in both logs
    mean = mass @ logs
    sd = np.sqrt(mass @ (logs - mean) ** 2)
    assert moment_errors(np.log(fit.draws["phi"]), mean, sd, bias=0.2 * sd) < LIMIT


@pytest.mark.slow
def test_a_heavy_tailed_predictor_gets_a_note_whose_cure_works():
    table = logistic(np.random.default_rng(0).standard_cauchy(50_000))
    fit = eg.regression("y ~ x", table, "bernoulli")
    cured = eg.regression("y ~ x", table, "bernoulli", priors={"x": "normal(0, 2)"})
    (note,), slope = fit.verdict.notes, cured.draws["x"]
    assert "mean of x by" in note and 'priors={"x": "normal(0, S)"}' in note
    assert abs(slope.mean() - 0.5) < LIMIT * slope.std() and not cured.verdict.notes
    shift = (slope.mean() - fit.draws["x"].mean()) / fit.draws["x"].std()
    assert float(note.split("about ")[1].split()[0]) == pytest.approx(shift, rel=0.3)


@pytest.mark.slow
def test_one_wild_value_gets_a_note():
    table = logistic(np.r_[1e11, np.random.default_rng(0).normal(size=1000)])
    (note,) = eg.regression("y ~ x", table, "bernoulli").verdict.notes
    assert "decides x" in note and "extreme values" in note


def test_a_level_that_separates_is_named_without_keeping_the_draws():
    table = logistic(np.random.default_rng(0).normal(size=300))
    table["g"] = np.where(table["y"] & (np.arange(300) < 40), "sure", np.resize(["a", "b"], 300))
    (note,) = eg.regression("y ~ x + g", table, "bernoulli", keep_draws=False).verdict.notes
    assert "g=sure" in note and "g=b" not in note and '"g=*"' in note


def notes_on(formula, family, priors=None, **moments):
    """For independent normal draws of each parameter, in units of its default prior's scale."""
    rng, rows = np.random.default_rng(0), np.arange(120)
    table = {"y": rows % 3, "g": rows % 40} | {name: rng.normal(size=120) for name in "abcde"}
    regression = pose(formula, table, family, priors=priors).regression
    draws = {}
    for slot in pose(formula, table, family).regression.defaults:
        name, prior = slot.keys[0], slot.default
        mean, sd = moments.get(name, moments.get("others", (0.1, 0.02)))
        draws[name] = prior.location + prior.scale * rng.normal(mean, sd, (4, 1000))
    return prior_notes(regression, draws, 4000)


def test_the_rates_are_those_of_a_normal_posterior():
    """Its mean m and sd s give a shift of m s, and a share of s²."""
    assert not notes_on("y ~ a + b", "poisson", a=(1, 0.4), b=(0, 0.6))
    (moved,) = notes_on("y ~ a + (1|g)", "poisson", **{"sd(g)": (10, 0.2)})
    assert "mean of sd(g) by about 2.0 sd" in moved and '"halfnormal(S)"' in moved
    (decided,) = notes_on("y ~ 0 + a + b", "poisson", b=(0, 0.9))
    assert "decides b" in decided


def test_a_prior_that_the_user_chose_is_not_questioned():
    assert not notes_on("y ~ 0 + a + b", "poisson", {"b": "normal(0, 1)"}, b=(0, 1))


def test_many_sensitive_parameters_make_few_notes():
    notes = notes_on("y ~ 0 + a + b + c + d + e + C(g)", "poisson", others=(0, 1))
    assert len(notes) == 4 and " more." in "".join(notes) and max(map(len, notes)) < 600


@pytest.mark.parametrize(
    "family", ["gaussian", "ordinal", pytest.param("categorical", marks=pytest.mark.slow)]
)
def test_an_ordinary_fit_far_from_the_origin_has_no_note(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    table = {"y": np.digitize(x + rng.logistic(size=200), [-1, 1]), "year": 2000 + x}
    assert not eg.regression("y ~ year", table, family, draws=250).verdict.notes


ROWS = np.arange(24)
BEGUN = {"y": ROWS**2 % 7, "x": ROWS % 3 * 0.7, "g": ROWS % 4, "w": ROWS * 0 + 2.0**22}
RUNS = {
    "negbinomial": ("y ~ x", "negbinomial"),
    "heavy": ("y | weights(w) ~ x", "poisson"),
    "released-negbinomial": ("y ~ x", "negbinomial"),
}


def run(name, path, draws):
    formula, family = RUNS[name]
    return eg.regression(
        formula, BEGUN, family, chains=2, warmup=30, thin=1, draws=draws, checkpoint=path
    )


@pytest.mark.parametrize(
    "name", ["negbinomial", "heavy", pytest.param("released-negbinomial", marks=pytest.mark.slow)]
)
def test_a_checkpoint_of_the_first_edition_goes_on_with_its_own_priors_and_rows(name, tmp_path):
    """The files are from `run(name, path, 5)`, under commit bde9e0d or the release."""
    path = shutil.copy(FORMATS / f"first-edition-{name}.npz", tmp_path)
    with np.load(path) as stored:
        sampled_slopes = stored["draws/theta"][..., 1]
    for draws in (40, 80):
        fit = run(name, path, draws)
        assert fit.priors.get("phi") == (None if name == "heavy" else "Exponential(mean 10)")
        assert fit.draws["x"].shape == (2, draws)
        first = fit.draws["x"][:, :5] * BEGUN["x"].std()
        np.testing.assert_allclose(first, sampled_slopes, rtol=1e-5)
