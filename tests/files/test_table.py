import gzip
import warnings
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ergodica import DataError
from ergodica.files.table import read_table

pytestmark = pytest.mark.filterwarnings("ignore:Left out line")

CLEAN = 'city,price,count\nZürich,1234.5,3\n"Paris, FR",-0.25,1500\nOslo,NA,0\n'
VALUES = {
    "city": ["Zürich", "Paris, FR", "Oslo"],
    "price": [1234.5, -0.25, None],
    "count": [3, 1500, 0],
}
SEMICOLONS = "city;price;count\nZürich;{};3\nParis, FR;-0,25;1500\nOslo;;0\n"
SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "tabs": "city\tprice\tcount\nZürich\t1234.5\t3\nParis, FR\t-0.25\t1500\nOslo\t\t0\n",
    "bars": "city|price|count\nZürich|1234.5|3\nParis, FR|-0.25|1500\nOslo|null|0\n",
    "decimal commas": SEMICOLONS.format("1234,5"),
    "points between thousands": SEMICOLONS.format("1.234,5"),
    "spaces between thousands": SEMICOLONS.format("1\u00a0234,5"),
    "commas between thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("1500", '"1,500"'),
    "exponents and a true minus": CLEAN.replace("-0.25", "−2.5E-01"),
    "a title": "Prices, by city\n\n" + CLEAN,
    "a padded title": "Prices,,\n,,\n" + CLEAN,
    "export details": "Exported,by,Ann\nRows,3\n" + CLEAN,
    "a separator line": "sep=,\n" + CLEAN,
    "a quoted separator line": '"sep=;"\r\n' + SEMICOLONS.format("1234,5"),
    "comments": '# price, in "francs, net\n' + CLEAN.replace("Oslo", "# a, b, c\n#checked\nOslo"),
    "a header as a comment": "# " + CLEAN,
    "a code fence": f"```csv\n{CLEAN}```\n",
    "a padded footnote": CLEAN + ",,\nSource: a survey,,\n",
    "two files joined": CLEAN.replace("Oslo", "\ufeffCity,Price,Count\nOslo"),
    "spaces after quotes": CLEAN.replace('FR"', 'FR" '),
    "aligned": 'city  price  count\nZürich 1234.5  3\n"Paris, FR"  -0.25 1500\n  Oslo  NA  0 \n',
    "NUL as padding": CLEAN.replace("ich", "ich\0\0"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "-$0.25"),
    "accounts": CLEAN.replace("1234.5", '"$ 1,234.50 "').replace("-0.25", "($0.25)"),
    "euros": SEMICOLONS.format("1.234,50\u00a0€").replace("-0,25", "-0,25 €"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "Unicode text": SEMICOLONS.format("1234,5").replace(";", "\t").encode("utf-16"),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "a footnote": CLEAN + "\nSource: a survey\n",
    "a footnote with a comma": CLEAN + "\nSource: Gorman et al., 2014\n",
    "a rule under the header": CLEAN.replace("count\n", "count\n----,-----,-----\n"),
    "a second title with a comma": CLEAN.replace("Oslo", "The north, 2024\ncity,price,count\nOslo"),
    "padding": 'city , price, count \nZürich\u00a0, 1234.5,3\n"Paris, FR ",-0.25 ,1500\n Oslo,NA,0',
    "split accents": CLEAN.replace("ü", "u\u0308"),
    "a second title and header": CLEAN.replace("Oslo", ",,\nNorth,,\ncity,price,count\nOslo"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("t,\n", "t\n"),
    "write.csv": '"",city,price,count\n1,Zürich,1234.5,3\n2,"Paris, FR",-0.25,1500\n3,Oslo,NA,0\n',
    "write.table": 'city price count\n1 Zürich 1234.5 3\n2 "Paris, FR" -0.25 1500\n3 Oslo NA 0\n',
} | {f"missing as {mark}": CLEAN.replace("NA", mark) for mark in ["#N/A", "NaN", "None", "-", "."]}


def values(table):
    return {name: [None if pd.isna(v) else v for v in table[name]] for name in table}


@pytest.fixture
def read(tmp_path):
    def read(text, *wanted, name="table.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / name, wanted, **options)

    return read


@pytest.mark.filterwarnings("ignore:.*was read as windows")
@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them_give_the_clean_table(read, text):
    assert values(read(text, "price", rest=True)) == VALUES


def test_gzip(read):
    assert values(read(gzip.compress(CLEAN.encode()), name="TABLE.CSV.GZ")) == VALUES


def test_paths_and_names_stay_text(tmp_path):
    name = "a\"; DROP TABLE cells; -- '$1?"
    for folder, value in [("it's [1]*", 1), ("it's 1", 2)]:
        (tmp_path / folder).mkdir()
        frame = pl.DataFrame({"x": [0], name: [value]})
        frame.write_parquet(tmp_path / folder / "t.parquet")
        frame.write_csv(tmp_path / folder / "t.csv")
    for file in ["t.parquet", "t.csv"]:
        assert values(read_table(tmp_path / "it's [1]*" / file, [name])) == {name: [1]}


def test_parquet_keeps_its_types_and_takes_marks(tmp_path):
    pl.DataFrame(VALUES).write_parquet(tmp_path / "t.parquet")
    assert values(read_table(tmp_path / "t.parquet")) == VALUES
    table = read_table(tmp_path / "t.parquet", ["city", "count"], na=["1500", "Oslo"])
    assert values(table) == {"city": ["Zürich", "Paris, FR", None], "count": [3, None, 0]}


def test_a_mark_that_is_a_number_matches_by_value(read):
    table = read("x;g\n-200,0;a\n-200;(no value)\n1,5;None\n", na=["-200", "(no value)"])
    assert values(table) == {"x": [None, None, 1.5], "g": ["a", None, "None"]}
    assert values(read("x;y\n-200;-200,0\n1;2,5\n", na=["-200,0"]))["x"] == [None, 1]


def test_rows_are_indexed_by_their_line(read):
    table = read('Title\n\nx,note\n1,"two\n\nbreaks"\n\n2,\nx,note\n3,\n', "x")
    assert table["x"].to_dict() == {4: 1, 8: 2, 10: 3}


def test_the_columns_of_a_tall_file_stay_aligned(read):
    """pandas reads in blocks, and here only the last shows that `x` is not all plain numbers."""
    count, unused = np.arange(20_000), ",0" * 60
    rows = "".join(f"{i},{i}.5,g{i % 9}{unused}\n" for i in count)
    table = read(f"i,x,g{unused}\n" + rows.replace("19999.5", '"19,999.5"'), "i", "x", "g")
    for column in [table.index - 2, table["i"], table["x"] - 0.5]:
        np.testing.assert_array_equal(column, count)
    assert table["g"].tolist() == [f"g{i % 9}" for i in count]


def test_a_bad_cell_stays_beside_the_numbers(read):
    assert values(read("x;y\n1,5;1\n2,5 3;2\n4;3\n")) == {"x": [1.5, "2,5 3", 4], "y": [1, 2, 3]}


def test_labels_that_resemble_numbers_and_long_integers_are_kept(read):
    table = read("plot,id\n1_1,9007199254740993\n1_2,9007199254740992\n")
    assert values(table) == {"plot": ["1_1", "1_2"], "id": [2**53 + 1, 2**53]}


def test_one_column_with_decimal_commas(read):
    assert values(read("y\n1,5\n2,25\n", "y")) == {"y": [1.5, 2.25]}


def test_a_last_row_of_totals_is_left_out(read):
    with pytest.warns(UserWarning, match="line 5 of .* a row of totals"):
        assert values(read(CLEAN + "Total,1234.25,1503\n")) == VALUES


def test_averages_are_left_out_only_below_numbers(read):
    with pytest.warns(UserWarning, match="lines 5-6 of .* a row of totals"):
        assert values(read("i,x\n1,2\n2,4\n3,6\nSum,12\nMean,4\n", "x")) == {"x": [2, 4, 6]}
    assert values(read("g,x\nlow,2\nhigh,6\naverage,4\n", "x")) == {"x": [2, 6, 4]}


@pytest.mark.parametrize("units", [",€,pieces", "name,[EUR],", ",(CHF/m2),-", ",°C,1/s"])
def test_a_row_of_units_is_left_out(read, units):
    for every_row in (False, True):
        with pytest.warns(UserWarning, match="line 2 of .* a row of units"):
            table = read(CLEAN.replace("count\n", f"count\n{units}\n"), every_row=every_row)
        assert values(table) == VALUES


@pytest.mark.parametrize(
    "row", ["Bern,kg,", "Bern,kg,4", "Oslo,lost,lost", "Bern,gone,gone", "Bern,$5,$6", ",inf,inf"]
)
def test_a_first_row_that_may_be_data_is_not_taken_for_units(read, row):
    assert len(read(CLEAN.replace("count\n", f"count\n{row}\n"), na=["gone"])) == 4


def test_other_columns_settle_a_doubtful_mark(read):
    assert values(read("x;y\n1.234;0,5\n", "x")) == {"x": [1234]}
    assert values(read("x;y\n1.360E+03;0,5\n", "x")) == {"x": [1360]}
    assert values(read("x;y\n1.234;0.5\n", "x")) == {"x": [1.234]}
    assert values(read("x;y\n1 234,567;5\n", "x")) == {"x": [1234.567]}
    assert values(read("x,y\n1.234,5\n", "x")) == {"x": [1.234]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n7;1\n1.234;5\n", r"`x` holds '1.234' on line 3.*decimals or for thousands"),
        ("x;y\n345;0,5\n1,920;5\n", r"`x` holds '1,920' on line 3"),
        ("x,y\n1,2\n\n3,4,5\n6,7\n", "Line 4 has more cells"),
        ("x,y\n1,2\n3,4" + ",5" * 30 + "\n6,7\n", "Line 3 has more cells"),
        ("x,y,z\n1,2,3\n4,5\n", "Line 3 has fewer cells"),
        ("x,y,z\nOslo,2,3\nNew York,5\n", "Line 3 has fewer cells"),
        ("x,y,z\n1,2,3\n4", "Line 3 has fewer cells"),
        ('x,y\n1,a\n2,"b, c\n3,c\n', "Line 3 cannot be split"),
        ('x,y\n1,"a,b" c\n2,c\n', "Line 2 cannot be split"),
        ("x,y,x\n1,2,3\n", "Columns 1 and 3 are both called `x`"),
        ("xx,y\n1,2\n", "no column `x`. Did you mean `xx`?"),
        ("a,b\n1,2\n", "no column `x`. The columns are `a`, `b`"),
        ("1,2\n3,4\n", "Line 1 holds numbers where the column names should be"),
        ("", "The file is empty"),
        ("x,y\n1,5,2\n3,5,4\n", "Line 2 has more cells"),
        ('x,y\n1,5",6"\n', "Line 2 has more cells"),
        ('x,y\n1.234,"1,2"\n', "`x` holds '1.234' on line 2"),
        ("x\n1,234\n", "`x` holds '1,234' on line 2"),
        pytest.param("x" + ",c" * 20_000, "20,001 columns; the limit is 20,000", id="wide"),
        pytest.param("x\n1\n" + "1" * 2_000_001, "Line 3 is longer than the limit", id="long"),
    ],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text, "x")


def test_unreadable_files_are_refused(read, tmp_path):
    with pytest.raises(DataError, match=r"absent\.csv: No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="Cannot read"):
        read(gzip.compress(CLEAN.encode())[:-10], name="cut.csv.gz")
    with pytest.raises(DataError, match="Cannot read"):
        read(CLEAN, name="text.parquet")


def test_a_lost_separator_is_reported_to_the_columns_it_moves(read):
    text = "a,b,c,d,e\n1,2,3,4,5\n1,2.5 3,4,,5\n1,2,3,4,5\n"
    with pytest.warns(UserWarning, match="Line 3 holds '2.5 3' under `b`.*`c` has the next"):
        read(text, "c")
    with warnings.catch_warnings(action="error"):
        assert values(read(text, "a", "e")) == {"a": [1, 1, 1], "e": [5, 5, 5]}


def test_a_line_left_out_as_a_note_is_named(read):
    with pytest.warns(UserWarning, match=r"line 3 of .* \('Bern'\), taken for a title"):
        assert values(read("g,x\nOslo,1\nBern\n#2,3\n")) == {"g": ["Oslo", "#2"], "x": [1, 3]}


def test_a_row_that_may_be_commented_out_is_named(read):
    with pytest.warns(UserWarning, match="Read line 3 of .* as data, despite the #"):
        assert values(read("i,x\n1,5\n#2,6\n3,7\n", "x")) == {"x": [5, 6, 7]}


def test_a_number_that_looks_like_a_missing_mark_is_pointed_out(read):
    text = "x,y\n" + "".join(f"{i - 2},{100 * i - 200}\n" for i in range(12)) + "-200,-200\n" * 2
    with pytest.warns(UserWarning, match="`x` is -200 in 2 rows.*--na -200"):
        read(text, "x")
    with warnings.catch_warnings(action="error"):
        assert read(text, "x", na=["-200"])["x"].isna().sum() == 2
        assert read(text, "y")["y"].min() == -200


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1.234", {"x": [1.234]}),
        ("x\n1\n\n3\n\n\n", {"x": [1, None, 3]}),
        ('x\n""\n""\n', {"x": [None, None]}),
        ("x\nNA\n", {"x": [None]}),
        ("x\nNew York\n", {"x": ["New York"]}),
        ("x\nNone\n", {"x": ["None"]}),
        ("x\n", {"x": []}),
        ("x\ny\nx\ny\n", {"x": ["y", "x", "y"]}),
        ("x\n1\nx\n2\n", {"x": [1, 2]}),
        ("x,y\nOslo,\n", {"x": ["Oslo"], "y": [None]}),
        ("x,y\nTotal,1\n", {"x": ["Total"], "y": [1]}),
        ("x,y\n,1\n,2\n", {"x": [None, None], "y": [1, 2]}),
    ],
)
def test_small_files_keep_their_rows(read, text, expected):
    assert values(read(text, "x", rest=True)) == expected


