import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ergodica.files.table import read_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("cells") / "table.csv"

    def read(*cells, levels=None):
        rows = "".join(f'1,"{cell}"\n' for cell in cells)
        path.write_text(f"y,x\n{rows}", encoding="utf-8")
        table = read_table(path, ["x"], labels=None if levels is None else {"X": levels})
        return [None if pd.isna(value) else value for value in table["x"]]

    return read


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["01", "02", "12"], [1, 2, 12]),
        (["5", "007", "130"], [5, 7, 130]),
        (["1,23,456.5", "2"], [123456.5, 2]),
        (["£5", "7.50", "£-1"], [5, 7.5, -1]),
        (["345", "1,920"], [345, 1920]),
        (["$1,234"], [1234]),
        (["１．５", "2"], [1.5, 2]),
        (
            ["2024-01-31T01:00+05:30", "2024-01-31 10:00:00Z"],
            ["2024-01-30T19:30:00Z", "2024-01-31T10:00:00Z"],
        ),
        (["(1.5)", "2"], [-1.5, 2]),
        (["(1)", "(2)"], ["(1)", "(2)"]),
        (["$5", "€6"], ["$5", "€6"]),
        (["$5", "$7", "€6"], [5, 7, "€6"]),
        (["$5", "$7", "6%"], [5, 7, "6%"]),
        (["120", "135", "098"], [120, 135, 98]),
        (["5%", "6", "7"], ["5%", 6, 7]),
        (["1" * 20, "1" * 19 + "2"], ["1" * 20, "1" * 19 + "2"]),
        (["9007199254740993", "5", "x"], [2**53 + 1, 5, "x"]),
        (["1.5", "#DIV/0!", "2"], [1.5, "#DIV/0!", 2]),
        (["TRUE", "false", "NA", "True"], [True, False, None, True]),
        (["WAHR", "FALSCH"], [True, False]),
        (["F", "T"], ["F", "T"]),
        (["1.2.10", "1.3.10"], ["1.2.10", "1.3.10"]),
        (["18.00.00", "19.00.00"], ["18.00.00", "19.00.00"]),
        (["1/31/2024 0:00", "2/1/2024 1:30 PM"], ["2024-01-31", "2024-02-01 13:30:00"]),
        (["2024-01-05", "31/01/2024", "unknown"], ["2024-01-05", "2024-01-31", "unknown"]),
    ],
)
def test_what_cells_are_read_as(read, cells, expected):
    assert read(*cells) == expected


@pytest.mark.parametrize(
    ("cells", "expected", "warning"),
    [
        (["12.5%", "50 %"], [0.125, 0.5], "'12.5%' on line 2, which was read as 0.125"),
        (
            ["10001", "00501", "00544"],
            ["10001", "00501", "00544"],
            "line 3, so it was read as codes",
        ),
        (["1", "2", "1" + "0" * 19], [1, 2, 1e19], "on line 4, which was read as a number"),
        (["7", "007"], [7, 7], "'007' on line 3, which was read as 7"),
        (["OSLO", "Oslo", "Oslo"], ["Oslo"] * 3, "'OSLO' on line 2, which was read as 'Oslo'"),
        (["no", "No.", "no", "yes"], ["no", "no", "no", "yes"], "'No.' on line 3"),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"], "kept apart"),
        (["AAbb", "AaBb"], ["AAbb", "AaBb"], "kept apart"),
        (["01/02/2024", "03/02/2024"], ["01/02/2024", "03/02/2024"], "line 2.*day or the month"),
        (["1/31/68", "3/14/69"], ["1968-01-31", "1969-03-14"], "line 2.*read as 1968-01-31"),
    ],
)
def test_a_doubtful_reading_is_announced(read, cells, expected, warning):
    with pytest.warns(UserWarning, match=warning):
        assert read(*cells) == expected


@given(
    st.lists(st.dates(pd.Timestamp("1970").date(), pd.Timestamp("2025").date()), max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y"]),
)
def test_dates_come_back_in_iso_form(read, dates, spelling):
    dates = [*dates, pd.Timestamp("2024-01-31").date()]
    assert read(*(date.strftime(spelling) for date in dates)) == list(map(str, dates))


def test_a_year_of_two_digits_is_never_put_in_the_future_unannounced(read):
    year = pd.Timestamp.now().year + 2
    with pytest.warns(UserWarning, match="write years with four digits"):
        assert read(f"1/31/{year % 100}") == [f"{year}-01-31"]
    for known in ("1968-01-31", "2068-01-31"):
        with pytest.warns(UserWarning, match=f"read as {known}"):
            assert read("1/31/68", levels=[known]) == [known]
    assert read("1/31/2068") == ["2068-01-31"]


def test_columns_used_as_labels_lose_nothing_to_numbers(read):
    assert read("7", "007", levels=[]) == ["7", "007"]
    assert read("1.1", "1.10", levels=[]) == ["1.1", "1.10"]
    assert read("10", "2.0", "02", levels=[]) == [10, 2, 2]


def test_known_levels_keep_their_spelling(read):
    assert read("1.50", levels=["1.5", "1.50", "other"]) == ["1.50"]
    assert read("1,234", "NA", levels=["1,234", "NA"]) == ["1,234", "NA"]
    assert read("TRUE", levels=["TRUE", "maybe"]) == ["TRUE"]
    assert read("03/04/2024", levels=["2024-04-03", "2024-05-31"]) == ["2024-04-03"]
    with pytest.warns(UserWarning, match="read as 'Oslo'"):
        assert read("oslo", "Bern", levels=["Oslo"]) == ["Oslo", "Bern"]
