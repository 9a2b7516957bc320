"""The one compiled loop, which runs any sampler for a stretch of steps."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ergodica.backend.compiling import compiled
from ergodica.posterior.oracle import Oracle
from ergodica.samplers.base import Info, Sampler, State
from ergodica.target.model import Target

NEVER = 2**31 - 1


class Walkers(NamedTuple):
    """All chains between two steps. Every array's first axis is the chain."""

    state: State
    failure: Array
    """The step at which the position stopped being finite, or NEVER, and in which coordinate."""
    info: Info
    """The last step's info, with flags and `passes` gathered since the last draw."""


@compiled
def start_walkers(
    target: Target, sampler: Sampler, oracle: Oracle, seeds: Array, at: Array
) -> Walkers:
    def start(words: Array, position: Array) -> Walkers:
        key = _key(words, jnp.int32(-1))
        state = sampler.init(key, position)
        picks = jnp.zeros(sampler.batches_per_step, jnp.int32)
        _, info = jax.eval_shape(_advance, sampler, key, state, replace(oracle, picks=picks))
        return Walkers(state, jnp.array([NEVER, 0], jnp.int32), jax.tree.map(jnp.zeros_like, info))

    return jax.vmap(start)(seeds, at)


@compiled
def run_walkers(
    target: Target,
    sampler: Sampler,
    oracle: Oracle,
    picks: Array,
    seeds: Array,
    walkers: Walkers,
    first: Array,
    draws_at: Array,
    last: Array,
) -> tuple[Walkers, tuple[Array, Info]]:
    """Take steps `first` to `last` − 1, and record theta after each count in `draws_at`.

    A step's randomness depends only on the chain's two words of `seeds` and the step's number, so a
    run does not depend on how it is cut into calls.

    Args:
        picks: the batches of `oracle.pool` for each step, cyclically: (step, pick) if the chains
            share them, which turns their gradients into one matrix product, or (step, chain, pick).
        draws_at: increasing, and filled up with NEVER, for which the record means nothing.
    """

    def step(number: Array, walkers: Walkers) -> Walkers:
        def move(words: Array, walker: Walkers, picked: Array) -> Walkers:
            moved = moved_once(sampler, replace(oracle, picks=picked), words, number, walker)
            finite = jnp.isfinite(moved.state.position)
            largest = jnp.where(finite, -1, abs(walker.state.position)).argmax()
            here = jnp.stack([number, largest.astype(number.dtype)])
            failure = jnp.where(finite.all() | (walker.failure[0] < NEVER), walker.failure, here)
            return moved._replace(failure=failure)

        by_chain = 0 if picks.ndim == 3 else None
        return jax.vmap(move, (0, 0, by_chain))(seeds, walkers, picks_at(picks, number))

    def stretch(carry: tuple[Array, Walkers], draw_at: Array) -> tuple[tuple, tuple]:
        begin, walkers = carry
        end = jnp.minimum(draw_at, last)
        walkers = jax.lax.fori_loop(begin, end, step, walkers)
        return (end, cleared(walkers, draw_at <= last)), (walkers.state.position, walkers.info)

    (_, walkers), (positions, infos) = jax.lax.scan(stretch, (first, walkers), draws_at)
    return walkers, (jax.vmap(jax.vmap(oracle.theta))(positions), infos)


def picks_at(picks: Array, number: Array) -> Array:
    index = jax.lax.rem(number, jnp.int32(len(picks)))
    return jax.lax.dynamic_index_in_dim(picks, index, keepdims=False, allow_negative_indices=False)


def moved_once(
    sampler: Sampler, oracle: Oracle, words: Array, number: Array, walker: Walkers
) -> Walkers:
    state, info = _advance(sampler, _key(words, number), walker.state, oracle)
    gathered = {name: walker.info[name] + info[name] for name in _gathered(info)}
    return Walkers(state, walker.failure, info | gathered)


@partial(jax.jit, inline=True)  # so that starting and running share one trace
def _advance(sampler: Sampler, key: Array, state: State, oracle: Oracle) -> tuple[State, Info]:
    return sampler.advance(key, state, oracle)


def cleared(walkers: Walkers, drawn: Array) -> Walkers:
    """With what was gathered for a draw back at zero, if that draw has been taken."""
    info = walkers.info
    zeroed = {
        name: jnp.where(drawn, jnp.zeros_like(info[name]), info[name]) for name in _gathered(info)
    }
    return walkers._replace(info=info | zeroed)


def _key(words: Array, number: Array) -> Array:
    """Threefry gives an independent stream for every key, so counting costs less than hashing."""
    counted = words + jnp.array([0, 1], jnp.uint32) * number.astype(jnp.uint32)
    return jax.random.wrap_key_data(counted, impl="threefry2x32")


def _gathered(info: Info) -> list[str]:
    """What must not be lost when steps are thinned away."""
    return [name for name, value in info.items() if name == "passes" or value.dtype == bool]
