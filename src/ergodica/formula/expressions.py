"""The arithmetic inside a formula's terms. It is interpreted here, and never run as Python."""

import ast
import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ergodica.errors import ModelError
from ergodica.formula import foreign
from ergodica.formula.functions import SIGNATURES
from ergodica.formula.transforms import STATEFUL

FUNCTIONS = tuple(sorted(["C", "cut", "relevel", *SIGNATURES, *STATEFUL]))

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
    "cens": "y | cens(c) ~ x",
    "se": "y | se(s) ~ x",
    "s": "y ~ g + s(x) + s(z, by=g)",
}
_MAX_NODES = 600  # About 150 columns added up, and well within Python's limit on recursion.
_SYNTAX = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Name, ast.Load),
    *ARITHMETIC,
    *COMPARISONS,
)

# Operators and constants as R writes them, with R's precedence. `~` marks a `_Percents` operator.
_SPELLINGS = {"^": "**", "&": " and ", "|": " or ", "!": " not ", "~": " not "}
_SPELLINGS |= {"%%": " % ~", "%/%": " // ~", "%in%": " @ ~"}
_SPELLINGS |= {"TRUE": "True", "FALSE": "False", "np.pi": repr(np.pi)}
_SPELLINGS |= {word: word for word in ("and", "or", "not", "True", "False", "!=")}
_SYNONYMS = dict.fromkeys(["factor", "ordered", "as.factor", "as.ordered", "as.character"], "C")
_SYNONYMS |= {"as.double": "as_numeric", "as.integer": "trunc", "ceiling": "ceil"}
_IN_OPTIONS = {"T": True, "F": False, "Inf": np.inf}  # Elsewhere these are columns.
_WORD = re.compile(
    r"""
    (?P<text>"[^"]*"|'[^']*')
    | `(?P<quoted>[^`]*)`
    | (?P<name>(?<![\w.])[^\W\d][\w.]*) (?P<use>\s*(\(|=(?!=)))?
    | (?<![\w.]) (?P<start>-?\d{1,9}) \s*:\s* (?P<stop>-?\d{1,9})
    | != | %% | %/% | %in% | [&|!~^]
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
    def of(cls, argument: ast.expr, source: str) -> "Variable":
        """The variable for one argument of the `parsed_call` of `source`."""
        return cls(_vetted(argument, source))

    @classmethod
    def arguments(cls, source: str, count: int) -> list["Variable"]:
        """The `count` arguments of a call such as `offset(log(t))` or `cbind(a, b)`."""
        call = parsed_call(source)
        if call.keywords or len(call.args) != count:
            wanted = "one column or expression" if count == 1 else "two columns or expressions"
            raise ModelError(f"`{source}` needs {wanted} in its brackets.")
        return [cls.of(argument, source) for argument in call.args]

    @classmethod
    def all_arguments(cls, source: str) -> tuple[list["Variable"], dict[str, "Variable"]]:
        """A call's arguments by position, and those by keyword."""
        call = parsed_call(source)
        named = {str(keyword.arg): cls.of(keyword.value, source) for keyword in call.keywords}
        return [cls.of(argument, source) for argument in call.args], named

    @property
    def text(self) -> str:
        return ast.unparse(self.tree)

    @property
    def name(self) -> str:
        """Its name in the parameters' names: `month` for `C(month)`."""
        node = self.tree
        while isinstance(node, ast.Call) and function_of(node) in ("C", "relevel"):
            node = node.args[0]
        return ast.unparse(node)

    @property
    def columns(self) -> list[str]:
        return [node.id for node in _walk(self.tree) if isinstance(node, ast.Name)]


def parsed_call(source: str) -> ast.Call:
    """The tree of a call such as `s(x)` or `cens(c)`. Its arguments are not yet checked."""
    if not isinstance(call := _parse(source), ast.Call):
        raise _refusal(source, "is not a call")
    return call


def as_numeric(node: ast.expr) -> ast.expr:
    """The expression `as.numeric(node)`, in which times count as days."""
    return ast.Call(ast.Name("as_numeric"), [node], [])


def function_of(node: ast.AST) -> str | None:
    """The name of the function that this node calls, if it calls one."""
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


def options_of(call: ast.Call) -> tuple[list[Any], dict[str, Any]]:
    """The values of the arguments after the first."""
    keywords = {str(keyword.arg): literal(keyword.value) for keyword in call.keywords}
    return [literal(option) for option in call.args[1:]], keywords


def operands_of(call: ast.Call) -> list[ast.expr]:
    """The arguments that have a value in each row, in the order of the function's parameters."""
    if (signature := SIGNATURES.get(function_of(call) or "")) is None:
        return call.args[:1]
    return list(signature.bind(*call.args, **{str(x.arg): x.value for x in call.keywords}).args)


def literal(node: ast.expr) -> Any:
    """A number, a label, or a list of them as Python or R writes one."""
    match node:
        case ast.Constant(value) if _is_plain(value):
            return value
        case ast.Name(name) if name in _IN_OPTIONS:
            return _IN_OPTIONS[name]
        case ast.UnaryOp(ast.USub(), operand) if isinstance(size := literal(operand), int | float):
            return -size
        case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items, []):
            return [value for item in items for value in listed_by(item)]
    raise ValueError(ast.unparse(node))


