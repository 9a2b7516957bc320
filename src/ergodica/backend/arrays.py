"""What code needs to run unchanged on the arrays of NumPy, JAX and PyTorch.

Such code keeps coordinates on the last axis. NumPy holds many walkers on a leading axis, and the
others see one at a time.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ergodica.backend import trees
from ergodica.backend.lazy import is_jax_in_use, jax, jnp

Array: TypeAlias = Any
"""An array of NumPy or of JAX, or a tensor of PyTorch."""
Tree = TypeVar("Tree")


def namespace(array: object) -> Any:
    """The module that computes on such an array: `numpy`, `torch` or `jax.numpy`."""
    if isinstance(array, np.ndarray | np.generic):
        return np
    return sys.modules["torch"] if is_tensor(array) else jnp


def is_tensor(value: object) -> bool:
    """Whether it is PyTorch's, which is never imported to find out."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def on_host(array: Array) -> np.ndarray:
    """As a NumPy array, which may share its memory. Floats of 16 bits in a tensor become 32."""
    if not is_tensor(array):
        return np.asarray(array)
    is_half = array.is_floating_point() and array.itemsize < 4
    return (array.float() if is_half else array).numpy(force=True)


def converted(value: Any, like: Array) -> Array:
    """`value` as an array that combines with `like`, and keeps its precision.

    Beside a tensor, a single number stays in NumPy, so that it need not be sent to the device.
    """
    if not is_tensor(like):
        return namespace(like).asarray(value, like.dtype)
    if is_tensor(value):
        return value
    return like.new_tensor(np.asarray(value)) if np.ndim(value) else np.float64(value)


def working_dtype(dtype: DTypeLike = float) -> np.dtype:
    """What numbers of this type become: 32 bits at most, unless JAX is set to use 64."""
    dtype = np.dtype(dtype)
    if is_jax_in_use():
        return jax.dtypes.canonicalize_dtype(dtype)
    return np.dtype(f"{dtype.kind}4") if dtype.itemsize == 8 else dtype


def total(array: Array, keepdims: bool = False) -> Array:
    """The sum over coordinates. A scalar is its own."""
    return array.sum(-1, keepdims=keepdims) if array.ndim else array


def stop_gradient(array: Array) -> Array:
    return jax.lax.stop_gradient(array) if namespace(array) is jnp else array


def select(condition: Array, new: Tree, old: Tree) -> Tree:
    """For each walker, `new` if its condition holds, and otherwise `old`."""

    def chosen(new: Array, old: Array) -> Array:
        trailing = (1,) * (np.ndim(new) - condition.ndim)
        return namespace(condition).where(condition.reshape(condition.shape + trailing), new, old)

    return trees.map(chosen, new, old)


def while_loop(
    continues: Callable[[Tree], Array], body: Callable[[Tree], Tree], state: Tree
) -> Tree:
    """`jax.lax.while_loop`. As under `vmap`, a walker that has finished waits for the others."""
    if namespace(trees.leaves(state)[0]) is not np:
        return jax.lax.while_loop(continues, body, state)
    while (going := continues(state)).any():
        state = body(state) if going.all() else select(going, body(state), state)
    return state
