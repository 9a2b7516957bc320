"""Coefficients that are products of parameters: a horseshoe, and a Hilbert-space Gaussian process.

Both are written non-centred, as is usual. The rivals are given a better form, in which the
coefficients that the data fix are centred, and run one short chain.
"""

from functools import cache

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro.contrib.hsgp.approximation import hsgp_squared_exponential
from numpyro.contrib.hsgp.laplacian import eigenfunctions
from scipy import linalg, special

import ergodica as eg
from hard.problem import Problem, cached, summarised
from hard.with_numpyro import nuts

SLOPES = np.concatenate([[1, -1, 0.5, -0.5, 0.25, -0.25, 0.1, -0.1, 0.05, -0.03], np.zeros(190)])
GLOBAL_SCALE, INTERCEPT_SD = 0.1, 5
BASES, BOUND, FIXED_BASES = 30, 1.5, 14
FREQUENCIES = np.arange(1, BASES + 1) * np.pi / (2 * BOUND)
RIVAL = {"chains": 1, "warmup": 300, "draws": 300}


def mixed_form(scales, centred):
    """Normal coefficients with these scales, of which the first few are sampled as they are."""
    first = numpyro.sample("centred", dist.Normal(0, scales[:centred]))
    rest = numpyro.sample("z", dist.Normal().expand([len(scales) - centred]))
    return jnp.concatenate([first, rest * scales[centred:]])


@cache
def horseshoe_data():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((50_000, len(SLOPES)), np.float32)
    return x, rng.binomial(1, special.expit(x @ SLOPES - 0.5))


def horseshoe(x, y, centred=0):
    intercept = numpyro.sample("intercept", dist.Normal(0, INTERCEPT_SD))
    tau = numpyro.sample("tau", dist.HalfCauchy(GLOBAL_SCALE))
    scales = tau * numpyro.sample("lambdas", dist.HalfCauchy(1).expand([x.shape[1]]))
    if centred:
        beta = mixed_form(scales, centred)
    else:
        beta = numpyro.sample("z", dist.Normal().expand([x.shape[1]])) * scales
    logits = intercept + x @ numpyro.deterministic("beta", beta)
    numpyro.sample("y", dist.Bernoulli(logits=logits), obs=y)


def horseshoe_quantities(draws):
    return {name: draws[name] for name in ("intercept", "beta", "tau")}