def listed_by(node: ast.expr) -> list[Any]:
    return value if isinstance(value := literal(node), list) else [value]


def _parse(source: str) -> ast.expr:
    """The tree of an expression in R's or Python's spelling.

    Column names are set aside while Python parses, so that any text can be one.
    """
    columns: dict[str, str] = {}

    def respell(word: re.Match[str]) -> str:
        if word["text"]:
            return repr(word[0][1:-1])
        if word["use"]:
            name = word["name"].removeprefix("np.")
            name = _SYNONYMS.get(name, name) if word["use"].endswith("(") else name
            return name.replace(".", "_") + word["use"]
        if word["start"]:
            start, stop = int(word["start"]), int(word["stop"])
            step = 1 if start <= stop else -1
            return str(list(range(start, stop + step, step)[:_MAX_NODES]))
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
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = columns.get(node.id, node.id)
    return _Angles().visit(_Percents().visit(tree))


class _Percents(ast.NodeTransformer):
    """R's `%%`, `%/%` and `%in%` bind tighter than `*` and `/`, as no operator of Python's does."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.BinOp(left, sign, ast.UnaryOp(ast.Invert(), right)):
                is_bare = left.col_offset == node.col_offset  # not in brackets
                if is_bare and isinstance(left, ast.BinOp) and type(left.op) in (ast.Mult, ast.Div):
                    left.right = self._applied(left.right, sign, right)
                    return left
                return ast.copy_location(self._applied(left, sign, right), node)
        return node

    @staticmethod
    def _applied(left: ast.expr, sign: ast.operator, right: ast.expr) -> ast.expr:
        is_in = isinstance(sign, ast.MatMult)
        return ast.Compare(left, [ast.In()], [right]) if is_in else ast.BinOp(left, sign, right)


class _Angles(ast.NodeTransformer):
    """`pi` is the number where it multiplies or divides an angle, and elsewhere a column."""

    def visit_Call(self, call: ast.Call) -> ast.expr:
        for node in ast.walk(call) if function_of(call) in ("sin", "cos", "tan") else ():
            if isinstance(node, ast.BinOp) and type(node.op) in (ast.Mult, ast.Div):
                node.left, node.right = self._number(node.left), self._number(node.right)
        self.generic_visit(call)
        return call

    @staticmethod
    def _number(node: ast.expr) -> ast.expr:
        return ast.Constant(np.pi) if isinstance(node, ast.Name) and node.id == "pi" else node


def _walk(tree: ast.expr) -> Iterator[ast.AST]:
    """The nodes breadth first, without options and listed values.

    A node is yielded before its children are looked at, so that it can be checked first.
    """
    pending = deque[ast.AST]([tree])
    while pending:
        yield (node := pending.popleft())
        match node:
            case ast.Call():
                pending += operands_of(node)
            case ast.Compare(left, [ast.In()]):
                pending.append(left)
            case _:
                pending += ast.iter_child_nodes(node)


def _vetted(tree: ast.expr, source: str) -> ast.expr:
    """The tree, once it is known to hold only the syntax and functions that formulas allow."""
    for node in _walk(tree):
        match node:
            case ast.Call():
                _vet_call(node, source)
            case ast.Compare(_, [ast.In()], [values]):
                _vet_literals([values], f"In `{source}`, what follows %in%")
            case ast.Constant(value) if _is_plain(value):
                pass
            case _ if not isinstance(node, _SYNTAX):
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
    if name in foreign.FUNCTIONS:
        raise ModelError(f"`{source}` cannot be fitted as written. {foreign.FUNCTIONS[name]}")
    if name not in FUNCTIONS:
        raise _refusal(source, "calls an unknown function")
    if name in SIGNATURES:
        try:
            operands_of(call)
        except TypeError as error:
            usage = f"{name}({', '.join(SIGNATURES[name].parameters)})"
            raise ModelError(f"In `{source}`, write {name}() as in {usage}.") from error
    elif not call.args:
        raise ModelError(f"In `{source}`, {name}() takes a column or an expression first.")
    else:
        options = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
        example = ', as in levels=["b", "a"] for the baseline b' * (name == "C")
        _vet_literals(options, f"In `{source}`, the options of {name}()", example)


def _vet_literals(nodes: list[ast.expr], subject: str, example: str = "") -> None:
    try:
        for node in nodes:
            literal(node)
    except ValueError as error:
        raise ModelError(
            f"{subject} must be plain numbers, quoted labels, or lists of them{example}."
        ) from error


def _refusal(source: str, fault: str) -> ModelError:
    return ModelError(
        f"`{source}` {fault}. A term may use arithmetic, comparisons and the functions "
        f"{', '.join(FUNCTIONS)}. Put backticks around a column's name if it has spaces or signs."
    )


def as_typed(name: str) -> str:
    """A column's name as a formula needs it, for advice. An expression is left alone."""
    is_call = name.endswith(")") and name.partition("(")[0] in FUNCTIONS
    return name if is_call or re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"
