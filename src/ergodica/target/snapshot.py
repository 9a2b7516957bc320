"""Tracing a target afresh for each run, to explain its errors and to notice that it has changed."""

import copy
import hashlib
import re
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ergodica.backend.compiling import intermediates, without_stale_traces
from ergodica.backend.lazy import core, jax, jnp
from ergodica.errors import ErgodicaError, ModelError
from ergodica.mistakes import advice
from ergodica.target.density import log_density
from ergodica.target.model import Target
from ergodica.target.table import Table

FREEZE_STATISTICS = (
    "Freeze batch normalisation's statistics (use_running_average=True in Flax, "
    "eqx.nn.inference_mode in Equinox)."
)

_versions: WeakKeyDictionary[Target, dict[bytes, Target]] = WeakKeyDictionary()


class Snapshot(NamedTuple):
    target: Target
    has_indexing: bool
    """Whether it computes an index, which JAX would clamp if it were out of range."""
    numbers: int
    """The size of all its intermediate arrays, for the prior and two rows' likelihoods."""


def snapshot(target: Target, table: Table) -> Snapshot:
    """A copy of `target` that is the same object for as long as it computes the same thing.

    Compiled code is kept by the object. Without this, a prior that reads a global would keep the
    global's old value.
    """
    traced = _traced(target, table)
    text = re.sub(r" at 0x\w+", "", str(traced.jaxpr))
    digest = hashlib.sha256(text.encode())
    for constant in traced.consts:
        if jax.typeof(constant).sharding.mesh.size > 1:
            raise ModelError(
                f"The model holds a JAX array of shape {constant.shape} that lies on a whole mesh, "
                "but each device runs the model by itself. Make that array with NumPy, or before "
                "jax.set_mesh."
            )
        is_key = jnp.issubdtype(jnp.result_type(constant), jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    same = _versions.setdefault(target, {}).setdefault(digest.digest(), copy.copy(target))
    same._has_open_loop = has_open_loop(traced.jaxpr)
    indexes = re.search(r"\b(gather|scatter|dynamic_slice|dynamic_update_slice)", text)
    numbers = sum(getattr(array, "size", 0) for array in intermediates(traced.jaxpr))
    return Snapshot(same, bool(indexes) and not target._indices_in_range, numbers)


def has_open_loop(program: "core.Jaxpr") -> bool:
    """Whether the program, or one that it calls, has a loop of no fixed length."""
    is_own = any(step.primitive.name == "while" for step in program.eqns)
    return is_own or any(map(has_open_loop, core.subjaxprs(program)))


def without_traces(target: Target, table: Table) -> AbstractContextManager[None]:
    """The context for a change of the target's precision: see `without_stale_traces`."""
    return without_stale_traces(_traced(target, table))


def _traced(target: Target, table: Table) -> "core.ClosedJaxpr":
    theta = jax.ShapeDtypeStruct((target._space.size,), jnp.result_type(float))
    rows = table.take(np.zeros(2, int), np.ones(2))
    try:
        return jax.make_jaxpr(partial(log_density, target))(theta, rows)
    except ErgodicaError:
        raise
    except NameError as error:  # Equinox's batch normalisation averages over a named axis of rows
        if "unbound axis name" not in str(error):
            raise
        raise ModelError(
            f"log_likelihood averages over a batch, but sees one row at a time. {FREEZE_STATISTICS}"
        ) from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(_explained(error, target, table)) from error


def _explained(error: Exception, target: Target, table: Table) -> str:
    given = f"parameters {list(target._space.names)}"
    if target.log_likelihood:
        row = table.take(np.array(0), np.array(1)).values
        given += f" and one row's numbers, of shapes {jax.tree.map(np.shape, row)}"
    cure = advice.for_complaint(error)
    if isinstance(error, KeyError) and target.log_likelihood:
        cure = (
            "A data frame's columns of text or dates are left out: turn labels into codes from 0."
        )
    return f"The model raised {advice.cause_of(error)}\nIt was given {given}. {cure}".strip()
