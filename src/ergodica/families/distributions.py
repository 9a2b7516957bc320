"""Prior distributions, read from and written as text such as `normal(0, 1)`."""

import difflib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ergodica.backend.arrays import Array, namespace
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
    "Beta": ("alpha", "beta"),
    "LKJ": ("eta",),
}
_NAMES = {name.lower(): name for name in _ARGUMENTS} | {"doubleexponential": "Laplace"}
_NAMES |= {"student": "StudentT", "halfstudent": "HalfStudentT", "n": "Normal"}
_KEYWORDS = {"mean": "mu", "loc": "mu", "sd": "sigma", "scale": "sigma", "df": "nu"}
_KEYWORDS |= {"lam": "rate", "alpha": "shape"}
_CALL = re.compile(rf"\s*([A-Za-z][\w -]*)\(([^()]*)\)({AT_MEANS})?\s*")
_ARGUMENT = re.compile(r"\s*(?:([a-z]+)\s*[= ]\s*)?(\S+)\s*")


class _Shape(NamedTuple):
    """A standard distribution, as functions of x, log x and its shape parameter."""

    log_density: Callable[[Array, Array, Any], Array]
    """Up to a constant."""
    slope: Callable[[Array, Array, Any], Array]
    """Its derivative in x."""


def _log1p(x: Array) -> Array:
    return namespace(x).log1p(x)


_SHAPES = {
    "Normal": _Shape(lambda x, _, a: -0.5 * x**2, lambda x, _, a: -x),
    "StudentT": _Shape(
        lambda x, _, a: -(a + 1) / 2 * _log1p(x**2 / a), lambda x, _, a: -(a + 1) * x / (a + x**2)
    ),
    "Cauchy": _Shape(lambda x, _, a: -_log1p(x**2), lambda x, _, a: -2 * x / (1 + x**2)),
    "Laplace": _Shape(lambda x, _, a: -abs(x), lambda x, _, a: -np.sign(x)),
    "Exponential": _Shape(lambda x, _, a: -x, lambda x, _, a: -1.0),
    "Gamma": _Shape(lambda x, log, a: (a - 1) * log - x, lambda x, _, a: (a - 1) / x - 1),
    "LogNormal": _Shape(
        lambda x, log, a: -0.5 * (log / a) ** 2 - log, lambda x, log, a: -(log / a**2 + 1) / x
    ),
    "Beta": _Shape(  # as a density of the odds, which is how a chance is held
        lambda x, log, a: (a[0] - 1) * log - sum(a) * _log1p(x),
        lambda x, _, a: (a[0] - 1) / x - sum(a) / (1 + x),
    ),
}


@dataclass(frozen=True)
class Prior:
    """A distribution with a location, a scale and perhaps a shape, or for Beta two.

    Attributes:
        at_means: whether it is on an intercept with the numeric terms at their means, not at 0.
    """

    name: str
    text: str
    location: float = 0.0
    scale: float = 1.0
    shape: Any = 0.0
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
        shape: Any = values.get("nu", values.get("shape", values.get("eta", 0.0)))
        if name == "LogNormal":
            location, scale, shape = 0.0, math.exp(np.clip(location, -700, 700)), scale
        if name == "Beta":
            shape = tuple(values.values())
        scale /= values.get("rate", 1.0)
        return cls(name, f"{name}({shown}){call[3] or ''}", location, scale, shape, bool(call[3]))

    @property
    def domain(self) -> str:
        if self.name in ("LKJ", "Beta"):
            return "correlation" if self.name == "LKJ" else "chance"
        return "real" if self.name in ("Normal", "StudentT", "Cauchy", "Laplace") else "positive"


