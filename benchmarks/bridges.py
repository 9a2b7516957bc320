"""The cost of a bridged model's minibatch gradient, against the same model written by hand."""

import time

import arguments
import jax
import jax.numpy as jnp
import manual
import numpy as np
import numpyro
import numpyro.distributions as dist
import pymc as pm
from processes import apart

import ergodica as eg
from ergodica.backend.compiling import compiled
from ergodica.target.density import log_density
from ergodica.target.table import Table

ROWS, FEATURES, GROUPS, BATCH, CHAINS, STEPS = 200_000, 50, 300, 512, 4, 1000
ROUNDS = 30

rng = np.random.default_rng(0)
x, group = rng.normal(size=(ROWS, FEATURES)) / 7, rng.integers(GROUPS, size=ROWS)
outcome, count = rng.integers(2, size=ROWS), rng.poisson(2, ROWS)


def logistic():
    def by_hand(p, row):
        logit = row["x"] @ p["b"]
        return row["y"] * logit - jax.nn.softplus(logit)

    def in_numpyro(x, y):
        b = numpyro.sample("b", dist.Normal().expand([FEATURES]))
        with numpyro.plate("rows", len(y)):
            numpyro.sample("y", dist.Bernoulli(logits=x @ b), obs=y)

    with pm.Model() as in_pymc:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("b", shape=FEATURES), observed=outcome)
    model = eg.Model(lambda p: -0.5 * p["b"] @ p["b"], by_hand, {"b": eg.real(FEATURES)})
    yield "by hand", (model, {"x": x, "y": outcome})
    yield "NumPyro", eg.from_numpyro(in_numpyro, x, outcome)
    yield "PyMC", eg.from_pymc(in_pymc)


def poisson_with_groups():
    def prior(p):
        return -0.5 * (p["b"] @ p["b"] + p["z"] @ p["z"] + p["sd"] ** 2)

    def by_hand(p, row):
        log_rate = row["x"] @ p["b"] + (p["sd"] * p["z"])[row["group"]]
        return row["y"] * log_rate - jnp.exp(log_rate)

    def in_numpyro(x, group, y):
        b = numpyro.sample("b", dist.Normal().expand([3]))
        z = numpyro.sample("z", dist.Normal().expand([GROUPS]))
        effects = numpyro.sample("sd", dist.HalfNormal()) * z
        numpyro.sample("y", dist.Poisson(jnp.exp(x @ b + effects[group])), obs=y)

    few = x[:, :3].copy()
    with pm.Model() as in_pymc:
        effects = pm.HalfNormal("sd") * pm.Normal("z", shape=GROUPS)
        pm.Poisson("y", pm.math.exp(few @ pm.Normal("b", shape=3) + effects[group]), observed=count)
    model = eg.Model(prior, by_hand, {"b": eg.real(3), "z": eg.real(GROUPS), "sd": eg.positive()})
    yield "by hand", (model, {"x": few, "group": group, "y": count})
    yield "NumPyro", eg.from_numpyro(in_numpyro, few, group, count)
    yield "PyMC", eg.from_pymc(in_pymc)


@compiled
def descend(model, thetas, batches):
    def step(thetas, rows):
        gradients = jax.vmap(jax.grad(lambda theta, rows: log_density(model, theta, rows)))
        return thetas + 1e-6 * gradients(thetas, rows), None

    cycle = lambda n, thetas: jax.lax.scan(step, thetas, batches)[0]  # noqa: E731
    return jax.lax.fori_loop(0, STEPS // 10, cycle, thetas)


def timer(model, data):
    """A function that takes `STEPS` steps, and returns the CPU microseconds of one."""
    index = rng.integers(ROWS, size=(10, CHAINS, BATCH))
    batches = jax.device_put(Table(data).take(index, np.ones(index.shape)))
    thetas = jnp.zeros((CHAINS, model._space.size))

    def microseconds():
        began = time.process_time()
        descend(model, thetas, batches).block_until_ready()
        return (time.process_time() - began) / STEPS * 1e6

    return microseconds


MODELS = {"logistic": logistic, "Poisson": poisson_with_groups}


def measure(name):
    """The quickest of several rounds, in which the forms take turns."""
    timers = {form: timer(*pair) for form, pair in MODELS[name]()}
    rounds = [{form: timed() for form, timed in timers.items()} for _ in range(ROUNDS)]
    return {"model": name} | {form: min(times[form] for times in rounds) for form in timers}


def main():
    rows = [apart(measure, name) for name in arguments.parse(__doc__, MODELS).names]
    manual.write("bridges", rows, manual.machine("numpyro", "pymc"))


if __name__ == "__main__":
    main()
