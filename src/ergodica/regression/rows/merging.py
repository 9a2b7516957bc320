"""Rows that are equal count as one row with a weight, so a table of few cells is quick to fit."""

from collections import Counter

import numpy as np

from ergodica.files.blocks import slices

MOST_ROWS, MOST_BYTES = 2**20, 2**27
# The first block of a shuffled table with `MOST_ROWS` different rows has more repeats than this.
FEWEST_REPEATS = 0.01


def merged(data: dict[str, np.ndarray]) -> dict[str, np.ndarray] | None:
    """The distinct rows, weighted by their counts, or None unless that halves the rows."""
    record = np.dtype([(name, x.dtype, x.shape[1:]) for name, x in data.items()])
    total, counts = len(data["y"]), Counter[bytes]()
    most = min(total // 2, MOST_ROWS, MOST_BYTES // record.itemsize)
    for rows in slices(total, record.itemsize // 4):
        block = np.empty(rows.stop - rows.start, record)
        for name, column in data.items():
            block[name] = column[rows]
        counts.update(block.view(f"V{record.itemsize}").tolist())
        if len(counts) > min(most, (1 - FEWEST_REPEATS) * rows.stop):
            return None
    records = np.frombuffer(b"".join(counts), record)
    distinct = {name: records[name].copy() for name in data}
    weights = np.fromiter(counts.values(), float) * distinct.get("weight", 1)
    return distinct | {"weight": weights.astype(np.promote_types(data["y"].dtype, np.float32))}
