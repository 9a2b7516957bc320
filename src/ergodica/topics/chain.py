"""The compiled loop: a batch's local step, then a step of the sampler."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ergodica.backend.compiling import compiled
from ergodica.samplers.base import State
from ergodica.topics.blocks import Blocks, DocumentBatch
from ergodica.topics.dynamics import Priors, TopicSampler, positive
from ergodica.topics.local import gibbs, smoothed_em

CHUNK = 4
"""The steps in one compiled call."""


class TopicPosterior(NamedTuple):
    """What a step needs, beside its batch, to estimate the posterior's gradient.

    Attributes:
        batches: how many make one pass over the corpus.
        frequencies: how often each word occurs in it, or None for no control variate.
        scales: the sampler's position is theta ÷ scales.
    """

    priors: Priors
    batches: int
    frequencies: ArrayLike | None
    scales: ArrayLike = 1.0


class Segment(NamedTuple):
    """Some steps of a chain: where they ended, their mean counts, and each one's log likelihood."""

    theta: Array
    counts: Array
    log_likelihoods: Array


@dataclass(frozen=True)
class TopicChain:
    """A sampler, with the posterior and the corpus that it runs on."""

    method: TopicSampler
    target: TopicPosterior
    blocks: Blocks
    batches: int
    """How many batches make one pass over the blocks."""

    def on_first(self, batches: int) -> "TopicChain":
        """The chain on only this many batches, a random subsample that stands for the corpus."""
        size = min(self.blocks.size, batches * -(-self.blocks.size // self.batches))
        return replace(self, blocks=replace(self.blocks, size=size), batches=batches)

    def around(self, counts: np.ndarray) -> "TopicChain":
        """The chain with its Gamma rates, and any preconditioner, set from the counts at a mode."""
        priors = self.target.priors
        theta = priors.word + counts
        priors = priors._replace(rates=priors.word * len(theta) / theta.sum(0))
        scales = np.sqrt(theta) if self.method.euclidean else 1.0
        return replace(self, target=self.target._replace(priors=priors, scales=scales))

    def run(
        self, rng: np.random.Generator, theta: np.ndarray, times: np.ndarray, temperature: float
    ) -> Iterator[Segment]:
        """Take a step of each length in `times`, from theta, and yield each `CHUNK` of them."""
        order = self.blocks.epochs(rng, self.batches)
        key = jax.random.key(rng.integers(2**31))
        state = _start(self.method, key, np.asarray(theta / self.target.scales, np.float32))
        for chunk in times.reshape(-1, CHUNK):
            batches = self.blocks.read(np.array(list(islice(order, CHUNK))))
            jax.block_until_ready(state)  # or batches would pile up ahead of the steps
            given = key, state, batches, chunk.astype(np.float32), np.float32(temperature)
            state, segment = _advance(self.method, self.target, *given)
            yield segment


@compiled
def _start(method: TopicSampler, key: Array, theta: Array) -> State:
    return method.sampler.init(key, theta)


@compiled
def _advance(
    method: TopicSampler,
    target: TopicPosterior,
    key: Array,
    state: State,
    batches: DocumentBatch,
    times: Array,
    temperature: Array,
) -> tuple[State, Segment]:
    local_step = gibbs if method.gibbs else smoothed_em

    def step(carry: tuple[State, Array], given: tuple[DocumentBatch, Array]) -> tuple[tuple, Array]:
        (state, total), (batch, time) = carry, given
        local_key, step_key = jax.random.split(jax.random.fold_in(key, state.steps))
        theta = positive(state.position) * target.scales
        topics = theta / theta.sum(0, keepdims=True)
        counts, log_likelihood = local_step(local_key, topics, batch, target.priors.document)
        counts = _for_corpus(counts, theta, target, time)
        gradient = method.gradient(theta, counts, target.priors, temperature) * target.scales
        state = method.step(step_key, state, gradient, time, temperature)
        return (state, total + counts), log_likelihood

    start = state, jnp.zeros_like(state.position)
    (state, total), log_likelihoods = jax.lax.scan(step, start, (batches, times))
    return state, Segment(
        positive(state.position) * target.scales, total / len(times), log_likelihoods
    )


def _for_corpus(counts: Array, theta: Array, target: TopicPosterior, time: Array) -> Array:
    """The whole corpus's counts, estimated from a batch's.

    Most of a batch's error is that it has too much or too little of a word. Each word's true
    frequency is known, so the surplus is taken off again, in the shares that the topics have of
    that word. This control variate is unbiased, but where one batch holds so much of a word that
    the step would overshoot, that word's step is shortened.
    """
    counts *= target.batches
    if target.frequencies is None:
        return counts
    seen, held = counts.sum(1, keepdims=True), theta.sum(1, keepdims=True)
    known = jnp.asarray(target.frequencies)[:, None]
    surplus = seen - known
    counts -= surplus / held * theta
    return theta + (counts - theta) / jnp.maximum(
        1, time * (1 + surplus / jnp.maximum(held, known))
    )
