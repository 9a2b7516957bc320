import base64
import re
import sys
from dataclasses import dataclass, replace
from html.parser import HTMLParser
from io import BytesIO, StringIO
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from made import fit_of, scalars
from rich.console import Console

import ergodica as eg

ODD = ["<script>", "=1+1", "g=$x^$", "g=\x1b&", "東京[$x^$]", "sd(東京)"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Replicating(eg.Fit):
    observed: pd.Series
    replicated: np.ndarray
    formula: str = "y ~ `<script>`"

    def _description(self):
        return {"formula": self.formula}, {"<script>": "Normal(0, 1)"}

    def _replicated(self, table, seed):
        return self.observed, self.replicated


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text, self.sources = set(), [], []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text.append(text)

    def pictured_text(self):
        sources = [source.removeprefix("data:image/svg+xml;base64,") for source in self.sources]
        pictures = [ElementTree.fromstring(base64.b64decode(source)) for source in sources]
        return {text for picture in pictures for text in picture.itertext()}


def labels(axes):
    return [text.get_text() for text in axes.get_yticklabels()]


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def test_intervals_are_the_summarys_and_share_an_axis_only_with_their_like():
    draws = scalars(["Intercept", "x", "g=b", "g=c", "sd(id)", *(f"id[{i}]" for i in range(40))])
    draws["Intercept"] += 3000
    fit = fit_of(draws)
    large, small, caterpillar = fit.plot_intervals().axes
    assert (labels(large), labels(small)) == (["Intercept"], ["x", "g=b", "g=c", "sd(id)"])
    ends = [segment[:, 0] for segment in small.collections[0].get_segments()]
    np.testing.assert_allclose(ends, fit.summary().loc[labels(small), ["q5", "q95"]])
    assert caterpillar.get_title("left") == "id: 40 levels"
    np.testing.assert_allclose(caterpillar.lines[0].get_ydata(), sorted(fit.summary()["q50"][5:]))


def test_names_choose_terms_and_single_parameters():
    weights = np.random.default_rng(0).normal(size=(2, 20, 3, 50))
    fit = fit_of({"w": weights, **scalars(["g=b", "g=c", "x"])})
    assert labels(fit.plot_intervals(["g", "w[2,7]"]).axes[0]) == ["g=b", "g=c", "w[2, 7]"]
    np.testing.assert_array_equal(
        fit.plot_traces("w[2, 7]").axes[0].lines[1].get_ydata(), weights[1, :, 2, 7]
    )
    for names, message in [("xx", "mean `x`"), ("w[3, 0]", "no parameter"), ("w", "150"), ([], "")]:
        with pytest.raises(eg.SettingError, match=message or "at least one"):
            fit.plot_traces(names)


def test_traces_begin_with_the_worst_mixing():
    draws = scalars(["Intercept", "x", *(f"id[{i}]" for i in range(40))], (2, 100))
    draws["id[17]"][0] += 5
    names = [title.split()[0] for title in titles(fit_of(draws).plot_traces())]
    assert names[0] == "id[17]" and {"Intercept", "x"} <= set(names)


def checked(observed, replicated):
    fit = fit_of(scalars(["x"]), Replicating, observed=observed, replicated=np.array(replicated))
    return fit.plot_predictive().axes[0]


def test_labels_and_small_counts_are_checked_by_their_shares():
    answers = pd.Series(pd.Categorical(["$x^$", "no", "no", "no"], ["no", "$x^$", "never"]))
    axes = checked(answers, [[0, 1, 2, 2]] * 3)
    assert [bar.get_height() for bar in axes.patches] == [0.75, 0.25, 0]
    assert list(axes.lines[0].get_ydata()) == [0.25, 0.25, 0.5]
    axes.figure.savefig(BytesIO())
    axes = checked(pd.Series([2, 2, 3, 5]), [[2, 3, 4, 4]])
    assert [bar.get_height() for bar in axes.patches] == [0.5, 0.25, 0, 0.25]


@pytest.mark.parametrize("values", [np.linspace(0.5, 100.5, 5000), np.arange(5000) % 200])
def test_other_responses_are_checked_by_their_density(values):
    axes = checked(pd.Series(values), [np.append(values[1:], np.inf)])
    for line in axes.lines:
        np.testing.assert_allclose(line.get_ydata()[:-1], 1 / np.ptp(values), rtol=0.02)


def test_a_fit_that_cannot_replicate_says_so():
    with pytest.raises(eg.SettingError, match=r"eg\.regression"):
        fit_of(scalars(["x"])).plot_predictive()


def test_the_report_is_whole_and_keeps_text_as_text(tmp_path):
    observed, reason = pd.Series([0.5, 1, 2], name="$y^$"), "<script> never moved."
    fit = fit_of(scalars(ODD), Replicating, [reason], observed=observed, replicated=np.eye(3))
    before, had_pyplot = matplotlib.rcParams.copy(), "matplotlib.pyplot" in sys.modules
    fit.report(tmp_path / "report.html")
    assert dict.__eq__(matplotlib.rcParams, before)
    assert had_pyplot == ("matplotlib.pyplot" in sys.modules)
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    shown = [name.replace("\x1b", r"\x1b") for name in ODD]
    assert not page.tags & {"script", "link"}
    assert page.text.index(reason) < page.text.index("Model") < page.text.index("Normal(0, 1)")
    assert {*shown, fit.formula} <= set(page.text)
    assert {*shown, "$y^$"} <= page.pictured_text()


def test_a_report_on_a_thousand_parameters_is_small_and_folded(tmp_path):
    fit = fit_of(scalars(["Intercept", "sd(g)", *(f"g[{i}]" for i in range(1000))], (2, 8)))
    fit.report(path := tmp_path / "report.html")
    text = path.read_text(encoding="utf-8")
    opened, folded = text.split("<details>")
    assert "<th>sd(g)" in opened and "<th>g[" not in opened and folded.count("<th>g[") == 1000
    assert "g: 1,000 levels" in Page(text).pictured_text() and len(text) < 500_000


@pytest.mark.parametrize("draws", [0, 1, 12])
def test_a_run_that_went_wrong_still_gets_its_report(draws, tmp_path):
    columns = scalars(["lost", "huge", "frozen"], (2, draws))
    columns["lost"][:, -1:], columns["huge"][:, -1:], columns["frozen"][:] = np.nan, np.inf, 0
    fit = fit_of(columns | {"w": np.full((2, draws, 40), np.nan)}, reasons=["It went wrong."])
    fit.report(tmp_path / "report.html")
    for markup in (fit._repr_html_(), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert {"It went wrong.", "lost", "nan"} <= set(Page(markup).text)


def test_a_notebook_sees_the_verdict_and_a_few_rows():
    weights = np.broadcast_to(np.random.default_rng(0).normal(size=(2, 20, 1)), (2, 20, 10**7))
    markup = fit_of({"a": weights, **scalars(ODD)}, reasons=["<b>"])._repr_html_()
    page = Page(markup)
    assert {"<b>", "<script>", "a[0]"} <= set(page.text) and not page.tags & {"script", "b"}
    assert len(re.findall("<tr", markup)) == 21 and "9,999,986 more" in markup


def test_print_shows_the_first_rows_and_then_the_verdict():
    draws = scalars(["sd(g)", *(f"g[{level}]" for level in ["red", *range(30)]), "\x1b[2J"])
    fit = fit_of(draws, reasons=["\x1b[2J never moved."])
    heading, table, verdict = str(fit).split("\n\n")
    rows = [line.split() for line in table.splitlines()]
    assert heading.startswith("Fit: nuts, 2 chains, 20 draws each")
    assert [row[0] for row in rows[:4]] == ["mean", "sd(g)", r"\x1b[2J", "g[red]"]
    assert float(rows[3][1]) == pytest.approx(draws["g[red]"].mean(), abs=0.01)
    assert len(rows) == 22 and table.endswith("13 more are in summary().")
    assert verdict == "Verdict: not ok\n- \\x1b[2J never moved."
    (console := Console(width=120, file=StringIO())).print(fit)
    assert console.file.getvalue() == f"{fit}\n"


def test_what_a_passed_verdict_cannot_promise_is_shown_everywhere(tmp_path):
    fit = replace(fit_of(scalars(["x"])), verdict=eg.Verdict((), notes=("One mode only.",)))
    fit.report(path := tmp_path / "report.html")
    for view in (str(fit), repr(fit), fit._repr_html_(), path.read_text(encoding="utf-8")):
        assert view.count("One mode only.") == 1
