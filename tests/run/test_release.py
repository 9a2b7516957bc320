"""What commit f6c1c05 stored still opens and resumes. formats/release/make.py made the files."""

import json
import pickle
import shutil
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known import LIMIT, LINEAR, moment_errors
from nets import CURVE, outputs

import ergodica as eg

FOLDER = Path(__file__).parent / "formats/release"
UNADJUSTED = 0.03  # the bias, in sd, that a sampler with no Metropolis test is allowed
REFERENCE_DRAWS = 16_000  # a chain, in the long runs that stand for a regression's answer


# Every table is exact in binary, so that its checksum is the same everywhere.
def scatter(count):
    """Even on (-1, 1), and with no pattern that a model here could fit."""
    return (np.arange(count) ** 2 * 7919 % 10007 % 64 - 31.5) / 32


def linear_table(count):
    rows = np.arange(count)
    x = np.column_stack([rows**0, rows % 3 - 1, rows % 2 * 2 - 1, (rows % 5 - 1) / 2])
    return {"x": x, "y": x @ [1, 0.5, -1, 2] + 1.75 * scatter(count)}


def linear_answer(table):
    covariance = np.linalg.inv(np.eye(4) + table["x"].T @ table["x"])
    return covariance @ table["x"].T @ table["y"], np.sqrt(covariance.diagonal())


def grouped_table():
    rows = np.arange(192)
    g, h, x = rows % 12, rows // 12 % 2, rows // 24 - 3.5
    level, slope, inner = g * 5 % 12 / 4, g * 7 % 5 / 8, (2 * g + h) * 7 % 11 / 8
    y = level + slope * x + inner + scatter(len(rows))
    return {"y": y, "x": x, "g": np.array(list("abcdefghijkl"))[g], "h": np.array(["u", "v"])[h]}


def bend(x):
    return 1 - x[:, 0] ** 2 / 2


TALL, SMALL, GROUPED = linear_table(4200), linear_table(120), grouped_table()
NEW_ROWS = {"x": np.array([-1, 0.5, 2]), "g": np.array(list("aez")), "h": np.array(list("uvu"))}
POINTS = ((np.arange(1000) % 125 - 62) / 32)[:, None].astype(np.float32)
BENT = {"x": POINTS, "y": (bend(POINTS) + scatter(1000) / 4).astype(np.float32)}
DOCUMENTS = 10 * ["cat dog cat pet dog", "tax law tax vote law"]
STEPPED = eg.sghmc(1 / 512, friction=64.0, batch_size=256, control_variate=True)

RUNS = {
    "minibatch": partial(eg.sample, LINEAR, TALL),
    "nuts": partial(eg.sample, LINEAR, SMALL),
    "stepped": partial(eg.sample, LINEAR, TALL, sampler=STEPPED, thin=20),
    "tuned": partial(eg.sample, LINEAR, TALL, sampler=eg.sgnht()),
    "network": partial(eg.sample, CURVE, BENT, chains=2),
    "slopes": partial(eg.regression, "y ~ x + (1 + x|g)", GROUPED),
    "nested": partial(eg.regression, "y ~ x + (1|g/h)", GROUPED),
    "summaries": partial(eg.sample, LINEAR, TALL, keep_draws=False),
}
REGRESSIONS = ["slopes", "nested"]
# Models whose gradients float32 rounds coarsely, at the points that identify a checkpoint.
BRIEF = partial(eg.regression, table=GROUPED, chains=2, warmup=30, thin=1, draws=5)
ILL_CONDITIONED = {
    "years": partial(BRIEF, "y ~ I(x + 2000) + (I(x + 2000)|g)"),
    "levels": partial(BRIEF, "exp(y) ~ x + h + (x + h|g)", family="gamma"),
}


def leaves(draws):
    return draws if isinstance(draws, dict) else {"theta": draws}


def fingerprints(arrays):
    return {
        name: f"{array.dtype} {array.shape} {zlib.crc32(array.tobytes()):08x}"
        for name, array in arrays.items()
    }


def recorded(name):
    """What the release gave, written down before it saved anything."""
    return json.loads((FOLDER / f"{name}.json").read_text())


