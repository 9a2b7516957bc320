"""The setup for a sampler with a step size: nothing is added that was not asked for."""

import jax
import numpy as np

from ergodica.chains.setup import Setup
from ergodica.errors import SettingError
from ergodica.posterior.autodiff import Posterior
from ergodica.posterior.batches import Uniform
from ergodica.posterior.oracle import Anchor
from ergodica.samplers.base import Sampler
from ergodica.samplers.dynamics import Dynamics
from ergodica.warmup.anchor import find_mode


def published_setup(
    posterior: Posterior, sampler: Sampler, start: np.ndarray, rng: np.random.Generator
) -> Setup:
    sampler.init(jax.random.key(0), start.astype(posterior.dtype))  # for its checks
    rows = posterior.table.size
    size = sampler.batch_size or rows
    if isinstance(sampler, Dynamics) and sampler.noise_from_batch and not 1 < size < rows:
        raise SettingError('noise_estimate="batch" needs a batch_size above 1, and below all rows.')
    if size == rows:
        return Setup(sampler)
    anchor = None
    if sampler.control_variate:
        mode = find_mode(posterior, start, rng).theta.astype(posterior.dtype)
        anchor = Anchor(mode, posterior.evaluate(mode)[1])
    return Setup(sampler, None, anchor, Uniform(rows, size))
