"""The arithmetic inside a formula's terms. It is interpreted here, and never run as Python."""

import ast
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from formulaic import transforms

from ergodica.errors import ModelError

ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "cos": np.cos,
    "exp": np.exp,
    "floor": np.floor,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "sin": np.sin,
    "sqrt": np.sqrt,
}
# These learn something from the rows, such as a mean or knots, and keep it in their `_state`.
STATEFUL: dict[str, Callable[..., Any]] = {
    "bs": transforms.basis_spline,
    "center": transforms.center,
    "poly": transforms.poly,
    "scale": transforms.scale,
}
FUNCTIONS = ("C", "I", *sorted(ELEMENTWISE | STATEFUL))

ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
}
COMPARISONS: dict[type, np.ufunc] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_MAX_NODES = 600  # About 150 columns added up, and well within Python's limit on recursion.
_SYNTAX = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Call, ast.keyword, ast.Name, ast.Load),
    *ARITHMETIC,
    *COMPARISONS,
)

# Operators and constants as R writes them, with R's precedence.
_SPELLINGS = {"^": "**", "&": " and ", "|": " or ", "!": " not ", "~": " not "}
_SPELLINGS |= {"TRUE": "True", "FALSE": "False", "np.pi": repr(np.pi)}
_SPELLINGS |= {word: word for word in ("and", "or", "not", "True", "False", "!=")}
_WORD = re.compile(
    r"""
    (?P<text>"[^"]*"|'[^']*')
    | `(?P<quoted>[^`]*)`
    | (?P<name>(?<![\w.])[^\W\d][\w.]*) (?P<use>\s*(\(|=(?!=)))?
    | != | [&|!~^]
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Variable:
    """What stands between a formula's operators: `x`, `log(x)`, `C(month)`, `I(y > 15)`."""

    tree: ast.expr

    @classmethod
    def column(cls, name: str) -> "Variable":
        return cls(ast.Name(name))

    @classmethod
    def parse(cls, source: str) -> "Variable":
        tree = _parse(source)
        nodes = list(ast.walk(tree))
        if len(nodes) > _MAX_NODES:
            raise ModelError(f"`{source[:40]}…` is too long. Make it a column of the table.")
        for node in nodes:
            _vet(node, source)
        return cls(tree)

    @property
    def text(self) -> str:
        return ast.unparse(self.tree)

    @property
    def columns(self) -> list[str]:
        return [node.id for node in _operands(self.tree)]


def function_of(node: ast.AST) -> str | None:
    """The name of the function that this node calls, if it calls one."""
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


def _parse(source: str) -> ast.expr:
    """Column names are set aside while Python parses, so that any text can be one."""
    columns: dict[str, str] = {}

    def respell(word: re.Match[str]) -> str:
        if word["text"]:
            return repr(word[0][1:-1])
        if word["use"]:
            return word[0].removeprefix("np.")
        if word[0] in _SPELLINGS:
            return _SPELLINGS[word[0]]
        placeholder = f"_{len(columns)}"
        columns[placeholder] = word["name"] or word["quoted"]
        return placeholder

    try:
        tree = ast.parse(_WORD.sub(respell, source).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError) as error:
        raise _refusal(source, "is not an expression") from error
    for node in _operands(tree):
        node.id = columns.get(node.id, node.id)
    return tree


def _operands(tree: ast.expr) -> Iterator[ast.Name]:
    functions = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in functions)


def _vet(node: ast.AST, source: str) -> None:
    if isinstance(node, ast.Call):
        _vet_call(node, source)
    elif isinstance(node, ast.Constant) and _is_plain(node.value):
        return
    elif not isinstance(node, _SYNTAX):
        raise _refusal(source, "uses syntax that formulas do not have")


def _is_plain(value: object) -> bool:
    return isinstance(value, str) or (
        isinstance(value, int | float) and value <= sys.float_info.max
    )


def _vet_call(call: ast.Call, source: str) -> None:
    name = function_of(call)
    if name not in FUNCTIONS:
        raise _refusal(source, "calls an unknown function")
    options = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
    if not call.args or (options and name not in STATEFUL):
        raise ModelError(f"In `{source}`, {name}() takes one column or expression.")
    if not all(isinstance(option, ast.Constant) for option in options):
        raise ModelError(f"In `{source}`, the options of {name}() must be plain numbers.")


def _refusal(source: str, fault: str) -> ModelError:
    return ModelError(
        f"`{source}` {fault}. A term may use arithmetic, comparisons and the functions "
        f"{', '.join(FUNCTIONS)}. Put backticks around a column's name if it has spaces or signs."
    )
