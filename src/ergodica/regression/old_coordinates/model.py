"""A regression as the first release sampled it, by JAX's autodiff."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ergodica.backend.compiling import compiled
from ergodica.files.blocks import slices
from ergodica.formula.model_frame import ModelFrame
from ergodica.formula.terms import Group, Term
from ergodica.regression.design.columns import Design
from ergodica.regression.likelihood.traced import broadcasting, row_log_likelihood
from ergodica.regression.old_coordinates.hierarchy import Effects, effects
from ergodica.regression.old_coordinates.information import Curvature, Curvatures
from ergodica.regression.old_coordinates.nesting import nested_effects
from ergodica.regression.problem import Problem, build, sampled_rows
from ergodica.regression.structure.glm import Parameters, Regression
from ergodica.regression.structure.groups import GroupTerm
from ergodica.target.labelled import LabelledDraws
from ergodica.target.model import Model

SHIFTED_LEVELS = 300
REPORT_NUMBERS = 2**20


def old_model(problem: Problem) -> tuple[Model, dict[str, np.ndarray]]:
    """The model and its rows. A term's effects that have a fixed counterpart come last."""
    found = [_counterparts(problem.regression.mean.fixed.design, g) for g in problem.cases.groups]
    orders = {i: np.argsort(own.any(1), kind="stable") for i, own in enumerate(found)}
    regression, cases = build(problem.specification, problem.cases, problem.given, orders)
    directions = [
        own[term.order] / term.scales[:, None]
        for own, term in zip(found, regression.groups, strict=True)
    ]
    return OldModel(regression, cases, directions), sampled_rows(regression, cases)


