"""The likelihood's observed information on its coefficients, at a rough fit."""

from typing import NamedTuple

import numpy as np

from ergodica.posterior.differences import hessian_products
from ergodica.posterior.protocol import MOST_DENSE, Posterior, Subset
from ergodica.reparameterisation.assembly import SparsityPattern
from ergodica.reparameterisation.posterior import multipliers_at, safe_divide

PROBES = 32
EXPLAINED = 0.5  # the share of a coordinate's information for which the latent ones can stand in
NEARLY_DIAGONAL = 2  # the factor by which eigenvalues of a correlation matrix may differ from 1
RIDGE = 1e-5  # of the diagonal, which keeps a singular matrix positive through float32 rounding


class Information(NamedTuple):
    """The likelihood's curvature among the coordinates `places`. With no `correlations`, only its
    diagonal is known."""

    places: np.ndarray
    diagonal: np.ndarray
    correlations: np.ndarray | None

    def among(self, places: np.ndarray) -> "Information":
        own = np.searchsorted(self.places, places)
        whole = None if self.correlations is None else self.correlations[np.ix_(own, own)]
        return Information(places, self.diagonal[own], whole)

    def entries(self, edges: np.ndarray) -> np.ndarray:
        """The diagonal, with a ridge for positive definiteness, then the entries at `edges`."""
        if self.correlations is None or not len(edges):
            return self.diagonal
        (i, j), kept = edges.T, np.eye(len(self.places))
        kept[i, j] = kept[j, i] = self.correlations[i, j]
        ridge = RIDGE - min(0, np.linalg.eigvalsh(kept)[0])
        roots = self.diagonal**0.5
        return np.concatenate([self.diagonal * (1 + ridge), kept[i, j] * roots[i] * roots[j]])


def measure_information(
    posterior: Posterior,
    theta: np.ndarray,
    places: np.ndarray,
    rows: Subset | None,
    rng: np.random.Generator,
) -> Information:
    """The information on the coefficients at `places`. For many, only the diagonal is estimated,
    from products with random signs."""
    if not posterior.target.log_likelihood:
        return Information(places, np.zeros(len(places)), None)
    multipliers = multipliers_at(posterior, theta)

    def gradients(thetas: np.ndarray) -> np.ndarray:
        values, slopes = posterior.evaluate(thetas, rows, with_prior=False)
        return np.where(np.isfinite(values)[..., None], slopes, np.nan)

    def times(columns: np.ndarray) -> np.ndarray:
        steps = np.zeros((len(theta), columns.shape[1]))
        steps[places] = safe_divide(columns.T, multipliers[places]).T
        products = hessian_products(gradients, theta, steps)[places]
        return np.nan_to_num(safe_divide(products.T, multipliers[places]).T, posinf=0, neginf=0)

    length = max(1, abs(theta * multipliers)[places].max())  # a step that is too long is shortened
    if len(places) > MOST_DENSE:
        signs = rng.choice([-length, length], (len(places), PROBES))
        return Information(places, abs((times(signs) / signs).mean(1)), None)
    matrix = times(length * np.eye(len(places))) / length
    diagonal = matrix.diagonal().clip(0)
    roots = np.where(diagonal > 0, diagonal, np.inf) ** 0.5
    return Information(places, diagonal, (matrix + matrix.T) / (2 * np.outer(roots, roots)))


def candidate_patterns(
    information: Information, latent: np.ndarray, ties: np.ndarray
) -> list[SparsityPattern]:
    """Sparsity patterns for the precision, the best first. `ties` are the prior's edges in theta.

    Where the likelihood correlates coefficients, the first pattern has those edges too. Its latent
    coordinates then include those that the others can stand in for, such as an intercept.
    """
    no_edges = np.zeros((0, 2), int)
    diagonal = SparsityPattern(latent, np.searchsorted(latent, ties), no_edges)
    if information.correlations is None:
        return [diagonal]
    own = np.searchsorted(information.places, latent)
    joined = np.union1d(
        latent, information.places[np.sum(information.correlations[own] ** 2, 0) > EXPLAINED]
    )
    correlations = information.among(joined).correlations
    assert correlations is not None
    np.fill_diagonal(correlations, 1)
    spectrum = np.linalg.eigvalsh(correlations)
    if spectrum[0] > 1 / NEARLY_DIAGONAL and spectrum[-1] < NEARLY_DIAGONAL:
        return [diagonal]
    edges = np.argwhere(np.triu(abs(correlations) > 1e-5, 1))
    return [SparsityPattern(joined, np.searchsorted(joined, ties), edges), diagonal]
