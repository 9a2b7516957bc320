"""An order of the rows in which neighbours share group effects, which then stay in cache."""

import numpy as np

from ergodica.regression.glm import Regression

WINDOW = 2**14  # levels of the finest term whose effects fit in cache, at a few points


def by_level(regression: Regression, data: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The rows by windows of the finest term's levels, and within those by the next term's."""
    terms = sorted(regression.groups, key=lambda term: -len(term.levels))[:2]
    finest, other = (data[f"{term.key}.code"] for term in (terms[0], terms[-1]))
    order = np.argsort((finest // WINDOW).astype(np.int64) << 32 | other, kind="stable")
    return {name: column[order] for name, column in data.items()}
