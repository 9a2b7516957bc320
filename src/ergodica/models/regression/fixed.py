"""The fixed terms' share of the model, with the cutpoints of an ordinal response."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ergodica.models.regression.design import Design
from ergodica.models.regression.distributions import Prior, Product
from ergodica.models.regression.priors import EVERY_COEFFICIENT, Slot
from ergodica.models.regression.scales import Scale
from ergodica.models.regression.terms import Term
from ergodica.target.supports import positive, real

DEFAULT_SCALE = 2.5
OWN_LEAF = 300  # a larger term of codes is a leaf of `params`, where the metric can find it


class FixedTerms:
    """`b` holds the coefficients of standardised columns, in units of the response's spread.

    The map to the coefficients as written is affine, so a prior on those needs no Jacobian.

    Args:
        suffixes: what each linear predictor adds to a parameter's name.
        cutpoints: their names, for an ordinal response. The first is sampled as minus the
            intercept, and the rest by the gaps between them, relative to the observed gaps.
    """

    def __init__(
        self,
        terms: list[Term],
        design: Design,
        scale: Scale,
        suffixes: Sequence[str],
        cutpoints: Sequence[str],
    ) -> None:
        self.design, self.unit, self.suffixes = design, scale.unit, suffixes
        self.cutpoints, self.typical_cutpoints = cutpoints, -scale.location
        self.location = np.asarray(scale.location[0] if cutpoints else scale.location)
        self._first = int(bool(cutpoints))  # the first coefficient that is reported
        self._terms = [(term.name, term.size, term.is_numeric, term.is_coded) for term in terms]
        self._leaves = np.repeat(
            [f"b{i}" if t.is_coded and t.size > OWN_LEAF else "b" for i, t in enumerate(terms)],
            [term.size for term in terms],
        )
        self._pieces = self._consecutive_pieces()

    @property
    def params(self) -> dict[str, Any]:
        leaves = zip(*np.unique(self._leaves, return_counts=True), strict=True)
        params = {str(leaf): real(*self.location.shape, int(size)) for leaf, size in leaves}
        return params | ({"gaps": positive(len(self.cutpoints) - 1)} if self.cutpoints[1:] else {})

    def coordinate_names(self) -> dict[str, list[str]]:
        """By leaf of `params`."""
        every = np.array([*self.cutpoints[:1], *self.design.names[self._first :]], object)
        own = {str(leaf): every[self._leaves == leaf] for leaf in np.unique(self._leaves)}
        leaves = {k: [name + s for s in self.suffixes for name in v] for k, v in own.items()}
        return leaves | ({"gaps": [*self.cutpoints[1:]]} if self.cutpoints[1:] else {})

    def slots(self) -> list[Slot]:
        """The coefficients, output by output, and then the cutpoints."""
        at_means, slots = bool(self.design.means.any()), []
        for suffix, location in zip(self.suffixes, np.atleast_1d(self.location), strict=True):
            slots += self._slots(suffix, float(location), at_means)[self._first :]
        for i, name in enumerate(self.cutpoints):
            default = Prior.normal(self.typical_cutpoints[i], DEFAULT_SCALE, at_means)
            slots.append(Slot((name, "cutpoint", EVERY_COEFFICIENT), name, default))
        return slots

    def set_priors(self, priors: list[Prior]) -> None:
        """One for each of `slots`."""
        design, first, count = self.design, self._first, len(self.cutpoints)
        gains = np.tile(self.unit / design.scales[first:], len(self.suffixes))
        signs = np.concatenate([design.constant[first:], -np.ones(count)])
        origins = np.multiply.outer(self.location, signs).ravel()
        self._prior = Product(priors, np.concatenate([gains, np.ones(count)]), origins)
        at_means = np.array([prior.at_means for prior in priors], bool)
        at_means = at_means.reshape(*self.location.shape, len(signs))
        # An intercept as written, or at the means, is the sampled one less a sum of the slopes.
        leans = [
            (signs * ~at_means, design.centres / design.scales),
            (signs * at_means, (design.centres - design.means) / design.scales),
        ]
        self._leans = [(where, lean) for where, lean in leans if where.any() and lean.any()]

    def coefficients(self, p: dict[str, Any], join: Any = jnp.concatenate) -> Any:
        """The leaves as one vector, in the formula's order."""
        return join([p[leaf][..., piece] for leaf, piece in self._pieces], axis=-1)

    def gaps(self, p: dict[str, Any]) -> Any:
        observed = np.diff(self.typical_cutpoints)
        return p["gaps"] * observed.astype(p["gaps"].dtype) if len(observed) else jnp.zeros(0)

    def log_prior(self, p: dict[str, Array], b: Array) -> Array:
        values = b
        if self.cutpoints:
            values = jnp.concatenate([b[1:], jnp.pad(jnp.cumsum(self.gaps(p)), (1, 0)) - b[0]])
        for where, lean in self._leans:
            values -= where.astype(b.dtype) * (b @ lean.astype(b.dtype))[..., None]
        return self._prior.log_density(values.ravel())

    def report(self, draws: dict[str, np.ndarray], b: np.ndarray) -> dict[str, np.ndarray]:
        """For draws along the first axis."""
        written = self.design.as_written(b, self.location, self.unit)
        written = written.reshape(len(b), len(self.suffixes), len(self.design.names)).T.copy()
        report = {
            name + suffix: one
            for name, each in zip(
                self.design.names[self._first :], written[self._first :], strict=True
            )
            for suffix, one in zip(self.suffixes, each, strict=True)
        }
        if self.cutpoints:
            gaps = self.gaps(draws).T if "gaps" in draws else []
            report |= zip(self.cutpoints, accumulate(gaps, initial=-written[0, 0]), strict=True)
        return report

    def _consecutive_pieces(self) -> list[tuple[str, slice]]:
        changes = np.flatnonzero(self._leaves[1:] != self._leaves[:-1]) + 1
        pieces, taken = [], dict.fromkeys(self.params, 0)
        for run in np.split(self._leaves, changes) if len(self._leaves) else ():
            leaf = str(run[0])
            pieces.append((leaf, slice(taken[leaf], taken[leaf] + len(run))))
            taken[leaf] += len(run)
        return pieces

    def _slots(self, suffix: str, location: float, at_means: bool) -> list[Slot]:
        design, slots = self.design, list[Slot]()
        for term, size, numeric, coded in self._terms:
            starred = [f"{term}=*"] if coded else []
            for position in range(len(slots), len(slots) + size):
                name, constant = design.names[position], bool(design.constant[position])
                label = (name if numeric or not coded else starred[0]) + suffix * constant
                keys = [name + suffix, name, *(key + suffix for key in [*starred, term]), *starred]
                sd = DEFAULT_SCALE * self.unit / design.scales[position]
                default = Prior.normal(location * constant, sd, at_means and constant)
                slots.append(Slot((*keys, term, EVERY_COEFFICIENT), label, default))
        return slots
