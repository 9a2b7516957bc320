"""A fit's draws as an xarray tree in ArviZ's layout."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ergodica.errors import SettingError
from ergodica.run.axes import Axes
from ergodica.run.packing import NetcdfVariable, axis_names, netcdf_name

if TYPE_CHECKING:
    import xarray as xr

DRAW_AXES = ("chain", "draw")
MOST_LOG_LIKELIHOODS = 2**31  # 8 GiB
# ArviZ works in the array's type, and in float32 a row that is all but certain makes its LOO NaN.
MOST_IN_FLOAT64 = 2**28
MOST_VARIABLES = 5000
THINNED = "posterior_thinned"  # the group of the variables of which fewer draws were kept


def to_datatree(
    variables: Sequence[NetcdfVariable], stats: Mapping[str, np.ndarray], axes: Axes | None
) -> "xr.DataTree":
    import xarray as xr

    posterior = _labelled([variable for variable in variables if not variable.first.summary])
    if axes:
        dims = {variable.name: axes.dims.get(variable.first.name, ()) for variable in variables}
        posterior = _with_axes(posterior, Axes(dims, axes.coords))
    groups = {"posterior": posterior, "sample_stats": dataset(stats)}
    if thinned := [variable for variable in variables if variable.first.summary]:
        groups[THINNED] = spaced(_labelled(thinned), thinned[0].first.stride)
    return xr.DataTree.from_dict(groups)


def spaced(kept: "xr.Dataset", stride: int) -> "xr.Dataset":
    """The dataset with each draw's number in the whole run, given that they are `stride` apart."""
    return kept.assign_coords(draw=kept["draw"] * stride)


def _labelled(variables: Sequence[NetcdfVariable]) -> "xr.Dataset":
    labels = {
        axis_names(name, 1)[0]: np.array(labels, object) for name, _, labels in variables if labels
    }
    return dataset({variable.name: variable.values for variable in variables}).assign_coords(labels)


def _with_axes(plain: "xr.Dataset", axes: Axes) -> "xr.Dataset":
    """The dataset with the model's names and labels on its axes, except where a name is taken."""
    named = plain
    for name, dims in axes.dims.items():
        for axis, dim in zip(axis_names(name, len(dims)), dims, strict=True):
            if dim is None or axis not in plain.sizes:
                continue
            new, size, variable = netcdf_name(dim), plain.sizes[axis], named[name].variable
            if new in plain.variables or new in variable.dims or named.sizes.get(new, size) != size:
                continue
            renamed = [new if old == axis else old for old in variable.dims]
            named = named.assign({name: (renamed, variable.data)}).drop_vars(axis)
            labels = axes.coords.get(dim, ())
            named = named.assign_coords({new: labels if len(labels) == size else np.arange(size)})
    return named


def for_arviz(tree: "xr.DataTree") -> Any:
    """The tree itself, unless an ArviZ from before version 1 is installed."""
    from importlib import metadata, util

    if util.find_spec("arviz") and metadata.version("arviz").startswith("0."):
        import arviz

        return arviz.from_datatree(tree)
    return tree


def empty_log_likelihoods(shape: tuple[int, ...], advice: str) -> np.ndarray:
    """An array with axes (chain, draw, row) to fill, unless it would be too large."""
    if (size := math.prod(shape)) > MOST_LOG_LIKELIHOODS:
        raise SettingError(
            f"{size:,} log likelihoods are too many to hold. {advice} some of the rows as table=."
        )
    return np.empty(shape, np.float64 if size <= MOST_IN_FLOAT64 else np.float32)


def dataset(arrays: Mapping[str, np.ndarray], leading: Sequence[str] = DRAW_AXES) -> "xr.Dataset":
    """Arrays that share their `leading` axes, with every axis numbered from 0."""
    import xarray as xr

    variables = {
        name: ([*leading, *axis_names(name, array.ndim - len(leading))], array)
        for name, array in arrays.items()
    }
    plain = xr.Dataset(variables, attrs={"inference_library": "ergodica"})
    return plain.assign_coords({axis: np.arange(size) for axis, size in plain.sizes.items()})
