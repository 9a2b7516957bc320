"""What a record retains of every draw, when the model's bulky arrays are too large to keep."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ergodica.backend import trees
from ergodica.chains.setup import Draws
from ergodica.diagnostics.moments import Moments
from ergodica.diagnostics.running import RunningMixing
from ergodica.target.labelled import LabelledDraws
from ergodica.target.model import Target
from ergodica.warmup.strategy import Stored


class Running(NamedTuple):
    """Summaries of every draw so far. Each dict of arrays is keyed by their position in the report.

    Attributes:
        whole: every draw of each array that is not bulky.
        bulky: the others' running sums.
        theta: the moments of the coordinates that are sampled.
    """

    stats: dict[str, np.ndarray]
    whole: dict[str, np.ndarray]
    bulky: dict[str, RunningMixing]
    theta: Moments

    @classmethod
    def after(cls, earlier: "Running | None", target: Target, new: Draws) -> "Running":
        weights, whole, bulky = new.stats["step_size"], {}, {}
        for position, array in enumerate(target._draws(new.theta).arrays):
            key = str(position)
            if not target._is_bulky(array):
                whole[key] = array.values.copy()  # a view would hold on to the bulky ones too
            else:
                add = earlier.bulky[key].extended if earlier else RunningMixing.of
                bulky[key] = add(array.values, weights)
        kept, theta = (new.stats, whole), Moments.of(new.theta, weights)
        if earlier:
            kept = trees.map(lambda *x: np.concatenate(x, axis=1), earlier[:2], kept)
            theta = earlier.theta.merged(theta)
        return cls(*kept, bulky, theta)

    def completed(self, kept: LabelledDraws, stride: int) -> LabelledDraws:
        """The reported draws: small arrays whole, and bulky ones as `kept` with summaries."""
        return LabelledDraws(
            [
                replace(array, stride=stride, summary=self.bulky[str(i)].summary())
                if str(i) in self.bulky
                else replace(array, values=self.whole[str(i)])
                for i, array in enumerate(kept.arrays)
            ]
        )

    def stored(self) -> Stored:
        bulky = {k: x._asdict() | {"moments": x.moments._asdict()} for k, x in self.bulky.items()}
        return self._asdict() | {"bulky": bulky, "theta": self.theta._asdict()}

    @classmethod
    def restored(cls, stored: Stored) -> "Running":
        bulky = {
            key: RunningMixing(**own | {"moments": Moments(**own["moments"])})
            for key, own in stored["bulky"].items()
        }
        return cls(stored["stats"], stored["whole"], bulky, Moments(**stored["theta"]))
