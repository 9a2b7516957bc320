"""The rows' log likelihood: in closed form for NumPy, and row by row for JAX."""
