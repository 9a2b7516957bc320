"""Reading a model's columns from a file, as labels or as numbers according to the formula."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import pandas as pd

from ergodica.files.table import read_table
from ergodica.formula.parsing import Formula
from ergodica.regression.specification import Specification


def is_path(table: Any) -> bool:
    return isinstance(table, str | PathLike)


def table_to_fit(
    file: Any,
    formula: str,
    weights: str | None = None,
    na: Sequence[str] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """The columns of the file that the formula uses."""
    parsed = Formula.parse(formula, weights=weights)
    labels = dict.fromkeys(_only_labels(parsed), ())
    return read_table(
        file, parsed.columns, rest=parsed.takes_rest, na=na, encoding=encoding, labels=labels
    )


def read_as_fitted(
    file: Any,
    fitted: Specification,
    columns: list[str],
    na: Sequence[str] = (),
    encoding: str | None = None,
    every_row: bool = False,
) -> pd.DataFrame:
    """These columns of the file, with labels spelt as the fit knows them.

    With `every_row`, rows of totals and of empty cells are kept too.
    """
    columns = list(dict.fromkeys(columns))
    labels = _known_labels(fitted, columns)
    return read_table(file, columns, na=na, encoding=encoding, labels=labels, every_row=every_row)


def _known_labels(fitted: Specification, columns: list[str]) -> dict[str, list[str]]:
    known = fitted.state
    return {n: known.levels[n] for n in columns if n in known.levels and not known.numeric.get(n)}


def _only_labels(formula: Formula) -> set[str]:
    """The columns that stand in `C()` or after a bar, and are not used in any other way."""
    by = {id(variable) for side in formula.sides for g in side.groups for variable in g.by}
    labels: set[str] = set()
    others = set(formula.response.columns)
    for variable in formula.predictors:
        is_factor = id(variable) in by or variable.name != variable.text
        is_whole = variable.columns == [variable.name]
        (labels if is_factor and is_whole else others).update(variable.columns)
    return labels - others
