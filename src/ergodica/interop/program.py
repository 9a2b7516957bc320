"""A model traced in one precision: on the whole data, and as a prior with one row's likelihood."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ergodica.interop.columns import Columns
from ergodica.interop.graph import Node, evaluate, outlines, trace
from ergodica.interop.rules import Unsplittable
from ergodica.interop.source import Sites, Source
from ergodica.interop.sums import Sums


class Program(NamedTuple):
    """Nodes that depend on the variables `free`, or on the variables `values` and `row`."""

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

    def by_rows(self, columns: Columns) -> "Program":
        """The same density as a sum over rows, whose data is added to `columns`."""
        terms = {name: _total(term) for name, term in self.sites.observed.items()}
        name = ""
        try:
            sums = Sums(terms, columns)
            if sums.rows.size < 2:
                raise Unsplittable("it has no sum over rows. Observe one value for each row")
            rests, rows, values = [], [], {}
            for name, term in sorted(terms.items(), key=lambda item: -sums.longest(item[1])):  # noqa: B007
                rest, row = sums.parts(term)
                rests, rows = [*rests, rest], [*rows, row]
            for name, term in self.sites.priors.items():  # noqa: B007
                rests.append(sums.rows.at(_total(term), None))
            for name, value in self.constrained[0].items():
                values[name] = sums.rows.at(value, None)
            constrained = (values, sums.rows.at(self.constrained[1], None))
        except RecursionError:
            raise Unsplittable(
                "it has too many steps to follow. Replace Python loops by array operations"
            ) from None
        except Unsplittable as error:
            raise Unsplittable(f"at `{name}`, {error}" if name else str(error)) from None
        return self._replace(
            constrained=constrained,
            prior=_total(rests),
            row=sums.rows.variables,
            likelihood=_total(rows),
            size=sums.rows.size,
        )


def _total(terms: object) -> Node:
    def added(arrays: list) -> jax.Array:
        totals = [jnp.sum(array, dtype=float) for array in arrays]
        while len(totals) > 1:  # in pairs, which keeps the graph shallow
            totals = [*totals[2:], totals[0] + totals[1]]
        return totals[0] if totals else jnp.zeros(())

    return trace(added, jax.tree.leaves(terms))
