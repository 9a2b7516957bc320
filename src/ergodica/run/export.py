"""A fit's draws as an xarray tree in ArviZ's layout, and back."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from ergodica.target.space import PyTree, leaf_name

if TYPE_CHECKING:
    import xarray as xr

_CONTAINERS: dict[str, type] = {"dict": dict, "ordered": OrderedDict, "list": list, "tuple": tuple}


def to_datatree(draws: PyTree, stats: Mapping[str, np.ndarray]) -> "xr.DataTree":
    import xarray as xr

    def dataset(arrays: Mapping[str, np.ndarray]) -> xr.Dataset:
        variables = {
            name: (["chain", "draw", *(f"{name}_dim_{axis}" for axis in range(x.ndim - 2))], x)
            for name, x in arrays.items()
        }
        plain = xr.Dataset(variables, attrs={"inference_library": "ergodica"})
        return plain.assign_coords({axis: np.arange(size) for axis, size in plain.sizes.items()})

    posterior = dict(zip(variable_names(draws), jax.tree.leaves(draws), strict=True))
    return xr.DataTree.from_dict({"posterior": dataset(posterior), "sample_stats": dataset(stats)})


def variable_names(draws: PyTree) -> list[str]:
    """The leaves' names, changed only where netCDF or the axes' names forbid them."""
    taken = ["chain", "draw"]
    for path, _ in jax.tree.leaves_with_path(draws):
        name = leaf_name(path).replace("/", "∕")
        while name in taken:
            name += "_"
        taken.append(name)
    return taken[2:]


def describe_tree(node: PyTree, names: Iterator[str]) -> Any:
    """A tree as JSON, with the next of `names` at each leaf.

    A class of the user's becomes a dict of its fields, since rebuilding it would run their code.
    """
    if node is None or isinstance(node, np.ndarray):
        return None if node is None else next(names)
    children = jax.tree.leaves_with_path(node, is_leaf=lambda child: child is not node)
    kind = next((name for name, kind in _CONTAINERS.items() if type(node) is kind), "ordered")
    items = [[_plain_key(path), describe_tree(child, names)] for path, child in children]
    return {"kind": kind, "items": items}


def rebuild_tree(description: Any, leaves: Mapping[str, np.ndarray]) -> PyTree:
    if description is None or isinstance(description, str):
        return None if description is None else leaves[description]
    kind = _CONTAINERS[description["kind"]]
    items = [(key, rebuild_tree(child, leaves)) for key, child in description["items"]]
    return kind(items if issubclass(kind, dict) else (child for _, child in items))


def _plain_key(path: jax.tree_util.KeyPath) -> str | int:
    key = getattr(path[0], "key", None)
    return key if isinstance(key, int | str) else leaf_name(path)
