"""The leapfrog for any kinetic energy, and paths of it with a Metropolis test at the end."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ergodica.integrators.metropolis import metropolis
from ergodica.recipe.kinetic import Kinetic


class Point(NamedTuple):
    """A point of phase space, with the log density's gradient there, and the energy H/T.

    The energy is not finite wherever the density, its gradient or the momentum is not.
    """

    position: Array
    momentum: Array
    gradient: Array
    energy: Array

    def reversed(self) -> "Point":
        return self._replace(momentum=-self.momentum)


class Leapfrog(NamedTuple):
    """Steps of one size under the energy H = K(momentum) − log_density(position)."""

    log_density: Callable[[Array], Array]
    kinetic: Kinetic
    size: Array
    temperature: Array

    def start(self, position: Array, momentum: Array) -> Point:
        return self._arrive(position, momentum, kick=0.0)

    def step(self, point: Point) -> Point:
        """Half a kick, a drift, and half a kick, for one evaluation of the density."""
        momentum = point.momentum + self.size / 2 * point.gradient
        position = point.position + self.size * self.kinetic.velocity(momentum)
        return self._arrive(position, momentum, kick=self.size / 2)

    def _arrive(self, position: Array, momentum: Array, kick: ArrayLike) -> Point:
        value, gradient = jax.value_and_grad(self.log_density)(position)
        momentum += kick * gradient  # even a kick of 0 passes on a gradient that is not finite
        energy = (self.kinetic.energy(momentum) - value) / self.temperature
        return Point(position, momentum, gradient, energy.astype(position.dtype))


def fixed_path(
    key: Array, leapfrog: Leapfrog, start: Point, steps: ArrayLike
) -> tuple[Point, dict[str, Array]]:
    """The end of a path if it is accepted, and otherwise its start.

    A path fails at its first point of no finite energy. Its reverse would too, so the test is fair.
    """

    def continues(path: tuple[Point, Array]) -> Array:
        point, taken = path
        return (taken < steps) & jnp.isfinite(point.energy)

    def extend(path: tuple[Point, Array]) -> tuple[Point, Array]:
        point, taken = path
        return leapfrog.step(point), taken + 1

    end, taken = jax.lax.while_loop(continues, extend, (start, jnp.zeros((), jnp.int32)))
    uniform = jax.random.uniform(key, dtype=start.energy.dtype)
    point, info = metropolis(uniform, end.energy - start.energy, end, start)
    return point, info | {"passes": taken + 1}
