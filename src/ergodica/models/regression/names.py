"""What the parameters are called."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from ergodica.errors import ModelError
from ergodica.models.regression.expressions import FUNCTIONS


def effect(name: str, group: str) -> str:
    """`g` for a varying intercept, and `x|g` for a varying slope."""
    return group if name == "Intercept" else f"{name}|{group}"


def sd(name: str, group: str) -> str:
    return f"sd({effect(name, group)})"


def correlation(one: str, other: str, group: str) -> str:
    return f"cor({one},{other}|{group})"


def of_level(name: str, group: str, level: str) -> str:
    return f"{effect(name, group)}[{level}]"


def cutpoints(levels: Sequence[str]) -> list[str]:
    return [f"cutpoint[{below}|{above}]" for below, above in pairwise(levels)]


def as_typed(name: str) -> str:
    """A column's name as a formula needs it, for advice. An expression is left alone."""
    is_call = name.endswith(")") and name.partition("(")[0] in FUNCTIONS
    return name if is_call or re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def require_distinct(names: Sequence[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ModelError(
            f"Two parameters would be called `{name}`. Give the term once, or rename its column."
        )
