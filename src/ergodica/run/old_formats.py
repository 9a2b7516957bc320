"""Checkpoints of earlier releases, rewritten as the present format has them."""

from typing import Any

from ergodica.warmup.strategy import Stored


def upgraded(header: dict[str, Any], stored: Stored) -> tuple[dict[str, Any], Stored]:
    """Up to version 3, a chain was one walker, and all strategies' state lay in the stage."""
    if header["format_version"] >= 4:
        return header, stored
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
