"""The exact samplers, through `init` and `step`.

Each statistical test scores the last states of many independent chains, so its standard errors
need no estimate of autocorrelation.
"""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import digamma, polygamma

import ergodica as eg
from ergodica.chains.compiled_oracle import CompiledOracle
from ergodica.geometry.transforms import Identity
from ergodica.integrators import metropolis
from ergodica.integrators.leapfrog import Leapfrog
from ergodica.target.table import Table

LIMIT = 4.5  # standard errors: a sound sampler fails one comparison in 150,000

SAMPLERS = {
    "hmc": partial(eg.hmc, steps=3),
    "relativistic_hmc": partial(eg.relativistic_hmc, steps=3, speed_limit=1.5),
    "joint_hmc": partial(eg.relativistic_hmc, steps=3, speed_limit=1.5, separable=False),
    "nuts": eg.nuts,
    "relativistic_nuts": partial(eg.nuts, speed_limit=1.5),
    "joint_nuts": partial(eg.nuts, speed_limit=1.5, separable=False),
    "amagold": partial(eg.amagold, steps=3, friction=0.4),
}

# These runs are short, so compiling them takes most of the time.
jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def slow(*values, id=None):
    return pytest.param(*values, id=id, marks=pytest.mark.slow)


def each(*quick):
    """Every sampler, with those not named left to the slow run."""
    cases = [
        (pytest.param if name in quick else slow)(SAMPLERS[name], id=name) for name in SAMPLERS
    ]
    return pytest.mark.parametrize("build", cases)


def chain(sampler, key, start, length, *functions):
    def step(state, key):
        state, info = sampler.step(key, state, *functions)
        return state, (state.position, info)

    return jax.lax.scan(step, sampler.init(key, start), jax.random.split(key, length))[1]


def chains(sampler, starts, length, *functions):
    """Positions and info, with leading axes (chain, step)."""
    run = jax.vmap(lambda key, start: chain(sampler, key, start, length, *functions))
    keys = jax.random.split(jax.random.key(0), len(starts))
    return jax.device_get(jit(run)(keys, starts))


def worst_error(values, expected):
    """The largest error of a column's mean, in standard errors."""
    values = np.asarray(values, float)
    return np.max(abs(values.mean(0) - expected) / values.std(0) * np.sqrt(len(values)))


def moment_error(white):
    """Against zero means, unit variances and no correlation."""
    products = white[:, :, None] * white[:, None, :]
    return max(worst_error(white, 0), worst_error(products, np.eye(white.shape[1])))


def normal(x):
    return -jnp.sum(x**2) / 2


class Skewed:
    """Correlated mixtures of the logarithms of three gamma variables, at any temperature."""

    mixing = np.array([[1.0, 0.0, 0.0], [0.6, 0.8, 0.0], [-0.5, 0.4, 1.2]])
    shapes = np.array([1.0, 2.0, 3.0])

    def __init__(self, temperature):
        self.temperature = temperature

    def log_density(self, x):
        logs = np.linalg.inv(self.mixing) @ x
        return jnp.sum(self.shapes * logs - jnp.exp(logs))

    def draws(self, count):
        rng, scale = np.random.default_rng(0), self.temperature
        return np.log(rng.gamma(self.shapes / scale, scale, (count, 3))) @ self.mixing.T

    def error(self, draws):
        shapes = self.shapes / self.temperature
        logs = draws @ np.linalg.inv(self.mixing).T - np.log(self.temperature)
        return moment_error((logs - digamma(shapes)) / np.sqrt(polygamma(1, shapes)))


def skewed_run(sampler, *gradient):
    """The error after starting in equilibrium, the acceptance, and the start's remaining trace."""
    target = Skewed(sampler.temperature)
    starts = target.draws(6000)
    draws, info = chains(sampler, starts, 15, target.log_density, *gradient)
    memory = np.corrcoef(starts[:, 0], draws[:, -1, 0])[0, 1]
    return target.error(draws[:, -1]), info["acceptance_rate"].mean(), memory


