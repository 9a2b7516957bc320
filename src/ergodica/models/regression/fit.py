"""Regression by formula."""

from dataclasses import dataclass, fields
from typing import Any

from ergodica.models.regression.problem import pose
from ergodica.run.fit import Fit
from ergodica.run.sample import sample


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RegressionFit(Fit):
    """A fit whose draws are by parameter name, on the scale of the formula.

    Attributes:
        rows: how many rows were used.
        dropped: how many were not, for a missing value in a used column.
        priors: each prior in words, by what it applies to.
        event: for the family bernoulli, the outcome that counts as 1.
    """

    rows: int
    dropped: int
    priors: dict[str, str]
    event: str | None

    def _preamble(self) -> list[str]:
        return [
            f"Rows: {self.rows:,} used, {self.dropped:,} dropped for a missing value",
            *([f"Event: {self.event}"] if self.event else []),
            "Priors:",
            *(f"  {name} ~ {prior}" for name, prior in self.priors.items()),
        ]

    def __repr__(self) -> str:
        return "\n".join([*self._preamble(), super().__repr__()])


def regression(
    formula: str,
    table: Any,
    family: str = "gaussian",
    prior_scale: float | None = None,
    **options: Any,
) -> RegressionFit:
    """Fit a generalised linear model. Rows with a missing value in a used column are dropped.

    Args:
        formula: as in `"I(delay > 15) ~ hour + log(distance) + carrier + C(month)"`.
        table: a pandas or Polars frame, or a dict of columns.
        family: "gaussian", "student", "bernoulli", "poisson" or "negbinomial".
        prior_scale: S puts N(0, S) on every coefficient as written, the intercept too. By
            default, the priors follow the scale of the data.
        options: for `eg.sample`, such as `seed` and `draws`.

    Example:
        >>> import ergodica as eg
        >>> table = {"y": [1.2, 1.9, 3.1, 4.2, 4.8, 6.1], "x": range(6), "g": list("ababab")}
        >>> list(eg.regression("y ~ x + g", table).draws)
        ['Intercept', 'x', 'g=b', 'sigma']
    """
    problem = pose(formula, table, family, prior_scale)
    fit = sample(problem.model, problem.data, **options)
    return RegressionFit(
        **{field.name: getattr(fit, field.name) for field in fields(fit)},
        rows=problem.rows,
        dropped=problem.dropped,
        priors=problem.priors,
        event=problem.event,
    )
