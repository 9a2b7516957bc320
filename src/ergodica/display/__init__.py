"""Showing a fit: plots, the HTML report, and a notebook's view."""
