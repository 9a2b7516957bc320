"""Draws of some quantities as a frame of their means, sds and intervals."""

from collections.abc import Iterable
from numbers import Real

import numpy as np
import pandas as pd

from ergodica.diagnostics.ranks import quantiles
from ergodica.errors import SettingError
from ergodica.families.numeric import moments

WIDEST_LEVEL = 0.9999


def require_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < level <= WIDEST_LEVEL):
        raise SettingError(
            f"level is a probability up to {WIDEST_LEVEL}, such as 0.9, but is {level!r}."
        )


def estimates(blocks: Iterable[np.ndarray], level: float) -> pd.DataFrame:
    """Each quantity's mean, sd and interval, from blocks with the draws along their last axis."""
    ends, parts = [(1 - float(level)) / 2, (1 + float(level)) / 2], []
    for block in blocks:
        draws = block.reshape(-1, block.shape[-1])
        parts.append(np.column_stack([*moments(draws), *quantiles(draws, ends)]))
    return pd.DataFrame(np.concatenate(parts), columns=["mean", "sd", "lower", "upper"])


def index_of(keys: pd.DataFrame, **inner: list[str]) -> pd.Index:
    """An index of each row of `keys` with each combination of the non-empty `inner` labels."""
    for name, labels in inner.items():
        while name in keys:
            name += "_"
        keys = keys.merge(pd.DataFrame({name: labels}), "cross") if labels else keys
    if keys.columns.empty:
        return pd.Index(["all"])
    return pd.MultiIndex.from_frame(keys) if keys.shape[1] > 1 else pd.Index(keys.iloc[:, 0])
