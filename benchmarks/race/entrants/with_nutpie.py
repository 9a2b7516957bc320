"""nutpie on a gradient derived by hand: one chain, so that there is one warm-up to pay for."""

import time

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from race import by_hand, forms
from race.fused import FusedLogistic
from race.indexed import Indexed

SETTINGS = {"whiten": True, "tune": 100, "low_rank_modified_mass_matrix": False}


class Single:
    """A dense design that BLAS multiplies in float32, which halves the memory to read."""

    __array_ufunc__ = None

    def __init__(self, x):
        self.x, self.shape = x, x.shape

    def __matmul__(self, b):
        return (self.x @ b.astype(np.float32)).astype(float)

    def __rmatmul__(self, residuals):
        return residuals.astype(np.float32) @ self.x


def dense(entry):
    density = forms.handwritten(entry.posterior, Single(entry.posterior.data["x"]))
    return sample(entry, density, forms.sparse_density(entry.posterior), **entry.settled(SETTINGS))


def indexed(entry):
    family = by_hand.NegativeBinomial if forms.has_phi(entry.posterior) else FusedLogistic
    density = family(Indexed(entry.posterior.data["x"]), entry.posterior.data["y"])
    return sample(entry, density, forms.sparse_density(entry.posterior), **entry.settled(SETTINGS))


def merged(entry):
    """Rows with the same predictors become one binomial row. Finding them is timed."""
    whole = forms.sparse_density(entry.posterior)

    def run():
        fingerprint = whole.x @ np.random.default_rng(0).normal(size=whole.dimension)
        _, first, cell = np.unique(fingerprint, return_index=True, return_inverse=True)
        x, counts = whole.x[first], (np.bincount(cell, whole.y), np.bincount(cell))
        entry.notes["rows"] = len(first)
        density = by_hand.Logistic(Indexed(x.toarray()), *counts)
        yield from sample(entry, density, by_hand.Logistic(x, *counts), **entry.settled(SETTINGS))

    return run()


def sample(entry, density, sparse_density, *, whiten, tune, **settings):
    mode, root = by_hand.laplace(sparse_density)
    root = root if whiten else np.diag(np.linalg.norm(root, axis=1))
    draws, entry.notes["gradients"] = [], 0

    def log_density(z):
        entry.notes["gradients"] += 1
        value, gradient = density(mode + root @ z)
        return value, gradient @ root

    def record(z):  # nutpie calls this once for each draw, those of the warm-up too
        draws.append(mode + root @ z)
        return {"nothing": np.zeros(1)}

    start = np.random.default_rng(entry.seed).normal(size=len(mode)) if whiten else 0 * mode + 0.01
    model = from_pyfunc(
        len(mode),
        make_logp_fn=lambda: log_density,
        make_expand_fn=lambda *_: record,
        expanded_dtypes=[np.dtype(float)],
        expanded_shapes=[(1,)],
        expanded_names=["nothing"],
        make_initial_point_fn=lambda _: start,
    )
    options = {"chains": 1, "cores": 1, "progress_bar": False, "blocking": False}
    sampler = nutpie.sample(model, draws=50_000, tune=tune, seed=entry.seed, **options, **settings)
    seen = tune
    try:
        while True:
            time.sleep(0.05)
            fresh = draws[seen:]
            seen += len(fresh)
            yield forms.constrained(entry.posterior, np.reshape(fresh, (-1, len(mode))))
    finally:
        sampler.cancel()
