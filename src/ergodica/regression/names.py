"""What the parameters are called."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from ergodica.errors import ModelError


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


def require_distinct(names: Sequence[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ModelError(
            f"Two parameters would be called `{name}`. Give the term once, or rename its column."
        )
