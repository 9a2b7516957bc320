"""The result of K-fold cross-validation."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from ergodica.diagnostics.same_rows import RowFingerprint


@dataclass(frozen=True, repr=False, eq=False)
class KFold:
    """How well a model predicts each fold of the rows, once it is refitted to the others.

    Attributes:
        pointwise: each row's log predictive density, with its fold left out.
        folds: each row's fold, from 0.
        p_kfold: the effective number of parameters.
        failed: the folds whose refits failed their verdicts.
        by: the column whose levels were held out whole, or None.
    """

    pointwise: np.ndarray
    folds: np.ndarray
    p_kfold: float
    failed: tuple[int, ...]
    by: str | None
    _groups: np.ndarray | None
    """Each row's level of `by`."""
    _partition: int | None
    """A checksum of which rows share a level, however the levels are called."""
    _fingerprint: Hashable
    _weights: int | None
    _rows: RowFingerprint | None

    @property
    def k(self) -> int:
        """The number of folds."""
        return int(self.folds.max()) + 1

    @property
    def elpd(self) -> float:
        """The expected log predictive density, summed over the rows. Higher is better."""
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd`. With `by`, it is clustered by the levels."""
        return error_of_sum(self.pointwise, self._groups)

    def __repr__(self) -> str:
        by = f" by {self.by}" if self.by else ""
        head = (
            f"{self.k}-fold cross-validation{by} on {len(self.pointwise):,} rows: elpd "
            f"{self.elpd:.1f} ± {self.se:.1f}, p_kfold {self.p_kfold:.1f}"
        )
        failed = f"\n{len(self.failed)} of the refits failed their verdicts, so elpd may be wrong."
        return head + failed * bool(self.failed)


def error_of_sum(terms: np.ndarray, clusters: np.ndarray | None = None) -> float:
    """The standard error of the terms' sum: for independent terms, or independent `clusters`."""
    deviations = terms - terms.mean()
    if clusters is None:
        return float(np.linalg.norm(deviations))
    totals = np.bincount(clusters, deviations)
    return float(np.linalg.norm(totals) * np.sqrt(len(totals) / (len(totals) - 1)))
