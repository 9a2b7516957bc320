"""The parts of a formula: response, trials, weights, fixed terms, offsets, groups and smooths."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Token

from ergodica.errors import ModelError, SettingError
from ergodica.formula.additions import additions, refuse_foreign_response
from ergodica.formula.algebra import Sum, is_dot, variable_of
from ergodica.formula.expressions import Variable
from ergodica.formula.semicolons import split_formulas
from ergodica.formula.smooth_calls import SmoothCall, each_once
from ergodica.formula.state import VERSION

MAX_LENGTH = 100_000
MAX_GROUP_TERMS = 30

_EXAMPLE = "Write it as in `y ~ x + log(z) + C(month) + (1|g)`."
_PROPORTIONS = ("p", "prop", "proportion")
_QUOTED = re.compile(r"""(`[^`]*`)|("[^"]*"|'[^']*')|\b(?:base|splines|stats|survival)::""")
# To Unicode's noncharacters, which are set aside for such use.
_HIDE = {ord(sign): 0xFDD0 + i for i, sign in enumerate("()[]{}`\\")}
_SHOW = {hidden: sign for sign, hidden in _HIDE.items()}


@dataclass(frozen=True)
class GroupCall:
    """A group term as it is written: `(effects | by)`, or with `||` if not `correlated`."""

    effects: Sum
    by: tuple[Variable, ...]
    correlated: bool


@dataclass(frozen=True)
class Summands:
    """The right side of one parameter's formula."""

    fixed: Sum
    offsets: tuple[Variable, ...]
    groups: tuple[GroupCall, ...]
    smooths: tuple[SmoothCall, ...]

    @classmethod
    def read(
        cls, text: str, tokens: list[Token], version: int, columns: Sequence[str], taken: list[str]
    ) -> "Summands":
        """Parse a right side.

        A `.` stands for the `columns` that are not `taken` or otherwise used.
        """
        plain, offsets, groups, smooths = _summands(text, tokens, version)
        taken = taken + _columns([*offsets, *(by for group in groups for by in group.by)])
        fixed = Sum.parse(text, plain or [Token("1", kind="value")], version, columns, taken)
        if version > 1:  # A term counts once, however often it is written.
            offsets = list({offset.text: offset for offset in offsets}.values())
        return Summands(fixed, (*offsets,), (*groups,), each_once(smooths))

    @property
    def variables(self) -> list[Variable]:
        groups = [v for g in self.groups for v in (*g.effects.variables.values(), *g.by)]
        smooths = [variable for smooth in self.smooths for variable in smooth.predictors]
        return [*self.fixed.variables.values(), *smooths, *self.offsets, *groups]


