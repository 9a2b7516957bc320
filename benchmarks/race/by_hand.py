"""The posteriors with gradients derived by hand, in NumPy, for any form of design matrix.

A point `theta` holds the coefficients and then, for the negative binomial, log phi.
"""

import numpy as np
from scipy import optimize, sparse
from scipy.special import digamma, expit, gammaln

PRIOR_SD = 2.5
PRIOR_MEAN_OF_PHI = 10.0


def binomial(logit, successes, trials):
    """The log likelihood, its gradient in `logit`, and each row's softplus. Overwrites `logit`."""
    value = successes @ logit
    with np.errstate(over="ignore", invalid="ignore"):  # samplers reject what is not finite
        odds = np.exp(logit, out=logit)
        total = odds + 1
        odds /= total
    odds *= trials
    softplus = np.log(total, out=total)
    return value - trials @ softplus, np.subtract(successes, odds, out=odds), softplus


class Logistic:
    def __init__(self, x, y, trials=None):
        self.x, self.y, self.dimension = x, np.asarray(y, float), x.shape[1]
        self.trials = np.ones(len(y)) if trials is None else np.asarray(trials, float)

    def __call__(self, b):
        """The log density and its gradient."""
        value, residuals, _ = binomial(self.x @ b, self.y, self.trials)
        return value - b @ b / (2 * PRIOR_SD**2), residuals @ self.x - b / PRIOR_SD**2

    def precision(self, b):
        """Minus the Hessian. The design must be a SciPy sparse array."""
        return coefficient_precision(self.x, self.x @ b, self.trials)

    def start(self):
        return np.zeros(self.dimension)


class NegativeBinomial:
    def __init__(self, x, y):
        self.x, self.y, self.dimension = x, np.asarray(y, float), x.shape[1] + 1
        self.levels, self.repeats = np.unique(self.y, return_counts=True)

    def __call__(self, theta):
        b, log_phi, phi, rows = theta[:-1], theta[-1], np.exp(theta[-1]), len(self.y)
        value, residuals, softplus = binomial(self.x @ b - log_phi, self.y, self.y + phi)
        value += self.repeats @ gammaln(self.levels + phi) - rows * gammaln(phi)
        value += log_phi - phi / PRIOR_MEAN_OF_PHI - b @ b / (2 * PRIOR_SD**2)
        in_phi = self.repeats @ digamma(self.levels + phi) - rows * digamma(phi) - softplus.sum()
        in_log_phi = phi * (in_phi - 1 / PRIOR_MEAN_OF_PHI) - residuals.sum() + 1
        return value, np.append(residuals @ self.x - b / PRIOR_SD**2, in_log_phi)

    def precision(self, theta):
        b, log_phi = theta[:-1], theta[-1]
        block = coefficient_precision(self.x, self.x @ b - log_phi, self.y + np.exp(log_phi))
        matrix, nudge = np.pad(block, (0, 1)), 1e-5 * np.eye(self.dimension)[-1]
        matrix[-1] = matrix[:, -1] = (self(theta - nudge)[1] - self(theta + nudge)[1]) / 2e-5
        return matrix

    def start(self):
        return np.log(self.y.mean()) * np.eye(self.dimension)[0]


def coefficient_precision(x, logit, trials):
    weights = trials * expit(logit) * expit(-logit)
    weighted = sparse.csr_array((x.data * weights.repeat(np.diff(x.indptr)), x.indices, x.indptr))
    weighted.resize(x.shape)
    return (x.T @ weighted).toarray() + np.eye(x.shape[1]) / PRIOR_SD**2


def laplace(density):
    """The mode, and a square root of the inverse Hessian there, by Newton's method."""

    def energy(theta):
        value, gradient = density(theta)
        return -value, -gradient

    options = {"initial_trust_radius": 100.0, "gtol": 0.01}
    found = optimize.minimize(
        energy,
        density.start(),
        method="trust-exact",
        jac=True,
        hess=density.precision,
        options=options,
    )
    return found.x, np.linalg.cholesky(np.linalg.inv(found.hess))
