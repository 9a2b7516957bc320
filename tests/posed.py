"""A regression's model, without sampling it."""

from ergodica.regression.fitting.anchoring import anchored


def model_of(problem):
    return anchored(problem.regression, problem.data).model
