"""Timing one entrant, and grading its draws as they come."""

import time
from dataclasses import dataclass, field

import numpy as np

POSTERIORS = ["flights_logistic", "covertype_logistic", "bike_negbinomial"]
GRADE = 0.1  # NUTS-grade: the worst error of a mean, in sd, and of an sd, as a share
FINISH = 0.08  # a run ends here, far enough inside NUTS-grade that it is unlikely to leave again
CLOSE = 15  # seconds: a quicker finish is repeated, since luck can halve or double it
SPACING = 1.03  # between the times of recorded points


@dataclass
class Entry:
    """What an entrant is given before the clock starts, and what it wants noted."""

    name: str
    posterior: object
    seed: int
    trial: dict = field(default_factory=dict)  # settings to try, in place of the chosen ones
    notes: dict = field(default_factory=dict)

    def settled(self, settings):
        self.notes |= settings | self.trial
        return settings | self.trial


@dataclass
class Moments:
    """An answer with no draws. A point estimate has no `sd`."""

    mean: np.ndarray
    sd: np.ndarray | None = None


class Grader:
    """The worst errors of all draws so far, from running sums."""

    def __init__(self, mean, sd):
        self.mean, self.sd = mean, sd
        self.count = self.total = self.squares = 0

    def add(self, draws):
        scores = (np.asarray(draws, float).reshape(-1, len(self.mean)) - self.mean) / self.sd
        self.count += len(scores)
        self.total += scores.sum(axis=0)
        self.squares += (scores**2).sum(axis=0)

    def errors(self):
        mean = self.total / self.count
        variance = np.maximum(self.squares - self.count * mean**2, 0) / (self.count - 1)
        return [np.abs(mean).max(), np.abs(np.sqrt(variance) - 1).max()]

    def errors_of(self, moments):
        size = len(moments.mean)  # a point estimate may leave out the dispersion
        mean = np.abs((moments.mean - self.mean[:size]) / self.sd[:size]).max()
        return [mean] if moments.sd is None else [mean, np.abs(moments.sd / self.sd - 1).max()]


def follow(answers, grader, cap, clock=time.perf_counter):
    """Run a generator of `Moments`, or of blocks of draws, which are empty during a warm-up.

    Each point of the curve is [seconds, the means' error, the sds' error].
    """
    curve, began = [], clock()
    for answer in answers:
        seconds, errors = clock() - began, None
        if isinstance(answer, Moments):
            errors = grader.errors_of(answer)
        elif len(answer):
            grader.add(answer)
            errors = grader.errors() if grader.count > 1 else None
        if errors:
            if not np.isfinite(errors).all():
                return {"seconds": round(seconds, 2), "diverged": True, "curve": curve}
            if len(curve) > 1 and curve[-1][0] < SPACING * curve[-2][0]:
                curve.pop()
            curve.append([float(f"{value:.4g}") for value in (seconds, *errors)])
        if seconds > cap or (errors and max(errors) < FINISH):
            break
    return {"seconds": round(seconds, 2), "draws": grader.count, "curve": curve}


def time_to_grade(run):
    """When the run became NUTS-grade and stayed so, or None."""
    since = None
    for seconds, *errors in reversed([] if run.get("diverged") else run["curve"]):
        if len(errors) < 2 or max(errors) > GRADE:
            break
        since = seconds
    return since


def typical(run_with_seed):
    """One run or, after a close finish, the middle one of three with the times of all."""
    runs = [run_with_seed(0)]
    if (time_to_grade(runs[0]) or np.inf) > CLOSE:
        return runs[0]
    runs += [run_with_seed(1), run_with_seed(2)]
    runs.sort(key=lambda run: time_to_grade(run) or np.inf)
    return runs[1] | {"times": [time_to_grade(run) for run in runs]}
