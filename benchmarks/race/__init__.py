"""Error against wall time, for Ergodica and its rivals."""
