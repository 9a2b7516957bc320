"""The rough fit around which a regression's coordinates are made."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import ergodica as eg
from ergodica.regression.fitting.anchoring import anchored
from ergodica.regression.problem import pose

FORMATS = Path(__file__).parent / "formats"


def table_of(seed, rows=90):
    rng, g = np.random.default_rng(seed), np.arange(rows) ** 2 % 5
    x, effects = rng.normal(size=rows), rng.normal(size=5)
    y = rng.poisson(np.exp(1 + x / 3 + effects[g] / 2))
    return {"y": y, "x": x, "g": g, "h": np.arange(rows) % 7}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x + (1|g)", "gaussian"),
        ("y ~ x + (1|g) + (1|h)", "poisson"),
        ("y ~ x + (1|g); phi ~ x", "negbinomial"),
    ],
)
def test_a_terms_mean_stays_standard_far_out_in_the_tail_of_its_sd(formula, family, seed):
    """Under a flat prior the intercept stands in for the effects' mean, so z = 0 must leave that
    at 0 whatever the sd."""
    problem = pose(formula, table_of(seed), family, priors={"Intercept": "normal(0, 1e6)"})
    model = anchored(problem.regression, problem.data).model
    theta = model._space.start(model.params)
    theta[problem.regression.coordinate_names().index("sd(g)")] += np.log(300)
    coefficients, _, hyper = model.parameters(theta)
    effects = coefficients[0, problem.regression.mean.spans[1]]
    assert abs(effects.mean()) < 0.01 * np.exp(hyper[0].item())


def small_fit(**options):
    return eg.regression("y ~ x + (1|g)", table_of(0), chains=1, warmup=30, thin=1, **options)


def test_a_checkpoint_of_the_third_edition_resumes(tmp_path):
    """The file is from `small_fit(draws=5, checkpoint=path)`."""
    path = shutil.copy(FORMATS / "third-edition.npz", tmp_path)
    longer = small_fit(draws=8, checkpoint=path)
    stored = [1.8757, 0.8956, 1.3657, -2.2461, -2.2461]
    np.testing.assert_allclose(longer.draws["g[0]"][0, :5], stored, atol=1e-3)