@dataclass(frozen=True)
class Formula(Summands):
    """A parsed formula. Its own summands are the mean's.

    Attributes:
        text: the formula as written.
        takes_rest: whether it has a `.`, for every column that has no other role.
        repeats_response: whether the response also stood as a term, which is left out.
        others: the right sides of the formulas after semicolons, by parameter.
        added: the arguments of cens(), trunc() and se(): "cens", "y2", "lb", "ub", "se" and
            "sigma".
    """

    text: str
    response: Variable
    trials: Variable | None
    weights: Variable | None
    takes_rest: bool
    repeats_response: bool
    others: dict[str, Summands] = field(default_factory=dict)
    added: dict[str, Variable] = field(default_factory=dict)

    @classmethod
    def parse(
        cls,
        text: str,
        columns: Sequence[str] = (),
        weights: str | None = None,
        version: int = VERSION,
    ) -> "Formula":
        """Parse the text.

        `columns` are the table's, which `.` stands for, and `weights` names one.
        """
        if not isinstance(text, str):
            raise ModelError(f"The formula comes first, and is a string. {_EXAMPLE}")
        if len(text) > MAX_LENGTH:
            raise ModelError(
                f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Write `.` "
                "for all the other columns."
            )
        try:
            return cls._parse(text, columns, weights, version)
        except (FormulaicError, SyntaxError, StopIteration, TypeError, RecursionError) as error:
            raise ModelError(
                f"Cannot read the formula `{_brief(text)}`. Check its brackets, and that a `+` "
                "stands between terms. Put backticks around a name with spaces or signs. "
                + _EXAMPLE
            ) from error

    @classmethod
    def _parse(
        cls, text: str, columns: Sequence[str], weights: str | None, version: int
    ) -> "Formula":
        shown, (first, rest) = _brief(text), split_formulas(text)
        left, right = _sides(shown, list(_tokens(first)))
        roles, rights = (
            _roles(shown, left, weights),
            [right, *map(list, map(_tokens, rest.values()))],
        )
        taken = _columns(roles.values())
        mean, *others = (Summands.read(shown, own, version, columns, taken) for own in rights)
        fixed = mean.fixed.without(roles["response"])
        return cls(
            **vars(replace(mean, fixed=fixed)),
            text=text,
            response=roles.pop("response"),
            trials=roles.pop("trials", None),
            weights=roles.pop("weights", None),
            added=roles,
            takes_rest=any(is_dot(token) for own in rights for token in own),
            repeats_response=fixed.terms != mean.fixed.terms,
            others=dict(zip(rest, others, strict=True)),
        )

    def without_groups(self) -> "Formula":
        others = {name: replace(side, groups=()) for name, side in self.others.items()}
        return replace(self, groups=(), others=others)

    @property
    def sides(self) -> list[Summands]:
        return [self, *self.others.values()]

    @property
    def columns(self) -> list[str]:
        """The columns that it uses, each once."""
        return _columns([*self._needed, self.added.get("y2")])

    @property
    def optional_columns(self) -> list[str]:
        """The columns used only for the ends of censored intervals, which other rows may lack."""
        return self.columns[len(_columns(self._needed)) :]

    @property
    def _needed(self) -> list[Variable | None]:
        added = [variable for role, variable in self.added.items() if role != "y2"]
        return [self.response, self.trials, self.weights, *added, *self.predictors]

    @property
    def predictors(self) -> list[Variable]:
        """The variables on the right sides."""
        return [variable for side in self.sides for variable in side.variables]

    @property
    def planned_trials(self) -> Variable | None:
        """The trials, or None if they are counted from the response, as in `cbind`."""
        counted = self.trials and {*self.trials.columns} & {*self.response.columns}
        return None if counted else self.trials

    @property
    def predictor_columns(self) -> list[str]:
        known = map(self.added.get, ["lb", "ub", "se"])
        return _columns([*self.predictors, self.planned_trials, *known])


def _columns(variables: Iterable[Variable | None]) -> list[str]:
    return list(dict.fromkeys(name for v in variables if v for name in v.columns))


def _brief(text: str) -> str:
    return text if len(text) <= 200 else f"{text[:200]}…"


def _tokens(text: str) -> Iterator[Token]:
    """The formula's tokens, with each sign apart. formulaic would join some, as in `~-` and `|-`.

    It also counts the brackets in a quoted label, such as "(0, 5]", so those are hidden from it.
    R's names of packages, as in `splines::ns`, are dropped.
    """
    for token in tokenize(_QUOTED.sub(lambda x: x[1] or (x[2] or "").translate(_HIDE), text)):
        if token.kind is not Token.Kind.OPERATOR:
            yield Token(token.token.translate(_SHOW), kind=token.kind)
            continue
        if token.token == "in":
            yield Token("%in%", kind="operator")
            continue
        signs = token.token
        while signs:
            length = 2 if signs[:2] in ("**", "||") else 1
            yield Token(signs[:length], kind="operator")
            signs = signs[length:]


def _sign(token: Token) -> str:
    """The token's text if it is an operator or a bracket, and otherwise ""."""
    return token.token if token.kind in (Token.Kind.OPERATOR, Token.Kind.CONTEXT) else ""


def _function(token: Token) -> str | None:
    return token.token.partition("(")[0] if token.kind is Token.Kind.PYTHON else None


def _sides(text: str, tokens: list[Token]) -> tuple[list[Token], list[Token]]:
    signs = [_sign(token) for token in tokens]
    if signs.count("~") != 1:
        advice = _EXAMPLE + " Another parameter's formula follows a `;`." * ("~" in signs)
        raise ModelError(f"`{text}` needs one `~`, after the response. {advice}")
    return tokens[: signs.index("~")], tokens[signs.index("~") + 1 :]


def _roles(text: str, tokens: list[Token], weights: str | None) -> dict[str, Variable]:
    """The variables by role, from a left side such as `y | trials(n)` or `cbind(y, n - y)`."""
    roles = _response(tokens[0]) if tokens else {}
    if not (roles and roles["response"].columns) or [*map(_sign, tokens[1:2])] not in ([], ["|"]):
        raise ModelError(
            f"`{text}` needs one response before the `~`. Put arithmetic or a comparison inside "
            "I(), as in `I(y > 15) ~ x`, and backticks around a name with spaces or signs."
        )
    if len(tokens) % 2 == 0 or any(_sign(token) not in ("+", "|") for token in tokens[1::2]):
        raise SyntaxError(text)
    roles = additions(text, [token.token for token in tokens[2::2]], roles)
    if weights is not None:
        if not isinstance(weights, str) or "weights" in roles:
            raise SettingError(
                'Weights are a column of the table, named once: by weights="w", '
                "or as in `y | weights(w) ~ x`."
            )
        roles["weights"] = Variable.column(weights)
    return roles


