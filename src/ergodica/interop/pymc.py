"""PyMC models, read through PyTensor's translation to JAX."""

import importlib
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from ergodica.backend.trees import PyTree
from ergodica.errors import ModelError
from ergodica.interop.bridge import Bridged, bridge
from ergodica.interop.source import Sites, Source, Values, model_errors, refuse_discrete, require
from ergodica.run.axes import Axes

_BACKEND = "pytensor.link.jax.dispatch"


def from_pymc(model: Any = None) -> Bridged:
    """A PyMC model as `(model, data)` for `eg.sample`.

    Draws are named and constrained as PyMC's are, and keep its dims and coords. `pm.Minibatch`
    stands for all the rows, since the sampler chooses its own batches. A model that is not a sum
    over rows gives a warning that says why, and comes back as an `eg.Density` with None for its
    data.

    Args:
        model: a `pm.Model`, by default that of the enclosing `with` block. It is not changed, and
            a later `pm.set_data` has no effect on the result.
    """
    require("pymc")
    import pymc as pm

    model = pm.Model.get_context(error_if_none=False) if model is None else model
    if not hasattr(model, "free_RVs"):
        raise ModelError(
            f"Expected a pm.Model, but got {type(model).__module__}.{type(model).__name__}. Pass "
            "one, or call this in its `with` block. Bambi's is model.backend.model, after "
            "model.build()."
        )
    refuse_discrete(
        [rv.name for rv in model.free_RVs if not rv.dtype.startswith("float")], "pm.Mixture"
    )
    with _jax_backend():
        with model_errors("PyMC"):
            source = _source(model)
        return bridge(source)


@contextmanager
def _jax_backend() -> Iterator[None]:
    """Import PyTensor's JAX backend for the length of the block.

    Importing it sets JAX's precision. That is undone here, and so is the import, since PyMC's own
    JAX samplers count on it to do so again.
    """
    was_imported, wide = _BACKEND in sys.modules, jax.enable_x64.get_global()
    try:
        importlib.import_module(_BACKEND)
        jax.config.update("jax_enable_x64", wide)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Skipping .* Op|Explicitly requested dtype")
            yield
    finally:
        jax.config.update("jax_enable_x64", wide)
        for name in [name for name in sys.modules if name.startswith(_BACKEND)]:
            if not was_imported:
                del sys.modules[name]


def _source(given: Any) -> Source:
    point, model = given.initial_point(random_seed=0), _on_all_rows(given)
    free = {rv.name: model.rvs_to_values[rv] for rv in model.free_RVs}
    origin = {name: np.asarray(point[value.name]) for name, value in free.items()}
    values = {rv.name: rv.type(name=rv.name) for rv in model.free_RVs}
    constrain = _translated(free, _constrained(model))
    sites = _translated(values, _sites(model, values))
    return Source("PyMC", origin, constrain, sites, _axes(model), _named_arrays(model))


def _on_all_rows(model: Any) -> Any:
    """The model with each `pm.Minibatch` replaced by all of its rows."""
    from pymc.data import MinibatchOp
    from pymc.model.transform.basic import remove_minibatched_nodes

    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    if not _applications([*model.basic_RVs, *model.potentials, *observed], MinibatchOp):
        return model
    plain = object.__new__(type(model))  # a shallow copy, less the initvals that PyMC cannot clone
    vars(plain).update(vars(model), rvs_to_initial_values=dict.fromkeys(model.free_RVs))
    return remove_minibatched_nodes(plain)


def _constrained(model: Any) -> tuple[Values, Any]:
    """The free variables and their log Jacobian, in terms of PyMC's unconstrained values."""
    import pytensor.tensor as pt

    log_jacobian = pt.zeros(())
    for rv in model.free_RVs:
        if (transform := model.rvs_to_transforms[rv]) is not None:
            own = transform.log_jac_det(model.rvs_to_values[rv], *rv.owner.inputs)
            log_jacobian += _tensor(own).sum()
    *values, log_jacobian = model.replace_rvs_by_values([*model.free_RVs, log_jacobian])
    return {rv.name: value for rv, value in zip(model.free_RVs, values, strict=True)}, log_jacobian


def _sites(model: Any, values: Values) -> Sites:
    from pymc.logprob.basic import transformed_conditional_logp
    from pymc.logprob.utils import replace_rvs_by_values

    given = dict(model.rvs_to_values) | {rv: values[rv.name] for rv in model.free_RVs}

    def at_values(graphs: Values) -> Values:
        replaced = replace_rvs_by_values(list(graphs.values()), rvs_to_values=given)
        return dict(zip(graphs, replaced, strict=True))

    def unconstrained(rv: Any) -> Any:
        transform = model.rvs_to_transforms[rv]
        return rv if transform is None else transform.forward(rv, *rv.owner.inputs)

    logps = transformed_conditional_logp(model.basic_RVs, rvs_to_values=given, rvs_to_transforms={})
    terms = dict(zip([rv.name for rv in model.basic_RVs], logps, strict=True))
    terms |= at_values({potential.name: potential for potential in model.potentials})
    terms = {
        name: [term, *(_bounds(term) if model.check_bounds else ())] for name, term in terms.items()
    }
    return Sites(
        {name: term for name, term in terms.items() if name in values},
        {name: term for name, term in terms.items() if name not in values},
        at_values({variable.name: variable for variable in model.deterministics}),
        at_values({rv.name: unconstrained(rv) for rv in model.free_RVs}),
    )


