"""The fixed terms' parameters, priors and reported draws, with an ordinal response's cutpoints."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.errors import SettingError
from ergodica.families.distributions import IndependentPriors, Prior
from ergodica.families.scales import Scale
from ergodica.formula.terms import Term
from ergodica.regression.design.columns import Design
from ergodica.regression.structure import names
from ergodica.regression.structure.horseshoe_prior import HorseshoePrior, horseshoes_among
from ergodica.regression.structure.priors import EVERY_COEFFICIENT, PriorSlot
from ergodica.target.labelled import LabelledArray
from ergodica.target.supports import positive, real

DEFAULT_SCALE = 2.5
FLAT = Prior.normal(0, np.inf)
OWN_LEAF = 300  # a larger term of codes is a leaf of `params`, where the metric can find it


class FixedTerms:
    """The fixed coefficients `b`: those of standardised columns, in units of the response's spread.

    The map to the coefficients as written is affine, so a prior on those needs no Jacobian.

    Args:
        suffixes: what each linear predictor adds to a parameter's name.
        cutpoints: their names, for an ordinal response. The first is sampled as minus the
            intercept, and the rest by the gaps between them.

    Attributes:
        shrunk: the horseshoe prior of each slope that has one, by position. A `HorseshoeTerm`
            supplies its density.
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
        self._positions = {
            str(leaf): np.flatnonzero(self._leaves == leaf) for leaf in np.unique(self._leaves)
        }
        self._pieces = self._consecutive_pieces()

    @property
    def params(self) -> dict[str, Any]:
        shape = self.location.shape
        params = {leaf: real(*shape, len(own)) for leaf, own in self._positions.items()}
        return params | ({"gaps": positive(len(self.cutpoints) - 1)} if self.cutpoints[1:] else {})

    def coordinate_names(self) -> dict[str, list[str]]:
        """The names of its coordinates, by leaf of `params`."""
        every = np.array([*self.cutpoints[:1], *self.design.names[self._first :]], object)
        own = {leaf: every[positions] for leaf, positions in self._positions.items()}
        leaves = {k: [name + s for s in self.suffixes for name in v] for k, v in own.items()}
        return leaves | ({"gaps": [*self.cutpoints[1:]]} if self.cutpoints[1:] else {})

    def slots(self) -> list[PriorSlot]:
        """A slot for the prior of each coefficient, output by output, and then of each cutpoint."""
        at_means, slots = bool(self.design.means.any()), []
        for suffix, location in zip(self.suffixes, np.atleast_1d(self.location), strict=True):
            slots += self._slots(suffix, float(location), at_means)[self._first :]
        for i, name in enumerate(self.cutpoints):
            default = Prior.normal(self.typical_cutpoints[i], DEFAULT_SCALE, at_means)
            slots.append(PriorSlot((name, "cutpoint", EVERY_COEFFICIENT), name, default))
        return slots

    def set_priors(self, priors: list[Prior]) -> None:
        """Take a prior for each of `slots`."""
        design, first, count = self.design, self._first, len(self.cutpoints)
        shrunk = horseshoes_among(priors, len(self.suffixes))
        self.shrunk = {place + first: prior for place, prior in shrunk.items()}
        priors = [FLAT if isinstance(prior, HorseshoePrior) else prior for prior in priors]
        gains = np.tile(self.unit / design.scales[first:], len(self.suffixes))
        signs = np.concatenate([design.constant[first:], -np.ones(count)])
        origins = np.multiply.outer(self.location, signs).ravel()
        self._prior = IndependentPriors(priors, np.concatenate([gains, np.ones(count)]), origins)
        at_means = np.array([prior.at_means for prior in priors], bool)
        at_means = at_means.reshape(len(self.suffixes), len(signs))
        # An intercept as written, or at the means, is the sampled one less a sum of the slopes.
        leans = [
            (signs * ~at_means, design.centres / design.scales),
            (signs * at_means, (design.centres - design.means) / design.scales),
        ]
        self._leans = [
            (where[..., None], lean) for where, lean in leans if where.any() and lean.any()
        ]

    @property
    def size(self) -> int:
        return len(self.design.names)

    @property
    def typical_gaps(self) -> np.ndarray:
        return np.diff(self.typical_cutpoints) if self.cutpoints else np.zeros(0)

    @property
    def precisions(self) -> np.ndarray:
        """One over the squares of the priors' scales, with axes (output, coefficient)."""
        each = self._prior.precisions.reshape(len(self.suffixes), -1)
        return np.roll(each[:, : self.size], self._first, axis=1)

    def coefficients(self, leaves: dict[str, Array]) -> Array:
        """`b`, with axes (output, coefficient, point), from the leaves of `params`."""
        like = next(iter(leaves.values()))
        xp, outputs, points = namespace(like), len(self.suffixes), like.shape[-1]
        pieces = [leaves[leaf].reshape(outputs, -1, points)[:, own] for leaf, own in self._pieces]
        return xp.concatenate([xp.zeros((outputs, 0, points), like.dtype), *pieces], axis=1)

    def leaves(self, coefficients: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `coefficients`, except that each leaf has an axis of outputs."""
        return {leaf: coefficients[:, own] for leaf, own in self._positions.items()}

    def log_prior(self, b: Array, gaps: Array) -> Array:
        return self._prior.log_density(self._with_priors(b, gaps))

    def log_prior_integral(self) -> float:
        """The log of the integral of exp(`log_prior`). The map in `_with_priors` has Jacobian 1."""
        count = len(self.cutpoints)
        if count < 2:
            return self._prior.log_integral()
        if any(np.ptp(where[0, -count:]) for where, _ in self._leans):
            raise SettingError(
                "The evidence needs the cutpoints' priors all with numeric terms at their means, "
                "or none. Give a prior to every cutpoint."
            )
        return self._prior.log_integral() + self._prior.log_chance_of_order(count)

    def prior_gradient(self, b: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradients of `log_prior` in `b` and in the gaps between cutpoints."""
        slopes = self._prior.gradient(self._with_priors(b, gaps)).reshape(len(b), -1, b.shape[-1])
        by_b, by_gaps = slopes, gaps
        if self.cutpoints:
            rest, by_cutpoint = np.split(slopes, [self.size - 1], axis=1)
            by_b = np.concatenate([-by_cutpoint.sum(1, keepdims=True), rest], axis=1)
            by_gaps = by_cutpoint[0, :0:-1].cumsum(0)[::-1]
        for where, lean in self._leans:
            by_b = by_b - lean[:, None] * (where * slopes).sum(1, keepdims=True)
        return by_b, by_gaps

    def report(self, b: np.ndarray, gaps: np.ndarray) -> Iterator[LabelledArray]:
        """The coefficients and cutpoints as written, in arrays with axes (label, draw)."""
        by_draw, suffixes = np.moveaxis(b, -1, 0).astype(float), self.suffixes
        written = self.design.as_written(by_draw, np.atleast_1d(self.location), self.unit).T.copy()
        ends = accumulate(size for _, size, *_ in self._terms)
        for (term, size, _, coded), end in zip(self._terms, ends, strict=True):
            own = slice(max(end - size, self._first), end)
            if not coded:
                pairs = zip(self.design.names[own], written[own], strict=True)
                yield from (names.by_output(name, suffixes, draws) for name, draws in pairs)
            elif labels := [
                name + suffix for name in self.design.names[own] for suffix in suffixes
            ]:
                yield LabelledArray(term, np.concatenate(written[own]), labels, "named")
        if self.cutpoints:
            cutpoints = np.array(list(accumulate(gaps, initial=-written[0, 0])))
            labels = [name.removeprefix("cutpoint[")[:-1] for name in self.cutpoints]
            yield LabelledArray("cutpoint", cutpoints, labels, "indexed")

    def _with_priors(self, b: Array, gaps: Array) -> Array:
        """The quantities that have priors, in the order of `slots`, on the sampled scale."""
        xp, values = namespace(b), b
        if self.cutpoints:
            cutpoints = xp.pad(gaps.cumsum(0), [(1, 0), (0, 0)]) - b[:, :1]
            values = xp.concatenate([b[:, 1:], cutpoints], axis=1)
        for where, lean in self._leans:
            values = values - where.astype(b.dtype) * (lean.astype(b.dtype) @ b)[:, None]
        return values.reshape(-1, b.shape[-1])

    def _consecutive_pieces(self) -> list[tuple[str, slice]]:
        """The runs of coefficients that lie in one leaf: each as that leaf, and a slice of it."""
        changes = np.flatnonzero(self._leaves[1:] != self._leaves[:-1]) + 1
        pieces, taken = [], dict.fromkeys(self.params, 0)
        for run in np.split(self._leaves, changes) if len(self._leaves) else ():
            leaf = str(run[0])
            pieces.append((leaf, slice(taken[leaf], taken[leaf] + len(run))))
            taken[leaf] += len(run)
        return pieces

    def _slots(self, suffix: str, location: float, at_means: bool) -> list[PriorSlot]:
        design, slots = self.design, list[PriorSlot]()
        for term, size, numeric, coded in self._terms:
            starred = [f"{term}=*"] if coded else []
            for position in range(len(slots), len(slots) + size):
                name, constant = design.names[position], bool(design.constant[position])
                label = (name if numeric or not coded else starred[0]) + suffix * constant
                keys = [name + suffix, name, *(key + suffix for key in [*starred, term]), *starred]
                sd = DEFAULT_SCALE * self.unit / design.scales[position]
                default = Prior.normal(location * constant, sd, at_means and constant)
                domain = "real" if constant else "slope"
                slots.append(PriorSlot((*keys, term, EVERY_COEFFICIENT), label, default, domain))
        return slots
