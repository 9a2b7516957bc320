"""Warnings about levels that the user declared, and that a model does not follow."""

import warnings
from collections.abc import Sequence

from ergodica.formula.expressions import as_typed
from ergodica.formula.factors import Factor
from ergodica.formula.matching import positions_among


def check_declared(name: str, factor: Factor, has_baseline: bool) -> None:
    """Warn if declared levels are unused, or if the baseline is not the first declared."""
    if not factor.declared:
        return
    positions = positions_among(factor.declared, factor.levels)
    used = set(positions)
    if unused := [level for i, level in enumerate(factor.declared) if i not in used]:
        warnings.warn(
            f"No row used has {len(unused):,} of the levels declared for `{name}`, so the model "
            f"leaves out {listed(unused)}.",
            stacklevel=1,
        )
    if has_baseline and positions[0] != min(used):
        first = factor.levels[positions.index(min(used))]
        warnings.warn(
            f"The baseline of `{name}` is {factor.levels[0]!r}, the first in sorted order, though "
            f"{first!r} is declared first. For that one, write relevel({as_typed(name)}, "
            f"{first!r}).",
            stacklevel=1,
        )


def listed(levels: Sequence[str], most: int = 10) -> str:
    return ", ".join(map(repr, levels[:most])) + ", …" * (len(levels) > most)
