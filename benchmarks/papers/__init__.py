"""The experiments of the two papers. Each module redraws one page under docs/papers."""
