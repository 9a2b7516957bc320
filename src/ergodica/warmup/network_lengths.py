"""How large a network's batches are, and how many steps each stage of its run takes."""

from dataclasses import dataclass

import numpy as np

from ergodica.errors import SettingError
from ergodica.posterior.networks import TensorPosterior
from ergodica.target.layers import Layers
from ergodica.warmup.strategy import Request, Stage

SMALLEST_BATCH, LARGEST_BATCH = 100, 1000
EPOCH_STEPS, TRAINING_EPOCH_STEPS = 250, 500  # small batches train better, but add noise to draws
CHEAP = 4e9  # multiplications that a cycle or a pilot may take, however many epochs that is
EAGER_STEP = 8_000_000  # multiplications that take as long as Python does over a step on tensors
TOO_LONG = 1e13  # multiplications: a quarter of an hour or so on one core
SHORTEST_CYCLE, CHEAP_CYCLE, LONGEST_CYCLE = 100, 2000, 4000
FULL_CYCLES = 100  # more draws than this share the same number of steps
TRAINING_EPOCHS, FINE_TUNING_EPOCHS, WARM_START_CYCLES = 30, 10, 4
CHEAP_PILOT_CYCLES, FEWEST_PILOTS = 6, 2


@dataclass(frozen=True)
class Lengths:
    request: Request
    layers: Layers

    @property
    def batch_size(self) -> int:
        return self._batch_size(EPOCH_STEPS)

    @property
    def training_batch_size(self) -> int:
        return self._batch_size(TRAINING_EPOCH_STEPS)

    @property
    def cycle(self) -> int:
        """Half an epoch, or more if that is cheap."""
        least = np.clip(CHEAP / self._step_work, SHORTEST_CYCLE, CHEAP_CYCLE)
        return int(np.clip(self._rows / self.batch_size / 2, least, LONGEST_CYCLE))

    @property
    def thin(self) -> int:
        """The steps from one kept draw to the next."""
        shared = self.cycle * FULL_CYCLES // self.request.draws
        return self.request.thin or int(np.clip(shared, SHORTEST_CYCLE // 2, self.cycle))

    def warm_start(self, first: int, is_trained: bool) -> int:
        """From step `first`, which is 0 unless an earlier one failed."""
        if self.request.warmup is not None:
            return self._half_of_the_rest(first)
        steps = (FINE_TUNING_EPOCHS if is_trained else TRAINING_EPOCHS) * self._rows
        bounds = WARM_START_CYCLES * self.cycle, WARM_START_CYCLES * LONGEST_CYCLE
        return int(np.clip(steps / self.training_batch_size, *bounds))

    def pilot(self, stage: Stage) -> int:
        """Each is twice the one before, or two share what is left of a given `warmup`."""
        if self.request.warmup is None:
            cheap = min(int(CHEAP / self._step_work) // self.cycle, CHEAP_PILOT_CYCLES)
            return self.cycle * max(cheap, 2 ** (stage.pilots - 1))
        if stage.pilots < FEWEST_PILOTS:
            return self._half_of_the_rest(stage.first)
        return max(0, self.request.warmup - stage.first)

    def check(self) -> None:
        """The default number of draws suits a regression, and on a large network takes hours."""
        request = self.request
        steps = request.chains * request.draws * self.thin
        is_meant = request.thin or not request.tunes or request.draws <= FULL_CYCLES
        if not is_meant and steps * self._step_work > TOO_LONG:
            raise SettingError(
                f"{request.chains} chains of {request.draws:,} draws would take {steps:,} steps of "
                "this network, for draws that are nearly copies. Ask for chains=5, draws=8, or "
                f"give thin={self.thin} to run it as it is."
            )

    def _batch_size(self, epoch_steps: int) -> int:
        rows, sampler = self._rows, self.request.sampler
        usual = int(np.clip(rows // epoch_steps, SMALLEST_BATCH, LARGEST_BATCH))
        return (sampler and sampler.batch_size) or min(usual, rows)

    def _half_of_the_rest(self, first: int) -> int:
        left = max(0, (self.request.warmup or 0) - first)
        return left // 2 or left

    @property
    def _rows(self) -> int:
        return self.request.posterior.table.size

    @property
    def _step_work(self) -> int:
        """In multiplications. Moving a weight costs about as much as using it on 100 rows."""
        posterior = self.request.posterior
        least = EAGER_STEP if isinstance(posterior, TensorPosterior) else 0
        return max(self.batch_size * self.layers.multiplications, 100 * posterior.dimension, least)
