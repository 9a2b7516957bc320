"""The generalised linear model, as sampled: standardised columns, and priors as written."""

from collections import OrderedDict
from functools import partial
from itertools import islice

import jax.numpy as jnp
import numpy as np
from jax import Array

from ergodica.models.regression.distributions import Prior, Product
from ergodica.models.regression.families import Family
from ergodica.models.regression.fixed import FixedTerms
from ergodica.models.regression.names import require_distinct
from ergodica.models.regression.priors import Slot, assign
from ergodica.models.regression.varying import GroupTerms, each_output
from ergodica.target.model import Model
from ergodica.target.supports import positive

_DISPERSION_PRIORS = {"phi": "Exponential(mean 10)", "shape": "HalfCauchy(10)"}


class LinearModel(Model):
    """Fixed terms, group terms and a family. The model keeps none of the rows.

    Attributes:
        priors: each prior in words, by what it applies to.
    """

    _indices_in_range = True

    def __init__(
        self, family: Family, fixed: FixedTerms, groups: GroupTerms, given: dict[str, Prior]
    ) -> None:
        self.family, self.fixed, self.groups, self.unit = family, fixed, groups, fixed.unit
        self._dispersions = [family.dispersion] if family.dispersion else []
        params = fixed.params | dict.fromkeys(self._dispersions, positive())
        for group in groups.terms:
            params |= group.params
        super().__init__(self._log_prior, self._log_likelihood, params)
        require_distinct(self._coordinate_names())
        self.priors = self._set_priors(given)

    def _set_priors(self, given: dict[str, Prior]) -> dict[str, str]:
        dispersions = [Slot((n,), n, self._default(n), "positive") for n in self._dispersions]
        slots = [self.fixed.slots(), dispersions, *(group.slots() for group in self.groups.terms)]
        priors, printed = assign([slot for own in slots for slot in own], given)
        remaining = iter(priors)
        fixed, dispersion, *groups = [list(islice(remaining, len(own))) for own in slots]
        self.fixed.set_priors(fixed)
        self._dispersion_prior = Product(dispersion, self.unit)
        for group, own in zip(self.groups.terms, groups, strict=True):
            group.set_priors(own)
        return printed

    def _default(self, dispersion: str) -> Prior:
        if dispersion == "sigma":
            return Prior.half_normal(self.unit)
        return Prior.parse(_DISPERSION_PRIORS[dispersion])

    def _log_prior(self, p: dict[str, Array]) -> Array:
        pairs = self.groups.at(p)
        terms = [group.log_prior(p, own) for group, own in pairs]
        if self.fixed.design.names:
            b = self.fixed.coefficients(p)
            for group, own in pairs:
                if group.shifted.any():
                    b -= own.shift @ group.directions.astype(b.dtype)
            terms.append(self.fixed.log_prior(p, b))
        for name in self._dispersions:
            terms.append(self._dispersion_prior.log_density(p[name][None], jnp.log(p[name][None])))
        return sum(terms[1:], terms[0])

    def _log_likelihood(self, p: dict[str, Array], row: dict[str, Array]) -> Array:
        family, fixed = self.family, self.fixed
        terms = [x for group, own in self.groups.at(p) for x in group.predict(own, row)]
        if fixed.design.names:
            predict = each_output(partial(fixed.design.predict, row=row), fixed.location.shape)
            terms.append(predict(fixed.coefficients(p)))
        predictor = sum(terms[1:], terms[0])
        if not family.is_standardised:
            predictor += fixed.location.astype(predictor.dtype)
        if "offset" in row:
            predictor += row["offset"]
        extras = [p[name] for name in self._dispersions]
        extras += [row["trials"]] if family.has_trials else []
        extras += [fixed.gaps(p)] if family.is_ordinal else []
        value = family.log_likelihood(row["y"], predictor, *extras)
        return value * row["weight"] if "weight" in row else value

    def _report(self, draws: dict[str, np.ndarray]) -> OrderedDict[str, np.ndarray]:
        chains, count = next(iter(draws.values())).shape[:2]
        flat = {name: x.reshape(chains * count, *x.shape[2:]) for name, x in draws.items()}
        groups = self.groups.drawn(flat)
        report: dict[str, np.ndarray] = {}
        if self.fixed.design.names:
            b = self.fixed.coefficients(flat, np.concatenate).astype(np.float64)
            for group, drawn in groups:
                if group.shifted.any():
                    b -= np.moveaxis(np.asarray(drawn.shift), -1, 0) @ group.directions
            report = self.fixed.report(flat, b)
        report |= {name: self.unit * flat[name].astype(np.float64) for name in self._dispersions}
        for group, drawn in groups:
            report |= group.report_scales(drawn)
        for group, drawn in groups:
            report |= group.report_effects(drawn)
        return OrderedDict((name, x.reshape(chains, count)) for name, x in report.items())

    def _coordinate_name(self, coordinate: int) -> str:
        return self._coordinate_names()[coordinate]

    def _coordinate_names(self) -> list[str]:
        leaves = self.fixed.coordinate_names() | {name: [name] for name in self._dispersions}
        for group in self.groups.terms:
            leaves |= group.coordinate_names()
        return [name for leaf in sorted(leaves) for name in leaves[leaf]]
