"""The checks behind the verdict: on mixing, on bias, and on draws that cannot be measured."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ergodica.diagnostics.bias import Bias, Estimate, measure_bias, measure_bias_within_modes
from ergodica.diagnostics.columns import Columns
from ergodica.diagnostics.identified import excess_temperature, identified_draws
from ergodica.diagnostics.mixing import FEWEST_DRAWS, walker_mixing
from ergodica.diagnostics.running import beyond_chance
from ergodica.diagnostics.verdict import LEAST_ESS, MOST_R_HAT, Fault, Finding, Sample, Verdict
from ergodica.geometry.metrics import LowRank
from ergodica.geometry.mixture import Mixture
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.protocol import Posterior
from ergodica.posterior.symmetry import Symmetry
from ergodica.target.labelled import RunningSummary
from ergodica.target.space import Space

MOST_BIAS = 0.1
MOST_ERROR = 1.0  # the standard error of an estimate of bias, which is usually under 0.1
MOST_TEMPERATURE_ERROR = 0.2  # a variance that is this far off has an sd that is off by MOST_BIAS
MOST_SHIFT = 0.5  # under a symmetry: of the log density by a wrong temperature, in its sd

_SMALLER = "Use a smaller step_size or larger batches, or leave both out to have them tuned."
_EXACT = "The sampler is exact: run it longer, or look for a jump or undeclared bound in the model."


def judge(
    posterior: Posterior,
    sample: Sample,
    temperature: float = 1.0,
    known: Sequence[Finding] = (),
    preconditioner: Preconditioner | None = None,
    mixture: Mixture | None = None,
    symmetry: Symmetry | None = None,
) -> Verdict:
    """The verdict on some draws, together with the faults that are `known` from their run.

    `mixture` holds the modes, if the sampler jumped between them. A parameter that a `symmetry`
    moves is judged only by its temperature, its norm and the rows' likelihoods.
    """
    theta, weights, columns = sample.theta, sample.weights, Columns.of(sample.values)
    names = posterior.target._coordinate_names()
    if unusable := list(_unusable(theta, columns, names, temperature)):
        failed = any(finding.fault == Fault.NOT_FINITE for finding in known)
        return Verdict((*known, *([] if failed else unusable)))
    notes: tuple[str, ...] = ()
    if symmetry:
        identified, note = identified_draws(posterior, symmetry, theta, sample.values)
        columns, notes = Columns.of(identified), (note,)
        # The draws' covariances with factors that rotate are only noise.
        diagonal = LowRank.of_diagonal(np.ones(len(names)))
        preconditioner = preconditioner or Preconditioner(theta[0, 0], diagonal)

    def mixing(values: np.ndarray) -> np.ndarray:
        found = walker_mixing(values, sample.walkers, weights, posterior.backend)
        return np.stack([*found, np.ptp(values, axis=(0, 1))])

    def of_thinned(values: np.ndarray, whole: RunningSummary) -> np.ndarray:
        whole = beyond_chance(whole, *sample.stats["step_size"].shape)
        return np.stack([whole.ess, whole.r_hat, whole.sd])

    size, r_hat, ranges = columns.each(mixing, of_thinned)
    if weights is not None:
        weights = weights[:, :: max(array.stride for array in columns.arrays)]
    size, varies = np.nan_to_num(size), ranges > 0
    with np.errstate(all="ignore"):
        if mixture:
            bias = measure_bias_within_modes(posterior, theta, sample.stats["mode"], mixture)
        else:
            whole = sample.moments
            bias = measure_bias(posterior, theta, weights, temperature, preconditioner, whole)
        excesses = _by_parameter(posterior.target._space, bias.temperatures)
        if symmetry:
            bias = _without(symmetry.moved, bias)
            excess = excess_temperature(posterior, theta, temperature)
            known = [*known, *_overheated(excess, posterior.dimension)]
    advice = _EXACT if "acceptance_rate" in sample.stats else _SMALLER
    findings = (
        *known,
        *_slow(columns.names, np.where(varies, size, np.inf), r_hat),
        *(list(_biased(names, bias, excesses, advice)) or _unmeasured(names, bias, sample.stats)),
    )
    estimates = {
        "parameter": names,
        "mean": bias.mean.value.tolist(),
        "mean_se": bias.mean.error.tolist(),
        "sd": bias.sd.value.tolist(),
        "sd_se": bias.sd.error.tolist(),
    }
    temperatures = {name: 1 + float(excess.value) for name, excess in excesses.items()}
    least = float(size.min(where=varies, initial=np.inf))
    return Verdict(findings, temperatures, estimates, least, notes)


def _unusable(
    theta: np.ndarray, columns: Columns, names: list[str], temperature: float
) -> Iterator[Finding]:
    """Faults after which nothing else can be measured."""
    if theta.shape[1] < FEWEST_DRAWS:
        text = f"{theta.shape[1]} draws a chain are too few to check. Ask for more draws."
        yield Finding(Fault.CUT_SHORT, text)
    elif temperature == 0:
        text = "At temperature 0 the chains seek a mode, and are not draws. Raise the temperature."
        yield Finding(Fault.FROZEN, text)
    elif (bad := columns.each(lambda values: ~np.isfinite(values).all(1))).any():
        chain, column = np.argwhere(bad)[0]
        text = f"{columns.names[column]} is not finite in chain {chain}. {_SMALLER}"
        yield Finding(Fault.NOT_FINITE, text)
    elif (frozen := np.ptp(theta[:, theta.shape[1] // 2 :], axis=1) == 0).any():
        chain, column = np.argwhere(frozen)[0]
        yield Finding(
            Fault.FROZEN,
            f"Chain {chain} is frozen: {names[column]} has stopped moving. The step is too large "
            "to be accepted or too small for the precision: leave step_size out to have it tuned.",
        )


def _slow(names: list[str], size: np.ndarray, r_hat: np.ndarray) -> Iterator[Finding]:
    if (bad := r_hat > MOST_R_HAT).any():
        worst = np.nanargmax(r_hat)
        yield Finding(
            Fault.SLOW,
            f"The chains disagree on {_naming(names, worst, bad)}: R-hat is "
            f"{r_hat[worst]:.3f}, above {MOST_R_HAT}. Raise draws, thin or warmup. If that "
            "does not help, the posterior has separate modes, or is improper.",
        )
    if (bad := size < LEAST_ESS).any():
        worst = size.argmin()
        yield Finding(
            Fault.SLOW,
            f"There are too few effective draws of {_naming(names, worst, bad)}: "
            f"{size[worst]:.0f}, below {LEAST_ESS}. Raise draws or thin.",
        )


def _biased(
    names: list[str], bias: Bias, excesses: dict[str, Estimate], advice: str
) -> Iterator[Finding]:
    if (bad := ~np.isfinite(bias.temperatures).all(0)).any():
        yield Finding(
            Fault.NOT_FINITE,
            f"At some draws the density or its gradient for {_naming(names, bad.argmax(), bad)} is "
            "not finite. Declare the parameter's bounds as its support.",
        )
        return
    if (bad := bias.mean.at_least > MOST_BIAS).any():
        worst = np.nanargmax(bias.mean.at_least)
        yield Finding(
            Fault.BIAS,
            f"The mean of {_naming(names, worst, bad)} is off by about "
            f"{bias.mean.value[worst]:+.2f} ± {bias.mean.error[worst]:.2f} sd. {advice}",
        )
    if (bad := bias.sd.at_least > MOST_BIAS).any():
        worst = np.nanargmax(bias.sd.at_least)
        yield Finding(
            Fault.BIAS,
            f"The sd of {_naming(names, worst, bad)} is off by about "
            f"{bias.sd.value[worst]:+.0%} ± {bias.sd.error[worst]:.0%}. {advice}",
        )
    off = {name: x for name, x in excesses.items() if x.at_least > MOST_TEMPERATURE_ERROR}
    if off:
        name = max(off, key=lambda name: off[name].at_least)
        yield Finding(
            Fault.BIAS,
            f"The configurational temperature of {name} is {1 + off[name].value:.2f} ± "
            f"{off[name].error:.2f} times the target's. {advice}",
        )


def _without(coordinates: np.ndarray, bias: Bias) -> Bias:
    """The bias with NaN for the errors of these coordinates' means and sds."""
    mean, sd = (Estimate(*np.where(coordinates, np.nan, x)) for x in (bias.mean, bias.sd))
    return bias._replace(mean=mean, sd=sd)


