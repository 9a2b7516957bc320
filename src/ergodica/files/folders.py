"""The files of a folder that are parts of its table."""

import os
import re
import warnings
from pathlib import Path

from ergodica.errors import DataError
from ergodica.files.sources import is_litter

# These keep old files among the current ones, and a log that tells which are which.
_LOGS = {
    "_delta_log": "a Delta Lake table",
    "metadata/[v0-9]*.metadata.json": "an Iceberg table",
    ".hoodie*": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
    "ducklake-*.parquet": "a DuckLake table",
}


def parts_of(folder: Path, endings: tuple[str, ...]) -> list[Path]:
    """The files with these endings, in natural order (2 before 10). A warning names any others."""
    _refuse_logged(folder)
    files = sorted(filter(_is_leaf, folder.rglob("*")), key=_natural_order)
    parts, others = [], []
    for file in files:
        name = file.relative_to(folder)
        is_hidden = any(part.startswith(("_", ".")) for part in name.parts)
        if file.name.lower().endswith(endings) and file.is_file() and not is_hidden:
            parts.append(file)
        elif not is_litter(file.name):
            others.append(str(name))
    listed = ", ".join(others[:5]) + (f" and {len(others) - 5:,} more" if others[5:] else "")
    if not parts:
        only = f", only {listed}" if others else ""
        raise DataError(f"{folder} holds no {endings[0]} files{only}. Give a table's own file.")
    if others:
        warnings.warn(
            f"Left out {listed} in {folder}. A table's parts end in {endings[0]}, and their paths "
            "have no name that starts with _ or a dot, and no link to a folder.",
            stacklevel=1,
        )
    return parts


def _refuse_logged(folder: Path) -> None:
    """Refuse a table whose log says which files are current, as in Delta Lake.

    The log may lie above the folder, if that is a partition such as `year=2024`, or `data`.
    """
    above, top = [], folder
    while "=" in top.name or top.name == "data":
        above.append(top := top.parent)
    for log, kind in _LOGS.items():
        if any(folder.rglob(log)) or any(any(parent.glob(log)) for parent in above):
            raise DataError(
                f"{folder} holds {kind}, whose files may include deleted rows. Save its current "
                "rows as Parquet, with the program that wrote it."
            )


def _is_leaf(path: Path) -> bool:
    """Whether it is anything but a folder that `rglob` looks into."""
    return path.is_symlink() or not (path.is_dir() and os.access(path, os.R_OK | os.X_OK))


def _natural_order(path: Path) -> list[str]:
    return [re.sub("[0-9]+", lambda digits: digits[0].zfill(20), part) for part in path.parts]
