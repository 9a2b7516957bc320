"""Adam in a sampler's shape, so that a warm start runs, and is saved, like any other stage."""

from dataclasses import dataclass

from ergodica.backend.lazy import Array, jnp, pytree
from ergodica.posterior.oracle import Oracle
from ergodica.recipe.recipe import Variables
from ergodica.samplers.base import Info, Sampler, State, static


@pytree
@dataclass(frozen=True, kw_only=True)
class Adam(Sampler):
    """Gradient ascent, in which a step moves each coordinate by about `step_size` at most."""

    exact = False

    name: str = static("adam")

    @property
    def batches_per_step(self) -> int:
        return 1

    def advance(self, key: Array, state: State, oracle: Oracle) -> tuple[State, Info]:
        import optax

        gradient = oracle.gradient(key, state.position)
        before = optax.ScaleByAdamState(state.steps, *map(state.auxiliary.get, ("mean", "square")))
        direction, (steps, mean, square) = optax.scale_by_adam().update(gradient, before)
        size = self.step_size_at(state.steps, gradient.dtype)
        moved = State(state.position + size * direction, {"mean": mean, "square": square}, steps)
        return moved, {"step_size": size}

    def start_auxiliaries(self, key: Array, theta: Array) -> Variables:
        return {"mean": jnp.zeros_like(theta), "square": jnp.zeros_like(theta)}
