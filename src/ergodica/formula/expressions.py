"""The arithmetic inside a formula's terms. It is interpreted here, and never run as Python."""

import ast
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ergodica.errors import ModelError
from ergodica.formula.transforms import STATEFUL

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
_ROLES = {
    "offset": "y ~ x + offset(log(t))",
    "weights": "y | weights(w) ~ x",
    "trials": "y | trials(n) ~ x",
}
_MAX_NODES = 600  # About 150 columns added up, and well within Python's limit on recursion.
_SYNTAX = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Name, ast.Load),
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
        return cls(_vetted(_parse(source), source))

    @classmethod
    def arguments(cls, source: str, count: int) -> list["Variable"]:
        """Those of a call that marks a role, such as `offset(log(t))` or `cbind(a, b)`."""
        call = _parse(source)
        if not isinstance(call, ast.Call) or call.keywords or len(call.args) != count:
            wanted = "one column or expression" if count == 1 else "two columns or expressions"
            raise ModelError(f"`{source}` needs {wanted} in its brackets.")
        return [cls(_vetted(argument, source)) for argument in call.args]

    @property
    def text(self) -> str:
        return ast.unparse(self.tree)

    @property
    def name(self) -> str:
        """What parameters call it: `C(month)` is `month`."""
        is_factor = isinstance(self.tree, ast.Call) and function_of(self.tree) == "C"
        return ast.unparse(self.tree.args[0]) if is_factor else self.text  # type: ignore[attr-defined]

    @property
    def columns(self) -> list[str]:
        return [node.id for node in _operands(self.tree)]


def function_of(node: ast.AST) -> str | None:
    """The name of the function that this node calls, if it calls one."""
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


def options_of(call: ast.Call) -> tuple[list[Any], dict[str, Any]]:
    """The values of the arguments after the first."""
    keywords = {str(keyword.arg): _literal(keyword.value) for keyword in call.keywords}
    return [_literal(option) for option in call.args[1:]], keywords


def _literal(node: ast.expr) -> Any:
    """A number, a label, or a list of them as Python or R writes one."""
    match node:
        case ast.Constant(value) if _is_plain(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)) if _is_plain(value):
            return -value
        case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items, []):
            return [_literal(item) for item in items]
    raise ValueError(ast.unparse(node))


def _parse(source: str) -> ast.expr:
    """Column names are set aside while Python parses, so that any text can be one."""
    columns: dict[str, str] = {}

    def respell(word: re.Match[str]) -> str:
        if word["text"]:
            return repr(word[0][1:-1])
        if word["use"]:
            return re.sub(r"^(as\.)?factor(?=\s*\()", "C", word[0].removeprefix("np."))
        if word[0] in _SPELLINGS:
            return _SPELLINGS[word[0]]
        placeholder = f"_{len(columns)}"
        columns[placeholder] = word["name"] or word["quoted"]
        return placeholder

    try:
        tree = ast.parse(_WORD.sub(respell, source).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise _refusal(source, "is not an expression") from error
    if sum(1 for _ in ast.walk(tree)) > _MAX_NODES:
        raise ModelError(f"`{source[:40]}…` is too long. Make it a column of the table.")
    for node in _operands(tree):
        node.id = columns.get(node.id, node.id)
    return tree


def _operands(tree: ast.expr) -> Iterator[ast.Name]:
    functions = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in functions)


def _vetted(tree: ast.expr, source: str) -> ast.expr:
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Call):
            _vet_call(node, source)
            pending.append(node.args[0])
        elif isinstance(node, _SYNTAX):
            pending.extend(ast.iter_child_nodes(node))
        elif not (isinstance(node, ast.Constant) and _is_plain(node.value)):
            raise _refusal(source, "uses syntax that formulas do not have")
    return tree


def _is_plain(value: object) -> bool:
    return isinstance(value, str) or (
        isinstance(value, int | float) and value <= sys.float_info.max
    )


def _vet_call(call: ast.Call, source: str) -> None:
    name = function_of(call)
    if name in _ROLES:
        raise ModelError(f"`{source}` is out of place. Write it as in `{_ROLES[name]}`.")
    if name not in FUNCTIONS:
        raise _refusal(source, "calls an unknown function")
    try:
        options, keywords = options_of(call)
    except ValueError as error:
        example = ', as in levels=["b", "a"] for the baseline b' * (name == "C")
        raise ModelError(
            f"In `{source}`, the options of {name}() must be plain numbers, quoted labels, or "
            f"lists of them{example}."
        ) from error
    if name == "C" and call.args:
        if (
            options
            or keywords.keys() - {"levels"}
            or not isinstance(keywords.get("levels", []), list)
        ):
            raise ModelError(f'In `{source}`, C() takes a column, and perhaps levels=["b", "a"].')
    elif not call.args or ((options or keywords) and name not in STATEFUL):
        raise ModelError(f"In `{source}`, {name}() takes one column or expression.")


def _refusal(source: str, fault: str) -> ModelError:
    return ModelError(
        f"`{source}` {fault}. A term may use arithmetic, comparisons and the functions "
        f"{', '.join(FUNCTIONS)}. Put backticks around a column's name if it has spaces or signs."
    )


def as_typed(name: str) -> str:
    """A column's name as a formula needs it, for advice. An expression is left alone."""
    is_call = name.endswith(")") and name.partition("(")[0] in FUNCTIONS
    return name if is_call or re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"
