"""The local step: how often a batch's documents use each word under each topic.

Topics and counts have axes (word, topic). Each function also returns the batch's log likelihood
at the documents' fitted weights.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ergodica.topics.blocks import DocumentBatch

EM_SWEEPS = 6
GIBBS_SWEEPS = 10
VECTOR = 8  # padded to whole vector registers, 50 topics take a third less time
_TRUSTED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def smoothed_em(
    key: Array, topics: Array, batch: DocumentBatch, prior: ArrayLike
) -> tuple[Array, Array]:
    """Expected counts at one estimate of each document's weights. Quick, and biased.

        mixₖ ← prior + Σⱼ mixₖ·βₖ[wordⱼ] / Σₗ mixₗ·βₗ[wordⱼ]

    All sweeps but the first and last go 1.75 times as far in log mix: six do the work of ten.
    """
    size = topics.shape[1]
    topics = jnp.pad(topics, ((0, 0), (0, -size % VECTOR)))

    def add_block(total: Array, block: DocumentBatch) -> tuple[Array, Array]:
        words, counts, owners = map(jnp.asarray, block)
        rows = topics.at[words].get(**_TRUSTED)

        def probabilities(mix: Array) -> Array:
            return jnp.einsum("rsk,rk->rs", rows, mix)

        def sweep(done: Array, mix: Array) -> Array:
            pull = jnp.einsum("rs,rsk->rk", counts / probabilities(mix[owners]), rows)
            new = prior + mix * jax.ops.segment_sum(pull, owners, len(owners))
            root = jnp.sqrt(new / mix)
            return jnp.where((done > 0) & (done < EM_SWEEPS - 1), new * root * jnp.sqrt(root), new)

        mix = jax.lax.fori_loop(0, EM_SWEEPS, sweep, jnp.ones_like(rows[:, 0]))[owners]
        mix /= mix[:, :size].sum(1, keepdims=True)
        fitted = probabilities(mix)
        pulls = (counts / fitted)[:, :, None] * mix[:, None, :]
        total = total.at[words.ravel()].add(pulls.reshape(words.size, -1), **_TRUSTED)
        return total, jnp.vdot(counts, jnp.log(fitted))

    total, log_likelihoods = jax.lax.scan(add_block, jnp.zeros_like(topics), batch)
    return (topics * total)[:, :size], log_likelihoods.sum()


def gibbs(key: Array, topics: Array, batch: DocumentBatch, prior: ArrayLike) -> tuple[Array, Array]:
    """Mean counts over the later half of some Gibbs sweeps, with the weights integrated out.

        P(zⱼ = k) ∝ (prior + the document's other tokens in k)·βₖ[wordⱼ]

    Blocks hold a token a row. They are swept side by side, each one token after another.
    """
    words, real, owners = (jnp.reshape(x, jnp.shape(batch.owners)).T for x in batch)
    size, lanes = topics.shape[1], jnp.arange(words.shape[1])[None, :]
    opens = jnp.diff(owners, axis=0, prepend=-1) > 0
    rows, one_hot = topics[words], partial(jax.nn.one_hot, num_classes=size, dtype=topics.dtype)

    def tally(assigned: Array) -> Array:
        """The counts by topic of each token's document. Topic `size` stands for none."""
        return jnp.zeros_like(rows).at[owners, lanes, assigned].add(1, mode="drop")[owners, lanes]

    def reassign(counts: Array, token: tuple[Array, ...]) -> tuple[Array, Array]:
        row, is_real, is_first, fresh, old, uniform = token
        counts = jnp.where(is_first[:, None], fresh, counts) - one_hot(old)
        below = jax.lax.associative_scan(jnp.add, (prior + counts) * row, axis=1)
        new = (below[:, :-1] < uniform[:, None] * below[:, -1:]).sum(1, dtype=old.dtype)
        new = jnp.where(is_real > 0, new, size)
        return counts + one_hot(new), new

    def sweep(assigned: Array, uniforms: Array) -> tuple[Array, Array]:
        tokens = rows, real, opens, tally(assigned), assigned, uniforms
        assigned = jax.lax.scan(reassign, jnp.zeros_like(rows[0]), tokens)[1]
        return assigned, assigned

    uniforms = jax.random.uniform(key, (GIBBS_SWEEPS, *words.shape), topics.dtype)
    last, history = jax.lax.scan(sweep, jnp.full_like(words, size), uniforms)
    kept = history[GIBBS_SWEEPS // 2 :]
    total = jnp.zeros_like(topics).at[words[None], kept].add(1 / len(kept), mode="drop")
    mix = prior + tally(last)
    return total, jnp.vdot(real, jnp.log((mix * rows).sum(2) / mix.sum(2)))
