"""Files whose columns have types and declared levels: Stata's, SPSS's, SAS's and Feather."""

import io
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ergodica.errors import DataError, SettingError
from ergodica.files.frames import gathered
from ergodica.files.marks import without_marks
from ergodica.files.parquet import Choice

_FEATHER = (".feather", ".arrow", ".ipc")
_READSTAT = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
SUFFIXES = (*_FEATHER, *_READSTAT)


def read_labelled(
    data: bytes, suffix: str, choose: Choice, na: Sequence[str], encoding: str | None
) -> pd.DataFrame:
    """The chosen columns, by row from 1. Declared levels are kept, but for those in `na`."""
    if suffix in _FEATHER:
        frame = _feather(data, choose)
    else:
        frame = _statistical(data, suffix, choose, na, encoding)
    frame = without_marks(frame, na).set_axis(pd.RangeIndex(1, len(frame) + 1))
    declared = frame.select_dtypes("category")
    table = gathered(iter([frame.drop(columns=declared.columns)]), frame.index)
    for name, column in declared.items():
        levels = column.cat.categories
        table[name] = column.cat.remove_categories(levels[_is_marked(levels, na)])
    return table[frame.columns]


def _feather(data: bytes, choose: Choice) -> pd.DataFrame:
    try:
        import pyarrow.feather
    except ImportError as error:
        raise SettingError(
            f"A Feather file needs pyarrow, which cannot be imported ({error}). "
            "Install it with pip install pyarrow."
        ) from error
    table = pyarrow.feather.read_table(io.BytesIO(data))
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    whole = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.bool_(): pd.BooleanDtype()}
    frame = table.select(choose(names)).to_pandas(
        ignore_metadata=True, date_as_object=False, types_mapper=whole.get
    )
    return frame.astype({name: float for name, x in frame.items() if infer_dtype(x) == "decimal"})


def _statistical(
    data: bytes, suffix: str, choose: Choice, na: Sequence[str], encoding: str | None
) -> pd.DataFrame:
    """A Stata, SPSS or SAS table.

    A column whose values all have labels is an ordered Categorical.
    """
    import pyreadstat

    if suffix == ".xpt" and len(data) % 80:  # It has no count of rows, but whole records.
        raise DataError("The SAS transport file was cut short. Copy it again.")
    read = partial(getattr(pyreadstat, _READSTAT[suffix]), dates_as_pandas_datetime=True)
    if encoding and suffix != ".por":
        read = partial(read, encoding=encoding)
    # Only `user_missing` shows which labels, such as "refused", SPSS counts as missing.
    spss = {"user_missing": True} if _READSTAT[suffix] == "read_sav" else {}
    _, about = read(io.BytesIO(data), metadataonly=True, **spss)
    names = about.column_names
    frame, _ = read(io.BytesIO(data), usecols=[names[i] for i in choose(names)])
    frame = frame.infer_objects()
    for name in frame.columns.intersection(about.variable_value_labels):
        spans = about.missing_ranges.get(name, ())
        is_text = about.readstat_variable_types[name] == "string"
        labels = {
            value: label.strip()
            for value, label in about.variable_value_labels[name].items()
            if isinstance(value, str) == is_text  # Stata also labels its missing values, as .a.
            if not any(span["lo"] <= value <= span["hi"] for span in spans)
        }
        frame[name] = _labelled(frame[name], pd.Series(labels).sort_index(), na)
    return frame


def _labelled(column: pd.Series, labels: pd.Series, na: Sequence[str]) -> pd.Series:
    marked = _is_marked(labels.index, na) | _is_marked(labels, na)
    column = column.mask(column.isin(["", *labels.index[marked]]) | _is_marked(column, na))
    labels = labels[~marked]
    used = labels[labels.index.isin(column)]
    if len(used) and len(used) == column.nunique():
        counts = Counter(labels)
        levels = [label if counts[label] == 1 else f"{label} ({x})" for x, label in labels.items()]
        codes = labels.index.get_indexer(pd.Index(column))
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels), ordered=True))
    if len(used):
        warnings.warn(
            f"Only some values of `{column.name}` have labels, such as {used.index[-1]} for "
            f"{used.iloc[-1]!r}, so none is used. If one marks a missing value, replace it with "
            "NaN, or give it to the command's --na.",
            stacklevel=1,
        )
    return column


def _is_marked(values: pd.Index | pd.Series, na: Sequence[str]) -> np.ndarray:
    return without_marks(pd.DataFrame({"x": values}), na)["x"].isna().to_numpy()
