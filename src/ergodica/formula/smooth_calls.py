"""A smooth as it is written: `s(x)`, `s(x, z)`, `s(x, k=20, by=g)`."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ergodica.errors import ModelError
from ergodica.formula import foreign
from ergodica.formula.expressions import Variable, literal, parsed_call

MAX_SMOOTHS, MAX_K = 100, 300

_MGCV_DEFAULTS = {"k": -1, "bs": "tp", "fx": False, "m": 2}


@dataclass(frozen=True)
class SmoothCall:
    """A parsed s(). `k` is the basis's size, constant and line included, or None by default."""

    variables: tuple[Variable, ...]
    by: Variable | None
    k: int | None

    @classmethod
    def parse(cls, source: str) -> "SmoothCall":
        call = parsed_call(source)
        given = {str(keyword.arg): keyword.value for keyword in call.keywords}
        by = Variable.of(given.pop("by"), source) if "by" in given else None
        options = {name: _option(node) for name, node in given.items()}
        for name, value in options.items():
            if name != "k" and value != _MGCV_DEFAULTS.get(name):
                advice = foreign.OPTIONS.get(name, foreign.OTHER_OPTIONS)
                if name == "bs":
                    advice = foreign.BASES.get(str(value), foreign.OTHER_BASES)
                raise ModelError(f"`{source}` cannot take this `{name}`. {advice}")
        variables = tuple(Variable.of(node, source) for node in call.args)
        if len(variables) not in (1, 2) or not all(
            x.columns for x in filter(None, [*variables, by])
        ):
            raise ModelError(
                f"`{source}` needs one or two columns or expressions, and any options by name, as "
                "in s(x), s(x, z) or s(log(x), k=20, by=g)."
            )
        k, least = options.get("k", -1), len(variables) + 2
        if k != -1 and k not in range(least, MAX_K + 1):
            raise ModelError(f"In `{source}`, k must be a whole number from {least} to {MAX_K}.")
        return cls(variables, by, None if k == -1 else int(k))

    @property
    def name(self) -> str:
        """Its name as in mgcv: `s(x,z)`, or `s(x):g`."""
        inside = ",".join(variable.name for variable in self.variables)
        return f"s({inside}):{self.by.name}" if self.by else f"s({inside})"

    @property
    def predictors(self) -> list[Variable]:
        return [*self.variables, *filter(None, [self.by])]


def each_once(calls: Iterable[SmoothCall]) -> tuple[SmoothCall, ...]:
    """The calls without repeats. Two that differ only in `k` are refused."""
    found = dict[Any, SmoothCall]()
    for call in calls:
        key = frozenset(x.name for x in call.variables), call.by and call.by.name
        if found.setdefault(key, call).k != call.k:
            raise ModelError(f"The formula has `{call.name}` twice, with different k. Keep one.")
    if len(found) > MAX_SMOOTHS:
        raise ModelError(f"The formula has more than {MAX_SMOOTHS} smooths. Drop some.")
    return tuple(found.values())


def _option(node: ast.expr) -> Any:
    """An option's value, or its text if it is not a literal."""
    try:
        return literal(node)
    except ValueError:
        return ast.unparse(node)
