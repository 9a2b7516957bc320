"""The generalised linear model, as sampled: standardised columns, and priors as written."""

from collections import OrderedDict

import jax.numpy as jnp
import numpy as np
from jax import Array

from ergodica.models.regression.design import Design
from ergodica.models.regression.families import Family
from ergodica.models.regression.responses import Response
from ergodica.models.regression.terms import Term, require_distinct
from ergodica.target.model import Model
from ergodica.target.supports import positive, real

DEFAULT_SCALE = 2.5
PHI_MEAN = 10.0


class LinearModel(Model):
    """`b` holds the coefficients of standardised columns, in units of the response's spread.

    The map to the coefficients as written is affine, so a prior on those needs no Jacobian.
    The default priors are N(0, 2.5) on `b` itself. The model keeps none of the rows.
    """

    def __init__(
        self, design: Design, family: Family, response: Response, prior_scale: float | None
    ) -> None:
        self.design, self.family, self.prior_scale = design, family, prior_scale
        self.location, self.unit = response.location, response.unit
        self._offset = 0.0 if response.standardised else response.location
        self._dispersions = [family.dispersion] if family.dispersion else []
        require_distinct(self._coordinate_names())
        params = {"b": real(len(design.names))} | dict.fromkeys(self._dispersions, positive())
        super().__init__(self._log_prior, self._log_likelihood, params)

    def _log_prior(self, p: dict[str, Array]) -> Array:
        if self.prior_scale is None:
            scores = p["b"] / DEFAULT_SCALE
        else:
            scores = self.design.as_written(p["b"], self.location, self.unit) / self.prior_scale
        sigma, phi = p.get("sigma", 0.0), p.get("phi", 0.0)
        return -0.5 * (jnp.sum(scores**2) + sigma**2) - phi / PHI_MEAN

    def _log_likelihood(self, p: dict[str, Array], row: dict[str, Array]) -> Array:
        predictor = self._offset + self.design.predict(p["b"], row)
        dispersions = [p[name] for name in self._dispersions]
        return self.family.log_likelihood(row["y"], predictor, *dispersions)

    def _report(self, draws: dict[str, np.ndarray]) -> OrderedDict[str, np.ndarray]:
        b = self.design.as_written(np.asarray(draws["b"], np.float64), self.location, self.unit)
        report = OrderedDict(zip(self.design.names, np.moveaxis(b, -1, 0), strict=True))
        for name in self._dispersions:
            report[name] = self.unit * np.asarray(draws[name], np.float64)
        return report

    def _coordinate_names(self) -> list[str]:
        return [*self.design.names, *self._dispersions]

    def describe_priors(self, terms: list[Term]) -> dict[str, str]:
        """Each prior in words, by what it applies to."""
        if self.prior_scale is None:
            priors = self._default_priors(terms)
        else:
            priors = {"every coefficient": f"Normal(0, {self.prior_scale:g})"}
        others = {"sigma": f"HalfNormal({self.unit:.4g})", "phi": f"Exponential(mean {PHI_MEAN:g})"}
        return priors | {name: others[name] for name in self._dispersions}

    def _default_priors(self, terms: list[Term]) -> dict[str, str]:
        scales = DEFAULT_SCALE * self.unit / self.design.scales
        sd = dict(zip(self.design.names, scales, strict=True))
        at_means = ", with numeric terms at their means" if self.design.centres.any() else ""
        priors: dict[str, str] = {}
        for term in terms:
            if term.is_numeric:
                priors |= {name: f"Normal(0, {sd[name]:.4g})" for name in term.names}
                continue
            mean, note = (self.location, at_means) if term.is_constant else (0, "")
            name = f"{term.name}=*" if term.parts else term.name
            priors[name] = f"Normal({mean:.6g}, {DEFAULT_SCALE * self.unit:.4g}){note}"
        return priors
