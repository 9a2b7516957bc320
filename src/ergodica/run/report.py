"""From finished chains to a fit."""

import time
from collections.abc import Iterator

import numpy as np

from ergodica.chains.chains import Chains
from ergodica.diagnostics.columns import Columns
from ergodica.diagnostics.verdict import Fault, Finding, judge
from ergodica.gradients.batches import Weighted
from ergodica.run.fit import Cost, Fit, Settings, step_weights
from ergodica.run.record import Record, reported
from ergodica.warmup.stage import Stage


def build_fit(stage: Stage, chains: Chains, record: Record, wanted: int, began: float) -> Fit:
    posterior, (theta, stats) = chains.posterior, record.draws
    draws, settings = reported(posterior.target, theta), _settings(stage, chains)
    known = list(_faults_of_the_run(chains, record, wanted))
    verdict = judge(
        posterior, theta, Columns.of(draws), step_weights(stats), settings.temperature, known
    )
    cost = Cost(posterior.passes, time.perf_counter() - began)
    return Fit(draws, stats, settings, cost, verdict, record.moments)


def _faults_of_the_run(chains: Chains, record: Record, wanted: int) -> Iterator[Finding]:
    stats = record.draws.stats
    if chains.failures:
        chain, step = min(chains.failures.items(), key=lambda failure: failure[1])
        names = np.array(chains.posterior.target._coordinate_names())
        yield Finding(
            Fault.NOT_FINITE,
            f"In chain {chain}, {names[~np.isfinite(chains.theta[chain])][0]} stopped being finite "
            f"at step {step}. The {record.count} draws before that are kept. Use a smaller "
            "step_size or a relativistic sampler, and declare any bounds as supports.",
        )
    elif record.count < wanted:
        yield Finding(
            Fault.CUT_SHORT,
            f"The run was interrupted, and cut short at {record.count} of {wanted} draws. "
            "Run it again; with checkpoint= it goes on from where it stopped.",
        )
    if divergences := np.sum(stats.get("diverging", 0)):
        yield Finding(
            Fault.DIVERGENCES,
            f"{divergences} of {stats['diverging'].size} draws followed a divergent path, so part "
            "of the posterior may be missing. Use a smaller step_size, declare any bounds as "
            "supports, or write group effects as a scale times standard normals.",
        )
    if (share := np.sum(stats.get("excess_noise", 0)) / max(stats["step_size"].size, 1)) > 0.1:
        yield Finding(
            Fault.EXCESS_NOISE,
            f"At {share:.0%} of draws the gradient's noise was more than noise_estimate could take "
            "out, which heats the chains. Lower step_size, or raise friction or batch_size.",
        )


def _settings(stage: Stage, chains: Chains) -> Settings:
    setup, sampler = stage.setup, stage.setup.sampler
    batches = "influence-weighted" if isinstance(setup.batches, Weighted) else "uniform"
    metric = "given" if sampler.has_metric else "identity"
    return Settings(
        sampler=sampler.name,
        integrator=str(sampler.integrator),
        step_size=None if callable(sampler.step_size) else float(np.asarray(sampler.step_size)),
        batch_size=setup.batches.size if setup.batches else None,
        batches=batches if setup.batches else "all rows",
        control_variate=setup.anchor is not None,
        metric="dense" if stage.whitens else metric,
        temperature=float(np.asarray(sampler.temperature)),
        warmup=stage.first,
        thin=stage.thin,
        seed=chains.seed,
        precision=str(chains.posterior.dtype),
        repairs=stage.repairs,
    )