@cached
def horseshoe_reference(sweeps=60_000, thin=4):
    """Gibbs sampling (Makalic and Schmidt 2016) under a quadratic log likelihood, whose draws are
    then weighted by the true one."""
    (x, y), rng = horseshoe_data(), np.random.default_rng(0)
    x, centre = np.column_stack([np.ones(len(y)), x]), np.concatenate([[-0.5], SLOPES])
    chance = special.expit(x @ centre)
    information = x.T * (chance * (1 - chance)) @ x
    pull = x.T @ (y - chance) + information @ centre
    local, overall, kept = np.ones(len(SLOPES)), 1e4, []  # precisions
    for _ in range(sweeps):
        lower = np.linalg.cholesky(information + np.diag([INTERCEPT_SD**-2, *overall * local]))
        whitened = linalg.solve_triangular(lower, pull, lower=True) + rng.normal(size=len(pull))
        b = linalg.solve_triangular(lower.T, whitened)
        for _ in range(5):
            mixing = rng.exponential(1 / (1 + local))
            local = rng.exponential(1 / (mixing + overall * b[1:] ** 2 / 2))
            mixing = rng.exponential(1 / (GLOBAL_SCALE**-2 + overall))
            overall = rng.gamma(len(b) / 2) / (mixing + local @ b[1:] ** 2 / 2)
        kept.append([overall**-0.5, *b])
    kept = np.array(kept[sweeps // 20 :: thin])
    tau, b = kept[:, 0], kept[:, 1:]
    exact = [y @ (e := x @ part.T) - np.logaddexp(0, e).sum(0) for part in np.array_split(b, 200)]
    weights = special.softmax(np.hstack(exact) - b @ pull + np.vecdot(b @ information, b) / 2)
    if (size := 1 / (weights @ weights)) < len(b) / 2:
        raise RuntimeError(f"The weights leave only {size:.0f} effective draws.")
    return summarised(
        {"intercept": b[None, :, 0], "beta": b[None, :, 1:], "tau": tau[None]}, weights
    )


@cache
def process_data():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 100_000)
    return x, rng.normal(np.sin(4 * x) + np.cos(9 * x) / 2, 0.5)


def process_priors():
    priors = {"amplitude": dist.HalfNormal(1), "length": dist.LogNormal(-1, 1)}
    return [numpyro.sample(*prior) for prior in (priors | {"sigma": dist.HalfNormal(1)}).items()]


def spectrum(amplitude, length, xp=np):
    """The prior sd of each basis function's coefficient, along a last axis."""
    decay = xp.exp(-((length[..., None] * FREQUENCIES) ** 2) / 4)
    return (amplitude * (2 * np.pi * length**2) ** 0.25)[..., None] * decay


def process(x, y):
    amplitude, length, sigma = process_priors()
    curve = hsgp_squared_exponential(x, amplitude**2, length, BOUND, BASES)
    numpyro.sample("y", dist.Normal(curve, sigma), obs=y)


def process_in_mixed_form(basis, y):
    amplitude, length, sigma = process_priors()
    scales = spectrum(amplitude, length, jnp) + 1e-12  # NumPyro refuses one that underflows
    coefficients = mixed_form(scales, FIXED_BASES)
    numpyro.deterministic("beta", coefficients / scales)
    numpyro.sample("y", dist.Normal(basis @ coefficients, sigma), obs=y)


def basis_at(x):
    return np.asarray(eigenfunctions(x, BOUND, BASES), float)


def process_quantities(draws):
    coefficients = draws["beta"] * spectrum(draws["amplitude"], draws["length"])
    curve = coefficients @ basis_at(np.linspace(-1, 1, 21)).T
    return {name: draws[name] for name in ("amplitude", "length", "sigma")} | {"curve": curve}


@cached
def process_reference(draws=40_000):
    """By quadrature over the three scales, given which the coefficients are normal."""
    (x, y), rng = process_data(), np.random.default_rng(0)
    basis, logs = basis_at(x), [(-2, 2, 48), (-2.2, -0.6, 64), (-0.71, -0.675, 22)]
    grid = np.exp(np.meshgrid(*(np.linspace(*axis) for axis in logs)))
    amplitude, length, sigma = grid.reshape(3, -1)
    scales = spectrum(amplitude, length) / sigma[:, None]
    lower = np.linalg.cholesky(
        np.eye(BASES) + scales[:, None] * (basis.T @ basis) * scales[..., None]
    )
    pull = np.linalg.solve(lower, (scales * (basis.T @ y) / sigma[:, None])[..., None])[..., 0]
    log_mass = np.vecdot(pull, pull) / 2 - np.log(np.linalg.diagonal(lower)).sum(1)
    log_mass -= (len(y) - 1) * np.log(sigma) + (y @ y / sigma**2 + sigma**2) / 2
    log_mass += np.log(amplitude) - (amplitude**2 + (np.log(length) + 1) ** 2) / 2
    cells = rng.choice(len(sigma), draws, p=special.softmax(log_mass))
    beta = np.linalg.solve(lower[cells].mT, rng.normal(pull[cells])[..., None])[..., 0]
    found = {"amplitude": amplitude, "length": length, "sigma": sigma}
    found = {name: values[None, cells] for name, values in found.items()} | {"beta": beta[None]}
    return summarised(process_quantities(found))


def process_rival(seed):
    x, y = process_data()
    start = {"amplitude": jnp.array(1.0), "length": jnp.array(0.3), "sigma": jnp.array(0.5)}
    near = numpyro.infer.init_to_value(values=start)
    options = RIVAL | {"dense_mass": True, "init_strategy": near}  # from afar it never moves
    return nuts(process_in_mixed_form, basis_at(x), y, seed=seed, **options)


PROBLEMS = {
    "horseshoe": Problem(
        lambda: eg.from_numpyro(horseshoe, *horseshoe_data()),
        horseshoe_reference,
        lambda seed: nuts(horseshoe, *horseshoe_data(), 9, seed=seed, **RIVAL),
        horseshoe_quantities,
    ),
    "process": Problem(
        lambda: eg.from_numpyro(process, *process_data()),
        process_reference,
        process_rival,
        process_quantities,
    ),
}
