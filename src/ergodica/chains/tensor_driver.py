"""The plain loop that moves a network's weights as PyTorch's tensors, on their own device."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from ergodica.backend import trees
from ergodica.backend.arrays import Array, on_host
from ergodica.backend.random import Key
from ergodica.chains.pool import Pool
from ergodica.chains.setup import Draws, Setup, Walkers
from ergodica.geometry.transforms import Transform
from ergodica.posterior.networks import TensorPosterior
from ergodica.posterior.oracle import Oracle, ValueAndGradient
from ergodica.posterior.protocol import Posterior
from ergodica.samplers.base import Info, Sampler, State
from ergodica.target.table import Rows

UPLOAD_BYTES = 2**21  # of batches, which are sent to the device together


@dataclass(frozen=True)
class BatchOracle(Oracle):
    """The gradient on one batch, which is all that an eager sampler asks for."""

    posterior: TensorPosterior
    transform: Transform
    prior_weight: float
    rows: Rows

    def gradient(self, key: Key, position: Array, pick: int = 0) -> Array:
        theta = self.transform.theta(position)
        gradient = self.posterior.batch_gradient(theta, self.rows, self.prior_weight)
        return self.transform.pull_back(position, gradient)

    def exact(self, start: Array) -> tuple[ValueAndGradient, Array]:
        raise TypeError("Exact samplers run in the compiled loop.")

    def batch_noise(self, position: Array) -> Array:
        raise TypeError("Only the compiled loop has each row's own gradient.")


class TensorDriver:
    """The walkers move in turn. Nothing returns to the host between the steps of one call."""

    def __init__(self, posterior: Posterior, setup: Setup, seed: int, walkers: int) -> None:
        assert isinstance(posterior, TensorPosterior)
        self._posterior, self._setup, self._seed = posterior, setup, seed
        self._transform = posterior.tensors(setup.transform.astype(posterior.dtype))
        self._pool, self._stretch = Pool(posterior, setup, seed, walkers), -1
        if setup.batches is None:
            rows = posterior.table.size
            self._all_rows = posterior.tensors(posterior.table.take(np.arange(rows), np.ones(rows)))

    def start(self, position: np.ndarray, step: int) -> Walkers:
        position = position.astype(self._posterior.dtype)
        auxiliary = self._setup.sampler.start_auxiliaries(None, position)
        return Walkers.before_any_step(position, auxiliary)

    def advance(
        self, sampler: Sampler, walkers: Walkers, first: int, last: int, due: np.ndarray
    ) -> tuple[Walkers, Draws, int]:
        """Up to the first draw. A failure is noticed at the end, and dated to the last step."""
        posterior, pool, batches = self._posterior, self._pool, self._setup.batches
        if (stretch := first // pool.steps) != self._stretch:
            self._stretch, (self._selection, self._picks) = stretch, pool.draw(stretch)
        last = int(min(last, (stretch + 1) * pool.steps, *due[:1]))
        moved = [
            self._moved(sampler, trees.map(itemgetter(walker), walkers.state), walker, first, last)
            for walker in range(pool.walkers)
        ]
        state, info = trees.map(lambda *each: np.stack(each), *moved)
        info = {name: stat.astype(posterior.dtype) for name, stat in info.items()}
        finite = np.isfinite(state.position).all(1, keepdims=True)
        largest = abs(walkers.state.position).argmax(1)
        failure = np.column_stack([np.full(pool.walkers, last - 1), largest]).astype(np.int32)
        theta = self._setup.transform.theta(state.position).astype(posterior.dtype)
        draws = trees.map(lambda x: x[:, None], Draws(theta, info)).at(slice(int(last in due[:1])))
        share = batches.size / posterior.table.size if batches else 1
        posterior.passes += (last - first) * pool.walkers * share
        return Walkers(state, np.where(finite, walkers.failure, failure), info), draws, last

    def _moved(
        self, sampler: Sampler, state: State, walker: int, first: int, last: int
    ) -> tuple[State, Info]:
        posterior, weight = self._posterior, self._setup.prior_weight
        state = posterior.tensors(state)._replace(steps=state.steps)
        for number, rows in enumerate(self._batches(walker, first, last), first):
            seed = np.random.SeedSequence([self._seed, 0, walker, number]).generate_state(1, "u8")
            oracle = BatchOracle(posterior, self._transform, weight, rows)
            state, info = sampler.advance(posterior.generator(int(seed[0])), state, oracle)
        return trees.map(on_host, (state, info))

    def _batches(self, walker: int, first: int, last: int) -> Iterator[Rows]:
        if self._selection is None:
            yield from itertools.repeat(self._all_rows, last - first)
            return
        (index, weights), table = self._selection, self._posterior.table
        picks = self._picks[np.arange(first, last) % self._pool.steps, walker, 0]
        together = max(1, UPLOAD_BYTES // (index.shape[1] * table.row_bytes))
        for some in np.split(picks, range(together, len(picks), together)):
            batches = self._posterior.tensors(table.take(index[some], weights[some]))
            leaves, structure = trees.flatten(batches)
            yield from map(structure.unflatten, zip(*leaves, strict=True))
