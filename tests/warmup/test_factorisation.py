"""Factorisations: finding their symmetry, sampling them, and judging what is identified."""

import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from known import LIMIT, moment_errors

import ergodica as eg
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.posterior.symmetry import find_symmetry

USERS, FILMS, RANK = 40, 30, 2
rng = np.random.default_rng(0)
SEEN = rng.random((USERS, FILMS)) < 0.42
TABLE = rng.normal(size=(USERS, RANK)) @ rng.normal(size=(RANK, FILMS))
TABLE = SEEN * np.round(64 * rng.normal(TABLE, 0.5)) / 64  # for one checksum everywhere
DATA = dict(zip(("user", "film"), SEEN.nonzero(), strict=True)) | {"y": TABLE[SEEN]}
PARAMS = {"U": eg.real(USERS, RANK), "V": eg.real(FILMS, RANK), "sigma": eg.positive()}


def standard(p):
    return -0.5 * sum(jnp.sum(x**2) for x in p.values())


def product(p, row):
    return p["U"][row["user"]] @ p["V"][row["film"]]


MODEL = eg.Model(
    lambda p: standard({"U": p["U"], "V": p["V"]}) - jnp.log(p["sigma"]),
    lambda p, row: norm.logpdf(row["y"], product(p, row), p["sigma"]),
    PARAMS,
)


def gibbs(draws, thin, heat=1.0):
    """Four chains' draws, which are exact unless the factors' variances are times some `heat`."""
    rng, kept = np.random.default_rng(1), []
    factors, noise = [rng.normal(size=(4, n, RANK)) for n in SEEN.shape], np.ones((4, 1, 1, 1))
    for _ in range(100 + draws * thin):
        for side, (seen, table) in enumerate([(SEEN, TABLE), (SEEN.T, TABLE.T)]):
            other = factors[1 - side]
            grams = seen @ (other[..., None] * other[:, :, None]).reshape(4, -1, RANK**2)
            precision = grams.reshape(4, -1, RANK, RANK) / noise + np.eye(RANK)
            jitter = np.linalg.cholesky(heat * precision) @ rng.normal(size=(4, len(seen), RANK, 1))
            pulls = (table @ other)[..., None] / noise
            factors[side] = np.linalg.solve(precision, pulls + jitter)[..., 0]
        squares = np.sum((TABLE - SEEN * (factors[0] @ factors[1].mT)) ** 2, (1, 2))
        noise = (squares / rng.chisquare(SEEN.sum(), 4)).reshape(4, 1, 1, 1)
        kept.append((*factors, noise.ravel() ** 0.5))
    stacks = (np.stack(x, 1) for x in zip(*kept[100::thin], strict=True))
    return {name: x.astype(np.float32) for name, x in zip(PARAMS, stacks, strict=True)}


def identified(draws):
    """Sigma, and the predictions of some ratings, seen or not."""
    predictions = np.vecdot(draws["U"][:, :, :FILMS], draws["V"])
    return np.dstack([draws["sigma"], predictions])


def assert_matches_gibbs(draws):
    truth = identified(gibbs(2500, 1))
    mean, sd = truth.mean((0, 1)), truth.std((0, 1))
    assert moment_errors(identified(draws), mean, sd, bias=0.04) < LIMIT  # the reference's error


def moved(mean, params, log_prior=standard):
    """The parameters that a symmetry changes, in a model of normal ratings with this mean."""
    model = eg.Model(log_prior, lambda p, row: norm.logpdf(row["y"], mean(p, row)), params)
    symmetry = find_symmetry(AutodiffPosterior(model, DATA), np.zeros(model._space.size))
    parts = model._space.split(symmetry.moved) if symmetry else []
    return {name for name, part in zip(model._space.names, parts, strict=False) if part.any()}


def test_scales_by_factor_are_reordered_with_them_and_slopes_of_that_length_are_not():
    def mean(p, row):
        slopes = p["slopes"] @ jnp.stack([row["user"], row["film"]])
        return slopes + (p["U"][row["user"]] * p["scales"]) @ p["V"][:, row["film"]]

    params = {"U": eg.real(USERS, 2), "V": eg.real(2, FILMS)}
    params |= {"scales": eg.positive(2), "slopes": eg.real(2)}
    assert moved(mean, params) == {"U", "V", "scales"}


def test_positive_factors_can_only_be_reordered():
    params = {"U": eg.positive(USERS, 3), "V": eg.positive(FILMS, 3)}
    assert moved(product, params) == {"U", "V"}


def test_a_prior_on_one_entry_breaks_the_symmetry():
    params = {name: PARAMS[name] for name in "UV"}
    assert not moved(product, params, lambda p: standard(p) + 0.5 * p["V"][0, 0])


