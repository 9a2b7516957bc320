"""Several modes, each with its own whitening, and how much a point belongs to each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ergodica.geometry.metrics import Dense
from ergodica.geometry.transforms import Preconditioner

DEGREES = 8  # of Student's t, whose tails keep a point's memberships from changing steeply


@dataclass(frozen=True, eq=False)
class Mixture:
    """A Student's t for each mode. Points have axes (point, coordinate), and each has a `mode`.

    A point's membership rₖ(θ) is mode k's part of the mixture's density there. Memberships sum to
    1, so the law π(θ)·rₖ(θ) of a point and its mode has the margin π, however rough the mixture is.
    """

    origins: np.ndarray
    factors: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, parts: list[Preconditioner], shares: np.ndarray) -> "Mixture":
        unit = np.eye(len(parts[0].origin))
        origins, factors = [x.origin for x in parts], [x.factor @ unit for x in parts]
        return cls(np.array(origins, float), np.array(factors), shares)

    def stored(self) -> dict[str, np.ndarray]:
        return {"origins": self.origins, "factors": self.factors, "shares": self.shares}

    @property
    def parts(self) -> list[Preconditioner]:
        pairs = zip(self.origins, self.factors, strict=True)
        return [Preconditioner(origin, Dense(factor)) for origin, factor in pairs]

    @cached_property
    def log_volumes(self) -> np.ndarray:
        return np.linalg.slogdet(self.factors)[1]

    @cached_property
    def inverses(self) -> np.ndarray:
        return np.linalg.inv(self.factors)

    def offset(self, position: np.ndarray, mode: np.ndarray) -> np.ndarray:
        """The change in theta for a change of position in each point's own whitening."""
        return _own(position @ self.factors.mT, mode)

    def pull_back(self, gradient: np.ndarray, mode: np.ndarray) -> np.ndarray:
        return _own(gradient @ self.factors, mode)

    def carried(self, theta: np.ndarray, mode: np.ndarray, to: np.ndarray) -> np.ndarray:
        """Each point mapped from its `mode` to the mode `to`, keeping its whitened position."""
        return self.origins[to] + self.offset(_own(self._positions(theta), mode), to)

    def draw_modes(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random mode for each point, with its memberships as the probabilities."""
        logs = self._log_memberships(np.sum(self._positions(theta) ** 2, axis=-1))
        return np.argmax(logs + rng.gumbel(size=logs.shape), axis=0)

    def log_membership(self, theta: np.ndarray, mode: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log of each point's membership of its own mode, and its gradient."""
        positions = self._positions(theta)
        logs = self._log_memberships(squares := np.sum(positions**2, axis=-1))
        pulls = (DEGREES + theta.shape[-1]) / (DEGREES + squares)
        slopes = -pulls[..., None] * positions @ self.inverses
        return _own(logs, mode), _own(slopes, mode) - np.sum(np.exp(logs)[..., None] * slopes, 0)

    def _positions(self, theta: np.ndarray) -> np.ndarray:
        return (theta - self.origins[:, None]) @ self.inverses.mT

    def _log_memberships(self, squares: np.ndarray) -> np.ndarray:
        logs = -(DEGREES + self.origins.shape[1]) / 2 * np.log1p(squares / DEGREES)
        logs += (np.log(self.shares) - self.log_volumes)[:, None]
        return logs - np.logaddexp.reduce(logs)


def _own(by_mode: np.ndarray, mode: np.ndarray) -> np.ndarray:
    return by_mode[mode, np.arange(len(mode))]
