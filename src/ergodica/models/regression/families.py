"""The families of response: what values each takes, and its likelihood."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jax import Array

from ergodica.errors import SettingError
from ergodica.models.regression import likelihoods
from ergodica.models.regression.responses import Response, binary, continuous, counts
from ergodica.models.regression.rows import Factor, Rows


@dataclass(frozen=True)
class Family:
    """A likelihood, the reader of its response, and the name of its positive parameter if any."""

    log_likelihood: Callable[..., Array]
    read: Callable[[str, np.ndarray | Factor, Rows], Response]
    dispersion: str | None = None


FAMILIES = {
    "gaussian": Family(likelihoods.gaussian, continuous, "sigma"),
    "student": Family(likelihoods.student, continuous, "sigma"),
    "bernoulli": Family(likelihoods.bernoulli, binary),
    "poisson": Family(likelihoods.poisson, counts),
    "negbinomial": Family(likelihoods.negbinomial, counts, "phi"),
}
_OTHER_NAMES = {"normal": "gaussian", "logistic": "bernoulli", "logit": "bernoulli"}


def find_family(name: str) -> Family:
    spelling = str(name).lower()
    if spelling in FAMILIES:
        return FAMILIES[spelling]
    nearest = difflib.get_close_matches(spelling, [*FAMILIES, *_OTHER_NAMES], n=1, cutoff=0.75)
    guess = "".join(f" Did you mean {_OTHER_NAMES.get(word, word)}?" for word in nearest)
    raise SettingError(f"There is no family {name!r}.{guess} Choose from {', '.join(FAMILIES)}.")
