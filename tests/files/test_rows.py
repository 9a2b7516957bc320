"""Every line of a file is a row, or is named in a warning."""

import json
import re
import warnings
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import ergodica as eg
from ergodica.cli.app import app
from ergodica.files.table import read_table

FAULTS = Path(__file__).parent / "faults"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "t.csv"

    def read(text, *wanted, **options):
        """The table, and the warnings as one text."""
        path.write_text(text, encoding="utf-8")
        with warnings.catch_warnings(record=True, action="always") as caught:
            table = read_table(path, wanted, **options)
        return table, "\n".join(str(x.message).replace(str(path), "t") for x in caught)

    return read


def test_two_stray_quotes_swallow_no_rows():
    with pytest.warns(UserWarning, match="stray quote on line 12 of"):
        fit = eg.regression("y ~ x", FAULTS / "stray_quotes.csv", draws=100)
    assert (fit.rows, fit.dropped) == (300, 0)


def test_labels_that_start_like_comments_reach_the_command_from_standard_input():
    text = (FAULTS / "hash_labels.csv").read_bytes()
    result = CliRunner().invoke(app, ["fit", "-", "y ~ item", "--json"], input=text)
    assert json.loads(result.stdout)["rows"] == 300
    assert re.match(r"Warning: Read lines 3, 6, .* and 90 more of standard input", result.stderr)


def test_subtotals_are_named(read):
    table, notes = read((FAULTS / "subtotals.csv").read_text(), "x", "y")
    assert list(table.index) == [2, 3, 4, 5, 6, 7]
    assert "Left out line 8 of t ('Grand Total,6,12')" in notes
    assert "Read lines 4, 7 of t ('a Total,3,3') as data. Delete any that is a subtotal" in notes


def test_birth_dates_stay_in_the_past(read):
    table, notes = read((FAULTS / "birth_dates.csv").read_text(), "g")
    assert list(table["g"]) == ["1955-01-31", "1968-02-13", "1969-03-14", "1985-04-20"]
    assert "'1/31/55' on line 2, which was read as 1955-01-31" in notes


@pytest.mark.parametrize(
    "row", ["a,Total,3", "SUBTOTAL,,3", '"Total (a)",,3', ",a Ergebnis,3", "Sub-totals:,,3"]
)
def test_a_subtotal_in_any_column(read, row):
    table, notes = read(f"g,h,y\na,u,1\na,v,2\n{row}\nb,u,4\n", "y")
    assert len(table) == 4 and notes.startswith("Read line 4 of t") and "subtotal" in notes


@pytest.mark.parametrize("label", ["Average", '"Mean:"', "All", "OVERALL"])
def test_a_last_row_that_may_summarise_the_others(read, label):
    table, notes = read(f"g,y\na,1\nb,2\n{label},1.5\n\n", "y")
    assert len(table) == 3 and notes.startswith("Read line 4 of t") and "total" in notes
    assert read(f"g,y\n{label},1\nb,2\n{label},3\n", "y")[1] == ""


def test_a_total_with_no_label(read):
    _, notes = read("g,y\n" + "".join(f"a,{y}.5\n" for y in range(6)) + ",18\n", "y")
    assert "`y` is 18 on line 8, the sum of the rows above" in notes


@pytest.mark.parametrize(
    "text",
    [
        "g,total\nsummer,1\nconsumer,2\ntotally,3\nSumatra,4\n\n\n",
        'g,y\n"two\nlines",1\n12",2\n"say ""no""",3\n#1,4\n',
        'y,g\n1,"first,\nsecond, third\n\nlast"\n2,a\n3,#N/A\n4,b\n',
        'y,"g\n(name)"\n1,a\n2,b\n3,c\n4,d\n',
    ],
)
def test_a_plain_file_gets_no_warning(read, text):
    table, notes = read(text)
    assert (len(table), notes) == (4, "")


@pytest.mark.parametrize(
    ("text", "rows", "note"),
    [
        ('x,g\n1,a\n2,"b\n3,c\n', [2, 3, 4], "stray quote on line 3"),
        ('x,g\n1,a\n"2,b\n3,c"\n', [2, 3, 4], "stray quote on line 3"),
        ('x,g\n1,"a\n2,"b"\n', [2, 3], "stray quote on line 2"),
        ('x,g\n1,"a" b\n2,c\n', [2, 3], "stray quote on line 2"),
        ('x,g,y\n1,a,1\n2,"b,2\n\n3,c,3\n4,d",4\n', [2, 3, 5, 6], "stray quote on line 3"),
        ('x\n"a\nb\nc"\n', [2, 3, 4], "stray quote on line 2"),
        ('"Prices\nx,g\n1,a\n', [3], "line 1 of t ('\"Prices'), above the header"),
        ('x,g\n1,a\n2,"b, c\n3,d\n4,e"\n', [2, 3], "Joined lines 3-5"),
        ('x,"g\n1,a\n2,b"\n3,c\n', [4], "Joined lines 1-3"),
        ("x,g\n1,a\n# 2,b\n3,c\n", [2, 4], "line 3 of t ('# 2,b'), taken for a comment"),
        ("x\na\n# 10 Envelope\n", [2, 3], "line 3 of t ('# 10 Envelope') as data"),
        ("1,a\n2,b\nx,g\n3,c\n", [4], "lines 1-2 of t ('1,a'), above the header"),
        ("x,g\n1,a\n\n,\n2,b\n", [2, 5], "lines 3-4 of t, with no values"),
        ("x,g\n1,a\nX,G\n2,b\n", [2, 4], "line 3 of t ('X,G'), taken for a repeat"),
        ("x,g\n1,a\n2,b\nSource: A, B, C\n", [2, 3], "line 4 of t ('Source: A, B, C')"),
    ],
)
def test_a_guess_is_announced(read, text, rows, note):
    table, notes = read(text, "x")
    assert list(table.index) == rows and note in notes


ROWS = ["a,1,u", "b,2.5,", "# 10 Envelope,3,u", 'c,4,"big', 'd,5,12"', "a Total,6,u", "e,,"]
OTHERS = ["", ",,", "# checked", "g,x,h", "A title", "Total,9,", "```", "---,---,---", "kg,[m],"]


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from(["", "Prices", "# a, b", "a,1,u"]), max_size=2),
    st.lists(st.sampled_from(ROWS + OTHERS), max_size=9),
    st.booleans(),
)
def test_every_line_is_a_row_or_is_named(read, above, below, every_row):
    lines = [*above, "g,x,h", "f,0,u", "f,0,u", *below]
    try:
        table, notes = read("\n".join(lines), "g", "x", every_row=every_row)
    except eg.DataError as error:
        assert re.match(r"Line \d+ ", str(error))
        return
    lists = re.findall(r"(?:Left out|Joined) lines? ([-\d, ]+) of", notes)
    spans = [[int(end) for end in run.split("-")] for x in lists for run in x.split(",")]
    named = {line for span in spans for line in range(span[0], span[-1] + 1)}
    count = max(i for i, line in enumerate(lines, 1) if line)
    assert {*table.index, *named, len(above) + 1} == set(range(1, count + 1))
