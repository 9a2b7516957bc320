"""The compiled loops, which run any sampler for a stretch of steps."""

from dataclasses import replace
from functools import partial

from ergodica.backend.compiling import compiled
from ergodica.backend.lazy import Array, jax, jnp
from ergodica.chains.compiled_oracle import CompiledOracle
from ergodica.chains.setup import NEVER, Walkers, accumulating
from ergodica.samplers.base import Info, Sampler, State
from ergodica.target.model import Target


@compiled
def start_walkers(
    target: Target, sampler: Sampler, oracle: CompiledOracle, seeds: Array, at: Array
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
    oracle: CompiledOracle,
    picks: Array,
    seeds: Array,
    walkers: Walkers,
    first: Array,
    draws_at: Array,
    last: Array,
) -> tuple[Walkers, tuple[Array, Info]]:
    """Take steps `first` to `last` − 1, and record theta after each count in `draws_at`.

    Args:
        picks: the oracle's batches for each step, cyclically: (step, pick) if the walkers share
            them, which turns their gradients into one matrix product, or (step, walker, pick).
        seeds: two words for each walker.
        draws_at: increasing, and filled up with NEVER, for which the record means nothing.
    """

    def step(number: Array, walkers: Walkers) -> Walkers:
        def move(words: Array, walker: Walkers, picked: Array) -> Walkers:
            moved = _moved_once(sampler, replace(oracle, picks=picked), words, number, walker)
            finite = jnp.isfinite(moved.state.position)
            largest = jnp.where(finite, -1, abs(walker.state.position)).argmax()
            here = jnp.stack([number, largest.astype(number.dtype)])
            failure = jnp.where(finite.all() | (walker.failure[0] < NEVER), walker.failure, here)
            return moved._replace(failure=failure)

        by_walker = 0 if picks.ndim == 3 else None
        return jax.vmap(move, (0, 0, by_walker))(seeds, walkers, _picks_at(picks, number))

    def stretch(carry: tuple[Array, Walkers], draw_at: Array) -> tuple[tuple, tuple]:
        begin, walkers = carry
        end = jnp.minimum(draw_at, last)
        walkers = jax.lax.fori_loop(begin, end, step, walkers)
        return (end, _cleared(walkers, draw_at <= last)), (walkers.state.position, walkers.info)

    (_, walkers), (positions, infos) = jax.lax.scan(stretch, (first, walkers), draws_at)
    return walkers, (jax.vmap(jax.vmap(oracle.transform.theta))(positions), infos)


# With the widest vectors that the processor has, which make noise half as fast again.
@partial(compiled, xla_cpu_prefer_vector_width=512)
def run_one_walker(
    target: Target,
    sampler: Sampler,
    oracle: CompiledOracle,
    picks: Array,
    seeds: Array,
    walkers: Walkers,
    first: Array,
    draws_at: Array,
    last: Array,
) -> tuple[Walkers, tuple[Array, Info]]:
    """`run_walkers` for one walker and one draw: a network, whose weights then stay in cache.

    It stops where it fails, so the weight at fault need not be sought at every step.
    """
    words, walker = jax.tree.map(lambda x: x[0], (seeds, walkers))
    picks = picks[:, 0] if picks.ndim == 3 else picks

    def is_sound(walker: Walkers) -> Array:
        return jnp.isfinite(walker.state.position.sum())

    def step(carry: tuple[Array, Walkers]) -> tuple[Array, Walkers]:
        number, walker = carry
        picked = replace(oracle, picks=_picks_at(picks, number))
        return number + 1, _moved_once(sampler, picked, words, number, walker)

    number, walker = jax.lax.while_loop(
        lambda carry: (carry[0] < last) & is_sound(carry[1]), step, (first, walker)
    )
    position = walker.state.position
    worst = jax.lax.cond(
        is_sound(walker), lambda: 0 * number, lambda: abs(position).argmax().astype(number.dtype)
    )
    failure = jnp.where(is_sound(walker), walker.failure, jnp.stack([number - 1, worst]))
    record = jax.tree.map(lambda x: x[None], (oracle.transform.theta(position), walker.info))
    walker = _cleared(walker._replace(failure=failure), draws_at[0] <= last)
    return jax.tree.map(lambda x: x[None], (walker, record))


def _picks_at(picks: Array, number: Array) -> Array:
    index = jax.lax.rem(number, jnp.int32(len(picks)))
    return jax.lax.dynamic_index_in_dim(picks, index, keepdims=False, allow_negative_indices=False)


def _moved_once(
    sampler: Sampler, oracle: CompiledOracle, words: Array, number: Array, walker: Walkers
) -> Walkers:
    state, info = _advance(sampler, _key(words, number), walker.state, oracle)
    accumulated = {name: walker.info[name] + info[name] for name in accumulating(info)}
    return Walkers(state, walker.failure, info | accumulated)


def _advance(
    sampler: Sampler, key: Array, state: State, oracle: CompiledOracle
) -> tuple[State, Info]:
    """`sampler.advance` under `jit`, so that starting and running share one trace."""
    return jax.jit(_step, inline=True)(sampler, key, state, oracle)


def _step(sampler: Sampler, key: Array, state: State, oracle: CompiledOracle) -> tuple[State, Info]:
    return sampler.advance(key, state, oracle)


def _cleared(walkers: Walkers, drawn: Array) -> Walkers:
    """The walkers with their accumulated info set to zero, if a draw has just been taken."""
    info = walkers.info
    zeroed = {
        name: jnp.where(drawn, jnp.zeros_like(info[name]), info[name])
        for name in accumulating(info)
    }
    return walkers._replace(info=info | zeroed)


def _key(words: Array, number: Array) -> Array:
    """A step's key: the seed plus its number. Threefry needs no hash between its keys."""
    counted = words + jnp.array([0, 1], jnp.uint32) * number.astype(jnp.uint32)
    return jax.random.wrap_key_data(counted, impl="threefry2x32")
