"""A map from standard normals z to latent coordinates u, given all the other coordinates φ:

    u = u* + P⁻¹h + L⁻ᵀz,      P = LLᵀ = Q(φ) + w·SWS,      h = g(φ) + w·Sb

Q and g are the prior's curvature and gradient at a fixed u*. S(φ) holds the multipliers that make
coefficients of u. W and b are the likelihood's information and pull in those coefficients, at a
rough fit, and w(φ) is the noise's precision over its precision there. This is Laplace's
approximation as a transport map. It is a bijection whatever W and b are, so they decide the speed,
and never the posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.backend.compiling import compiled
from ergodica.backend.lazy import core, jax, jnp
from ergodica.backend.trees import PyTree
from ergodica.posterior.protocol import MOST_AT_ONCE
from ergodica.reparameterisation.assembly import PrecisionAssembly
from ergodica.reparameterisation.cholesky import SparseNormal, add_at
from ergodica.reparameterisation.products import multiplier_function
from ergodica.reparameterisation.tails import TailMap
from ergodica.target.density import log_prior
from ergodica.target.model import Target
from ergodica.target.snapshot import has_open_loop

POINTS = MOST_AT_ONCE  # that one call maps


class Expansion(NamedTuple):
    """The map's constants, from a rough fit.

    Attributes:
        anchor: the fit's theta.
        reference: u*.
        information: W's diagonal, and then its entry at each data edge.
        pull: b, the gradient at u* of the likelihood's quadratic approximation.
        powers: a, where w = exp(a·(θ − anchor)).
    """

    anchor: np.ndarray
    reference: np.ndarray
    information: np.ndarray
    pull: np.ndarray
    powers: np.ndarray


class ModelTerms(NamedTuple):
    """The map's terms that depend on φ: g, Q's products with the probes, and S's diagonal.

    Each is over all of theta's coordinates, and then the points.
    """

    slope: Array
    curvatures: Array
    multipliers: Array


class _Probing(NamedTuple):
    """An example of a row, and vectors that are 0 but at the latent coordinates."""

    row: PyTree
    is_latent: np.ndarray
    reference: np.ndarray
    probes: np.ndarray


@dataclass(frozen=True)
class Transport:
    """Maps positions, which hold z in the place of u and have axes (point, coordinate)."""

    target: Target
    row: PyTree
    dtype: np.dtype
    assembly: PrecisionAssembly
    expansion: Expansion
    tails: TailMap

    def __call__(self, positions: np.ndarray) -> "Image":
        """The image of at most `POINTS` positions. Only the model's terms are compiled."""
        return Image(self, positions.astype(float), lambda x: self.compiled(x)[0])

    def traced(self, positions: Array) -> "Image":
        """The image in JAX, for use inside a compiled function."""
        with jax.numpy_rank_promotion("allow"):  # the map broadcasts as NumPy does
            return Image(self, positions, partial(_terms, self.target, self._probing))

    def compiled(
        self, positions: np.ndarray, weights: ModelTerms | None = None
    ) -> tuple[ModelTerms, np.ndarray]:
        """The model's terms, and the gradient of their sum under `weights`."""
        count, size = positions.shape
        shapes = (size,), self._probing.probes.shape, (size,)
        padded = ModelTerms(*(np.zeros((*shape, POINTS), self.dtype) for shape in shapes))
        for whole, part in zip(padded, weights or (), strict=False):
            whole[..., :count] = part
        lanes = np.resize(positions.astype(self.dtype), (POINTS, size))
        terms, gradient = _terms_and_gradient(self.target, self._probing, lanes, padded)
        found = ModelTerms(*(np.asarray(term, float)[..., :count] for term in terms))
        return found, np.asarray(gradient, float)[:count]

    @cached_property
    def _probing(self) -> _Probing:
        probes, latent = self.assembly.probes, self.assembly.pattern.latent
        vectors = np.zeros((2 + len(probes), self.target._space.size), self.dtype)
        vectors[:, latent] = np.vstack([np.ones(len(latent)), self.expansion.reference, probes])
        return _Probing(self.row, vectors[0] > 0, vectors[1], vectors[2:])


