"""Which parameters a default prior decides, by power-scaling (Kallioinen et al. 2024).

With a prior p raised to the power α, a posterior mean E f changes at α = 1 at the rate
Cov(f, log p). So the draws tell what a stronger or a weaker prior would do, with no refit.

Power-scaling depends on the variable that p is a density of. For an sd that is the sd itself, so
one that the data put at 0, where p is flat, is not sensitive. For a shape, such as phi, it is the
logarithm, and what is watched is the inverse, which is 0 where there is no over-dispersion.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ergodica.families.distributions import AT_MEANS, IndependentPriors
from ergodica.regression.structure.glm import Regression
from ergodica.regression.structure.linear import LinearPredictor
from ergodica.regression.structure.priors import PriorSlot

MOST_SHIFT = 0.5  # of a mean, in sd
MOST_SHARE = 0.5  # of a precision
STANDARD_ERRORS = 3  # by which an estimate must pass either
MOST_NOTES, MOST_NAMES = 3, 5

_EXTREMES = "If a few extreme values in the column have narrowed it, correct or transform them. "
_WEAK_DATA = (
    "If the data say little, as of a rare level, collinear columns or a predictor that separates "
    "the outcomes, simplify the model. Otherwise choose"
)


class Sensitivity(NamedTuple):
    """How far a default prior decides a parameter, were the posterior normal.

    The prior moves its mean by `shift` sd, and supplies this `share` of its precision. Each is 0
    unless it is clearly past its limit.
    """

    slot: PriorSlot
    shift: float
    share: float

    @property
    def size(self) -> float:
        return max(self.shift, self.share)


def prior_notes(regression: Regression, draws: Mapping[str, np.ndarray], ess: float) -> list[str]:
    """A note for each term whose default prior matters, with the most sensitive first."""
    terms, to_means, scaled = defaultdict[str, list[PriorSlot]](list), dict[str, Any](), set[str]()
    for predictor in regression.predictors:
        design = predictor.fixed.design
        to_means |= _to_the_means(predictor, draws)
        scaled |= {predictor.prefix + design.names[i] for i in np.flatnonzero(design.scales != 1)}
    for slot in regression.defaults:
        if slot.domain not in ("correlation", "chance"):  # whose defaults are flat
            terms[slot.label].append(slot)

    def watched(slot: PriorSlot) -> tuple[np.ndarray, np.ndarray]:
        """The parameter and its log prior, at each draw."""
        name, prior = slot.keys[0], slot.default
        values = draws[name].ravel() + to_means.get(name, 0.0)
        if prior.name in ("Normal", "HalfNormal"):
            return values, -0.5 * ((values - prior.location) / prior.scale) ** 2
        if prior.name == "HalfStudentT":
            return values, IndependentPriors([prior], 1.0).log_density(values[None])
        logs = np.log(values)
        return 1 / values, IndependentPriors([prior], 1.0).log_density(
            values[None], logs[None]
        ) + logs

    def sensitivities(slots: list[PriorSlot]) -> Iterator[Sensitivity]:
        """The slots whose priors matter, each alone or all of the term's scaled together."""
        together = [sum(watched(slot)[1] for slot in slots)] if slots[1:] else []
        for slot in slots:
            values, own = watched(slot)
            found = Sensitivity(slot, *_rates(values, np.array([own, *together]), ess))
            if found.size:
                yield found

    with np.errstate(all="ignore"):
        by_term = [_worst_first(sensitivities(slots)) for slots in terms.values()]
    by_term = sorted(filter(None, by_term), key=lambda term: -term[0].size)
    notes = [_note(term, term[0].slot.label in scaled) for term in by_term[:MOST_NOTES]]
    if rest := [one for term in by_term[MOST_NOTES:] for one in term]:
        notes.append(f"Default priors matter as well for {_naming(rest)}.")
    return notes


def _to_the_means(predictor: LinearPredictor, draws: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The draws to add to each intercept or cutpoint, to move the numeric terms to their means."""
    fixed, design, gains = predictor.fixed, predictor.fixed.design, dict[str, Any]()
    for suffix in fixed.suffixes:
        names = [predictor.prefix + name + suffix for name in design.names]
        gain = sum(design.means[i] * draws[names[i]].ravel() for i in np.flatnonzero(design.means))
        gains |= {names[i]: gain for i in np.flatnonzero(design.constant)}
        gains |= dict.fromkeys(fixed.cutpoints, -gain)
    return gains


def _rates(values: np.ndarray, log_priors: np.ndarray, ess: float) -> np.ndarray:
    """The `shift` and `share`: the largest under any of the priors, along the first axis."""
    z = (values - values.mean()) / values.std()
    logs = log_priors - log_priors.mean(1, keepdims=True)
    products = np.array([z, 1 - z**2])[:, None] * logs
    rates, errors = products.mean(-1), products.std(-1) / np.sqrt(ess)
    rates[0] = abs(rates[0])
    is_clear = rates - STANDARD_ERRORS * errors > [[MOST_SHIFT], [MOST_SHARE]]
    return np.where(is_clear, rates, 0).max(1)


def _worst_first(found: Iterator[Sensitivity]) -> list[Sensitivity]:
    return sorted(found, key=lambda one: -one.size)


def _naming(found: list[Sensitivity]) -> str:
    names, more = [one.slot.keys[0] for one in found[:MOST_NAMES]], len(found) - MOST_NAMES
    return ", ".join(names) + (f" and {more:,} more" if more > 0 else "")


def _note(term: list[Sensitivity], is_scaled: bool) -> str:
    """The verdict's note on one term. `is_scaled` says that its default follows a column's sd."""
    slot, shift, share = term[0]
    prior, name = slot.default, slot.keys[0]
    effect = (
        f"decides {name} more than the data do"
        if share
        else f"moves the mean of {name} by about {shift:,.1f} sd"
    )
    others = f", and matters for {_naming(term[1:])}" if term[1:] else ""
    cure, example = "Choose", "halfnormal(S)"
    if prior.name == "Normal":
        example = f"normal({'M' if prior.location else 0}, S){AT_MEANS * prior.at_means}"
        cure = _EXTREMES * is_scaled + _WEAK_DATA
    return (
        f"The default prior {prior.text.removesuffix(AT_MEANS)} {effect}{others}. {cure} your own, "
        f'with S as large as is plausible: priors={{"{slot.label}": "{example}"}}, or --prior.'
    )
