"""Checkpoints of earlier releases, rewritten as the present format has them."""

import json
import re
from typing import Any

import numpy as np

from ergodica.warmup.strategy import Stored


def upgraded(header: dict[str, Any], stored: Stored) -> tuple[dict[str, Any], Stored]:
    # A shape that was given in NumPy's integers was once described with their type.
    """A checkpoint's header and arrays, in the present format."""
    identity = re.sub(r"np\.u?int\d+\((\d+)\)", r"\1", json.dumps(header["identity"]))
    header = header | {"identity": json.loads(identity)}
    for stats in (stored.get("info"), stored.get("stats"), stored.get("pending", {}).get("stats")):
        if stats and "energy" in stats:  # an exact sampler's, which once lacked these two
            stats.setdefault("lp", np.full_like(stats["energy"], np.nan))
            stats.setdefault("n_steps", np.zeros_like(stats["passes"]))
    return (header, stored) if header["format_version"] >= 4 else _with_walkers(header, stored)


def _with_walkers(header: dict[str, Any], stored: Stored) -> tuple[dict[str, Any], Stored]:
    """Upgrade from version 3 or earlier, where a chain was one walker and the stage held the
    strategy's state."""
    stage, tuned = dict(header["stage"]), stored.get("tuned", {})
    strategy = {"growth": stage.pop("growth"), "is_rough": header["rough"]}
    strategy |= {"preconditioner": stored.get("shape"), "starts": tuned.get("starts")}
    strategy |= {"modes": stored["modes"]} if "modes" in stored else {}
    epochs = "reshuffled epochs" if header.get("epochs") else "uniform"
    header = {"network": False, "cooling": None, **header} | {
        "stage": stage,
        "batches": "influence-weighted" if {"scores", "probes"} & tuned.keys() else epochs,
        "duration": None,
        "made": header["seen"],
    }
    return header, stored | {"strategy": strategy, "transform": stored.get("frame")}
