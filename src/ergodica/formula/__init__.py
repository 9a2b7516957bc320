"""Formulas: their parsing, and their terms evaluated on a table."""
