import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import rosen, rosen_der

from ergodica.geometry.metrics import Dense
from ergodica.warmup.ascent import Point, lbfgs, line_search, run_searches


def at(evaluate, theta):
    return Point(theta, *evaluate(theta))


def finished(evaluate, *searches):
    return run_searches(lambda thetas: zip(*map(evaluate, thetas), strict=True), *searches)


def uphill(evaluate, start, basis, held, steps, near):
    return finished(evaluate, lbfgs(start, Dense(basis), held, steps, near))[0]


@given(st.integers(0, 10**6), st.integers(2, 30))
def test_the_top_of_a_normal_is_found_with_some_coordinates_held(seed, size):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(2 * size, size))
    precision, held, start = root.T @ root, np.arange(size) % 3 == 1, rng.normal(size=size)

    def evaluate(theta):
        return -theta @ precision @ theta / 2, -precision @ theta

    basis = np.eye(size) + rng.normal(size=(size, size)) / size
    found = uphill(evaluate, at(evaluate, start), basis, held, 200, near=1e-6).theta
    free = np.linalg.solve(precision[~held][:, ~held], -precision[~held][:, held] @ start[held])
    np.testing.assert_array_equal(found[held], start[held])
    np.testing.assert_allclose(found[~held], free, atol=1e-4)


def test_a_curved_valley_is_followed_to_its_end():
    def evaluate(theta):
        return -rosen(theta), -rosen_der(theta)

    start = at(evaluate, np.array([-1.2, 1.0]))
    found = uphill(evaluate, start, np.eye(2), np.zeros(2, bool), 100, near=1e-5)
    np.testing.assert_allclose(found.theta, 1, atol=1e-3)


def walled(theta):
    """A gamma density with its mode at 1."""
    with np.errstate(all="ignore"):
        return np.sum(np.log(theta) - theta), 1 / theta - 1


def test_searches_that_share_their_evaluations_end_where_each_would_alone():
    starts = [at(walled, np.array([x])) for x in (0.01, 1.0, 3.0, 500.0)]
    settings = (np.zeros(1, bool), 30, 1e-4)
    shared = finished(walled, *(lbfgs(x, Dense(np.eye(1)), *settings) for x in starts))
    np.testing.assert_equal(shared, [uphill(walled, x, np.eye(1), *settings) for x in starts])


def test_a_step_through_a_wall_is_shortened():
    start = at(walled, np.array([3.0]))
    (found,) = finished(walled, line_search(start, np.array([-1000.0])))
    assert found.is_finite and found.value > start.value


def test_there_is_no_way_up_from_behind_a_wall():
    start = at(walled, np.array([-1.0]))
    assert uphill(walled, start, np.eye(1), np.zeros(1, bool), 10, near=0.1) is start