@each("relativistic_nuts")
def test_moments_are_exact_at_a_step_that_needs_correcting(build):
    error, acceptance, memory = skewed_run(build(0.9, mass=1.7, temperature=0.6))
    assert error < LIMIT
    assert acceptance < 0.85
    assert memory < 0.2


@each("hmc")
def test_those_moments_are_wrong_without_the_correction(build, monkeypatch):
    def step_without_error(leapfrog, point, step=Leapfrog.step):
        moved = step(leapfrog, point)
        return moved._replace(energy=point.energy + 0 * moved.energy)

    monkeypatch.setattr(Leapfrog, "step", step_without_error)
    monkeypatch.setattr(metropolis, "acceptance", lambda error: 1.0 * jnp.isfinite(error))
    assert skewed_run(build(0.9, mass=1.7, temperature=0.6))[0] > LIMIT


def test_amagold_is_exact_under_large_biased_skewed_gradient_noise():
    def noisy(key, x):
        noise = (1 + jnp.tanh(x)) * (jax.random.exponential(key, x.shape) - 0.8)
        return jax.grad(Skewed(0.6).log_density)(x) + 2 * noise

    mass, friction = np.array([0.7, 1.5, 2.0]), np.array([2.0, 0.0, 0.5])
    sampler = eg.amagold(0.2, steps=6, mass=mass, friction=friction, temperature=0.6)
    error, acceptance, memory = skewed_run(sampler, noisy)
    assert error < LIMIT
    assert acceptance < 0.5
    assert memory < 0.5


@pytest.mark.slow
def test_amagolds_friction_is_the_coefficient_of_the_velocity():
    """A free particle's mean squared move is 2T(t − τ(1 − exp(−t/τ)))/D, where τ = m/D."""
    sampler = eg.amagold(0.05, steps=40, friction=3.0, mass=2.0, temperature=0.5)
    draws, _ = chains(sampler, np.zeros(10_000), 1, lambda x: 0 * x)
    assert worst_error(draws**2, (2 + 2 / 3 * np.expm1(-3)) / 3) < LIMIT


@each("hmc")
def test_a_chain_started_far_out_reaches_a_variance_equal_to_the_temperature(build):
    temperatures = np.repeat([0.25, 1.0, 4.0], 100)
    # Ten coordinates share a joint speed limit, so its short paths need longer to come back.
    length = 600 if build is SAMPLERS["joint_hmc"] else 90

    def last(key, temperature):
        sampler = build(0.2, temperature=temperature)
        return chain(sampler, key, jnp.full(10, 3.0), length, normal)[0][-1]

    draws = jit(jax.vmap(last))(jax.random.split(jax.random.key(0), 300), temperatures)
    for white in np.reshape(np.asarray(draws) / np.sqrt(temperatures)[:, None], (3, -1, 1)):
        assert moment_error(white) < LIMIT


@pytest.mark.parametrize(
    "metric", [slow(4.0), slow(np.array([100.0, 0.01])), np.array([[50.0, -7.0], [-7.0, 1.0]])]
)
def test_a_metric_equal_to_the_precision_gives_the_chain_of_a_standard_normal(metric):
    factor = np.linalg.cholesky(metric if np.ndim(metric) == 2 else metric * np.eye(2))
    plain, sampler = eg.hmc(0.9, steps=2), eg.hmc(0.9, steps=2, metric=metric)
    expected, _ = chains(plain, np.zeros((1, 2)), 20, normal)
    draws, _ = chains(sampler, np.zeros((1, 2)), 20, lambda x: normal(x @ factor))
    np.testing.assert_allclose(draws @ factor, expected, atol=1e-3)
    assert sampler.has_metric and not plain.has_metric


@pytest.mark.slow
@pytest.mark.parametrize("turns", [0.5, 1])
def test_only_tuned_hmc_escapes_a_resonant_path_length(turns):
    size = 2 * np.sin(np.pi * turns / 10)  # ten steps make exactly that many turns
    starts = np.full((2000, 1), 3.0)
    published, _ = chains(eg.hmc(size), starts[:1], 20, normal)
    tuned, _ = chains(replace(eg.hmc(), step_size=size), starts, 20, normal)
    np.testing.assert_allclose(abs(published), 3, atol=1e-3)
    assert moment_error(tuned[:, -1]) < LIMIT


