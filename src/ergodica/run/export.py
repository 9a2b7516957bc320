"""A fit's draws as an xarray tree in ArviZ's layout, and back."""

import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ergodica.backend import trees
from ergodica.backend.trees import PyTree
from ergodica.errors import SettingError
from ergodica.run.axes import Axes
from ergodica.run.packing import NetcdfVariable, Place, arrange, axis_names, netcdf_name

if TYPE_CHECKING:
    import xarray as xr

DRAW_AXES = ("chain", "draw")
MOST_LOG_LIKELIHOODS = 2**31  # 8 GiB
# ArviZ works in the array's type, and in float32 a row that is all but certain makes its LOO NaN.
MOST_IN_FLOAT64 = 2**28
_CONTAINERS: dict[str, type] = {"dict": dict, "ordered": OrderedDict, "list": list, "tuple": tuple}


def variables_of(draws: PyTree, most: int = 5000) -> list[NetcdfVariable]:
    leaves = trees.named(draws)
    return arrange([name for name, _ in leaves], [leaf for _, leaf in leaves], most)


def to_datatree(
    draws: PyTree,
    variables: Sequence[NetcdfVariable],
    stats: Mapping[str, np.ndarray],
    axes: Axes | None,
) -> "xr.DataTree":
    import xarray as xr

    leaves = trees.leaves(draws)
    posterior = dataset({variable.name: variable.values(leaves) for variable in variables})
    labels = {
        axis_names(name, 1)[0]: np.array(labels, object) for name, _, labels in variables if labels
    }
    posterior = posterior.assign_coords(labels)
    if axes:
        names = [name for name, _ in trees.named(draws)]
        dims = {name: axes.dims.get(names[own[0]], ()) for name, own, _ in variables}
        posterior = _with_axes(posterior, Axes(dims, axes.coords))
    return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": dataset(stats)})


def _with_axes(plain: "xr.Dataset", axes: Axes) -> "xr.Dataset":
    """An axis keeps its plain name where the model's is taken by something else."""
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


def describe_tree(node: PyTree, places: Iterator[Place]) -> Any:
    """A tree as JSON, with the next of `places` at each leaf.

    A class of the user's becomes a dict of its fields, since rebuilding it would run their code.
    """
    if node is None or isinstance(node, np.ndarray):
        return None if node is None else next(places)
    children = trees.paths(node, is_leaf=lambda child: child is not node)
    kind = next((name for name, kind in _CONTAINERS.items() if type(node) is kind), "ordered")
    items = [[_plain_key(key), describe_tree(child, places)] for (key,), child in children]
    return {"kind": kind, "items": items}


def rebuild_tree(description: Any, arrays: Mapping[str, np.ndarray]) -> PyTree:
    """Leaves that shared a variable are views of it."""
    match description:
        case None:
            return None
        case str(name):
            return arrays[name]
        case [name, int(position)]:
            return arrays[name][:, :, position]
    kind = _CONTAINERS[description["kind"]]
    items = [(key, rebuild_tree(child, arrays)) for key, child in description["items"]]
    return kind(items if issubclass(kind, dict) else (child for _, child in items))


def _plain_key(key: Any) -> str | int:
    return key if isinstance(key, int | str) else str(key)
