"""Times and numbers as labels, declared levels and new ones."""

import datetime
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import ergodica as eg
from ergodica.cli.app import app
from ergodica.formula.rows import UsableRows
from ergodica.regression.problem import pose
from ergodica.regression.rows.tables import read_as_fitted

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# The clocks go forward on the 10th.
DAYS = pd.Series(pd.date_range("2024-03-08", periods=5, tz="America/New_York"))
DATES = DAYS.dt.tz_localize(None)
Y = [1.0, 4.0, 2.0, 8.0, 5.0]
ZONED = {
    "zoned": DAYS,
    "UTC": DAYS.dt.tz_convert("UTC"),
    "India": DAYS.dt.tz_convert("Asia/Kolkata").dt.as_unit("s"),
    "ISO text": DAYS.map(pd.Timestamp.isoformat),
    "text in UTC": DAYS.dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%M:%S.000Z"),
    "Polars": pl.Series(DATES.to_numpy()).dt.replace_time_zone("America/New_York"),
}
PLAIN = {
    "nanoseconds": DATES.dt.as_unit("ns"),
    "dates": DATES.dt.date,
    "NumPy": DATES.to_numpy("datetime64[D]"),
    "text": DATES.dt.strftime("%Y-%m-%d"),
    "text with a T": DATES.dt.strftime("%Y-%m-%dT00:00"),
    "mixed": [datetime.date(2024, 3, 8), "2024/3/9", *DATES[2:]],
}


def predictors(right, fitted, new):
    specification = pose(f"y ~ {right}", {"y": Y[: len(fitted)], "v": fitted}).specification
    table = {"v": new} if hasattr(new, "__len__") else read_as_fitted(new, specification, ["v"])
    return specification.predictors(UsableRows.of(table, ["v"]))


def column(term, fitted, new=None):
    (found,) = predictors(f"0 + I(1 * {term})", fitted, fitted if new is None else new).terms
    return list(*found[:].columns())


@pytest.mark.parametrize(
    ("fitted", "new"),
    [("zoned", name) for name in ZONED | PLAIN]
    + [("UTC", name) for name in ZONED]
    + [(name, other) for name in PLAIN for other in ("dates", "text with a T", "zoned")],
)
def test_a_day_is_its_own_level_however_it_is_held(fitted, new):
    every = ZONED | PLAIN
    found = predictors("C(v) + (1|v)", every[fitted], every[new][::-1])
    for factor in (found.groups[0].factor, found.terms[1].parts[0].value):
        assert (list(factor.codes), factor.new) == ([4, 3, 2, 1, 0], 0)


@pytest.mark.parametrize("name", ["days.parquet", "days.csv"])
def test_days_match_those_in_a_file(name, tmp_path):
    path = tmp_path / name
    getattr(pl.DataFrame({"v": ZONED["Polars"]}), f"write_{path.suffix[1:]}")(path)
    assert list(predictors("(1|v)", DAYS, path).groups[0].factor.codes) == [0, 1, 2, 3, 4]


def test_an_old_fit_to_polars_times_knows_them_in_utc():
    fitted = pose("y ~ (1|v)", {"y": Y, "v": ZONED["Polars"].to_numpy()}, version=1).specification
    with pytest.warns(UserWarning, match="has a time zone"):
        found = fitted.predictors(UsableRows.of({"v": ZONED["Polars"]}, ["v"]))
    assert list(found.groups[0].factor.codes) == [0, 1, 2, 3, 4]


def test_times_match_inside_a_crossing():
    found = predictors("(1|v:C(v > '2024-03-10'))", DAYS, ZONED["UTC"])
    assert list(found.groups[0].factor.codes) == [0, 1, 2, 3, 4]


def test_equal_times_are_one_level_and_sort_by_time():
    times = ["2024-01-01T01:00+02:00", "2023-12-31T23:30Z", "2023-12-31T23:00Z", "2024-1-1 0:00Z"]
    factor = pose("y ~ (1|v)", {"y": Y[:4], "v": times}).cases.groups[0].factor
    assert list(factor.codes) == [0, 1, 0, 2]