@each("hmc")
def test_failures_are_counted_where_only_the_density_is_nan(build):
    def half_normal(x):
        return normal(x) + jnp.where(x > 0, 0, jnp.nan)

    starts = abs(np.random.default_rng(0).normal(size=3000))
    draws, info = chains(build(0.4), starts, 10, half_normal)
    assert draws.min() > 0
    assert worst_error(draws[:, -1], np.sqrt(2 / np.pi)) < LIMIT
    assert info["diverging"].mean() > 0.1
    assert info["acceptance_rate"][info["diverging"]].mean() < 0.7
    assert np.isfinite([info["acceptance_rate"], info["energy"]]).all()


@each()
def test_a_chain_stays_put_where_the_gradient_is_nan(build):
    draws, info = chains(build(0.1), np.zeros(1), 3, lambda x: normal(x) + jnp.sqrt(0 * x))
    assert (draws == 0).all() and info["diverging"].all() and (info["acceptance_rate"] == 0).all()


@pytest.mark.parametrize("build", [eg.hmc, slow(eg.nuts), slow(eg.amagold)])
def test_divergences_are_reported_in_the_neck_of_a_funnel(build):
    def funnel(x):
        return normal(x[0] / 3) + normal(x[1:] * jnp.exp(-x[0] / 2)) - 2 * x[0]

    heights = np.repeat([-7.0, 3.0], 100)[:, None]
    starts = np.hstack([heights, np.exp(heights / 2) * np.ones(4)])
    _, info = chains(build(0.25), starts, 1, funnel)
    neck, mouth = info["diverging"].reshape(2, -1).mean(1)
    assert neck > 0.5 and mouth < 0.02


@pytest.mark.parametrize(
    ("sampler", "passes"),
    [
        (eg.hmc(0.01, steps=7), 8),
        slow(eg.nuts(0.01, max_depth=3), 8),
        slow(eg.amagold(0.01, steps=7), 9),
    ],
    ids=["hmc", "nuts", "amagold"],
)
def test_passes_counts_every_evaluation(sampler, passes):
    calls = []

    def counted(x):
        jax.debug.callback(lambda: calls.append(1))
        return normal(x)

    _, info = jit(lambda: chain(sampler, jax.random.key(0), jnp.ones(20), 1, counted))()
    jax.effects_barrier()
    assert info["passes"] == len(calls) == passes


@pytest.mark.slow
def test_a_schedule_sets_each_step():
    _, info = chains(eg.hmc(lambda count: 0.5 / (1 + count)), np.zeros(1), 3, normal)
    np.testing.assert_allclose(info["step_size"][0], [0.5, 0.25, 0.5 / 3], rtol=1e-6)


@pytest.mark.slow
def test_settings_can_be_swept():
    def last(size, mass, limit):
        sampler = eg.relativistic_hmc(size, mass=mass, speed_limit=limit)
        return chain(sampler, jax.random.key(0), jnp.ones(2), 3, normal)[0][-1]

    swept = jit(jax.vmap(last))(*np.array([[0.1, 0.3], [1.0, 2.0], [3.0, 0.5]]))
    np.testing.assert_allclose(swept[1], jit(lambda: last(0.3, 2.0, 0.5))(), atol=1e-4)


@each("hmc", "joint_nuts", "amagold")
@pytest.mark.parametrize(("wide", "dtype"), [(False, "f4"), (True, "f4"), (True, "f8")])
def test_trees_and_dtypes_stay_fixed(build, wide, dtype):
    def log_density(p):
        return np.float64(2) * normal(p["a"]) + normal(p["b"][0])

    with jax.enable_x64(wide):
        sampler, key = build(np.float64(0.1), mass=np.float64(2)), jax.random.key(0)
        state = sampler.init(key, {"a": np.ones((2, 3), dtype), "b": [np.ones((), dtype)]})
        moved, info = jax.eval_shape(lambda: sampler.step(key, state, log_density))
    described = partial(jax.tree.map, lambda leaf: (leaf.shape, leaf.dtype))
    assert described(moved) == described(state)
    kinds = dict.fromkeys(["step_size", "acceptance_rate", "energy", "lp"], dtype)
    kinds |= {"diverging": "?", "passes": "i4", "n_steps": "i4"}
    kinds |= {"tree_depth": "i4"} if sampler.name == "nuts" else {}
    assert described(info) == {name: ((), np.dtype(kind)) for name, kind in kinds.items()}


