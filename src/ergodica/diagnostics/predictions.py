"""The verdict on a neural network, which judges what the draws say of the rows.

Swapping two hidden units changes the weights and nothing else, so R-hat on weights always fails.
A row's log likelihood is identified, and differences in it are in nats, whatever the model.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ergodica.diagnostics.bias import Estimate
from ergodica.diagnostics.mixing import FEWEST_DRAWS, bulk_mixing
from ergodica.diagnostics.verdict import Fault, Finding, Verdict
from ergodica.posterior.protocol import Posterior

ROWS, DRAWS = 1024, 100  # the most that are judged; draws are counted for each chain
MOST_DRIFT, MOST_GAP = 0.05, 0.1  # in nats a row
MOST_MEMORY = 0.8
MOST_TEMPERATURE_RATIO = 2.0  # to the target's
TEMPERATURE_DRAWS = 6  # each takes a pass over the data

_LONGER = "Raise warmup or thin, and leave step_size out to have it tuned."
_CAVEAT = (
    "This is a neural network, so its predictions were judged, on {rows:,} training rows, and not "
    "its weights. Passing means that the chains have settled, move, and predict those rows alike. "
    "It does not mean that the draws follow the posterior, or that intervals are wide enough away "
    "from the data: check those on held-out rows."
)


def judge_predictions(
    posterior: Posterior,
    theta: np.ndarray,
    stats: Mapping[str, np.ndarray],
    temperature: float,
    prior_weight: float = 1.0,
    known: Sequence[Finding] = (),
) -> Verdict:
    """The verdict on draws of theta, with axes (chain, draw, weight), and on `known` faults.

    Their target is (likelihood × prior^`prior_weight`)^(1/`temperature`).
    """
    notes = [_CAVEAT.format(rows=min(ROWS, posterior.table.size))]
    if temperature != 1:
        notes.insert(0, _tempering_note(temperature, prior_weight))
    if any(finding.fault == Fault.NOT_FINITE for finding in known):
        return Verdict(tuple(known), notes=tuple(notes))
    values = row_log_likelihoods(posterior, theta)
    if unusable := list(_unusable(values, temperature)):
        return Verdict((*known, *unusable), notes=tuple(notes))
    moving = values[..., np.ptp(values, axis=1).all(0)]
    size, r_hat = np.median(bulk_mixing(moving), axis=1).tolist()
    notes.append(
        f"A typical row's log likelihood has R-hat {r_hat:.2f}, and "
        f"{size:.0f} effective draws in the {values[..., 0].size} that were judged."
    )
    kinetic = list(_kinetic(stats, temperature))
    biased = kinetic or _configurational(posterior, theta, temperature, prior_weight)
    findings = (*known, *_unsettled(values, moving), *_apart(values), *biased)
    return Verdict(findings, {}, {}, size, tuple(notes))


def row_log_likelihoods(
    posterior: Posterior, theta: np.ndarray, index: np.ndarray | None = None
) -> np.ndarray:
    """Of these rows, or else a fixed sample, at evenly spaced draws: (chain, draw, row)."""
    table, (chains, draws, _) = posterior.table, theta.shape
    if index is None:
        index = np.sort(np.random.default_rng(0).choice(table.size, min(ROWS, table.size), False))
    count = len(index)
    rows = table.take(index, np.ones(count)).blocks(table.block_size)
    no_rows = rows[0]._replace(weights=0 * rows[0].weights)
    judged = theta[:, :: max(1, -(-draws // DRAWS))]

    def at(draw: np.ndarray) -> np.ndarray:
        """Not finite where the prior is not, since the loop does not look at its value."""
        values = np.hstack([posterior.log_likelihoods(draw[None], block)[0] for block in rows])
        return values[:count] + 0 * posterior.log_density(draw[None], no_rows, True)[0]

    with np.errstate(invalid="ignore"):
        values = [at(draw.astype(posterior.dtype)) for chain in judged for draw in chain]
    posterior.passes += len(values) * count / table.size
    return np.array(values, float).reshape(chains, judged.shape[1], count)


def _tempering_note(temperature: float, prior_weight: float) -> str:
    prior = f", and their prior is {prior_weight**-0.5:.2g} times as wide" * (prior_weight != 1)
    return (
        f"These draws are not from the posterior: their temperature is {temperature:.2g}, not 1"
        f"{prior}. Use them to predict, and do not read their spread as a credible interval."
    )


def _unusable(values: np.ndarray, temperature: float) -> Iterator[Finding]:
    draws = values.shape[1]
    if draws < FEWEST_DRAWS:
        text = f"{draws} draws a chain are too few to check. Ask for {FEWEST_DRAWS} or more."
        yield Finding(Fault.CUT_SHORT, text)
    elif temperature == 0:
        text = "At temperature 0 the chains seek a mode, and are not draws. Raise the temperature."
        yield Finding(Fault.FROZEN, text)
    elif (bad := ~np.isfinite(values).all((1, 2))).any():
        yield Finding(
            Fault.NOT_FINITE,
            f"In chain {bad.argmax()}, the prior or a likelihood is not finite. Use a smaller "
            "step_size, declare bounds as supports, and write log_softmax for log(softmax).",
        )
    elif not (moves := np.ptp(values[:, draws // 2 :], axis=1) > 0).all(0).any():
        yield Finding(
            Fault.FROZEN,
            f"Chain {moves.sum(1).argmin()} is frozen: its predictions have stopped changing. "
            "Leave step_size out to have it tuned.",
        )


def _unsettled(values: np.ndarray, moving: np.ndarray) -> Iterator[Finding]:
    """The fit to the rows still changes, or draws are nearly copies of their neighbours."""
    half, fit = values.shape[1] // 2, values.mean(2)
    change = Estimate.mean_of((fit[:, -half:] - fit[:, :half]).ravel())
    if change.at_least > MOST_DRIFT:
        yield Finding(
            Fault.SLOW,
            f"The chains have not settled: the log likelihood moved by {change.value:+.2g} a row "
            f"from the first half of the draws to the second. {_LONGER}",
        )
    elif (memory := _memory(moving)) > MOST_MEMORY:
        yield Finding(
            Fault.SLOW,
            f"The chains only creep: a typical row's log likelihood has a correlation of "
            f"{memory:.2f} between draws an eighth of the run apart. {_LONGER}",
        )


def _memory(values: np.ndarray) -> float:
    """By the variogram, which unlike an autocorrelation nears 1 on a short and steady trend."""
    lag = max(1, values.shape[1] // 8)
    change = np.mean((values[:, lag:] - values[:, :-lag]) ** 2, axis=1)
    return float(np.median(1 - change / (2 * values.var(1, ddof=1))))


def _apart(values: np.ndarray) -> Iterator[Finding]:
    """Some chain predicts the rows much worse than all do together."""
    chains, draws, _ = values.shape
    own = np.logaddexp.reduce(values, axis=1, dtype=float) - np.log(draws)
    gaps = np.mean(np.logaddexp.reduce(own) - np.log(chains) - own, axis=1)
    if gaps.max() > MOST_GAP:
        yield Finding(
            Fault.SLOW,
            f"The chains disagree: chain {gaps.argmax()} gives the rows a log likelihood "
            f"{gaps.max():.2g} a row below that of all chains together. {_LONGER} If that does "
            "not help, they are in modes that predict differently.",
        )


def _kinetic(stats: Mapping[str, np.ndarray], temperature: float) -> Iterator[Finding]:
    if "kinetic_temperature" not in stats:
        return
    ratios = stats["kinetic_temperature"].mean(1) / temperature
    worst = int(np.argmax(np.maximum(ratios, 1 / np.maximum(ratios, 1e-30))))
    if not 1 / MOST_TEMPERATURE_RATIO <= ratios[worst] <= MOST_TEMPERATURE_RATIO:
        advice = (
            "Raise warmup or batch_size, or lower any step_size." if ratios[worst] > 1 else _LONGER
        )
        yield Finding(
            Fault.BIAS,
            f"The kinetic temperature of chain {worst} is {ratios[worst]:.2g} times the target's. "
            f"{advice}",
        )


def _configurational(
    posterior: Posterior, theta: np.ndarray, temperature: float, prior_weight: float
) -> Iterator[Finding]:
    """θ·∇U averages to T a weight. Far more shows weights that were flung out, momentum or none.

    Less is let pass: weights that the data does not hold take long to spread over their prior.
    """
    flat = theta.reshape(-1, theta.shape[-1])
    points = flat[np.linspace(0, len(flat) - 1, TEMPERATURE_DRAWS).astype(int)]

    def slope(point: np.ndarray) -> np.ndarray:
        prior = posterior.evaluate(point, posterior.no_rows())[1]
        return posterior.evaluate(point, with_prior=False)[1] + prior_weight * prior

    temperatures = np.array([-np.mean(point * slope(point)) for point in points])
    ratio = Estimate.mean_of(temperatures / temperature)
    if ratio.value > 0 and ratio.at_least > MOST_TEMPERATURE_RATIO:
        yield Finding(
            Fault.BIAS,
            f"The weights' configurational temperature is {ratio.value:.2g} times the target's, so "
            "they are too large. Raise warmup or batch_size, or lower any step_size.",
        )
