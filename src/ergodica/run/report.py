"""From finished chains to a fit."""

import time
from collections.abc import Iterator

import numpy as np

from ergodica.chains.chains import Chains
from ergodica.diagnostics.columns import Columns
from ergodica.diagnostics.modes import missed_modes
from ergodica.diagnostics.predictions import judge_predictions
from ergodica.diagnostics.verdict import Fault, Finding, Verdict, judge
from ergodica.posterior.batches import Epochs, Uniform, Weighted
from ergodica.run.fit import Cost, Fit, Settings, step_weights
from ergodica.run.record import Record, reported
from ergodica.warmup.stage import Stage
from ergodica.warmup.tuner import ACCEPTANCE

STRAY_DIVERGENCES = 1 / 2000  # the share of draws that is let pass once steps are at their smallest
_BATCHES: dict[type, str] = {
    Uniform: "uniform",
    Weighted: "influence-weighted",
    Epochs: "reshuffled epochs",
}


def build_fit(
    stage: Stage, chains: Chains, record: Record, cut_from: int | None, began: float
) -> Fit:
    """The fit so far. If it was `cut_from` more draws by an interrupt, nothing more is checked."""
    posterior, (theta, stats) = chains.posterior, record.draws()
    draws, settings = reported(posterior.target, theta), _settings(stage, chains)
    known = list(_faults_of_the_run(stage, chains, record))
    if stage.modes:
        known += missed_modes(stage.modes, theta, posterior.target._coordinate_names())
    if cut_from is None and stage.setup.network:
        verdict = judge_predictions(posterior, theta, stats, settings.temperature, known)
    elif cut_from is None:
        weights = step_weights(stats)
        verdict = judge(
            posterior, theta, Columns.of(draws), weights, settings.temperature, known, stage.shape
        )
    else:
        text = (
            f"The run was interrupted, and cut short at {record.seen} of {cut_from} draws, which "
            "are unchecked. Run it again; with checkpoint= it goes on from where it stopped."
        )
        verdict = Verdict((Finding(Fault.CUT_SHORT, text), *known))
    cost = Cost(posterior.passes, time.perf_counter() - began)
    return Fit(draws, stats, settings, cost, verdict, record.moments)


def _faults_of_the_run(stage: Stage, chains: Chains, record: Record) -> Iterator[Finding]:
    total = record.seen * chains.count
    if failure := chains.failure:
        name = _coordinate_name(chains, failure.coordinate)
        yield Finding(
            Fault.NOT_FINITE,
            f"In chain {failure.chain}, {name} stopped being finite at step {failure.step}. "
            f"The {record.seen} draws before that are kept. Use a smaller "
            "step_size or a relativistic sampler, and declare any bounds as supports.",
        )
    cautious = stage.caution >= len(ACCEPTANCE) - 1
    if (divergences := record.flags.get("diverging", 0)) > cautious * STRAY_DIVERGENCES * total:
        yield Finding(
            Fault.DIVERGENCES,
            f"{divergences} of {total} draws followed a divergent path, so part "
            "of the posterior may be missing. Use a smaller step_size, declare any bounds as "
            "supports, or write group effects as a scale times standard normals.",
        )
    if (share := record.flags.get("excess_noise", 0) / max(total, 1)) > 0.1:
        yield Finding(
            Fault.EXCESS_NOISE,
            f"At {share:.0%} of draws the gradient's noise was more than noise_estimate could take "
            "out, which heats the chains. Lower step_size, or raise friction or batch_size.",
        )


def _coordinate_name(chains: Chains, coordinate: int) -> str:
    """For a network, without naming millions of weights to pick one."""
    target, space = chains.posterior.target, chains.posterior.target._space
    if not chains.setup.network:
        return target._coordinate_names()[coordinate]
    pieces = space.split(np.arange(space.size) == coordinate)
    leaf = next(number for number, piece in enumerate(pieces) if piece.any())
    index = np.unravel_index(pieces[leaf].argmax(), space.supports[leaf].free_shape)
    return space.names[leaf] + (f"[{', '.join(map(str, index))}]" if index else "")


def _settings(stage: Stage, chains: Chains) -> Settings:
    setup, sampler = stage.setup, stage.setup.sampler
    metric = "given" if sampler.has_metric else "identity"
    if stage.whitens and stage.shape:
        metric = "dense" if stage.shape.is_dense else "low-rank"
    elif setup.network and setup.frame:
        metric = "diagonal"
    return Settings(
        sampler=sampler.name,
        integrator=str(sampler.integrator),
        step_size=None if callable(sampler.step_size) else float(np.asarray(sampler.step_size)),
        batch_size=setup.batches.size if setup.batches else None,
        batches=_BATCHES.get(type(setup.batches), "all rows"),
        control_variate=setup.anchor is not None,
        metric=metric,
        temperature=float(np.asarray(sampler.temperature)),
        warmup=stage.first,
        thin=stage.thin,
        seed=chains.seed,
        precision=str(chains.posterior.dtype),
        repairs=stage.repairs,
    )