def assert_same_table(table, expected):
    """In the rows and columns that were recorded. Sums of float32 draws may round otherwise."""
    found = table.loc[expected["index"], expected["columns"]].to_numpy(object).ravel().tolist()
    cells = [cell for row in expected["data"] for cell in row]
    close = partial(pytest.approx, rel=1e-5, abs=1e-6, nan_ok=True)
    assert found == [cell if isinstance(cell, str) else close(cell) for cell in cells]


def assert_whole(fit, expected):
    assert type(fit).__name__ == expected["type"] and isinstance(fit, eg.Fit)
    if "draws" in expected:
        assert list(fingerprints(leaves(fit.draws)).items()) == list(expected["draws"].items())
    assert fingerprints(fit.stats) == expected["stats"]
    for part in ("settings", "cost", "verdict"):
        found = {name: getattr(getattr(fit, part), name) for name in expected[part]}
        assert json.loads(json.dumps(found)) == expected[part]
    assert fit.verdict.bias.empty == (not expected["bias"]["data"])
    assert_same_table(fit.verdict.bias, expected["bias"])
    assert len(fit.summary()) == expected["parameters"]
    assert_same_table(fit.summary(), expected["summary"])
    assert fit.settings.sampler in str(fit)


def resumed(name, tmp_path, stored=None, **options):
    path = shutil.copy(FOLDER / f"{stored or name}.npz", tmp_path)
    return RUNS[name](checkpoint=path, **options)


def assert_begins_with_the_stored_draws(fit, name, draws):
    """A checkpoint holds unconstrained values, whose transforms each processor rounds its way."""
    found, stored = leaves(fit.draws), leaves(eg.load(FOLDER / f"{name}.nc").draws)
    assert list(found) == list(stored)
    for leaf, first in stored.items():
        chains, kept, *shape = first.shape
        assert found[leaf].shape == (chains, draws, *shape) and 0 < kept < draws
        rounding = 0 if leaf == "theta" else 1e-5 * abs(first).max()
        np.testing.assert_allclose(found[leaf][:, :kept], first, 0, rounding, err_msg=leaf)


def assert_the_linear_posterior(fit, name):
    table, bias = (SMALL, 0) if name == "nuts" else (TALL, UNADJUSTED)
    assert fit.verdict.ok, fit.verdict
    assert fit.draws.shape == (4, 1000, 4)
    assert moment_errors(fit.draws, *linear_answer(table), bias) < LIMIT


@pytest.mark.parametrize("name", RUNS)
def test_a_fit_opens_whole(name):
    assert_whole(eg.load(FOLDER / f"{name}.nc"), recorded(name))


@pytest.mark.parametrize("name", REGRESSIONS)
def test_a_regression_predicts_the_same(name):
    fit = eg.load(FOLDER / f"{name}.nc")
    assert (fit.formula, fit.family) == (RUNS[name].args[0], "gaussian")
    assert_same_table(fit.predict_table(NEW_ROWS).iloc[:, :4], recorded(name)["predictions"])


@pytest.mark.parametrize("name", ["minibatch", "nuts"])
def test_a_default_fit_has_every_stat_that_it_had(name):
    assert RUNS[name](draws=25).stats.keys() >= recorded(name)["stats"].keys()


def unpickled(name):
    if int(pd.__version__.partition(".")[0]) < 3:
        pytest.skip("pandas 3 wrote these pickles, and an earlier pandas cannot read its text")
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def test_a_pickled_fit_opens_whole():
    assert_whole(unpickled("nuts"), recorded("nuts"))


def test_a_pickled_regression_opens_whole_and_keeps_its_rows():
    fit, expected = unpickled("slopes"), recorded("slopes")
    assert_whole(fit, expected)
    assert_same_table(fit.predict_table(NEW_ROWS).iloc[:, :4], expected["predictions"])
    assert fit.loo().elpd == eg.load(FOLDER / "slopes.nc").loo(GROUPED).elpd


