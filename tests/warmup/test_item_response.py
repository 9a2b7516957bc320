"""Item response, whose mode shrinks every ability and inflates every slope."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from known import LIMIT, moment_errors

import ergodica as eg
from ergodica.geometry.metrics import LowRank
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.warmup.metric import mismatch, remeasured


def test_the_metric_is_measured_again_only_once_the_draws_have_left_its_centre():
    sds, rng = np.geomspace(0.1, 1, 40), np.random.default_rng(0)
    posterior = AutodiffPosterior(eg.Density(lambda x: -0.5 * jnp.sum((x / sds) ** 2), eg.real(40)))
    thetas, truth = sds * rng.normal(size=(8, 12, 40)), Preconditioner(0, LowRank.of_diagonal(sds))

    def error_from(origin):
        present = Preconditioner(origin, LowRank.of_diagonal(np.full(40, 0.3)))
        return mismatch(truth, remeasured(posterior, present, thetas, -thetas / sds**2, None))

    assert error_from(np.ones(40)) < 1.5 < 3 < error_from(np.zeros(40))


@pytest.mark.slow
def test_draws_are_those_of_nuts():
    numpyro = pytest.importorskip("numpyro")
    dist, rng = numpyro.distributions, np.random.default_rng(0)
    logits = rng.lognormal(0.3, 0.3, 10) * (rng.normal(size=(1000, 1)) - rng.normal(size=10))
    y = 1.0 * (rng.logistic(size=logits.shape) < logits)

    def model(y):
        sd = numpyro.sample("sd", dist.HalfNormal(2))
        a = numpyro.sample("a", dist.LogNormal(0, 0.5).expand([10]).to_event())
        b = numpyro.sample("b", dist.Normal(0, sd).expand([10]).to_event())
        ability = numpyro.sample("ability", dist.Normal().expand([1000]).to_event())
        numpyro.sample(
            "y", dist.Bernoulli(logits=a[None] * (ability[:, None] - b[None])).to_event(2), obs=y
        )

    nuts = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=300, num_samples=4000)
    nuts.run(jax.random.key(0), y)
    fit = eg.sample(*eg.from_numpyro(model, y))
    assert fit.verdict.ok and fit.settings.metric == "low-rank", fit.verdict
    for name in "ab":
        truth = np.asarray(nuts.get_samples()[name])
        # The bias allows for the reference's own error, at an ESS of about 2,000.
        assert moment_errors(fit.draws[name], truth.mean(0), truth.std(0), bias=0.06) < LIMIT
