"""How a fit's draws are laid out, as JSON that says where in a file each part of them is."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from ergodica.backend import trees
from ergodica.backend.trees import PyTree
from ergodica.run.packing import Place, parts_of
from ergodica.target.labelled import LabelledArray, LabelledDraws, RunningSummary

_CONTAINERS: dict[str, type] = {"dict": dict, "ordered": OrderedDict, "list": list, "tuple": tuple}


def layout_of(node: LabelledDraws | PyTree, places: Iterator[Place]) -> Any:
    """The draws' structure as JSON, with the next of `places` for each leaf or labelled part.

    A class of the user's becomes a dict of its fields, since rebuilding it would run their code.
    """
    if node is None or isinstance(node, np.ndarray):
        return None if node is None else next(places)
    if isinstance(node, LabelledDraws):
        return {"kind": "labelled", "items": [_of_array(array, places) for array in node.arrays]}
    children = trees.paths(node, is_leaf=lambda child: child is not node)
    kind = next((name for name, kind in _CONTAINERS.items() if type(node) is kind), "ordered")
    items = [[_plain_key(key), layout_of(child, places)] for (key,), child in children]
    return {"kind": kind, "items": items}


def rebuilt(
    layout: Any, variables: Mapping[str, np.ndarray], summaries: Mapping[str, np.ndarray]
) -> Any:
    """The draws that a layout describes, as views of the file's `variables`.

    `summaries` holds the running summaries of the variables that were thinned.
    """
    match layout:
        case None:
            return None
        case str(name):
            return variables[name]
        case [name, int(position)]:
            return variables[name][:, :, position]
        case {"kind": "labelled", "items": items}:
            return LabelledDraws([_array(item, variables, summaries) for item in items])
    kind = _CONTAINERS[layout["kind"]]
    items = [(key, rebuilt(child, variables, summaries)) for key, child in layout["items"]]
    return kind(items if issubclass(kind, dict) else (child for _, child in items))


def _of_array(array: LabelledArray, places: Iterator[Place]) -> dict[str, Any]:
    plain = {name: getattr(array, name) for name in ("name", "labels", "kind", "stride")}
    return plain | {"places": list(islice(places, len(parts_of(array))))}


def _array(
    item: dict[str, Any], variables: Mapping[str, np.ndarray], summaries: Mapping[str, np.ndarray]
) -> LabelledArray:
    places, summary = item.pop("places"), None
    if len(places) == len(item["labels"]):
        values = np.stack([rebuilt(place, variables, summaries) for place in places], axis=-1)
    else:
        ((name, start),) = places
        values = variables[name][:, :, start : start + len(item["labels"])]
        summary = RunningSummary(*summaries[name]) if name in summaries else None
    return LabelledArray(values=values, summary=summary, **item)


def _plain_key(key: Any) -> str | int:
    return key if isinstance(key, int | str) else str(key)
