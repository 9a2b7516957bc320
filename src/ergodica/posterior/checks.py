"""Checks of a model against its data, at the starting point."""

from operator import itemgetter
from typing import Any

import numpy as np

from ergodica.backend.compiling import compiled
from ergodica.backend.lazy import Array, jax
from ergodica.errors import ModelError
from ergodica.posterior.autodiff import AutodiffPosterior, with_index_checks
from ergodica.posterior.protocol import Posterior
from ergodica.posterior.wrapping import warn_of_wrapping
from ergodica.target.model import Target
from ergodica.target.table import Rows

_ADVICE = "Check the supports in params, or pass init= with a point where it is finite."


def check_start(posterior: AutodiffPosterior, theta: np.ndarray) -> None:
    """Refuse an index out of range, or a value or gradient that is not finite, naming it."""
    value, gradient = posterior.evaluate(theta)
    if not np.isfinite(value):
        _refuse_block(posterior, theta, 0)  # if the prior is at fault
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
    if isinstance(posterior, AutodiffPosterior) and posterior.has_indexing:
        _check_row_by_row(posterior, theta)
        nearby = theta + wave(len(theta)) / 10  # where effects differ
        warn_of_wrapping(posterior.table, lambda rows: posterior.at_one_point(nearby, rows)[::2])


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
    """A fixed vector with entries from −1 to 1, in no pattern that a model could share."""
    return np.sin(1.0 + np.arange(size))


def _check_row_by_row(posterior: AutodiffPosterior, theta: np.ndarray) -> None:
    posterior.passes += 1
    for number in range(posterior.table.block_count):
        values, _, outside = posterior.at_one_point(theta, posterior.table.block(number))
        if outside.any() or not np.isfinite(values).all():
            _refuse_block(posterior, theta, number)
    posterior.table.processes.gathered("sound rows", 0)  # which raises if another has refused one


def _refuse_block(posterior: Posterior, theta: np.ndarray, number: int) -> None:
    """Raise an error that names any fault of the prior, or of a row in this block."""
    table, block = posterior.table, posterior.table.block(number)
    found = _with_constants_folded(posterior.target, theta.astype(posterior.dtype), block)
    prior, (errors, values) = jax.device_get(found)
    _check_prior(posterior.target, *prior)
    flags = [leaf for leaf in jax.tree.leaves(errors) if leaf.dtype == bool]
    if (bad := np.any([~np.isfinite(values), *flags], axis=0)).any():
        row = int(bad.argmax())
        found = jax.tree.map(itemgetter(row), (block.values, errors, values))
        _refuse_row(table.own.start + number * table.pass_rows + row, *found)


@compiled
def _with_constants_folded(target: Target, theta: Array, rows: Rows) -> tuple:
    """`with_index_checks`, but not of constant indices: `jnp.tril_indices` drops some by design."""
    with jax.ensure_compile_time_eval():
        return with_index_checks(target, theta, rows)


def _check_prior(target: Target, error: Any, value: float) -> None:
    name = "log_prior" if target.log_likelihood else "log_density"
    if message := error.get():
        raise ModelError(f"{name} has an {message.strip()}")
    if not np.isfinite(value):
        raise ModelError(f"{name} is {value} at the start. {_ADVICE}")


def _refuse_row(number: int, row: object, error: Any, value: float) -> None:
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
