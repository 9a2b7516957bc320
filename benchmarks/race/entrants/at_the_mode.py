"""The answers that take no draws."""

import numpy as np
import tabmat
from glum import GeneralizedLinearRegressor, NegativeBinomialDistribution
from scipy import sparse

from race import by_hand, forms
from race.track import Moments


def laplace(entry):
    density = forms.sparse_density(entry.posterior)

    def run():
        mean, root = by_hand.laplace(density)
        sd = np.linalg.norm(root, axis=1)
        if forms.has_phi(entry.posterior):  # which is log-normal
            mean[-1] = np.exp(mean[-1] + sd[-1] ** 2 / 2)
            sd[-1] = mean[-1] * np.sqrt(np.expm1(sd[-1] ** 2))
        yield Moments(mean, sd)

    return run()


def point(entry):
    """glum minimises half the mean deviance, so the prior's penalty is divided by the rows."""
    posterior = entry.posterior
    density = forms.sparse_density(posterior)
    x, y, family = tabmat.from_csc(sparse.csc_matrix(density.x)), density.y, "binomial"
    if forms.has_phi(posterior):  # glum does not fit the dispersion, so it is given the mode's
        family = NegativeBinomialDistribution(np.exp(-by_hand.laplace(density)[0][-1]))
    model = GeneralizedLinearRegressor(
        family=family,
        alpha=1 / (len(y) * by_hand.PRIOR_SD**2),
        fit_intercept=False,  # it is a column, with the same prior as the rest
        gradient_tol=0.01 / len(y),
    )

    def run():
        yield Moments(model.fit(x, y).coef_)

    return run()
