"""`init`, and starts that are not finite."""

import jax.numpy as jnp
import numpy as np
import pytest
from known import LIMIT, NORMAL_MEAN, moment_errors, normal_mean_data

import ergodica as eg
from ergodica.run.starts import given_starts

PAIR = eg.Density(lambda p: -0.5 * p["x"] @ p["x"] - p["s"], {"s": eg.positive(), "x": eg.real(2)})
X, S = np.arange(6.0).reshape(3, 2), np.array([1.0, 2.0, 3.0])


@pytest.mark.parametrize(
    "init",
    [
        {"x": X, "s": S},
        {"x": X.tolist(), "s": S.tolist()},
        {"x": jnp.asarray(X), "s": jnp.asarray(S)},
        [{"x": x, "s": s} for x, s in zip(X, S, strict=True)],
    ],
)
def test_init_may_differ_by_chain(init):
    assert given_starts(PAIR, init, 3) == pytest.approx(np.column_stack([np.log(S), X]))


def test_a_vector_as_long_as_the_chains_are_many_is_one_start():
    assert given_starts(eg.Density(jnp.sum, eg.real(2)), [1, 2], 2).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("init", "message"),
    [
        ({"x": X[:2], "s": S[:2]}, "one for each of the 3 chains"),
        ({"x": X, "s": S - 2}, "`s` must be positive"),
        ({"x": [[1], [1, 2], [3]], "s": S}, "must have shape"),
    ],
)
def test_a_wrong_init_by_chain_is_refused(init, message):
    with pytest.raises(eg.ModelError, match=message):
        given_starts(PAIR, init, 3)


def test_chains_with_a_step_size_go_on_from_their_own_starts_and_from_a_fit(tmp_path):
    options = {"sampler": eg.sgld(1e-8), "warmup": 0, "draws": 10, "chains": 3}
    first = eg.sample(PAIR, init={"x": X, "s": S}, checkpoint=tmp_path / "run.npz", **options)
    again = eg.sample(PAIR, init=first, **options)
    assert again.draws["x"][:, -1] == pytest.approx(X, abs=0.01)
    assert given_starts(PAIR, first, 7)[:, 1] == pytest.approx(np.resize(X[:, 0], 7), abs=0.01)
    with pytest.raises(eg.FileError, match="the start"):
        moved = {"x": X, "s": S * [1, 1, 2]}
        eg.sample(PAIR, init=moved, checkpoint=tmp_path / "run.npz", **options)
    with pytest.raises(eg.ModelError, match="init is a fit whose draws"):
        eg.sample(NORMAL_MEAN, normal_mean_data(10)[0], init=first)


def test_a_start_with_no_finite_gradient_is_replaced():
    laplace = eg.Density(lambda x: -jnp.sqrt(x**2), eg.real())
    assert moment_errors(eg.sample(laplace).draws, 0, 2**0.5) < LIMIT


def test_a_start_outside_a_bound_that_the_data_sets_is_replaced():
    """The posterior of a gamma's shift, which lies below every row, is nowhere near 0."""
    y = np.random.default_rng(0).gamma(20, 1, 200) - 15
    model = eg.Model(lambda a: 0.0, lambda a, y: 19 * jnp.log(y - a) - (y - a), eg.real())
    grid = np.linspace(-18, -12, 2001)
    log_mass = (19 * np.log(y - grid[:, None]) - (y - grid[:, None])).sum(1)
    mass = np.exp(log_mass - log_mass.max())
    mean, sd = np.average(grid, weights=mass), np.cov(grid, aweights=mass) ** 0.5
    assert moment_errors(eg.sample(model, y).draws, mean, sd) < LIMIT
