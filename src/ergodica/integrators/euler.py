"""Euler-Maruyama steps, which suit any recipe."""

from functools import partial

from ergodica.backend import random
from ergodica.backend.random import Key
from ergodica.integrators.step import Step
from ergodica.recipe.recipe import Entry, Variables


def euler(key: Key, step: Step, z: Variables) -> Variables:
    """Every variable moves from the old state, as the papers print it."""
    key, z = step.redrawn(key, z, lead=0.5)
    return _in_stages(key, step, z, [list(z)])


def symplectic(key: Key, step: Step, z: Variables) -> Variables:
    """The auxiliaries move one by one, then theta, each from the newest state."""
    key, z = step.redrawn(key, z, lead=-0.5)
    return _in_stages(key, step, z, [[name] for name in [*step.recipe.auxiliaries, "theta"]])


def _in_stages(key: Key, step: Step, z: Variables, stages: list[list[str]]) -> Variables:
    noisy = list(step.noise_rates(z))
    keys = dict(zip(noisy, random.split(key, len(noisy)), strict=True))
    for names in stages:
        drift = step.drift(z, partial(_moves, names))
        rates = step.noise_rates(z)
        moved = {name: z[name] + step.size * drift[name] for name in names}
        for name in filter(rates.__contains__, names):
            normal = step.normal(keys[name], z[name].shape, z[name].dtype)
            moved[name] += step.noise(normal, step.size * rates[name])
        z = z | moved
    return z


def _moves(names: list[str], entry: Entry) -> bool:
    return entry.row in names
