"""y ~ Beta(μ phi, (1 − μ) phi), with mean μ = logistic(η) and variance μ (1 − μ) / (1 + phi)."""

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array, namespace
from ergodica.families.family import OF_PROBABILITIES, Aux, Score, gathered
from ergodica.families.gamma_noise import gamma_noise
from ergodica.families.known import Known
from ergodica.families.numeric import NumericFamily
from ergodica.families.scales import ObservedResponse, Scale, of_events
from ergodica.families.special import (
    digamma_less_log,
    expm1,
    log_beta_density,
    log_sigmoid,
    sigmoid,
)
from ergodica.families.tails import beta_log_odds

TINY = 1e-300


class Beta(NumericFamily):
    name, response, links = "beta", "proportions", OF_PROBABILITIES
    dispersion, information_power = "phi", 1

    def encoded(self, y: np.ndarray) -> np.ndarray:
        """y up to a half, and y − 1 above that, since float32 would round 1 − 10⁻⁸ to 1."""
        return np.where(y > 0.5, y - 1, y)

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        return log_beta_density(*shapes(eta, aux[0]), *_logs(y))

    def log_constant(self, y: Array, known: Known) -> Array:
        return -sum(_logs(y))

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        phi, pulls, by_phi = aux[0], [], np.zeros_like(eta[0])
        for log_y, logit in zip(_logs(y), (eta[0], -eta[0]), strict=True):
            log_mean = log_sigmoid(logit)
            shape, excess = phi * np.exp(log_mean), log_y - log_mean
            pulls.append(shape * (excess - digamma_less_log(shape)))
            by_phi += pulls[-1] - shape * expm1(excess)
        by_eta = pulls[0] * sigmoid(-eta) - pulls[1] * sigmoid(eta)
        return Score(by_eta, [gathered(by_phi, weights, phi, phi * digamma_less_log(phi))])

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        a, b = shapes(eta, aux[0])
        return (a * b / aux[0]) ** 2 * (special.zeta(2, a) + special.zeta(2, b))

    def scale(self, observed: ObservedResponse) -> Scale:
        return of_events(observed)

    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return sigmoid(eta[0])

    def support(self, known: Known) -> tuple[Array, Array]:
        return 0.0, 1.0

    def inner_log_odds(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        log_y, log_rest = _logs(y)
        return beta_log_odds(*shapes(eta, aux[0]), log_y - log_rest)

    def size_biased(self, y: Array, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        a, _ = shapes(eta, aux[0])
        return self.log_odds(y, known, eta + np.log1p(1 / a), [aux[0] + 1])

    def quantile(self, log_odds: np.ndarray, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        is_low, (a, b) = log_odds < 0, shapes(eta, aux[0])
        mirrored = np.where(is_low, a, b), np.where(is_low, b, a)
        found = special.betaincinv(*mirrored, sigmoid(-abs(log_odds)))
        return np.where(is_low, found, 1 - found)

    def noise(self, uniforms: np.ndarray, aux: Aux) -> np.ndarray:
        return uniforms

    def respond(self, noise: np.ndarray, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        """X / (X + Y) for two gamma variables, which is much quicker than `quantile`."""
        pairs = zip(noise, shapes(eta, aux[0]), strict=True)
        first, second = (shape * gamma_noise(uniform, shape) + TINY for uniform, shape in pairs)
        return (first / (first + second)).clip(max=1 - np.finfo(float).epsneg)


def shapes(eta: Array, phi: Array) -> tuple[Array, Array]:
    xp = namespace(eta)
    return phi * xp.exp(log_sigmoid(eta[0])), phi * xp.exp(log_sigmoid(-eta[0]))


def _logs(y: Array) -> tuple[Array, Array]:
    """log y and log(1 − y), whether or not y is `encoded`."""
    xp = namespace(y)
    near, far = xp.log(abs(y)), xp.log1p(-abs(y))
    return xp.where(y < 0, far, near), xp.where(y < 0, near, far)


OFFERED = [Beta()]
