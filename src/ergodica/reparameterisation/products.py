"""Parameters that the likelihood multiplies by others, as in `z * scale`, read from its trace."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ergodica.backend.lazy import Array, core, jax, jnp
from ergodica.backend.trees import PyTree
from ergodica.target.density import log_likelihood
from ergodica.target.model import Target

POWERS = {"mul": 1, "div": -1}
RESHAPES = {"broadcast_in_dim", "convert_element_type", "copy", "reshape", "squeeze"}
LINEAR = RESHAPES | {"div", "dot_general", "dynamic_slice", "gather", "mul", "neg", "reduce_sum"}


class Multiplier(NamedTuple):
    """A value of the trace that, raised to `power`, multiplies these coordinates of theta."""

    variable: Any
    power: int
    coordinates: np.ndarray
    """In a shape to which the value broadcasts."""


class Products(NamedTuple):
    """Masks over theta. The likelihood reads its *coefficients*, `theta * multipliers(theta)`.

    This holds no trace: while one is alive, JAX keeps the NumPy arrays in it at its precision.

    Attributes:
        scaled: the coordinates that have a multiplier other than 1.
        scales: the coordinates that the multipliers depend on.
    """

    scaled: np.ndarray
    scales: np.ndarray


class _Linear(NamedTuple):
    """A traced value that is linear in `coordinates`. If `is_entrywise`, each of its entries
    depends on just one of them."""

    coordinates: np.ndarray
    is_entrywise: bool


def find_products(target: Target, row: PyTree) -> Products:
    """Finds both `(z * scale)[group]` and `z[group] * scale`. `row` is any one row of the data."""
    _, found, reads = _traced(target, row)
    scaled, scales = np.zeros((2, target._space.size), bool)
    for multiplier in found:
        scaled[multiplier.coordinates] = True
        scales |= reads[multiplier.variable]
    return Products(scaled, scales)


def multiplier_function(target: Target, row: PyTree) -> Callable[[Array], Array]:
    """The JAX function from theta to each coordinate's multiplier, which is 1 if it has none."""
    size, (traced, found, _) = target._space.size, _traced(target, row)

    def multipliers(theta: Array) -> Array:
        outputs = [multiplier.variable for multiplier in found]
        part = traced.jaxpr.replace(eqns=_needed(traced.jaxpr.eqns, outputs), outvars=outputs)
        values = core.jaxpr_as_fun(core.ClosedJaxpr(part, traced.consts))(
            theta, *jax.tree.leaves(row)
        )
        product = jnp.ones(size, theta.dtype)
        for (_, power, coordinates), value in zip(found, values, strict=True):
            entries = jnp.broadcast_to(value**power, coordinates.shape).ravel()
            place = np.full(size, entries.size)
            place[coordinates.ravel()] = np.arange(entries.size)
            product *= jnp.append(entries, 1).astype(theta.dtype)[place]
        return product

    return multipliers


def _traced(
    target: Target, row: PyTree
) -> tuple["core.ClosedJaxpr", list[Multiplier], dict[Any, np.ndarray]]:
    """The likelihood's trace and `_follow`'s results, without the multipliers of other scales."""
    size = target._space.size
    theta = jax.ShapeDtypeStruct((size,), jnp.result_type(float))
    traced = jax.make_jaxpr(partial(log_likelihood, target))(theta, row)
    found, reads = _follow(traced.jaxpr, size)
    scales = np.zeros(size, bool)
    for multiplier in found:
        scales |= reads[multiplier.variable]
    return traced, [each for each in found if not scales[each.coordinates].any()], reads


def _follow(trace: "core.Jaxpr", size: int) -> tuple[list[Multiplier], dict[Any, np.ndarray]]:
    """The multipliers, and for each value that depends on theta, the coordinates that it reads.

    A part of theta is followed for as long as it has one use, and that use is linear.
    """
    steps, (theta, *row) = _needed(trace.eqns, trace.outvars), trace.invars
    uses = defaultdict(list)
    for step in steps:
        for variable in _variables(step.invars):
            uses[variable].append(step.primitive.name)
    linear = {theta: _Linear(np.arange(size), True)}
    reads: dict[Any, Any] = {theta: np.ones(size, bool)}
    by_row, found = set(row), []
    for step in steps:
        inputs, output = _variables(step.invars), step.outvars[0]
        if by_row.intersection(inputs):
            by_row.update(step.outvars)
        if not (varying := [x for x in inputs if x in reads]):
            continue
        reads |= dict.fromkeys(step.outvars, np.any([reads[x] for x in varying], axis=0))
        carriers = [x for x in varying if x in linear]
        if step.primitive.name == "slice" and carriers and linear[carriers[0]].is_entrywise:
            linear[output] = _Linear(linear[carriers[0]].coordinates[_slices(step.params)], True)
            reads[output] = np.isin(np.arange(size), linear[output].coordinates)
        carriers = [x for x in carriers if len(uses[x]) == 1]
        if not carriers:
            continue
        carrier = max(carriers, key=lambda x: linear[x].coordinates.size)
        if not (onward := _through(step, carrier, linear[carrier])):
            continue
        if others := [x for x in varying if x is not carrier]:
            fits = onward.is_entrywise or others[0].aval.size == 1
            if step.primitive.name not in POWERS or others[0] in by_row or not fits:
                continue
            if onward.coordinates.size > 1:
                shape = onward.coordinates.shape if onward.is_entrywise else (-1,)
                shape = (1,) * (others[0].aval.ndim - len(shape)) + shape
                power = POWERS[step.primitive.name]
                found.append(Multiplier(others[0], power, onward.coordinates.reshape(shape)))
        linear[output] = onward
    return found, reads


def _through(step: Any, carrier: Any, before: _Linear) -> _Linear | None:
    """A linear value after one step of the trace, or None if the step is not linear in it."""
    name, shape = step.primitive.name, step.outvars[0].aval.shape
    if not jnp.issubdtype(step.outvars[0].aval.dtype, jnp.floating):
        return None
    if name == "transpose" and before.is_entrywise:
        return _Linear(before.coordinates.transpose(step.params["permutation"]), True)
    if name not in LINEAR or (name not in ("mul", "dot_general") and step.invars[0] is not carrier):
        return None
    keeps_entries = name in {*RESHAPES, *POWERS} and math.prod(shape) == before.coordinates.size
    if before.is_entrywise and keeps_entries:
        return _Linear(before.coordinates.reshape(shape), True)
    return _Linear(before.coordinates, False)


def _slices(params: dict[str, Any]) -> tuple[slice, ...]:
    starts, limits = params["start_indices"], params["limit_indices"]
    return tuple(map(slice, starts, limits, params["strides"] or [1] * len(starts)))


def _needed(steps: list["core.JaxprEqn"], outputs: list[Any]) -> list["core.JaxprEqn"]:
    """The steps on which `outputs` depend, in order."""
    wanted, kept = set(_variables(outputs)), []
    for step in reversed(steps):
        if wanted.intersection(step.outvars):
            wanted.update(_variables(step.invars))
            kept.append(step)
    return kept[::-1]


def _variables(atoms: list[Any]) -> list[Any]:
    return [atom for atom in atoms if not isinstance(atom, core.Literal)]
