import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ergodica.cli.output import as_json, as_text

COLUMNS = ["mean", "sd", "q5", "q50", "q95", "mcse_mean", "ess_bulk", "ess_tail", "r_hat"]


def fit_with(parameters):
    """All that the output reads of a fit, with a failed verdict."""
    summary = pd.DataFrame.from_dict(parameters, orient="index", columns=COLUMNS)
    return SimpleNamespace(
        summary=lambda: summary,
        verdict=SimpleNamespace(ok=np.False_, reasons=("`x` never moved.",)),
        cost=SimpleNamespace(full_gradients=12.0),
        rows=1200,
        dropped=3,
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
