"""A table reads back equal from each format, and any other format is refused by its name."""

import bz2
import gzip
import lzma
import sys
import warnings
import zipfile
from datetime import date
from decimal import Decimal
from importlib.util import find_spec

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import ergodica as eg
from ergodica.files.coded import is_declared
from ergodica.files.table import read_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
needs_pyarrow = pytest.mark.skipif(not find_spec("pyarrow"), reason="needs the extra `feather`")


def values(table):
    return table.astype(object).where(table.notna(), None).to_dict("list")


def write_book(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "d mmm yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(i, 0, row)
    return path


def text(pack=bytes, encoding="utf-8", **options):
    def write(frame, path):
        path.write_bytes(pack(frame.to_csv(index=False, **options).encode(encoding)))

    return write


def write_zip(frame, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("t.csv", frame.to_csv(index=False))


def write_npy(frame, path):
    np.save(path, np.rec.fromarrays([frame.x, frame.n, list(frame.g)], names=list(frame)))


def write_xlsx(frame, path):
    write_book(path, one=[list(frame), *zip(*values(frame).values(), strict=True)])


WRITERS = {
    "t.csv": text(),
    "crlf.csv": text(lineterminator="\r\n", encoding="utf-8-sig", quoting=1),
    "semicolons.csv": text(sep=";", decimal=","),
    "commas.csv": text(decimal=","),
    "t.tsv": text(sep="\t", encoding="utf-16"),
    "bars.txt": text(sep="|", na_rep="NA"),
    "t.csv.gz": text(gzip.compress),
    "unpacked.csv.gz": text(),
    "t.csv.bz2": text(bz2.compress),
    "T.CSV.XZ": text(lzma.compress),
    "t.zip": write_zip,
    "t.npy": write_npy,
    "t.parquet": lambda frame, path: pl.DataFrame(values(frame)).write_parquet(path),
    "t.feather": lambda frame, path: pl.DataFrame(values(frame)).write_ipc(path),
    "t.xlsx": write_xlsx,
    "t.dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "t.dta.gz": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "t.sav": pyreadstat.write_sav,
    "t.zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "t.xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[needs_pyarrow] * ("feather" in x)) for x in WRITERS]
)
@settings(max_examples=10)
@given(
    rows=st.lists(
        st.tuples(
            st.none() | st.builds("{}e{}".format, st.integers(-(10**9), 10**9), st.integers(-9, 9)),
            st.integers(-(10**9), 10**9),
            st.lists(st.sampled_from([*'aé語 ,;|"#\t', "\nb"]), max_size=6).map("".join),
        ),
        max_size=8,
    )
)
def test_what_is_written_is_read_back(tmp_path_factory, name, rows):
    rows = [
        (0.5, 0, "first"),
        *((x and float(x), n, f"<{g}>{i}") for i, (x, n, g) in enumerate(rows)),
    ]
    frame = pd.DataFrame(rows, columns=["x", "n", "g"])
    WRITERS[name](frame, path := tmp_path_factory.mktemp("table") / name)
    if name == "t.xlsx":  # A sheet's row is one line.
        frame["g"] = frame["g"].str.replace("\n", " ")
    assert values(read_table(path, ["x", "n", "g"])) == values(frame)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)), st.sampled_from(".,"))
def test_text_keeps_every_bit_of_a_float(tmp_path_factory, numbers, decimal):
    path, numbers = tmp_path_factory.mktemp("table") / "t.csv", [0.5, *numbers]
    path.write_text("x;y\n" + "".join(f"{x!r};0\n".replace(".", decimal) for x in numbers))
    with warnings.catch_warnings(action="ignore"):
        assert read_table(path, ["x"])["x"].tolist() == numbers


def test_a_sheet_follows_the_rules_for_text(tmp_path):
    table = [
        ["g", "day", "y", "ok"],
        ["a", date(2024, 1, 31), 1.234, True],
        [7, None, "n/a", False],
    ]
    rows = [[], [None, "Sales; 2024"], *([None, *row] for row in table), [None, "Total", None, 1]]
    book = write_book(tmp_path / "t.XLSX", Notes=[["y"], ["g"]], Sales=rows, Empty=[])
    with pytest.warns(UserWarning) as caught:
        found = read_table(book, ["y", "g"], rest=True, labels={"g": ["a", "7"]})
    assert found.index.tolist() == [4, 5]
    expected = {"g": ["a", "7"], "day": ["2024-01-31", None], "y": [1.234, None]}
    assert values(found) == expected | {"ok": [True, False]}
    assert [str(x.message).replace(str(book), "t") for x in caught] == [
        "Read the sheet 'Sales' of t, and left out 'Notes'.",
        "Left out lines 1-2 of t, above the header.",
        "Left out line 6 of t ('Total,,1'), taken for a row of totals.",
    ]


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["g", "y"])
        sheet.merge_range("A2:A3", "a")
        sheet.write_column(1, 1, [1, 2, 4])
    assert values(read_table(tmp_path / "t.xlsx")) == {"g": ["a", "a", None], "y": [1, 2, 4]}


