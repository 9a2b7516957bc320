"""Damage, another writer or a lock never leaves a file that loads wrong."""

import errno
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import arviz
import h5py
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from made import fit_of, scalars

import ergodica as eg
from ergodica.run import files
from ergodica.run.checkpoint import Checkpoint
from ergodica.run.seals import SEAL_BYTES

FORMATS = Path(__file__).parent / "formats"
READERS = {"fit": eg.load, "checkpoint": lambda path: Checkpoint(path).identity}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    normal = eg.Density(lambda x: -0.5 * x @ x, eg.real(2))
    fit = eg.sample(normal, sampler=eg.sgld(0.2), draws=100, checkpoint=folder / "checkpoint")
    fit.save(folder / "fit")
    return folder


def flipped(content, place, bit):
    damaged = bytearray(content)
    damaged[place] ^= 1 << bit
    return damaged


def assert_refused(kind, content, path):
    path.write_bytes(content)
    with pytest.raises(eg.FileError, match="cut off, damaged or not a"):
        READERS[kind](path)


@pytest.mark.parametrize("kind", READERS)
@settings(max_examples=60)
@given(data=st.data())
def test_any_flipped_bit_zeroed_block_or_cut_is_refused(whole, kind, data):
    content = (whole / kind).read_bytes()
    place = data.draw(st.integers(0, len(content) - 1))
    size = min(data.draw(st.sampled_from([1, 512, 4096])), len(content) - place)
    zeroed = content[:place] + bytes(size) + content[place + size :]
    lost = content[:place] + content[place + size :]
    for damaged in (flipped(content, place, place % 8), zeroed, lost, content[:place]):
        if damaged != content:
            assert_refused(kind, damaged, whole / "damaged")


@pytest.mark.parametrize("kind", READERS)
def test_a_file_whose_seal_is_damaged_does_not_pass_for_an_old_one(whole, kind, tmp_path):
    content = (whole / kind).read_bytes()
    READERS[kind](whole / kind)
    for back in range(1, SEAL_BYTES + 1):
        assert_refused(kind, flipped(content, -back, back % 8), tmp_path / kind)
    for size in (SEAL_BYTES, 512, 4096):
        assert_refused(kind, content[:-size], tmp_path / kind)
        assert_refused(kind, content[:-size] + bytes(size), tmp_path / kind)
    assert_refused(kind, content + b"\n", tmp_path / kind)


@pytest.mark.parametrize("version", [0, 1, 2, None])
def test_nor_does_a_fit_that_lost_both_its_seal_and_its_version(whole, version, tmp_path):
    (path := tmp_path / "fit.nc").write_bytes((whole / "fit").read_bytes()[:-SEAL_BYTES])
    with h5py.File(path, "r+") as file:
        del file.attrs["ergodica_format_version"]
        if version is not None:
            file.attrs["ergodica_format_version"] = version
    with pytest.raises(eg.FileError, match="damaged"):
        eg.load(path)


def test_other_programs_open_sealed_files(whole):
    draws = eg.load(whole / "fit").draws
    for tree in (xr.load_datatree(whole / "fit"), arviz.from_netcdf(whole / "fit")):
        (variable,) = tree["posterior"].data_vars.values()
        np.testing.assert_array_equal(variable, draws)
    with np.load(whole / "checkpoint") as archive:
        assert json.loads(str(archive["header"]))["format_version"] >= 5


def test_damage_to_the_directory_of_an_old_checkpoint_raises_no_raw_error(tmp_path):
    content = (FORMATS / "checkpoint-4.npz").read_bytes()
    entry = content.index(b"PK\1\2")
    for place in (entry + 6, entry + 10):  # the version of ZIP that it needs, and its compression
        assert_refused("checkpoint", flipped(content, place, 7), tmp_path / "run")


def test_writers_at_once_leave_one_whole_fit(tmp_path, monkeypatch):
    fits = [fit_of(scalars(["a", "b"], (2, 50 + seed), seed)) for seed in range(3)]
    all_written, flush = threading.Barrier(len(fits), timeout=60), files.flush_to_disk
    monkeypatch.setattr(files, "flush_to_disk", lambda path: (all_written.wait(), flush(path)))
    with ThreadPoolExecutor(len(fits)) as pool:
        list(pool.map(lambda fit: fit.save(tmp_path / "fit.nc"), fits))
    found = eg.load(tmp_path).draws
    np.testing.assert_equal(dict(found), dict(fits[found["a"].shape[1] - 50].draws))
    assert list(tmp_path.iterdir()) == [tmp_path / "fit.nc"]


def test_a_fit_that_is_replaced_while_it_is_read_loads_as_it_was(whole, tmp_path, monkeypatch):
    def replace_then_open(*arguments, **options):
        fit_of(scalars(["other"])).save(path)
        return open_datatree(*arguments, **options)

    path, open_datatree = shutil.copy(whole / "fit", tmp_path), xr.open_datatree
    expected = eg.load(path).draws
    monkeypatch.setattr(xr, "open_datatree", replace_then_open)
    np.testing.assert_array_equal(eg.load(path).draws, expected)


def test_a_locked_file_stands_and_the_advice_is_to_close_it(tmp_path, monkeypatch):
    def locked(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    (path := tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(eg.FileError, match=r"Access is denied.*Close any program"):
        fit_of(scalars(["a"])).save(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.parametrize(
    ("name", "advice"),
    [("absent/fit.nc", "Create its folder"), (".", "Name a file"), ("x" * 300, "Choose another")],
)
def test_the_advice_on_a_path_that_cannot_be_written_is_its_cure(name, advice, tmp_path):
    with pytest.raises(eg.FileError, match=advice):
        fit_of(scalars(["a"])).save(tmp_path / name)


def test_what_a_killed_writer_left_is_removed_in_time(tmp_path):
    abandoned, in_use = (tmp_path / files.SCRATCH_NAME.format(name) for name in "ab")
    abandoned.touch(), in_use.touch()
    os.utime(abandoned, (0, 0))
    with files.replacing(longest := tmp_path / ("x" * 255)) as scratch:
        scratch.touch()
    assert set(tmp_path.iterdir()) == {in_use, longest}


REFUSAL_OUTLIVES_PYTHON = """
import ctypes, sys
import ergodica as eg
try:
    eg.load(sys.argv[1])
except eg.FileError as error:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(error))  # as a thread or a frozen cycle holds it
    sys.exit(2)
"""


def test_a_refusal_that_is_kept_does_not_crash_hdf5_at_exit():
    assert subprocess.run([sys.executable, "-c", REFUSAL_OUTLIVES_PYTHON, __file__]).returncode == 2
