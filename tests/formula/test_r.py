"""Designs against R's, whose numbers `benchmarks/formulas.py --save` keeps in r.json."""

import json
from pathlib import Path

import pytest
from formulas import EXPECTED, TABLE, agreement, our_design

import ergodica as eg
from ergodica.regression.problem import pose

KEPT = json.loads(Path(__file__).with_name("r.json").read_text())


@pytest.mark.parametrize(("formula", "expected"), EXPECTED.items())
def test_a_design_is_rs_or_differs_as_the_manual_says(formula, expected):
    theirs = [[KEPT["columns"][i] for i in part] for part in KEPT["designs"][formula]]
    assert agreement(our_design(formula), theirs) == expected


def names(formula):
    return pose(formula, TABLE).regression.coordinate_names()[1:-1]


def test_the_response_is_dropped_from_the_right_with_a_warning():
    with pytest.warns(UserWarning, match="`y` is also a term"):
        assert names("y ~ x + y") == ["x"]


def test_a_comparison_warns_where_r_would_give_it_two_columns():
    with pytest.warns(UserWarning, match=r"as in R, write C\(x > 3\)"):
        assert names("y ~ z:I(x > 3)") == ["z:I(x > 3)"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("z * I(x > 3)", ["z", "I(x > 3)", "z:I(x > 3)"]),
        ("relevel(factor(g), ref='b')", ["g=a", "g=c"]),
        ("I(2 * k %% 3)", ["I(2 * (k % 3))"]),
        ("cut(k, 3)", ["cut(k, 3)=(10,20]", "cut(k, 3)=(20,30]"]),
        ("cut(k, c(-Inf, 2.5, Inf), right=F)", ["cut(k, c(-Inf, 2.5, Inf), right=F)=[2.5,Inf)"]),
    ],
)
def test_names(right, expected):
    assert names(f"y ~ {right}") == expected


def test_knots_that_cannot_leave_the_end_are_reported():
    with pytest.warns(UserWarning, match="has its knots at one end"):
        names("y ~ bs(zeros, 4)")


def test_pi_and_t_are_still_columns():
    table = {"y": [1, 2, 4], "pi": [1, 2, 3], "T": [4, 5, 7]}
    (column,) = pose("y ~ 0 + I(pi * T + sin(pi))", table).cases.terms[0][:].columns()
    assert list(column) == pytest.approx([4.841471, 10.909297, 21.141120])
    with pytest.raises(eg.DataError, match="no column `pi`"):
        pose("y ~ I(pi * x)", TABLE)
