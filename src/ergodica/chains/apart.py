"""A network's chains on a CPU: each alone on a core, with its weights in that core's cache."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ergodica.chains.loop import Walkers, cleared, moved_once
from ergodica.gradients.oracle import Oracle
from ergodica.samplers.base import Info, Sampler
from ergodica.target.compiled import compiled
from ergodica.target.model import Target


def run_apart(
    target: Target,
    sampler: Sampler,
    oracle: Oracle,
    picks: Array,
    seeds: np.ndarray,
    walkers: Walkers,
    first: Array,
    draws_at: np.ndarray,
    last: Array,
    *,
    threads: bool,
) -> tuple[Walkers, tuple[np.ndarray, Info]]:
    """As `run_walkers`, for one draw at most. Without `threads`, the first call compiles once."""
    walkers, table = jax.device_get((walkers, picks))
    wide = jnp.result_type(float) == jnp.float64

    def run(chain: int) -> Any:
        walker = jax.tree.map(lambda array: array[chain], walkers)
        own = table[:, chain] if table.ndim == 3 else table
        with jax.enable_x64(wide):  # which is a setting of the thread
            arguments = (oracle, own, seeds[chain], walker, first, draws_at[0], last)
            return jax.device_get(_run(target, sampler, *arguments))

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        results = list((pool.map if threads else map)(run, range(len(seeds))))
    walkers, record = jax.tree.map(lambda *chains: np.stack(chains), *results)
    return walkers, jax.tree.map(lambda array: array[None], record)


# With the widest vectors that the processor has, which make noise half as fast again.
@partial(compiled, xla_cpu_prefer_vector_width=512)
def _run(
    target: Target,
    sampler: Sampler,
    oracle: Oracle,
    picks: Array,
    words: Array,
    walker: Walkers,
    first: Array,
    draw_at: Array,
    last: Array,
) -> tuple[Walkers, tuple[Array, Info]]:
    """One chain stops where it fails, so the weight at fault need not be sought at every step."""

    def is_sound(walker: Walkers) -> Array:
        return jnp.isfinite(walker.state.position.sum())

    def step(carry: tuple[Array, Walkers]) -> tuple[Array, Walkers]:
        number, walker = carry
        picked = replace(oracle, picks=picks[number % len(picks)])
        return number + 1, moved_once(sampler, picked, words, number, walker)

    number, walker = jax.lax.while_loop(
        lambda carry: (carry[0] < last) & is_sound(carry[1]), step, (first, walker)
    )
    position = walker.state.position
    worst = jax.lax.cond(
        is_sound(walker), lambda: 0 * number, lambda: abs(position).argmax().astype(number.dtype)
    )
    failure = jnp.where(is_sound(walker), walker.failure, jnp.stack([number - 1, worst]))
    walker = walker._replace(failure=failure)
    return cleared(walker, draw_at <= last), (oracle.theta(position), walker.info)
