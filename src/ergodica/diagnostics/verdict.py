"""Whether draws can be trusted, and if not, what is wrong, where, and what to change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ergodica.backend.trees import PyTree
from ergodica.diagnostics.moments import Moments
from ergodica.target.labelled import LabelledDraws

if TYPE_CHECKING:
    import pandas as pd

MOST_R_HAT = 1.01
LEAST_ESS = 400


class Fault(StrEnum):
    CUT_SHORT = "cut short"
    NOT_FINITE = "not finite"
    FROZEN = "frozen"
    DIVERGENCES = "divergences"
    EXCESS_NOISE = "excess noise"
    MISSED_MODE = "a missed mode"
    SLOW = "slow mixing"
    BIAS = "bias"


class Finding(NamedTuple):
    fault: Fault
    text: str


@dataclass(frozen=True)
class Verdict:
    """`ok`, or else `reasons`. No check can see a mode that was never found.

    Attributes:
        temperatures: for each parameter, the configurational temperature over the one asked for.
        notes: what the search for modes found, and what the checks cannot promise for this kind of
            model, even if they pass.
    """

    _findings: tuple[Finding, ...]
    temperatures: Mapping[str, float] = field(default_factory=dict)
    _estimates: Mapping[str, Sequence] = field(default_factory=dict)
    _least_ess: float = np.nan
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self._findings

    @property
    def reasons(self) -> list[str]:
        return [finding.text for finding in self._findings]

    @property
    def _faults(self) -> set[Fault]:
        return {finding.fault for finding in self._findings}

    @property
    def bias(self) -> "pd.DataFrame":
        """For each unconstrained coordinate, the estimated error of its mean (in sd) and the
        relative error of its sd, each with a standard error. Empty if they were not measured."""
        import pandas as pd

        return pd.DataFrame(dict(self._estimates) or {"parameter": []}).set_index("parameter")

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = "".join(f"\n- {reason}" for reason in self.reasons)
        lines += "".join(f"\nNote: {note}" for note in self.notes)
        return f"Verdict: {'ok' if self.ok else 'not ok'}{lines}"


class Sample(NamedTuple):
    """Draws to be judged, with leading axes (chain, draw).

    Attributes:
        values: the draws as users see them.
        weights: each draw's, under a schedule.
        walkers: for each draw of a chain, which of the chain's walkers made it.
        moments: of theta over all the draws, if only some were kept.
    """

    theta: np.ndarray
    values: LabelledDraws | PyTree
    stats: Mapping[str, np.ndarray] = {}
    weights: np.ndarray | None = None
    walkers: np.ndarray | None = None
    moments: Moments | None = None
