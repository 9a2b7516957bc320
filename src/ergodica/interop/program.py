"""A model traced in one precision: on the whole data, and as a prior with one row's likelihood."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ergodica.backend.trees import PyTree
from ergodica.interop.columns import GatheredColumns
from ergodica.interop.graph import Node, evaluate, folded, outlines, trace
from ergodica.interop.rules import Unsplittable
from ergodica.interop.source import Sites, Source
from ergodica.interop.sums import RowSums


class Program(NamedTuple):
    """A model's graph. `constrained` depends on the variables `free`, `sites` and `prior` on the
    variables `values`, and `likelihood` on `values` and `row`."""

    free: dict[str, Node]
    constrained: tuple[dict[str, Node], Node]
    """The latent sites' values, and the Jacobian's log determinant."""
    values: dict[str, Node]
    sites: Sites
    prior: Node
    row: dict[str, Node]
    likelihood: Node | None = None
    """If there is none, `prior` is the whole log density."""
    size: int = 1

    @classmethod
    def of(cls, source: Source) -> "Program":
        dtype = jnp.result_type(float)
        free = {name: Node(x.shape, dtype, name=name) for name, x in source.origin.items()}
        constrained = trace(source.constrain, free)
        values = {name: Node(x.shape, dtype, name=name) for name, x in constrained[0].items()}
        sites = trace(source.sites, values)
        return cls(free, constrained, values, sites, _total([sites.priors, sites.observed]), {})

    def check_types(self) -> None:
        """Raise if an operation was traced with operands of unlike precision."""
        outputs, variables = (self.constrained, self.sites), (self.free, self.values)
        jax.eval_shape(partial(evaluate, outputs, variables), outlines(variables))

    def simplified(self) -> "Program":
        constrained, prior, likelihood = folded((self.constrained, self.prior, self.likelihood))
        return self._replace(constrained=constrained, prior=prior, likelihood=likelihood)

    def by_rows(self, columns: GatheredColumns) -> "Program":
        """The same density as a sum over rows, whose data is added to `columns`."""
        terms = {name: _total(term) for name, term in self.sites.observed.items()}
        sums = RowSums(terms, columns)
        rows, parts = sums.rows, []
        if rows.size < 2:
            raise Unsplittable("it has no sum over rows. Observe one array, with an entry a row")
        for name, term in terms.items():
            _refuse_pairs(name, self.sites.observed[name], rows.size)
            try:
                parts.append(sums.parts(term))
            except Unsplittable as error:
                raise Unsplittable(f"at `{name}`, {error}") from None

        def shared(name: str, node: Node) -> Node:
            try:
                return rows.at(node, None)
            except Unsplittable:
                raise Unsplittable(
                    f"the prior of `{name}` reads an array at least as long as the table. If it is "
                    "a missing value, drop or fill such rows; if a prediction, compute it from "
                    "the draws"
                ) from None

        priors = [shared(name, _total(term)) for name, term in self.sites.priors.items()]
        values = {name: shared(name, value) for name, value in self.constrained[0].items()}
        return self._replace(
            constrained=(values, rows.at(self.constrained[1], None)),
            prior=_total([priors, [part.rest for part in parts]]),
            row=rows.variables,
            likelihood=_total([part.row for part in parts]),
            size=rows.size,
        )


def _refuse_pairs(name: str, terms: PyTree, size: int) -> None:
    if any(term.shape.count(size) > 1 for term in jax.tree.leaves(terms)):
        raise Unsplittable(
            f"`{name}` has a term for each of {size} × {size} pairs of rows. If that is not meant, "
            f"an array of shape ({size}, 1) has met one of shape ({size},): flatten it"
        )


def _total(terms: PyTree) -> Node:
    def added(arrays: list) -> jax.Array:
        totals = [jnp.sum(array, dtype=float) for array in arrays]
        while len(totals) > 1:  # in pairs, which keeps the graph shallow
            totals = [*totals[2:], totals[0] + totals[1]]
        return totals[0] if totals else jnp.zeros(())

    return trace(added, jax.tree.leaves(terms))
