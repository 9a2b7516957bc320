"""Leave-one-out cross-validation by Pareto-smoothed importance sampling."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ergodica.diagnostics.kfold import error_of_sum
from ergodica.diagnostics.pareto import smooth_tails, tail_length
from ergodica.diagnostics.same_rows import RowFingerprint
from ergodica.errors import DataError, SettingError

if TYPE_CHECKING:
    import pandas as pd

FEWEST_DRAWS = 25  # for a tail of five
CACHED_NUMBERS = 2**19  # how much of a block is worked on at a time


@dataclass(frozen=True, repr=False, eq=False)
class Loo:
    """How well a model predicts each row from the others.

    Attributes:
        pointwise: each row's log predictive density, with that row left out.
        pareto_k: for each row, the shape of its weights' tail. Past `k_limit`, its entry in
            `pointwise` is unreliable, and usually too high.
        p_loo: the effective number of parameters.
    """

    pointwise: np.ndarray
    pareto_k: np.ndarray
    p_loo: float
    k_limit: float
    _fingerprint: Hashable = None
    """A checksum of the responses. This and the next two are None where they are not known."""
    _weights: int | None = None
    _rows: RowFingerprint | None = None

    @property
    def elpd(self) -> float:
        """The expected log predictive density, summed over the rows. Higher is better."""
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd`."""
        return error_of_sum(self.pointwise)

    @property
    def unreliable(self) -> np.ndarray:
        """The positions, among the rows used, of those whose k is too high, the worst first."""
        rows = np.flatnonzero(self.pareto_k > self.k_limit)
        return rows[np.argsort(-self.pareto_k[rows], kind="stable")]

    def __repr__(self) -> str:
        rows, bad = len(self.pointwise), self.unreliable
        head = f"LOO on {rows:,} rows: elpd {self.elpd:.1f} ± {self.se:.1f}, p_loo {self.p_loo:.1f}"
        if not len(bad):
            return f"{head}\nEvery Pareto k is below {self.k_limit:.2g}: the estimate is reliable."
        more_draws = "Take more draws, look" if self.pareto_k[bad[-1]] < 0.7 else "Look"
        return (
            f"{head}\nPareto k is above {self.k_limit:.2g} in {len(bad):,} of the rows (at worst "
            f"{self.pareto_k[bad[0]]:.2f}, at position {bad[0]}), so elpd may be too high. Such a "
            "row sways the fit alone, as an outlier or one of a level's few rows does. "
            f"{more_draws} for errors in those rows, try a family with heavier tails or tighter "
            "priors, or use fit.kfold(), which refits the model without each fold of the rows."
        )


def psis_loo(blocks: Iterable[ArrayLike], efficiency: float = 1.0) -> Loo:
    """LOO from log likelihoods with axes (chain, draw, row), given some rows at a time.

    Only three numbers a row are kept. `efficiency` is the draws' `relative_efficiency`.
    """
    parts, rows, draws = [], 0, 0
    for block in map(np.asarray, blocks):
        if block.ndim != 3 or draws not in (0, math.prod(block.shape[:2])):
            raise DataError(
                "Each block needs the axes (chain, draw, row), and the same draws as the others, "
                f"but one has shape {block.shape}."
            )
        if (draws := math.prod(block.shape[:2])) < FEWEST_DRAWS:
            raise SettingError(f"LOO needs {FEWEST_DRAWS} draws, and has {draws}. Take more.")
        by_row, size = block.reshape(draws, block.shape[2]).T, max(CACHED_NUMBERS // draws, 1)
        tail = tail_length(draws, efficiency)
        for start in range(0, len(by_row), size):
            parts.append(_leave_out(by_row[start : start + size], tail, rows + start))
        rows += len(by_row)
    if not rows:
        raise DataError("LOO needs at least one row.")
    left_out, left_in, shapes = map(np.concatenate, zip(*parts, strict=True))
    limit = min(1 - 1 / math.log10(draws), 0.7)
    return Loo(left_out, shapes, float(np.sum(left_in - left_out)), limit)


def relative_efficiency(summary: "pd.DataFrame", draws: int) -> float:
    """The ESS of a parameter's mean ÷ draws, averaged over the parameters, as ArviZ takes it."""
    sizes = ((summary["sd"] / summary["mcse_mean"]) ** 2).dropna()
    return float(sizes.mean()) / draws if len(sizes) else 1.0


def _leave_out(
    by_row: np.ndarray, length: int, first: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's leave-one-out log predictive density, its in-sample one, and its Pareto k."""
    from scipy.special import logsumexp

    values = np.array(by_row, np.result_type(by_row, np.float32), order="C")
    draws = values.shape[1]
    least, most = values.min(1, keepdims=True), values.max(1, keepdims=True)
    if not (finite := np.isfinite(least) & np.isfinite(most)).all():
        raise DataError(
            f"The log likelihood of the row at position {first + finite.argmin()} is not finite at "
            "some draws. Check that row, and the fit's verdict."
        )
    left_in = most[:, 0] + np.log(np.exp(values - most).mean(1, float))
    # A draw's weight is 1 / likelihood, scaled to a largest of 1, so the tail is the least likely.
    values.partition(length)
    tails = least - np.sort(values[:, : length + 1])[:, ::-1].astype(float)
    smoothed, shapes = smooth_tails(tails)
    total = np.exp(least - values[:, length:]).sum(1, float) + np.exp(smoothed).sum(1)
    # Outside the tail, weight times likelihood is the same for every draw.
    weighted = np.logaddexp(math.log(draws - length), logsumexp(smoothed - tails[:, 1:], axis=1))
    return least[:, 0] + weighted - np.log(total), left_in, shapes
