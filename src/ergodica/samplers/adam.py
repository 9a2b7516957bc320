"""AdamW in a sampler's shape, so that a warm start runs, and is saved, like any other stage."""

from dataclasses import dataclass

from ergodica.backend.arrays import Array, converted, namespace
from ergodica.backend.lazy import pytree
from ergodica.backend.random import Key
from ergodica.posterior.oracle import Oracle
from ergodica.recipe.recipe import Variables
from ergodica.samplers.base import Info, Sampler, State, static

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8


@pytree
@dataclass(frozen=True, kw_only=True)
class AdamW(Sampler):
    """Gradient ascent, in which a step moves each coordinate by about `step_size` at most.

    Each step also shrinks the position by `step_size * decay` (Loshchilov and Hutter 2019).
    """

    exact = False

    name: str = static("adam")
    decay: float = 0.0

    @property
    def is_eager(self) -> bool:
        return True

    @property
    def batches_per_step(self) -> int:
        return 1

    def advance(self, key: Key, state: State, oracle: Oracle) -> tuple[State, Info]:
        gradient, steps = oracle.gradient(key, state.position), state.steps + 1
        mean, square = state.auxiliary["mean"], state.auxiliary["square"]
        mean = MEAN_DECAY * mean + (1 - MEAN_DECAY) * gradient
        square = SQUARE_DECAY * square + (1 - SQUARE_DECAY) * gradient * gradient
        size, count = self.step_size_at(state.steps, gradient), converted(steps, gradient)
        unbiased = size * (1 - SQUARE_DECAY**count) ** 0.5 / (1 - MEAN_DECAY**count)
        move = unbiased * mean / (namespace(square).sqrt(square) + EPSILON)
        position = (1 - size * self.decay) * state.position + move
        moved = State(position, {"mean": mean, "square": square}, steps)
        return moved, {"step_size": size}

    def start_auxiliaries(self, key: Key, theta: Array) -> Variables:
        return {name: namespace(theta).zeros_like(theta) for name in ("mean", "square")}