class OldModel(Model):
    """A regression in the old coordinates.

    `directions` has for each effect the fixed coefficients that can stand in for its mean.
    """

    _indices_in_range = True

    def __init__(
        self, regression: Regression, cases: ModelFrame, directions: list[np.ndarray]
    ) -> None:
        self.regression, self._directions, terms = regression, directions, regression.groups
        curvature = getattr(
            Curvatures(cases, regression.mean.fixed.location), regression.family.name
        )
        self._information = [
            _information(term, group, curvature(group.factor), cases)
            for term, group in zip(terms, cases.groups, strict=True)
        ]
        self._chains: list[list[int]] = []  # of nested terms, from the finest to the coarsest
        self._parents = [
            np.zeros(len(term.levels), int) if own.any() else None
            for term, own in zip(terms, directions, strict=True)
        ]
        for i in sorted(range(len(terms)), key=lambda i: -len(terms[i].levels)):
            for chain in self._chains:
                finer, coarser = cases.groups[chain[-1]].factor, cases.groups[i].factor
                plain = terms[i].design.only_intercept and terms[chain[-1]].design.only_intercept
                if plain and (parent := finer.within(coarser)) is not None:
                    self._parents[chain[-1]] = parent
                    chain.append(i)
                    break
            else:
                self._chains.append([i])
        params = regression.params(regression.start.hyper)
        super().__init__(self._log_prior, self._log_likelihood, params)

    def _at(self, p: dict[str, Array]) -> tuple[Array, Array, list[Array], list[Effects]]:
        """The sampled fixed coefficients, `log_aux`, and each term's `hyper` and effects."""
        regression, leaves = self.regression, {name: x[..., None] for name, x in p.items()}
        terms, fixed = regression.groups, regression.mean.fixed.coefficients(leaves)[..., 0]
        log_aux = jnp.log(regression.aux(leaves)) + regression.start.log_aux[:, None]
        hyper, found = [term.hyper(leaves)[..., 0] for term in terms], dict[int, Effects]()
        z = [term.z(leaves).reshape(len(fixed), len(term.effects), -1) for term in terms]
        information = [jnp.asarray(own.astype(fixed.dtype)) for own in self._information]
        for chain in self._chains:
            if len(chain) == 1:
                (i,), term = chain, terms[chain[0]]
                shifted = np.asarray(self._directions[i].any(1))
                at = partial(effects, centring=term.centring, shifted=shifted)
                scales, angles = jnp.split(hyper[i], [len(term.effects)], axis=1)
                found[i] = jax.vmap(at)(z[i], scales, angles, information[i])
                continue
            nested = jax.vmap(partial(nested_effects, parents=[self._parents[i] for i in chain]))(
                [z[i][:, 0] for i in chain],
                [hyper[i][:, 0] for i in chain],
                [information[i][:, 0, 0] for i in chain],
            )
            found.update(zip(chain, nested, strict=True))
        return fixed, log_aux.astype(fixed.dtype), hyper, [found[i] for i in range(len(terms))]

    def _unshifted(self, fixed: Array, found: list[Effects]) -> Array:
        pairs = zip(found, self._directions, strict=True)
        return fixed - sum(own.shift @ directions.astype(fixed.dtype) for own, directions in pairs)

    @broadcasting
    def _log_prior(self, p: dict[str, Array]) -> Array:
        regression, (fixed, log_aux, hyper, found) = self.regression, self._at(p)
        total = regression.log_prior(self._unshifted(fixed, found)[..., None], log_aux)
        for term, own_hyper, own in zip(regression.groups, hyper, found, strict=True):
            total += own.log_density.sum()
            for output, angles in enumerate(own_hyper[:, len(term.effects) :, None]):
                total += term.log_prior(output, own.log_sd[output, :, None], angles)
        return total[0] - log_aux.sum()

    @broadcasting
    def _log_likelihood(self, p: dict[str, Array], row: dict[str, Array]) -> Array:
        fixed, log_aux, _, found = self._at(p)
        coefficients = jnp.hstack(
            [fixed, *(own.deviations.reshape(len(fixed), -1) for own in found)]
        )
        return row_log_likelihood(self.regression, coefficients, log_aux, row)

    def _report(self, draws: dict[str, np.ndarray]) -> LabelledDraws:
        shape = next(iter(draws.values())).shape[:2]
        total, parts = shape[0] * shape[1], []
        flat = {name: x.reshape(total, *x.shape[2:]) for name, x in draws.items()}
        size = int(np.clip(REPORT_NUMBERS // self._space.size, 1, 1024))
        for start in range(0, max(total, 1), size):
            block = {k: np.resize(x[start:][:size], (size, *x.shape[1:])) for k, x in flat.items()}
            parts.append(jax.device_get(_reported(self, block)))
        parameters, log_sds = jax.tree.map(lambda *x: np.concatenate(x, -1)[..., :total], *parts)
        return self.regression.report(parameters, log_sds, shape)

    def _coordinate_name(self, coordinate: int) -> str:
        return self._coordinate_names()[coordinate]

    def _coordinate_names(self) -> list[str]:
        return self.regression.coordinate_names()


@compiled
def _reported(model: OldModel, draws: dict[str, Array]) -> tuple[Parameters, list[Array]]:
    @broadcasting
    def one(p: dict[str, Array]) -> tuple[Parameters, list[Array]]:
        fixed, log_aux, hyper, found = model._at(p)
        values = [
            (term.centring.astype(fixed.dtype) @ own.values).reshape(len(fixed), -1)
            for term, own in zip(model.regression.groups, found, strict=True)
        ]
        coefficients = jnp.hstack([model._unshifted(fixed, found), *values])
        return Parameters(coefficients, log_aux[:, 0], hyper), [own.log_sd for own in found]

    return jax.vmap(one, out_axes=-1)(draws)


def _counterparts(design: Design, group: Group) -> np.ndarray:
    """For each effect, the sampled fixed coefficients whose predictor is its column, or zeros.

    Moving a slope on a centred column moves the intercept, so that needs a counterpart too.
    """
    terms = [term for term in group.terms for _ in range(term.size)]
    found = np.array(
        [_counterpart(design, *pair) for pair in zip(terms, group.effects, strict=True)]
    )
    is_shifted = len(group.factor.levels) <= SHIFTED_LEVELS and (terms[0].parts or found[0].any())
    return found * bool(is_shifted)


def _counterpart(design: Design, term: Term, name: str) -> np.ndarray:
    if not term.parts:
        return design.constant
    if name in design.names:
        position = design.names.index(name)
        direction = design.constant * design.centres[position]
        direction[position] += design.scales[position]
        return direction
    others = [other for other in term.names if other != name]
    if term.is_constant and design.constant.any() and {*others} <= {*design.names}:
        return design.constant - np.isin(design.names, others)
    return 0 * design.constant


def _information(
    term: GroupTerm, group: Group, curvature: Curvature, cases: ModelFrame
) -> np.ndarray:
    """The data's information on each level's effects, with axes (output, effect, effect, level)."""
    count, cases = len(term.effects), replace(cases, terms=[], groups=[])
    sums = np.zeros((len(term.suffixes), count, count, len(term.levels)))
    for rows in slices(len(group)):
        own, some = group[rows], cases[rows]
        columns, codes = term.design.columns(own), own.factor.codes
        curvatures = np.atleast_2d(curvature(some, codes) * some.weights)
        for output, i, j in np.ndindex(sums.shape[:-1]):
            np.add.at(sums[output, i, j], codes, curvatures[output] * columns[i] * columns[j])
    return sums + 1e-9 * np.eye(count)[..., None]
