"""What every integrator of a recipe is given for one step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.backend.lazy import jax
from ergodica.backend.random import Key
from ergodica.errors import SettingError
from ergodica.recipe.blocks import Block
from ergodica.recipe.recipe import Entry, Recipe, Variables


class Step(NamedTuple):
    """One step of size ε at temperature T, with the gradient's noise covariance V if known."""

    recipe: Recipe
    size: Array
    temperature: Array
    gradient: Array
    gradient_noise: Block | None
    redraw_due: Array | None
    normal: Callable[[Key, tuple[int, ...], np.dtype], Array]
    constant_blocks: dict[Entry, Block] | None = None
    """The blocks of D + Q, if the recipe declares them constant."""

    def blocks(self, z: Variables) -> dict[Entry, Block]:
        return self.constant_blocks or self.recipe.blocks(z)

    def drift(
        self, z: Variables, only: Callable[[Entry], bool], given_correction: bool = True
    ) -> Variables:
        """The part of the drift that comes through the blocks for which `only` is true."""
        arguments = (self.gradient, self.temperature, only, given_correction, self.constant_blocks)
        return self.recipe.drift(z, *arguments)

    def kick(self, z: Variables) -> Variables:
        """The part of the drift that the gradient brings."""
        return self.drift(z, is_kick, given_correction=False)

    def redrawn(self, key: Key, z: Variables, lead: float = 0) -> tuple[Key, Variables]:
        """An unused key, and `z` with fresh momenta if they are due.

        An integrator's momenta run `lead` steps ahead of theta. Fresh ones are kicked to match, or
        a redraw every L steps would change the temperature by about 1/L, however small the step.
        """
        if self.redraw_due is None:
            return key, z
        key, *subkeys = jax.random.split(key, 1 + len(self.recipe.kinetic))

        def fresh() -> Variables:
            momenta = zip(self.recipe.kinetic.items(), subkeys, strict=True)
            drawn = {
                name: kinetic.draw(subkey, z[name], self.temperature)
                for (name, kinetic), subkey in momenta
            }
            kick = self.kick(z | drawn)
            return z | {name: drawn[name] + lead * self.size * kick[name] for name in drawn}

        return key, jax.lax.cond(self.redraw_due, fresh, lambda: z)

    def noise_rates(self, z: Variables) -> dict[str, Block]:
        """The covariance to inject in unit time, 2TD − εB̂, by variable.

        B̂ = MVMᵀ is the gradient's noise as it arrives through the block M of D + Q.
        """
        blocks = self.blocks(z)
        rates = {
            entry.row: (2 * self.temperature) * block
            for entry, block in blocks.items()
            if entry.matrix == "diffusion"
        }
        if self.gradient_noise is None:
            return rates
        name, carrier = gradient_carrier(blocks)
        if name not in rates:
            raise SettingError(
                f"noise_estimate is taken from the noise injected into {name!r}, but this sampler "
                "has no diffusion there. Add friction, or leave noise_estimate out."
            )
        rounding = 4 * float(namespace(self.size).finfo(self.size.dtype).eps)
        size = self.size * (1 - rounding)  # εB̂ may equal 2TD
        return rates | {name: rates[name] + (-size) * carrier.sandwich(self.gradient_noise)}

    def noise(self, normal: Array, covariance: Block) -> Array:
        """N(0, covariance), from N(0, I). No noise is added in directions where εB̂ exceeds 2TD."""
        root = covariance.root(self.gradient_noise is not None)
        return (root @ normal).reshape(normal.shape)


def is_kick(entry: Entry) -> bool:
    return entry.column == "theta"


def gradient_carrier(blocks: dict[Entry, Block]) -> tuple[str, Block]:
    """The one variable that the gradient pushes, and the block of D + Q that it comes through."""
    carriers = [(entry.row, block) for entry, block in blocks.items() if is_kick(entry)]
    if len({name for name, _ in carriers}) != 1:
        raise SettingError(
            "noise_estimate needs a recipe in which the gradient pushes exactly one variable."
        )
    (name, first), *rest = carriers
    return name, sum((block for _, block in rest), first)
