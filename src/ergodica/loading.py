"""Opening a saved fit of any kind."""

from os import PathLike
from pathlib import Path

from ergodica.regression.result import RegressionFit
from ergodica.run.fit import Fit
from ergodica.run.storage import read_fit
from ergodica.topics.result import TopicFit


def load(path: str | PathLike[str]) -> Fit:
    """The fit that `fit.save(path)` wrote. The file holds only numbers and text, never code."""
    return read_fit(Path(path), {kind.__name__: kind for kind in (Fit, RegressionFit, TopicFit)})
