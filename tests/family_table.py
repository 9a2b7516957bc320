"""Each numeric family's log density from SciPy. A row here gets a family all of tests/families."""

import numpy as np
from scipy import special, stats

TRIALS = 7


def poisson(y, eta):
    return stats.poisson.logpmf(y, np.exp(eta))


def negbinomial(y, eta, phi):
    return stats.nbinom.logpmf(y, phi, phi / (phi + np.exp(eta)))


def gamma(y, eta, shape):
    return stats.gamma.logpdf(y, shape, scale=np.exp(eta) / shape)


def lognormal(y, eta, sigma):
    return stats.lognorm.logpdf(y, sigma, scale=np.exp(eta))


def weibull(y, eta, shape):
    return stats.weibull_min.logpdf(y, shape, scale=np.exp(eta) / special.gamma(1 + 1 / shape))


def shapes(eta, phi):
    return phi * special.expit(eta), phi * special.expit(-eta)


def zero_inflated(base):
    def log_density(y, eta, *aux):
        own = base(y, eta, *aux[:-1])
        return np.where(y == 0, np.logaddexp(np.log(aux[-1]), own), own) - np.log1p(aux[-1])

    return log_density


def hurdle(base, has_zeros):
    def log_density(y, eta, *aux):
        positive = np.log(-np.expm1(base(0, eta, *aux[:-1]))) if has_zeros else 0
        own = base(np.where(y == 0, 1, y), eta, *aux[:-1]) - positive
        return np.where(y == 0, np.log(aux[-1]), own) - np.log1p(aux[-1])

    return log_density


TABLE = {  # of the response, the linear predictor and `aux`, in which a chance is its odds
    "gaussian": stats.norm.logpdf,
    "student": lambda y, eta, sigma: stats.t.logpdf(y, 4, eta, sigma),
    "binomial": lambda y, eta: stats.binom.logpmf(y, TRIALS, special.expit(eta)),
    "poisson": poisson,
    "negbinomial": negbinomial,
    "gamma": gamma,
    "lognormal": lognormal,
    "weibull": weibull,
    "exponential": lambda y, eta: stats.expon.logpdf(y, scale=np.exp(eta)),
    "beta": lambda y, eta, phi: stats.beta.logpdf(y, *shapes(eta, phi)),
    "beta_binomial": lambda y, eta, phi: stats.betabinom.logpmf(y, TRIALS, *shapes(eta, phi)),
    "zero_inflated_poisson": zero_inflated(poisson),
    "zero_inflated_negbinomial": zero_inflated(negbinomial),
    "hurdle_poisson": hurdle(poisson, has_zeros=True),
    "hurdle_negbinomial": hurdle(negbinomial, has_zeros=True),
    "hurdle_gamma": hurdle(gamma, has_zeros=False),
    "hurdle_lognormal": hurdle(lognormal, has_zeros=False),
}
