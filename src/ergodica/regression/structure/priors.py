"""Which prior each parameter gets: the user's most specific one, or else its default."""

import difflib
import math
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

from ergodica.errors import SettingError
from ergodica.families.distributions import Prior
from ergodica.regression.structure.horseshoe_prior import HorseshoePrior, parse_horseshoe

EVERY_COEFFICIENT = "every coefficient"

_DOMAINS = {
    "real": (["real"], "normal, student_t, cauchy or laplace, since it may have either sign"),
    "slope": (["real", "sparse"], "one that allows either sign, such as normal or horseshoe"),
    "positive": (["real", "positive"], "one for a positive number, such as halfnormal(1)"),
    "chance": (["chance"], "beta(a, b), since it is a probability"),
    "correlation": (["correlation"], "lkj(eta)"),
}


class PriorSlot(NamedTuple):
    """A parameter that needs a prior.

    Attributes:
        keys: what a user may call it, from its own name to the most general.
        label: the key under which its default is printed.
    """

    keys: tuple[str, ...]
    label: str
    default: Prior
    domain: str = "real"


def check_prior_scale(scale: Any) -> None:
    if scale is not None and not (isinstance(scale, Real) and 0 < float(scale) < math.inf):
        raise SettingError(
            f"The prior scale is a standard deviation, so it must be a positive number, but is "
            f"{scale!r}. Leave it out for priors that follow the data's scale."
        )


def parse_priors(priors: Any, prior_scale: float | None) -> dict[str, Prior]:
    check_prior_scale(prior_scale)
    if not isinstance(priors, Mapping | None):
        raise SettingError(f'priors is a dict such as {{"x": "normal(0, 1)"}}, but is {priors!r}.')
    texts = (priors or {}).items()
    parsed = {str(key): parse_horseshoe(text) or Prior.parse(text) for key, text in texts}
    if prior_scale is not None:
        parsed.setdefault(EVERY_COEFFICIENT, Prior.parse(f"Normal(0, {float(prior_scale)!r})"))
    return parsed


def assign(slots: list[PriorSlot], given: dict[str, Prior]) -> tuple[list[Prior], dict[str, str]]:
    """Each slot's prior, and all of them as text that `parse_priors` reads back."""
    known = dict.fromkeys([EVERY_COEFFICIENT, *(key for slot in slots for key in slot.keys)])
    given = {_resolved(key, known): prior for key, prior in given.items()}
    chosen, printed = [], {}
    for slot in slots:
        key = next((key for key in slot.keys if key in given), None)
        is_horseshoe = isinstance(given.get(key or ""), HorseshoePrior)
        if is_horseshoe and key == slot.keys[-1] and slot.domain == "real":
            key = None  # On every coefficient, a horseshoe leaves out intercepts and cutpoints.
        prior = slot.default if key is None else given[key]
        allowed, advice = _DOMAINS[slot.domain]
        if prior.domain not in allowed:
            raise SettingError(f"`{key}` cannot have the prior {prior.text}. Give it {advice}.")
        chosen.append(prior)
        printed[key or slot.label] = prior.text
    return chosen, printed


def _resolved(key: str, known: Mapping[str, None]) -> str:
    """The known key that the user's `key` spells. An unknown one is refused, with a guess."""
    if key in known:
        return key
    spellings = {_plain(other): other for other in known}
    if (plain := _plain(key)) in spellings:
        return spellings[plain]
    nearest = difflib.get_close_matches(plain, spellings, n=1)
    if plain in ("b", "common"):  # as brms and Bambi call them
        nearest = [_plain(EVERY_COEFFICIENT)]
    general = [other for other in known if "=" not in other and "[" not in other]
    advice = (
        f"Did you mean `{spellings[nearest[0]]}`?"
        if nearest
        else f"Choose from {', '.join(f'`{other}`' for other in general[:30])}."
    )
    raise SettingError(f"There is a prior for `{key}`, but no such term or parameter. {advice}")


def _plain(key: str) -> str:
    """A key without the spaces, quotes, case and C() that may differ between its spellings."""
    key = re.sub(r"\s|`|\bnp\.", "", key).replace("^", "**").replace('"', "'")
    return re.sub(r"\bC\(([^()]*)\)", r"\1", key).casefold()
