"""Targets whose answers are known, and comparisons with them in Monte Carlo standard errors."""

import jax
import jax.numpy as jnp
import numpy as np
from arviz_stats.base import array_stats

import ergodica as eg

LIMIT = 4.5  # standard errors

STANDARD_NORMAL = eg.Density(lambda x: -0.5 * jnp.sum(x**2), eg.real(2))

NORMAL_MEAN = eg.Model(
    log_prior=lambda p: -0.5 * p["mean"] ** 2,
    log_likelihood=lambda p, row: -0.5 * (row["y"] - p["mean"]) ** 2,
    params={"mean": eg.real()},
)

LINEAR = eg.Model(
    log_prior=lambda b: -0.5 * b @ b,
    log_likelihood=lambda b, row: -0.5 * (row["y"] - row["x"] @ b) ** 2,
    params=eg.real(4),
)

LOGISTIC = eg.Model(
    log_prior=lambda b: -0.5 * b @ b / 2.5**2,
    log_likelihood=lambda b, row: row["y"] * (row["x"] @ b) - jax.nn.softplus(row["x"] @ b),
    params=eg.real(2),
)


def normal_mean_data(rows, seed=0):
    """Data for NORMAL_MEAN, and the posterior's mean and sd."""
    y = np.random.default_rng(seed).normal(2, 1, rows)
    return {"y": y}, y.sum() / (rows + 1), (rows + 1) ** -0.5


def linear_data(rows, seed=0):
    """Data for LINEAR with unlike scales and a level of three rows, its mean and its covariance."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=rows)
    x = np.column_stack(
        [np.ones(rows), 30 + 10 * z, z + rng.normal(size=rows), np.arange(rows) < 3]
    )
    y = x @ [1, 0.1, -1, 2] + rng.normal(size=rows)
    covariance = np.linalg.inv(np.eye(4) + x.T @ x)
    return {"x": x, "y": y}, covariance @ x.T @ y, covariance


def rare_level_data(rows):
    """Data for LOGISTIC in which five rows, all failures, decide a skewed coefficient, with its
    posterior means and sds by quadrature."""
    rare, y = np.arange(rows) < 5, np.arange(rows) >= 0.4 * rows
    grid = np.stack(np.meshgrid(np.linspace(0.2, 0.6, 400), np.linspace(-16, 6, 800)), axis=-1)
    common, level = grid[..., 0], grid.sum(-1)
    log_density = (
        y.sum() * common - (rows - 5) * np.logaddexp(0, common) - 5 * np.logaddexp(0, level)
    )
    log_density -= 0.5 * (grid**2).sum(-1) / 2.5**2
    mass = np.exp(log_density - log_density.max())[..., None]
    mean = (mass * grid).sum((0, 1)) / mass.sum()
    sd = np.sqrt((mass * (grid - mean) ** 2).sum((0, 1)) / mass.sum())
    return {"x": np.column_stack([np.ones(rows), rare]), "y": y}, mean, sd


def scheduled_fit(**options):
    """A small fit with batches and a schedule, here so that another process can import it."""
    sampler = eg.sghmc(eg.polynomial_schedule(0.02), batch_size=10)
    return eg.sample(NORMAL_MEAN, normal_mean_data(100)[0], sampler=sampler, **options)


def moment_errors(draws, mean, sd, bias=0.0):
    """The largest error of any mean or variance, in standard errors, beyond a known `bias`."""
    standard = (np.asarray(draws, float) - mean) / sd
    errors = []
    for statistic in (standard, standard**2 - 1):
        columns = np.moveaxis(statistic.reshape(*statistic.shape[:2], -1), -1, 0)
        error = array_stats.mcse(columns, chain_axis=1, draw_axis=2)
        errors.append((abs(columns.mean((1, 2))) - bias) / error)
    return np.max(errors)
