"""A regression's rows: read from a file, merged and ordered for speed, and kept by a fit."""
