"""`--out`, `predict` and the options, on one real fit."""

import errno
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from made import fit_of, scalars
from scipy import stats
from typer.testing import CliRunner

import ergodica as eg
from ergodica.cli.app import app
from ergodica.regression import fit as regression
from ergodica.regression.rows.tables import table_to_fit

FORMULA = "y ~ `=x` + g"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The table's file, the folder that its fit was written to, and the JSON."""
    home, rng = tmp_path_factory.mktemp("results"), np.random.default_rng(0)
    x, g = rng.normal(size=200), rng.choice(["007", "<script>"], 200)
    table = pd.DataFrame({"=x": x, "g": g, "y": 2 * x + rng.normal(size=200)})
    table.to_csv(home / "table.csv", index=False)
    result = run("fit", home / "table.csv", FORMULA, "--json", "--loo", "--out", home / "out")
    assert result.exit_code == 0, result.output
    return home / "table.csv", home / "out", json.loads(result.stdout)


@pytest.fixture
def again(first, monkeypatch):
    """Runs `fit` with no sampling: its result is the first fit's, with a failed verdict."""
    verdict, calls = fit_of(scalars(["x"]), reasons=["Too slow."]).verdict, []

    def refit(*_, **options):
        calls.append(options)
        return replace(eg.load(first[1]), verdict=verdict)

    monkeypatch.setattr(regression, "regression", refit)
    return lambda *arguments: (run("fit", first[0], FORMULA, *arguments), calls)


def test_the_folder_holds_what_was_printed(first):
    file, out, printed = first
    assert {path.name for path in out.iterdir()} == {"fit.nc", "summary.csv", "report.html"}
    written, fit = pd.read_csv(out / "summary.csv", index_col="parameter"), eg.load(out)
    assert list(written.index) == ["Intercept", "'=x", "g=<script>", "sigma"]
    for table in (written, fit.summary()):
        np.testing.assert_allclose(table, pd.DataFrame(printed["parameters"]).T)
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "Observed and replicated" in page
    assert printed["loo"]["elpd"] == pytest.approx(fit.loo(pd.read_csv(file)).elpd)


def test_a_loaded_fit_gives_arviz_each_rows_log_likelihood(first):
    fit, table = eg.load(first[1]), pd.read_csv(first[0])
    exported = fit.to_arviz(log_likelihood=True, table=table)
    intercept, slope, level, sigma = (draws[..., None] for draws in fit.draws.values())
    mean = intercept + slope * table["=x"].to_numpy() + level * (table["g"] != "007").to_numpy()
    expected = stats.norm.logpdf(table["y"], mean, sigma)
    np.testing.assert_allclose(exported.log_likelihood["y"], expected, atol=1e-4)
    assert exported.log_likelihood["y"].dtype == np.float64
    np.testing.assert_allclose(exported.observed_data["y"], table["y"])
    with pytest.raises(eg.SettingError, match=r"fit\.predict"):
        fit_of(scalars(["x"])).to_arviz(log_likelihood=True)


def test_an_old_fit_is_kept_unless_overwrite_is_given(first, again, tmp_path):
    out = shutil.copytree(first[1], tmp_path / "out")
    result, calls = again("--out", out)
    assert (result.exit_code, calls, eg.load(out).verdict.ok) == (2, [], True)
    assert "--overwrite" in result.stderr
    result, _ = again("--out", out, "--overwrite")
    assert (result.exit_code, eg.load(out).verdict.reasons) == (3, ["Too slow."])
    result = run("predict", out, first[0])
    assert (result.exit_code, result.stdout.count("\n")) == (3, 201)
    assert "Too slow." in result.stderr


def test_a_failed_write_loses_neither_the_old_fit_nor_the_results(
    first, again, tmp_path, monkeypatch
):
    def disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    out = shutil.copytree(first[1], tmp_path / "out")
    monkeypatch.setattr(eg.Fit, "report", disk_full)
    result, _ = again("--out", out, "--overwrite", "--json")
    assert (result.exit_code, json.loads(result.stdout)["rows"]) == (2, 200)
    assert "No space left" in result.stderr and eg.load(out).verdict.ok


def test_options_reach_the_model(again):
    centred = "Normal(3, 2), with numeric terms at their means"
    priors = ["g=a=normal(mu=0, sd=1)", "I(x == 1) ~ student(3, 0, 1)", f"Intercept ~ {centred}"]
    options = ["--weights=y", "--df=7", "--draws=50", "--seed=3"]
    _, calls = again(*options, *(f"--prior={prior}" for prior in priors))
    parsed = {"g=a": "normal(mu=0, sd=1)", "I(x == 1)": "student(3, 0, 1)", "Intercept": centred}
    given = {"priors": parsed, "weights": "y", "df": 7, "draws": 50, "seed": 3}
    assert calls == [given | {"link": None, "prior_only": False}]
    for priors in (["normal(0, 1)"], ["x=normal(0, 1)", "x=normal(0, 2)"]):
        result, calls = again(*(f"--prior={prior}" for prior in priors))
        assert (result.exit_code, len(calls)) == (2, 1) and "--prior" in result.stderr


