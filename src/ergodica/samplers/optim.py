"""Relativistic SGD: what is left of relativistic SGHMC at temperature zero."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from ergodica.backend.trees import PyTree
from ergodica.errors import ModelError
from ergodica.mistakes.calls import explained
from ergodica.recipe.arguments import require_positive
from ergodica.recipe.kinetic import relativistic
from ergodica.samplers.base import StepSize


class RelativisticState(NamedTuple):
    """The updates made so far, and a momentum shaped like the parameters."""

    steps: Array
    momentum: PyTree


@explained
def relativistic_sgd(
    step_size: StepSize,
    mass: ArrayLike = 1.0,
    speed_limit: ArrayLike = 1.0,
    friction: ArrayLike = 1.0,
) -> optax.GradientTransformation:
    """Momentum descent in which no coordinate moves by more than `step_size * speed_limit`.

    From r = 0, given the gradient g of a loss, each coordinate follows (Lu et al. 2017)

        r ← r − εg − εD v(r),      θ ← θ + ε v(r),      v(r) = r/√(m² + r²/c²)

    Well below the limit, this is `optax.sgd(ε²/m, momentum=1 − εD/m)`. As there, the updates are
    the moves themselves, ready for `optax.apply_updates`.

    Args:
        step_size: ε, or an Optax schedule.
        mass: m. A heavier coordinate needs more momentum to near the limit.
        speed_limit: c.
        friction: D. Keep εD/m at 1 or less, or the friction overshoots and reverses r.

    Examples:
        >>> import ergodica as eg, jax.numpy as jnp, optax
        >>> optimiser = eg.optim.relativistic_sgd(0.5, speed_limit=0.25)
        >>> params = jnp.zeros(2)
        >>> state = optimiser.init(params)
        >>> updates, state = optimiser.update(jnp.array([1e12, -0.04]), state)
        >>> [round(x, 3) for x in optax.apply_updates(params, updates).tolist()]
        [-0.125, 0.01]
    """
    if not callable(step_size):
        # Zero passes, since `optax.inject_hyperparams` hands a warm-up's first value in here.
        require_positive("step_size", step_size, or_zero=True)
    require_positive("mass", mass)
    require_positive("speed_limit", speed_limit)
    require_positive("friction", friction, or_zero=True)
    schedule = step_size if callable(step_size) else optax.constant_schedule(step_size)
    kinetic = relativistic(mass, speed_limit)

    def velocity(momentum: Array) -> Array:
        # In half precision, r/c would overflow long before r does.
        return kinetic.velocity(momentum.astype(jnp.promote_types(momentum.dtype, jnp.float32)))

    def init(params: PyTree) -> RelativisticState:
        steps = jnp.zeros((), jnp.int32)
        require_positive("step_size(0)", schedule(steps), or_zero=True)
        return RelativisticState(steps, jax.tree.map_with_path(_at_rest, params))

    def update(
        updates: PyTree, state: RelativisticState, params: PyTree = None
    ) -> tuple[PyTree, RelativisticState]:
        del params
        size = schedule(state.steps)

        def kick(momentum: Array, gradient: Array) -> Array:
            force = -gradient - friction * velocity(momentum)
            return (momentum + size * force).astype(momentum.dtype)

        def move(momentum: Array) -> Array:
            return (velocity(momentum) * size).astype(momentum.dtype)

        momenta = jax.tree.map(kick, state.momentum, updates)
        steps = optax.safe_increment(state.steps)
        return jax.tree.map(move, momenta), RelativisticState(steps, momenta)

    return optax.GradientTransformation(init, update)


def _at_rest(path: jax.tree_util.KeyPath, leaf: ArrayLike) -> Array:
    dtype = jnp.result_type(leaf)
    if not jnp.issubdtype(dtype, jnp.floating):
        raise ModelError(
            f"relativistic_sgd moves real floating-point arrays, but "
            f"params{jax.tree_util.keystr(path)} is {dtype}. Convert it, or leave it out with "
            "optax.partition."
        )
    return jnp.zeros_like(leaf, dtype)
