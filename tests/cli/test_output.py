import csv
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from made import scalars

from ergodica.cli.output import as_json, as_text, rows_as_json
from ergodica.cli.spreadsheet import as_csv
from ergodica.target.labelled import LabelledDraws

COLUMNS = ["mean", "sd", "q5", "q50", "q95", "mcse_mean", "ess_bulk", "ess_tail", "r_hat"]


def fit_with(parameters):
    """All that the output reads of a fit, with a failed verdict."""
    summary = pd.DataFrame.from_dict(parameters, orient="index", columns=COLUMNS)
    return SimpleNamespace(
        summary=lambda: summary,
        _labelled=LabelledDraws.of(scalars(list(parameters))),
        verdict=SimpleNamespace(notes=(), ok=np.False_, reasons=("`x` never moved.",)),
        cost=SimpleNamespace(full_gradients=12.0),
        rows=1200,
        dropped=3,
        prior_only=False,
        priors={"x": "Normal(0, 1)"},
        event=None,
        _preamble=list,
    )


def test_json_has_null_where_a_number_is_not_finite():
    text = as_json(fit_with({"x": [1, 0, 1, 1, np.inf, 0, 4, 4, np.nan]}))
    results = json.loads(text, parse_constant=pytest.fail)
    assert [results["parameters"]["x"][key] for key in ("mean", "q95", "r_hat")] == [1, None, None]
    assert results["verdict"] == {"ok": False, "reasons": ["`x` never moved."]}


def test_names_are_printed_whole_and_as_text():
    names = ["g=[bold]a[/b] :smile:", "g=" + "long " * 60 + "label"]
    text = as_text(fit_with(dict.fromkeys([*names, "g=\x1b[2J"], [1.0] * 9)), 2.0)
    assert all(name in text for name in [*names, r"g=\x1b[2J"])
    assert "Verdict: FAILED\n  `x` never moved." in text


@pytest.mark.parametrize(
    ("mean", "sd", "expected"),
    [
        (0.123456, 0.0123456, ["0.1235", "0.0123"]),
        (1700000000.123456, 0.5, ["1700000000.123", "0.500"]),
        (1.23456e-11, 1.23456e-12, ["1.235e-11", "1.23e-12"]),
        (3, np.nan, ["3", "nan"]),
    ],
)
def test_estimates_are_rounded_by_their_sd(mean, sd, expected):
    lines = as_text(fit_with({"x": [mean, sd, *[1.0] * 7]}), 2.0).splitlines()
    assert next(line for line in lines if line.startswith("x ")).split()[1:3] == expected


def test_only_the_effects_of_large_groups_are_left_out_of_the_text():
    shown = [
        "sd(g)",
        "sd(h)",
        "h[a]",
        *(f"{name}[{i}]" for name in ["x", "a=b"] for i in range(40)),
    ]
    fit = fit_with(dict.fromkeys([*shown, *(f"g[{i}]" for i in range(1000))], [1.0] * 9))
    lines = as_text(fit, 2.0).splitlines()
    assert [line.split()[0] for line in lines if line.endswith("1.000")] == shown
    assert any("not shown: 1,000 of g." in line for line in lines)
    assert len(json.loads(as_json(fit))["parameters"]) == 1000 + len(shown)


def test_a_spreadsheet_runs_no_label_as_a_formula():
    labels = ["=1+1", "+a", "-a", " @a", "-1+1", "-1.5", "g==1", 'a,"b"', "a\r=1"]
    expected = ["'=1+1", "'+a", "'-a", "' @a", "'-1+1", "-1.5", "g==1", 'a,"b"', r"a\r=1"]
    table = pd.DataFrame({"=mean": -1.5, "likeliest": labels}, labels)
    header, *rows = csv.reader(as_csv(table).splitlines())
    assert header == ["", "'=mean", "likeliest"]
    assert rows == [[label, "-1.5", label] for label in expected]


def test_a_row_with_no_prediction_is_empty_or_null():
    table = pd.DataFrame({"mean": [0.5, None], "likeliest": ["a", None]})
    assert as_csv(table, index=False) == "mean,likeliest\n0.5,a\n,\n"
    expected = [{"mean": 0.5, "likeliest": "a"}, {"mean": None, "likeliest": None}]
    assert json.loads("".join(rows_as_json([table[:1], table[1:]]))) == expected
    assert json.loads("".join(rows_as_json([table[:0]]))) == []
