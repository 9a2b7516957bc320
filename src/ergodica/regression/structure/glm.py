"""A regression's structure: a family, a linear predictor for each formula, and their priors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.errors import SettingError
from ergodica.families.distributions import IndependentPriors, Prior
from ergodica.families.family import Aux, Family
from ergodica.families.scales import ObservedResponse
from ergodica.regression.structure.linear import LinearPredictor, aux_of, with_horseshoe
from ergodica.regression.structure.names import by_output, require_distinct
from ergodica.regression.structure.priors import PriorSlot, assign
from ergodica.target.labelled import LabelledArray, LabelledDraws
from ergodica.target.supports import positive

T = TypeVar("T")

MANY_EFFECTS = 200_000  # past which they fill the processor's cache, and their draws the memory


class Parameters(NamedTuple):
    """A regression's parameters on the standardised scale. Points, if any, are on a last axis.

    Attributes:
        coefficients: with axes (output, coefficient). The linear predictors' lie end to end.
        log_aux: the logs of the family's other parameters, such as sigma, that have no formula.
        hyper: each block's unconstrained sds and correlations, with axes (output, parameter).
    """

    coefficients: Array
    log_aux: Array
    hyper: Sequence[Array] = ()


class Regression:
    """A generalised linear mixed model, without its rows.

    An output is one of the mean's linear predictors. Only the family categorical has several, one
    for each level but the first, and it has no other parameters.

    Attributes:
        predictors: the mean's, and then those of the family's `parameters` that have formulas.
        unit: what the dispersion as sampled is multiplied by, to be on the response's scale.
        constants: the names of the family's `parameters` that have no formula.
        aux_leaves: those, and "gaps" if there are gaps between cutpoints.
        groups: every predictor's group terms.
        blocks: every predictor's terms with a learnt variance: groups, smooths and any horseshoe.
        extents: the positions of each predictor's coefficients.
        priors: each prior in words, by what it applies to.
        defaults: the parameters for which the user gave no prior.
    """

    def __init__(
        self,
        family: Family,
        predictors: list[LinearPredictor],
        given: dict[str, Prior],
        observed: ObservedResponse,
        typical_dispersion: float = 1.0,
    ) -> None:
        self.family, self.predictors = family, predictors
        self.groups = [term for own in predictors for term in own.groups]
        self.unit = self.mean.fixed.unit if family.is_location_scale else 1.0
        self._typical_dispersion = typical_dispersion
        modelled = [own.parameter for own in predictors]
        self.constants = [name for name in family.parameters if name not in modelled]
        self.aux_leaves = self.constants + ["gaps"] * bool(len(self.mean.fixed.typical_gaps))
        ends = accumulate((own.layout.size for own in predictors), initial=0)
        self.extents = [slice(*pair) for pair in pairwise(ends)]
        self.size = self.extents[-1].stop
        self.priors = self._set_priors(given, observed)
        self.predictors = [with_horseshoe(own, observed.weights) for own in predictors]
        self.blocks = [term for own in self.predictors for term in own.blocks]
        require_distinct(self.coordinate_names())

    @property
    def mean(self) -> LinearPredictor:
        return self.predictors[0]

    @property
    def effects(self) -> int:
        """The number of group effects and smooths' coefficients, over all the outputs."""
        return sum(term.size for term in self.blocks) * len(self.mean.fixed.suffixes)

    @property
    def is_wide(self) -> bool:
        """Whether there are so many effects that a block of rows uses only a few of them."""
        return self.effects > MANY_EFFECTS

    @property
    def start(self) -> Parameters:
        """The starting point: the fit of an intercept alone, with every other coefficient 0."""
        coefficients = np.zeros((len(self.mean.fixed.suffixes), self.size))
        aux = [1.0 if x == self.family.chance else self._typical_dispersion for x in self.constants]
        log_aux = np.log([*aux, *self.mean.fixed.typical_gaps])
        return Parameters(coefficients, log_aux, [term.start for term in self.blocks])

    def split(self, coefficients: Array) -> list[Array]:
        """Views of each predictor's coefficients, which are along the second axis."""
        return [coefficients[:, extent] for extent in self.extents]

    def by_predictor(self, by_term: Sequence[T]) -> list[list[T]]:
        """A list with an item for each of `blocks`, cut into a list for each predictor."""
        remaining = iter(by_term)
        return [list(islice(remaining, len(own.blocks))) for own in self.predictors]

    def params(self, hyper: Sequence[np.ndarray]) -> dict[str, Any]:
        """The `params` of the model that is sampled, with the blocks starting at `hyper`."""
        params: dict[str, Any] = dict.fromkeys(self.constants, positive())
        for predictor, own in zip(self.predictors, self.by_predictor(hyper), strict=True):
            params |= predictor.params(own)
        return params

    def coordinate_names(self) -> list[str]:
        """The name of each coordinate of theta."""
        leaves = {name: [name] for name in self.constants}
        for predictor in self.predictors:
            leaves |= predictor.coordinate_names()
        return [name for leaf in sorted(leaves) for name in leaves[leaf]]

    def aux(self, leaves: dict[str, Array]) -> Array:
        """The values of the `aux_leaves` in one array, with axes (parameter, point)."""
        like = next(iter(leaves.values()))
        xp, own = namespace(like), [leaves[name] for name in self.aux_leaves]
        none = xp.zeros((0, like.shape[-1]), like.dtype)
        return xp.concatenate([none, *map(xp.atleast_2d, own)])

    def split_aux(self, aux: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `aux`."""
        pieces = np.split(aux, range(1, len(self.aux_leaves)))
        return dict(zip(self.aux_leaves, pieces, strict=False))

    def arguments(self, etas: Sequence[Array], constants: Array) -> tuple[Array, Aux]:
        """The family's `eta` and `aux`, from each predictor's values and those of `aux_leaves`."""
        modelled = [own.parameter for own in self.predictors[1:]]
        return etas[0], aux_of(self.family, constants, dict(zip(modelled, etas[1:], strict=True)))

    def log_prior(self, coefficients: Array, log_aux: Array) -> Array:
        """The log prior of the fixed coefficients and `log_aux` at each point."""
        log_aux = log_aux.astype(float)
        aux, count = namespace(log_aux).exp(log_aux), len(self.constants)
        total = self._constants_prior.log_density(aux[:count], log_aux[:count]) + log_aux.sum(0)
        for predictor, own in zip(self.predictors, self.split(coefficients), strict=True):
            total += predictor.fixed.log_prior(
                own[:, predictor.spans[0]].astype(float), aux[count:]
            )
        return total

    def log_prior_integral(self) -> float:
        """The log of the normalising constant that the sampled prior density leaves out."""
        terms = [*(own.fixed for own in self.predictors), *self.blocks]
        constants = self._constants_prior.log_integral(lowest=0)
        return constants + sum(term.log_prior_integral() for term in terms)

    def add_prior_gradient(self, at: Parameters, gradient: Parameters, weight: float) -> None:
        """Add `weight` times the gradient of `log_prior` to `gradient`, in place."""
        aux, count = np.exp(at.log_aux, dtype=float), len(self.constants)
        by_aux = [self._constants_prior.gradient(aux[:count], at.log_aux[:count])]
        pairs = zip(self.split(at.coefficients), self.split(gradient.coefficients), strict=True)
        for predictor, (own, sums) in zip(self.predictors, pairs, strict=True):
            fixed, span = predictor.fixed, predictor.spans[0]
            by_fixed, by_gaps = fixed.prior_gradient(own[:, span].astype(float), aux[count:])
            sums[:, span] += weight * by_fixed
            by_aux.append(by_gaps)
        gradient.log_aux[:] += weight * (1 + aux * np.concatenate(by_aux))

    def report(
        self, draws: Parameters, log_sds: list[np.ndarray], shape: tuple[int, ...]
    ) -> LabelledDraws:
        """Every parameter on the formula's scale, with draws of this `shape`.

        It overwrites `draws`.
        """
        aux, count = np.exp(draws.log_aux, dtype=float), len(self.constants)
        fixed, scales, effects = list[LabelledArray](), list[LabelledArray](), []
        by_term = self.by_predictor([*zip(log_sds, draws.hyper, strict=True)])
        for predictor, own, hypers in zip(
            self.predictors, self.split(draws.coefficients), by_term, strict=True
        ):
            first, *spans = predictor.spans
            fixed += predictor.reported(predictor.fixed.report(own[:, first], aux[count:]))
            for term, span, hyper in zip(predictor.blocks, spans, hypers, strict=True):
                scales += predictor.reported(term.report_scales(*hyper))
                effects += predictor.reported(term.report_effects(own[:, span]))
        arrays = [*fixed, *self._reported_constants(aux), *scales, *effects]
        return LabelledDraws(
            [replace(x, values=x.values.T.reshape(*shape, len(x.labels))) for x in arrays]
        )

    def _reported_constants(self, aux: np.ndarray) -> Iterator[LabelledArray]:
        for name, own in zip(self.constants, aux, strict=False):
            written = own / (1 + own) if name == self.family.chance else self.unit * own
            yield by_output(name, [""], written[None])

    def _set_priors(self, given: dict[str, Prior], observed: ObservedResponse) -> dict[str, str]:
        """Give each term its priors, and return all of them as text."""
        for predictor in self.predictors[1:]:
            if predictor.parameter in given:
                raise SettingError(
                    f"There is a prior for `{predictor.parameter}`, which has a formula. Give "
                    f"priors to its coefficients, such as `{predictor.prefix}Intercept`."
                )
        terms: list[tuple[LinearPredictor, Any]] = [(own, own.fixed) for own in self.predictors]
        terms += [(own, term) for own in self.predictors for term in own.blocks]
        slots, place = [own.slots(term) for own, term in terms], len(self.predictors)
        slots.insert(place, [self._slot(name, observed) for name in self.constants])
        every = [slot for own in slots for slot in own]
        priors, printed = assign(every, given)
        self.defaults = [slot for slot, p in zip(every, priors, strict=True) if p is slot.default]
        remaining = iter(priors)
        chosen = [list(islice(remaining, len(own))) for own in slots]
        units = [1.0 if name == self.family.chance else self.unit for name in self.constants]
        self._constants_prior = IndependentPriors(chosen.pop(place), units)
        for (_, term), own in zip(terms, chosen, strict=True):
            term.set_priors(own)
        return printed

    def _slot(self, name: str, observed: ObservedResponse) -> PriorSlot:
        if name == self.family.chance:
            return PriorSlot((name,), name, Prior.parse("Beta(1, 1)"), "chance")
        return PriorSlot(
            (name,), name, self.family.dispersion_prior(observed, self.unit), "positive"
        )
