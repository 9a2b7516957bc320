import json
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import dataclass, field, replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st
from made import fit_of, scalars

import ergodica as eg
from ergodica.run.storage import FORMAT, read_fit

FORMATS = Path(__file__).parent / "formats"
NAMES = ["Intercept", "g[b]", "carrier=AA", "g", "g[a/b]", "poly(x, 2)[1]", "x|g[b]", "sd(g)"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Wider(eg.Fit):
    title: str
    words: np.ndarray
    topics: np.ndarray
    table: object = field(default=None, metadata={"saved": False})


def wider():
    draws = scalars(NAMES, (2, 5))
    draws["g[b]"] = draws["g[b]"].astype(np.float32)
    words, topics = np.array(["é", "a\0b", ""]), np.arange(6, dtype=np.float32).reshape(2, 3)
    return fit_of(draws, Wider, title="=1+1", words=words, topics=topics, table=object())


def assert_same_draws(found, expected):
    assert (type(found), list(found)) == (type(expected), list(expected))
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, strict=True)


@settings(max_examples=8)
@given(st.lists(st.text("g[]=/.\0\n é_0\ud800", max_size=5), min_size=1, max_size=8, unique=True))
@example(["chain", "draw[a]", "g[a]", "g_dim_0", "g", "g_", ".", "", "g[\0]", "g[\\x00]", "g[]"])
def test_any_names_come_back_in_order(tmp_path_factory, names):
    path, draws = tmp_path_factory.mktemp("names") / "fit.nc", scalars(names)
    fit_of(draws).save(path)
    assert_same_draws(eg.load(path).draws, draws)


def test_group_effects_are_one_labelled_variable():
    fit = fit_of(scalars(NAMES))
    posterior = fit.to_arviz().posterior
    assert list(posterior.data_vars) == [
        *["Intercept", "g_", "carrier=AA", "g", "poly(x, 2)[1]", "x|g", "sd(g)"]
    ]
    np.testing.assert_array_equal(posterior["g_"].sel(g__dim_0="a/b"), fit.draws["g[a/b]"])


def test_thousands_of_parameters_take_few_variables_and_one_copy(tmp_path):
    names = [name for i in range(1000) for name in (f"g[{i}]", f"id={i}", f"h{i}[a]")]
    fit, size = fit_of(scalars(names, (4, 400))), 3000 * 1600 * 8
    fit_of(scalars(["warm"])).save(tmp_path / "fit.nc")
    tracemalloc.start()
    fit.save(tmp_path / "fit.nc")
    saving = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert saving < 1.5 * size
    assert_same_draws(eg.load(tmp_path).draws, fit.draws)
    posterior = xr.load_datatree(tmp_path / "fit.nc")["posterior"]
    assert set(posterior.data_vars) == {"g", "coefficients"}
    assert "id=7" in posterior["coefficients_dim_0"].values


@pytest.mark.parametrize("written", ["now", "as version 2"])
def test_a_subclasss_fields_come_back(written, tmp_path):
    fit = wider()
    fit.save(tmp_path / "fit.nc")
    loaded = read_fit(tmp_path if written == "now" else FORMATS / "fit-2.nc", {"Wider": Wider})
    assert_same_draws(loaded.draws, fit.draws)
    np.testing.assert_array_equal(loaded.words, fit.words, strict=True)
    np.testing.assert_array_equal(loaded.topics, fit.topics, strict=True)
    assert (loaded.title, loaded.table, loaded.settings) == ("=1+1", None, fit.settings)


def test_a_fit_of_version_3_opens_whole():
    """A regression whose effects of `user` were thinned, and have running summaries."""
    fit, expected = eg.load(FORMATS / "fit-3.nc"), json.loads((FORMATS / "fit-3.json").read_text())
    summary = fit.summary()
    assert (fit.formula, fit.priors) == (expected["formula"], expected["priors"])
    assert (fit.verdict.reasons, list(fit.verdict.notes)) == (
        expected["reasons"],
        expected["notes"],
    )
    assert list(summary.index) == expected["names"]
    assert [draws.shape[1] for draws in fit.draws.values()] == expected["kept"]
    for column in ("mean", "sd"):
        np.testing.assert_allclose(summary[column], expected[column], rtol=1e-6)
    predicted = fit.predict_table(expected["new"])["mean"]
    np.testing.assert_allclose(predicted, expected["predicted"], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: "{", "damaged"),
        (lambda header: "[]", "damaged"),
        (lambda header: "[" * 10**5, "damaged"),
        (lambda header: json.dumps(header | {"kind": "Other"}), "'Other'"),
        (lambda header: json.dumps(header | {"fields": {"extra": 1}}), "damaged"),
        (lambda header: json.dumps(header | {"tree": ["g", 99]}), "damaged"),
        (lambda header: json.dumps(header | {"settings": None}), "damaged"),
    ],
)
def test_a_damaged_or_foreign_header_is_refused(change, message, tmp_path):
    fit_of(scalars(["g[a]"])).save(path := tmp_path / "fit.nc")
    with FORMAT.writing(path) as scratch, h5py.File(shutil.copy(path, scratch), "r+") as file:
        file.attrs["ergodica"] = change(json.loads(file.attrs["ergodica"]))
    with pytest.raises(eg.FileError, match=message):
        eg.load(path)


FILLING_UP = """
import resource, sys
import ergodica as eg
fit = eg.load(sys.argv[1])
for limit in (0, 3000, 20_000, 100_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        fit.save(sys.argv[1])
    except eg.FileError as error:
        print(error)
"""


@pytest.mark.slow
def test_a_disk_that_fills_up_leaves_the_old_file(tmp_path):
    pytest.importorskip("resource")
    fit_of(scalars(NAMES, (4, 1000))).save(path := tmp_path / "fit.nc")
    before = path.read_bytes()
    result = subprocess.run(
        [sys.executable, "-c", FILLING_UP, path], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr, result.stdout.count("unharmed")) == (0, "", 4)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_a_verdicts_notes_come_back(tmp_path):
    fit = fit_of(scalars(NAMES, (2, 5)))
    notes = ("Only predictions were judged.",)
    replace(fit, verdict=replace(fit.verdict, notes=notes)).save(tmp_path / "fit.nc")
    assert eg.load(tmp_path / "fit.nc").verdict.notes == notes
