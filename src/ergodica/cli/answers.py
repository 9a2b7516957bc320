"""The commands `predict` and `effects`, which ask a saved fit about a table."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ergodica.cli.messages import VERDICT_FAILED, plain_messages, show, tell
from ergodica.cli.options import Encoding, File, Json, Missing, Seed
from ergodica.cli.process import importing
from ergodica.cli.regression import RESULTS
from ergodica.errors import FileError, SettingError
from ergodica.run.progress import Report, reporting

if TYPE_CHECKING:
    from ergodica.regression.result import RegressionFit

Saved = Annotated[Path, Argument(metavar="DIR", help="What `fit --out` wrote, or a fit.nc.")]
Level = Annotated[float, Option(metavar="P", help="The intervals' probability.")]
NoGroups = Annotated[
    bool, Option("--no-groups", help="Set every group effect to zero. FILE needs no group columns.")
]


def predict(
    folder: Saved,
    file: File,
    level: Level = 0.9,
    no_groups: NoGroups = False,
    na: Missing = None,
    encoding: Encoding = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Predict the response for each row of a table, from a saved fit.

    Prints CSV: the expected response's mean and sd, an interval for a new response, and one for
    the expected response.

    Exit status: 0 done, 2 refused input, 3 done but the fit's verdict had failed.
    """
    with plain_messages(), ExitStack() as display:
        report = display.enter_context(reporting(None))
        saved = _opened("predict", folder, file, level, report)
        from ergodica.cli.output import rows_as_csv, rows_as_json
        from ergodica.regression.answers.predictions import predictions
        from ergodica.regression.rows.tables import read_as_fitted

        forecast, marks = saved._forecast(seed, not no_groups), [*saved._marks, *(na or [])]
        report("reading the file", None)
        table = read_as_fitted(file, saved._specification, forecast.columns, marks, encoding, True)
        report("predicting", None)
        blocks, done = predictions(forecast, table, level), 0
        for text in (rows_as_json if json else rows_as_csv)(blocks):
            if sys.stderr.isatty() and not sys.stdout.seekable():  # rows may reach the screen
                display.close()
            if not show(text, end=""):
                break
            done += text.count("\n")
            report("predicting", done / (len(table) + 2))
    _heed_the_verdict(saved, "predictions")


def effects(
    folder: Saved,
    file: File,
    column: Annotated[str, Argument(help="A column on the formula's right side.")],
    by: Annotated[
        list[str] | None,
        Option(metavar="G", help="Average within each level of G. May be repeated."),
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="COLUMN", help="Count each row as often as COLUMN says.")
    ] = None,
    value: Annotated[
        list[str] | None,
        Option(metavar="V", help="Repeated: the values to compare, each against the first."),
    ] = None,
    probabilities: Annotated[
        bool,
        Option("--probabilities", help="On each ordinal level's probability, or a success's."),
    ] = False,
    level: Level = 0.9,
    no_groups: NoGroups = False,
    na: Missing = None,
    encoding: Encoding = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Average a column's effect on the expected response over a table's rows, from a saved fit.

    Prints CSV: for a factor each level against the baseline, for 0 and 1 their difference, and for
    other numbers the slope.

    Exit status: 0 done, 2 refused input, 3 done but the fit's verdict had failed.
    """
    with plain_messages():
        with reporting(None) as report:
            saved = _opened("effects", folder, file, level, report, f" {column}")
            from ergodica.cli.output import rows_as_csv, rows_as_json
            from ergodica.regression.answers.average import strata_of
            from ergodica.regression.answers.effects import effect_of, predictor_named
            from ergodica.regression.rows.tables import read_as_fitted

            forecast = saved._forecast(seed, not no_groups, probabilities)
            column, marks = predictor_named(forecast, column), [*saved._marks, *(na or [])]
            report("reading the file", None)
            wanted = [*forecast.columns, *(by or []), *([weights] if weights else [])]
            table = read_as_fitted(file, saved._specification, wanted, marks, encoding)
            report("averaging", None)
            effect = effect_of(saved, forecast, column, table, value or None)
            strata = strata_of(saved, forecast, table, effect.columns, by, weights)
            found = effect.averaged(strata, level, named=True)
        names = [f"{name}_" if name in found else name for name in found.index.names]
        rows = found.rename_axis(names).reset_index()
        show("".join((rows_as_json if json else rows_as_csv)([rows])), end="")
    _heed_the_verdict(saved, "effects")


def _opened(
    command: str, folder: Path, file: Path, level: float, report: Report, rest: str = ""
) -> "RegressionFit":
    """Check the arguments, and then load the saved regression."""
    if file.is_dir() and (file / RESULTS[0]).exists():
        raise SettingError(f"The fit comes first: ergodica {command} {file} {folder}{rest}")
    if not 0 < level < 1:
        raise SettingError(f"--level must be between 0 and 1, as 0.95 is, but is {level:g}.")

    with importing():
        from ergodica.cli import output  # noqa: F401
        from ergodica.loading import load
        from ergodica.regression.result import RegressionFit

    report("reading the fit", None)
    if not isinstance(saved := load(folder), RegressionFit):
        raise FileError(f"{folder} holds no regression. Give what `ergodica fit --out` wrote.")
    return saved


def _heed_the_verdict(saved: "RegressionFit", results: str) -> None:
    """Note a prior-only fit, and end with status 3 if the fit's verdict had failed."""
    if saved.prior_only:
        tell(f"Note: these {results} are from the prior only.")
    if not saved.verdict.ok:
        tell(f"Warning: do not rely on these {results}. {saved.verdict}")
        raise typer.Exit(VERDICT_FAILED)
