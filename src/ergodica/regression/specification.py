"""What a fit keeps of its model, so that it can read further tables. It is saved as JSON."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from ergodica.errors import DataError, FileError
from ergodica.families.catalogue import composed, find_family
from ergodica.families.family import Family
from ergodica.files.blocks import mapped, summed
from ergodica.formula.bounds import censoring_facts
from ergodica.formula.evaluate import Evaluator
from ergodica.formula.factors import Factor
from ergodica.formula.model_frame import ModelFrame, Predictors
from ergodica.formula.parsing import Formula
from ergodica.formula.responses import fitted_levels, levels_below
from ergodica.formula.rows import UsableRows
from ergodica.formula.scope import Scope
from ergodica.formula.state import FormulaState
from ergodica.regression.structure import names

_STATE_KEY = "memory"  # what the saved JSON calls the state
_ADDED = {"se": "standard errors", "lb": "lower bounds", "ub": "upper bounds"}
_ADDED |= {"low": "starts of the intervals", "high": "ends of the intervals"}


@dataclass(frozen=True)
class Specification:
    """A model in text and numbers only. The formula is parsed again whenever a fit is opened.

    Attributes:
        rest: the fitted table's columns, if the formula has a `.` to stand for them.
        state: the levels, knots and means that the formula learnt from the fitted rows.
        fingerprint: the fitted responses' count, mean size and sd, by which a table is known again.
        moments: like figures for each other variable, by name. Fits saved in format 2 have none.
    """

    text: str
    family_name: str
    rest: list[str]
    weights: str | None
    df: float | None
    state: FormulaState
    fingerprint: list[float]
    moments: dict[str, list[float]] = field(default_factory=dict)
    link: str | None = None

    @classmethod
    def of(
        cls,
        formula: Formula,
        family: Family,
        columns: list[str],
        weights: str | None,
        df: float | None,
        link: str | None,
        state: FormulaState,
        cases: ModelFrame,
    ) -> "Specification":
        rest, df = columns * formula.takes_rest, df and float(df)
        fingerprint = _fingerprint(cases)
        moments, link = _moments(cases, fingerprint), link and str(link).lower()
        return cls(formula.text, family.name, rest, weights, df, state, fingerprint, moments, link)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Specification":
        state = FormulaState(**{"version": 1} | stored[_STATE_KEY])
        return cls(**{key: x for key, x in stored.items() if key != _STATE_KEY}, state=state)

    def to_json(self) -> dict[str, Any]:
        stored = {own.name: getattr(self, own.name) for own in fields(self) if own.name != "state"}
        return stored | {_STATE_KEY: dict(vars(self.state))}

    @cached_property
    def formula(self) -> Formula:
        return Formula.parse(self.text, self.rest, self.weights, self.state.version)

    @cached_property
    def family(self) -> Family:
        plain = find_family(self.family_name, self.df).above(levels_below(self.state))
        return family_for(self.formula, plain, self.link)

    @property
    def levels(self) -> list[str]:
        """The response's levels, or an empty list."""
        return fitted_levels(self.state) or []

    @property
    def suffixes(self) -> list[str]:
        """What each linear predictor adds to the names of its parameters."""
        return self.family.suffixes(self.levels)

    @property
    def cutpoints(self) -> list[str]:
        return names.cutpoints(self.levels) if self.family.has_cutpoints else []

    @property
    def facts(self) -> dict[str, str]:
        """How the response was coded, in words, such as which level is the event."""
        own = self.family.facts(self.formula.response.name, self.levels)
        return own | censoring_facts(self.state)

    def predictors(
        self,
        rows: UsableRows,
        formula: Formula | None = None,
        scope: Callable[..., Scope] = Evaluator,
    ) -> Predictors:
        """The right sides evaluated on new rows. `formula` may be a part of the fitted one."""
        formula, evaluator = formula or self.formula, scope(rows, self.state, fitting=False)
        return Predictors.of(formula, self.family, evaluator, formula.planned_trials)

    def cases(self, table: Any) -> ModelFrame:
        """Both sides of the formula, evaluated on a table with the fitted levels and knots."""
        return ModelFrame.read(self.formula, self.family, table, self.state, fitting=False)

    def require_fitted(self, cases: ModelFrame) -> None:
        """Refuse rows that are not the fitted ones. Their order does not matter."""
        found = _fingerprint(cases)
        if found[0] != self.fingerprint[0] or not np.allclose(found, self.fingerprint, 1e-6, 1e-9):
            raise DataError(
                f"This needs the {self.fingerprint[0]:,} rows that were fitted, but "
                f"this table has {found[0]:,}, with other responses. Give the fitted table."
            )
        for name, moments in _moments(cases, found).items():
            if not np.allclose(moments, self.moments.get(name, moments), 0, 1e-5):
                raise DataError(
                    f"This needs the rows that were fitted, but the table differs from them in "
                    f"{name}. Give the fitted table."
                )


def family_for(formula: Formula, plain: Family, link: str | None) -> Family:
    """The family, wrapped for the link and for any se(), cens() or trunc() in the formula."""
    has = {role: role in formula.added for role in ("se", "sigma", "cens")}
    return composed(plain, link, **has, trunc=bool({"lb", "ub"} & {*formula.added}))


@contextmanager
def distrusting() -> Iterator[None]:
    """Turn the errors that a damaged saved specification causes into a `FileError`."""
    try:
        yield
    except (LookupError, TypeError, AttributeError) as error:
        raise FileError(f"This fit's saved model is damaged ({error!r}). Refit it.") from error


def _fingerprint(cases: ModelFrame) -> list[float]:
    values = cases.response.values
    count, mean = len(values), values.mean()
    size, square = summed(lambda y: np.array([abs(y).sum(), ((y - mean) ** 2).sum()]), values)
    return [count, float(size / count), float(np.sqrt(square / count))]


def _moments(cases: ModelFrame, fingerprint: list[float]) -> dict[str, list[float]]:
    """Each variable's log size and, in units of that size, its mean and its mean product with y."""
    groups = [group for side in cases.sides for group in side.groups]
    terms = [term for side in cases.sides for term in side.terms]
    terms += [term for group in groups for term in group.terms]
    variables = {f"`{part.name}`": part.value for term in terms for part in term.parts}
    smooths = [smooth for side in cases.sides for smooth in side.smooths]
    variables |= {f"`{part.name}`": part.value for smooth in smooths for part in smooth.parts}
    variables |= {f"`{group.name}`": group.factor for group in groups}
    variables |= {"the offset": cases.offset, "the trials": cases.trials}
    variables |= {"the weights": cases.weights} | cases.censoring
    for name, column in cases.added.columns.items():
        variables[f"the {_ADDED[name]}"] = mapped(lambda x: np.where(np.isinf(x), 0, x), column)
    variables |= {f"the offset of {side.parameter}": side.offset for side in cases.others}
    columns = [x.codes if isinstance(x, Factor) else x for x in variables.values()]
    count, _, sd = fingerprint
    centre = cases.response.values.mean()

    def sums(y: np.ndarray, *blocks: np.ndarray) -> np.ndarray:
        y = (y - centre) / (sd or 1)
        flat = (np.asarray(x if x.ndim == 1 else x[:, -1], float) for x in blocks)
        return np.array([[x @ x, x.sum(), x @ y] for x in flat])

    squares, totals, products = summed(sums, cases.response.values, *columns).T / count
    sizes = np.sqrt(np.where(squares > 0, squares, 1))
    moments = np.transpose([np.log(sizes), totals / sizes, products / sizes])
    return dict(zip(variables, moments.tolist(), strict=True))
