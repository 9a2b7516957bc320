"""A model and its posterior in the coordinates of a transport map."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ergodica.backend.compiling import compiled
from ergodica.backend.lazy import Array, flatten_util
from ergodica.backend.trees import PyTree
from ergodica.posterior.batches import Scores
from ergodica.posterior.protocol import Posterior, Subset
from ergodica.reparameterisation.assembly import PrecisionAssembly, SparsityPattern
from ergodica.reparameterisation.products import Products, find_products, multiplier_function
from ergodica.reparameterisation.tails import TailMap
from ergodica.reparameterisation.transport import POINTS, Expansion, Image, Transport
from ergodica.target.density import log_likelihood, log_prior
from ergodica.target.model import Target
from ergodica.target.supports import Real
from ergodica.target.table import Rows


class Reparameterised(Target):
    """A model with z in the place of its latent coordinates. Its draws are the model's own."""

    def __init__(self, transport: Transport) -> None:
        self.transport, self.written = transport, transport.target
        space, self._has_open_loop = self.written._space, self.written._has_open_loop
        params = space.structure.unflatten([Real(each.free_shape) for each in space.supports])
        super().__init__(self._prior, self.written.log_likelihood and self._likelihood, params)

    def images(self, positions: np.ndarray) -> Iterator[Image]:
        """The images of positions with axes (point, coordinate), `POINTS` at a time."""
        for first in range(0, len(positions), POINTS):
            with np.errstate(all="ignore"):
                image = self.transport(positions[first : first + POINTS])
            yield image

    def theta(self, positions: np.ndarray) -> np.ndarray:
        """The written model's coordinates, over any leading axes."""
        images = self.images(positions.reshape(-1, positions.shape[-1]))
        parts = [image.theta.astype(positions.dtype) for image in images]
        return np.concatenate(parts).reshape(positions.shape) if parts else positions

    def positions(self, theta: np.ndarray) -> np.ndarray:
        """The inverse of `theta`, for axes (point, coordinate)."""
        rough, tails = theta.astype(float), self.transport.tails
        rough[:, tails.places] = tails.inverse(rough[:, tails.places])
        chunks = (slice(first, first + POINTS) for first in range(0, len(theta), POINTS))
        pairs = zip(self.images(rough), chunks, strict=True)
        return np.vstack([image.positions_at(theta[own], rough[own]) for image, own in pairs])

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters that have latent coordinates."""
        space, latent = self._space, self.transport.assembly.pattern.latent
        parts = space.split(np.isin(range(space.size), latent))
        return tuple(name for name, part in zip(space.names, parts, strict=True) if part.any())

    def _draws(self, theta: np.ndarray) -> PyTree:
        return self.written._draws(self.theta(theta))

    def _written_units(self, theta: np.ndarray) -> np.ndarray:
        nudged = self.theta(np.vstack([theta, theta + np.eye(len(theta))]))
        return safe_divide(np.ones(len(theta)), abs(nudged[1:].diagonal() - nudged[0]))

    def _prior(self, params: PyTree) -> Array:
        image = self._image(params)
        return log_prior(self.written, image.theta[0]) + image.log_jacobian[0]

    def _likelihood(self, params: PyTree, row: PyTree) -> Array:
        return log_likelihood(self.written, self._image(params).theta[0], row)

    def _image(self, params: PyTree) -> Image:
        return self.transport.traced(flatten_util.ravel_pytree(params)[0][None])


class ReparameterisedPosterior(Posterior):
    """The posterior as it was `written`, evaluated at the images of points under the map."""

    target: Reparameterised

    def __init__(
        self,
        written: Posterior,
        products: Products,
        assembly: PrecisionAssembly,
        expansion: Expansion,
        tails: TailMap,
    ) -> None:
        self.written, self._products = written, products
        self.assembly, self.expansion, self.tails = assembly, expansion, tails
        self.table, self.backend, self.dtype = written.table, written.backend, written.dtype
        model = written.target, example_row(written), self.dtype
        self.target = Reparameterised(Transport(*model, assembly, expansion, tails))

    @classmethod
    def restored(cls, written: Posterior, stored: dict[str, Any]) -> "ReparameterisedPosterior":
        assembly = PrecisionAssembly.of(SparsityPattern(**stored["pattern"]))
        assert assembly is not None
        products = find_products(written.target, example_row(written))
        expansion, tails = Expansion(**stored["expansion"]), TailMap(**stored["tails"])
        return cls(written, products, assembly, expansion, tails)

    def with_tails(self, tails: TailMap) -> "ReparameterisedPosterior":
        return type(self)(self.written, self._products, self.assembly, self.expansion, tails)

    def stored(self) -> dict[str, Any]:
        return {
            "pattern": self.assembly.pattern._asdict(),
            "expansion": self.expansion._asdict(),
            "tails": self.tails._asdict(),
        }

    @property
    def passes(self) -> float:
        return self.written.passes

    @passes.setter
    def passes(self, value: float) -> None:
        self.written.passes = value

    def subset(self, rows: Rows, share: float, is_replicated: bool = False) -> Subset:
        """The written posterior's subset. On a CPU, a linear term in the coefficients gives it the
        whole table's gradient at the anchor.

        The sampler's own control variate subtracts gradients in coordinates whose meaning changes
        with the scales, which would leave most of a batch's error. The compiled loop has only that.
        """
        subset = self.written.subset(rows, share, is_replicated)
        if not (share and self.backend.is_cpu):
            return subset
        return subset._replace(tilt=self._table_gradient - self._likelihood_gradient(subset))

    def log_likelihoods(self, thetas: np.ndarray, rows: Rows) -> np.ndarray:
        return self.written.log_likelihoods(self.target.theta(thetas), rows)

    def log_density(
        self, thetas: np.ndarray, rows: Rows, with_prior: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.evaluate(thetas, self.subset(rows, 0, is_replicated=True), with_prior)

    @np.errstate(all="ignore")
    def evaluate(
        self, thetas: np.ndarray, rows: Subset | None = None, with_prior: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        tilt = np.zeros(self.dimension) if rows is None or rows.tilt is None else rows.tilt
        values, gradients = [], []
        for image in self.target.images(thetas.reshape(-1, self.dimension)):
            value, slope = self.written.evaluate(image.theta, rows, with_prior)
            values.append(value + image.coefficients @ tilt + with_prior * image.log_jacobian)
            gradients.append(image.pull_back(slope, tilt, with_prior))
        shape = thetas.shape
        return np.hstack(values).reshape(shape[:-1])[()], np.vstack(gradients).reshape(shape)

    def influence(self, anchor: np.ndarray, offsets: np.ndarray) -> Scores:
        """The rows' influence along straight lines in the coefficients, since a subset's linear
        term cancels only what is linear in those."""
        images = self.target.images(np.vstack([anchor, anchor + offsets]))
        coefficients = np.vstack([image.coefficients for image in images])
        steps = self._in_theta(coefficients[1:] - coefficients[0])
        centre = self.expansion.anchor + self._in_theta(coefficients[0] - self._coefficients)
        return replace(self.written.influence(centre, steps), probes=np.vstack([anchor, offsets]))

    @contextmanager
    def in_precision(self, dtype: DTypeLike) -> Iterator[Posterior]:
        with self.written.in_precision(dtype) as written:
            yield type(self)(written, self._products, self.assembly, self.expansion, self.tails)

    @cached_property
    def _multipliers(self) -> np.ndarray:
        return multipliers_at(self.written, self.expansion.anchor)

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return self.expansion.anchor * self._multipliers

    @cached_property
    def _table_gradient(self) -> np.ndarray:
        return self._likelihood_gradient(None)

    def _likelihood_gradient(self, rows: Subset | None) -> np.ndarray:
        """The likelihood's gradient in the coefficients, at the anchor."""
        return self._in_theta(self.written.evaluate(self.expansion.anchor, rows, False)[1])

    def _in_theta(self, x: np.ndarray) -> np.ndarray:
        """x ÷ the anchor's multipliers, and 0 at the scales that those depend on."""
        return safe_divide(x, self._multipliers) * ~self._products.scales


def example_row(posterior: Posterior) -> PyTree:
    return posterior.table.take(np.array(0), np.array(1)).values


def multipliers_at(posterior: Posterior, theta: np.ndarray) -> np.ndarray:
    row, rounded = example_row(posterior), theta.astype(posterior.dtype)
    return np.asarray(_multipliers(posterior.target, row, rounded), float)


def safe_divide(x: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """x / multipliers, and 0 where a multiplier is so small that nothing can be measured."""
    return x / np.where(abs(multipliers) > 1e-15, multipliers, np.inf)


@compiled
def _multipliers(target: Target, row: PyTree, theta: Array) -> Array:
    return multiplier_function(target, row)(theta)
