"""A regression's results, as text for people and as JSON for programs."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from ergodica.cli.messages import with_verdict
from ergodica.cli.spreadsheet import as_csv
from ergodica.diagnostics.loo import Loo
from ergodica.display.terms import LONG, columns_in, terms_of
from ergodica.display.text import table_lines
from ergodica.regression.result import RegressionFit


def as_json(fit: RegressionFit, loo: Loo | None = None) -> str:
    summary = fit.summary()
    results: dict[str, Any] = {
        "rows": fit.rows,
        "dropped": fit.dropped,
        "verdict": {"ok": bool(fit.verdict.ok), "reasons": list(fit.verdict.reasons)},
        "parameters": dict(zip(summary.index, _records(summary), strict=True)),
        "priors": fit.priors,
    }
    if fit.verdict.notes:
        results["verdict"]["notes"] = list(fit.verdict.notes)
    if fit.event:
        results["event"] = fit.event
    if fit.prior_only:
        results["prior_only"] = True
    if loo:
        scores = {"elpd": loo.elpd, "se": loo.se, "p_loo": loo.p_loo}
        results["loo"] = scores | {"high_k": len(loo.unreliable)}
    return json.dumps(results, indent=2)


def rows_as_json(blocks: Iterable[pd.DataFrame]) -> Iterator[str]:
    """The rows as a JSON list in pieces, with an object on each line."""
    for i, block in enumerate(blocks):
        yield (",\n" if i else "[\n") + ",\n".join(map(json.dumps, _records(block)))
    yield "\n]\n"


def rows_as_csv(blocks: Iterable[pd.DataFrame]) -> Iterator[str]:
    return (as_csv(block, index=False, header=not i) for i, block in enumerate(blocks))


def as_text(fit: RegressionFit, seconds: float, loo: Loo | None = None) -> str:
    """Plain lines that are never wrapped or cut, whatever the terminal's width."""
    scores = ["", *repr(loo).splitlines()] if loo else []
    return with_verdict([*fit._preamble(), "", *_parameters(fit), *scores], fit, seconds, "data")


def _parameters(fit: RegressionFit) -> list[str]:
    """The summary's lines, without the effects of groups that have many levels."""
    long = [term for term in terms_of(fit) if term.is_group and term.size > LONG]
    lines = table_lines(fit.summary().drop(list(columns_in(long))))
    if long:
        counts = ", ".join(f"{term.size:,} of {term.name}" for term in long)
        lines += ["", f"Group effects not shown: {counts}. --json and --out give them all."]
    return lines


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """A dict for each row, with None for what is missing or not finite."""
    known = table.notna() & ~table.isin([math.inf, -math.inf])
    return table.astype(object).where(known, None).to_dict("records")
