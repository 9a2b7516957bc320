import json
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import h5py
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from known import scheduled_fit
from made import fit_of

import ergodica as eg
from ergodica.run import prediction

PARAMS = {"layer": {"w": eg.real(2, 3), "b/c": (eg.positive(), None)}, "draw": [eg.simplex(2)]}
NESTED = eg.Density(lambda p: -sum(jnp.sum(x**2) for x in jax.tree.leaves(p)), PARAMS)


@pytest.fixture(scope="module")
def fit():
    return eg.sample(NESTED, sampler=eg.sghmc(0.2), draws=30)


def assert_same(fit, other):
    one, two = (replace(x, _moments=None).draws for x in (fit, other))
    assert jax.tree.structure(one) == jax.tree.structure(two)
    np.testing.assert_equal((one, fit.stats), (two, other.stats))
    pd.testing.assert_frame_equal(fit.summary(), other.summary())
    pd.testing.assert_frame_equal(fit.verdict.bias, other.verdict.bias)
    assert (fit.settings, fit.cost, repr(fit)) == (other.settings, other.cost, repr(other))


def test_the_summary_names_nested_parameters(fit):
    table = fit.summary()
    assert list(table.index[:4]) == ["draw.0[0]", "draw.0[1]", "layer.b/c.0", "layer.w[0, 0]"]
    assert table.loc["layer.w[1, 2]", "mean"] == pytest.approx(
        fit.draws["layer"]["w"][..., 1, 2].mean(), abs=1e-6
    )


def test_predict_maps_every_draw(fit):
    x = np.arange(12.0).reshape(4, 3)
    predicted = fit.predict(lambda p, x: {"y": x @ p["layer"]["w"].T}, x)
    expected = np.einsum("nk,cdjk->cdnj", x, fit.draws["layer"]["w"])
    np.testing.assert_allclose(predicted["y"], expected, atol=1e-4)


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["plain", "jitted"])
def test_predict_takes_a_few_draws_at_a_time_and_compiles_once(wrap, monkeypatch, compilations):
    weights, x = np.random.default_rng(0).normal(size=(3, 7, 100)), np.ones((50, 100))
    monkeypatch.setattr(prediction, "BLOCK_BYTES", 50_000)  # x * w takes 20,000 bytes a draw
    blocks, jit = [], jax.jit

    def watched(function):
        return lambda draws, x: blocks.append(len(draws["w"])) or jit(function)(draws, x)

    def layer(p, x):
        return jnp.sum(x * p["w"][None], axis=1)

    monkeypatch.setattr(prediction.jax, "jit", watched)
    predicted = fit_of({"w": weights}).predict(wrap(layer), x)
    np.testing.assert_allclose(predicted, weights @ x.T, atol=1e-4)
    assert (blocks, compilations) == ([2] * 11, ["layer"])


def test_predict_in_float64_may_capture_an_array_that_is_also_used_in_float32():
    def scaled(p, x):
        return p["a"] * factors

    factors, jitted = np.array([1, 1 + 1e-12]), jax.jit(scaled)
    narrow = fit_of({"a": np.ones((1, 2))})
    wide = replace(narrow, settings=replace(narrow.settings, precision="float64"))
    jitted({"a": 1.0}, 0)
    np.testing.assert_array_equal(wide.predict(jitted, 0)[0, 0], factors)
    assert jitted({"a": 1.0}, 0).dtype == narrow.predict(jitted, 0).dtype == np.float32


def test_a_saved_fit_opens_here_in_xarray_and_in_arviz(fit, tmp_path):
    arviz = pytest.importorskip("arviz")
    fit.save(tmp_path / "fit.nc")
    assert_same(eg.load(tmp_path / "fit.nc"), fit)
    assert_same(pickle.loads(pickle.dumps(fit)), fit)
    for opened in (fit.to_arviz(), arviz.from_netcdf(tmp_path / "fit.nc")):
        assert opened.posterior["layer.w"].dims[:2] == ("chain", "draw")
        assert "layer.w[1, 2]" in arviz.summary(opened).index
    weights = xr.load_datatree(tmp_path / "fit.nc")["posterior/layer.w"]
    np.testing.assert_array_equal(weights, fit.draws["layer"]["w"])


def test_summaries_flags_and_a_regressions_own_fields_are_saved(tmp_path):
    table = {"y": [1.2, 1.9, 3.1, 4.2, None], "a/b": range(5)}
    fit = eg.regression("y ~ `a/b`", table, sampler=eg.hmc(0.1), draws=40, keep_draws=False)
    fit.save(tmp_path / "fit.nc")
    loaded = eg.load(tmp_path / "fit.nc")
    assert_same(loaded, fit)
    assert (loaded.dropped, loaded.stats["diverging"].dtype) == (1, bool)


def test_a_users_own_class_is_saved_as_its_fields(tmp_path):
    class Line(NamedTuple):
        slope: object
        height: object

    density = eg.Density(lambda p: -(p.slope**2) - p.height**2, Line(eg.real(), eg.real()))
    fit = eg.sample(density, sampler=eg.sgld(0.1), draws=10)
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_equal(dict(eg.load(tmp_path / "fit.nc").draws), fit.draws._asdict())


def test_a_fit_of_version_1_opens():
    formats = Path(__file__).parent / "formats"
    fit, expected = eg.load(formats / "fit-1.nc"), json.loads((formats / "fit-1.json").read_text())
    assert fit.summary()["mean"].to_dict() == pytest.approx(expected["means"])
    assert (fit.verdict.reasons, fit.priors) == (expected["reasons"], expected["priors"])
    assert (fit.settings.sampler, fit.rows) == ("nuts", 6)


def test_files_that_cannot_be_read_are_refused(fit, tmp_path):
    path = tmp_path / "fit.nc"
    with pytest.raises(eg.FileError, match="no file"):
        eg.load(path)
    fit.save(path)
    with h5py.File(path, "r+") as file:
        file.attrs["ergodica_format_version"] = 99
    with pytest.raises(eg.FileError, match="version 99"):
        eg.load(path)
    for content in (path.read_bytes()[:2000], pickle.dumps(fit)):
        path.write_bytes(content)
        with pytest.raises(eg.FileError, match="cut off, damaged or not a saved fit"):
            eg.load(path)


def in_a_worker(method, **options):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        return pool.submit(scheduled_fit, **options).result(timeout=120)


@pytest.mark.cpu
def test_a_spawned_process_gives_the_serial_draws_and_its_checkpoint_resumes_here(tmp_path):
    serial = scheduled_fit().draws["mean"]
    spawned = in_a_worker("spawn", draws=400, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(spawned.draws["mean"], serial[:, :400])
    np.testing.assert_array_equal(scheduled_fit(checkpoint=tmp_path / "run").draws["mean"], serial)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_is_told_to_use_spawn(fit):
    with pytest.raises(eg.ErgodicaError, match="spawn"):
        in_a_worker("fork")
