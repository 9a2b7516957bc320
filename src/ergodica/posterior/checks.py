"""Checks of a model against its data, at the starting point."""

from functools import partial
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import checkify

from ergodica.backend.compiling import compiled
from ergodica.errors import ModelError
from ergodica.posterior.autodiff import Posterior
from ergodica.posterior.wrapping import warn_of_wrapping
from ergodica.target.density import log_likelihood, log_prior
from ergodica.target.model import Target
from ergodica.target.table import Rows
from ergodica.target.team import team

_ADVICE = "Check the supports in params, or pass init= with a point where it is finite."


def check_start(posterior: Posterior, theta: np.ndarray) -> None:
    """Refuse an index out of range, or a value or gradient that is not finite, naming it."""
    value, gradient = posterior.evaluate(theta)
    if not np.isfinite(value):
        _check_row_by_row(posterior, theta)
    check_indices(posterior, theta)
    if not np.isfinite(gradient).all():
        names = np.array(posterior.target._coordinate_names())[~np.isfinite(gradient)]
        raise ModelError(
            f"The gradient for {', '.join(names[:5])} is not finite at the start. A square root, "
            f"norm or logarithm at zero does that, also in an unused branch of jnp.where. {_ADVICE}"
        )


def check_indices(posterior: Posterior, theta: np.ndarray) -> None:
    """Refuse an index out of range. Only a model that computes an index needs a pass for that."""
    if posterior.target._indices_in_range:
        return
    arguments = (theta.astype(posterior.dtype), next(posterior.table.blocks()))
    prior, rows, _ = jax.eval_shape(partial(_evaluate.function, posterior.target), *arguments)
    if jax.tree.leaves((prior[0], rows[0])):
        _check_row_by_row(posterior, theta)
        nearby = (theta + wave(len(theta)) / 10).astype(posterior.dtype)  # where effects differ
        warn_of_wrapping(posterior.table, partial(_values_and_faults, posterior.target, nearby))


def needs_float64(posterior: Posterior, theta: np.ndarray) -> bool:
    """Whether cutting the data to 32 bits changes what the model computes from it."""
    if not posterior.table.is_fragile():
        return False
    nearby = theta + 1e-3 * wave(len(theta))
    _, narrow = posterior.evaluate(nearby)
    with posterior.in_precision(np.float64) as widened:
        _, wide = widened.evaluate(nearby)
    return bool((abs(narrow - wide) > 1e-3 * (abs(wide) + np.median(abs(wide)))).any())


def wave(size: int) -> np.ndarray:
    """A fixed direction with no pattern that a model could share."""
    return np.sin(1.0 + np.arange(size))


def _check_row_by_row(posterior: Posterior, theta: np.ndarray) -> None:
    posterior.passes += 1
    target, point = posterior.target, theta.astype(posterior.dtype)

    def check(numbers: range) -> None:
        evaluate = _evaluate
        for number in numbers:
            block = posterior.table.block(number)
            prior, rows, bad = jax.device_get(evaluate(target, point, block, brief=True))
            if prior[0].get() or bad.any():
                evaluate = _evaluate_folded
                prior, rows, bad = jax.device_get(evaluate(target, point, block, brief=True))
            _check_prior(target, *prior)
            if bad.any():
                row = int(bad.argmax())
                found = jax.tree.map(itemgetter(row), (block.values, *rows))
                _refuse_row(posterior.table.own.start + number * len(bad) + row, *found)

    team().spread(check, posterior.table.block_count)
    posterior.table.peers.gathered("sound rows", 0)  # which raises if another has refused one


@compiled
def _evaluate(target: Target, theta: Array, rows: Rows) -> tuple:
    """JAX clamps an index that is out of range, so the model is run with that checked."""
    prior = checkify.checkify(lambda: log_prior(target, theta), checkify.index_checks)
    one_row = checkify.checkify(
        lambda row: log_likelihood(target, theta, row.values), checkify.index_checks
    )
    errors, values = jax.vmap(one_row)(rows)
    flags = [leaf for leaf in jax.tree.leaves(errors) if leaf.dtype == bool]
    return prior(), (errors, values), jnp.stack([~jnp.isfinite(values), *flags]).any(0)


@compiled
def _evaluate_folded(target: Target, theta: Array, rows: Rows) -> tuple:
    """The same but for constants, where JAX drops indices on purpose, as in `jnp.tril_indices`.

    Each operation on them is compiled apart, so this is kept for a second opinion.
    """
    with jax.ensure_compile_time_eval():
        return _evaluate.function(target, theta, rows)


def _values_and_faults(target: Target, theta: np.ndarray, rows: Rows) -> tuple[np.ndarray, ...]:
    results = team().by_one(partial(_evaluate, target, theta, rows, brief=True))
    _, (_, values), bad = jax.device_get(results)
    return values, bad


def _check_prior(target: Target, error: checkify.Error, value: float) -> None:
    name = "log_prior" if target.log_likelihood else "log_density"
    if message := error.get():
        raise ModelError(f"{name} has an {message.strip()}")
    if not np.isfinite(value):
        raise ModelError(f"{name} is {value} at the start. {_ADVICE}")


def _refuse_row(number: int, row: object, error: checkify.Error, value: float) -> None:
    shown = jax.tree.map(lambda leaf: _brief(np.asarray(leaf)), row)
    if message := error.get():
        raise ModelError(
            f"At row {number}, {shown}, log_likelihood has an {message.strip()} "
            "Codes count from 0: subtract 1 from them, or make the parameter longer. "
            "If clamping is meant, write it out with jnp.clip."
        )
    raise ModelError(
        f"log_likelihood is {value} at the start, for row {number}: {shown}. {_ADVICE}"
    )


def _brief(array: np.ndarray) -> object:
    return array.tolist() if array.size <= 4 else np.array2string(array, threshold=4, precision=4)