def test_a_column_used_only_as_labels_keeps_its_spelling(tmp_path):
    (file := tmp_path / "codes.csv").write_text("y,a,b,c\n1,1.1,1.1,01\n2,1.10,1.10,02\n")
    table = table_to_fit(file, "y ~ C(a) + c + (1|b) + (1|c)", None, [], None)
    assert table.to_dict("list") == {
        "y": [1, 2], "a": ["1.1", "1.10"], "b": ["1.1", "1.10"], "c": [1, 2],
    }  # fmt: skip


def test_predict_gives_a_row_for_each_row(first, tmp_path):
    (new := tmp_path / "new.csv").write_text("g,=x,и\n007,1,a\n,,\n007,-9,c\n007,-1,d\n", "cp1251")
    arguments = ("predict", first[1], new, "--na=-9", "--encoding=cp1251")
    table = pd.read_csv(StringIO(run(*arguments).stdout))
    draws = eg.load(first[1]).draws
    expected = draws["Intercept"].mean() + draws["=x"].mean() * np.array([1, np.nan, np.nan, -1])
    np.testing.assert_allclose(table["mean"], expected, atol=1e-5)
    rows = json.loads(run(*arguments, "--json", "--level=0.5").stdout)
    assert rows[1] == dict.fromkeys(["mean", "sd", "lower", "upper", "mean_lower", "mean_upper"])
    assert table["lower"][0] < rows[0]["lower"] < rows[0]["mean"] < rows[0]["upper"]


def test_effects_are_those_of_the_method(first, tmp_path):
    file, out, _ = first
    fit = eg.load(out)
    (row,) = json.loads(run("effects", out, file, "g", "--json", "--level=0.5").stdout)
    assert row == pytest.approx({"effect": "g=<script>", **fit.effects("g", level=0.5).iloc[0]})
    assert row["mean"] == pytest.approx(fit.draws["g=<script>"].mean())
    (new := tmp_path / "new.csv").write_text("g,=x,sd,n\n007,1,=a,2\n007,2,b,1\n007,,b,1\n")
    result = run("effects", out, new, "=x", "--by=sd", "--weights=n", "--no-groups")
    table = pd.read_csv(StringIO(result.stdout))
    assert list(table) == ["sd_", "effect", "mean", "sd", "lower", "upper"]
    assert list(table["sd_"]) == ["'=a", "b"] and "leaves out 1 of the rows" in result.stderr
    np.testing.assert_allclose(table["mean"], fit.draws["=x"].mean())
    (row,) = json.loads(run("effects", out, new, "=x", "--value=1", "--value=4", "--json").stdout)
    assert row["mean"] == pytest.approx(3 * fit.draws["=x"].mean())
    result = run("effects", out, file, "y")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)


def test_prior_only_is_passed_on_and_has_no_loo(first):
    arguments = "fit", first[0], "y ~ 1", "--prior-only", "--prior-scale=100", "--json"
    results = json.loads(run(*arguments).stdout)
    assert results["prior_only"] and 80 < results["parameters"]["Intercept"]["sd"] < 120
    assert run(*arguments, "--loo").exit_code == 2


def test_predict_remembers_the_fits_marks_for_a_missing_value(again, tmp_path):
    again("--na=-200", "--out", tmp_path)
    (new := tmp_path / "new.csv").write_text("g,=x\n007,-200.0\n007,-9\n007,1\n")
    rows = json.loads(run("predict", tmp_path, new, "--na=-9", "--json").stdout)
    assert [row["mean"] is None for row in rows] == [True, True, False]


def test_predict_refuses_in_one_line(first, tmp_path):
    file, out, _ = first
    fit_of(scalars(["x"])).save(tmp_path / "plain.nc")
    (tmp_path / "other.csv").write_text("=x,g\n1,new\n")
    for arguments, message in [
        ((tmp_path, file), "no file"),
        ((file, file), "not a saved fit"),
        ((tmp_path / "plain.nc", file), "no regression"),
        ((out, file, "--level=95"), "--level"),
        ((out, tmp_path / "other.csv"), "new"),
    ]:
        result = run("predict", *arguments)
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
        assert message in result.stderr


@pytest.mark.slow
def test_a_closed_pipe_is_no_error(first):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "ergodica", "predict", first[1], first[0]]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.slow
def test_a_model_with_no_predictors_predicts_every_row(first, tmp_path):
    assert run("fit", first[0], "y ~ 1", "--out", tmp_path).exit_code == 0
    table = pd.read_csv(StringIO(run("predict", tmp_path, first[0]).stdout))
    np.testing.assert_allclose(table["mean"], [eg.load(tmp_path).draws["Intercept"].mean()] * 200)
