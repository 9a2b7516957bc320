"""What a hard problem consists of, and how draws are graded against its reference."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

import numpy as np
import pandas as pd

from ergodica.diagnostics.mixing import effective_size
from ergodica.target.space import entry_names

CACHE = Path(__file__).parents[2] / ".references_cache"


@dataclass(frozen=True)
class Problem:
    """Attributes:
    build: returns the model and its data, as `eg.sample` takes them. It is timed.
    reference: returns a frame as `summarised` does, with a row for each graded quantity.
    rival: `rival(seed)` returns draws by name with axes (chain, draw, ...). It is timed.
    quantities: from our draws or the rival's, the graded arrays by name, with the same axes.
    limit: the seconds after which the rival is stopped.
    """

    build: Callable
    reference: Callable
    rival: Callable
    quantities: Callable = dict
    limit: int = 300

    def errors(self, draws):
        """The worst errors: of a mean in sd, of an sd as a share, and of a quantile in sd."""
        truth = self.reference()
        found = pd.DataFrame({name: x.ravel() for name, x in self._graded(draws, truth).items()})
        errors = {
            "mean": (found.mean() - truth["mean"]) / truth.sd,
            "sd": found.std() / truth.sd - 1,
        }
        if levels := [column for column in truth if column.startswith("q")]:
            errors["quantile"] = pd.concat(
                ((found.quantile(float(q[1:])) - truth[q]) / truth.sd)[truth[q].notna()]
                for q in levels
            )
        return pd.Series({kind: x.abs().fillna(np.inf).max() for kind, x in errors.items()})

    def least_ess(self, draws):
        columns = self._graded(draws, self.reference()).values()
        return float(effective_size(np.stack(list(columns), -1)).min())

    def _graded(self, draws, truth):
        columns = scalars(self.quantities(draws))
        return {name: columns[name] for name in truth.index}


def scalars(arrays):
    """An array with axes (chain, draw) for each entry, named as in `mu[0]`."""
    columns = {}
    for name, array in arrays.items():
        flat = np.asarray(array, float).reshape(*array.shape[:2], -1)
        columns |= zip(entry_names(name, array.shape[2:]), np.moveaxis(flat, -1, 0), strict=True)
    return columns


def summarised(arrays, weights=None, quantiles=()):
    """Each entry's `mean` and `sd`, and columns such as `q0.01`, from draws by name."""
    rows = {}
    for name, x in scalars(arrays).items():
        x, w = x.ravel(), None if weights is None else np.ravel(weights)
        mean = np.average(x, weights=w)
        rows[name] = {"mean": mean, "sd": np.average((x - mean) ** 2, weights=w) ** 0.5}
        rows[name] |= {
            f"q{q}": np.quantile(x, q, weights=w, method="inverted_cdf") for q in quantiles
        }
    return pd.DataFrame(rows).T


def cached(reference):
    """Keep a dear reference in `.references_cache`, by its name and arguments."""

    @wraps(reference)
    def kept(*arguments):
        name = "-".join([reference.__module__, reference.__name__, *map(str, arguments)])
        if not (path := CACHE / f"{name}.csv").exists():
            CACHE.mkdir(exist_ok=True)
            reference(*arguments).to_csv(path)
        return pd.read_csv(path, index_col=0)

    return kept
