"""The tables of docs/rivals.md, written between its markers."""

import re
from math import inf

from race.entrants import ENTRANTS
from race.track import time_to_grade


def seconds(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def projected(runs):
    """Dense nutpie's time to NUTS-grade: its own pace, for the gradients of the indexed run."""
    dense, indexed = runs.get("nutpie"), runs.get("nutpie-indexed")
    if not dense or not indexed or time_to_grade(dense) or not time_to_grade(indexed):
        return None
    gradients = indexed["notes"]["gradients"] * time_to_grade(indexed) / indexed["seconds"]
    times_as_long = gradients / dense["notes"]["gradients"]
    return float(f"{times_as_long * dense['seconds']:.2g}") if times_as_long > 1 else None


def outcome(key, runs):
    run = runs[key]
    if time_to_grade(run):
        times = [seconds(time) if time else "not reached" for time in run.get("times", [])]
        spread = f" ({times[0]} to {times[-1]})" if times else ""
        return f"**{seconds(time_to_grade(run))}**{spread}"
    if key == "nutpie" and projected(runs):
        return f"about {seconds(projected(runs))}, extrapolated"
    return "diverged" if run.get("diverged") else "not reached"


def ranked(runs):
    """By time to NUTS-grade, and then by the last error."""

    def order(key):
        time = time_to_grade(runs[key]) or (key == "nutpie" and projected(runs)) or inf
        return time, max(runs[key]["curve"][-1][1:]) if runs[key]["curve"] else inf

    return sorted(runs, key=order)


def table(runs):
    lines = [
        "| entrant | seconds to NUTS-grade | seconds run | draws | mean's error | sd's error |",
        "|---|---|---|---|---|---|",
    ]
    for key in ranked(runs):
        run = runs[key]
        errors = [f"{error:.3f}" for point in run["curve"][-1:] for error in point[1:]]
        draws = f"{run['draws']:,}" if run.get("draws") else "none"
        cells = [ENTRANTS[key].label, outcome(key, runs), seconds(run["seconds"]), draws]
        lines.append("| " + " | ".join([*cells, *errors, "", ""][:6]) + " |")
    return "\n".join(lines)


def versions(results):
    runs = [run for runs in results.values() for run in runs.values()]
    pairs = {pair for run in runs for pair in run["versions"].items()}
    return "Versions: " + ", ".join(sorted(map(" ".join, pairs), key=str.lower)) + "."


def rewrite(results, path):
    text = path.read_text(encoding="utf-8")
    parts = {name: table(runs) for name, runs in results.items()} | {"versions": versions(results)}
    for name, part in parts.items():
        text = re.sub(f"(?s)(<!-- {name} -->).*?(<!-- end -->)", rf"\1\n\n{part}\n\n\2", text)
    path.write_text(text, encoding="utf-8")
