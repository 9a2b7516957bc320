"""The prior `horseshoe(...)`, read from and written as text, with the arguments that brms has."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ergodica.errors import SettingError
from ergodica.families.distributions import Prior

_CALL = re.compile(r"\s*(?:horse[ _-]?shoe|hs)\s*\(([^()]*)\)\s*", re.IGNORECASE)
_ARGUMENTS = ("df", "scale_global", "df_global", "scale_slab", "df_slab", "par_ratio", "autoscale")
_TRUTHS = {"true": True, "t": True, "false": False, "f": False}


@dataclass(frozen=True)
class HorseshoePrior(Prior):
    """The regularised horseshoe (Piironen and Vehtari 2017): βⱼ ~ N(0, 1 / (1/c² + 1/(τλⱼ)²)).

    Attributes:
        df: of each λⱼ, which is half Student's t with a scale of 1.
        scale_global: of τ, which is half Student's t with `df_global` degrees of freedom.
        scale_slab: a large β is Student's t with this scale and `df_slab` degrees of freedom.
        par_ratio: the expected number of nonzero β over that of zeros. It sets `scale_global`.
        autoscale: whether β is the effect of one sd of its column, in sds of the response.
    """

    df: float = 1.0
    scale_global: float = 1.0
    df_global: float = 1.0
    scale_slab: float = 2.0
    df_slab: float = 4.0
    par_ratio: float | None = None
    autoscale: bool = True

    @property
    def domain(self) -> str:
        return "sparse"


def parse_horseshoe(text: Any) -> HorseshoePrior | None:
    """The prior that the text gives, or None if it is not a call of horseshoe()."""
    if not (isinstance(text, str) and (call := _CALL.fullmatch(text))):
        return None
    given, values = call[1].split(",") if call[1].strip() else [], dict[str, Any]()
    for position, argument in zip([*_ARGUMENTS, ""], given, strict=False):
        name, _, word = (part.strip() for part in argument.rpartition("="))
        if (name := name or position) not in _ARGUMENTS or name in values:
            raise SettingError(
                f"In the prior {text!r}, horseshoe() takes each of {', '.join(_ARGUMENTS)} at most "
                "once, as in horseshoe(par_ratio=0.1)."
            )
        values[name] = _value(name, word, text)
    if values.keys() >= {"par_ratio", "scale_global"}:
        raise SettingError(f"In the prior {text!r}, par_ratio sets scale_global. Give only one.")
    changed = (name for name in _ARGUMENTS if values.get(name, _default(name)) != _default(name))
    shown = ", ".join(f"{name}={str(values[name]).removesuffix('.0')}" for name in changed)
    return HorseshoePrior("Horseshoe", f"Horseshoe({shown})", **values)


def horseshoes_among(priors: list[Prior], outputs: int) -> dict[int, HorseshoePrior]:
    """The horseshoe priors by position within an output. `priors` lie output by output.

    All must have the same arguments, and every output must have them in the same places.
    """
    found = {prior.text: prior for prior in priors if isinstance(prior, HorseshoePrior)}
    if len(found) > 1:
        raise SettingError(
            f"The coefficients share one horseshoe, but are given {' and '.join(found)}. Give them "
            "all the same arguments."
        )
    has_it = np.reshape([prior.text in found for prior in priors], (outputs, -1))
    if (has_it != has_it[0]).any():
        raise SettingError("Give a slope the horseshoe for every level of the response, or none.")
    return {int(i): prior for i in np.flatnonzero(has_it[0]) for prior in found.values()}


def _default(name: str) -> Any:
    return getattr(HorseshoePrior, name)


def _value(name: str, word: str, text: str) -> float | bool:
    try:
        if name == "autoscale":
            return _TRUTHS[word.lower()]
        if 0 < float(word) < math.inf:
            return float(word)
    except (KeyError, ValueError):
        pass
    kind = "TRUE or FALSE" if name == "autoscale" else "a positive number"
    raise SettingError(f"In the prior {text!r}, {name} must be {kind}.")
