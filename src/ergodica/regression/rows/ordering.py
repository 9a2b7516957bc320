"""An order of the rows in which neighbours share group effects, which then stay in cache."""

import numpy as np

from ergodica.regression.structure.glm import Regression

WINDOW = 2**14  # levels of the finest term whose effects fit in cache, at a few points


def by_level(regression: Regression, data: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The rows by windows of the finest term's levels, and within those by the next term's."""
    terms = [
        (len(term.levels), predictor.own(data)[f"{term.key}.code"])
        for predictor in regression.predictors
        for term in predictor.groups
    ]
    codes = [own for _, own in sorted(terms, key=lambda term: -term[0])[:2]]
    finest, other = codes[0], codes[-1]
    order = np.argsort((finest // WINDOW).astype(np.int64) << 32 | other, kind="stable")
    return {name: column[order] for name, column in data.items()}
