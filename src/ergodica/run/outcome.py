"""From a stage's record to a fit."""

import time
from collections.abc import Iterator

import numpy as np

from ergodica.chains.chains import Failure
from ergodica.diagnostics.verdict import Fault, Finding, Sample, Verdict
from ergodica.reparameterisation.posterior import Reparameterised
from ergodica.run.fit import Fit, step_weights
from ergodica.run.record import DrawRecord
from ergodica.run.settings import Cost, Settings
from ergodica.warmup.acceptance import ACCEPTANCE
from ergodica.warmup.strategy import Request, Stage, Strategy

STRAY_DIVERGENCES = 1 / 2000  # the share of draws that is let pass once steps are at their smallest


def build_fit(
    strategy: Strategy,
    stage: Stage,
    record: DrawRecord,
    failure: Failure | None,
    interrupted: bool,
    began: float,
) -> Fit:
    """The fit so far. After an interrupt, its draws are not checked."""
    request, (theta, stats) = strategy.request, record.judged()
    draws = record.reported(request.posterior.target)
    known = list(_faults_of_the_run(request, stage, record, failure))
    if interrupted:
        text = (
            f"The run was interrupted, and cut short at {record.seen} of {request.draws} draws, "
            "which are unchecked. Run it again; with checkpoint= it goes on from where it stopped."
        )
        verdict = Verdict((Finding(Fault.CUT_SHORT, text), *known))
    else:
        moments = record.running.theta if record.running else None
        sample = Sample(theta, draws, stats, step_weights(stats), record.walkers(), moments)
        verdict = strategy.judge(stage, sample, known)
    cost = Cost(request.posterior.passes, time.perf_counter() - began)
    stats = dict(sorted(stats.items()))
    return Fit(draws, stats, _settings(strategy, stage), cost, verdict, record.moments)


def _faults_of_the_run(
    request: Request, stage: Stage, record: DrawRecord, failure: Failure | None
) -> Iterator[Finding]:
    total = record.seen * request.chains
    if failure:
        name = request.posterior.target._coordinate_name(failure.coordinate)
        yield Finding(
            Fault.NOT_FINITE,
            f"In chain {failure.walker // record.interleaving.walkers}, {name} stopped being "
            f"finite at step {failure.step}. The {record.seen} draws before that are kept. Use a "
            "smaller step_size or a relativistic sampler, and declare any bounds as supports.",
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


def _settings(strategy: Strategy, stage: Stage) -> Settings:
    setup, sampler, request = stage.setup, stage.setup.sampler, strategy.request
    target = request.posterior.target
    return Settings(
        sampler=sampler.name,
        integrator=str(sampler.integrator),
        step_size=None if callable(sampler.step_size) else float(np.asarray(sampler.step_size)),
        batch_size=setup.batches.size if setup.batches else None,
        batches=setup.batches.kind if setup.batches else "all rows",
        control_variate=setup.anchor is not None,
        metric=strategy.metric(stage),
        temperature=float(np.asarray(sampler.temperature)),
        warmup=stage.first,
        thin=stage.thin,
        seed=request.seed,
        precision=str(request.posterior.dtype),
        repairs=stage.repairs,
        reparameterised=target.names if isinstance(target, Reparameterised) else (),
        prior_widening=setup.prior_weight**-0.5,
    )
