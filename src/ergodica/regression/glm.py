"""A regression's structure: a family, blocks of coefficients, and their priors."""

from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.families.distributions import Prior, Product
from ergodica.families.family import Family
from ergodica.families.scales import Observed
from ergodica.regression.fixed import FixedTerms
from ergodica.regression.groups import GroupTerm
from ergodica.regression.layout import Layout
from ergodica.regression.names import by_output, require_distinct
from ergodica.regression.priors import Slot, assign
from ergodica.target.labelled import LabelledDraws
from ergodica.target.supports import positive

MANY_EFFECTS = 200_000  # past which they fill the processor's cache, and their draws the memory


class Parameters(NamedTuple):
    """A regression's parameters on the standardised scale. Points, if any, are on a last axis.

    Attributes:
        coefficients: with axes (output, coefficient): the fixed ones, then each group term's.
        log_aux: the logarithms of the family's `aux`.
        hyper: each group term's, with axes (output, parameter).
    """

    coefficients: Array
    log_aux: Array
    hyper: list[Array]


class Regression:
    """It keeps none of the rows.

    Attributes:
        priors: each prior in words, by what it applies to.
        defaults: the places for a prior that the user left alone.
        spans: the positions among the coefficients of the fixed ones, and of each group term's.
    """

    def __init__(
        self,
        family: Family,
        fixed: FixedTerms,
        groups: list[GroupTerm],
        given: dict[str, Prior],
        observed: Observed,
    ) -> None:
        self.family, self.fixed, self.groups, self.unit = family, fixed, groups, fixed.unit
        self._dispersions = family.parameters
        self.aux_leaves = self._dispersions + ["gaps"] * bool(len(fixed.typical_gaps))
        self.layout = Layout(fixed.design, [term.design for term in groups])
        self.spans, self.size = self.layout.spans, self.layout.size
        require_distinct(self.coordinate_names())
        self.priors = self._set_priors(given, observed)

    @property
    def effects(self) -> int:
        """How many the group terms have, over all the outputs."""
        return sum(term.size for term in self.groups) * len(self.fixed.suffixes)

    @property
    def is_wide(self) -> bool:
        return self.effects > MANY_EFFECTS

    @property
    def start(self) -> Parameters:
        """Where the responses alone would put them."""
        coefficients = np.zeros((len(self.fixed.suffixes), self.size))
        log_aux = np.hstack([np.zeros(len(self._dispersions)), np.log(self.fixed.typical_gaps)])
        return Parameters(coefficients, log_aux, [term.start for term in self.groups])

    def params(self, hyper: list[np.ndarray]) -> dict[str, Any]:
        params = self.fixed.params | dict.fromkeys(self._dispersions, positive())
        for term, own in zip(self.groups, hyper, strict=True):
            params |= term.params(own)
        return params

    def coordinate_names(self) -> list[str]:
        leaves = self.fixed.coordinate_names() | {name: [name] for name in self._dispersions}
        for term in self.groups:
            leaves |= term.coordinate_names()
        return [name for leaf in sorted(leaves) for name in leaves[leaf]]

    def aux(self, leaves: dict[str, Array]) -> Array:
        """The `aux_leaves` in one array, with points on the last axis as they have them."""
        like = next(iter(leaves.values()))
        xp, own = namespace(like), [leaves[name] for name in self.aux_leaves]
        none = xp.zeros((0, like.shape[-1]), like.dtype)
        return xp.concatenate([none, *map(xp.atleast_2d, own)])

    def split_aux(self, aux: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `aux`."""
        pieces = np.split(aux, range(1, len(self.aux_leaves)))
        return dict(zip(self.aux_leaves, pieces, strict=False))

    def log_prior(self, fixed: Array, log_aux: Array) -> Array:
        """Of the fixed coefficients and of `log_aux`, at each point."""
        aux, count = namespace(log_aux).exp(log_aux), len(self._dispersions)
        dispersions = self._dispersion_prior.log_density(aux[:count], log_aux[:count])
        return self.fixed.log_prior(fixed, aux[count:]) + dispersions + log_aux.sum(0)

    def prior_gradient(
        self, fixed: np.ndarray, log_aux: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        aux, count = np.exp(log_aux, dtype=float), len(self._dispersions)
        by_fixed, by_gaps = self.fixed.prior_gradient(fixed, aux[count:])
        by_dispersions = self._dispersion_prior.gradient(aux[:count], log_aux[:count])
        return by_fixed, 1 + aux * np.concatenate([by_dispersions, by_gaps])

    def report(
        self, draws: Parameters, log_sds: list[np.ndarray], shape: tuple[int, ...]
    ) -> LabelledDraws:
        """Every parameter as written, with draws in this shape. It overwrites `draws`."""
        aux, count = np.exp(draws.log_aux, dtype=float), len(self._dispersions)
        arrays = list(self.fixed.report(draws.coefficients[:, self.spans[0]], aux[count:]))
        for name, own in zip(self._dispersions, aux, strict=False):
            written = own / (1 + own) if name == self.family.chance else self.unit * own
            arrays.append(by_output(name, [""], written[None]))
        for term, own, hyper in zip(self.groups, log_sds, draws.hyper, strict=True):
            arrays += term.report_scales(own, hyper)
        for term, span in zip(self.groups, self.spans[1:], strict=True):
            arrays += term.report_effects(draws.coefficients[:, span])
        return LabelledDraws(
            [replace(x, values=x.values.T.reshape(*shape, len(x.labels))) for x in arrays]
        )

    def _set_priors(self, given: dict[str, Prior], observed: Observed) -> dict[str, str]:
        dispersions = [self._slot(name, observed) for name in self._dispersions]
        slots = [self.fixed.slots(), dispersions, *(term.slots() for term in self.groups)]
        every = [slot for own in slots for slot in own]
        priors, printed = assign(every, given)
        self.defaults = [slot for slot, p in zip(every, priors, strict=True) if p is slot.default]
        remaining = iter(priors)
        fixed, dispersion, *groups = [list(islice(remaining, len(own))) for own in slots]
        self.fixed.set_priors(fixed)
        units = [1.0 if name == self.family.chance else self.unit for name in self._dispersions]
        self._dispersion_prior = Product(dispersion, units)
        for term, own in zip(self.groups, groups, strict=True):
            term.set_priors(own)
        return printed

    def _slot(self, name: str, observed: Observed) -> Slot:
        if name == self.family.chance:
            return Slot((name,), name, Prior.parse("Beta(1, 1)"), "chance")
        return Slot((name,), name, self.family.dispersion_prior(observed, self.unit), "positive")
