"""Folders, NumPy's files, scratch space, and `eg.read_parquet`."""

import os
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ergodica as eg
from ergodica.files import blocks, coded, parquet, scratch
from ergodica.files.table import read_table


@pytest.fixture(autouse=True)
def all_on_disk(monkeypatch):
    monkeypatch.setattr(scratch, "HELD_ROWS", 0)
    monkeypatch.setattr(parquet, "MOST_VECTORS", 1)


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_parquet(path)
    return path


def values(table):
    return table.astype(object).where(table.notna(), None).to_dict("list")


@pytest.mark.parametrize("few_labels", [0, 100])
def test_what_first_shows_in_a_late_piece(tmp_path, monkeypatch, few_labels):
    monkeypatch.setattr(parquet, "FEW_LABELS", few_labels)
    early, big = 5000, 2**62 + 1
    file = write(
        tmp_path / "t.parquet",
        i=[big] * early + [None, -9],
        b=[True] * early + [None, False],
        g=[None] * 3000 + ["Oslo"] * 2000 + ["OSLO ", "Bern"],
        d=[date(2024, 1, 2)] * early + [None, date(2024, 1, 1)],
    )
    with pytest.warns(UserWarning, match="'OSLO' in row 5001, which was read as 'Oslo'"):
        table = read_table(file, na=["-9", "Bern"])
    assert values(table.loc[5000:]) == {
        "i": [big, None, None],
        "b": [True, None, False],
        "g": ["Oslo", "Oslo", None],
        "d": [pd.Timestamp(2024, 1, 2), None, pd.Timestamp(2024, 1, 1)],
    }


def test_a_folder_as_spark_writes_it(tmp_path):
    home = tmp_path / "run=7" / "it's [1]*"
    write(home / "year=2024" / "part-1.parquet", x=[3], y=["c"])
    write(home / "year=2023" / "part-0.parquet", y=["a", "b"], x=[1.5, 2])
    write(home / "year=2024" / "part-2.parquet", y=["d"])
    write(home / "_temporary" / "part-3.parquet", y=["z"])
    (home / "_SUCCESS").touch()
    expected = {"y": list("abcd"), "x": [1.5, 2, 3, None], "year": [2023, 2023, 2024, 2024]}
    (home / "year=2024" / ".part-1.parquet.crc").touch()
    with pytest.warns(UserWarning, match=r"Left out _temporary.part-3\.parquet in "):
        assert values(read_table(home)) == expected
    assert values(read_table(home / "year=2023")) == {"y": ["a", "b"], "x": [1.5, 2]}


def test_files_that_are_no_parts_are_named(tmp_path):
    home = write(tmp_path / "table" / "a.parquet", x=[1]).parent
    for name in [".b.parquet", "000000_0", "c.csv"]:
        write(home / name, x=[2])
    (home / "linked").symlink_to(write(tmp_path / "other" / "d.parquet", x=[3]).parent)
    with pytest.warns(UserWarning, match=r"out \.b\.parquet, 000000_0, c\.csv, linked in"):
        assert values(read_table(home)) == {"x": [1]}


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000001.json", "Delta Lake"),
        ("metadata/00001-5f.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark stream"),
    ],
)
def test_a_folder_that_keeps_deleted_rows_is_refused(tmp_path, log, kind):
    part = write(tmp_path / "table" / "data" / "k=1" / "old.parquet", x=[1])
    (tmp_path / "table" / log).parent.mkdir()
    (tmp_path / "table" / log).touch()
    for folder in part.parents[:4]:
        for read in (read_table, eg.read_parquet):
            with pytest.raises(eg.DataError, match=f"{kind}.*deleted rows"):
                read(folder)
    assert values(read_table(part)) == {"x": [1]}


def test_parts_are_in_the_order_of_their_numbers(tmp_path):
    for number in range(12):
        write(tmp_path / f"part.{number}.parquet", x=[number])
    assert values(read_table(tmp_path)) == {"x": list(range(12))}


def test_a_folder_above_the_table_never_stands_in_for_a_column(tmp_path):
    write(tmp_path / "X=9" / "k=1" / "t.parquet", x=[1], y=[2])
    with pytest.raises(eg.DataError, match="no column `x`"):
        read_table(tmp_path / "X=9", ["x"])


def test_names_that_differ_only_in_case(tmp_path):
    write(tmp_path / "k=1" / "a.parquet", s=[{"T": [0]}], t=[1], T=["u"], t_1=[3])
    expected = {"t": [1], "T": ["u"], "t_1": [3], "k": [1]}
    assert values(read_table(tmp_path, list(expected))) == expected
    assert values(read_table(tmp_path, ["T"])) == {"T": ["u"]}
    write(tmp_path / "k=1" / "b.parquet", T=["u"], t=[1])
    with pytest.raises(eg.DataError, match="differ only in letter case"):
        read_table(tmp_path, ["T"])


def test_decimals_lose_nothing(tmp_path):
    def decimals(numbers, scale=0):
        return pl.Series(list(map(Decimal, numbers)), dtype=pl.Decimal(38, scale))

    counts = np.arange(3000).tolist()
    ids, longer = [10**18 + n for n in counts], [str(10**20 + n) for n in counts]
    cents = decimals([f"{n}e-2" for n in counts], 18)
    file = write(tmp_path / "t.parquet", x=cents, i=decimals(ids), j=decimals(longer))
    assert values(read_table(file)) == {"x": [n / 100 for n in counts], "i": ids, "j": longer}


