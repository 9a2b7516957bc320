"""The leapfrog for any kinetic energy, and paths of it with a Metropolis test at the end."""

from typing import NamedTuple

from ergodica.backend import random
from ergodica.backend.arrays import Array, namespace, while_loop
from ergodica.backend.lazy import ArrayLike
from ergodica.integrators.metropolis import metropolis
from ergodica.posterior.oracle import ValueAndGradient
from ergodica.recipe.kinetic import Kinetic


class PhasePoint(NamedTuple):
    """A point of phase space, with the log density's gradient there, and the energy H/T.

    The energy is not finite wherever the density, its gradient or the momentum is not.
    """

    position: Array
    momentum: Array
    gradient: Array
    energy: Array

    def reversed(self) -> "PhasePoint":
        return self._replace(momentum=-self.momentum)


class Leapfrog(NamedTuple):
    """Steps of one size under the energy H = K(momentum) − log_density(position)."""

    log_density: ValueAndGradient
    kinetic: Kinetic
    size: Array
    temperature: Array

    def start(self, position: Array, momentum: Array) -> PhasePoint:
        return self._arrive(position, momentum, kick=0.0)

    def step(self, point: PhasePoint) -> PhasePoint:
        """Half a kick, a drift, and half a kick, for one evaluation of the density."""
        momentum = point.momentum + self.size / 2 * point.gradient
        position = point.position + self.size * self.kinetic.velocity(momentum)
        return self._arrive(position, momentum, kick=self.size / 2)

    def _arrive(self, position: Array, momentum: Array, kick: ArrayLike) -> PhasePoint:
        value, gradient = self.log_density(position)
        momentum = momentum + kick * gradient  # even a kick of 0 passes on a NaN
        energy = (self.kinetic.energy(momentum) - value) / self.temperature
        return PhasePoint(position, momentum, gradient, energy)


def fixed_path(
    key: random.Key, leapfrog: Leapfrog, start: PhasePoint, steps: ArrayLike
) -> tuple[PhasePoint, dict[str, Array]]:
    """The end of a path if it is accepted, and otherwise its start.

    A path fails at its first point of no finite energy. Its reverse would too, so the test is fair.
    """

    xp, shape = namespace(start.energy), start.energy.shape

    def continues(path: tuple[PhasePoint, Array]) -> Array:
        point, taken = path
        return (taken < steps) & xp.isfinite(point.energy)

    def extend(path: tuple[PhasePoint, Array]) -> tuple[PhasePoint, Array]:
        point, taken = path
        return leapfrog.step(point), taken + 1

    end, taken = while_loop(continues, extend, (start, xp.zeros(shape, xp.int32)))
    uniform = random.uniform(key, shape, start.energy.dtype)
    point, info = metropolis(uniform, end.energy - start.energy, end, start)
    return point, info | {"passes": taken + 1}
