"""A sampler with a step size runs as published: nothing is added that was not asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ergodica.backend.lazy import jax
from ergodica.chains.chains import Chains
from ergodica.chains.compiled_driver import CompiledDriver
from ergodica.chains.setup import Draws, Setup
from ergodica.diagnostics.checks import judge
from ergodica.diagnostics.verdict import Finding, Sample, Verdict
from ergodica.errors import SettingError
from ergodica.posterior.batches import Uniform
from ergodica.posterior.oracle import Anchor
from ergodica.posterior.rounding import data_needs_float64
from ergodica.samplers.dynamics import Dynamics
from ergodica.warmup.newton import NeedsFloat64, find_mode
from ergodica.warmup.strategy import Plan, Request, Stage, Stored, Strategy

WARMUP = 1000


@dataclass(frozen=True)
class FixedStep(Strategy[None]):
    request: Request

    def first(self, start: np.ndarray) -> Plan:
        return as_published(self.request, self.untuned(""), start, None)

    def repair(self, stage: Stage, chains: Chains, draws: Draws, verdict: Verdict) -> None:
        """Ask for float64 if the data's rounding matters, which the verdict cannot see."""
        if verdict.ok and data_needs_float64(self.request.posterior, last := draws.theta[0, -1]):
            raise NeedsFloat64(last.astype(float))

    def judge(self, stage: Stage, sample: Sample, known: Sequence[Finding]) -> Verdict:
        return judge(self.request.posterior, sample, self.request.temperature, known)

    def untuned(self, name: str) -> Setup:
        assert self.request.sampler is not None
        return Setup(self.request.sampler, CompiledDriver)

    def restored(self, stored: Stored) -> None:
        return None


def as_published(request: Request, setup: Setup, start: np.ndarray, state: object) -> Plan:
    """The only stage of a run with a step size: uniform batches, and each chain at its start."""
    posterior, sampler = request.posterior, setup.sampler
    sampler.init(jax.random.key(0), start.astype(posterior.dtype))  # for its checks
    rows = posterior.table.size
    size = sampler.batch_size or rows
    if isinstance(sampler, Dynamics) and sampler.noise_from_batch and not 1 < size < rows:
        raise SettingError('noise_estimate="batch" needs a batch_size above 1, and below all rows.')
    if size < rows:
        setup = replace(setup, batches=Uniform(rows, size))
    if size < rows and sampler.control_variate:
        request.report("finding the mode", None)
        mode = find_mode(posterior, start, request.rng(0)).theta.astype(posterior.dtype)
        setup = replace(setup, anchor=Anchor(mode, posterior.evaluate(mode)[1]))
    warmup = WARMUP if request.warmup is None else request.warmup
    stage = Stage(setup=setup, state=state, first=warmup, thin=request.thin or 1)
    return Plan(stage, request.chain_starts(start))
