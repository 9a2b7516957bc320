"""What code needs to run unchanged on NumPy arrays and on JAX's.

Such code keeps coordinates on the last axis. NumPy holds many walkers on a leading axis, and JAX
sees one at a time under `vmap`.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ergodica.backend import trees
from ergodica.backend.lazy import is_jax_in_use, jax, jnp

Array: TypeAlias = Any
"""An array of NumPy or of JAX."""
Tree = TypeVar("Tree")


def namespace(array: object) -> Any:
    """The module `numpy` for a NumPy array, and otherwise `jax.numpy`."""
    return np if isinstance(array, np.ndarray | np.generic) else jnp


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
    return array if namespace(array) is np else jax.lax.stop_gradient(array)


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
