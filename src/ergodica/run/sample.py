"""The entry point."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ergodica.backend.containers import usable_memory
from ergodica.backend.processes import Processes
from ergodica.backend.resources import Backend, available_backend
from ergodica.backend.trees import PyTree
from ergodica.errors import FileError, SettingError
from ergodica.posterior.autodiff import AutodiffPosterior, posterior_of
from ergodica.posterior.checks import needs_float64
from ergodica.posterior.protocol import ClosedFormModel, Posterior
from ergodica.posterior.symmetry import find_symmetry
from ergodica.recipe.arguments import require_count
from ergodica.reparameterisation.choice import reparameterised
from ergodica.run.checkpoint import Checkpoint, save_checkpoint
from ergodica.run.fit import Fit
from ergodica.run.identity import identify
from ergodica.run.job import Job
from ergodica.run.progress import announce, reporting
from ergodica.run.starts import finite_starts, given_starts
from ergodica.samplers.base import Sampler
from ergodica.target.layers import Layers
from ergodica.target.model import Target
from ergodica.warmup.factorisation import FactorisationWarmup
from ergodica.warmup.fixed_step import FixedStep
from ergodica.warmup.general import GeneralWarmup
from ergodica.warmup.network import NetworkWarmup, network_layers
from ergodica.warmup.newton import Mode, NeedsFloat64
from ergodica.warmup.strategy import Request, Strategy

logger = logging.getLogger("ergodica")

DRAWS_SHARE = 1 / 3  # of the memory: draws are copied once as they are gathered
WIDENED = (
    "Float32 is not enough for this posterior: using float64. Expected cost: the model is compiled "
    "and warmed up again, and each pass over the rows takes up to twice as long."
)


def sample(
    model: Target,
    data: Any = None,
    *,
    sampler: Sampler | None = None,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    thin: int | None = None,
    init: PyTree = None,
    seed: int = 0,
    progress: bool | None = None,
    checkpoint: str | PathLike[str] | None = None,
    keep_draws: bool = True,
    network: bool | None = None,
) -> Fit:
    """Draw from a posterior, and check the draws.

    It uses a CPU's cores, or under `jax.set_mesh` the mesh's devices and processes.

    Args:
        model: an `eg.Model` or an `eg.Density`.
        data: a pytree of arrays with one leading length, or a data frame.
        sampler: by default, one is chosen, tuned, and changed if its draws fail the checks.
        chains: how many chains the draws are laid out in. Under the default sampler each has
            32 // chains walkers, or at least one, and takes its draws from them in turn.
        draws: how many draws each chain keeps.
        warmup: steps before the first draw. By default it is measured, or 1,000 for a sampler
            with a step size.
        thin: steps between draws. By default it is measured, or 1 for a sampler with a step size.
        init: constrained values laid out as `params`; such values for each chain, in a list or
            along a first axis; or an earlier fit, whose chains' last draws are taken. Tuning seeks
            modes from there, and a sampler with a step size starts its chains there.
        seed: the same seed gives the same draws, on the same CPU and versions of JAX and NumPy.
            On a GPU they need not repeat exactly.
        progress: by default a terminal or notebook shows a bar, and other output gets a line every
            30 seconds. True adds a line there as each phase begins, and False shows nothing.
        checkpoint: a file that is written as the run goes, and resumed from if it exists.
        keep_draws: False keeps only summaries, in memory that does not grow with `draws`.
        network: whether the model is a neural network, which gets a warm start, a diagonal
            preconditioner, cyclical steps and a verdict on its predictions. By default, one with a
            hidden layer and 100 weights is, unless the sampler is exact. With no `sampler`, its
            draws are tempered if that clearly predicts better, and the verdict then says so.

    Examples:
        >>> import numpy as np, ergodica as eg
        >>> model = eg.Model(lambda mean: 0.0, lambda mean, y: -0.5 * (y - mean) ** 2, eg.real())
        >>> fit = eg.sample(model, np.linspace(0, 6, 10_000))
        >>> fit.verdict.ok, round(float(fit.draws.mean()), 2), round(float(fit.draws.std()), 3)
        (True, 3.0, 0.01)
    """
    began = time.perf_counter()
    _check_options(sampler, chains, draws, warmup, thin, seed, checkpoint)
    if isinstance(data, str | PathLike):
        raise SettingError(
            "data is arrays or a data frame, not a path. Read the file first, with eg.read_parquet "
            "or pandas."
        )
    if network not in (None, True, False):
        raise SettingError(f"network must be True, False or None, but got {network!r}.")
    options: dict[str, Any] = {"chains": chains, "draws": draws, "warmup": warmup, "thin": thin}
    options["seed"] = int(seed)
    path = None if checkpoint is None else Path(checkpoint)
    with available_backend() as backend:
        leads = backend.processes.index == 0
        with reporting(progress if leads else False) as report:
            report("checking the data", None)
            name = sampler and sampler.name
            _require_one_request(backend.processes, options | {"sampler": name}, path)
            posterior = _posterior(model, data, sampler, backend)
            starts = given_starts(model, init, chains)
            request = Request(
                posterior,
                sampler,
                **options,
                keep_draws=keep_draws,
                report=report,
                announce=announce,
            )
            if keep_draws and not model._has_bulky_arrays:
                _check_memory(posterior, chains, draws)
            stored = Checkpoint(path) if path and path.exists() else None
            layers = network_layers(request, stored.is_of_a_network if stored else network)
            if isinstance(posterior, AutodiffPosterior):
                if layers:  # whose rows are too dear to evaluate at points that nobody asked for
                    posterior.lanes = 1
                report("compiling the model", None)
                starts = finite_starts(posterior, starts, init is not None)
            start = starts[0]
            request = replace(request, starts=starts if len(starts) > 1 else None)
            identity = identify(request, start, network, bool(stored)) if path else {}
            if stored:
                stored.require(identity)
            save = partial(save_checkpoint, path, identity) if path else None
            fit = _run(Job(_strategy(request, layers, stored, start), save, began), stored, start)
    if leads and not fit.verdict.ok:
        logger.warning("%s", fit.verdict)
    return fit


def _posterior(model: Target, data: Any, sampler: Sampler | None, backend: Backend) -> Posterior:
    if isinstance(model, ClosedFormModel) and sampler is None and backend.is_cpu:
        return model._posterior(data, backend)
    return posterior_of(model, data, backend)


def _strategy(
    request: Request, layers: Layers | None, stored: Checkpoint | None, start: np.ndarray
) -> Strategy:
    if layers:
        return NetworkWarmup(request, layers)
    if not request.tunes:
        return FixedStep(request)
    symmetry = stored.symmetry if stored else find_symmetry(request.posterior, start)
    return FactorisationWarmup(request, symmetry) if symmetry else GeneralWarmup(request)


def _run(job: Job, stored: Checkpoint | None, start: np.ndarray) -> Fit:
    """Start or resume the job, and start it again in float64 if float32 proves too little."""
    try:
        if stored:
            request = job.strategy.request
            job = _with_request(job, replace(request, posterior=stored.mapped(request.posterior)))
            with _in_precision(job, stored.precision) as resumed:
                return resumed.resume(stored.position(resumed.strategy))
        if needs_float64(job.strategy.request.posterior, start):
            raise NeedsFloat64(start)
        job, start = _reparameterised(job, start)
        return job.start(start)
    except NeedsFloat64 as coarse:
        announce(WIDENED)
        with _in_precision(job, "float64", coarse.mode) as wide:
            wide, start = _reparameterised(wide, coarse.theta)
            return wide.start(start)


def _reparameterised(job: Job, start: np.ndarray) -> tuple[Job, np.ndarray]:
    if not isinstance(job.strategy, GeneralWarmup):
        return job, start
    request, start = reparameterised(job.strategy.request, start)
    return _with_request(job, request), start


def _with_request(job: Job, request: Request) -> Job:
    strategy: Any = job.strategy
    return replace(job, strategy=replace(strategy, request=request))


@contextmanager
def _in_precision(job: Job, precision: str, mode: Mode | None = None) -> Iterator[Job]:
    request = job.strategy.request
    with request.posterior.in_precision(precision) as posterior:
        yield _with_request(job, replace(request, posterior=posterior, mode=mode))


def _require_one_request(
    processes: Processes, options: dict[str, Any], checkpoint: Path | None
) -> None:
    advice = "Make the same call in each: they share one run, whose chains have their own seeds."
    processes.require_same("their options", options, advice)
    found = "none" if checkpoint is None else "a file" if checkpoint.exists() else "no file yet"
    processes.require_same("their checkpoint", found, "Give them one path, on a disk that all see.")


def _check_memory(posterior: Posterior, chains: int, draws: int) -> None:
    room = DRAWS_SHARE * usable_memory()
    each = chains * posterior.dimension * posterior.dtype.itemsize
    if each * draws > room:
        raise SettingError(
            f"{chains} chains of {draws:,} draws of {posterior.dimension:,} parameters would take "
            f"{each * draws / 1e9:.1f} GB, and there is room here for draws={int(room // each)}. "
            "Ask for fewer (chains=5, draws=8 suits a neural network), or pass keep_draws=False."
        )


def _check_options(
    sampler: Any, chains: Any, draws: Any, warmup: Any, thin: Any, seed: Any, checkpoint: Any
) -> None:
    if not isinstance(sampler, Sampler | None):
        raise SettingError(
            f"sampler must be a sampler, such as eg.sghmc() or eg.from_recipe(recipe), "
            f"but got {sampler!r}."
        )
    require_count("chains", chains)
    require_count("draws", draws)
    require_count("warmup", 0 if warmup is None else warmup, minimum=0)
    require_count("thin", 1 if thin is None else thin)
    require_count("seed", seed, minimum=0)
    if not isinstance(checkpoint, str | PathLike | None):
        raise SettingError(f'checkpoint must be a path, such as "run.npz", but got {checkpoint!r}.')
    if checkpoint is not None and not Path(checkpoint).absolute().parent.is_dir():
        raise FileError(f"The folder for the checkpoint {checkpoint} does not exist. Create it.")