def test_a_time_with_no_zone_beside_one_with_is_reported():
    noon = pd.Timedelta(hours=12)
    with pytest.warns(UserWarning, match="has a time zone and 2024-03-08 12:00:00 has none"):
        found = predictors("(1|v)", DAYS[:2] + noon, DATES[:2] + noon)
    assert list(found.groups[0].factor.codes) == [0, 1]
    with pytest.warns(UserWarning, match="has a time zone"):
        column("(v >= '2024-03-10')", ZONED["UTC"])


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [
        ("(v > '2024-03-10')", [0, 0, 0, 1, 1]),
        ("(v <= '2024-03-11T00:00:00')", [1, 1, 1, 1, 0]),
        ("(v == '2024-03-09')", [0, 1, 0, 0, 0]),
        ("('2024-3-9' < v < '2024-3-12')", [0, 0, 1, 1, 0]),
        ("v %in% c('2024-03-08', '2024-03-12')", [1, 0, 0, 0, 1]),
        ("(v > '2024-03' & v < '2024-03-09')", [1, 0, 0, 0, 0]),
    ],
)
def test_times_compare_as_times(comparison, expected):
    for new in (DAYS, ZONED["India"], ZONED["text in UTC"], PLAIN["dates"]):
        assert column(comparison, DAYS, new) == expected
    assert column(comparison, DATES, PLAIN["text with a T"]) == expected


def test_an_instant_is_compared_in_any_zone():
    for fitted in ZONED.values():
        assert column("(v >= '2024-03-11T05:00+01:00')", fitted) == [0, 0, 0, 1, 1]
    table = {"y": Y, "a": ZONED["India"], "b": DAYS[::-1].array}
    (term,) = pose("y ~ 0 + I(1 * (a > b) + 2 * (a == b))", table).cases.terms
    assert list(*term[:].columns()) == [0, 0, 2, 1, 1]


def test_times_of_day_compare_as_times():
    assert column("(v > '9:00')", [datetime.time(hour) for hour in (8, 9, 10)]) == [0, 0, 1]
    assert column("(v < '10:00')", ["9:30", "10:00", "12:15"]) == [1, 0, 0]


def test_the_dates_that_databases_use_for_never_are_times_too():
    times = ["0001-01-01", "2024-01-01T00:00:00.123456789Z", "9999-12-31"]
    with pytest.warns(UserWarning, match="has a time zone"):
        assert column("(v > '2024-01-01T00:00:00.123456Z')", times) == [0, 1, 1]


@pytest.mark.parametrize("spelling", ["%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"])
def test_dates_that_are_compared_as_text_are_reported(spelling):
    days = DATES.dt.strftime(spelling)
    with pytest.warns(UserWarning, match="as text, which is not by time"):
        column(f"(v > '{days[2]}')", days)


def test_what_is_no_time_is_not_compared_with_one():
    with pytest.raises(eg.DataError, match="compares times, but meets '10/03/2024'"):
        column("(v > '10/03/2024')", DAYS)
    with pytest.raises(eg.DataError, match="compares times, but meets '11 March'"):
        column("(v > '2024-03-10')", ["9 March", "11 March"])
    with pytest.raises(eg.DataError, match=r"write as\.numeric\(v\)"):
        column("v", DAYS)


DOSES = np.array([0.1, 0.3, 2.0, 10.0])


@pytest.mark.parametrize("fitted", [DOSES, np.float32(DOSES), pd.Categorical(np.float32(DOSES))])
def test_numbers_as_levels_match_as_numbers(fitted):
    for new in (np.float32(DOSES), [0.1, 0.1 + 0.2, 2, 10], ["0.10", ".3", "2.0", "1e1"]):
        factor = predictors("(1|v)", fitted, new).groups[0].factor
        assert (factor.levels, list(factor.codes)) == (["0.1", "0.3", "2", "10"], [0, 1, 2, 3])
    assert column("(v == 0.1)", fitted) == column("(v <= 0.1)", fitted) == [1, 0, 0, 0]
    assert column("(v > '9')", fitted) == column("(v == '10.0')", fitted) == [0, 0, 0, 1]


def test_rounding_makes_no_level_and_long_ids_stay_apart():
    assert pose("y ~ C(v)", {"y": Y[:3], "v": [0.1 + 0.2, 0.3, 1]}).cases.terms[1].size == 1
    ids = 2**53 + np.arange(3)
    assert list(predictors("(1|v)", ids, ids.astype(str)[::-1]).groups[0].factor.codes) == [2, 1, 0]
    assert column(f"(v == {ids[1]})", ids) == [0, 1, 0]
    assert column("(v == '7')", ["007", "7", "12"]) == [0, 1, 0]


def test_new_levels_are_counted_and_named(tmp_path):
    subjects = np.repeat([308, 309, 310], 5)
    fit = eg.regression("y ~ (1|subject)", {"y": Y * 3, "subject": subjects}, draws=50)
    new = pd.DataFrame({"subject": ["S308", "309", "S308", "S310"]})
    message = "`subject` has 2 new levels, in 3 of the rows: 'S308', 'S310'"
    with pytest.warns(UserWarning, match=message):
        fit.predict_table(new)
    fit.predict_table(new[1:2])
    fit.save(tmp_path / "fit.nc")
    new.to_csv(tmp_path / "new.csv", index=False)
    with warnings.catch_warnings(action="default"):
        result = CliRunner().invoke(app, ["predict", f"{tmp_path}/fit.nc", f"{tmp_path}/new.csv"])
    assert message in " ".join(result.stderr.split())