@pytest.mark.parametrize("sampler", [slow(eg.hmc(0.15, steps=2)), eg.amagold(0.15, steps=2)])
def test_advance_samples_the_whole_table_even_from_two_fixed_lopsided_batches(sampler):
    y = np.linspace(-1, 2, 15)
    model = eg.Model(normal, lambda mean, y: normal(y - mean), eg.real())
    table, mean, sd = Table(y), y.sum() / 16, 1 / 4
    pool = table.take(np.array([[2, 5, 8], [7, 9, 12]]), np.full((2, 3), 5.0))
    oracle = jax.device_put(
        CompiledOracle(model, 15, Identity(), table=table.whole(), pool=pool, picks=np.arange(2))
    )

    def last(key, start):
        keys, state = jax.random.split(key, 20), sampler.init(key, start)
        state, info = jax.lax.scan(lambda s, key: sampler.advance(key, s, oracle), state, keys)
        return state.position, info["energy"][-1]

    starts = np.random.default_rng(0).normal(mean, sd, (4000, 1))
    draws, energy = jit(jax.vmap(last))(jax.random.split(jax.random.key(0), 4000), starts)
    assert moment_error((draws - mean) / sd) < LIMIT
    assert worst_error(energy, 1 - normal(mean) - normal(y - mean)) < LIMIT


@pytest.mark.parametrize(
    ("build", "settings", "message"),
    [
        (eg.hmc, {"batch_size": 10}, "batch_size does not apply"),
        (eg.hmc, {"speed_limit": 1.0}, "speed_limit does not apply"),
        (eg.relativistic_hmc, {"friction": 1.0}, "friction does not apply"),
        (eg.nuts, {"steps": 10}, "steps does not apply"),
        (eg.amagold, {"integrator": "euler"}, "integrator does not apply"),
        *[(build, {"temperature": 0}, "temperature") for build in SAMPLERS.values()],
        *[(build, {"mass": -1.0}, "mass") for build in SAMPLERS.values()],
        (eg.hmc, {"steps": 0}, "steps"),
        (eg.amagold, {"steps": 2.5}, "steps"),
        (eg.amagold, {"friction": -1.0}, "friction"),
        (eg.relativistic_hmc, {"speed_limit": None}, "speed_limit"),
        (eg.nuts, {"speed_limit": [1.0, 2.0], "separable": False}, "speed_limit"),
        (eg.nuts, {"separable": False}, "only with a speed_limit"),
        (eg.nuts, {"max_depth": 0}, "max_depth"),
        (eg.nuts, {"max_depth": 31}, "max_depth"),
        (eg.nuts, {"metric": lambda theta: 1 + theta**2}, "constant metric"),
        (eg.hmc, {"metric": [[1.0, 2.0], [2.0, 1.0]]}, "positive definite"),
    ],
)
def test_bad_settings_are_refused(build, settings, message):
    with pytest.raises(eg.SettingError, match=message):
        build(0.1, **settings)


@pytest.mark.parametrize(
    ("sampler", "argument", "message"),
    [
        (eg.nuts(), normal, "need a step size"),
        (eg.hmc(0.1), np.zeros(3), "as a function"),
        (eg.amagold(0.1), np.zeros(3), "as a function"),
        (eg.hmc(0.1, metric=np.eye(2)), normal, "metric has shape"),
        (eg.nuts(0.1, mass=np.ones(2)), normal, "mass has shape"),
        (eg.amagold(0.1, friction=np.eye(3)[0, :2]), normal, "friction has shape"),
    ],
)
def test_a_step_that_cannot_work_is_refused(sampler, argument, message):
    with pytest.raises(eg.SettingError, match=message):
        jax.eval_shape(lambda: chain(sampler, jax.random.key(0), jnp.zeros(3), 1, argument))