def _bounds(term: Any) -> Iterator[Any]:
    """Terms that are minus infinity where a distribution's parameter is out of bounds.

    PyMC tests all rows at once, and on JAX not at all. Tests of near equality are left out: they
    hold by construction, but not to PyMC's tolerance in float32.
    """
    import pytensor.scalar as ps
    import pytensor.tensor as pt
    from pymc.logprob.utils import CheckParameterValue
    from pytensor.tensor.basic import MakeVector
    from pytensor.tensor.math import All

    checks = _applications([term], CheckParameterValue)
    waiting = [x for check in checks if check.op.can_be_replaced_by_ninf for x in check.inputs[1:]]
    while waiting:
        if (step := (condition := waiting.pop()).owner) is None:
            continue
        scalar = getattr(step.op, "scalar_op", None)
        if isinstance(step.op, All | MakeVector | pt.basic.ScalarFromTensor) or isinstance(
            scalar, ps.AND
        ):
            waiting += step.inputs
        elif isinstance(scalar, ps.GT | ps.GE | ps.LT | ps.LE) or _tests_definiteness(step.op):
            yield pt.switch(condition, 0.0, -np.inf)


def _tests_definiteness(op: Any) -> bool:
    """PyMC 5 has an Op for that, which PyTensor cannot translate."""
    return type(op).__name__ == "PosDefMatrix"


def _applications(graphs: list[Any], kind: type) -> list[Any]:
    from pytensor.graph.traversal import ancestors

    return [x.owner for x in ancestors(graphs) if x.owner and isinstance(x.owner.op, kind)]


def _tensor(variable: Any) -> Any:
    """A plain tensor, also for a variable of `pymc.dims`."""
    return variable.values if hasattr(variable.type, "dims") else variable


def _translated(inputs: Values, outputs: PyTree) -> Callable[[Values], PyTree]:
    """A tree of PyTensor's graphs as a JAX function, with `pm.Data` at its present value."""
    import pytensor.tensor as pt
    from pytensor.compile import SharedVariable, mode
    from pytensor.graph import FunctionGraph, clone_replace
    from pytensor.graph.traversal import graph_inputs
    from pytensor.link.jax.dispatch import jax_funcify, jax_typify
    from pytensor.link.utils import fgraph_to_python

    graphs, structure = jax.tree.flatten(jax.tree.map(_tensor, outputs))
    shared = [x for x in graph_inputs(graphs) if isinstance(x, SharedVariable)]
    if any(not hasattr(x.type, "dtype") for x in shared):
        raise ModelError(
            "The model's log density or a Deterministic draws random numbers. Register each "
            "random variable in the model, in place of using .dist() as a value."
        )
    graphs = clone_replace(graphs, {x: x.type.filter_variable(x.get_value()) for x in shared})
    graph = FunctionGraph(list(inputs.values()), graphs, clone=True)
    mode.JAX.excluding("fusion").optimizer.rewrite(graph)
    # PyTensor 2 lacks erfcx, and the gradient of its softplus overflows float32 from 89 up.
    own = {pt.erfcx: _erfcx, pt.softplus: jax.nn.softplus}

    def convert(op: Any, **context: Any) -> Callable[..., Any]:
        if _tests_definiteness(op):
            return lambda matrix: jax.numpy.isfinite(jax.numpy.linalg.cholesky(matrix)).all()
        return own.get(op) or jax_funcify(op, **context)

    def function(values: Values) -> PyTree:
        with jax.ensure_compile_time_eval():  # for each call, as it fixes the constants' precision
            translation = fgraph_to_python(graph, convert, type_conversion_fn=jax_typify)
        results = translation(*(values[name] for name in inputs))
        return jax.tree.unflatten(structure, map(jax.numpy.asarray, results))

    return function


def _erfcx(x: Any) -> Any:
    """The scaled erfc. JAX 0.10's own has a loop, which cannot be split by row."""
    x = jax.numpy.asarray(x, float)
    return 2 * jax.numpy.exp(x**2 + jax.scipy.special.log_ndtr(-(2**0.5) * x))


def _axes(model: Any) -> Axes:
    dims = {name: tuple(own) for name, own in model.named_vars_to_dims.items()}
    reported = Axes(dims, model.coords).only(variable.name for variable in model.unobserved_RVs)
    return Axes.of(*reported)


def _named_arrays(model: Any) -> dict[str, np.ndarray]:
    variables = {rv.name: model.rvs_to_values[rv] for rv in model.observed_RVs}
    variables |= {variable.name: variable for variable in model.data_vars}
    arrays = {
        name: x.get_value() if hasattr(x, "get_value") else getattr(x, "data", None)
        for name, x in variables.items()
    }
    return {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
