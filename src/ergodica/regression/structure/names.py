"""What the parameters are called."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ergodica.errors import ModelError
from ergodica.formula.smooths import Smooth
from ergodica.target.labelled import LabelledArray


def prefix(parameter: str) -> str:
    """The prefix of the names in a parameter's formula, such as `sigma_`. The mean has none."""
    return parameter and f"{parameter}_"


def effect(name: str, group: str) -> str:
    """`g` for a varying intercept, and `x|g` for a varying slope."""
    return group if name == "Intercept" else f"{name}|{group}"


def sd(name: str, group: str) -> str:
    return f"sd({effect(name, group)})"


def correlation(one: str, other: str, group: str) -> str:
    return f"cor({one},{other}|{group})"


def of_level(name: str, group: str, level: str) -> str:
    return f"{effect(name, group)}[{level}]"


def sds(curve: str) -> str:
    return f"sds({curve})"


def basis(smooth: str) -> str:
    return f"{smooth}.basis"


def basis_labels(smooth: Smooth) -> list[str]:
    """`3` for a smooth's third function, and `a,3` for that of the curve for level `a`."""
    numbers = [str(i + 1) for i in range(smooth.spline.size)]
    return [f"{level},{i}" for level in smooth.levels for i in numbers] or numbers


def of_basis(smooth: Smooth) -> list[str]:
    return [f"{basis(smooth.name)}[{label}]" for label in basis_labels(smooth)]


def subscripts(levels: Sequence[str], suffixes: Sequence[str]) -> list[str]:
    """What stands between the outer brackets: `a` in `g[a]`, and `a][yes` in `g[a][yes]`."""
    if not any(suffixes):
        return list(levels)
    return [f"{level}]{suffix}"[:-1] for level in levels for suffix in suffixes]


def by_output(name: str, suffixes: Sequence[str], draws: np.ndarray) -> LabelledArray:
    """One parameter's draws, with axes (output, draw), labelled by output if there are several."""
    if not any(suffixes):
        return LabelledArray(name, draws, [name], "named")
    return LabelledArray(name, draws, [suffix[1:-1] for suffix in suffixes], "indexed")


def cutpoints(levels: Sequence[str]) -> list[str]:
    return [f"cutpoint[{below}|{above}]" for below, above in pairwise(levels)]


def require_distinct(names: Sequence[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ModelError(
            f"Two parameters would be called `{name}`. Give the term once, or rename its column."
        )
