"""Random starts for the search for modes: from the prior, and from around the given start."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ergodica.backend.arrays import select
from ergodica.posterior.protocol import Posterior, Subset
from ergodica.warmup.newton import Mode

FITS, PAIRS = 10, 16  # in fitting a normal to the prior: rounds, and antithetic pairs in each
CHAINS, TRIES = 32, 8  # chains on the prior; each start is the best of so many of their draws
FLAT = 5e-7  # the precision below which a prior says nothing of where to start
NEAREST, FURTHEST = 0.5, 30
FURTHEST_WITH_LOOP = 2  # far out, an adaptive solver may take without end


class StartDistribution(NamedTuple):
    """Some starts are from the prior, in the coordinates in which it is proper.

    The rest lie around `start` at distances from near to far, which serves where the prior is flat
    or much too vague, and for a `Density`.

    Attributes:
        unit: each coordinate's unit for those distances.
        mean, sd: of a normal that is fitted to the prior. The sd is infinite where that is flat.
    """

    start: np.ndarray
    unit: np.ndarray
    furthest: float
    mean: np.ndarray
    sd: np.ndarray

    @classmethod
    def around(
        cls, posterior: Posterior, start: np.ndarray, mode: Mode, rng: np.random.Generator
    ) -> "StartDistribution":
        """The distribution around `start`. A first `mode` sets its units and held values."""
        start = np.where(mode.held, mode.theta, start)
        unit = np.fmax(1, posterior.target._written_units(start))
        furthest = FURTHEST_WITH_LOOP if posterior.target._has_open_loop else FURTHEST
        if mode.converged and not posterior.target._has_open_loop:
            unit = np.maximum.reduce([unit, abs(mode.theta - start) / 8, mode.basis.row_norms()])
        mean, sd = start, np.full(len(start), np.inf)
        if posterior.target.log_likelihood:
            mean, sd = fitted_prior(posterior, start, mode.held, rng)
        return cls(start, unit * ~mode.held, furthest, mean, sd)

    @property
    def scale(self) -> np.ndarray:
        """For each coordinate, how far apart starts typically are."""
        return np.where(np.isfinite(self.sd), self.sd, self.unit)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """An even `count` of starts, with the fitted normal in place of the prior."""
        from_prior = np.arange(count)[:, None] % 2 & np.isfinite(self.sd)
        normal = self.mean + self.scale * rng.normal(size=(count, len(self.start)))
        return np.where(from_prior, normal, self._nearby(count, rng))

    def screened(
        self, posterior: Posterior, count: int, rows: Subset | None, rng: np.random.Generator
    ) -> np.ndarray:
        """Starts of which most are from the prior itself, each the best of a few on `rows`."""
        starts, is_proper = self._nearby(count, rng), np.isfinite(self.sd)
        if not is_proper.any():
            return starts
        chain = self._prior_chain(posterior, rng)
        for places in np.array_split(rng.permutation(count)[count // 4 :], -(-count // CHAINS)):
            tries = np.array(list(itertools.islice(chain, 0, 2 * TRIES, 2)))[:, : len(places)]
            tries = np.where(is_proper, tries, starts[places])
            heights = np.nan_to_num(posterior.evaluate(tries, rows)[0], nan=-np.inf)
            starts[places] = tries[heights.argmax(0), np.arange(len(places))]
        return starts

    def _nearby(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Starts around `start` in antithetic pairs, within twice the prior's sd of it."""
        reaches = np.geomspace(NEAREST, self.furthest, count // 2)[:, None] * self.unit
        offsets = np.minimum(reaches, 2 * self.sd) * rng.uniform(-1, 1, reaches.shape)
        return self.start + np.vstack([offsets, -offsets])

    def _prior_chain(self, posterior: Posterior, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Chains on the prior's proper coordinates, by Barker's proposal (Livingstone and Zanella
        2022), which a steep gradient cannot throw far."""
        sd, no_rows = np.where(np.isfinite(self.sd), self.sd, 0), posterior.no_rows()
        shape, step = (CHAINS, len(sd)), 1.3 * sd / np.count_nonzero(sd) ** (1 / 6)
        value, gradient = posterior.evaluate(theta := np.tile(self.mean, (CHAINS, 1)), no_rows)
        for number in itertools.count():
            move = step * rng.normal(size=shape)
            move *= np.where(rng.logistic(size=shape) < move * gradient, 1, -1)
            new_value, new_gradient = posterior.evaluate(theta + move, no_rows)
            back = np.logaddexp(0, -move * gradient) - np.logaddexp(0, move * new_gradient)
            moves = new_value - value + back.sum(1) > -rng.exponential(size=CHAINS)
            theta, value, gradient = select(
                moves, (theta + move, new_value, new_gradient), (theta, value, gradient)
            )
            if number >= 2 * TRIES:
                yield theta


@np.errstate(all="ignore")
def fitted_prior(
    posterior: Posterior, start: np.ndarray, held: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The means and sds of independent normals that approximate the prior, given the `held`.

    Each round regresses the prior's gradient on draws from the last: the slope is minus the
    precision, and the mean is where the line is zero. The line is followed only as far as it fits.
    An sd is infinite where the prior is flat.
    """
    no_rows = posterior.no_rows()
    mean, sd, is_proper = start, np.ones(len(start)), np.zeros(len(start), bool)
    for _ in range(FITS):
        z = rng.normal(size=(PAIRS, len(start))) * ~held
        gradients = posterior.gradients(mean + sd * np.stack([z, -z]), no_rows)
        if (finite := np.isfinite(gradients).all((0, 2))).sum() < PAIRS / 4:
            break
        z, gradients = np.vstack([z[finite], -z[finite]]), np.concatenate(gradients[:, finite])
        slope = np.sum(z * gradients, 0) / np.sum(z**2, 0)
        is_proper = (precision := -slope / sd) > FLAT
        fitted = np.where(is_proper, precision**-0.5, 1)
        move = np.where(is_proper, gradients.mean(0) / precision, 0)
        if (abs(np.log(fitted / sd)) < 0.3).all() and (abs(move) < sd / 2).all():
            break
        trust = np.fmax(0.2 * gradients.var(0) / np.var(gradients - slope * z, 0), 0.7)
        mean = mean + np.clip(move, -trust * sd, trust * sd)
        sd = np.clip(fitted, sd / (0.7 + trust), sd * (0.7 + trust))
    return mean, np.where(is_proper, sd, np.inf)
