"""Step sizes that change with the step count. A fit weights each draw by its step size."""

from dataclasses import dataclass

from ergodica.backend.arrays import namespace
from ergodica.backend.lazy import Array, jnp, pytree
from ergodica.errors import SettingError
from ergodica.recipe.arguments import require_count, require_positive

LEAST_SHARE = 0.01  # of the peak, at the end of a tuned cycle


@dataclass(frozen=True)
class Polynomial:
    first: float
    delay: float
    power: float

    def __call__(self, steps: Array) -> Array:
        return self.first * (1 + jnp.asarray(steps, float) / self.delay) ** -self.power


@dataclass(frozen=True)
class Cyclical:
    peak: float
    period: int
    exploring_steps: int

    def __call__(self, steps: Array) -> Array:
        phase = jnp.asarray(steps % self.period, float) / self.period
        return self.peak * jnp.cos(0.5 * jnp.pi * phase) ** 2


@pytree
@dataclass(frozen=True)
class Cooling:
    """The cycles that tuning gives a network, whose draws fall on their last, smallest steps.

    Unlike a user's schedule, it can change without a new compilation.
    """

    peak: float
    period: int

    def __call__(self, steps: Array) -> Array:
        xp = namespace(steps)
        phase = (xp.asarray(steps % self.period, float) + 0.5) / self.period
        return self.peak * (LEAST_SHARE + (1 - LEAST_SHARE) * xp.cos(0.5 * xp.pi * phase) ** 2)


def polynomial_schedule(first: float, delay: float = 1.0, power: float = 0.55) -> Polynomial:
    """Welling and Teh's (2011) decay: ε(t) = first·(1 + t/delay)^−power.

    With a power between 0.5 and 1, the bias vanishes as the run grows.

    Examples:
        >>> import ergodica as eg
        >>> sampler = eg.sgld(eg.polynomial_schedule(0.01, delay=1000))
    """
    require_positive("first", first)
    require_positive("delay", delay)
    require_positive("power", power, or_zero=True)
    return Polynomial(first, delay, power)


def cyclical_schedule(peak: float, period: int, exploration: float = 0.0) -> Cyclical:
    """The cosine cycles of Zhang et al. (2020): ε(t) = peak·(1 + cos(π·(t mod period)/period))/2.

    Large steps move between modes, and small ones sample each. `eg.sample` keeps no draws from the
    first `exploration` share of a cycle. The modes' weights are not guaranteed.

    Examples:
        >>> import ergodica as eg
        >>> sampler = eg.sgld(eg.cyclical_schedule(0.1, period=500, exploration=0.25))
    """
    require_positive("peak", peak)
    require_count("period", period)
    require_positive("exploration", exploration, or_zero=True)
    if exploration >= 1:
        raise SettingError(f"exploration is a share from 0 up to 1, but got {exploration!r}.")
    return Cyclical(peak, period, int(exploration * period))
