"""The race's table: each entrant's time to NUTS-grade on each posterior."""

from math import inf

from manual import cell

from race.entrants import ENTRANTS
from race.track import time_to_grade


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
    if run["notes"].get("verdict") is False:
        return "verdict failed"
    if time_to_grade(run):
        times = [cell(time) if time else "never" for time in run.get("times", [])]
        return cell(time_to_grade(run)) + (f" ({times[0]}–{times[-1]})" if times else "")
    if key == "nutpie" and projected(runs):
        return f"{cell(projected(runs))} (extrapolated)"
    if run.get("diverged") or not run["curve"]:
        return "diverged" if run.get("diverged") else "no draws"
    return f"error {max(run['curve'][-1][1:]):.2f} after {cell(run['seconds'])}"


def ranked(runs):
    """By time to NUTS-grade, and then by the last error."""

    def order(key):
        time = time_to_grade(runs[key]) or (key == "nutpie" and projected(runs)) or inf
        return time, max(runs[key]["curve"][-1][1:]) if runs[key]["curve"] else inf

    return sorted(runs, key=order)


def rows(results):
    """In the order of finishing on the first posterior."""
    keys = dict.fromkeys(key for runs in results.values() for key in ranked(runs))
    return [
        {"entrant": ENTRANTS[key].label}
        | {name: outcome(key, runs) for name, runs in results.items() if key in runs}
        for key in keys
    ]
