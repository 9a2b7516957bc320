"""Turning a column of text cells into numbers or labels."""

import re
from collections.abc import Sequence

import duckdb
import numpy as np
import pandas as pd

from ergodica.errors import DataError
from ergodica.files.layout import Layout
from ergodica.files.notation import COMMA, INTEGER, MISSING, MISSING_NUMBER, POINT, Notation


def _any_of(marks: Sequence[str]) -> str:
    return "|".join(map(re.escape, marks))


_NO_NUMBER = _any_of(MISSING_NUMBER)
_CENSUS = """
    SELECT
        sum(n), sum(n) FILTER (whole), sum(n) FILTER (point), sum(n) FILTER (comma),
        sum(n) FILTER (point OR comma),
        sum(n) FILTER ((point OR comma) AND regexp_matches(cell, '[.,]'))
    FROM (
        SELECT *, regexp_full_match(cell, ?) AS whole,
            regexp_full_match(cell, ?) AS point, regexp_full_match(cell, ?) AS comma
        FROM (SELECT {cell} AS cell, count(*) AS n FROM cells GROUP BY ALL)
        WHERE NOT regexp_full_match(cell, ?) AND NOT regexp_full_match(lower(cell), ?)
    )
"""


class Cells:
    """One column of the table that `load_rows` fills."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        layout: Layout,
        position: int,
        lines: pd.Index,
        na: Sequence[str],
    ) -> None:
        self._database, self._layout, self._position = database, layout, position
        self._lines, self._marks = lines, _any_of([*MISSING, *na])

    def read(self) -> pd.Series:
        """Numbers if half of the cells or more are numbers, and otherwise labels.

        A cell that is not a number stays among the numbers as text. Whether that is a fault
        depends on what the column is used for.
        """
        filled, integers, points, commas, numbers, marked = self._census()
        if integers == filled:
            return self._select("try_cast(cell AS BIGINT)")
        if 2 * numbers < filled or numbers == 0:
            return self._select("cell")
        if points != commas:
            notation = POINT if points > commas else COMMA
        else:
            notation = self._settle() if marked else POINT
        values = self._numbers(notation)
        if max(points, commas) == filled:
            return values
        text = self._select("if(regexp_full_match(lower(cell), ?), NULL, cell)", _NO_NUMBER)
        return values.astype(object).where(values.notna(), text)

    def _census(self) -> list[int]:
        """Count the cells by how they can be read, looking at each distinct one once."""
        query = _CENSUS.format(cell=f"tidy{self._position}")
        values = [INTEGER, POINT.pattern, COMMA.pattern, self._marks, _NO_NUMBER]
        return [count or 0 for count in self._database.execute(query, values).fetchall()[0]]

    def _settle(self) -> Notation:
        """Where this column cannot say what 1,234 means, the rest of the file may."""
        text = self._select("cell").dropna()
        marked = text[text.str.contains("[.,]")]
        plain = self._layout.separator in ", " and not marked.str.contains(",").any()
        notation = self._layout.notation or (POINT if plain else None)
        # No program writes both 345 and 1,920 with a decimal comma: it drops all zeros or none.
        if notation and not (
            len(marked) < len(text) and marked.str.contains(rf"[{notation.decimal}]\d\d0$").any()
        ):
            return notation
        raise DataError(
            f"`{self._layout.names[self._position]}` holds {marked.iloc[0]!r} on line "
            f"{marked.index[0]}, and the file does not show whether that mark is for decimals or "
            "for thousands. Remove marks between thousands, or add a zero to the decimals."
        )

    def _numbers(self, notation: Notation) -> pd.Series:
        plain = "replace(replace(regexp_replace(cell, ?, '', 'g'), ',', '.'), '−', '-')"
        number = f"if(regexp_full_match(cell, ?), try_cast({plain} AS DOUBLE), NULL)"
        return self._select(number, notation.pattern, f"[{notation.thousands}]").astype(np.float64)

    def _select(self, expression: str, *values: object) -> pd.Series:
        """`expression` of each row's `cell`, which is NULL where it is marked as missing."""
        cell = f"tidy{self._position}"
        source = f"SELECT rowid, if(regexp_full_match({cell}, ?), NULL, {cell}) AS cell FROM cells"
        query = f"SELECT rowid, {expression} AS value FROM ({source})"
        found = self._database.execute(query, [*values, self._marks]).df()
        # SQL promises no order. Rows are nearly always sorted already, which pandas sees at once.
        return found.set_index("rowid")["value"].sort_index().set_axis(self._lines)
