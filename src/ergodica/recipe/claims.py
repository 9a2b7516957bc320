"""Start-up checks of what a recipe claims about its blocks."""

import numpy as np

from ergodica.backend.lazy import Array, jax, jnp
from ergodica.errors import SettingError
from ergodica.recipe.blocks import Block
from ergodica.recipe.recipe import Entry, Recipe, Variables


def check_claims(recipe: Recipe, z: Variables) -> None:
    """Refuse a D that is not positive semidefinite at `z`, or a false `elementwise`."""
    reads = recipe.reads(z)
    for entry, block in recipe.blocks(z).items():
        if entry.matrix == "diffusion" and not is_semidefinite(block):
            raise SettingError(
                f"{entry} must be finite, symmetric and positive semidefinite, but at the start "
                f"it is {np.array2string(np.asarray(block.value), threshold=16, precision=4)}. "
                "If the sampler has a `metric`, that must be positive definite."
            )
        if block.elementwise and entry.column in reads[entry] and _is_coupled(recipe, z, entry):
            raise SettingError(
                f"{entry}, or its mirror, is declared elementwise, but an entry depends on other "
                f"coordinates of {entry.column!r}. Remove eg.elementwise to get the exact Γ."
            )


def is_semidefinite(block: Block) -> bool:
    value = np.asarray(block.value)
    return bool(
        np.isfinite(value).all()
        and np.allclose(value, value.T, rtol=1e-4, atol=1e-5 * abs(value).max())
        and np.min(np.asarray(block.spectrum())) >= 0
    )


def _is_coupled(recipe: Recipe, z: Variables, entry: Entry) -> bool:
    """Whether moving some coordinates changes the entries of the others.

    Any two indices differ in some binary digit, so moving the coordinates by each digit in turn
    separates every pair. The test is made near `z` and not at it, since derivatives often vanish
    at a symmetric start.
    """
    rng, variable = np.random.default_rng(0), z[entry.column]
    digits = np.arange(variable.size) >> np.arange((variable.size - 1).bit_length())[:, None] & 1

    def noise(like: Array) -> Array:
        return jnp.asarray(rng.normal(size=like.shape), like.dtype)

    for distance in (0.01, 0.3, 1.0):
        near = {name: value + distance * noise(value) for name, value in z.items()}
        block, linear = jax.linearize(recipe.varying(near, entry), near[entry.column])
        own = abs(np.ravel(linear(jnp.ones_like(variable)).value))
        for moved in [*(digits == 0), *(digits == 1)] if block.value.ndim else []:
            change = abs(np.ravel(linear(jnp.where(moved, noise(variable), 0)).value))
            if (change > 1e-4 * own)[~moved].any():
                return True
    return False
