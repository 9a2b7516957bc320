"""A minibatch sampler with no bias: one Metropolis test on all rows corrects many noisy steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from ergodica.backend.trees import PyTree
from ergodica.integrators.metropolis import metropolis
from ergodica.mistakes.calls import explained
from ergodica.posterior.oracle import Oracle
from ergodica.recipe.arguments import require_count, require_positive
from ergodica.recipe.blocks import Block
from ergodica.recipe.kinetic import gaussian
from ergodica.samplers.base import Info, Sampler, State, StepSize, common_settings, static
from ergodica.samplers.exact import LogDensity, require_function, with_baseline

Pair: TypeAlias = tuple[Array, Array]
Estimate: TypeAlias = Callable[[Array, Array, Array], Array]
"""A gradient of the log density, from a key, a flat position and the number of a batch."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Amagold(Sampler):
    exact = True

    steps: int = static(10)
    friction: ArrayLike = 1.0
    mass: ArrayLike = 1.0

    @property
    def batches_per_step(self) -> int:
        return self.steps

    @explained
    def step(
        self,
        key: Array,
        state: State,
        log_density: LogDensity,
        gradient: Callable[[Array, PyTree], PyTree] | None = None,
    ) -> tuple[State, Info]:
        """Move once. `gradient(key, position)` estimates the log density's; by default, exactly."""
        require_function(log_density)
        noisy = gradient or (lambda key, position: jax.grad(log_density)(position))
        theta, unravel = ravel_pytree(state.position)

        def estimate(key: Array, theta: Array, batch: Array) -> Array:
            return ravel_pytree(noisy(key, unravel(theta)))[0].astype(theta.dtype)

        flat = state._replace(position=theta)
        flat, info = self._move(key, flat, lambda theta: log_density(unravel(theta)), estimate)
        info["passes"] += self.steps if gradient is None else 0
        return flat._replace(position=unravel(flat.position)), info

    def advance(self, key: Array, state: State, oracle: Oracle) -> tuple[State, Info]:
        exact, baseline = oracle.exact(state.position)
        moved, info = self._move(key, state, lambda position: exact(position)[0], oracle.gradient)
        return moved, with_baseline(info, baseline, self.temperature)

    def _move(
        self, key: Array, state: State, log_density: LogDensity, estimate: Estimate
    ) -> tuple[State, Info]:
        start, kinetic, keys = state.position, gaussian(self.mass), jax.random.split(key, 3)
        size = self.step_size_at(state.steps, start)
        temperature = jnp.asarray(self.temperature, start.dtype)
        order, uniform = jax.random.uniform(keys[0], (2,), start.dtype)
        # The test is fair only if the batches are as likely to come in reverse order.
        batches = jnp.where(order < 0.5, jnp.arange(self.steps), jnp.arange(self.steps)[::-1])
        first = kinetic.draw(keys[1], start, temperature)
        end, last, work = self._path(keys[2], size, start, first, estimate, batches)
        before, after = (-jnp.asarray(log_density(x), start.dtype) for x in (start, end))
        old, new, error = (start, before, first), (end, after, last), after - before + work
        (theta, potential, momentum), info = metropolis(uniform, error / temperature, new, old)
        energy = potential + kinetic.energy(momentum)
        info |= {"lp": -potential, "n_steps": jnp.int32(self.steps)}
        info |= {"step_size": size, "energy": energy / temperature, "passes": jnp.int32(2)}
        return State(theta, {}, state.steps + 1), info

    def _path(
        self,
        key: Array,
        size: Array,
        theta: Array,
        momentum: Array,
        estimate: Estimate,
        batches: Array,
    ) -> tuple[Array, Array, Array]:
        """The last position and momentum, and the work that the estimated force did on the way."""
        velocity = gaussian(self.mass).velocity
        friction = Block.between(theta, theta, self.friction, "friction").value
        damping = size / 2 * friction * velocity(jnp.ones_like(theta))
        spread = jnp.sqrt(2 * size * friction * jnp.asarray(self.temperature, theta.dtype))

        def one_step(carry: Pair, inputs: Pair) -> tuple[Pair, Array]:
            (theta, old), ((gradient_key, noise_key), batch) = carry, inputs
            middle = theta + size / 2 * velocity(old)
            kick = size * estimate(gradient_key, middle, batch)
            noise = spread * jax.random.normal(noise_key, old.shape, old.dtype)
            new = ((1 - damping) * old + kick + noise) / (1 + damping)
            return (middle + size / 2 * velocity(new), new), jnp.sum(kick * velocity(old + new)) / 2

        inputs = (jax.random.split(key, (self.steps, 2)), batches)
        (theta, momentum), work = jax.lax.scan(one_step, (theta, momentum), inputs)
        return theta, momentum, work.sum()


def amagold(
    step_size: StepSize | None = None,
    *,
    steps: int = 10,
    friction: ArrayLike = 1.0,
    mass: ArrayLike = 1.0,
    temperature: ArrayLike = 1.0,
    batch_size: int | None = None,
    control_variate: bool | None = None,
) -> Amagold:
    """SGHMC with an amortised Metropolis test (Zhang, Cooper and De Sa 2020).

    From a fresh momentum, each of the `steps` uses one batch's estimate g of ∇U:

        θ ← θ + εr/2m,      r′ = r − εg − εD(r + r′)/2m + N(0, 2εTD),      θ ← θ + εr′/2m

    The end is accepted with probability min(1, exp((Σ εg·(r + r′)/2m − ΔU)/T)), where ΔU is taken
    on all rows. Noise in g lowers the acceptance rate, and never biases the draws. A start far in
    the tails needs a smaller step than the bulk does. The keywords are those of `eg.sghmc`, and
    the temperature must be above zero.

    Examples:
        >>> import jax, ergodica as eg
        >>> def noisy(key, x):
        ...     return -x + jax.random.normal(key)
        >>> sampler = eg.amagold(step_size=0.2)
        >>> state = sampler.init(jax.random.key(0), 1.0)
        >>> state, info = sampler.step(jax.random.key(1), state, lambda x: -0.5 * x**2, noisy)
    """
    require_count("steps", steps)
    require_positive("friction", friction, axes=1, or_zero=True)
    require_positive("mass", mass, axes=1)
    require_positive("temperature", temperature)
    return Amagold(
        name="amagold",
        integrator="leapfrog",
        steps=steps,
        friction=friction,
        mass=mass,
        **common_settings(step_size, temperature, batch_size, control_variate),
    )
