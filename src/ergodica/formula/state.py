"""What a formula learns from the fitted rows, and keeps for any others."""

from dataclasses import dataclass, field
from typing import Any

VERSION = 2


@dataclass(frozen=True)
class FormulaState:
    """Levels, knots and the like, as JSON values under the text of each column or expression.

    Attributes:
        numeric: whether each column was fitted as numbers.
        version: of the rules that the formula is read by. A stored fit keeps its own, and
            docs/formulas.md says how they differ.
    """

    numeric: dict[str, bool] = field(default_factory=dict)
    levels: dict[str, list[str]] = field(default_factory=dict)
    transforms: dict[str, Any] = field(default_factory=dict)
    version: int = VERSION
