"""Random draws that `jax.random` does not make quickly, or not stably."""

import math
from collections.abc import Sequence
from itertools import cycle

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from ergodica.recipe.fence import fenced

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = 0x1BD11BDA
_FENCED_NORMALS = 64  # or XLA makes them anew for each use. Fewer may be in too small a loop.


def standard_normal(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Normals from JAX's Philox generator (Salmon et al. 2011), under the same key.

    Noise is most of a step's cost when the gradient is cheap, and on a CPU Philox takes half the
    time of the default Threefry.
    """
    words = jax.random.key_data(key)
    if words.shape == (2,):
        key = jax.random.wrap_key_data(words, impl="philox4x32")
    normals = jax.random.normal(key, shape, dtype)
    return normals if normals.size < _FENCED_NORMALS else jax.lax.optimization_barrier(normals)


def quick_normal(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Normals by Box and Muller's (1958) transform of one Threefry block each.

    On a CPU this takes a third of the time of `standard_normal`, because all of it is vectorised:
    XLA's own sine and inverse error function are not. The tails reach 6.6 sd.
    """
    words = jax.random.key_data(key)
    if words.shape != (2,) or dtype != jnp.float32 or jax.default_backend() != "cpu":
        return standard_normal(key, shape, dtype)
    zero = jnp.uint32(0)
    mixed = jnp.stack(threefry(words, zero, zero, 20))  # since keys only count up
    return fenced(lambda: _box_muller(mixed, math.prod(shape)), words[0]).reshape(shape)


def _box_muller(words: Array, size: int) -> Array:
    counter, dtype = jnp.arange(size, dtype=jnp.uint32), jnp.float32
    first, second = (x.astype(jnp.int32) for x in threefry(words, 0 * counter, counter, 13))
    share = (abs(first.astype(dtype)) + 0.5) * 2.0**-31
    angle = second.astype(dtype) * (2.0**-32 * math.pi)
    series = 0.0 * angle
    for order in range(11, 0, -2):  # sin(angle)/angle, to float32's precision within ±π/2
        series = 1 / math.factorial(order) - angle * angle * series
    return jnp.sqrt(-2 * jnp.log(share)) * angle * series


def threefry(
    words: Sequence[Array] | Array, left: Array, right: Array, rounds: int
) -> tuple[Array, Array]:
    """Threefry-2x32 (Salmon et al. 2011), which on a CPU JAX leaves as a loop that cannot fuse.

    Its authors found no statistical flaw from 13 rounds on. JAX takes 20.
    """
    keys = [words[0], words[1], words[0] ^ words[1] ^ _PARITY]
    left, right = left + keys[0], right + keys[1]
    for done, rotation in zip(range(1, rounds + 1), cycle(_ROTATIONS)):
        left += right
        right = (right << rotation | right >> 32 - rotation) ^ left
        if done % 4 == 0:
            group = done // 4
            left, right = left + keys[group % 3], right + (keys[(group + 1) % 3] + group)
    return left, right


def inverse_gaussian(normals: Array, variance: Array) -> Array:
    """Inverse Gaussian draws with mean 1, from two normals each (Michael, Schucany and Haas 1976).

    Unlike `jax.random.wald`, this does not cancel at a large variance, and allows a variance of 0.
    """
    half = variance * normals[0] ** 2 / 2
    root = 1 + half + jnp.sqrt(half * (2 + half))
    return jnp.where((1 + jax.lax.erf(normals[1] / 2**0.5)) * (1 + root) < 2, root, 1 / root)


def generalised_inverse_gaussian(key: Array, order: float, concentration: Array) -> Array:
    """Draws from the density ∝ x^(order − 1)·exp(−concentration·(x + 1/x)/2), for order ≥ 1.

    The law of log x is log-concave, so it lies under a flat top with two exponential tails
    (Devroye 2014). Where the tails begin affects the cost of rejection, and never the law.
    """
    radius = jnp.hypot(concentration, order)
    excess = concentration * (concentration / (radius + order))

    def log_density(x: Array) -> Array:  # of log x, measured from its mode
        return -2 * excess * jnp.sinh(x / 2) ** 2 - order * (jnp.expm1(x) - x)

    def tail_length(edge: Array) -> Array:
        return 1 / (excess * jnp.sinh(edge) + order * jnp.expm1(edge))

    reach = 2 * jnp.arcsinh(jnp.sqrt(0.5 / excess))
    width = jnp.asarray((2 / order) ** 0.5 + 1 / order, reach.dtype)
    left, right = -jnp.minimum(reach, width), jnp.minimum(reach, jnp.log1p(width))
    left_area = -tail_length(left) * jnp.exp(log_density(left))
    right_area = tail_length(right) * jnp.exp(log_density(right))

    def propose(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, kept, done = carry
        key, subkey = jax.random.split(key)
        place, depth, height = jax.random.uniform(subkey, (3, *kept.shape), kept.dtype)
        flat = left - left_area + place * (left_area + right - left + right_area)
        edge = jnp.clip(flat, left, right)
        in_tail, fall = edge != flat, -jnp.log1p(-depth)
        x = jnp.where(in_tail, edge + fall * tail_length(edge), flat)
        log_envelope = jnp.where(in_tail, log_density(edge) - fall, 0)
        rejected = jnp.log(height) > log_density(x) - log_envelope
        return key, jnp.where(done, kept, x), done | ~rejected

    start = (key, jnp.zeros_like(reach), jnp.zeros(reach.shape, bool))
    _, x, _ = jax.lax.while_loop(lambda carry: ~carry[2].all(), propose, start)
    return jnp.exp(x) * (radius + order) / concentration
