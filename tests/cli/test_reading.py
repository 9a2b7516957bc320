"""A table that is read in another process is the one that would be read in this."""

import multiprocessing

import pandas as pd
import pytest

import ergodica as eg
from ergodica.cli import reading
from ergodica.files.coded import is_declared
from ergodica.models.regression.tables import table_to_fit


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_is_worth_a_process", lambda file: True)
    monkeypatch.setattr(reading, "multiprocessing", multiprocessing.get_context("spawn"))
    (tmp_path / "t.csv").write_text("y,g\n1,Oslo\n2,Oslo\n3,OSLO\n4,Bern\n")
    return tmp_path / "t.csv"


def test_the_table_comes_with_its_warnings(file):
    with reading.reading_ahead(file, "y ~ g") as read, pytest.warns(match="'OSLO' on line 4"):
        table = read()
    with pytest.warns(UserWarning):
        pd.testing.assert_frame_equal(table, table_to_fit(file, "y ~ g"))
    assert not is_declared(table["g"]) and not multiprocessing.active_children()


@pytest.mark.parametrize("killed", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_refusal_comes_whatever_becomes_of_the_reader(file, killed):
    with reading.reading_ahead(file, "y ~ x") as read:
        if killed:
            multiprocessing.active_children()[0].kill()
        with pytest.raises(eg.DataError, match="no column `x`"):
            read()
