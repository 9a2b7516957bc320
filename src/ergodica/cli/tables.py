"""Reading from a file what a model needs of it, with labels told from numbers as the model does."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ergodica.files.table import read_table
from ergodica.models.regression.fit import RegressionFit
from ergodica.models.regression.formula import Formula


def table_to_fit(
    file: Path, formula: str, weights: str | None, na: Sequence[str], encoding: str | None
) -> pd.DataFrame:
    parsed = Formula.parse(formula, weights=weights)
    labels = dict.fromkeys(_only_labels(parsed), ())
    return read_table(
        file, parsed.columns, rest=parsed.takes_rest, na=na, encoding=encoding, labels=labels
    )


def table_to_predict(
    file: Path, fit: RegressionFit, na: Sequence[str], encoding: str | None
) -> pd.DataFrame:
    known, na = fit._specification.memory, [*fit._marks, *na]
    labels = {
        name: known.levels[name]
        for name in fit.columns
        if name in known.levels and not known.numeric.get(name)
    }
    return read_table(file, fit.columns, na=na, encoding=encoding, labels=labels, every_row=True)


def _only_labels(formula: Formula) -> set[str]:
    """The columns that stand in `C()` or after a bar, and are not used in any other way."""
    by = {id(variable) for group in formula.groups for variable in group.by}
    labels: set[str] = set()
    others = set(formula.response.columns)
    for variable in formula.predictors:
        is_factor = id(variable) in by or variable.name != variable.text
        is_whole = variable.columns == [variable.name]
        (labels if is_factor and is_whole else others).update(variable.columns)
    return labels - others
