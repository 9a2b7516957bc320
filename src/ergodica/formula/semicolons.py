"""Formulas for a family's other parameters, which follow the response's after semicolons."""

import re
from collections.abc import Iterable

from ergodica.errors import ModelError
from ergodica.families.catalogue import FAMILIES
from ergodica.families.family import Family

_EXAMPLE = "`y ~ x; sigma ~ z`"
_PARAMETERS = {name for family in FAMILIES.values() for name in family.parameters}
_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")
_OF_A_PARAMETER = re.compile(r"\s*`?([\w.]+)`?\s*~([^~]*)")
_WRAPPER = re.compile(r"(?:brms::)?(?:bf|brmsformula|lf|list)\((.*)\)", re.DOTALL)
_NON_LINEAR = re.compile(r",\s*nl\s*=\s*T|\bnlf\(.*~", re.IGNORECASE | re.DOTALL)
_ARGUMENT = re.compile(r"(zi|disp)formula\s*=\s*")


def split_formulas(text: str) -> tuple[str, dict[str, str]]:
    """The response's formula, and the right side of each other formula by its parameter."""
    _refuse_other_spellings(text)
    first, *rest = _cut(text, ";")
    others: dict[str, str] = {}
    for part in filter(None, rest):
        if not (match := _OF_A_PARAMETER.fullmatch(_masked(part, keeping="`"))):
            raise ModelError(f"Cannot read `{part[:200]}` after a `;`. {_advice(part)}")
        if match[1] in others:
            raise ModelError(
                f"`{match[1]}` has two formulas. Give it one, with the terms of both joined by `+`."
            )
        others[match[1]] = part[match.start(2) :]
    if first.partition("~")[0].strip() in _PARAMETERS and others.keys() - _PARAMETERS:
        raise ModelError(f"The response's formula comes first, as in {_EXAMPLE}.")
    return first, others


def require_parameters(names: Iterable[str], family: Family) -> None:
    """Refuse a formula for anything but one of the family's other parameters."""
    for name in names:
        if name not in family.parameters:
            own = " and ".join(f"`{one}`" for one in family.parameters)
            has = f"Beside its mean, it has {own}." if own else "It has only its mean."
            raise ModelError(
                f"The family {family.name} has no parameter `{name}` to give a formula. {has}"
                + _instead(name, family)
            )


def _instead(name: str, family: Family) -> str:
    having = [other.name for other in FAMILIES.values() if name in other.parameters]
    if name in ("mu", "mean"):
        return " The formula for the mean is the first, with the response on its left."
    if name in ("nu", "df"):
        return " The degrees of freedom of the family student are a constant: set df."
    if name in FAMILIES[family.name].parameters:
        return " Known errors replace it, unless you write se(s, sigma=TRUE)."
    if family.dispersion and name.lower() in ("sigma", "phi", "shape", "sd", "disp", "theta"):
        return f" Write `{family.dispersion} ~` in its place."
    if family.chance and name in ("zi", "hu"):
        return f" Write `{family.chance} ~` in its place."
    if having:
        related = [other for other in having if other.endswith(f"_{family.name}")] or having
        return f" For `{name}`, choose the family {' or '.join(related)}."
    return f" If `{name}` is a second response, fit it on its own."


def _advice(part: str) -> str:
    if fixed := re.fullmatch(r"(sigma|phi|shape)\s*=\s*([\w.]+)", part):
        return f"To fix {fixed[1]}, write `{fixed[1]} ~ 0 + offset(log({fixed[2]}))`."
    return f"Give each parameter its own formula, after its own `;`, as in {_EXAMPLE}."


def _refuse_other_spellings(text: str) -> None:
    """Refuse formulas in a call or joined by commas, as in brms, mgcv and glmmTMB, with advice."""
    if _NON_LINEAR.search(_masked(text)):
        raise ModelError(
            "There are no non-linear formulas, as with brms's nl=TRUE or nlf(). Transform the "
            "columns, or write the model's densities for eg.Model."
        )
    calls = [_WRAPPER.fullmatch(piece) for piece in _cut(text, "+")]
    pieces = [call[1] for call in calls if call] if all(calls) else [text]
    parts = [part for piece in pieces for part in _cut(piece, ",")]
    formulas = [part for part in parts if "~" in _masked(part)]
    if formulas and (all(calls) or (len(formulas) > 1 and ";" not in _masked(text))):
        ours = "; ".join(_ARGUMENT.sub(_parameter_of, formula) for formula in formulas)
        raise ModelError(
            "A formula is plain text, in which those of other parameters follow semicolons. "
            f"Write `{ours[:400]}`."
        )


def _parameter_of(argument: re.Match[str]) -> str:
    return "zi " if argument[1] == "zi" else "sigma "


def _masked(text: str, keeping: str = "") -> str:
    """The text with every sign between quotes replaced by `_`, but for those in `keeping`."""

    def blanked(quoted: re.Match[str]) -> str:
        return re.sub(rf"[^\w{keeping}]", "_", quoted[0])

    return _QUOTED.sub(blanked, text)


def _cut(text: str, sign: str) -> list[str]:
    """The text split at each `sign` that is outside quotes and brackets."""
    pieces, start, depth = [], 0, 0
    for found in re.finditer(rf"[()\[\]{{}}{sign}]", _masked(text)):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if found[0] == sign and depth == 0:
            pieces.append(text[start : found.start()].strip())
            start = found.end()
    return [*pieces, text[start:].strip()]
