"""A run's whole state in one NumPy archive: arrays by name, and a JSON header."""

import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ergodica.backend.processes import peers
from ergodica.chains.chains import Chains, Draws
from ergodica.chains.loop import Walkers
from ergodica.chains.setup import Setup
from ergodica.diagnostics.modes import Modes
from ergodica.diagnostics.moments import Moments
from ergodica.errors import FileError
from ergodica.geometry.matrices import LowRank
from ergodica.geometry.preconditioner import Frame
from ergodica.posterior.autodiff import Posterior
from ergodica.posterior.batches import Batches, Epochs, Scores, Uniform, Weighted
from ergodica.posterior.oracle import Anchor
from ergodica.run.files import replacing, require_version
from ergodica.run.identity import first_difference
from ergodica.run.record import Record
from ergodica.samplers.base import Sampler, State
from ergodica.samplers.dynamics import Dynamics
from ergodica.samplers.schedules import Cooling
from ergodica.warmup.planner import Planner
from ergodica.warmup.stage import Stage

FORMAT_VERSION = 3

_STAGE_FIELDS = [field.name for field in fields(Stage) if field.type in (int, float)]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    identity: dict[str, Any]

    def save(self, stage: Stage, chains: Chains, record: Record) -> None:
        """By the first process, which has everything but the scores of the others' rows."""
        if peers().index:
            return
        setup, sampler, batches = stage.setup, stage.setup.sampler, stage.setup.batches
        walkers, draws = jax.device_get(chains.walkers), record.draws()
        scores = getattr(batches, "scores", None)
        header = {
            "format_version": FORMAT_VERSION,
            "identity": self.identity,
            "precision": str(chains.posterior.dtype),
            "passes": chains.posterior.passes,
            "steps": chains.steps,
            "stage": {name: getattr(stage, name) for name in _STAGE_FIELDS},
            "repairs": stage.repairs,
            "sampler": sampler.name,
            "integrator": sampler.integrator,
            "step_size": None
            if callable(sampler.step_size)
            else float(np.asarray(sampler.step_size)),
            "batch_size": batches and batches.size,
            "rough": setup.rough,
            "network": setup.network,
            "epochs": isinstance(batches, Epochs),
            "cooling": vars(sampler.step_size) if isinstance(sampler.step_size, Cooling) else None,
            "flags": record.flags,
            "seen": record.seen,
            "stride": record.stride,
        }
        groups = {
            "frame": setup.frame and _arrays_of(setup.frame),
            "shape": stage.shape and _arrays_of(stage.shape),
            "anchor": setup.anchor and setup.anchor._asdict(),
            "modes": stage.modes and stage.modes._asdict(),
            "tuned": {
                "scores": scores if peers().count == 1 else None,
                "probes": getattr(scores, "probes", None),
                "noise_estimate": getattr(sampler, "noise_estimate", None),
                "starts": stage.starts,
            },
            "state": walkers.state._asdict() | {"auxiliary": None, "failure": walkers.failure},
            "auxiliary": walkers.state.auxiliary,
            "info": walkers.info,
            "draws": {"theta": draws.theta},
            "stats": draws.stats,
            "moments": record.moments and record.moments._asdict(),
        }
        arrays: dict[str, Any] = {
            f"{group}/{name}": array
            for group, members in groups.items()
            for name, array in (members or {}).items()
            if array is not None
        }
        with replacing(self.path) as scratch, scratch.open("wb") as file:
            np.savez(file, header=json.dumps(header, default=np.generic.item), **arrays)

    @property
    def precision(self) -> str:
        return self._header["precision"]

    @property
    def network(self) -> bool:
        """Whether the run took the route for networks, which the earliest releases did not have."""
        return self._header.get("network", False)

    def restore(self, planner: Planner) -> tuple[Stage, Chains, Record]:
        header, posterior, state = self._header, planner.posterior, self._group("state")
        setup = Setup(
            self._sampler(planner),
            self._built(_frame, "frame"),
            self._built(Anchor, "anchor"),
            self._batches(posterior),
            header["rough"],
            self.network,
        )
        stage = Stage(
            setup=setup,
            shape=self._built(_frame, "shape"),
            modes=self._built(Modes, "modes"),
            repairs=tuple(header["repairs"]),
            starts=self._group("tuned").get("starts"),
            **header["stage"],
        )
        chains = Chains(
            posterior, setup, planner.seed, setup.theta(state["position"]), header["steps"]
        )
        moving = State(state["position"], self._group("auxiliary"), state["steps"])
        chains.walkers = jax.device_put(Walkers(moving, state["failure"], self._group("info")))
        posterior.passes += header["passes"]
        draws = Draws(self._group("draws")["theta"], self._group("stats"))
        moments = self._built(Moments, "moments")
        return (
            stage,
            chains,
            Record((draws,), header["flags"], moments, header["seen"], header["stride"]),
        )

    def _sampler(self, planner: Planner) -> Sampler:
        header = self._header
        sampler = planner.requested(header["sampler"])
        if not planner.tunes:
            return sampler
        if isinstance(sampler, Dynamics):
            noise = self._group("tuned").get("noise_estimate")
            sampler = replace(sampler, noise_estimate=noise, noise_from_batch=False)
        step_size = Cooling(**header["cooling"]) if header.get("cooling") else header["step_size"]
        return replace(sampler, integrator=header["integrator"], step_size=step_size)

    def _batches(self, posterior: Posterior) -> Batches | None:
        rows, size, tuned = posterior.table.size, self._header["batch_size"], self._group("tuned")
        if self._header.get("epochs"):
            return Epochs(rows, size)
        if "scores" in tuned and peers().count == 1:
            return Weighted(Scores.of(tuned["scores"], tuned.get("probes")), size)
        if "probes" in tuned:
            return Weighted(posterior.influence(tuned["probes"][0], tuned["probes"][1:]), size)
        if "scores" in tuned:
            raise FileError(
                f"The checkpoint {self.path} was begun by a release that ran in one process. It is "
                "untouched. Resume it in one process, or choose another path."
            )
        return size and Uniform(rows, size)

    def _built(self, kind: Callable[..., Any], group: str) -> Any:
        return kind(**members) if (members := self._group(group)) else None

    def _group(self, group: str) -> dict[str, Any]:
        prefix = f"{group}/"
        arrays = self._arrays.items()
        return {name.removeprefix(prefix): x for name, x in arrays if name.startswith(prefix)}

    @cached_property
    def _header(self) -> dict[str, Any]:
        header = json.loads(str(self._arrays["header"]))
        require_version(self.path, header["format_version"], FORMAT_VERSION)
        if change := first_difference(header["identity"], self.identity):
            raise FileError(
                f"The checkpoint {self.path} belongs to another run: {change}. It is untouched. "
                "Go back to what it was made with, or choose another path."
            )
        return header

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        try:
            with self.path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                return {"header": archive["header"], **archive}
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise FileError(
                f"{self.path} is cut off, damaged or not a checkpoint ({error}). It is untouched. "
                "Remove it to start afresh, or choose another path."
            ) from error


def _arrays_of(frame: Frame) -> dict[str, Any]:
    return {"origin": frame.origin} | (
        {"factor": frame.factor} if frame.is_dense else vars(frame.factor)
    )


def _frame(origin: np.ndarray, factor: np.ndarray | None = None, **parts: np.ndarray) -> Frame:
    return Frame(origin, LowRank(**parts) if factor is None else factor)
