"""Saved fits: netCDF in ArviZ's layout, with the rest as JSON in one attribute."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from ergodica.diagnostics.moments import Moments
from ergodica.diagnostics.verdict import Fault, Finding, Verdict
from ergodica.errors import FileError
from ergodica.run.export import describe_tree, rebuild_tree, to_datatree, variable_names
from ergodica.run.files import replacing, require_version
from ergodica.run.fit import Cost, Fit, Settings

FORMAT_VERSION = 1


def write_fit(fit: Fit, path: Path) -> None:
    verdict, own = fit.verdict, fields(fit)[len(fields(Fit)) :]
    header = {
        "kind": type(fit).__name__,
        "fields": {field.name: getattr(fit, field.name) for field in own},
        "tree": describe_tree(fit._draws, iter(variable_names(fit._draws))),
        "settings": asdict(fit.settings),
        "cost": asdict(fit.cost),
        "moments": fit._moments and fit._moments._asdict(),
        "verdict": {
            "findings": verdict._findings,
            "temperatures": verdict.temperatures,
            "estimates": verdict._estimates,
            "least_ess": verdict._least_ess,
        },
    }
    tree = to_datatree(fit._draws, fit.stats)
    tree.attrs["ergodica_format_version"] = FORMAT_VERSION
    tree.attrs["ergodica"] = json.dumps(header, default=lambda array: array.tolist())
    with replacing(path) as scratch:
        scratch.write_bytes(tree.to_netcdf(engine="h5netcdf"))


def read_fit(path: Path, kinds: Mapping[str, type[Fit]]) -> Fit:
    import xarray as xr

    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
        version, text = tree.attrs["ergodica_format_version"], tree.attrs["ergodica"]
    except FileNotFoundError as error:
        raise FileError(f"There is no file {path}.") from error
    except (OSError, KeyError, ValueError) as error:
        raise FileError(f"{path} is cut off, damaged or not a saved fit ({error}).") from error
    require_version(path, version, FORMAT_VERSION)
    header = json.loads(text)
    posterior, stats = (
        {str(name): array.to_numpy() for name, array in tree[group].dataset.data_vars.items()}
        for group in ("posterior", "sample_stats")
    )
    settings, moments = header["settings"], header["moments"]
    return kinds[header["kind"]](
        rebuild_tree(header["tree"], posterior),
        stats,
        Settings(**settings | {"repairs": tuple(settings["repairs"])}),
        Cost(**header["cost"]),
        _verdict(header["verdict"]),
        moments and Moments._make(np.array(moments[name]) for name in Moments._fields),
        **header["fields"],
    )


def _verdict(stored: dict[str, Any]) -> Verdict:
    findings = tuple(Finding(Fault(fault), text) for fault, text in stored["findings"])
    return Verdict(findings, stored["temperatures"], stored["estimates"], stored["least_ess"])
