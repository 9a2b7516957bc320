"""What makes a run the same run, so that a checkpoint is never continued with anything else.

Functions are compared by what they compute at fixed points. Their source, or their compiled form,
would differ between machines and releases that can well share a checkpoint.
"""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from ergodica.backend.lazy import jax, jnp
from ergodica.posterior.checks import wave
from ergodica.samplers.base import Sampler
from ergodica.samplers.dynamics import Dynamics
from ergodica.warmup.strategy import Request

COORDINATES, EDITION = "the model's coordinates", "the model's edition"
NUDGES, ROUNDINGS = 7, 8  # that measure a gradient's rounding, and how many times that may differ

_IN_WORDS = {"the start (init)": "the start (init, or a regression's family or priors)"}


def identify(
    request: Request, start: np.ndarray, network: bool | None, resumes: bool
) -> dict[str, Any]:
    """The facts that identify a run, as JSON values under the words that a refusal uses for them.

    If the run `resumes`, the model's gradients come with a measure of their rounding.
    """
    posterior, sampler = request.posterior, request.sampler
    target, space = posterior.target, posterior.target._space
    points = start + np.outer([0.01, -1, 8], wave(len(start)))
    nudges = np.random.default_rng(0).uniform(-2, 2, (NUDGES * resumes, *points.shape))
    nudges *= np.finfo(posterior.dtype).eps * (1 + abs(points))
    nearby = np.concatenate([points[None], points + nudges])
    _, likelihood = posterior.evaluate(nearby[:, :2], with_prior=False)
    no_rows = posterior.no_rows()
    noise = target.gradient_noise
    leaves = zip(space.names, space.supports, strict=True)
    return {
        **{name: getattr(request, name) for name in ("chains", "warmup", "thin", "seed")},
        "keep_draws": request.keep_draws,
        "network": network,
        "JAX's precision": str(posterior.dtype),
        "the data's columns": list(checksums := posterior.checksums()),
        **{f"the data in `{name}`": checksum for name, checksum in checksums.items()},
        **({COORDINATES: target._coordinates_name} if target._coordinates_name else {}),
        **({EDITION: target._edition} if target._edition else {}),
        "the model's params": [f"{name} {support.shape}, {support}" for name, support in leaves],
        "the start (init)": _digest(start if request.starts is None else request.starts),
        "the model's prior or density": _digest(*posterior.evaluate(nearby, no_rows)[1]),
        "the model's likelihood": _digest(*likelihood),
        "the model's gradient_noise": _digest(0 if noise is None else noise),
        "sampler": sampler and sampler.name,
        **{f"the sampler's {name}": fact for name, fact in _sampler_facts(sampler, points[0])},
    }


def first_difference(stored: dict[str, Any], present: dict[str, Any]) -> str | None:
    """In words, the first stored fact that no longer holds, or None."""
    for name, then in stored.items():
        now = present.get(name)
        if not isinstance(then, dict):
            if then != now:
                return f"{name} was {then}, and is now {now}"
        elif not (isinstance(now, dict) and _is_close(then["digest"], **now)):
            return f"{_IN_WORDS.get(name, name)} has changed"
    return None


def _sampler_facts(sampler: Sampler | None, theta: np.ndarray) -> Iterator[tuple[str, Any]]:
    if sampler is None:
        return
    for field in fields(sampler):
        value = getattr(sampler, field.name)
        if callable(value):
            yield (
                field.name,
                _digest(jax.vmap(value)(np.geomspace(1, 1e9, 999).astype(np.int32) - 1)),
            )
            yield "exploration", getattr(value.func, "exploring_steps", 0)
        elif field.name != "recipe":
            yield field.name, value if isinstance(value, str | bool | None) else _digest(value)
    if isinstance(sampler, Dynamics):
        recipe, position = sampler.recipe, jnp.asarray(theta, float)
        z = recipe.start(jax.random.key(0), position)
        z |= {
            name: z[name] + 1 + wave(z[name].size).reshape(z[name].shape)
            for name in recipe.auxiliaries
        }
        drift = recipe.drift(z, jnp.asarray(wave(len(theta)), float))
        yield "recipe, friction, mass or metric", _digest(np.hstack(jax.tree.leaves(drift)))


def _digest(array: Any, *nudged: Any) -> dict[str, list[float]]:
    """Up to 1,024 weighted sums, which together cover all the entries.

    `nudged` are the same array, computed from numbers that differ in their last bits.
    """
    flats = [np.nan_to_num(np.ravel(x).astype(float), posinf=0, neginf=0) for x in (array, *nudged)]
    places, weights = np.arange(flats[0].size) % 1024, 2 + wave(flats[0].size)
    sums, *others = (np.bincount(places, flat * weights) for flat in flats)
    rounding = {"rounding": abs(others - sums).max(0).tolist()} if others else {}
    return {"digest": sums.tolist()} | rounding


def _is_close(then: list[float], digest: list[float], rounding: Any = 0.0) -> bool:
    """Whether two digests are equal but for rounding, which differs between machines.

    A sum whose terms nearly cancel keeps the rounding of a typical one.
    """
    slack = 1e-5 * np.median(np.abs(then)) + ROUNDINGS * np.asarray(rounding)
    return len(then) == len(digest) and np.allclose(then, digest, rtol=1e-5, atol=slack)
