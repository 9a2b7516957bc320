"""The plain loop that drives the default samplers on a CPU. It compiles nothing of its own."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ergodica.backend.arrays import select
from ergodica.chains.pool import Pool
from ergodica.chains.setup import NEVER, Draws, Setup, Walkers, accumulating
from ergodica.geometry.transforms import Transform
from ergodica.posterior.oracle import Oracle, ValueAndGradient
from ergodica.posterior.protocol import Posterior, Subset
from ergodica.samplers.base import Info, Sampler
from ergodica.target.model import gradient_error


class Evaluation(NamedTuple):
    position: np.ndarray
    value: np.ndarray
    gradient: np.ndarray


@dataclass(frozen=True)
class PosteriorOracle(Oracle):
    """The oracle of all the walkers at once, on a batch with its control variate or on all rows."""

    posterior: Posterior
    transform: Transform
    batch: Subset | None = None
    offset: np.ndarray | float = 0.0
    _ends: list[Evaluation] = field(default_factory=list, init=False)
    """The latest path's first and last points. Each walker starts its next at one of them."""

    def gradient(self, key: np.random.Generator, position: np.ndarray, pick: int = 0) -> np.ndarray:
        target, theta = self.posterior.target, self.transform.theta(position)
        gradient = (self.posterior.gradients(theta, self.batch) + self.offset).astype(theta.dtype)
        if target.gradient_noise is not None:
            gradient += gradient_error(target, key, gradient)
        return self.transform.pull_back(position, gradient)

    def exact(self, start: np.ndarray) -> tuple[ValueAndGradient, float]:
        """The log density and its gradient, with a baseline of 0 since values are in float64."""

        earlier, self._ends[:] = self._ends[:], []

        def value_and_gradient(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            known = None if self._ends else _among(earlier, position)
            point = known or self._evaluated(position)
            self._ends[1:] = [point]
            return point.value, point.gradient

        return value_and_gradient, 0.0

    def _evaluated(self, position: np.ndarray) -> Evaluation:
        value, gradient = self.posterior.evaluate(self.transform.theta(position))
        gradient = self.transform.pull_back(position, gradient.astype(position.dtype))
        return Evaluation(position, value, gradient)

    def batch_noise(self, position: np.ndarray) -> np.ndarray:
        raise TypeError("Only the compiled loop has each row's own gradient.")


class NumpyDriver:
    """Drives HMC, or a recipe with constant blocks, with walkers that share each batch."""

    def __init__(self, posterior: Posterior, setup: Setup, seed: int, walkers: int) -> None:
        self._sampler, self._seed, self._dtype = setup.sampler, seed, posterior.dtype
        transform = setup.transform.astype(posterior.dtype)
        self._all_rows = PosteriorOracle(posterior, transform)
        self._pool, self._stretch = Pool(posterior, setup, seed, walkers), -1

    def start(self, position: np.ndarray, step: int) -> Walkers:
        position = position.astype(self._dtype)
        auxiliary = self._sampler.start_auxiliaries(self._generator(NEVER), position)
        return Walkers.before_any_step(position, auxiliary)

    @np.errstate(all="ignore")
    def advance(
        self, sampler: Sampler, walkers: Walkers, first: int, last: int, due: np.ndarray
    ) -> tuple[Walkers, Draws, int]:
        (state, failure, info), thetas, infos = walkers, list[np.ndarray](), list[Info]()
        count, state = len(failure), state._replace(steps=state.steps[0])
        for number in range(first, last):
            before, oracle = state.position, self._oracle(number)
            state, new = sampler.advance(self._generator(number), state, oracle)
            info = new | {name: new[name] + info[name] for name in accumulating(info)}
            if not (finite := np.isfinite(state.position)).all():
                largest = np.where(finite, -1, abs(before)).argmax(1)
                here = np.column_stack([np.full(count, number), largest]).astype(np.int32)
                failure = np.where(finite.all(1, keepdims=True), failure, here)
                break
            if len(thetas) < len(due) and due[len(thetas)] == number + 1:
                thetas.append(oracle.transform.theta(state.position))
                infos.append(info)
                info = info | {name: np.zeros_like(info[name]) for name in accumulating(info)}
        info = {name: self._by_walker(value, count) for name, value in info.items()}
        draws = Draws(
            _stacked(thetas, state.position),
            {name: _stacked([each[name] for each in infos], like) for name, like in info.items()},
        )
        state = state._replace(steps=np.full(count, state.steps))
        return Walkers(state, failure, info), draws, number + 1

    def _oracle(self, step: int) -> PosteriorOracle:
        if self._pool.setup.batches is None:
            return self._all_rows
        stretch, place = divmod(step, self._pool.steps)
        if stretch != self._stretch:
            selection, self._picks = self._pool.draw(stretch)
            assert selection is not None
            batches = self._pool.with_offsets(self._pool.posterior.table.take(*selection))
            self._oracles = [replace(self._all_rows, batch=b, offset=c) for b, c in batches]
            self._stretch = stretch
        return self._oracles[self._picks[place, 0]]

    def _generator(self, step: int) -> np.random.Generator:
        return np.random.Generator(np.random.SFC64([self._seed, 0, step]))

    def _by_walker(self, value: np.ndarray, count: int) -> np.ndarray:
        return np.full(count, value, self._dtype if value.dtype.kind == "f" else value.dtype)


def _among(ends: list[Evaluation], position: np.ndarray) -> Evaluation | None:
    """The known evaluation at `position`, if each walker is at the first or last of `ends`."""
    if not ends:
        return None
    found = select((ends[-1].position == position).all(-1), ends[-1], ends[0])
    return found if np.array_equal(found.position, position) else None


def _stacked(draws: list[np.ndarray], like: np.ndarray) -> np.ndarray:
    stacked = np.empty((len(like), len(draws), *like.shape[1:]), like.dtype)
    for number, draw in enumerate(draws):
        stacked[:, number] = draw
    return stacked
