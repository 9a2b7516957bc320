"""Saved fits: netCDF in ArviZ's layout, with the rest as JSON in one attribute.

A subclass of `Fit` has its own fields saved too: arrays as arrays, and the others as JSON. A field
with `metadata={"saved": False}` is left out, and takes its default on loading.
"""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeVar

import numpy as np

from ergodica.backend.trees import PyTree
from ergodica.diagnostics.moments import Moments
from ergodica.diagnostics.verdict import Fault, Finding, Verdict
from ergodica.errors import FileError
from ergodica.run.axes import Axes
from ergodica.run.export import THINNED, dataset, to_datatree
from ergodica.run.files import DeferredErrorFile
from ergodica.run.layouts import layout_of, rebuilt
from ergodica.run.packing import arrange, netcdf_name, places
from ergodica.run.seals import FileFormat
from ergodica.run.settings import Cost, Settings
from ergodica.target.labelled import LabelledDraws

if TYPE_CHECKING:
    import xarray as xr

Loaded = TypeVar("Loaded")

FILE_NAME = "fit.nc"  # of the fit in a folder
MOST_VARIABLES = 200  # each takes milliseconds to write and to read
_TEXT_TYPES: dict[str, Any] = {"U": np.str_, "T": np.dtypes.StringDType(), "O": np.object_}


class SavedFit(NamedTuple):
    """What is written: the name of the fit's class, the fields of `Fit`, and a subclass's own."""

    kind: str
    draws: LabelledDraws | PyTree
    stats: dict[str, np.ndarray]
    settings: Settings
    cost: Cost
    verdict: Verdict
    moments: Moments | None
    axes: Axes | None
    own_fields: dict[str, Any]


def _version_of(file: BinaryIO) -> int:
    """From version 3 the header repeats it, so that no one change makes a new file look old."""
    import h5py

    with h5py.File(file) as root:
        version = int(np.asarray(root.attrs["ergodica_format_version"]).item())
        if version >= FORMAT.sealed_since:
            return version
        return json.loads(root.attrs["ergodica"]).get("format_version", version)


FORMAT = FileFormat(
    "saved fit",
    version=4,
    sealed_since=3,
    version_of=_version_of,
    advice="Use another copy, or fit again.",
)


def write_fit(fit: SavedFit, path: Path) -> None:
    verdict, variables = fit.verdict, arrange(LabelledDraws.of(fit.draws), MOST_VARIABLES)
    plain, texts, arrays = _by_storage(fit.own_fields)
    header = {
        "format_version": FORMAT.version,
        "kind": fit.kind,
        "fields": plain,
        "texts": texts,
        "tree": layout_of(fit.draws, iter(places(variables))),
        "settings": asdict(fit.settings),
        "cost": asdict(fit.cost),
        "moments": fit.moments and fit.moments._asdict(),
        "dims": fit.axes and fit.axes.dims,
        "verdict": {
            "findings": verdict._findings,
            "temperatures": verdict.temperatures,
            "estimates": verdict._estimates,
            "least_ess": verdict._least_ess,
            "notes": verdict.notes,
        },
    }
    tree = to_datatree(variables, fit.stats, fit.axes)
    summaries = {own.name: np.array(own.first.summary) for own in variables if own.first.summary}
    for group, contents in {"fields": arrays, "running_summaries": summaries}.items():
        if contents:
            tree[group] = dataset(contents, leading=())
    tree.attrs["ergodica_format_version"] = FORMAT.version
    tree.attrs["ergodica"] = json.dumps(header, default=lambda array: array.tolist())
    with FORMAT.writing(path) as scratch, DeferredErrorFile(scratch) as file:
        tree.to_netcdf(file, engine="h5netcdf")


def _by_storage(
    own: dict[str, Any],
) -> tuple[dict[str, Any], dict[str, Any], dict[str, np.ndarray]]:
    """A subclass's fields: plain values, arrays of text (which netCDF would alter), and numbers."""
    plain, texts, arrays = {}, {}, {}
    for name, value in own.items():
        if not isinstance(value, np.ndarray):
            plain[name] = value
        elif value.dtype.kind in _TEXT_TYPES:
            texts[name] = (value.dtype.kind, value)
        else:
            arrays[name] = value
    return plain, texts, arrays


def read_fit(path: Path, kinds: Mapping[str, Callable[..., Loaded]]) -> Loaded:
    """The fit in a file, or in a folder that `--out` wrote, as one of the classes in `kinds`."""
    import xarray as xr

    path = path / FILE_NAME if os.path.isdir(path) else path  # noqa: PTH112, as `is_dir` may raise
    with (
        FORMAT.reading(path) as file,
        xr.open_datatree(file, engine="h5netcdf", mask_and_scale=False) as tree,
    ):
        header = json.loads(tree.attrs["ergodica"])
        if header["kind"] not in kinds:
            raise FileError(
                f"{path} holds a {header['kind']!r}, which this release cannot open. Upgrade."
            )
        return _rebuild(kinds[header["kind"]], header, tree)


def _rebuild(kind: Callable[..., Loaded], header: dict[str, Any], tree: "xr.DataTree") -> Loaded:
    def arrays(group: str) -> dict[str, np.ndarray]:
        found = tree[group].data_vars if group in tree.children else {}
        return {str(name): array.to_numpy() for name, array in found.items()}

    settings, moments, texts = header["settings"], header["moments"], header.get("texts", {})
    return kind(
        rebuilt(header["tree"], arrays("posterior") | arrays(THINNED), arrays("running_summaries")),
        arrays("sample_stats"),
        Settings(**settings | {k: tuple(x) for k, x in settings.items() if isinstance(x, list)}),
        Cost(**header["cost"]),
        _verdict(header["verdict"]),
        moments and Moments._make(np.array(moments[name]) for name in Moments._fields),
        _axes(header.get("dims"), tree["posterior"]),
        **header["fields"],
        **{name: np.array(values, _TEXT_TYPES[code]) for name, (code, values) in texts.items()},
        **arrays("fields"),
    )


def _axes(dims: dict[str, list] | None, posterior: Any) -> Axes | None:
    if dims is None:
        return None
    names = {dim: netcdf_name(dim) for own in dims.values() for dim in own if dim is not None}
    coords = {
        dim: posterior[name].to_numpy() for dim, name in names.items() if name in posterior.dims
    }
    return Axes.of({name: tuple(own) for name, own in dims.items()}, coords)


def _verdict(stored: dict[str, Any]) -> Verdict:
    findings = tuple(Finding(Fault(fault), text) for fault, text in stored["findings"])
    measures = stored["temperatures"], stored["estimates"], stored["least_ess"]
    return Verdict(findings, *measures, notes=tuple(stored.get("notes", ())))
