"""Links under which some coefficients give a row an impossible mean.

The posterior ends at that edge, and a search that meets it sticks there. So the mode is sought with
each row's log likelihood continued past the edge. If it lies beyond, the posterior is highest on
the edge itself, every path of a sampler runs into that, and no repair helps.
"""

from copy import copy
from typing import Any

import numpy as np

from ergodica.backend.threads import single_threaded_blas
from ergodica.errors import ModelError
from ergodica.families.links import Continued, Linked
from ergodica.regression.fitting.anchoring import anchored
from ergodica.regression.likelihood.closed_form import Likelihood
from ergodica.regression.posterior import RegressionPosterior
from ergodica.regression.structure.glm import Parameters, Regression
from ergodica.warmup.newton import find_mode

_INSTEAD = (
    "Use the family's own link, and take differences or ratios of means from fit.effects or "
    "fit.average."
)
NEAR_THE_EDGE = (
    "With this link, some coefficients give a row an impossible mean, and a sampler fails if the "
    f"posterior reaches that edge. {_INSTEAD}"
)


def inner_mode(
    regression: Regression, data: dict[str, Any], edition: int
) -> tuple[Parameters, float]:
    """The mode, and the passes that it took to find. One on the edge is refused."""
    family, continued = regression.family, copy(regression)
    assert isinstance(family, Linked)
    continued.family = Continued(family.base, family.links[0], family.unit)
    model, passes, _ = anchored(continued, data, edition=edition)
    search, exact = (
        RegressionPosterior(model, Likelihood.in_float64(own, data))
        for own in (continued, regression)
    )
    with single_threaded_blas(), np.errstate(all="ignore"):
        mode = find_mode(search, model._space.start(model.params), np.random.default_rng(0))
    if not np.isfinite(exact.evaluate(mode.theta)[0]):
        is_chance = family.response in ("binary", "proportions")
        raise ModelError(
            f"With the link {family.links[0]}, the best fit gives some row "
            f"{'a probability of 0 or 1' if is_chance else 'a mean of 0'}, and would go further if "
            f"it could. Such a posterior cannot be sampled. {_INSTEAD}"
        )
    return model.parameters(mode.theta), passes + search.passes + 1
