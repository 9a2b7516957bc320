"""Where a run starts: what `init` may be, and what replaces a start that is not finite."""

import logging
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ergodica.backend import trees
from ergodica.backend.trees import PyTree
from ergodica.errors import ModelError
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.posterior.checks import check_indices, check_start
from ergodica.run.fit import Fit
from ergodica.target.model import Target

logger = logging.getLogger("ergodica")

REACHES = ((0.01, 2), (2, 50))  # how far replacements are moved, at a first and a second try
FEWEST_TRIES = 8


def given_starts(model: Target, init: PyTree | Fit, chains: int) -> np.ndarray:
    """Theta with axes (start, coordinate): one start for all the chains, or one for each."""
    if isinstance(init, Fit):
        return _last_draws(model, init, chains)
    try:
        return model._space.start(model.params, init)[None]
    except ModelError as error:
        if init is None:
            raise
        if not (inits := _by_chain(init, chains)):
            raise ModelError(
                f"{error} init holds one value for each parameter, or one for each of the "
                f"{chains} chains, or is an earlier fit."
            ) from None
    return np.stack([model._space.start(model.params, own) for own in inits])


def finite_starts(posterior: AutodiffPosterior, starts: np.ndarray, is_given: bool) -> np.ndarray:
    """Each start, or a point near it if its log density or gradient is not finite.

    Where no such point is found, the fault is in the model or the data, and is refused by name.
    """
    starts, rng = starts.copy(), np.random.default_rng(0)
    for chain in np.flatnonzero(~_is_finite(posterior, starts)):
        if (found := _finite_near(posterior, starts[chain], rng)) is None:
            check_start(posterior, starts[chain])
            continue
        starts[chain] = found
        logger.log(
            logging.WARNING if is_given else logging.INFO,
            "The log density or its gradient is not finite at %s. A point near it is used.",
            f"the start of chain {chain}" if len(starts) > 1 else "the start",
        )
    check_indices(posterior, starts[0])
    return starts


def _finite_near(
    posterior: AutodiffPosterior, start: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """The nearest of some random points whose log density and gradient are finite, or None."""
    count = max(FEWEST_TRIES, posterior.lanes)
    for nearest, furthest in REACHES:
        reaches = np.geomspace(nearest, furthest, count)[:, None]
        points = start + reaches * rng.uniform(-1, 1, (count, len(start)))
        if (finite := _is_finite(posterior, points)).any():
            return points[finite.argmax()]
    return None


def _is_finite(posterior: AutodiffPosterior, points: np.ndarray) -> np.ndarray:
    return np.isfinite(posterior.gradients(points)).all(1)


def _last_draws(model: Target, fit: Fit, chains: int) -> np.ndarray:
    """Each chain's last draw. More chains than the fit had take earlier draws too."""
    had, draws = fit.stats["step_size"].shape
    if not draws:
        raise ModelError("init is a fit with no draws. Leave it out, or give values.")
    back, chain = np.divmod(np.arange(chains), had)
    places = chain, -1 - back * draws // (back[-1] + 1)
    kept = fit._draws if fit._moments else fit.draws
    try:
        values = [trees.map(itemgetter(place), kept) for place in zip(*places, strict=True)]
        return np.stack([model._space.start(model.params, own) for own in values])
    except (ModelError, TypeError) as error:
        raise ModelError(
            f"init is a fit whose draws are no values for this model's params. {error}"
        ) from None


def _by_chain(init: PyTree, chains: int) -> list[PyTree]:
    """Each chain's init, from a list of trees or a tree of arrays whose first axis is the chain."""
    if isinstance(init, list) and len(init) == chains:
        return init
    arrays = trees.map(partial(np.asarray, dtype=object), init, is_leaf=_is_list_of_numbers)
    if {x.shape[:1] for x in trees.leaves(arrays)} != {(chains,)}:
        return []
    return [trees.map(itemgetter(chain), arrays) for chain in range(chains)]


def _is_list_of_numbers(node: Any) -> bool:
    return isinstance(node, list) and all(np.isscalar(x) for x in trees.leaves(node))
