"""How far a sampler may step on a network.

The sampler keeps its own friction and mass, and takes a step that suits them. What is tuned is the
scale of its coordinates, so any recipe can be tuned, and a new scale needs no new compilation.
"""

import logging
from typing import NamedTuple

import numpy as np

from ergodica.backend.compiling import compiled
from ergodica.backend.lazy import Array, jax, jnp
from ergodica.errors import SettingError
from ergodica.recipe.recipe import Recipe
from ergodica.samplers.dynamics import Dynamics
from ergodica.warmup.network_curvature import NetworkCurvature, NetworkProbe

logger = logging.getLogger("ergodica")

# All at a cycle's peak.
DECAY = 0.05  # the share of the momentum that friction takes in a step
HEATING = 2.0  # what gradient noise may add to the temperature, relative to it
COOLING_STEPS = 500  # a shorter cycle has less time to lose that heat, and is allowed less
COLDEST = 0.01  # below this temperature, that would leave steps too small to get anywhere
STABLE = 0.25  # the share that is taken of the longest step that curvature allows
ROUGH = 2.0  # reach × roughness
ROUNDS = 2  # of raising the emphasis on the information


class ForceResponse(NamedTuple):
    """How a sampler moves under a steady force of 1."""

    step_size: float
    reach: float
    """How far a step then goes: the step of the Langevin sampler that moves as fast."""
    decay: float
    """The share of its speed that it loses in a step, which is 1 without momentum."""

    @classmethod
    def of(cls, sampler: Dynamics) -> "ForceResponse":
        speed, acceleration, damping = map(float, _linearised(sampler.recipe))
        if speed > 0:
            return cls(DECAY / speed, DECAY, 1.0)
        if not (damping > 0 and acceleration > 0):
            raise SettingError(
                "To be tuned on a neural network, a sampler needs friction above 0, to take away "
                "the batches' noise. Raise friction, or give a step_size."
            )
        return cls(DECAY / damping, DECAY * acceleration / damping**2, DECAY)

    @property
    def largest_kick(self) -> float:
        """One sd of the default sampler's momentum at temperature 1, in this sampler's units.

        An idle unit's weights have long steps, which would fling them out when it wakes.
        """
        return self.step_size / (self.reach * DECAY) ** 0.5

    def scales(self, probe: NetworkProbe, temperature: float, period: int) -> np.ndarray:
        """A scale for each coordinate, for cycles of this period.

        Noise and stiffness come from the rows. So those limits are met mostly by slowing the
        weights that the rows inform, and the others still cross their prior within a cycle.
        """
        heat = HEATING * min(max(period / COOLING_STEPS, 0.05), 1) * max(temperature, COLDEST)
        emphasis = 1.0
        for _ in range(ROUNDS):
            emphasis *= DECAY / self._longest_reach(probe.curvature(emphasis, is_rough=True), heat)
        reach = self._longest_reach(curvature := probe.curvature(emphasis), heat)
        logger.debug("%s under an emphasis of %.3g: reach %.3g.", curvature, emphasis, reach)
        return (reach / self.reach) ** 0.5 * curvature.scales

    def _longest_reach(self, curvature: NetworkCurvature, heat: float) -> float:
        """That is stable, and at which the batches' noise raises the temperature by `heat`."""
        return min(
            2 * heat / max(curvature.noise, 1e-9),
            ROUGH / curvature.roughness,
            STABLE * 2 * (2 - self.decay) / (self.decay * curvature.stiffness),
            DECAY,  # beyond this, weights that only the prior holds would swing to and fro
        )


@compiled
def _linearised(recipe: Recipe) -> tuple[Array, Array, Array]:
    """At rest under a unit force: theta's speed, its acceleration, and the rate of damping."""
    still = jnp.zeros(2)
    z = recipe.start(jax.random.key(0), still)
    _, push = jax.jvp(lambda force: recipe.drift(z, force), (still,), (still + 1,))
    _, change = jax.jvp(lambda z: recipe.drift(z, still), (z,), (push,))
    along, length = (sum(jnp.sum(x[name] * push[name]) for name in z) for x in (change, push))
    return push["theta"].mean(), change["theta"].mean(), -jnp.divide(along, length)
