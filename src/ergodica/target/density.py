"""A target's log density as pure functions of flat, unconstrained theta."""

from functools import partial

from ergodica.backend.compiling import unfused
from ergodica.backend.lazy import Array, ArrayLike, jax, jnp
from ergodica.backend.trees import PyTree
from ergodica.errors import ModelError
from ergodica.target.lanes import over_points
from ergodica.target.model import Target
from ergodica.target.table import Rows


def log_prior(target: Target, theta: Array) -> Array:
    """The log prior, with the Jacobian of the constraints."""
    return _log_prior(target, *target._space.constrain(theta))


def log_likelihood(target: Target, theta: Array, row: PyTree) -> Array:
    params, log_jacobian = target._space.constrain(theta)
    return _log_likelihood(target, params, row, log_jacobian)


def log_likelihoods(target: Target, theta: Array, rows: Rows) -> Array:
    """One unweighted value for each row."""
    return _of_rows(target, target._space.constrain(theta)[0], rows, theta)


def log_density(target: Target, theta: Array, rows: Rows) -> Array:
    """The log prior plus the weighted log likelihoods.

    Its gradient is NaN where the prior is not finite. Past a bound written with `jnp.where` it
    would otherwise be finite, and hide that a chain had left the support.
    """
    prior = log_prior(target, theta)
    guard = theta.sum() * jnp.where(jnp.isfinite(prior), 0, jnp.nan).astype(prior.dtype)
    return jnp.sum(log_likelihoods(target, theta, rows) * rows.weights) + prior + guard


def terms_at_points(
    target: Target, thetas: Array, rows: Rows, prior_weight: ArrayLike, parts: int = 1
) -> tuple[Array, Array, Array]:
    """For thetas (point, d): the log likelihoods with axes (row, point), the log priors, and the
    gradients of their weighted sum.

    The points are innermost, which suits XLA's loops. The rows are taken in so many `parts`, each
    forwards and then backwards, while what they have looked up is still in the cache.
    """
    constrain = jax.vmap(target._space.constrain, 1, -1)
    (params, log_jacobians), to_thetas = jax.vjp(lambda thetas: constrain(thetas.T), thetas)
    priors, pull_back = jax.vjp(jax.vmap(partial(_log_prior, target), -1), params, log_jacobians)
    slopes, of_jacobians = pull_back(jnp.full_like(priors, prior_weight))

    def at_point(params: PyTree, row: Rows) -> Array:
        return _log_likelihood(target, params, row.values, thetas)

    def add(slopes: PyTree, rows: Rows) -> tuple[PyTree, Array]:
        of_rows = jax.vmap(partial(over_points, at_point), (None, 0))
        values, pull_back = jax.vjp(lambda params: of_rows(params, rows), params)
        weights = jnp.broadcast_to(rows.weights[:, None], values.shape)
        return jax.tree.map(jnp.add, slopes, *pull_back(weights)), values

    if parts == 1:
        slopes, values = add(slopes, rows)
    else:
        in_parts = jax.tree.map(lambda x: x.reshape(parts, len(x) // parts, *x.shape[1:]), rows)
        slopes, values = jax.lax.scan(add, slopes, in_parts)
    return values.reshape(-1, len(thetas)), priors, to_thetas((slopes, of_jacobians))[0]


def layered_gradient(
    target: Target, theta: Array, rows: Rows, step: Array, prior_weight: ArrayLike
) -> Array:
    """The gradient of `log_density` for a network. `step` is any integer known only at run time.

    Differentiated as one flat vector, each layer's gradient would be padded to the length of all
    the weights and added up, which takes half as long again as the network's own arithmetic.
    """

    def total(pieces: list[Array]) -> Array:
        params, log_jacobian = target._space.constrain_pieces(pieces)
        values = _of_rows(target, params, rows, theta)
        prior = _log_prior(target, params, log_jacobian)
        return jnp.sum(values * rows.weights) + prior_weight * prior

    slopes = jax.grad(total)(target._space.pieces(theta))
    return unfused(lambda: jnp.concatenate([slope.ravel() for slope in slopes]), step)


def _of_rows(target: Target, params: PyTree, rows: Rows, like: Array) -> Array:
    if target._batched_log_likelihood:
        return target._batched_log_likelihood(params, rows.values)
    return jax.vmap(lambda row: _log_likelihood(target, params, row.values, like))(rows)


def _log_prior(target: Target, params: PyTree, log_jacobian: Array) -> Array:
    name = "log_prior" if target.log_likelihood else "log_density"
    value = _scalar(target.log_prior(params), log_jacobian, f"{name}(p)", "Add .sum() to it.")
    return value + log_jacobian


def _log_likelihood(target: Target, params: PyTree, row: PyTree, like: Array) -> Array:
    if target.log_likelihood is None:
        return jnp.zeros((), like.dtype)
    call = f"log_likelihood(p, row), for one row of shapes {jax.tree.map(jnp.shape, row)},"
    advice = "It sees one row at a time. If the entries are that row's terms, add .sum()."
    return _scalar(target.log_likelihood(params, row), like, call, advice)


def _scalar(value: ArrayLike, like: Array, call: str, advice: str) -> Array:
    if value is None:
        raise ModelError(f"{call} must return a number, but returned None.")
    array = jnp.asarray(value, like.dtype)
    if array.size != 1:
        raise ModelError(f"{call} must return a scalar, but returned shape {array.shape}. {advice}")
    return array.reshape(())