def _response(token: Token) -> dict[str, Variable]:
    if _function(token) in (*_PROPORTIONS, "cbind"):
        successes, other = Variable.arguments(token.token, 2)
        if _function(token) == "cbind":
            other = Variable(ast.BinOp(successes.tree, ast.Add(), other.tree))
        return {"response": successes, "trials": other}
    if _function(token):
        refuse_foreign_response(token.token)
    variable = variable_of(token)
    return {"response": variable} if variable else {}


def _summands(
    text: str, tokens: list[Token], version: int
) -> tuple[list[Token], list[Variable], list[GroupCall], list[SmoothCall]]:
    """The right side in four parts: the fixed terms' tokens, offsets, group terms and smooths."""
    plain: list[Token] = []
    offsets: list[Variable] = []
    groups: list[GroupCall] = []
    smooths: list[SmoothCall] = []
    for piece in _split(tokens, ("+", "-")):
        body = piece[1:] if piece and _sign(piece[0]) == "+" else piece
        signs = [_sign(token) for token in body]
        if len(body) == 1 and _function(body[0]) == "offset":
            offsets += Variable.arguments(body[0].token, 1)
        elif len(body) == 1 and _function(body[0]) == "s":
            smooths.append(SmoothCall.parse(body[0].token))
        elif _is_bracketed_sum(body):
            inner, more_offsets, more_groups, more_smooths = _summands(text, body[1:-1], version)
            plain += [*piece[: -len(body)], body[0], *inner, body[-1]] if inner else []
            offsets, groups = offsets + more_offsets, groups + more_groups
            smooths += more_smooths
        elif {"|", "||"} & {*signs}:
            groups += _varying(text, body, version)
        else:
            plain += piece
        if len(groups) > MAX_GROUP_TERMS:
            raise ModelError(f"`{text}` has more than {MAX_GROUP_TERMS} group terms. Drop some.")
    if not tokens:
        raise SyntaxError(text)
    return plain, offsets, groups, smooths


def _is_bracketed_sum(tokens: list[Token]) -> bool:
    """Whether one pair of brackets holds them all, and it is not that of a group term."""
    depths = accumulate({"(": 1, ")": -1}.get(_sign(token), 0) for token in tokens[:-1])
    is_enclosed = len(tokens) > 2 and all(depths) and _sign(tokens[-1]) == ")"
    return is_enclosed and len(_split(tokens[1:-1], ("|", "||"))) == 1


def _split(tokens: list[Token], signs: tuple[str, ...]) -> list[list[Token]]:
    """Cut before each of `signs` that is outside all brackets."""
    pieces: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        if depth == 0 and _sign(token) in signs:
            pieces.append([])
        depth += {"(": 1, ")": -1}.get(_sign(token), 0)
        pieces[-1].append(token)
    return pieces


def _varying(text: str, tokens: list[Token], version: int) -> list[GroupCall]:
    """The group terms in one pair of brackets. `(1|a/b)` gives `(1|a)` and `(1|a:b)`."""
    sides = _split(tokens[1:-1], ("|", "||"))
    if (_sign(tokens[0]), _sign(tokens[-1]), len(sides)) == ("(", ")", 2):
        effects, (bar, *by) = sides
        if effects and by and not any(map(is_dot, tokens)):
            terms = Sum.parse(text, effects, version)
            if crossings := Sum.parse(text, by, version).crossings():
                return [GroupCall(terms, crossing, bar.token == "|") for crossing in crossings]
    if len(sides) == 3 and len(sides[1]) == 2 and sides[0] and sides[2][1:]:
        raise ModelError(
            f"`{text}` has a second `|`, which is not in a group term here. Nothing stands for "
            "brms's (1|p|g): effects in different terms are independent. Write (1|g) in each."
        )
    raise ModelError(
        f"`{text}` has a `|` that is not in a group term. Add each in brackets of its own, as in "
        "`y ~ x + (1|g) + (1 + x|h)`."
    )
