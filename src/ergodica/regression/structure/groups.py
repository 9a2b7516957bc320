"""A group term's columns, parameters, priors and reported draws."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.families.distributions import IndependentPriors, Prior
from ergodica.families.special import LOG_ROOT_TWO_PI
from ergodica.formula.terms import Group
from ergodica.regression.design.columns import GroupDesign, standardise
from ergodica.regression.structure import names
from ergodica.regression.structure.covariance import (
    angles_of,
    correlation_root,
    covariance,
    lkj,
    lkj_log_integral,
)
from ergodica.regression.structure.priors import PriorSlot
from ergodica.target.labelled import LabelledArray
from ergodica.target.supports import real

FARTHEST = 1000  # a column's mean, in sds, up to which float32 will do for its effects


class GroupTerm:
    """A term such as (1 + x|g). Its effects are sampled on standardised columns.

    Its `hyper` parameters are the `scales` and then any `angles` of `covariance`.

    Args:
        key: the prefix of its leaves of `params`, and of its keys in the data.
        suffixes: what each output adds to a parameter's name.
        order: in which its effects are sampled, if not the formula's.
    """

    def __init__(
        self,
        key: str,
        group: Group,
        weights: np.ndarray,
        unit: float,
        suffixes: Sequence[str],
        order: np.ndarray | None = None,
    ) -> None:
        self.key, self.name, self.levels = key, group.name, group.factor.levels
        self.suffixes, self.outputs = suffixes, (len(suffixes),) if any(suffixes) else ()
        terms = [term for term in group.terms for _ in range(term.size)]
        self.order = np.arange(len(terms)) if order is None else order
        self.effects = [group.effects[i] for i in self.order]
        self.terms = [terms[i].name for i in self.order]
        self.correlated = group.correlated and len(terms) > 1

        is_intercept = np.array([not terms[i].parts for i in self.order])
        centres, self.scales = standardise(group, weights, bool(is_intercept.any()))[:, self.order]
        self.centres = centres * ~is_intercept
        self.centring = np.eye(len(terms)) + np.outer(is_intercept, self.centres / self.scales)
        self.units = unit / self.scales
        moments = self.order, self.centres, self.scales
        self.design = GroupDesign(key, len(self.levels), *moments, bool(is_intercept.all()))

    @property
    def size(self) -> int:
        return self.design.size

    @property
    def governed(self) -> int:
        """About how many independent draws each of `hyper` is estimated from."""
        return len(self.levels)

    @property
    def start(self) -> np.ndarray:
        """The first `hyper` of each output. Correlated effects start independent once centred."""
        hyper = np.zeros(len(self.effects))
        if self.correlated:
            sds = np.sqrt(np.diag(uncentred := self._uncentred_covariance))
            hyper = np.hstack([np.log(sds / sds[0]), angles_of(uncentred / np.outer(sds, sds))])
        return np.tile(hyper, (len(self.suffixes), 1))

    def params(self, hyper: np.ndarray) -> dict[str, Any]:
        """Its leaves of `params`, starting at `hyper`."""
        count = len(self.effects)
        starts = self.leaves(hyper.reshape(*self.outputs, -1, 1), np.zeros((count, 0)))
        effects = {f"{self.key}.z{i}": real(*self.outputs, len(self.levels)) for i in range(count)}
        return {name: x[..., 0] for name, x in starts.items() if name not in effects} | effects

    def hyper(self, leaves: dict[str, Array]) -> Array:
        """Its unconstrained sds and correlations, with axes (output, parameter, point)."""
        return self._joined(leaves, ["scales", "angles"][: 1 + self.correlated])

    def z(self, leaves: dict[str, Array]) -> Array:
        """Its effects' sampled coordinates, with axes (output, coefficient, point)."""
        return self._joined(leaves, [f"z{i}" for i in range(len(self.effects))])

    def leaves(self, hyper: np.ndarray, z: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `hyper` and `z`."""
        count = len(self.effects)
        leaves = {"scales": hyper[..., :count, :]}
        leaves |= {"angles": hyper[..., count:, :]} if self.correlated else {}
        leaves |= {f"z{i}": part for i, part in enumerate(np.split(z, count, axis=-2))}
        return {f"{self.key}.{leaf}": values for leaf, values in leaves.items()}

    def coordinate_names(self) -> dict[str, list[str]]:
        """The names of its coordinates, by leaf of `params`."""
        leaves = {"scales": [names.sd(effect, self.name) for effect in self.effects]}
        if self.correlated:
            below = zip(*np.tril_indices(len(self.effects), -1), strict=True)
            leaves["angles"] = [self._correlation_name(*pair) for pair in below]
        for i, effect in enumerate(self.effects):
            leaves[f"z{i}"] = [names.of_level(effect, self.name, level) for level in self.levels]
        return {
            f"{self.key}.{leaf}": [name + suffix for suffix in self.suffixes for name in own]
            for leaf, own in leaves.items()
        }

    def slots(self) -> list[PriorSlot]:
        """A slot for the prior of each sd, output by output, and then one for the correlations.

        If x = 0 is far from the data, the intercept there varies with the slopes, so the default
        for its sd is wider.
        """
        reach = np.sqrt(np.diag(self._uncentred_covariance)) if self.correlated else 1.0
        slots = []
        for suffix in self.suffixes:
            for effect, term, scale in zip(
                self.effects, self.terms, self.units * reach, strict=True
            ):
                name = names.sd(effect, self.name)
                aliases = [
                    f"sd({one}|{self.name})" for one in (effect, term.replace("Intercept", "1"))
                ]
                keys = (name + suffix, name, *aliases, "sd")
                slots.append(PriorSlot(keys, name, Prior.half_normal(scale), "positive"))
        if self.correlated:
            pairs = [self._correlation_name(*pair) for pair in self._pairs]
            keys = (*pairs[: len(pairs) == 1], label := f"cor({self.name})", "cor")
            slots.append(PriorSlot(keys, label, Prior.parse("LKJ(1)"), "correlation"))
        return slots

    def set_priors(self, priors: list[Prior]) -> None:
        """Take a prior for each of `slots`."""
        count, self._concentration = len(self.effects), priors[-1].shape
        starts = range(0, count * len(self.suffixes), count)
        self._sd_priors = [IndependentPriors(priors[i : i + count], self.units) for i in starts]

    def log_prior(self, output: int, log_sds: Array, angles: Array) -> Array:
        """The log prior of one output's log sds and angles, at each point."""
        prior = self._sd_priors[output].log_density(namespace(log_sds).exp(log_sds), log_sds)
        correlations = lkj(angles, len(log_sds), self._concentration) if self.correlated else 0
        return prior + log_sds.sum(0) + correlations

    def log_prior_integral(self) -> float:
        """The log normalising constant of `log_prior` and the effects' density, for all outputs."""
        angles = lkj_log_integral(len(self.effects), self._concentration) if self.correlated else 0
        own = angles + self.size * LOG_ROOT_TWO_PI
        return sum(own + prior.log_integral(lowest=0) for prior in self._sd_priors)

    def sd_precisions(self, output: int) -> np.ndarray:
        """One over the squares of the sds' priors' scales."""
        return self._sd_priors[output].precisions

    def precision(self, hyper: np.ndarray) -> np.ndarray:
        """A level's prior precision at one output's `hyper`, as a `BlockPrior` holds it."""
        scales, angles = np.split(hyper[:, None], [len(self.effects)])
        inverse = np.linalg.pinv(covariance(scales, angles, self.centring).root[..., 0])
        return (inverse.T @ inverse)[None]

    def log_sds(self, hyper: np.ndarray) -> np.ndarray:
        """The effects' log sds on the sampled scale, with axes (output, effect, draw)."""
        count, hyper = len(self.effects), hyper.astype(float)
        return np.array([covariance(x[:count], x[count:], self.centring).log_sds for x in hyper])

    def report_scales(self, log_sds: np.ndarray, hyper: np.ndarray) -> Iterator[LabelledArray]:
        """The sds and correlations, in arrays with axes (label, draw)."""
        count, sds = len(self.effects), np.exp(log_sds, dtype=float) * self.units[:, None]
        roots = np.array([correlation_root(x[count:].astype(float), count) for x in hyper])
        for i in np.argsort(self.order):
            yield names.by_output(names.sd(self.effects[i], self.name), self.suffixes, sds[:, i])
        for i, j in self._pairs:
            correlations = np.sum(roots[:, i] * roots[:, j], axis=1)
            yield names.by_output(self._correlation_name(i, j), self.suffixes, correlations)

    def report_effects(self, effects: np.ndarray) -> Iterator[LabelledArray]:
        """The effects as written, from those on the centred columns with draws on the last axis.

        They stay in the sampler's precision, and are changed in place, unless a column is so far
        from 0 that its slopes would swamp the intercepts' digits.
        """
        if abs(self.centring).max() > FARTHEST:
            effects = effects.astype(float)
        count, labels = len(self.effects), names.subscripts(self.levels, self.suffixes)
        values = np.split(effects, count, axis=1)
        for i, j in np.argwhere(self.centring - np.eye(count)):
            values[i] -= self.centring[i, j].item() * values[j]
        for i in np.argsort(self.order):
            values[i] *= self.units[i].item()
            by_label = values[i].swapaxes(0, 1).reshape(len(labels), effects.shape[-1])
            yield LabelledArray(
                names.effect(self.effects[i], self.name), by_label, labels, "effects"
            )

    def _joined(self, leaves: dict[str, Array], kinds: list[str]) -> Array:
        own = [leaves[f"{self.key}.{kind}"] for kind in kinds]
        return namespace(own[0]).concatenate([x if self.outputs else x[None] for x in own], axis=1)

    @property
    def _pairs(self) -> Iterator[tuple[int, int]]:
        return combinations(np.argsort(self.order) if self.correlated else (), 2)

    def _correlation_name(self, *pair: Any) -> str:
        one, other = (self.effects[i] for i in sorted(pair, key=self.order.__getitem__))
        return names.correlation(one, other, self.name)

    @property
    def _uncentred_covariance(self) -> np.ndarray:
        inverse = np.linalg.inv(self.centring)
        return inverse @ inverse.T