class IndependentPriors:
    """Independent priors on `origins + gains * values`, for values with axes (value, point).

    Positive values come with their `logs`, which do not underflow. The constants are combined in
    float64, so that an intercept of 10⁹ costs no precision.
    """

    def __init__(self, priors: Sequence[Prior], gains: ArrayLike, origins: ArrayLike = 0.0) -> None:
        scales = np.array([prior.scale for prior in priors])
        self._gains = np.divide(gains, scales)[:, None]
        locations = [prior.location for prior in priors]
        self._offsets = (np.subtract(origins, locations) / scales)[:, None]
        kinds = defaultdict(list)
        for position, prior in enumerate(priors):
            kinds[prior.name.removeprefix("Half"), prior.shape].append(position)
        self._kinds = [
            (name, shape, slice(None) if len(kinds) == 1 else np.array(positions))
            for (name, shape), positions in kinds.items()
        ]

    @property
    def precisions(self) -> np.ndarray:
        """Each value's precision, if its prior were normal with the same scale."""
        return self._gains[:, 0] ** 2

    def log_density(self, values: Array, logs: Array | None = None) -> Array:
        """The joint log density at each point, up to a constant."""
        x, log_x = self._standardised(values, logs)
        return sum(
            _SHAPES[name].log_density(x[own], log_x[own], a).sum(0) for name, a, own in self._kinds
        )

    def gradient(self, values: np.ndarray, logs: np.ndarray | None = None) -> np.ndarray:
        """The gradient of `log_density` in the values."""
        (x, log_x), slopes = self._standardised(values, logs), np.empty_like(values)
        for name, shape, own in self._kinds:
            slopes[own] = _SHAPES[name].slope(x[own], log_x[own], shape)
        return slopes * self._gains.astype(values.dtype)

    def log_integral(self, lowest: float = -math.inf) -> float:
        """The log of the integral of exp(`log_density`) above `lowest`.

        A flat prior adds nothing.
        """
        total = 0.0
        for name, shape, own in self._kinds:
            is_proper = self._gains[own] > 0
            gains, offsets = self._gains[own][is_proper], self._offsets[own][is_proper]
            law, kernel = _law(name, shape), _SHAPES[name].log_density(np.ones(()), 0.0, shape)
            shares = law.logsf(offsets + gains * lowest)
            total += float(np.sum(kernel - law.logpdf(1) + shares - np.log(gains)))
        return total

    def log_chance_of_order(self, count: int) -> float:
        """The log probability that the last `count` values are increasing, by quadrature."""
        from scipy import special

        laws: list[Any] = [None] * len(self._gains)
        for name, shape, own in self._kinds:
            for i in np.arange(len(laws))[own][-count:]:
                gain, offset = self._gains[i, 0], self._offsets[i, 0]
                laws[i] = gain and _law(name, shape, -offset / gain, gain)
        shares = special.ndtr(np.linspace(-8, 8, 2001))
        grid = np.unique([law.ppf(shares) for law in laws[-count:]])
        below, total = np.ones(len(grid)), 0.0  # that those so far are in order, and below each
        for law in laws[-count:]:
            below = np.append(0, np.cumsum((below[1:] + below[:-1]) / 2 * np.diff(law.cdf(grid))))
            below, total = below / below[-1], total + math.log(below[-1])
        return total

    def _standardised(self, values: Array, logs: Array | None) -> tuple[Array, Array]:
        x = self._offsets.astype(values.dtype) + self._gains.astype(values.dtype) * values
        return x, x if logs is None else np.log(self._gains).astype(values.dtype) + logs


def _law(name: str, shape: Any, location: float = 0.0, gain: float = 1.0) -> Any:
    """SciPy's distribution for one of `_SHAPES`."""
    from scipy import stats

    called = {"Normal": "norm", "StudentT": "t", "Exponential": "expon", "LogNormal": "lognorm"}
    law = getattr(stats, (called | {"Beta": "betaprime"}).get(name, name.lower()))
    return law(*np.atleast_1d(shape)[: law.numargs], loc=location, scale=1 / gain)


def _distribution(word: str) -> str:
    spelling = re.sub(r"[_ -]", "", word).lower()
    if spelling in _NAMES:
        return _NAMES[spelling]
    known = _NAMES | {"horseshoe": "Horseshoe"}  # which is a prior for many slopes together
    nearest = difflib.get_close_matches(spelling, known, n=1, cutoff=0.75)
    guess = "".join(f" Did you mean {known[other]}?" for other in nearest)
    raise SettingError(
        f"There is no distribution {word.strip()!r}.{guess} Choose from {', '.join(_ARGUMENTS)}, "
        "or for slopes of which most are near zero, Horseshoe."
    )


def _values(name: str, arguments: str, text: str) -> dict[str, float]:
    """A prior's arguments, named and ordered as in `_ARGUMENTS`.

    An exponential may give its mean.
    """
    wanted, given = _ARGUMENTS[name], arguments.split(",")
    keywords = _KEYWORDS | {"beta": wanted[-1], "b": wanted[-1]}
    if name == "Beta":
        keywords |= {"alpha": "alpha", "a": "alpha"}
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
