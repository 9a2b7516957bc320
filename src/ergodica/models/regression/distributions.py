"""Prior distributions, read from and written as text such as `normal(0, 1)`."""

import difflib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from ergodica.errors import SettingError

AT_MEANS = ", with numeric terms at their means"

_ARGUMENTS = {
    "Normal": ("mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "Cauchy": ("mu", "sigma"),
    "Laplace": ("mu", "sigma"),
    "HalfNormal": ("sigma",),
    "HalfStudentT": ("nu", "sigma"),
    "HalfCauchy": ("sigma",),
    "HalfLaplace": ("sigma",),
    "Exponential": ("rate",),
    "Gamma": ("shape", "rate"),
    "LogNormal": ("mu", "sigma"),
    "LKJ": ("eta",),
}
_NAMES = {name.lower(): name for name in _ARGUMENTS} | {"doubleexponential": "Laplace"}
_NAMES |= {"student": "StudentT", "halfstudent": "HalfStudentT", "n": "Normal"}
_KEYWORDS = {"mean": "mu", "loc": "mu", "sd": "sigma", "scale": "sigma", "df": "nu"}
_KEYWORDS |= {"lam": "rate", "alpha": "shape"}
_CALL = re.compile(rf"\s*([A-Za-z_ -]+)\(([^()]*)\)({AT_MEANS})?\s*")
_ARGUMENT = re.compile(r"\s*(?:([a-z]+)\s*[= ]\s*)?(\S+)\s*")

# Log densities up to a constant, of a value less its location and over its scale, and of its log.
_SHAPES: dict[str, Callable[[Array, Array, float], Array]] = {
    "Normal": lambda x, log_x, shape: -0.5 * x**2,
    "StudentT": lambda x, log_x, shape: -(shape + 1) / 2 * jnp.log1p(x**2 / shape),
    "Cauchy": lambda x, log_x, shape: -jnp.log1p(x**2),
    "Laplace": lambda x, log_x, shape: -abs(x),
    "Exponential": lambda x, log_x, shape: -x,
    "Gamma": lambda x, log_x, shape: (shape - 1) * log_x - x,
    "LogNormal": lambda x, log_x, shape: -0.5 * (log_x / shape) ** 2 - log_x,
}


@dataclass(frozen=True)
class Prior:
    """A distribution with a location, a scale and perhaps a shape.

    Attributes:
        at_means: whether it is on an intercept with the numeric terms at their means, not at 0.
    """

    name: str
    text: str
    location: float = 0.0
    scale: float = 1.0
    shape: float = 0.0
    at_means: bool = False

    @classmethod
    def normal(cls, mean: float, sd: float, at_means: bool = False) -> "Prior":
        digits = max(6, 3 + math.ceil(math.log10(max(abs(mean) / sd, 1))))
        text = f"Normal({mean + 0.0:.{digits}g}, {sd:.4g}){AT_MEANS * at_means}"
        return cls("Normal", text, mean, sd, at_means=at_means)

    @classmethod
    def half_normal(cls, scale: float) -> "Prior":
        return cls("HalfNormal", f"HalfNormal({scale:.4g})", scale=scale)

    @classmethod
    def parse(cls, text: str) -> "Prior":
        if not (isinstance(text, str) and (call := _CALL.fullmatch(text))):
            raise SettingError(f'A prior is text such as "normal(0, 1)", but one is {text!r}.')
        name = _distribution(call[1])
        values = _values(name, call[2], text)
        shown = ", ".join(f"{'mean ' * (k == 'mean')}{v:.15g}" for k, v in values.items())
        location, scale = values.get("mu", 0.0), values.get("sigma", values.get("mean", 1.0))
        shape = values.get("nu", values.get("shape", values.get("eta", 0.0)))
        if name == "LogNormal":
            location, scale, shape = 0.0, math.exp(np.clip(location, -700, 700)), scale
        scale /= values.get("rate", 1.0)
        return cls(name, f"{name}({shown}){call[3] or ''}", location, scale, shape, bool(call[3]))

    @property
    def domain(self) -> str:
        if self.name == "LKJ":
            return "correlation"
        return "real" if self.name in ("Normal", "StudentT", "Cauchy", "Laplace") else "positive"


class Product:
    """Independent priors on `origins + gains * values`, for a vector of values.

    The constants are combined in float64, so that an intercept of 10⁹ costs no precision.
    """

    def __init__(self, priors: Sequence[Prior], gains: ArrayLike, origins: ArrayLike = 0.0) -> None:
        scales = np.array([prior.scale for prior in priors])
        self._gains = np.divide(gains, scales)
        self._offsets = np.subtract(origins, [prior.location for prior in priors]) / scales
        kinds = defaultdict(list)
        for position, prior in enumerate(priors):
            kinds[prior.name.removeprefix("Half"), prior.shape].append(position)
        self._kinds = {kind: np.array(positions) for kind, positions in kinds.items()}

    def log_density(self, values: Array, logs: Array | None = None) -> Array:
        """Up to a constant. Positive values come with their `logs`, which do not underflow."""
        scores = self._offsets.astype(values.dtype) + self._gains.astype(values.dtype) * values
        log_scores = scores if logs is None else np.log(self._gains).astype(values.dtype) + logs
        total = jnp.zeros((), values.dtype)
        for (name, shape), positions in self._kinds.items():
            own = slice(None) if len(self._kinds) == 1 else positions
            total += _SHAPES[name](scores[own], log_scores[own], shape).sum()
        return total


def _distribution(word: str) -> str:
    spelling = re.sub(r"[_ -]", "", word).lower()
    if spelling in _NAMES:
        return _NAMES[spelling]
    nearest = difflib.get_close_matches(spelling, _NAMES, n=1, cutoff=0.75)
    guess = "".join(f" Did you mean {_NAMES[other]}?" for other in nearest)
    raise SettingError(
        f"There is no distribution {word.strip()!r}.{guess} Choose from {', '.join(_ARGUMENTS)}."
    )


def _values(name: str, arguments: str, text: str) -> dict[str, float]:
    """By the names in `_ARGUMENTS`, and in their order. An exponential may give its mean."""
    wanted, given = _ARGUMENTS[name], arguments.split(",")
    keywords = _KEYWORDS | {"beta": wanted[-1], "b": wanted[-1]}
    if name == "Exponential" and re.match(r"\s*(mean|scale)\b", arguments):
        wanted, keywords = ("mean",), {"scale": "mean"}
    values = {}
    for default, argument in zip(wanted, given, strict=False):
        if found := _ARGUMENT.fullmatch(argument):
            try:
                values[keywords.get(found[1], found[1]) or default] = float(found[2])
            except ValueError:
                break
    if len(given) != len(wanted) or values.keys() != {*wanted}:
        raise SettingError(f"Write the prior {text!r} as {name}({', '.join(wanted)}), in numbers.")
    for key, value in values.items():
        if not (math.isfinite(value) and (value > 0 or key == "mu")):
            kind = "finite" if key == "mu" else "positive"
            raise SettingError(f"In the prior {text!r}, {key} must be a {kind} number.")
    return {key: values[key] for key in wanted}
