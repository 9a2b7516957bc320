"""The command `fit`. It imports the slow modules only when it runs."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from ergodica.cli.delivery import Delivery
from ergodica.cli.interrupts import handled_by, interrupt_sampler
from ergodica.cli.messages import plain_messages
from ergodica.cli.options import Encoding, File, Json, Missing, Overwrite, Seed
from ergodica.cli.process import importing
from ergodica.errors import SettingError

if TYPE_CHECKING:
    from ergodica.diagnostics.loo import Loo

RESULTS = ("fit.nc", "summary.csv", "report.html")
FAMILIES = (
    "gaussian, student, bernoulli, binomial, poisson, negbinomial, gamma, categorical, ordinal, "
    "lognormal, weibull, exponential, beta, beta_binomial, zero_inflated_poisson, "
    "zero_inflated_negbinomial, hurdle_poisson, hurdle_negbinomial, hurdle_gamma or "
    "hurdle_lognormal."
)
_PRIOR = r"(.+?)\s*[=~]\s*([\w-]+\s*(\([^()]*\)[\w, ]*)?)"


def fit(
    context: typer.Context,
    file: File,
    formula: Annotated[str, Argument(help='As in "y ~ x + log(z) + C(month) + (1|city)".')],
    family: Annotated[str, Option(metavar="F", help=FAMILIES)] = "gaussian",
    link: Annotated[
        str | None,
        Option(metavar="L", help="logit, probit, cloglog, log or identity, if not F's own link."),
    ] = None,
    prior_scale: Annotated[
        float | None,
        Option(metavar="S", help="Put N(0, S) on every coefficient, in place of scaled priors."),
    ] = None,
    prior: Annotated[
        list[str] | None,
        Option(metavar="NAME=PRIOR", help='As in "x=normal(0, 1)". May be repeated.'),
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="COLUMN", help="Count each row as often as COLUMN says.")
    ] = None,
    df: Annotated[
        float | None,
        Option(metavar="NUMBER", help="The student family's degrees of freedom.  [default: 4]"),
    ] = None,
    prior_only: Annotated[
        bool, Option("--prior-only", help="Sample the prior alone, to see what it predicts.")
    ] = False,
    na: Missing = None,
    encoding: Encoding = None,
    draws: Annotated[
        int | None, Option(metavar="N", min=1, help="Draws to keep in each chain.  [default: 1000]")
    ] = None,
    seed: Seed = 0,
    loo: Annotated[bool, Option("--loo", help="Score the model by cross-validation.")] = False,
    json: Json = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help=f"Write {', '.join(RESULTS)} in DIR.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit a regression to a table, and say whether to trust it.

    Exit status: 0 done, 2 refused input, 3 done but the verdict failed.
    """
    with plain_messages(), Delivery(out, overwrite, RESULTS) as delivery:
        _require_file_and_formula(file, formula, context.args)
        if loo and prior_only:
            raise SettingError(
                "A prior cannot be cross-validated. Leave out --loo or --prior-only."
            )
        options: dict[str, Any] = {"priors": _priors(prior or []), "weights": weights, "df": df}
        options |= {"seed": seed, "link": link, "prior_only": prior_only}
        options |= {"draws": draws} if draws else {}

        with importing():
            from ergodica.cli import output
            from ergodica.cli.spreadsheet import as_csv
            from ergodica.regression.fit import regression
            from ergodica.regression.fitting import sampling  # noqa: F401
            from ergodica.regression.rows.tables import table_to_fit

        delivery.report("reading the file", None)
        table = table_to_fit(file, formula, weights, na or [], encoding)
        with handled_by(interrupt_sampler):
            result = regression(formula, table, family, prior_scale, **options)
        result, scores = replace(result, _marks=na or []), list["Loo"]()

        def describe(seconds: float) -> str:
            if json:
                return output.as_json(result, *scores)
            return output.as_text(result, seconds, *scores)

        def write_summary(path: Path) -> None:
            path.write_text(as_csv(result.summary()), encoding="utf-8")

        writers = result.save, write_summary, result.report
        cross_validate = (lambda: scores.append(result.loo())) if loo else None
        delivery.finish(result.verdict.ok, writers, describe, cross_validate)


def _require_file_and_formula(file: Path, formula: str, more: list[str]) -> None:
    if more:
        raise SettingError(
            f"There is more after the file and the formula: {' '.join(more)}. Put the formula in "
            'quotes, as in: ergodica fit table.csv "y ~ x + z"'
        )
    if "~" in str(file) and "~" not in formula and not file.exists():
        raise SettingError(f'The file comes first: ergodica fit {formula} "{file}"')


def _priors(texts: list[str]) -> dict[str, str]:
    """The `NAME=PRIOR` texts as a dict.

    Both sides may hold `=`, so the split is before the last call.
    """
    priors = {}
    for text in texts:
        if not (match := re.fullmatch(_PRIOR, text.strip())):
            raise SettingError(f'Write a prior as in --prior "x=normal(0, 1)", not as {text!r}.')
        if match[1] in priors:
            raise SettingError(f"`{match[1]}` has two priors. Give --prior once for each name.")
        priors[match[1]] = match[2]
    return priors
