"""From another library's model to a target and its data."""

import gc
import logging
import warnings
from contextlib import suppress
from dataclasses import replace

import jax
import numpy as np

from ergodica.errors import DataError, ModelError
from ergodica.interop.columns import GatheredColumns
from ergodica.interop.graph import constants
from ergodica.interop.program import Program
from ergodica.interop.rules import Unsplittable
from ergodica.interop.source import Source, model_errors
from ergodica.interop.sums import MOST_TOTALS
from ergodica.interop.target import BridgedDensity, BridgedModel, JointSpace, Programs
from ergodica.interop.verify import finite_points, infinite_term, verify
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.target.model import Density, Model
from ergodica.warmup.ascent import Point

logger = logging.getLogger("ergodica")

Bridged = tuple[Model | Density, dict[str, np.ndarray] | None]


def bridge(source: Source) -> Bridged:
    """The model and its rows. If it cannot be split, a warning is given and a density returned."""
    if not source.origin:
        raise ModelError("The model has no latent variable, so there is nothing to sample.")
    programs = _traced(source)
    origin = np.concatenate([np.ravel(x) for x in jax.tree.leaves(source.origin)], dtype=float)
    space = JointSpace.around(programs, origin)
    with jax.enable_x64(max(programs)):  # where rounding hides the least
        with model_errors(source.library):
            points = finite_points(space)
        if points:
            space = replace(space, first=points[0].theta)
        else:
            _refuse_missing(programs.current)
        try:
            has_data = _has_data(programs.current)
            target, data = _by_rows(source, space, points) if has_data else _whole(source, space)
        except Unsplittable as reason:
            warnings.warn(
                f"This {source.library} model cannot be split into rows: {reason}. It is sampled "
                "as an eg.Density: the posterior is the same, but each step reads all the data.",
                stacklevel=4,
            )
            target, data = _whole(source, space)
    if target._left_out:
        logger.warning(
            "The deterministic `%s` would be too large to keep for every draw, and is left out. "
            "%s can compute it from the draws.",
            "`, `".join(target._left_out),
            source.library,
        )
    return target, data


def _traced(source: Source) -> Programs:
    """The model in the current precision and, since a run may change to it, in the other.

    While any trace holds a NumPy array, JAX gives that array the same precision in every other.
    So graphs keep copies, and what is left of one trace is collected before the next begins.
    """
    programs, current = Programs(), jax.enable_x64.value
    with jax.enable_x64(not current), suppress(Exception):  # a loop over float32 may not widen
        other = Program.of(source)
        other.check_types()
        programs[not current] = other
    gc.collect()
    with model_errors(source.library):
        programs[current] = Program.of(source)
    return programs


def _has_data(program: Program) -> bool:
    """Whether the model observes an array, or enough single numbers to make a table."""
    observed = program.sites.observed
    return len(observed) > MOST_TOTALS or any(np.prod(x.shape) > 1 for x in constants(observed))


def _whole(source: Source, whole: JointSpace) -> tuple[BridgedDensity, None]:
    programs = whole.programs.map(Program.simplified)
    return BridgedDensity(replace(whole, programs=programs), source.axes), None


def _by_rows(
    source: Source, whole: JointSpace, points: list[Point]
) -> tuple[BridgedModel, dict[str, np.ndarray]]:
    if not points:
        raise Unsplittable(
            f"{infinite_term(whole)}, and the density was finite at no point tried. See that the "
            "data lies in each distribution's support, and bound the priors to match"
        )
    columns = GatheredColumns(source.arrays)
    try:
        programs = whole.programs.map(lambda program: program.by_rows(columns).simplified())
    except RecursionError:
        raise Unsplittable("it has too many steps to follow. Use arrays, not loops") from None
    used = {name for program in programs.values() for name in program.row}
    if not (data := {name: array for name, array in columns.arrays.items() if name in used}):
        data = {"row": np.arange(programs.current.size)}  # all rows are alike
    model = BridgedModel(replace(whole, programs=programs), source.axes)
    try:
        verify(AutodiffPosterior(model, data), points)
    except DataError as error:
        raise Unsplittable(str(error).rstrip(".")) from error
    return model, data


def _refuse_missing(program: Program) -> None:
    """Name a NaN in the data, as the likeliest cause of a density that is nowhere finite."""
    for site, term in program.sites.observed.items():
        for array in (np.asarray(x.value) for x in constants(term) if x.dtype.kind == "f"):
            if np.isnan(array).any():
                where = ", ".join(map(str, np.argwhere(np.isnan(array))[0]))
                raise DataError(
                    f"The data for `{site}` has a NaN at [{where}] of an array of shape "
                    f"{array.shape}. Drop or fill the rows with missing values."
                )
