"""Error against wall time, for Ergodica and its rivals. Redraws docs/rivals.md and its picture."""
