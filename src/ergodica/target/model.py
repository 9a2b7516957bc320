"""The two kinds of target: a model of rows of data, and a bare density."""

from collections.abc import Callable

import numpy as np

from ergodica.backend import random
from ergodica.backend.arrays import Array
from ergodica.backend.lazy import ArrayLike, import_jax
from ergodica.backend.trees import PyTree
from ergodica.errors import ModelError
from ergodica.mistakes.calls import explained
from ergodica.target.labelled import LabelledArray
from ergodica.target.space import Space


class Target:
    """A log prior over parameters, and perhaps a log likelihood for each row of data."""

    gradient_noise: ArrayLike | None = None
    _indices_in_range = False
    """Whether the model made its own indices, so that no pass is needed to check them."""
    _coordinates_name: str | None = None
    """The name that checkpoints store for its coordinates, if those differ between releases."""
    _edition: int | None = None
    """The version that checkpoints store for its default priors and data, likewise."""
    _hidden_offset = 0.0
    """The size of a constant that it adds to its parameters, which are then rounded with it."""
    _has_bulky_arrays = False
    """Whether it reports `LabelledDraws` of which some arrays are too large to keep every draw."""
    _batched_log_likelihood: Callable[[PyTree, PyTree], Array] | None = None
    """One whose `log_likelihood` is slow under `jax.vmap` gives it for many rows at once."""
    _has_open_loop = False
    """Whether its trace has a loop of no fixed length, as an ODE solver's does."""

    def __init__(
        self,
        log_prior: Callable[[PyTree], ArrayLike],
        log_likelihood: Callable[[PyTree, PyTree], ArrayLike] | None,
        params: PyTree,
    ) -> None:
        self.log_prior = log_prior
        self.log_likelihood = log_likelihood
        self.params = params
        self._space = Space.of(params)

    def _draws(self, theta: np.ndarray) -> PyTree:
        """Draws as users see them, for theta with axes (chain, draw, coordinate)."""
        with np.errstate(all="ignore"):
            return self._report(self._space.constrain(theta)[0])

    def _report(self, draws: PyTree) -> PyTree:
        """What a fit shows for NumPy draws of `params`, whose leading axes are (chain, draw).

        A ready-made model overrides this to undo its own change of coordinates.
        """
        return draws

    def _written_units(self, theta: np.ndarray) -> np.ndarray:
        """How far each coordinate must move from theta for the user's own to move by 1."""
        return np.ones(len(theta))

    def _is_bulky(self, array: LabelledArray) -> bool:
        return False

    def _coordinate_names(self) -> list[str]:
        """What messages call each unconstrained coordinate."""
        return self._space.coordinate_names()

    def _coordinate_name(self, coordinate: int) -> str:
        return self._space.coordinate_name(coordinate)


@explained
class Model(Target):
    """A posterior whose log likelihood is a sum over rows.

    Args:
        log_prior: `log_prior(p)`, on the constrained scale. Jacobians are added for you.
        log_likelihood: `log_likelihood(p, row)`, a scalar for one row. Never scale it by the
            number of rows.
        params: a pytree. Each leaf is a support, or an array that means "real, starting here".

    Examples:
        >>> import ergodica as eg
        >>> model = eg.Model(
        ...     log_prior=lambda p: -0.5 * p["mean"] ** 2,
        ...     log_likelihood=lambda p, row: -0.5 * (row["y"] - p["mean"]) ** 2,
        ...     params={"mean": eg.real()},
        ... )
    """

    def __init__(
        self,
        log_prior: Callable[[PyTree], ArrayLike],
        log_likelihood: Callable[[PyTree, PyTree], ArrayLike],
        params: PyTree,
    ) -> None:
        _require_functions(log_prior=log_prior, log_likelihood=log_likelihood)
        import_jax()  # which decides what counts as a pytree
        super().__init__(log_prior, log_likelihood, params)


@explained
class Density(Target):
    """A target with no data.

    Args:
        log_density: `log_density(p)`, on the constrained scale, up to a constant.
        params: as for `Model`.
        gradient_noise: a variance V (a scalar, a diagonal or a matrix over the unconstrained
            coordinates). A fresh N(0, V) is added to every gradient that a sampler sees.

    Examples:
        >>> import ergodica as eg
        >>> double_well = eg.Density(lambda x: 2 * x**2 - x**4, eg.real(), gradient_noise=4.0)
    """

    def __init__(
        self,
        log_density: Callable[[PyTree], ArrayLike],
        params: PyTree,
        gradient_noise: ArrayLike | None = None,
    ) -> None:
        _require_functions(log_density=log_density)
        import_jax()
        super().__init__(log_density, None, params)
        self.log_density = log_density
        self.gradient_noise = gradient_noise
        if gradient_noise is not None:
            _check_variance(np.asarray(gradient_noise, np.float64), self._space.size)


def gradient_error(target: Target, key: random.Key, like: Array) -> Array:
    """Draws of the N(0, V) that a `gradient_noise` adds to gradients, with the shape of `like`."""
    variance = np.asarray(target.gradient_noise, float)
    normal = random.normal(key, like.shape, like.dtype)
    if variance.ndim < 2:
        return normal * np.broadcast_to(np.sqrt(variance.clip(0)), like.shape).astype(like.dtype)
    values, vectors = np.linalg.eigh(variance)
    return normal @ (vectors * np.sqrt(values.clip(0))).T.astype(like.dtype)


def _require_functions(**functions: object) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise ModelError(f"{name} must be a function, but got {function!r}.")


def _check_variance(variance: np.ndarray, size: int) -> None:
    if variance.shape not in [(), (size,), (size, size)]:
        raise ModelError(
            f"gradient_noise must be a scalar, or have shape ({size},) or ({size}, {size}), "
            f"but has shape {variance.shape}."
        )
    spectrum = np.linalg.eigvalsh(variance) if variance.ndim == 2 else variance
    if not (np.allclose(variance, variance.T) and spectrum.min() >= -1e-6 * abs(spectrum).max()):
        raise ModelError("gradient_noise is a variance: symmetric, with no negative eigenvalue.")