class Image:
    """The image of some positions: `theta`, its `coefficients`, and the map's `log_jacobian`."""

    def __init__(
        self, transport: Transport, positions: Array, terms_at: Callable[[Array], ModelTerms]
    ) -> None:
        (pattern, plan, _, readings, data), expansion = transport.assembly, transport.expansion
        xp, latent, tails = namespace(positions), pattern.latent, transport.tails
        scales, self._slopes, self._bends = tails.at(x := positions[:, tails.places])
        positions = add_at(positions.T, tails.places, (scales - x).T).T
        self._transport, self._positions = transport, positions
        self._terms = terms = terms_at(positions)
        (probe, row, prior_slots), (i, j, data_slots) = readings.T, data.T
        s, z = terms.multipliers[latent], positions.T[latent]
        precision = xp.zeros((len(latent) + len(plan.edges), len(positions)), positions.dtype)
        precision = add_at(precision, prior_slots, terms.curvatures[probe, latent[row]])
        w = xp.exp((positions - expansion.anchor) @ expansion.powers)
        self._information = xp.outer(expansion.information, w)
        self._pull = xp.outer(expansion.pull, w)
        precision = add_at(precision, data_slots, s[i] * self._information * s[j])
        self._normal = SparseNormal(plan, precision, terms.slope[latent] + s * self._pull, z)
        others = xp.where(transport._probing.is_latent, 0, positions)
        self.theta = add_at(others.T, latent, expansion.reference[:, None] + self._normal.x).T
        self.coefficients = self.theta * terms.multipliers.T
        self.log_jacobian = self._normal.log_jacobian + xp.log(self._slopes).sum(1)

    def positions_at(self, theta: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The image's own `positions`, with the z that would give theta's latent coordinates."""
        latent, moved = self._transport.assembly.pattern.latent, positions.copy()
        offsets = theta[:, latent] - self._transport.expansion.reference
        moved[:, latent] = self._normal.z_at(offsets.T).T
        return moved

    def pull_back(self, by_theta: np.ndarray, tilt: np.ndarray, weight: float) -> np.ndarray:
        """The positions' gradient of by_theta·theta + tilt·coefficients + weight·log_jacobian."""
        transport, terms = self._transport, self._terms
        (pattern, _, _, readings, data), expansion = transport.assembly, transport.expansion
        (probe, row, prior_slots), (i, j, data_slots), latent = readings.T, data.T, pattern.latent
        gradient = by_theta + tilt * terms.multipliers.T
        by = self._normal.pull_back(gradient.T[latent], weight)
        gradient[:, latent] = by.z.T
        s, by_entry = terms.multipliers[latent], by.precision[data_slots] * self._information
        by_s = add_at(by.pull * self._pull, i, by_entry * s[j])
        gradient += np.outer((by_s * s).sum(0), expansion.powers)
        weights = ModelTerms(0 * terms.slope, 0 * terms.curvatures, (tilt * self.theta).T)
        weights.slope[latent] = by.pull
        weights.curvatures[probe, latent[row]] = by.precision[prior_slots]
        weights.multipliers[latent] += add_at(by_s, j, by_entry * s[i])
        gradient += transport.compiled(self._positions, weights)[1]
        gradient[:, transport.tails.places] *= self._slopes
        gradient[:, transport.tails.places] += weight * self._bends / self._slopes
        return gradient


def prior_has_open_loop(target: Target) -> bool:
    """Whether the prior has a loop of no fixed length, whose higher derivatives cost too much."""
    return target._has_open_loop and has_open_loop(_trace(target, partial(log_prior, target)))


def prior_has_third_derivatives(target: Target) -> bool:
    """Whether JAX can differentiate the prior three times, as the map's gradient needs. A callback
    or a special function may give only one derivative."""

    def differentiated(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
        return lambda theta: jax.grad(function)(theta) @ theta

    try:
        _trace(target, differentiated(differentiated(differentiated(partial(log_prior, target)))))
    except (NotImplementedError, TypeError, ValueError):
        return False
    return True


def _trace(target: Target, function: Callable[[Array], Array]) -> "core.Jaxpr":
    theta = jax.ShapeDtypeStruct((target._space.size,), jnp.result_type(float))
    return jax.make_jaxpr(function)(theta).jaxpr


def _terms(target: Target, probing: _Probing, positions: Array) -> ModelTerms:
    multipliers = multiplier_function(target, probing.row)

    def at(position: Array) -> ModelTerms:
        def prior(u: Array) -> Array:
            return log_prior(target, jnp.where(probing.is_latent, u, position))

        slope, times = jax.vjp(jax.grad(prior), jnp.asarray(probing.reference))
        (bends,) = jax.vmap(times)(jnp.asarray(probing.probes))
        return ModelTerms(slope, -bends, multipliers(jnp.where(probing.is_latent, 0, position)))

    return jax.vmap(at, 0, -1)(positions)


@compiled
def _terms_and_gradient(
    target: Target, probing: _Probing, positions: Array, weights: ModelTerms
) -> tuple[ModelTerms, Array]:
    terms, pull_back = jax.vjp(partial(_terms, target, probing), positions)
    return terms, pull_back(weights)[0]
