"""Models written for NumPyro and PyMC.

Each library's module describes a model as JAX functions of the whole data (`source`). These are
traced to a `graph`, from which `rows` derives one row's log likelihood, and `bridge` checks it.
"""