def test_every_row_keeps_empty_cells_and_totals(read):
    assert list(read("x,y\n1,2\n,\n\nTotal,2\n,\n,\n", every_row=True).index) == [2, 3, 5]
    assert list(read("x,y\n,\n", every_row=True).index) == [2]
    assert list(read("x,y\na,1\n,\nb,\n", every_row=True).index) == [2, 3, 4]
    with pytest.raises(DataError, match="Line 2 has fewer cells"):
        read("x,y\na\nb,1\n", every_row=True)


def test_a_cell_may_be_long(read):
    note = "a," * 100_000
    assert values(read(f'x,note\n1,"{note}"\n', "x", "note")) == {"x": [1], "note": [note]}


def test_parquet_of_other_types(tmp_path):
    columns = [
        pl.Series("g", ["a ", "a", None], pl.Categorical),
        pl.Series("d", [Decimal("1.50"), None, Decimal("-2.25")]),
        pl.Series("b", [True, None, False]),
        pl.Series("t", [datetime(2024, 1, 31, 12)] * 3).dt.replace_time_zone("Europe/Oslo"),
    ]
    pl.DataFrame(columns).write_parquet(tmp_path / "T.PARQUET")
    table = values(read_table(tmp_path / "T.PARQUET", na=["0"]))
    assert str(table.pop("t")[0]) == "2024-01-31 11:00:00+00:00"
    assert table == {"g": ["a", "a", None], "d": [1.5, None, -2.25], "b": [True, None, False]}


@pytest.mark.filterwarnings("ignore:Line 171 holds '14.6 9'")
@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("AirQualityUCI.csv", {"sep": ";", "decimal": ",", "na_values": [-200]}),
        ("airquality_R.csv", {"index_col": 0}),
        ("penguins-raw.csv", {}),
        ("winequality-red.csv", {"sep": ";"}),
        ("Algerian_forest_fires_dataset_UPDATE.csv", {"skiprows": [0, 124, 125, 126]}),
    ],
)
def test_real_files_match_pandas_told_their_layout(shared_data, file, options):
    table = read_table(shared_data / "quirky" / file, na=["-200"])
    expected = pd.read_csv(shared_data / "quirky" / file, **options).rename(columns=str.strip)
    assert list(table) == list(expected)
    numeric = list(expected.select_dtypes("number"))
    np.testing.assert_allclose(table[numeric].astype(float), expected[numeric], rtol=1e-12)
    labels = expected.drop(columns=[*numeric, "DC"], errors="ignore")
    assert values(table[list(labels)]) == values(labels.apply(lambda column: column.str.strip()))
