"""How often the verdict is right, over runs whose true error is known from a reference.

On each posterior it makes runs with no settings, runs that are wrong on purpose, and copies of a
good run with one parameter spoilt. The hard posteriors get only runs with no settings.
"""

import logging
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import arguments
import fits
import hard
import jax
import jax.numpy as jnp
import manual
import numpy as np
import pandas as pd
import posteriordb
import tall
from processes import all_cores

import ergodica as eg

SEEDS = {"tall": 2, "small": 4, "hard": 5}
GRADES = {"up to 0.1": 0.1, "0.1 to 0.3": 0.3, "past 0.3": np.inf}
PLANTED = {
    "shifted": [lambda x: x + 0.35, lambda x: x - 0.5],
    "widened": [lambda x: 1.35 * x],
    "narrowed": [lambda x: 0.65 * x],
}


def planted(model, data, theta, rng):
    """Good draws, with one unconstrained coordinate changed in units of its sd."""
    for kind, changes in PLANTED.items():
        for change in changes:
            spoilt = theta.copy()
            column = spoilt[..., rng.integers(theta.shape[-1])]
            column[:] = column.mean() + column.std() * change(
                (column - column.mean()) / column.std()
            )
            draws = model._draws(spoilt)
            yield kind, draws, eg.diagnose(draws, model, data)


def hand_tuned(model, data, theta, rows):
    """Samplers with a step size, helped by the good run's covariance, and mostly set wrong."""
    flat = np.vstack(theta).astype(float)
    root, mean = np.linalg.cholesky(np.cov(flat.T)), flat.mean(0)
    init = jax.tree.map(lambda leaf: leaf[0, 0], model._draws(mean[None, None]))

    def run(kind, sampler, thin):
        fit = eg.sample(
            model, data, sampler=sampler, init=init, thin=thin, warmup=200, progress=False
        )
        hot = sampler.temperature != 1  # its draws are passed off as the posterior's
        return kind, fit.draws, eg.diagnose(fit.draws, model, data) if hot else fit.verdict

    def sghmc(step, **options):  # with a friction of 1 in the whitened coordinates
        recipe = eg.Recipe(
            kinetic={"r": eg.gaussian()},
            diffusion=lambda z: {"r": 1.0},
            curl=lambda z: {("theta", "r"): -root},
        )
        return eg.from_recipe(recipe, step, **options)

    if rows > 400:
        yield run("tiny batches", sghmc(0.2, batch_size=16, control_variate=True), 8)
    if rows > 10_000:
        yield run("uniform batches", sghmc(0.2, batch_size=512, control_variate=True), 8)
        return
    sound = sghmc(0.1)
    yield run("small steps", sound, 25)
    for step in (0.7, 1.0):
        yield run("large steps", replace(sound, step_size=step), 4)
    yield run("large steps", sghmc(1.5, integrator="splitting"), 2)
    for temperature in (0.4, 2.0):
        yield run("wrong temperature", replace(sound, temperature=temperature), 25)

    def speed(z):
        return jnp.exp(0.6 * jnp.clip((z["theta"][0] - mean[0]) / flat[:, 0].std(), -2.5, 2.5))

    naive = replace(
        sound.recipe, curl=lambda z: {("theta", "r"): -speed(z) * root}, correction=lambda z: {}
    )
    yield run("missing Γ", eg.from_recipe(naive, 0.05), 50)


def grade(name, size, errors_of, kind, draws, verdict):
    errors = pd.Series({"mean": np.inf, "sd": np.inf})
    if jax.tree.leaves(draws)[0].shape[1] > 1:
        errors = errors_of(draws)[errors.index]
    usual = ("R-hat", "effective draws", "finite", "frozen", "too few")
    row = {"posterior": name, "size": size, "kind": kind, **errors, "flagged": not verdict.ok}
    row["by R-hat or ESS"] = any(word in " ".join(verdict.reasons) for word in usual)
    print(*row.values(), *(reason[:70] for reason in verdict.reasons), file=sys.stderr)
    return row


def calibrate_hard(name):
    problem = hard.problems()[name]
    graded, built = partial(grade, name, "hard", problem.errors, "no settings"), problem.build()
    found = (eg.sample(*built, seed=seed, progress=False) for seed in range(SEEDS["hard"]))
    return [graded(fit.draws, fit.verdict) for fit in found]


def calibrate(folder, name):
    logging.getLogger("ergodica").setLevel(logging.ERROR)
    if name in hard.problems():
        return calibrate_hard(name)
    source, size = (tall, "tall") if name in tall.POSTERIORS else (posteriordb, "small")
    if source is tall:
        posterior, truth = tall.POSTERIORS[name](folder), tall.reference(folder, name)["parameters"]
    else:
        posterior, truth = posteriordb.load(folder, name)
    model, data = posterior.model, posterior.data

    def errors_of(draws):
        return tall.errors(source.named_draws(posterior, draws), truth).abs().fillna(np.inf).max()

    graded = partial(grade, name, size, errors_of)
    with jax.enable_x64(getattr(posterior, "needs_float64", False)):
        found = [eg.sample(model, data, seed=seed, progress=False) for seed in range(SEEDS[size])]
        runs = [graded("no settings", f.draws, f.verdict) for f in found]
        theta = model._space.unconstrain(found[0].draws, leading=2).astype(jnp.result_type(float))
        rows = 1 if data is None else len(jax.tree.leaves(data)[0])
        runs += [graded(*run) for run in planted(model, data, theta, np.random.default_rng(0))]
        return runs + [graded(*run) for run in hand_tuned(model, data, theta, rows)]


def flagged(runs, by):
    counts = {
        "runs": ("flagged", "size"),
        "verdict": ("flagged", "sum"),
        "R-hat or ESS": ("by R-hat or ESS", "sum"),
    }
    return runs.groupby(by, observed=True).agg(**counts).reset_index()


def report(runs):
    error = runs[["mean", "sd"]].max(axis=1)
    runs["true error"] = pd.cut(error, [-1, *GRADES.values()], labels=list(GRADES))
    mistaken = (error > 0.3) & ~runs["flagged"] | (error <= 0.1) & runs["flagged"]
    print(f"Wrong verdicts\n{runs[mistaken].to_string()}\n")
    manual.write("verdicts", flagged(runs, "true error"))
    manual.write("faults", flagged(runs[error > 0.3].rename(columns={"kind": "fault"}), "fault"))
    small = runs[(runs["kind"] == "no settings") & (runs["size"] == "small")]
    small = small.rename(columns={"mean": "mean's error", "sd": "sd's error"})
    rows = [
        {"posterior": name} | fits.cells(own.to_dict("records"), "mean's error", "sd's error")
        for name, own in small.assign(ok=~small["flagged"]).groupby("posterior")
    ]
    manual.write("posteriordb", rows)


def main():
    names = [*tall.POSTERIORS, *posteriordb.POSTERIORS, *hard.problems()]
    options, spawn = arguments.parse(__doc__, names), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(all_cores(), spawn, max_tasks_per_child=1) as pool:
        results = pool.map(partial(calibrate, options.data), options.names)
        report(pd.DataFrame(run for result in results for run in result))


if __name__ == "__main__":
    main()