SCALE = ["never", "rarely", "sometimes", "often", "always"]
ANSWERS = ["never", "rarely", "often", "always"] * 100


def test_an_ordinal_level_that_nobody_chose_keeps_its_place():
    table = {"y": pd.Categorical(ANSWERS, SCALE, ordered=True)}
    fit = eg.regression("y ~ 1", table, "ordinal")
    found = fit.predict_table({"y": [0]}).iloc[0]
    assert fit.verdict.ok and fit.levels == SCALE
    # By symmetry the mean is 3. The prior is all but flat, so the empty level has one row's share.
    assert abs(found["mean"] - 3) < 4 * found["sd"] / np.sqrt(fit.summary()["ess_bulk"].min())
    assert (found["lower"], found["upper"]) == (1, 5)
    assert 0.5 / 400 < found["p[sometimes]"] < 2 / 400


@pytest.mark.parametrize(
    ("left", "values", "levels"),
    [
        ("y", pl.Series(ANSWERS, dtype=pl.Enum(SCALE)), SCALE),
        (f"C(y, levels={SCALE})", ANSWERS, SCALE),
        ("ordered(y, levels=1:5)", [1, 2, 4, 5], list("12345")),
        ("y", pd.Categorical([1, 2, 4, 5], [5, 4, 3, 2, 1]), list("12345")),
        ("cut(y, c(0, 2, 3, 9), labels=c('c', 'b', 'a'))", [1, 2, 4, 5], list("cba")),
    ],
)
def test_every_way_to_declare_an_ordinal_scale(left, values, levels):
    assert pose(f"{left} ~ 1", {"y": values}, "ordinal").specification.levels == levels


def test_levels_at_the_ends_that_nobody_chose_are_reported_and_change_no_score(tmp_path):
    table = {"y": pd.Categorical(["rarely", "sometimes", "often"] * 100, SCALE, ordered=True)}
    with pytest.warns(UserWarning, match="'never', 'always', at an end of the scale"):
        eg.regression("y ~ 1", table, "ordinal").save(tmp_path / "fit.nc")
    fit = eg.load(tmp_path / "fit.nc")
    found = fit.predict_table({"y": [0]}).iloc[0]
    assert (fit.levels, found["lower"], found["upper"]) == (SCALE[1:4], 2, 4)
    assert abs(found["mean"] - 3) < 4 * found["sd"] / np.sqrt(fit.summary()["ess_bulk"].min())


def test_an_unordered_categorical_is_taken_as_listed_with_a_warning():
    with pytest.warns(UserWarning, match="taken as listed: never < rarely < sometimes"):
        problem = pose("y ~ 1", {"y": pd.Categorical(ANSWERS, SCALE)}, "ordinal")
    assert list(problem.data["y"][:4]) == [0, 1, 3, 4]


def test_a_declared_event_need_not_occur():
    with pytest.warns(UserWarning, match="the same in every row"):
        problem = pose("C(y, levels=['well', 'ill']) ~ 1", {"y": ["well"] * 3}, "bernoulli")
    assert (problem.event, list(problem.data["y"])) == ("y = ill", [0, 0, 0])


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ v", "gaussian"),
        ("y ~ (1|v)", "gaussian"),
        ("y ~ relevel(v, 'c')", "gaussian"),
        ("v ~ y", "categorical"),
        ("v ~ y", "bernoulli"),
    ],
)
def test_a_declared_level_that_is_left_out_is_reported(formula, family):
    with pytest.warns(UserWarning, match="declared for `v`, so the model leaves out 'b'"):
        pose(formula, {"y": Y, "v": pd.Categorical(list("acaca"), list("abc"))}, family)


def test_a_baseline_that_is_not_the_first_declared_is_reported():
    table = {"y": Y, "v": pd.Categorical.from_codes([0, 1, 2, 0, 1], ["low", "mid", "high"], True)}
    with pytest.warns(UserWarning, match=r"baseline of `v` is 'high'.*relevel\(v, 'low'\)"):
        assert pose("y ~ v", table).cases.terms[1].names == ["v=low", "v=mid"]
    assert pose("y ~ relevel(v, 'low')", table).cases.terms[1].names == ["v=mid", "v=high"]
    assert pose("y ~ 0 + v", table).cases.terms[0].size == 3
