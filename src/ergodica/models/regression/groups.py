"""A group term's share of the model: its parameters, priors, part of the predictor and report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ergodica.files.blocks import slices
from ergodica.models.regression import hierarchy, names
from ergodica.models.regression.cases import Cases
from ergodica.models.regression.design import Design, entry, standardise
from ergodica.models.regression.distributions import Prior, Product
from ergodica.models.regression.information import Curvature
from ergodica.models.regression.priors import Slot
from ergodica.models.regression.terms import Group
from ergodica.target.supports import real

SHIFTED_LEVELS = 300  # with more, the effects' mean is well known, and a shift would couple them


class GroupTerm:
    """Effects are sampled on standardised columns, in units of the response's spread.

    Args:
        key: what its leaves of `params` and its columns of the data begin with.
        curvature: of the log likelihood of each of the `cases`, with a leading axis if there are
            several outputs.
        suffixes: what each output adds to a parameter's name.
    """

    def __init__(
        self,
        key: str,
        group: Group,
        design: Design,
        curvature: Curvature,
        cases: Cases,
        unit: float,
        suffixes: Sequence[str],
    ) -> None:
        self.key, self.name, self.levels = key, group.name, group.factor.levels
        self.suffixes = suffixes
        self.outputs = np.shape(curvature(cases[:1], group.factor.codes[:1]))[:-1]
        terms = [term for term in group.terms for _ in range(term.size)]
        pairs = zip(terms, group.effects, strict=True)
        directions = [design.counterpart(*pair) for pair in pairs]
        # Moving a slope on a centred column moves the intercept, so that needs a counterpart too.
        if len(self.levels) > SHIFTED_LEVELS or (not terms[0].parts and directions[0] is None):
            directions = [None] * len(terms)
        # `hierarchy` needs the effects that have a fixed counterpart to come last.
        self.order = np.argsort([direction is not None for direction in directions], kind="stable")
        self.effects = [group.effects[i] for i in self.order]
        self.terms = [terms[i].name for i in self.order]
        self.correlated = group.correlated and len(terms) > 1
        self.shifted = np.array([directions[i] is not None for i in self.order])

        is_intercept = np.array([not terms[i].parts for i in self.order])
        centred = bool(is_intercept.any())
        centres, self.scales = standardise(group, cases.weights, centred)[:, self.order]
        self.centres = centres * ~is_intercept
        self.centring = np.eye(len(terms)) + np.outer(is_intercept, self.centres / self.scales)
        self.units = unit / self.scales
        self.only_intercept = bool(is_intercept.all())
        self.directions = np.zeros((len(terms), len(design.names)) if self.shifted.any() else 0)
        for position in np.flatnonzero(self.shifted):
            self.directions[position] = directions[self.order[position]] / self.scales[position]
        self.information = self._information(group, curvature, cases)

    def data(self, group: Group) -> dict[str, np.ndarray]:
        """For a block of rows."""
        codes = {f"{self.key}.code": group.factor.codes.astype(np.int32)}
        if self.only_intercept:
            return codes
        return codes | {f"{self.key}.x": np.column_stack(self._columns(group)).astype(np.float32)}

    @property
    def params(self) -> dict[str, Any]:
        """They start where the effects on the centred columns are independent, if they may."""
        count, leaves = len(self.effects), {}
        sds = np.sqrt(np.diag(covariance := self._uncentred_covariance))
        ratios = np.log(sds / sds[0]) if self.correlated else np.zeros(count)
        leaves[f"{self.key}.scales"] = np.broadcast_to(ratios, (*self.outputs, count))
        if self.correlated:
            angles = hierarchy.angles_of(covariance / np.outer(sds, sds))
            leaves[f"{self.key}.angles"] = np.broadcast_to(angles, (*self.outputs, len(angles)))
        shape = (*self.outputs, len(self.levels))
        return leaves | {f"{self.key}.z{i}": real(*shape) for i in range(count)}

    def coordinate_names(self) -> dict[str, list[str]]:
        """By leaf of `params`."""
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

    def slots(self) -> list[Slot]:
        """The sds, output by output, and then the correlations.

        An intercept at 0, far from the data, varies with the slopes. Its default allows for that.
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
                slots.append(Slot(keys, name, Prior.half_normal(scale), "positive"))
        if self.correlated:
            pairs = [self._correlation_name(*pair) for pair in self._pairs]
            keys = (*pairs[: len(pairs) == 1], label := f"cor({self.name})", "cor")
            slots.append(Slot(keys, label, Prior.parse("LKJ(1)"), "correlation"))
        return slots

    def set_priors(self, priors: list[Prior]) -> None:
        """One for each of `slots`."""
        gains = np.tile(self.units, len(self.suffixes))
        self.sd_prior, self.concentration = Product(priors[: len(gains)], gains), priors[-1].shape

    def arguments(self, p: dict[str, Array]) -> tuple[Array, Array, Array | None, np.ndarray]:
        """Those of `effects_at`, with a leading axis if there are `outputs`."""
        z = jnp.stack([p[f"{self.key}.z{i}"] for i in range(len(self.effects))], axis=-2)
        scales, angles = p[f"{self.key}.scales"], p.get(f"{self.key}.angles")
        return z, scales, angles, self.information.astype(z.dtype)

    def effects_at(
        self, z: Array, scales: Array, angles: Array | None, information: Array
    ) -> hierarchy.Effects:
        return hierarchy.effects(z, scales, angles, information, self.centring, self.shifted)

    def log_prior(self, p: dict[str, Array], effects: hierarchy.Effects) -> Array:
        logs = effects.log_sd.ravel()
        total = (
            effects.log_density.sum() + self.sd_prior.log_density(jnp.exp(logs), logs) + logs.sum()
        )
        if self.correlated:
            angles = p[f"{self.key}.angles"]
            total += hierarchy.lkj(angles, len(self.effects), self.concentration).sum()
        return total

    def predict(self, effects: hierarchy.Effects, row: dict[str, Array]) -> list[Array]:
        """Each effect's part of one row's linear predictor."""
        code, count = row[f"{self.key}.code"], len(self.effects)
        own = [entry(effects.deviations[..., i, :], code) for i in range(count)]
        return (
            own if self.only_intercept else [own[i] * row[f"{self.key}.x"][i] for i in range(count)]
        )

    def report_scales(self, drawn: hierarchy.Effects) -> dict[str, np.ndarray]:
        """The sds and correlations, for draws along the last axis."""
        sds = np.exp(np.asarray(drawn.log_sd, np.float64)) * self.units[:, None]
        root, report = np.asarray(drawn.correlation_root, np.float64), dict[str, np.ndarray]()
        for i in np.argsort(self.order):
            report |= self._by_output(names.sd(self.effects[i], self.name), sds[..., i, :])
        for i, j in self._pairs:
            correlation = np.sum(root[..., i, :, :] * root[..., j, :, :], axis=-2)
            report |= self._by_output(self._correlation_name(i, j), correlation)
        return report

    def report_effects(self, drawn: hierarchy.Effects) -> dict[str, np.ndarray]:
        """They stay in the sampler's precision, and are rescaled in place."""
        values, report = np.asarray(drawn.values), dict[str, np.ndarray]()
        values *= self.units[:, None, None]
        for i in np.argsort(self.order):
            for j, level in enumerate(self.levels):
                name = names.of_level(self.effects[i], self.name, level)
                report |= self._by_output(name, values[..., i, j, :])
        return report

    def _by_output(self, name: str, draws: np.ndarray) -> dict[str, np.ndarray]:
        each = draws if self.outputs else [draws]
        return {name + suffix: x for suffix, x in zip(self.suffixes, each, strict=True)}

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

    def _columns(self, group: Group) -> list[np.ndarray]:
        columns = group.columns()
        moments = zip(self.order, self.centres, self.scales, strict=True)
        return [(columns[i] - centre) / scale for i, centre, scale in moments]

    def _information(self, group: Group, curvature: Curvature, cases: Cases) -> np.ndarray:
        count, cases = len(self.effects), replace(cases, terms=[], groups=[])
        sums = np.zeros((len(self.suffixes), count, count, len(self.levels)))
        for rows in slices(len(group)):
            own, some = group[rows], cases[rows]
            columns, codes = self._columns(own), own.factor.codes
            curvatures = np.atleast_2d(curvature(some, codes) * some.weights)
            for output, i, j in np.ndindex(sums.shape[:-1]):
                np.add.at(sums[output, i, j], codes, curvatures[output] * columns[i] * columns[j])
        floor = 1e-9 * np.eye(count)[..., None]
        return sums.reshape(*self.outputs, count, count, -1) + floor
