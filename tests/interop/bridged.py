"""The table and the comparisons that the tests of both bridges share."""

import jax
import numpy as np
from arviz_stats.base import array_stats

from ergodica.target.density import log_density
from ergodica.target.table import Table

ROWS = 60


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, group = rng.normal(size=(rows, 3)), rng.integers(5, size=rows)
    y = 1 + x @ [0.5, -1, 0.2] + rng.normal(size=5)[group] + 0.7 * rng.normal(size=rows)
    return x, y, group


def points(model, count=2):
    """Unconstrained points, other than those that the bridge itself tried."""
    rng = np.random.default_rng(1)
    return model._space.first + rng.uniform(-0.5, 0.5, (count, model._space.size))


def value_and_gradient(model, data):
    """The log density as samplers see it, by rows if it has any."""
    rows = Table(data).whole()
    return jax.jit(jax.value_and_grad(lambda theta: log_density(model, theta, rows)))


def largest_gap(ours, theirs):
    """Between two sets of draws, the most that a mean or a variance differs in standard errors."""
    gaps = []
    for name, reference in theirs.items():
        both = [np.asarray(x, float).reshape(*x.shape[:2], -1) for x in (ours[name], reference)]
        assert ours[name].shape[2:] == reference.shape[2:]
        mean, sd = both[1].mean((0, 1)), both[1].std((0, 1))
        varies = sd > 1e-6
        for power in (1, 2):
            moments = [((x - mean)[..., varies] / sd[varies]) ** power for x in both]
            errors = [array_stats.mcse(x, chain_axis=0, draw_axis=1) for x in moments]
            gaps += list(abs(np.subtract(*(x.mean((0, 1)) for x in moments))) / np.hypot(*errors))
    return max(gaps)
