"""A run's whole state in one NumPy archive: a JSON header, and arrays named by their paths."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ergodica.chains.interleaving import Interleaving
from ergodica.chains.setup import Draws, Setup, Walkers
from ergodica.diagnostics.moments import Moments
from ergodica.errors import FileError
from ergodica.geometry.mixture import Mixture
from ergodica.geometry.transforms import Identity, Preconditioner
from ergodica.posterior.batches import Batches, Epochs, Scores, Uniform, Weighted
from ergodica.posterior.oracle import Anchor
from ergodica.posterior.protocol import Posterior
from ergodica.posterior.symmetry import Symmetry
from ergodica.reparameterisation.posterior import ReparameterisedPosterior
from ergodica.run.identity import first_difference
from ergodica.run.job import Position
from ergodica.run.old_formats import upgraded
from ergodica.run.record import DrawRecord
from ergodica.run.running import Running
from ergodica.run.seals import FileFormat
from ergodica.samplers.base import State
from ergodica.samplers.dynamics import Dynamics
from ergodica.samplers.exact import HMC
from ergodica.samplers.jumping import JumpingHMC
from ergodica.samplers.schedules import Cooling
from ergodica.warmup.network import NetworkWarmup
from ergodica.warmup.strategy import Stage, Stored, Strategy

_STAGE_FIELDS = [field.name for field in fields(Stage) if field.type is int]


def _version_of(file: BinaryIO) -> int:
    with np.lib.npyio.NpzFile(file) as archive:
        return json.loads(str(archive["header"]))["format_version"]


FORMAT = FileFormat(
    "checkpoint",
    version=6,
    sealed_since=5,
    version_of=_version_of,
    advice="It is untouched. Remove it to start afresh, or choose another path.",
)


def save_checkpoint(
    path: Path, identity: dict[str, Any], strategy: Strategy, position: Position
) -> None:
    """By the first process, which has everything but the scores of the others' rows."""
    posterior, (stage, steps, walkers, record) = strategy.request.posterior, position
    if posterior.backend.processes.index:
        return
    setup, sampler, batches = stage.setup, stage.setup.sampler, stage.setup.batches
    scores = batches.scores if isinstance(batches, Weighted) else None
    whole = scores if posterior.table.processes.count == 1 else None
    header = {
        "format_version": FORMAT.version,
        "identity": identity,
        "precision": str(posterior.dtype),
        "passes": posterior.passes,
        "network": isinstance(strategy, NetworkWarmup),
        "steps": steps,
        "stage": {name: getattr(stage, name) for name in _STAGE_FIELDS},
        "repairs": stage.repairs,
        "sampler": sampler.name,
        "integrator": sampler.integrator,
        "step_size": None if callable(sampler.step_size) else float(np.asarray(sampler.step_size)),
        "cooling": vars(sampler.step_size) if isinstance(sampler.step_size, Cooling) else None,
        "duration": sampler.duration if isinstance(sampler, HMC) else None,
        "batches": batches and batches.kind,
        "batch_size": batches and batches.size,
        "held_out": batches.held_out if isinstance(batches, Epochs) else 0,
        "temperature": float(np.asarray(sampler.temperature)),
        "prior_weight": setup.prior_weight,
        **{name: getattr(record, name) for name in ("flags", "made", "seen", "stride")},
    }
    draws = record.draws() if record.parts else None
    mixture = sampler.mixture if isinstance(sampler, JumpingHMC) else None
    stored = {
        "strategy": strategy.stored(stage.state),
        "map": posterior.stored() if isinstance(posterior, ReparameterisedPosterior) else None,
        "transform": setup.transform.stored(),
        "mixture": mixture and mixture.stored(),
        "anchor": setup.anchor and setup.anchor._asdict(),
        "tuned": {
            "scores": whole and whole.values,
            "order": whole and whole.order,
            "probes": scores and scores.probes,
            "noise_estimate": sampler.noise_estimate if isinstance(sampler, Dynamics) else None,
        },
        "state": walkers.state._asdict() | {"auxiliary": None, "failure": walkers.failure},
        "auxiliary": walkers.state.auxiliary,
        "info": walkers.info,
        "draws": draws and {"theta": draws.theta},
        "stats": draws and draws.stats,
        "pending": record.pending and record.pending._asdict(),
        "moments": record.moments and record.moments._asdict(),
        "running": record.running and record.running.stored(),
    }
    with FORMAT.writing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, header=json.dumps(header, default=np.generic.item), **dict(_by_path(stored)))


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint file that exists, read on first use."""

    path: Path

    def require(self, identity: dict[str, Any]) -> None:
        if change := first_difference(self.identity, identity):
            raise FileError(
                f"The checkpoint {self.path} belongs to another run: {change}. It is untouched. "
                "Go back to what it was made with, or choose another path."
            )

    @property
    def identity(self) -> dict[str, Any]:
        return self._header["identity"]

    @property
    def precision(self) -> str:
        return self._header["precision"]

    @property
    def is_of_a_network(self) -> bool:
        return self._header["network"]

    def mapped(self, posterior: Posterior) -> Posterior:
        """The posterior in the coordinates that the run was in."""
        stored = self._contents[1].get("map")
        return ReparameterisedPosterior.restored(posterior, stored) if stored else posterior

    @property
    def symmetry(self) -> Symmetry | None:
        found = self._contents[1].get("strategy", {}).get("symmetry")
        return Symmetry(**found) if found else None

    def position(self, strategy: Strategy) -> Position:
        (header, stored), request = self._contents, strategy.request
        stage = Stage(
            setup=self._setup(strategy),
            state=strategy.restored(stored.get("strategy", {})),
            repairs=tuple(header["repairs"]),
            **header["stage"],
        )
        state = stored["state"]
        moving = State(state["position"], stored.get("auxiliary", {}), state["steps"])
        record = DrawRecord(
            Interleaving(1 if stage.pilot_steps else len(moving.position) // request.chains),
            parts=(Draws(stored["draws"]["theta"], stored["stats"]),) if "draws" in stored else (),
            pending=Draws(**stored["pending"]) if "pending" in stored else None,
            moments=Moments(**stored["moments"]) if "moments" in stored else None,
            keeps_draws=request.keep_draws or stage.pilot_steps > 0,
            thins=request.posterior.target._has_bulky_arrays and not stage.pilot_steps,
            running=Running.restored(stored["running"]) if "running" in stored else None,
            **{name: header[name] for name in ("flags", "made", "seen", "stride")},
        )
        request.posterior.passes += header["passes"]
        walkers = Walkers(moving, state["failure"], stored.get("info", {}))
        return Position(stage, header["steps"], walkers, record)

    def _setup(self, strategy: Strategy) -> Setup:
        header, stored = self._contents
        setup = strategy.untuned(header["sampler"])
        sampler = setup.sampler
        if strategy.request.tunes:
            step_size = Cooling(**header["cooling"]) if header["cooling"] else header["step_size"]
            sampler = replace(sampler, integrator=header["integrator"], step_size=step_size)
            sampler = replace(sampler, temperature=header.get("temperature", sampler.temperature))
            if isinstance(sampler, Dynamics):
                noise = stored.get("tuned", {}).get("noise_estimate")
                sampler = replace(sampler, noise_estimate=noise, noise_from_batch=False)
            elif isinstance(sampler, HMC):
                sampler = replace(sampler, duration=header["duration"])
            if isinstance(sampler, JumpingHMC):
                sampler = replace(sampler, mixture=Mixture(**stored["mixture"]))
        transform = stored.get("transform")
        return replace(
            setup,
            sampler=sampler,
            transform=Preconditioner.restored(transform) if transform else Identity(),
            anchor=Anchor(**stored["anchor"]) if "anchor" in stored else None,
            batches=self._batches(strategy.request.posterior),
            prior_weight=header.get("prior_weight", 1.0),
        )

    def _batches(self, posterior: Posterior) -> Batches | None:
        (header, stored), table = self._contents, posterior.table
        if not (size := header["batch_size"]):
            return None
        if header["batches"] == Epochs.kind:
            return Epochs(table.size, size, header.get("held_out", 0))
        if header["batches"] != Weighted.kind:
            return Uniform(table.size, size)
        scores, probes, order = map(stored["tuned"].get, ("scores", "probes", "order"))
        if scores is not None and table.processes.count == 1:
            return Weighted(Scores(scores, probes, order), size)
        if probes is None:
            raise FileError(
                f"The checkpoint {self.path} was begun by a release that ran in one process. It is "
                "untouched. Resume it in one process, or choose another path."
            )
        return Weighted(posterior.influence(probes[0], probes[1:]), size, table.processes)

    @property
    def _header(self) -> dict[str, Any]:
        return self._contents[0]

    @cached_property
    def _contents(self) -> tuple[dict[str, Any], Stored]:
        with FORMAT.reading(self.path) as file, np.lib.npyio.NpzFile(file) as archive:
            header, arrays = json.loads(str(archive["header"])), dict(archive)
        stored: Stored = {}
        for path, array in arrays.items():
            # An auxiliary variable's name is the user's own, and may hold a slash.
            *groups, name = path.split("/", 1 if path.startswith("auxiliary/") else -1)
            node = stored
            for group in groups:
                node = node.setdefault(group, {})
            node[name] = array
        return upgraded(header, stored)


def _by_path(stored: Stored, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in stored.items():
        if isinstance(value, dict):
            yield from _by_path(value, f"{prefix}{name}/")
        elif value is not None:
            yield prefix + name, value
