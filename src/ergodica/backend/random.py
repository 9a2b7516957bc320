"""Random numbers from a JAX key, or from a generator of NumPy or PyTorch in its place."""

import math
import sys
from collections.abc import Sequence
from itertools import cycle
from typing import Any, TypeAlias

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.backend.compiling import unfused
from ergodica.backend.lazy import DTypeLike, jax, jnp

Key: TypeAlias = Any
"""A JAX key, a `numpy.random.Generator` or a `torch.Generator`."""

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = 0x1BD11BDA


def split(key: Key, count: int = 2) -> list[Key]:
    """Independent keys. In JAX that costs as much as a small step, so one key is not split."""
    if isinstance(key, np.random.Generator) or _torch_of(key) or count == 1:
        return [key] * count
    return list(jax.random.split(key, count))


def uniform(key: Key, shape: tuple[int, ...], dtype: Any) -> Array:
    if isinstance(key, np.random.Generator):
        return np.asarray(key.random(shape, dtype))
    if torch := _torch_of(key):
        return torch.rand(shape, generator=key, dtype=dtype, device=key.device)
    return jax.random.uniform(key, shape, dtype)


def normal(key: Key, shape: tuple[int, ...], dtype: Any) -> Array:
    """Standard normals. JAX's come from Philox (Salmon et al. 2011), under the same key.

    Noise is most of a step's cost when the gradient is cheap, and on some CPUs Philox takes half
    the time of the default Threefry.
    """
    if isinstance(key, np.random.Generator):
        return key.standard_normal(shape, dtype)
    if torch := _torch_of(key):
        return torch.randn(shape, generator=key, dtype=dtype, device=key.device)
    words = jax.random.key_data(key)
    if words.shape == (2,):
        key = jax.random.wrap_key_data(words, impl="philox4x32")
    return jax.random.normal(key, shape, dtype)


def quick_normal(key: Key, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Normals for a network's weights, by Box and Muller's (1958) transform of Threefry's bits.

    On a CPU this takes a third of the time of `normal`, because all of it is vectorised: XLA's own
    sine and inverse error function are not. The tails reach 6.6 sd.
    """
    if _torch_of(key):
        return normal(key, shape, dtype)
    words = jax.random.key_data(key)
    if words.shape != (2,) or dtype != jnp.float32 or jax.default_backend() != "cpu":
        return normal(key, shape, dtype)
    zero = jnp.uint32(0)
    mixed = jnp.stack(threefry(words, zero, zero, 20))  # since keys only count up
    return unfused(lambda: _box_muller(mixed, math.prod(shape)), words[0]).reshape(shape)


def _torch_of(key: Key) -> Any:
    """The module `torch`, if this is one of its generators."""
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(key, torch.Generator) else None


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
