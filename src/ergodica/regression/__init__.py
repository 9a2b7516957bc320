"""Regression by formula: the model, its posterior in closed form, and prediction."""
