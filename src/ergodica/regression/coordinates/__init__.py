"""The change of variables from what is sampled to the coefficients and their sds."""
