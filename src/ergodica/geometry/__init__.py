"""Metrics, and the changes of coordinates that they give."""
