import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from posed import model_of
from scipy import special

import ergodica as eg
from ergodica.files import blocks
from ergodica.regression.problem import pose
from ergodica.regression.rows import merging
from ergodica.regression.rows.merging import merged

ROWS = np.arange(600)
TABLE = {"y": ROWS % 5 == 0, "n": ROWS % 5, "x": ROWS % 4 * 1.5, "g": ROWS % 3, "w": ROWS % 2 + 0.5}


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y | weights(w) ~ x:C(g) + offset(x)", "bernoulli"), ("n | trials(4) ~ (x|g)", "binomial")],
)
def test_merged_rows_have_the_tables_log_likelihood(formula, family):
    problem, rng = pose(formula, TABLE, family), np.random.default_rng(0)
    model = model_of(problem)
    p = {name: rng.normal(size=x.shape).astype("f4") for name, x in model.params.items()}
    fewer = merged(problem.data)
    each = jax.jit(jax.vmap(model.log_likelihood, (None, 0)))
    assert len(fewer["y"]) <= 60
    np.testing.assert_allclose(each(p, fewer).sum(), each(p, problem.data).sum(), rtol=1e-5)


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=20))
def test_merging_counts_each_row(rows):
    table = np.repeat(rows, 2, axis=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_ROWS", 6)
        fewer = merged({"y": table[:, 0].astype("f4"), "codes": table[:, 1:].astype("i4")})
    found = np.column_stack([fewer["y"], fewer["codes"], fewer["weight"]])
    expected = np.column_stack(np.unique(table, axis=0, return_counts=True))
    assert sorted(found.tolist()) == expected.tolist()


def test_rows_that_seldom_repeat_or_are_too_many_stay_as_they_are(monkeypatch):
    assert merged({"y": ROWS % 301}) is None
    assert merged({"y": ROWS % 300})["weight"].tolist() == [2] * 300
    monkeypatch.setattr(merging, "MOST_ROWS", 299)
    assert merged({"y": ROWS % 300}) is None


@pytest.mark.slow
@pytest.mark.parametrize(("weight", "precision"), [(1, "float32"), (100, "float64")])
def test_a_million_rows_in_four_cells_match_the_exact_posterior(weight, precision):
    counts = np.array([[700_000, 299_970], [27, 3]])  # by group and response
    g, y = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], counts.ravel(), axis=1)
    table = {"g": g, "y": y, "w": np.where(g, 1, weight)}
    fit = eg.regression("y | weights(w) ~ 0 + C(g)", table, "bernoulli", prior_scale=1000)
    counts[0] *= weight
    # Under a flat prior on the log odds, each group's chance has a beta distribution.
    mean, sd = special.psi(counts) @ [-1, 1], np.sqrt(special.polygamma(1, counts).sum(1))
    found = fit.summary()
    np.testing.assert_array_less(abs(found["mean"] - mean), 4 * found["mcse_mean"])
    np.testing.assert_array_less(abs(found["sd"] / sd - 1), 4 / np.sqrt(2 * found["ess_tail"]))
    assert fit.verdict.ok and fit.rows == 10**6 and fit.cost.full_gradients < 1
    assert fit.settings.precision == precision


@pytest.mark.slow
def test_a_named_minibatch_sampler_draws_the_tables_own_rows():
    fit = eg.regression("y ~ x", TABLE, "bernoulli", sampler=eg.sgld(step_size=1e-3, batch_size=99))
    assert fit.settings.batch_size == 99


@pytest.mark.slow
def test_checkpoints_resume_whether_or_not_their_rows_were_merged(tmp_path):
    def run(name, draws, scale=2):
        options = {"draws": draws, "checkpoint": name and tmp_path / name}
        return eg.regression("y ~ x + C(g)", TABLE, "bernoulli", scale, **options)

    shutil.copy(Path(__file__).parent / "formats/regression-checkpoint-2.npz", tmp_path / "old")
    stored = np.load(tmp_path / "old")["stats/step_size"]
    np.testing.assert_equal(run("old", 30).stats["step_size"][:, :10], stored)

    run("new", 10)
    np.testing.assert_equal(run("new", 30).draws["x"], run(None, 30).draws["x"])
    with pytest.raises(eg.FileError, match="prior or density has changed"):
        run("new", 30, scale=3)
