import json
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
from scipy import special
from typer.testing import CliRunner

from ergodica.cli.app import app

ANSWERS = "Survey\n\nanswer;age\n" + "No;30\n" * 10 + "YES;40,5\n" * 90 + "-9;4o\n" * 2


@pytest.fixture
def fit(tmp_path):
    (tmp_path / "survey.csv").write_text(ANSWERS)
    return lambda *arguments: CliRunner().invoke(
        app, ["fit", str(tmp_path / "survey.csv"), *arguments]
    )


def test_ninety_yes_and_ten_no(fit):
    result = fit("answer ~ 1", "--family=bernoulli", "--prior-scale=1000", "--na", "-9", "--json")
    results = json.loads(result.stdout)
    assert (result.exit_code, results["rows"], results["dropped"]) == (0, 100, 2)
    assert (results["verdict"], results["event"]) == ({"ok": True, "reasons": []}, "answer = YES")
    # Under a flat prior on the log odds, the chance of a yes is Beta(90, 10).
    intercept, expected = results["parameters"]["Intercept"], special.psi(90) - special.psi(10)
    assert abs(intercept["mean"] - expected) < 4 * intercept["mcse_mean"]
    sd = np.sqrt(special.polygamma(1, [90, 10]).sum())
    assert abs(intercept["sd"] - sd) < 4 * sd / np.sqrt(intercept["ess_tail"])


def test_a_failed_verdict_is_printed_and_exits_with_3(fit):
    result = fit("answer ~ 1", "--family", "bernoulli", "--na=-9", "--draws=10", "--loo")
    assert result.exit_code == 3
    for text in ["100 used, 2 dropped", "answer = YES", "Intercept ~ Normal(", "Verdict: FAILED"]:
        assert text in result.stdout
    assert "LOO on 100 rows" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["answr ~ 1"], "no column `answr`. Did you mean `answer`?"),
        (["`[/red]` ~ 1"], "no column `[/red]`"),
        (["age", "/home/me", "1"], "Put the formula in quotes"),
        (["age ~ 1"], "holds '4o' on line 104"),
        (["age ~ 1", "--na=4o", "--family=poisson"], "`age` is 40.5 on line 14"),
        (["answer ~ 1", "--family=bernoulli"], "`answer` is '-9' on line 104"),
        (["age ~ 1", "--family=cauchy"], "no family 'cauchy'"),
        (["age ~ 1", "--prior-scale=-1"], "prior scale"),
        (["age ~ 1", "--weights=size"], "no column `size`"),
    ],
)
def test_a_refusal_is_one_line_on_standard_error(fit, arguments, message):
    result = fit(*arguments, "--json")
    [refusal] = [line for line in result.stderr.splitlines() if "above the header" not in line]
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in refusal


def test_arguments_in_the_wrong_order_are_put_right(tmp_path):
    (tmp_path / "fit.nc").touch()
    for arguments, cure in [
        (["fit", "y ~ x", "a.csv"], 'ergodica fit a.csv "y ~ x"'),
        (["predict", "a.csv", str(tmp_path)], f"ergodica predict {tmp_path} a.csv"),
    ]:
        result = CliRunner().invoke(app, arguments)
        assert result.exit_code == 2 and cure in result.stderr


def test_version():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"ergodica {version('ergodica')}\n"


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "ergodica", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--prior-scale" in result.stdout
    assert "typer" in imported
    assert not imported & {"jax", "numpy", "pandas", "duckdb"}
