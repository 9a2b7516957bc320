"""How the benchmarks write their tables, and whether the manual's quotes agree with them."""

import manual
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

PAGE = "Before.\n\n<!-- table: times -->\n<!-- end -->\n\n<!-- table: other -->\n<!-- end -->\n"
README = 'It takes [9](docs/page.md "times / a / seconds") s, as [this](docs/page.md) says.\n'
ROWS = [{"name": "`a`", "seconds": np.float32(1.234), "ok": np.True_}, {"name": r"(1|g) \1"}]


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(manual, "ROOT", tmp_path)
    monkeypatch.setenv("MADE_BY", "make times")
    (tmp_path / "docs").mkdir()
    (tmp_path / "README.md").write_text(README)
    (path := tmp_path / "docs/page.md").write_text(PAGE)
    return path


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_a_table_and_its_quotes_are_rewritten_and_nothing_else(page, form):
    manual.write("times", [{"name": "a", "seconds": 7}], "an old machine")
    manual.write("times", form(ROWS), "an abacus")
    assert manual.read("times") == [
        {"name": "`a`", "seconds": "1.2", "ok": "yes"},
        {"name": r"(1\|g) \1", "seconds": "", "ok": ""},
    ]
    assert "*From `make times`, on an abacus.*" in page.read_text()
    assert manual.TABLE.sub("", page.read_text()) == manual.TABLE.sub("", PAGE)
    assert manual.read("other") == []
    assert (manual.ROOT / "README.md").read_text() == README.replace("[9]", "[1.2]")


def test_a_run_by_hand_only_prints(page, monkeypatch, capsys):
    monkeypatch.delenv("MADE_BY")
    manual.write("times", ROWS)
    assert "| 1.2 |" in capsys.readouterr().out
    assert page.read_text() == PAGE


def test_a_table_with_no_place_is_refused(page):
    with pytest.raises(LookupError, match="0 tables named lost"):
        manual.write("lost", ROWS)


@given(st.floats(1e-3, 1e9))
def test_a_number_keeps_two_digits(value):
    assert float(manual.cell(value).replace(",", "")) == pytest.approx(value, rel=0.05)


def test_the_manuals_quotes_agree_with_its_tables():
    for text in manual.pages().values():
        assert manual.QUOTE.sub(manual.requoted, text) == text