def test_no_guess_is_made_between_sheets(tmp_path):
    book = write_book(tmp_path / "t.xlsx", A=[["x", "y"], [1, 2]], B=[["Y", "X"], [3, 4]])
    with pytest.raises(eg.DataError, match=r"sheets 'A', 'B' of .* all have the columns"):
        read_table(book, ["x", "y"])
    with pytest.raises(eg.DataError, match="is empty"):
        read_table(write_book(book, A=[]), ["x"])


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels_become_declared_levels(tmp_path, suffix):
    frame = pd.DataFrame({"y": [3, 1, np.nan, 9], "age": [30, 99, 41, 52], "same": [1, 2, 1, 1]})
    labels = {
        "y": {3: "high", 1: "low", 2: "middle", 9: "refused"},
        "age": {99: "unknown"},
        "same": {1: "other", 2: "other"},
    }
    path = tmp_path / f"t.{suffix}"
    getattr(pyreadstat, f"write_{suffix}")(frame, path, variable_value_labels=labels)
    for mark in ["9", "refused"]:
        y = read_table(path, ["Y"], na=[mark])["y"]
        assert is_declared(y) and y.cat.ordered
        assert list(y.cat.categories) == ["low", "middle", "high"]
        assert y.cat.codes.to_dict() == {1: 2, 2: 0, 3: -1, 4: -1}
    assert read_table(path, ["same"])["same"].nunique() == 2
    with pytest.warns(UserWarning, match="some values of `age` .* 99.* for 'unknown'"):
        assert values(read_table(path, ["age"])) == {"age": [30, 99, 41, 52]}
    assert values(read_table(path, ["age"], na=["99"])) == {"age": [30, None, 41, 52]}


def test_what_a_package_counts_as_missing_is_no_level(tmp_path):
    frame = pd.DataFrame({"y": pd.Series([1, 2, "a"], dtype=object), "day": date(2024, 1, 31)})
    labels = {"y": {1: "no", 2: "yes", "a": "refused"}}
    options = {"variable_value_labels": labels, "missing_user_values": {"y": ["a"]}}
    pyreadstat.write_dta(frame, tmp_path / "t.dta", **options)
    labels = {"y": {1: "no", 2: "yes", 9: "refused"}}
    options = {"variable_value_labels": labels, "missing_ranges": {"y": [9]}}
    pyreadstat.write_sav(frame.assign(y=[1, 2, 9]), tmp_path / "t.sav", **options)
    for name in ["t.dta", "t.sav"]:
        table = read_table(tmp_path / name)
        assert values(table) == {"y": ["no", "yes", None], "day": [pd.Timestamp(2024, 1, 31)] * 3}
        assert list(table["y"].cat.categories) == ["no", "yes"]


def test_statas_whole_numbers_with_gaps_are_numbers(tmp_path):
    frame = pd.DataFrame({"n": pd.array([1, None, 3], "Int32"), "g": ["a", "", "b"]})
    frame.to_stata(tmp_path / "t.dta", write_index=False)
    table = read_table(tmp_path / "t.dta")
    assert values(table) == {"n": [1, None, 3], "g": ["a", None, "b"]}
    assert table["n"].dtype.kind in "if"


@needs_pyarrow
def test_feather_keeps_levels_and_long_integers(tmp_path):
    levels = ["low", "middle", "high"]
    columns = {"y": ["high", None], "id": [2**53 + 1, None], "d": [Decimal("0.5"), None]}
    kinds = {"y": pd.CategoricalDtype(levels, ordered=True), "id": "Int64"}
    pd.DataFrame(columns, dtype=object).astype(kinds).to_feather(tmp_path / "a.feather")
    pl.DataFrame(columns).cast({"y": pl.Enum(levels)}).write_ipc(tmp_path / "b.arrow")
    for name in ["a.feather", "b.arrow"]:
        table = read_table(tmp_path / name)
        assert values(table) == columns and table["d"].dtype == float
        assert list(table["y"].cat.categories) == levels
    assert read_table(tmp_path / "a.feather")["y"].cat.ordered  # Polars 1 marks no Enum as ordered


def test_feather_without_its_library(tmp_path, monkeypatch):
    pl.DataFrame({"x": [1]}).write_ipc(tmp_path / "t.feather")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(eg.SettingError, match="pip install pyarrow"):
        read_table(tmp_path / "t.feather")


@pytest.mark.parametrize("name", ["t.csv.bz2", "T.CSV.XZ", "t.xlsx", "t.dta", "t.sav", "t.xpt"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, name):
    WRITERS[name](pd.DataFrame({"x": np.arange(2000) / 7, "g": "a"}), path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 + 1])
    with pytest.raises(eg.DataError, match=r"Cannot read|cut short"):
        read_table(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", ["t.xls", "t.DTA", "t.sav", "t.mat", "t.db", "t.nc"])
def test_text_under_the_name_of_a_binary_format_is_text(tmp_path, name, encoding):
    (path := tmp_path / name).write_text("x\ty\n1\t2\n", encoding)
    assert values(read_table(path)) == {"x": [1], "y": [2]}
    path.write_bytes(b"MATLAB 5.0".ljust(124) + b"\0\1IM")
    with pytest.raises(eg.DataError, match=r"Cannot read|which is not read"):
        read_table(path)


def test_packed_parquet_is_to_be_unpacked(tmp_path):
    (tmp_path / "t.parquet.xz").write_bytes(lzma.compress(b"PAR1"))
    with pytest.raises(eg.DataError, match="Unpack it first"):
        read_table(tmp_path / "t.parquet.xz")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("t.RDS", "an R data file"),
        ("t.jsonl.gz", "JSON"),
        ("t.pkl", "a pickle"),
        ("t.tar.gz", "an archive"),
        ("t.sqlite", "a database"),
    ],
)
def test_other_formats_are_refused_by_name(tmp_path, name, kind):
    (tmp_path / name).write_text("x\n1\n")
    with pytest.raises(eg.DataError, match=f"is {kind}, which is not read"):
        read_table(tmp_path / name)
