"""Design matrices: how the rows of a table meet a linear predictor's coefficients."""
