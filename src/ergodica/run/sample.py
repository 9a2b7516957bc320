"""The entry point."""

import logging
import time
from typing import Any

import jax

from ergodica.errors import SettingError
from ergodica.gradients.posterior import Posterior
from ergodica.gradients.start import check_start
from ergodica.recipe.arguments import require_count
from ergodica.run.fit import Fit
from ergodica.run.job import Job
from ergodica.run.progress import reporting
from ergodica.samplers.base import Sampler
from ergodica.target.model import Target
from ergodica.target.space import PyTree
from ergodica.warmup.planner import Planner

logger = logging.getLogger("ergodica")


def sample(
    model: Target,
    data: Any = None,
    *,
    sampler: Sampler | None = None,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    thin: int | None = None,
    init: PyTree = None,
    seed: int = 0,
    progress: bool | None = None,
    keep_draws: bool = True,
) -> Fit:
    """Draw from a posterior."""
    began = time.perf_counter()
    posterior = Posterior(model, data)
    start = model._space.start(model.params, init)
    planner = Planner(posterior, sampler, warmup, thin, seed)
    with reporting(progress) as report:
        report("preparing", None)
        check_start(posterior, start)
        job = Job.start(planner, keep_draws, *planner.first(start, chains), began)
        fit = job.finish(draws, report)
    return fit
