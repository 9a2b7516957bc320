"""The banana and the three mixtures, each with an exact sampler to start from and compare with."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

CENTRES = np.array([-5.0, 0.0, 5.0])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Banana:
    leapfrog_steps = 100  # it is long and thin

    def log_density(self, x):
        return -(0.01 * x[0] ** 2 + (x[1] + 0.1 * x[0] ** 2 - 10) ** 2) / 2

    def draw(self, rng, count):
        along, across = rng.normal(size=(2, count))
        return np.column_stack([10 * along, 10 - 10 * along**2 + across])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mixture:
    """Three normals of equal weight. The outer two's variance is the middle one's inverse."""

    leapfrog_steps = 10

    variance: float

    @property
    def sds(self):
        return self.variance ** np.array([-0.5, 0.5, -0.5])

    def log_density(self, x):
        return jax.nn.logsumexp(-(((x - CENTRES) / self.sds) ** 2) / 2 - jnp.log(self.sds))

    def draw(self, rng, count):
        component = rng.integers(3, size=(count, 1))
        return rng.normal(CENTRES[component], self.sds[component])


TARGETS = {"Banana": Banana(), "GMM1": Mixture(1.0), "GMM2": Mixture(0.5), "GMM3": Mixture(0.3)}
