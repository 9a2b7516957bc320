"""NumPyro models, read through NumPyro's effect handlers."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ergodica.errors import ModelError
from ergodica.interop.bridge import Bridged, bridge
from ergodica.interop.graph import trace
from ergodica.interop.source import Sites, Source, Values, model_errors, refuse_discrete, require
from ergodica.run.axes import Axes
from ergodica.target.supports import Simplex

Message = dict[str, Any]
Run = Callable[[Callable[[Message], Any]], dict[str, Message]]
"""Runs a model, with the values that a function gives its latent sites, and returns its trace."""


def from_numpyro(model_fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Bridged:
    """A NumPyro model as `(model, data)` for `eg.sample`.

    Draws are named and constrained as NumPyro's are. A plate's `subsample_size` is ignored, since
    the sampler chooses its own batches. A model that is not a sum over rows gives a warning that
    says why, and comes back as an `eg.Density` with None for its data.

    Args:
        model_fn: the model, unchanged.
        *args: its arguments, with all the rows, as for `MCMC.run`.
        **kwargs: its keyword arguments.
    """
    require("numpyro")
    if not callable(model_fn):
        raise ModelError(
            f"Expected a NumPyro model, which is a function, but got {type(model_fn).__name__}. "
            "Pass the function and then its arguments: eg.from_numpyro(model, x, y=y)."
        )
    run = partial(_run, partial(_call, model_fn, args, kwargs))
    with model_errors("NumPyro"):
        origin, axes = _latent_sites(run)
        arrays = _named_arrays(inspect.signature(model_fn).bind(*args, **kwargs).arguments)
    return bridge(
        Source("NumPyro", origin, partial(_constrain, run), partial(_sites, run), axes, arrays)
    )


def _call(model_fn: Callable[..., Any], args: tuple, kwargs: dict[str, Any]) -> None:
    def fresh(value: Any) -> Any:
        """JAX would keep an array in the precision of an earlier run of NumPyro's own."""
        return value.view() if isinstance(value, np.ndarray) else value

    model_fn(*map(fresh, args), **{name: fresh(value) for name, value in kwargs.items()})


def _run(model: Callable[[], Any], value_at: Callable[[Message], Any]) -> dict[str, Message]:
    from numpyro import handlers

    def substitute(site: Message) -> Any:
        if site["type"] == "plate":
            size, _ = site["args"]
            site["args"] = (size, None)
            with jax.ensure_compile_time_eval():  # so that it can index NumPy's arrays too
                return jnp.asarray(np.arange(size))
        return value_at(site) if _is_latent(site) else None

    seeded = handlers.seed(model, rng_seed=0)  # for the initial values of modules and params
    return handlers.trace(handlers.substitute(seeded, substitute_fn=substitute)).get_trace()


def _is_latent(site: Message) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _latent_sites(run: Run) -> tuple[dict[str, np.ndarray], Axes]:
    """Zeros in each latent site's unconstrained shape, and the names of the sites' axes."""
    from numpyro.distributions import biject_to

    origin, dims = {}, {}

    def anywhere(site: Message) -> Array:
        if site["fn"].support.is_discrete:
            refuse_discrete([site["name"]], "MixtureSameFamily")
        bijection = biject_to(site["fn"].support)
        return bijection(
            jnp.zeros(bijection.inverse_shape(site["fn"].shape(site["kwargs"]["sample_shape"])))
        )

    def look() -> None:
        for name, site in run(anywhere).items():
            if _is_latent(site):
                shape = biject_to(site["fn"].support).inverse_shape(jnp.shape(site["value"]))
                origin[name] = np.zeros(shape)
            if _is_latent(site) or site["type"] == "deterministic":
                dims[name] = _dims(site)

    trace(look)
    return origin, Axes({name: own for name, own in dims.items() if any(own)}, {})


def _dims(site: Message) -> tuple[str | None, ...]:
    """Plates name the batch axes, and `infer={"event_dims": [...]}` the others, as in ArviZ."""
    shape = np.shape(site["value"])
    events = site["fn"].event_dim if "fn" in site else 0
    names: list[str | None] = [None] * len(shape)
    for plate in site.get("cond_indep_stack", ()):
        if events - plate.dim <= len(shape) and shape[plate.dim - events] == plate.size:
            names[plate.dim - events] = plate.name
    if 0 < len(given := site.get("infer", {}).get("event_dims", ())) <= events:
        names[-len(given) :] = given
    return tuple(names)


def _constrain(run: Run, free: Values) -> tuple[Values, Array]:
    def constrained(site: Message) -> Array:
        return _biject(site, _own(free, site))[0]

    sites = run(constrained)
    log_jacobians = [_biject(sites[name], free[name])[1] for name in free]
    return {name: sites[name]["value"] for name in free}, jnp.stack(log_jacobians).sum()


def _own(values: Values, site: Message) -> Array:
    """The site's value, or within NumPyro's `scan` its value at the current step."""
    step = site["infer"].get("_scan_current_index")
    return values[site["name"]] if step is None else values[site["name"]][step]


def _biject(site: Message, free: Array) -> tuple[Array, Array]:
    """A site's constrained value and log Jacobian. NumPyro's simplex clips in float32, so it is
    replaced by ours."""
    from numpyro.distributions import biject_to, constraints

    support = site["fn"].support
    if getattr(support, "base_constraint", support) is constraints.simplex:
        return Simplex((*free.shape[:-1], free.shape[-1] + 1)).constrain(free)
    bijection = biject_to(support)
    value = bijection(free)
    return value, jnp.sum(bijection.log_abs_det_jacobian(free, value))


def _sites(run: Run, values: Values) -> Sites:
    import numpyro
    from numpyro.distributions import biject_to

    found = Sites({}, {}, {}, {})
    for name, site in run(partial(_own, values)).items():
        if site["type"] == "deterministic":
            found.deterministic[name] = jnp.asarray(site["value"])
        elif _is_latent(site):
            with numpyro.validation_enabled(False):  # it is in its support, but for rounding
                found.priors[name] = _log_density(site)
            found.free[name] = biject_to(site["fn"].support).inv(values[name])
        elif site["type"] == "sample":
            found.observed[name] = _log_density(site)
    return found


def _log_density(site: Message) -> Array:
    log_density = site["fn"].log_prob(jnp.asarray(site["value"]))
    return log_density if site["scale"] is None else site["scale"] * log_density


def _named_arrays(arguments: Mapping[Any, Any]) -> dict[str, np.ndarray]:
    """The arrays among the arguments, and in any dicts and data frames there."""
    arrays = {}
    for name, value in arguments.items():
        if hasattr(value, "__array__") and not hasattr(value, "columns"):
            arrays[str(name)] = np.asarray(value)
        elif hasattr(value, "items"):
            arrays |= _named_arrays(value)
    return arrays