def test_a_pickled_topic_model_opens_whole():
    fit, expected = unpickled("topics"), recorded("topics")
    assert_whole(fit, expected)
    assert fit.top_words(3)["word"].tolist() == expected["words"]
    np.testing.assert_allclose(fit.topic_weights(DOCUMENTS[:2]), expected["weights"], rtol=1e-5)


@pytest.mark.parametrize("name", ["minibatch", "nuts", "stepped", "tuned"])
def test_a_checkpoint_keeps_its_draws_and_ends_at_the_posterior(name, tmp_path):
    fit = resumed(name, tmp_path)
    assert_begins_with_the_stored_draws(fit, name, 1000)
    assert_the_linear_posterior(fit, name)


@pytest.mark.parametrize("name", ["minibatch", "nuts"])
def test_a_checkpoint_from_a_pilot_ends_at_the_posterior(name, tmp_path):
    assert_the_linear_posterior(resumed(name, tmp_path, f"{name}-pilot"), name)


def test_a_checkpoint_of_summaries_keeps_them_and_ends_at_the_posterior(tmp_path):
    (mean, sd), stored = linear_answer(TALL), eg.load(FOLDER / "summaries.nc")
    kept = stored.stats["step_size"].shape[1]
    # The means give away those of the one draw added. Had the stored sums been dropped, or drawn
    # afresh, that would be tens of sd out.
    longer = resumed("summaries", tmp_path, draws=kept + 1).summary()
    added = (kept + 1) * longer["mean"] - kept * stored.summary()["mean"]
    assert (abs(added - mean) < LIMIT * sd / 4**0.5).all()

    fit = resumed("summaries", tmp_path)
    table = fit.summary()
    assert fit.verdict.ok, fit.verdict
    assert (abs(table["mean"] - mean) < LIMIT * table["mcse_mean"] + UNADJUSTED * sd).all()
    error = np.sqrt(2 / table[["ess_bulk", "ess_tail"]].min(axis=1))
    assert (abs((table["sd"] / sd) ** 2 - 1) < LIMIT * error + UNADJUSTED).all()


def test_a_networks_checkpoint_keeps_its_draws_and_follows_the_curve(tmp_path):
    fit = resumed("network", tmp_path, draws=12)
    assert_begins_with_the_stored_draws(fit, "network", 12)
    assert fit.verdict.ok, fit.verdict
    rows, noise = len(POINTS), np.std(BENT["y"] - bend(POINTS))
    error = outputs(fit, POINTS).mean((0, 1)) - bend(POINTS)
    assert np.sqrt(np.mean(error**2)) < 2 * noise * np.sqrt(20 / rows)  # 20 degrees of freedom
    assert abs(fit.draws["noise"].mean() / noise - 1) < LIMIT / np.sqrt(2 * rows)


@pytest.mark.slow
@pytest.mark.parametrize("name", REGRESSIONS)
def test_a_regressions_checkpoint_keeps_its_draws_and_ends_at_the_posterior(name, tmp_path):
    """With no closed form, the answer is a long run of NUTS, which has an error of its own."""
    fit, answer = resumed(name, tmp_path), recorded(name)["answer"]
    assert_begins_with_the_stored_draws(fit, name, 1000)
    assert fit.verdict.ok, fit.verdict
    draws = np.stack([fit.draws[leaf] for leaf in answer], axis=-1)
    errors = moment_errors(draws, *np.transpose(list(answer.values())))
    assert errors / np.sqrt(1 + 1000 / REFERENCE_DRAWS) < LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("name", ILL_CONDITIONED)
def test_a_checkpoint_is_known_through_its_rounding_but_not_under_other_priors(name, tmp_path):
    path = shutil.copy(FOLDER / f"{name}.npz", tmp_path)
    with pytest.raises(eg.FileError, match="prior or density has changed"):
        ILL_CONDITIONED[name](checkpoint=path, priors={"sd": "halfnormal(3)"})
    fit = ILL_CONDITIONED[name](checkpoint=path)
    for parameter, stored in recorded(name).items():
        np.testing.assert_allclose(fit.draws[parameter], stored, 0, 1e-4 * np.abs(stored).max())
