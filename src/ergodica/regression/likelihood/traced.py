"""One row's log likelihood in JAX, for the compiled loop and for accelerators."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from ergodica.backend.lazy import Array, jax, jnp
from ergodica.families.known import Known
from ergodica.regression.structure.glm import Regression
from ergodica.regression.structure.linear import LinearPredictor

SEPARATE_LOOKUPS = 16  # one for each entry is twice as fast as one for all, but more to compile


def broadcasting(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function that broadcasts as NumPy does, whatever the user has asked of JAX."""

    @wraps(function)
    def allowed(*arguments: Any) -> Any:
        with jax.numpy_rank_promotion("allow"):
            return function(*arguments)

    return allowed


def row_log_likelihood(
    regression: Regression, coefficients: Array, log_aux: Array, row: dict[str, Array]
) -> Array:
    """One row's weighted log likelihood.

    `coefficients` have axes (output, coefficient), and `log_aux` has axes (parameter, 1).
    """
    pairs = zip(regression.predictors, regression.split(coefficients), strict=True)
    etas = [_linear(predictor, own, predictor.own(row))[:, None] for predictor, own in pairs]
    eta, aux = regression.arguments(etas, jnp.exp(log_aux))
    y, known = row["y"][None].astype(eta.dtype), Known.among(row)[None].astype(eta.dtype)
    return regression.family.log_density(y, known, eta, aux)[0] * row.get("weight", 1)


def _linear(predictor: LinearPredictor, coefficients: Array, row: dict[str, Array]) -> Array:
    """The linear predictor of one row, for each output."""
    design = predictor.fixed.design
    eta = jnp.zeros(len(coefficients), coefficients.dtype) + row.get("offset", 0)
    eta += predictor.shift.astype(eta.dtype)
    if design.intercept is not None:
        eta += coefficients[:, design.intercept]
    if "x" in row:
        eta += coefficients[:, design.slopes] @ row["x"]
    for smooth, span in predictor.layout.curves:
        eta += coefficients[:, span] @ smooth.columns(row)
    for positions, multipliers in predictor.layout.entries(row):
        values = jnp.broadcast_to(multipliers, positions.shape).astype(eta.dtype)
        if len(positions) > SEPARATE_LOOKUPS:
            eta += _looked_up(coefficients, positions) @ values
            continue
        for position, value in zip(jnp.unstack(positions), jnp.unstack(values), strict=True):
            eta += _looked_up(coefficients, position) * value
    return eta


def _looked_up(table: Array, positions: Array) -> Array:
    """`table[:, positions]`, without the tests that positions out of range would need."""
    return table.at[:, positions].get(mode="promise_in_bounds", wrap_negative_indices=False)