def _overheated(excess: Estimate, dimension: int) -> Iterator[Finding]:
    """A finding if the temperature of all the coordinates together is off.

    An excess δ in d coordinates moves the log density by δ√(d/2) of its sd. A scale that sums over
    them, such as the noise's, moves with it, although its own Stein identities still hold.
    """
    root = (dimension / 2) ** 0.5
    if excess.at_least * root > MOST_SHIFT:
        yield Finding(
            Fault.BIAS,
            f"Over all the parameters, the configurational temperature is {1 + excess.value:.3f} ± "
            f"{excess.error:.3f} times the target's. That may move a scale, such as the noise's, "
            f"by up to {abs(excess.value) * root:.1f} sd. {_SMALLER}",
        )


def _unmeasured(names: list[str], bias: Bias, stats: Mapping[str, np.ndarray]) -> Iterator[Finding]:
    """A finding if an unadjusted sampler's bias is too uncertain to test.

    A few wild draws widen the standard errors until nothing is significant, and without a
    Metropolis test no other check would notice.
    """
    errors = np.maximum(bias.mean.error, bias.sd.error)
    if stats and "acceptance_rate" not in stats and (bad := errors > MOST_ERROR).any():
        worst = np.nanargmax(errors)
        yield Finding(
            Fault.BIAS,
            f"The bias of {_naming(names, worst, bad)} is known only to ± {errors[worst]:.1f} sd, "
            f"since some draws lie where the density is very steep. {_SMALLER}",
        )


def _by_parameter(space: Space, temperatures: np.ndarray) -> dict[str, Estimate]:
    """How far each parameter's mean configurational temperature is from 1."""
    parts = zip(space.names, space.split(temperatures), strict=True)
    return {name: Estimate.mean_of(part.mean(1) - 1) for name, part in parts if part.size}


def _naming(names: list[str], worst: np.intp, bad: np.ndarray) -> str:
    """The worst one's name, and how many others are bad."""
    others = int(bad.sum()) - 1
    return names[worst] + (f" (and {others} more)" if others else "")
