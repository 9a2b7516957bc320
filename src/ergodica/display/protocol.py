"""What the displays need of a fit. They do not import `Fit`, whose methods call them."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ergodica.diagnostics.moments import Moments
from ergodica.diagnostics.verdict import Verdict
from ergodica.families.known import Known
from ergodica.regression.prediction.curves import Curves
from ergodica.target.labelled import LabelledDraws


class Displayable(Protocol):
    """Each member is as `Fit` describes it."""

    @property
    def stats(self) -> dict[str, np.ndarray]: ...

    @property
    def settings(self) -> Any: ...

    @property
    def cost(self) -> Any: ...

    @property
    def verdict(self) -> Verdict: ...

    @property
    def weights(self) -> np.ndarray | None: ...

    @property
    def _labelled(self) -> LabelledDraws: ...

    @property
    def _moments(self) -> Moments | None: ...

    @property
    def _summary(self) -> pd.DataFrame: ...

    def _replicated(self, table: Any, seed: int) -> tuple[pd.Series, np.ndarray, Known] | None: ...

    def _curves(self, table: Any) -> Iterable[Curves]: ...

    def _description(self) -> tuple[dict[str, str], dict[str, str]]: ...
