"""HMC for a posterior with separate modes, between which walkers jump."""

from dataclasses import dataclass

import numpy as np

from ergodica.backend.random import Key
from ergodica.geometry.mixture import Mixture
from ergodica.integrators.metropolis import acceptance
from ergodica.posterior.oracle import Oracle
from ergodica.samplers.base import Info, State
from ergodica.samplers.exact import HMC


@dataclass(frozen=True, kw_only=True)
class JumpingHMC(HMC):
    """Three moves, each of which keeps the law π(θ)·rₖ(θ) of a point and its mode k in `mixture`.

    The mode is drawn given the point. A jump is proposed to the same place in a mode j, chosen with
    chance pⱼ, and with F for a mode's factor it jumps with probability

        min(1, π(θ′) rⱼ(θ′) |Fⱼ| pₖ / (π(θ) rₖ(θ) |Fₖ| pⱼ))

    It then follows a path in its mode's whitening. So the modes' weights are exact, whatever the
    mixture's shares. It runs in NumPy, on theta itself.
    """

    mixture: Mixture | None = None

    def advance(self, key: Key, state: State, oracle: Oracle) -> tuple[State, Info]:
        assert self.mixture is not None
        mixture, dtype = self.mixture, state.position.dtype
        theta, mode = _jumped(key, mixture, state.position, oracle)
        log_density, _ = oracle.exact(theta)

        def at(position: np.ndarray) -> np.ndarray:
            return (theta + mixture.offset(position, mode)).astype(dtype)

        def in_its_mode(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            value, gradient = log_density(point := at(position))
            log_membership, slope = mixture.log_membership(point, mode)
            return value + log_membership, mixture.pull_back(gradient + slope, mode).astype(dtype)

        moved, info = self._move(key, state._replace(position=np.zeros_like(theta)), in_its_mode)
        end = at(moved.position)
        info["lp"] = info["lp"] - mixture.log_membership(end, mode)[0]
        info |= {"passes": info["passes"] + 1, "mode": mode.astype(np.int32)}
        return moved._replace(position=end), info


def _jumped(
    rng: np.random.Generator, mixture: Mixture, theta: np.ndarray, oracle: Oracle
) -> tuple[np.ndarray, np.ndarray]:
    """Each walker's point and mode after one proposed jump. Small modes are proposed more often
    than their shares, in case those are too low."""
    log_density, _ = oracle.exact(theta)
    mode, chances = mixture.draw_modes(theta, rng), np.sqrt(mixture.shares)
    other = rng.choice(len(chances), len(theta), p=chances / chances.sum())

    def log_weight(points: np.ndarray, modes: np.ndarray) -> np.ndarray:
        joint = log_density(points)[0] + mixture.log_membership(points, modes)[0]
        return joint + (mixture.log_volumes - np.log(chances))[modes]

    offered = mixture.carried(theta, mode, other).astype(theta.dtype)
    loss = log_weight(theta, mode) - log_weight(offered, other)
    jumps = (rng.random(len(theta)) < acceptance(loss)) & (other != mode)
    return np.where(jumps[:, None], offered, theta), np.where(jumps, other, mode)
