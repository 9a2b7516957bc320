"""The families of response: one row of functions for each."""

import difflib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

import numpy as np
from jax import Array

from ergodica.errors import SettingError
from ergodica.models.regression import likelihoods, outcomes, responses, scales
from ergodica.models.regression.cases import Cases
from ergodica.models.regression.evaluate import Scope
from ergodica.models.regression.expressions import Variable
from ergodica.models.regression.factors import Factor
from ergodica.models.regression.information import Curvature, Curvatures


@dataclass(frozen=True)
class Family:
    """All that differs between families.

    Attributes:
        log_likelihood: of a response and a linear predictor, and then any trials, dispersion or
            gaps between cutpoints.
        expect: the inverse link. For a family of levels it takes the gaps too, and gives each
            level's probability.
        simulate, spread: see `outcomes`. A family whose responses are levels has no need of them.
        dispersion: the name of its positive parameter, if it has one.
    """

    name: str
    log_likelihood: Callable[..., Array]
    read: Callable[[Variable, Scope], responses.Response]
    scale: Callable[[Cases], scales.Scale]
    curvature: Callable[[Curvatures, Factor], Curvature]
    expect: Callable[..., np.ndarray]
    simulate: Callable[[np.ndarray, np.ndarray, outcomes.Noise], np.ndarray] | None = None
    spread: Callable[[np.ndarray, np.ndarray], np.ndarray] = outcomes.no_spread
    dispersion: str | None = None

    @property
    def is_standardised(self) -> bool:
        """Whether the response is in the predictor's units, and so is rescaled with it."""
        return self.dispersion == "sigma"

    @property
    def has_trials(self) -> bool:
        return self.name == "binomial"

    @property
    def is_categorical(self) -> bool:
        return self.name == "categorical"

    @property
    def is_ordinal(self) -> bool:
        return self.name == "ordinal"


_GAUSSIAN = Family(
    "gaussian",
    likelihoods.gaussian,
    responses.continuous,
    scales.of_numbers,
    Curvatures.gaussian,
    outcomes.identity,
    outcomes.shifted,
    outcomes.normal_spread,
    dispersion="sigma",
)
_STUDENT = replace(
    _GAUSSIAN,
    name="student",
    log_likelihood=likelihoods.student,
    curvature=Curvatures.student,
    spread=outcomes.student_spread,
)
_BERNOULLI = Family(
    "bernoulli",
    likelihoods.bernoulli,
    responses.binary,
    scales.of_events,
    Curvatures.binomial,
    outcomes.logistic,
)
_BINOMIAL = replace(
    _BERNOULLI, name="binomial", log_likelihood=likelihoods.binomial, simulate=outcomes.binomial
)
_POISSON = Family(
    "poisson",
    likelihoods.poisson,
    responses.counts,
    scales.of_counts,
    Curvatures.poisson,
    np.exp,
    outcomes.poisson,
)
_NEGBINOMIAL = replace(
    _POISSON,
    name="negbinomial",
    log_likelihood=likelihoods.negbinomial,
    curvature=Curvatures.negbinomial,
    spread=outcomes.gamma_spread,
    dispersion="phi",
)
_GAMMA = Family(
    "gamma",
    likelihoods.gamma,
    responses.positive,
    scales.of_amounts,
    Curvatures.gamma,
    np.exp,
    outcomes.stretched,
    outcomes.gamma_spread,
    dispersion="shape",
)
_CATEGORICAL = Family(
    "categorical",
    likelihoods.categorical,
    responses.unordered,
    scales.of_categories,
    Curvatures.categorical,
    outcomes.softmax,
)
_ORDINAL = Family(
    "ordinal",
    likelihoods.ordinal,
    responses.ordered,
    scales.of_ranks,
    Curvatures.ordinal,
    outcomes.cumulative,
)
FAMILIES = {
    family.name: family
    for family in (
        *(_GAUSSIAN, _STUDENT, _BERNOULLI, _BINOMIAL, _POISSON, _NEGBINOMIAL, _GAMMA),
        *(_CATEGORICAL, _ORDINAL),
    )
}
_OTHER_NAMES = {"normal": "gaussian", "logistic": "bernoulli", "logit": "bernoulli"}
_OTHER_NAMES |= {"t": "student", "cumulative": "ordinal", "multinomial": "categorical"}


def find_family(name: str, df: float | None = None) -> Family:
    spelling = str(name).lower()
    if spelling not in FAMILIES:
        nearest = difflib.get_close_matches(spelling, [*FAMILIES, *_OTHER_NAMES], n=1, cutoff=0.75)
        guess = "".join(f" Did you mean {_OTHER_NAMES.get(word, word)}?" for word in nearest)
        raise SettingError(
            f"There is no family {name!r}.{guess} Choose from {', '.join(FAMILIES)}."
        )
    if df is None:
        return FAMILIES[spelling]
    if spelling != "student":
        raise SettingError(f"df is for the family student, but the family is {spelling}.")
    if not (isinstance(df, Real) and 0 < float(df) < math.inf):
        raise SettingError(f"df is the degrees of freedom, a positive number, but is {df!r}.")
    return replace(
        _STUDENT,
        log_likelihood=partial(likelihoods.student, df=float(df)),
        spread=partial(outcomes.student_spread, df=float(df)),
    )
