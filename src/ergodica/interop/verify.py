"""The whole log density at a few points: to find a start, and to check the row-wise form."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ergodica.backend.compiling import compiled
from ergodica.interop.graph import constants, evaluate
from ergodica.interop.rules import Unsplittable
from ergodica.interop.target import JointSpace
from ergodica.posterior.protocol import Posterior
from ergodica.warmup.ascent import Point

POINTS = 3
# How far from the origin points are tried. The origin itself is often a saddle.
RADII = [0.1, 0.5, 1, 0.1, 0.01, 0, *[0.5, 1, 2, 4, 8] * 4]
TOLERANCES = {"float32": 2e-3, "float64": 1e-6}


def finite_points(space: JointSpace) -> list[Point]:
    """Up to `POINTS` points near `space.first` at which the log density and gradient are finite."""
    program = space.programs.current
    arrays = constants((program.constrained, program.prior))

    def log_density(theta: Array, data: list) -> Array:
        given = (space.free(theta), data)
        values, log_jacobian = evaluate(program.constrained, (program.free, arrays), given)
        return evaluate(program.prior, (program.values, arrays), (values, data)) + log_jacobian

    whole = compiled(lambda _, *arguments: jax.value_and_grad(log_density)(*arguments))
    data, rng, points = jax.device_put([x.value for x in arrays]), np.random.default_rng(0), []
    for radius in RADII:
        theta = space.first + rng.uniform(-radius, radius, space.size)
        value, gradient = jax.device_get(whole(None, jnp.asarray(theta), data))
        if np.isfinite(value) and np.isfinite(gradient).all():
            points.append(Point(theta, value.astype(float), gradient))
        if len(points) == POINTS:
            break
    return points


def infinite_term(space: JointSpace) -> str:
    """A phrase that names the term that is not finite at `space.first`."""
    program = space.programs.current
    terms = program.sites.priors | program.sites.observed
    values = evaluate(terms, program.values, space.constrain(jnp.asarray(space.first))[0])
    for name, own in values.items():
        for term in map(np.asarray, jax.tree.leaves(own)):
            for index in map(tuple, np.argwhere(~np.isfinite(term))[:1].tolist()):
                return f"the log density of `{name}{list(index) or ''}` is {term[index]}"
    return "the gradient is not finite"


def verify(posterior: Posterior, points: list[Point]) -> None:
    """Raise unless the rows, added up as a sampler would, give each point's value and gradient."""
    tolerance = TOLERANCES[posterior.dtype.name]
    for point in points:
        value, gradient = posterior.evaluate(point.theta)
        scale = 1 + abs(point.gradient) + abs(point.gradient).mean()
        if not (
            abs(value - point.value) <= tolerance * (posterior.table.size + abs(point.value))
            and (abs(gradient - point.gradient) <= tolerance * scale).all()
        ):
            raise Unsplittable(
                f"its rows do not add up to the whole: the log density is {point.value:.8g}, but "
                f"{value:.8g} by rows, and the gradients are up to "
                f"{abs(gradient - point.gradient).max():.3g} apart. Write it as an eg.Model"
            )
