"""Bayesian neural networks beside ensembles, another library and NUTS."""
