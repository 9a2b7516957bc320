"""The curves of `plot_effects` and of the report, on made-up draws."""

import base64
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from unfitted import unfitted

import ergodica as eg

ROWS = 90
rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": rng.lognormal(0, 1, ROWS), "z": rng.normal(size=ROWS), "t": 2.0})
TABLE = TABLE.assign(
    h=np.tile(["$a^$", "<b>", "<b>"], 30), g=np.arange(ROWS) % 45, n=np.arange(ROWS) % 3
)


@pytest.fixture(scope="module")
def fit():
    return unfitted("n ~ log(x) * h + z + offset(log(t)) + (1|g)", TABLE, "poisson")


def test_a_curve_is_the_expected_response_at_typical_values(fit):
    (axes,) = fit.plot_effects("x", by="h", level=0.5).axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["$a^$", "<b>"]
    x, median = axes.lines[1].get_xdata(), TABLE["z"].quantile(0.5, "lower")
    assert (x[0], x[-1]) == (TABLE["x"].min(), TABLE["x"].max())
    expected = fit.expected(pd.DataFrame({"x": x, "h": "<b>", "z": median, "t": 2}), groups=False)
    np.testing.assert_allclose(axes.lines[1].get_ydata(), np.median(expected, (0, 1)))
    band = axes.collections[1].get_paths()[0].vertices
    ends = np.quantile(expected[..., 5], [0.25, 0.75])
    np.testing.assert_allclose(np.sort(band[band[:, 0] == x[5], 1]), ends)


def test_groups_and_levels_can_be_plotted(fit):
    (axes,) = fit.plot_effects("g", by="z").axes
    assert axes.get_xlabel() == "45 levels, in order" and len(axes.lines) == 3
    assert (np.diff(axes.lines[0].get_ydata()) > 0).all()
    figure = unfitted("n ~ z + h", TABLE, "categorical").plot_effects("h", by="z")
    assert sum(axes.lines[0].get_xdata() for axes in figure.axes) == pytest.approx([1, 1], abs=0.05)


def test_the_report_draws_each_predictor_or_says_why_not(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    (loaded := eg.load(tmp_path / "fit.nc")).report(page := tmp_path / "report.html")
    found = dict(re.findall(r'alt="Effect: (\w+)" src="[^,]*,([^"]*)"', page.read_text("utf-8")))
    assert list(found) == ["x", "h", "z"]
    assert b"&lt;b&gt;" in base64.b64decode(found["h"])
    with pytest.raises(eg.SettingError, match="Pass the table"):
        replace(loaded, _cells=None).plot_effects()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("x", "g"), "45 levels, and a plot has room"),
        (("x", "x"), "both"),
        (("n",), "not a column"),
    ],
)
def test_refusals(fit, arguments, message):
    with pytest.raises(eg.SettingError, match=message):
        fit.plot_effects(*arguments)