@pytest.mark.slow
def test_times_do_not_depend_on_the_machines_zone(tmp_path):
    write(tmp_path / "a.parquet", t=[datetime(2024, 1, 1)])
    write(tmp_path / "b.parquet", t=[datetime(2024, 1, 1, tzinfo=UTC)])
    code = "import sys, ergodica as eg; assert not eg.read_parquet(sys.argv[1])['t'].any()"
    zoned = os.environ | {"TZ": "Asia/Tokyo"}
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True, env=zoned)


def test_odd_parquet_files(tmp_path):
    empty = write(
        tmp_path / "empty.parquet", x=pl.Series([], dtype=pl.Int8), g=pl.Series([], dtype=str)
    )
    assert values(read_table(empty)) == {"x": [], "g": []}
    void = write(tmp_path / "void.parquet", **{'a "g"': pl.Series([None], dtype=str)})
    assert values(read_table(void)) == {'a "g"': [None]}
    with pytest.raises(eg.DataError, match="`x` holds neither numbers nor labels"):
        read_table(write(tmp_path / "lists.parquet", x=[[1, 2], [3, 4]]))
    (tmp_path / "bare").mkdir()
    with pytest.raises(eg.DataError, match=r"holds no \.parquet"):
        read_table(tmp_path / "bare")


def test_numpys_files(tmp_path):
    kinds = [("x", ">f4"), ("g", "S4"), ("h", "U1"), ("many", "f8", 2)]
    np.save(tmp_path / "t.npy", np.array([(1.5, "é".encode(), "u", 0), (-9, b"b", "", 0)], kinds))
    table = read_table(tmp_path / "t.npy", ["X", "g", "h"], na=["-9"])
    assert values(table) == {"x": [1.5, None], "g": ["é", "b"], "h": ["u", None]}
    np.save(tmp_path / "plain.npy", np.zeros(3))
    np.save(tmp_path / "short.npy", np.zeros(2))
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    for name, wanted, message in [
        ("t.npy", ["many"], r"`many` has shape \(2, 2\)"),
        ("plain.npy", [], "no names for its columns"),
        ("pickled.npy", [], "Cannot read"),
        ("", ["plain", "short"], "`plain` has 3, `short` has 2"),
    ]:
        with pytest.raises(eg.DataError, match=message):
            read_table(tmp_path / name, wanted)


def test_an_id_is_refused_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(coded, "MOST_LABELS", 10)
    with pytest.raises(eg.DataError, match=r"`id` .* more than 10 different values"):
        read_table(write(tmp_path / "t.parquet", id=list("abcdefghijk")))


def test_parquet_as_data_for_a_model(tmp_path):
    a, g = np.arange(5000, dtype="f4"), np.array(["b", "c", "a", "b", "b"] * 1000)
    file = write(tmp_path / "t.parquet", a=a, b=-a, g=g, y=a > 9, gap=[1] * 4999 + [None])
    data = eg.read_parquet(file, {"x": ["b", "A"], "group": "g", "y": "y"})
    np.testing.assert_equal(data, {"x": np.c_[-a, a], "group": [1, 2, 0, 1, 1] * 1000, "y": a > 9})
    assert [(type(x), x.dtype) for x in data.values()] == [
        (np.memmap, k) for k in ("f4", "i4", "?")
    ]
    assert list(eg.read_parquet(file, ["y", "a"])) == ["y", "a"]
    with pytest.raises(eg.DataError, match="`gap` is missing in row 5000"):
        eg.read_parquet(file)
    for columns in ([], {"x": []}, {"x": 3}, [["a", "b"]]):
        with pytest.raises(eg.SettingError, match="a list of names"):
            eg.read_parquet(file, columns)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
def test_scratch_files_have_no_name_and_go_with_their_arrays(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    arrays = scratch.empty_columns(9, {"x": np.zeros((1, 3), "f4"), "y": np.zeros(1, bool)})
    assert str(tmp_path) in Path("/proc/self/maps").read_text() and not list(tmp_path.iterdir())
    del arrays
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


def test_a_disk_that_is_short_or_absent(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with pytest.raises(eg.FileError, match=r"MB more is needed, and .* MB is free.*TMPDIR"):
        scratch.empty_columns(shutil.disk_usage(tmp_path).total, {"x": np.zeros(1)})
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    with pytest.raises(eg.FileError, match=r"absent: No such file.* can write in"):
        eg.read_parquet(write(tmp_path / "t.parquet", x=[1]))


def test_too_many_open_files_are_not_blamed_on_the_disk():
    resource, held = pytest.importorskip("resource"), []
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with pytest.raises(eg.FileError, match=r"Too many open files.*ulimit -n") as refusal:
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, limits[1]))
        try:
            held.extend(scratch.empty_columns(1, {"x": np.zeros(1)}) for _ in range(64))
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert "space" not in str(refusal.value)


@given(st.lists(st.integers(0, 2), min_size=1, max_size=30), st.integers(1, 7))
def test_work_in_blocks_is_numpys(numbers, size):
    x = np.array(numbers)
    places = np.flatnonzero(x)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_ROWS", size)
        assert blocks.first(lambda x: x > 0, x) == next(iter(places), None)
        np.testing.assert_equal(blocks.mapped(np.add, x, x), 2 * x)
        np.testing.assert_equal(blocks.tally(x - 1, 2), np.bincount(x, minlength=3)[1:])
        if len(places):
            ranks = np.arange(0, len(places), 2)
            np.testing.assert_equal(blocks.nonzero_at(x, ranks), places[ranks])
