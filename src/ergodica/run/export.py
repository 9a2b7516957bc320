"""A fit's draws as an xarray tree in ArviZ's layout, and back."""

import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from ergodica.errors import SettingError
from ergodica.run.axes import Axes
from ergodica.run.packing import Place, Variable, arrange, axis_names, netcdf_name
from ergodica.target.model import Model
from ergodica.target.space import PyTree, leaf_name
from ergodica.target.table import Table

if TYPE_CHECKING:
    import xarray as xr

DRAW_AXES = ("chain", "draw")
MOST_LOG_LIKELIHOODS = 2**31  # 8 GiB
# ArviZ works in the array's type, and in float32 a row that is all but certain makes its LOO NaN.
MOST_IN_FLOAT64 = 2**28
_CONTAINERS: dict[str, type] = {"dict": dict, "ordered": OrderedDict, "list": list, "tuple": tuple}


def variables_of(draws: PyTree, most: int = 5000) -> list[Variable]:
    leaves = jax.tree.leaves_with_path(draws)
    return arrange([leaf_name(path) for path, _ in leaves], [leaf for _, leaf in leaves], most)


def to_datatree(
    draws: PyTree, variables: Sequence[Variable], stats: Mapping[str, np.ndarray], axes: Axes | None
) -> "xr.DataTree":
    import xarray as xr

    leaves = jax.tree.leaves(draws)
    posterior = dataset({variable.name: variable.values(leaves) for variable in variables})
    labels = {
        axis_names(name, 1)[0]: np.array(labels, object) for name, _, labels in variables if labels
    }
    posterior = posterior.assign_coords(labels)
    if axes:
        names = [leaf_name(path) for path, _ in jax.tree.leaves_with_path(draws)]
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


def pointwise_groups(fit: Any, table: Any, model: Model | None) -> dict[str, "xr.DataTree"]:
    """The group `log_likelihood`, and `observed_data` if the fit knows its response."""
    import xarray as xr

    if hasattr(fit, "_log_likelihoods"):
        name, values, observed = _of_regression(fit, table)
        groups = {"observed_data": dataset({name: observed}, leading=())}
    else:
        name, values, groups = "rows", _of_model(fit, table, model), {}
    groups["log_likelihood"] = dataset({name: values})
    return {group: xr.DataTree(arrays) for group, arrays in groups.items()}


def _of_regression(fit: Any, table: Any) -> tuple[str, np.ndarray, np.ndarray]:
    cases = fit._cases_of(table)
    name, observed = netcdf_name(cases.response.name), cases.response.values
    advice = "Use fit.loo() and eg.compare, which work in blocks, or give"
    shape, dtype = _pointwise_layout(fit, len(observed), advice)
    values, start = np.empty(shape, dtype), 0
    for block in fit._log_likelihoods(cases):
        values[..., start : start + block.shape[-1]] = block
        start += block.shape[-1]
    return name + "_" * (name in DRAW_AXES), values, observed


def _of_model(fit: Any, table: Any, model: Model | None) -> np.ndarray:
    if table is None or model is None or not (of_row := getattr(model, "log_likelihood", None)):
        raise SettingError(
            "This fit holds neither its model nor its data. Give the eg.Model and the data that "
            "eg.sample had: fit.to_arviz(log_likelihood=True, model=model, table=data). For any "
            "other function of the draws, use fit.predict."
        )
    shape, dtype = _pointwise_layout(fit, Table(table).size, "Give")
    return np.asarray(fit.predict(jax.vmap(of_row, (None, 0)), table), dtype).reshape(shape)


def _pointwise_layout(fit: Any, rows: int, advice: str) -> tuple[tuple[int, ...], np.dtype]:
    shape = (*fit.stats["step_size"].shape, rows)
    if math.prod(shape) > MOST_LOG_LIKELIHOODS:
        raise SettingError(
            f"{math.prod(shape):,} log likelihoods are too many to hold. {advice} some of the "
            "rows as table=."
        )
    return shape, np.dtype(np.float64 if math.prod(shape) <= MOST_IN_FLOAT64 else np.float32)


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
    children = jax.tree.leaves_with_path(node, is_leaf=lambda child: child is not node)
    kind = next((name for name, kind in _CONTAINERS.items() if type(node) is kind), "ordered")
    items = [[_plain_key(path), describe_tree(child, places)] for path, child in children]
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


def _plain_key(path: jax.tree_util.KeyPath) -> str | int:
    key = getattr(path[0], "key", None)
    return key if isinstance(key, int | str) else leaf_name(path)
