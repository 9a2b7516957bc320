"""BAOAB for any recipe with declared momenta: kick, half flow, exact friction, half flow.

The closing half kick of one step is merged with the opening one of the next, so a step needs only
the gradient at its start. Positions are exact on a Gaussian, and second order elsewhere.
"""

from collections.abc import Callable

from ergodica.backend import random
from ergodica.backend.arrays import Array, namespace
from ergodica.backend.lazy import jnp
from ergodica.backend.random import Key
from ergodica.errors import SettingError
from ergodica.integrators.step import Step, is_kick
from ergodica.recipe.blocks import Block
from ergodica.recipe.dependence import dependence
from ergodica.recipe.recipe import Entry, Recipe, Variables


def splitting(key: Key, step: Step, z: Variables) -> Variables:
    if obstacle := splitting_obstacle(step.recipe, z):
        raise SettingError(f'The splitting integrator needs {obstacle}. Use "symplectic".')

    def flow(z: Variables) -> Variables:
        return step.drift(z, _is_flow)

    # With constant blocks, neither part's drift depends on what it moves.
    solve = _straight if step.recipe.is_constant else _midpoint
    z = solve(flow, solve(step.kick, z, step.size), step.size / 2)
    key, z = step.redrawn(key, z)  # here the momentum is in equilibrium; between steps it lags
    return solve(flow, _friction(key, step, z), step.size / 2)


def splitting_obstacle(recipe: Recipe, z: Variables) -> str | None:
    """What the recipe lacks for a splitting, if anything."""
    if not recipe.kinetic:
        return "a momentum with a declared kinetic energy, as in kinetic={'r': eg.gaussian()}"
    if recipe.is_constant:  # so it is one of the named Hamiltonian samplers
        return None
    if recipe.energy and (shared := dependence(recipe.energy, z) & recipe.kinetic.keys()):
        return f"all the energy of {min(shared)!r} to be in `kinetic`, and none in `energy`"
    for entry, reads in recipe.reads(z).items():
        if entry.row == entry.column == "theta":
            return f"theta to move through momenta alone, without {entry}"
        if entry.matrix == "diffusion" and entry.row not in recipe.kinetic:
            return f"a declared kinetic energy for {entry.row!r}, which diffuses"
        if entry.matrix == "diffusion" and entry.row in reads:
            return f"{entry} not to depend on {entry.row!r}"
    return None


def _is_flow(entry: Entry) -> bool:
    return entry.matrix == "curl" and not is_kick(entry)


def _straight(drift: Callable[[Variables], Variables], z: Variables, time: Array) -> Variables:
    return {name: z[name] + time * slope for name, slope in drift(z).items()}


def _midpoint(drift: Callable[[Variables], Variables], z: Variables, time: Array) -> Variables:
    """The midpoint rule, which keeps second order where Q depends on the state."""
    return _straight(lambda z: drift(_straight(drift, z, time / 2)), z, time)


def _friction(key: Key, step: Step, z: Variables) -> Variables:
    """Draw each momentum's mass w, and given that, solve dr = −Dr/w dt + noise exactly."""
    rates = step.noise_rates(z)
    for name, subkey in zip(rates, random.split(key, len(rates)), strict=True):
        momentum, kinetic = z[name], step.recipe.kinetic[name]
        mass_key, noise_key = random.split(subkey)
        mass = kinetic.mass_given(mass_key, momentum, step.temperature)
        normal = step.normal(noise_key, momentum.shape, momentum.dtype)
        friction, noise = step.blocks(z)[Entry("diffusion", name, name)], rates[name]
        solve = _coupled if friction.is_dense or noise.is_dense else _coordinatewise
        moved = solve(step, momentum, mass, friction, noise, normal)
        z = z | {name: moved.reshape(momentum.shape)}
    return z


def _coordinatewise(
    step: Step, momentum: Array, mass: Array, friction: Block, noise: Block, normal: Array
) -> Array:
    rate = friction.value / mass
    xp = namespace(rate)
    spread = xp.sqrt(_duration(2 * rate, step.size))
    return xp.exp(-step.size * rate) * momentum + spread * step.noise(normal, noise)


def _coupled(
    step: Step, momentum: Array, mass: Array, friction: Block, noise: Block, normal: Array
) -> Array:
    """`_coordinatewise` for dense blocks, in the decay's eigenbasis and in units of √w."""
    unit = Block(mass**-0.5 * jnp.ones(momentum.size, momentum.dtype))
    rates, axes = jnp.linalg.eigh(unit.sandwich(friction).matrix(momentum.size))
    back, forth = Block(axes), Block(axes.T)
    rotated = forth.sandwich(unit.sandwich(noise)).value
    covariance = back.sandwich(Block(rotated * _duration(rates[:, None] + rates[None], step.size)))
    decayed = back @ (jnp.exp(-step.size * rates) * (forth @ (unit @ momentum)))
    return (decayed + covariance.root(clip=True) @ normal) / unit.value


def _duration(rate: Array, time: Array) -> Array:
    """∫ exp(−rate·t) dt from 0 to `time`, by tanh, since NumPy's expm1 is not vectorised."""
    xp = namespace(rate)
    half = xp.tanh(time / 2 * rate)
    return xp.where(rate > 0, 2 * half / ((1 + half) * rate), time)
