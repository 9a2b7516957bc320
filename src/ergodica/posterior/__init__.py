"""Estimates of the gradient from batches of rows."""
