"""A regression's results, as text for people and as JSON for programs."""

import json
import math

import pandas as pd
from rich.cells import cell_len

from ergodica.models.regression.fit import RegressionFit

_ESTIMATES = ("mean", "sd", "q5", "q50", "q95")
_DIAGNOSTICS = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".3f"}


def as_json(fit: RegressionFit) -> str:
    """A number that is not finite becomes null."""
    parameters = {
        name: {key: float(value) if math.isfinite(value) else None for key, value in row.items()}
        for name, row in fit.summary().iterrows()
    }
    results = {
        "rows": fit.rows,
        "dropped": fit.dropped,
        "verdict": {"ok": bool(fit.verdict.ok), "reasons": list(fit.verdict.reasons)},
        "parameters": parameters,
        "priors": fit.priors,
    }
    return json.dumps(results | ({"event": fit.event} if fit.event else {}), indent=2)


def as_text(fit: RegressionFit, seconds: float) -> str:
    """Plain lines that are never wrapped or cut, whatever the terminal's width."""
    verdict = f"Verdict: {'ok' if fit.verdict.ok else 'FAILED'}"
    reasons = [f"  {reason}" for reason in fit.verdict.reasons]
    time = f"Time: {seconds:.1f} s, with {fit.cost.full_gradients:,.0f} passes over the data"
    lines = [*fit._preamble(), "", *_table(fit.summary()), "", verdict, *reasons, time]
    return "\n".join(map(_visible, lines))


def _table(summary: pd.DataFrame) -> list[str]:
    cells = [["", *_ESTIMATES, *_DIAGNOSTICS]]
    cells += [[_visible(str(name)), *_figures(row)] for name, row in summary.iterrows()]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([name + " " * (widths[0] - cell_len(name)), *map(str.rjust, figures, widths[1:])])
        for name, *figures in cells
    ]


def _figures(row: pd.Series) -> list[str]:
    estimates = [_rounded(row[key], row["sd"]) for key in _ESTIMATES]
    return estimates + [format(row[key], style) for key, style in _DIAGNOSTICS.items()]


def _rounded(value: float, sd: float) -> str:
    """To the place of the sd's third digit, past which a sample says nothing."""
    if not (0 < sd < math.inf and 0 < abs(value) < math.inf):
        return f"{value:.4g}"
    places = 2 - math.floor(math.log10(sd))
    if -6 <= places <= 8:
        return f"{value:.{max(places, 0)}f}"
    return f"{value:.{max(math.floor(math.log10(abs(value))) + places, 0)}e}"


def _visible(text: str) -> str:
    """Line breaks and terminal codes in a label are shown, not obeyed."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
