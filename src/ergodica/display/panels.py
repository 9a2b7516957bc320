"""A plot is a list of panels: one figure in Python, and a picture each in the report."""

import math
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ergodica.run.packing import printable

INK, GREY = "#1d2733", "#8a94a0"
BLUE, PALE_BLUE = "#1f66a8", "#a9c9e6"
CHAINS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")  # Okabe and Ito's
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # for users' text, as in `$x^$`


class Panel(NamedTuple):
    title: str
    height: float
    """In inches."""
    draw: Callable[[Axes], None]


class Plot(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := BytesIO(), format="png")
        return image.getvalue()


def lay_out(panels: Sequence[Panel], width: float, columns: int = 1) -> Figure:
    """The panels in a grid, each `width` inches wide."""
    columns = min(columns, len(panels))
    heights = [panel.height for panel in panels[::columns]]
    figure = Plot((width * columns, sum(heights)), layout="constrained")
    ratios = [height - 0.55 for height in heights]  # less the title and the ticks
    grid = figure.add_gridspec(math.ceil(len(panels) / columns), columns, height_ratios=ratios)
    for position, panel in enumerate(panels):
        axes = figure.add_subplot(grid[position])
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(color=GREY, labelcolor=INK, labelsize=9)
        axes.locator_params(nbins=5)
        for axis in (axes.xaxis, axes.yaxis):
            axis.label.set(size=9, color=INK, **LITERAL)
            axis.offsetText.set_fontsize(9)
        axes.set_title(panel.title, loc="left", size=10, color=INK, **LITERAL)
        panel.draw(axes)
    return figure


def label(text: object, longest: int = 28) -> str:
    """A user's text, cut in the middle if it would crowd the plot out."""
    shown = printable(str(text))
    half = (longest - 1) // 2
    return shown if len(shown) <= longest else f"{shown[:half]}…{shown[-half:]}"