def test_a_mixtures_components_are_not_local():
    def mean(p, row):
        return jax.nn.logsumexp(-((row["y"] - p["centres"]) ** 2).sum(1))

    assert not moved(mean, {"centres": eg.real(3, 60)})


def test_exact_draws_pass_and_hot_unmixed_or_shifted_ones_fail():
    exact = gibbs(500, 12)
    verdict = eg.diagnose(exact, MODEL, DATA)
    assert verdict.ok and verdict.notes[0].startswith("Not identified, and so not judged: U, V.")
    assert verdict.bias["mean"].dropna().index.tolist() == ["sigma"]

    def reasons(draws):
        return " ".join(eg.diagnose(draws, MODEL, DATA).reasons)

    assert "may move a scale" in reasons(gibbs(500, 1, heat=1.25))
    assert "mean of sigma" in reasons(exact | {"sigma": exact["sigma"] + exact["sigma"].std() / 2})
    apart = exact["U"].copy()
    apart[0, :, 0] *= -1  # one chain has one user in another mode
    assert "disagree on the log likelihood of row" in reasons(exact | {"U": apart})


def test_a_factorisation_needs_no_settings():
    fit = eg.sample(MODEL, DATA)
    assert fit.verdict.ok and "U, V" in fit.verdict.notes[0], fit.verdict
    assert_matches_gibbs(fit.draws)


@pytest.mark.cpu
def test_a_checkpoint_resumes_exactly(tmp_path):
    options = {"warmup": 40, "thin": 1}
    short = eg.sample(MODEL, DATA, draws=20, checkpoint=tmp_path / "run", **options)
    assert not short.verdict.ok
    resumed = eg.sample(MODEL, DATA, draws=300, checkpoint=tmp_path / "run", **options)
    straight = eg.sample(MODEL, DATA, draws=300, **options)
    np.testing.assert_equal(resumed.draws, straight.draws)
    assert resumed.verdict.notes == straight.verdict.notes


def test_a_stored_checkpoint_resumes(tmp_path):
    path = shutil.copy(Path(__file__).parent / "formats/checkpoint-5-factorisation.npz", tmp_path)
    stored = np.load(path)["draws/theta"]
    fit = eg.sample(MODEL, DATA, draws=20, warmup=40, thin=1, checkpoint=path)
    np.testing.assert_array_equal(fit.draws["U"][:, :2, 0], stored[..., :RANK])
    assert "U, V" in fit.verdict.notes[0]


@pytest.mark.slow
def test_a_named_sampler_is_tuned_and_judged_alike():
    fit = eg.sample(MODEL, DATA, sampler=eg.nuts())
    assert fit.verdict.ok and fit.settings.sampler == "nuts", fit.verdict
    assert_matches_gibbs(fit.draws)


@pytest.mark.slow
def test_run_as_a_network_it_says_that_it_is_not_the_posterior():
    fit = eg.sample(MODEL, DATA, network=True, chains=2, draws=10, warmup=200, thin=50)
    assert "not from the posterior" in fit.verdict.reasons[0]


@pytest.mark.slow
def test_through_numpyro_a_deterministic_site_is_judged_if_it_is_identified():
    numpyro = pytest.importorskip("numpyro")
    dist = numpyro.distributions

    def model(user, film, y):
        u = numpyro.sample("U", dist.Normal().expand([USERS, RANK]).to_event())
        v = numpyro.sample("V", dist.Normal().expand([FILMS, RANK]).to_event())
        sigma = numpyro.sample("sigma", dist.LogNormal(0, 10))
        numpyro.deterministic("doubled", 2 * u)
        numpyro.deterministic("first", u[0] @ v.T)
        with numpyro.plate("rows", len(y)):
            numpyro.sample("y", dist.Normal((u[user] * v[film]).sum(-1), sigma), obs=y)

    fit = eg.sample(*eg.from_numpyro(model, **DATA))
    assert fit.verdict.ok and "not judged: U, V, doubled." in fit.verdict.notes[0], fit.verdict
    assert_matches_gibbs(fit.draws)


@pytest.mark.slow
def test_through_pymc():
    pm = pytest.importorskip("pymc")
    with pm.Model() as model:
        u, v = pm.Normal("U", shape=(USERS, RANK)), pm.Normal("V", shape=(FILMS, RANK))
        mean = (u[DATA["user"]] * v[DATA["film"]]).sum(-1)
        pm.Normal("y", mean, pm.LogNormal("sigma", 0, 10), observed=DATA["y"])
    fit = eg.sample(*eg.from_pymc(model))
    assert fit.verdict.ok, fit.verdict
    assert_matches_gibbs(fit.draws)
