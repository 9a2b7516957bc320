"""What follows the response's bar, as in `y | cens(c) + trunc(lb=0) + weights(w) ~ x`."""

import ast
from collections.abc import Callable, Iterable
from inspect import signature

from ergodica.errors import ModelError
from ergodica.formula.expressions import Variable

# Each term's arguments as brms takes them, and the roles that they fill.
_TERMS: dict[str, tuple[Callable[..., None], dict[str, str], str]] = {
    "trials": (lambda x: None, {"x": "trials"}, "trials(n)"),
    "weights": (lambda x: None, {"x": "weights"}, "weights(w)"),
    "cens": (lambda x, y2=None: None, {"x": "cens", "y2": "y2"}, "cens(c) or cens(c, y2)"),
    "trunc": (lambda lb=None, ub=None: None, {"lb": "lb", "ub": "ub"}, "trunc(lb=0, ub=100)"),
    "se": (lambda x, sigma=None: None, {"x": "se", "sigma": "sigma"}, "se(s) or se(s, sigma=TRUE)"),
}
_LACKING = {
    "mi": "Missing responses are not imputed: their rows are dropped, which leaves the posterior "
    "as it is. For a known error in the response, write se(s, sigma=TRUE).",
    "rate": "For an exposure t, add offset(log(t)) to the right side.",
    "subset": "Choose the rows of the table beforehand, or give the others weights(w) of 0.",
    "thres": "There is a cutpoint between each two levels. To declare them, write C(y, levels=…).",
    "cat": "The levels are those in the column. To declare them, write C(y, levels=…).",
    "offset": "It belongs on the right side, as in `y ~ x + offset(log(t))`.",
    **dict.fromkeys(
        ["dec", "index", "bhaz", "vreal", "vint"], "No family here needs it, so leave it out."
    ),
}
_RESPONSES = {
    "Surv": "Write Surv(time, event) as `time | cens(event == 0)`, since cens marks the censored "
    "rows, and Surv(entry, exit, event) as `exit | cens(event == 0) + trunc(lb=entry)`. The "
    "families for times are weibull, lognormal, gamma and exponential.",
    "censored": "Write censored(y, c) as `y | cens(c)`, which takes the same labels.",
    "truncated": "Write truncated(y, lb=a, ub=b) as `y | trunc(lb=a, ub=b)`.",
    "weighted": "Write weighted(y, w) as `y | weights(w)`.",
    "mvbind": "A model has one response. Fit each on its own.",
}


def additions(text: str, calls: Iterable[str], roles: dict[str, Variable]) -> dict[str, Variable]:
    """The variables in `roles` and in these calls, by role. `text` is the formula, for messages."""
    roles, seen = dict(roles), {*roles}
    for source in calls:
        name = source.partition("(")[0].strip().removeprefix("resp_")
        if name in _LACKING:
            raise ModelError(f"`{text}` has `{source}`, but there is no {name}(). {_LACKING[name]}")
        if name not in _TERMS or name in seen or "(" not in source:
            raise ModelError(
                f"`{text}` has `{source}` after the response's `|`, where trials(n), weights(w), "
                "cens(c), trunc(lb=, ub=) and se(s) may each stand once."
            )
        seen.add(name)
        roles |= _arguments(name, source)
    return roles


def refuse_foreign_response(source: str) -> None:
    if advice := _RESPONSES.get(source.partition("(")[0].strip()):
        raise ModelError(f"`{source}` is not a response here. {advice}")


def _arguments(name: str, source: str) -> dict[str, Variable]:
    """One call's arguments by role. An infinite bound is left out, and so is `sigma=FALSE`."""
    function, roles, usage = _TERMS[name]
    mistake = ModelError(f"Write `{source}` as {usage}.")
    ordered, named = Variable.all_arguments(source)
    try:
        given = signature(function).bind(*ordered, **named).arguments
    except TypeError as error:
        raise mistake from error
    if not given or ("sigma" in given and given["sigma"].text not in ("True", "False", "T", "F")):
        raise mistake
    if "sigma" in given and given.pop("sigma").text.startswith("T"):
        given["sigma"] = Variable(ast.Constant(True))
    unbounded = {("lb", "-Inf"), ("lb", "-inf"), ("ub", "Inf"), ("ub", "inf")}
    return {roles[key]: x for key, x in given.items() if (key, x.text) not in unbounded}
