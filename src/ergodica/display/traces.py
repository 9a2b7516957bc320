"""Each chain's draws in order, to see whether the chains mix."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle, zip_longest

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ergodica.display.panels import CHAINS, Panel, label
from ergodica.display.terms import TermDraws

WORST, SHOWN = 3, 6
MIXING = "  ·  R-hat {r_hat:.3f}, ESS {ess_bulk:,.0f}"
MOST_DRAWS = 2000  # of one chain, which is thinned to this


def worth_tracing(terms: Sequence[TermDraws], summary: pd.DataFrame) -> list[str]:
    """The parameters that mix worst, by R-hat and by ESS in turn, and then the main terms'."""
    by_r_hat = summary["r_hat"].sort_values(ascending=False).index[:WORST]
    by_size = summary["ess_bulk"].sort_values(na_position="first").index[:WORST]  # frozen first
    worst = dict.fromkeys(name for pair in zip(by_r_hat, by_size, strict=True) for name in pair)
    main = [term.columns for term in terms if term.is_main] or [terms[0].columns]
    in_turn = (name for names in zip_longest(*main) for name in names if name is not None)
    return list(dict.fromkeys([*list(worst)[:WORST], *in_turn]))[:SHOWN]


def trace_panels(columns: Mapping[str, np.ndarray], summary: pd.DataFrame) -> list[Panel]:
    rows = summary.loc[list(columns)].to_dict("records")
    return [
        Panel(label(name) + MIXING.format_map(row), 1.7, partial(_trace, values))
        for (name, values), row in zip(columns.items(), rows, strict=True)
    ]


def _trace(values: np.ndarray, axes: Axes) -> None:
    """The draws in pale lines, and over them a moving average, in which a stray chain shows."""
    count = values.shape[1]
    kept, window = np.arange(0, count, count // (MOST_DRAWS + 1) + 1), max(count // 25, 1)
    for chain, colour in zip(values, cycle(CHAINS)):
        # Antialiased pixels would make a report nearly three times as large.
        axes.plot(kept, chain[kept], color=colour, lw=0.6, alpha=0.3, rasterized=True, aa=False)
    for chain, colour in zip(values, cycle(CHAINS)):
        average = pd.Series(chain).rolling(window, center=True).mean()[:: count // 100 + 1]
        axes.plot(average, color=colour, linewidth=1.2)
    axes.margins(x=0)
