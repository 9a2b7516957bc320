"""Pytrees. Until JAX is in use they hold only Python's containers, which optree walks alike.

A dict that JAX rebuilds has its keys sorted, where optree keeps their order.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from ergodica.backend.lazy import is_jax_in_use, jax

PyTree: TypeAlias = Any
Structure: TypeAlias = Any
"""A tree without its leaves. It has the methods `unflatten` and `flatten_up_to`."""
Path: TypeAlias = tuple[Any, ...]
"""The keys, positions or field names that lead to a leaf."""


def map(function: Callable[..., Any], tree: PyTree, *rest: PyTree, is_leaf: Any = None) -> PyTree:
    return _library().map(function, tree, *rest, is_leaf=is_leaf)


def flatten(tree: PyTree) -> tuple[list[Any], Structure]:
    return _library().flatten(tree)


def leaves(tree: PyTree) -> list[Any]:
    return _library().leaves(tree)


def paths(tree: PyTree, is_leaf: Any = None) -> list[tuple[Path, Any]]:
    """Each leaf after its path."""
    if is_jax_in_use():
        found = jax.tree.leaves_with_path(tree, is_leaf)
        return [(tuple(_plain(key) for key in path), leaf) for path, leaf in found]
    accessors, found, _ = _library().flatten_with_accessor(tree, is_leaf)
    plain = (tuple(getattr(x, "field", x.entry) for x in accessor) for accessor in accessors)
    return list(zip(plain, found, strict=True))


def named(tree: PyTree, root: str = "theta") -> list[tuple[str, Any]]:
    """Each leaf after its name: `layer.weights`, or `root` for a tree that is a single leaf."""
    return [(".".join(str(key) for key in path) or root, leaf) for path, leaf in paths(tree)]


def _library() -> Any:
    if is_jax_in_use():
        return jax.tree
    import optree

    return optree.pytree


def _plain(key: Any) -> Any:
    return key.key if hasattr(key, "key") else jax.tree_util.keystr((key,), simple=True)
