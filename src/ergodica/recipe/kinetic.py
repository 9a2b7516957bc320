"""Kinetic energies.

Each is a scale mixture of normals: at temperature T, momentum is N(0, T·w) given a random mass w.
That gives both an exact draw and an exact partial refresh.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ergodica.backend import random
from ergodica.backend.arrays import Array, converted, namespace, stop_gradient, total
from ergodica.backend.lazy import ArrayLike, jnp
from ergodica.backend.random import Key
from ergodica.errors import SettingError
from ergodica.recipe.arguments import require_positive
from ergodica.recipe.variates import generalised_inverse_gaussian, inverse_gaussian


class Kinetic(ABC):
    """An energy K of a flat momentum, zero at rest."""

    @abstractmethod
    def energy(self, momentum: Array) -> Array: ...

    @abstractmethod
    def velocity(self, momentum: Array) -> Array:
        """The gradient of K."""

    @abstractmethod
    def laplacian(self, momentum: Array) -> Array: ...

    @abstractmethod
    def draw_mass(self, key: Key, like: Array, temperature: ArrayLike) -> Array:
        """The mass w from its marginal law."""

    @abstractmethod
    def mass_given(self, key: Key, momentum: Array, temperature: ArrayLike) -> Array:
        """The mass w from its law given the momentum."""

    def draw(self, key: Key, like: Array, temperature: ArrayLike = 1.0) -> Array:
        """An exact draw from exp(−K/T), with the shape and dtype of `like`."""
        xp, (mass_key, normal_key) = namespace(like), random.split(key)
        temperature = xp.asarray(temperature, like.dtype)
        mass = self.draw_mass(mass_key, like, xp.where(temperature > 0, temperature, 1))
        return xp.sqrt(temperature * mass) * random.normal(normal_key, like.shape, like.dtype)


@dataclass(frozen=True, eq=False)
class Gaussian(Kinetic):
    mass: ArrayLike

    def energy(self, momentum: Array) -> Array:
        return 0.5 * total(momentum * self.velocity(momentum))

    def velocity(self, momentum: Array) -> Array:
        return momentum / _fitted("mass", self.mass, momentum)

    def laplacian(self, momentum: Array) -> Array:
        return total(self.velocity(namespace(momentum).ones_like(momentum)))

    def draw_mass(self, key: Key, like: Array, temperature: ArrayLike) -> Array:
        return _fitted("mass", self.mass, like)

    def mass_given(self, key: Key, momentum: Array, temperature: ArrayLike) -> Array:
        return _fitted("mass", self.mass, momentum)


@dataclass(frozen=True, eq=False)
class Relativistic(Kinetic):
    mass: ArrayLike
    speed_limit: ArrayLike
    separable: bool

    def _constants(self, like: Array) -> tuple[Array, Array]:
        return _fitted("mass", self.mass, like), _fitted("speed_limit", self.speed_limit, like)

    def _moving_mass(self, momentum: Array) -> Array:
        mass, limit = self._constants(momentum)
        if self.separable:
            return _hypot(mass, momentum / limit)
        return namespace(momentum).sqrt(mass**2 + total((momentum / limit) ** 2, keepdims=True))

    def energy(self, momentum: Array) -> Array:
        # c²(M − m), written so that nothing cancels when c is large
        mass, _ = self._constants(momentum)
        return total(momentum * (momentum / (self._moving_mass(momentum) + mass)))

    def velocity(self, momentum: Array) -> Array:
        return momentum / self._moving_mass(momentum)

    def laplacian(self, momentum: Array) -> Array:
        _, limit = self._constants(momentum)
        return total((1 - (self.velocity(momentum) / limit) ** 2) / self._moving_mass(momentum))

    def draw_mass(self, key: Key, like: Array, temperature: ArrayLike) -> Array:
        mass, limit = self._constants(like)
        shape, dimension = (like.shape, 1) if self.separable else ((), like.size)
        concentration = jnp.broadcast_to(mass * limit**2 / temperature, shape)
        return mass * generalised_inverse_gaussian(key, (dimension + 1) / 2, concentration)

    def mass_given(self, key: Key, momentum: Array, temperature: ArrayLike) -> Array:
        _, limit = self._constants(momentum)
        moving = self._moving_mass(momentum)
        variance = converted(temperature, momentum) / (moving * limit**2)
        normal_key, uniform_key = random.split(key)
        normal = random.normal(normal_key, moving.shape, moving.dtype)
        uniform = random.uniform(uniform_key, moving.shape, moving.dtype)
        return moving / inverse_gaussian(normal, uniform, variance)


def gaussian(mass: ArrayLike = 1.0) -> Kinetic:
    """Newton's kinetic energy, K = Σ p²/2m. The mass is a number, or one for each coordinate.

    Examples:
        >>> import ergodica as eg
        >>> recipe = eg.Recipe(kinetic={"r": eg.gaussian(2.0)}, curl=lambda z: {("r", "theta"): 1})
    """
    require_positive("mass", mass, axes=1)
    return Gaussian(mass)


def relativistic(
    mass: ArrayLike = 1.0, speed_limit: ArrayLike = 1.0, *, separable: bool = True
) -> Kinetic:
    """The kinetic energy of Lu et al. (2017), K = mc²·√(1 + p²/m²c²), whose speed is below c.

    It is summed over coordinates, so that the limit holds for each. With `separable=False`, p² is
    the squared length of the whole momentum, and the limit is on the velocity's length.

    Examples:
        >>> import jax.numpy as jnp
        >>> import ergodica as eg
        >>> eg.relativistic(speed_limit=2.0).velocity(jnp.array([0.0, 1e12])).tolist()
        [0.0, 2.0]
    """
    if separable not in (True, False):
        raise SettingError(f"separable must be True or False, but got {separable!r}.")
    require_positive("mass", mass, axes=int(separable))
    require_positive("speed_limit", speed_limit, axes=int(separable))
    return Relativistic(mass, speed_limit, separable)


def _hypot(a: Array, b: Array) -> Array:
    """√(a² + b²) without overflow. `jnp.hypot` has a wrong second derivative at a = b."""
    xp = namespace(b)
    scale = stop_gradient(abs(b).clip(min=a))
    return scale * xp.sqrt((a / scale) ** 2 + (b / scale) ** 2)


def _fitted(name: str, value: ArrayLike, momentum: Array) -> Array:
    array = converted(value, momentum)
    if array.shape not in [(), momentum.shape[-1:]]:
        raise SettingError(
            f"{name} has shape {array.shape}, but must be a number or have shape {momentum.shape}."
        )
    return array
