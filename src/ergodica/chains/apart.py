"""Chains run apart: a group on each core or device of each process, or a network's singly."""

from dataclasses import replace
from functools import partial
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ergodica.backend.compiling import compiled
from ergodica.backend.processes import peers
from ergodica.chains.loop import Walkers, cleared, moved_once, run_walkers
from ergodica.posterior.oracle import Oracle
from ergodica.samplers.base import Info, Sampler
from ergodica.target.model import Target
from ergodica.target.team import share_of, team

Result: TypeAlias = tuple[Walkers, tuple[np.ndarray, Info]]


def run_apart(
    target: Target,
    sampler: Sampler,
    oracle: Oracle,
    picks: np.ndarray,
    seeds: np.ndarray,
    walkers: Walkers,
    first: np.int32,
    draws_at: np.ndarray,
    last: np.int32,
    **manner: bool,
) -> Result:
    """As `run_walkers`. A network's `draws_at` has one entry."""
    count, own_chains = len(seeds), share_of(len(seeds), peers())
    members = team(max(1, len(own_chains)), large=oracle.layered or oracle.table is not None)
    singly = _runs_singly(oracle)
    size = 1 if singly else max(1, -(-len(own_chains) // len(members)))
    firsts, walkers = own_chains[::size], jax.device_get(walkers)

    def run(group: int) -> Result:
        # The last group is filled up with a repeat, so that all have one shape.
        start = firsts[group]
        chains = start if singly else (start + np.arange(size)).clip(max=own_chains.stop - 1)
        own = picks[:, chains] if picks.ndim == 3 else picks
        arguments = (oracle, own, *jax.tree.map(lambda x: x[chains], (seeds, walkers)), first)
        if not singly:
            result = run_walkers(target, sampler, *arguments, draws_at, last, **manner)
            (moved, record), real = jax.device_get(result), slice(own_chains.stop - start)
            record = jax.tree.map(lambda x: x[:, real], record)
            return jax.tree.map(lambda x: x[real], moved), record
        walker, record = jax.device_get(_run(target, sampler, *arguments, draws_at[0], last))
        return jax.tree.map(lambda x: x[None], (walker, jax.tree.map(lambda x: x[None], record)))

    like, topic = (walkers, (seeds, walkers.info)), f"{count} chains from {first} to {last}"
    moved, records = zip(*peers().listed(topic, members.map(run, len(firsts)), like), strict=True)
    return (
        jax.tree.map(lambda *groups: np.concatenate(groups), *moved),
        jax.tree.map(lambda *groups: np.concatenate(groups, 1), *records),
    )


def _runs_singly(oracle: Oracle) -> bool:
    return oracle.layered and jax.default_backend() == "cpu"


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
    """One chain, whose weights stay in its core's cache.

    It stops where it fails, so the weight at fault need not be sought at every step.
    """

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
