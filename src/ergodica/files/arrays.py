"""Reading columns of NumPy's arrays and files, a piece at a time."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from ergodica.errors import DataError
from ergodica.files.blocks import slices
from ergodica.files.parquet import Choice
from ergodica.files.sources import is_litter, reading


@contextmanager
def open_npy(path: Path, choose: Choice) -> Iterator[tuple[int, Iterator[pd.DataFrame]]]:
    """As `open_parquet`, for a structured array, or a folder with a file for each column."""
    if path.is_dir():
        files = {file.stem: file for file in sorted(path.glob("*.npy")) if not is_litter(file.name)}
        chosen = [list(files)[position] for position in choose(list(files))]
        columns = {name: _mapped(files[name]) for name in chosen}
    elif names := (array := _mapped(path)).dtype.names:
        columns = {names[position]: array[names[position]] for position in choose(names)}
    else:
        raise DataError(
            f"{path} has no names for its columns. Save a structured array, or give a folder "
            "with a .npy file for each column."
        )
    yield common_length(columns), pieces_of(columns)


def common_length(columns: Mapping[str, np.ndarray]) -> int:
    for name, column in columns.items():
        if column.ndim != 1:
            raise DataError(
                f"A column holds one value a row, but `{name}` has shape {column.shape}."
            )
    if len(lengths := set(map(len, columns.values()))) > 1:
        counts = ", ".join(f"`{name}` has {len(column)}" for name, column in columns.items())
        raise DataError(f"The columns must have one length, but {counts}.")
    return lengths.pop()


def pieces_of(columns: Mapping[str, np.ndarray]) -> Iterator[pd.DataFrame]:
    for rows in slices(common_length(columns), len(columns)):
        yield pd.DataFrame({name: _native(column[rows]) for name, column in columns.items()})


def _native(cells: np.ndarray) -> np.ndarray:
    """The cells with bytes decoded and numbers in native byte order, as pandas needs them."""
    if cells.dtype.kind == "S":
        return np.strings.decode(cells, "utf-8", "backslashreplace")
    return np.asarray(cells, cells.dtype.newbyteorder("="))


def _mapped(path: Path) -> np.ndarray:
    with reading(path):
        return np.lib.format.open_memmap(path, "r")
