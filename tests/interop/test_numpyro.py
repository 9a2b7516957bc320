import os
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import ergodica as eg
from ergodica.interop.numpyro import from_numpyro
from ergodica.target.density import log_density
from ergodica.target.table import Table

numpyro = pytest.importorskip("numpyro", reason="NumPyro is not installed")

import numpyro.distributions as dist  # noqa: E402
from interop import numpyro_models as models  # noqa: E402
from interop.bridged import ROWS, largest_gap, points, value_and_gradient  # noqa: E402
from known import LIMIT, moment_errors  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error:This NumPyro model cannot be split")

QUICK = [models.subsampled, models.hierarchical, models.masked_and_scaled, models.several_sites]


def on_all_rows(make, rows):
    """The model with its arguments, without the subsampling that NUTS refuses."""
    model, args = make(rows)
    return model, (*args, None) if make in (
        models.subsampled,
        models.indexed_by_the_plate,
    ) else args


def assert_density_is_numpyros(make, model, data):
    model_fn, args = on_all_rows(make, ROWS)

    def theirs(theta):
        free = model._space.free(theta)
        return -numpyro.infer.util.potential_energy(model_fn, args, {}, free)

    ours, reference = value_and_gradient(model, data), jax.jit(jax.value_and_grad(theirs))
    for theta in points(model):
        value, gradient = ours(theta)
        with jax.numpy_rank_promotion("allow"):
            expected, slope = reference(theta)
        np.testing.assert_allclose(value, expected, rtol=1e-5)
        np.testing.assert_allclose(gradient, slope, rtol=1e-4, atol=1e-5 * abs(slope).max())


@pytest.mark.parametrize(
    "make", [m if m in QUICK else pytest.param(m, marks=pytest.mark.slow) for m in models.SPLIT]
)
def test_rows_add_up_to_numpyros_density(make):
    model_fn, args = make(ROWS)
    model, data = from_numpyro(model_fn, *args)
    assert isinstance(model, eg.Model)
    assert_density_is_numpyros(make, model, data)


@pytest.mark.parametrize(
    ("make", "advice"),
    [*models.WHOLE[:2], *(pytest.param(*x, marks=pytest.mark.slow) for x in models.WHOLE[2:])],
)
def test_a_model_that_cannot_be_split_says_why_and_is_still_right(make, advice):
    model_fn, args = make(ROWS)
    with pytest.warns(UserWarning, match=advice) as caught:
        model, data = eg.from_numpyro(model_fn, *args)
    assert isinstance(model, eg.Density) and data is None
    assert caught[0].filename == __file__
    assert_density_is_numpyros(make, model, data)


def test_a_wrong_split_is_caught(monkeypatch):
    from ergodica.interop import rules

    monkeypatch.setitem(rules.RULES, "cumsum", rules.RULES["exp"])

    def model(y):
        numpyro.sample("y", dist.Normal(jnp.cumsum(y * numpyro.sample("b", dist.Normal()))), obs=y)

    with pytest.warns(UserWarning, match="do not add up"):
        assert from_numpyro(model, np.linspace(0, 1, 20))[1] is None


@pytest.fixture(scope="module")
def tall():
    model_fn, (x, y) = models.subsampled(3000)
    return *from_numpyro(model_fn, x, y=y), x, y


def test_the_data_is_the_users_and_stays_out_of_the_program(tall):
    model, data, x, y = tall
    assert data.keys() == {"x", "y"}
    assert np.shares_memory(data["x"], x) and np.shares_memory(data["y"], y)
    rows = Table(data).take(np.arange(7), np.ones(7))
    program = jax.make_jaxpr(jax.grad(lambda *xs: log_density(model, *xs)))(np.zeros(4), rows)
    assert "3000" not in str(program)


def test_the_functions_take_constrained_values_and_one_row(tall):
    model, _, x, y = tall
    p = {"b": np.array([1.0, 0, -1]), "sigma": 2.0}
    expected = -0.5 * ((y[0] - x[0] @ p["b"]) / 2) ** 2 - np.log(2 * np.sqrt(2 * np.pi))
    for wide, tolerance in [(False, 1e-5), (True, 1e-13)]:
        with jax.enable_x64(wide):
            value = jax.jit(model.log_likelihood)(p, {"x": x[0], "y": y[0]})
            np.testing.assert_allclose(value, expected, rtol=tolerance)


def test_deterministic_sites_are_reported_unless_they_are_too_large(tall):
    draws = tall[0]._draws(np.full((2, 3, 4), 0.5, np.float32))
    assert draws.keys() == {"b", "sigma", "variance"}
    np.testing.assert_allclose(draws["variance"], np.full((2, 3), np.e), rtol=1e-6)
    model_fn, (x, y) = models.subsampled(ROWS)
    draws = from_numpyro(model_fn, x, y)[0]._draws(np.full((2, 3, 4), 0.5, np.float32))
    np.testing.assert_allclose(draws["mean"][1, 2], x.sum(1) / 2, atol=1e-6)


def test_init_is_constrained_and_may_leave_sites_out(tall):
    model = tall[0]
    start = model._space.start(model.params, {"sigma": 2.0})
    np.testing.assert_allclose(start, [*model._space.first[:3], np.log(2)], rtol=1e-6)
    for init, words in [
        ({"sigma": -1}, "`sigma` must be"),
        ({"sd": 1}, "some of"),
        ({"b": 0}, "shape"),
    ]:
        with pytest.raises(eg.ModelError, match=words):
            model._space.start(model.params, init)


def test_plates_name_axes():
    def model():
        with numpyro.plate("towns", 2, dim=-2):
            level = numpyro.sample("level", dist.Normal())
            with numpyro.plate("years", 3):
                shares = dist.Dirichlet(jnp.ones(4))
                numpyro.sample("shares", shares, infer={"event_dims": ["party"]})
            numpyro.deterministic("double", 2 * level)

    assert from_numpyro(model)[0]._axes.dims == {
        "level": ("towns", None),
        "double": ("towns", None),
        "shares": ("towns", "years", "party"),
    }


def test_a_small_share_of_a_simplex_is_not_clipped():
    def model():
        numpyro.sample("shares", dist.Dirichlet(jnp.array([5, 1, 0.1])))

    density, data = from_numpyro(model)
    shares = density._draws(np.array([[[0, 40]]], np.float32))["shares"]
    assert data is None
    np.testing.assert_allclose(shares[0, 0, 2], 2 / 3 * np.exp(-40), rtol=1e-4)


def test_arrays_that_a_model_closes_over_keep_their_digits_and_still_work_afterwards():
    frame = pd.DataFrame({"y": 1e9 + np.arange(8.0)})
    y, before = frame.y.to_numpy(), (dict(jax.config.values), dict(os.environ))

    def model():
        numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal(1e9, 9))), obs=y)

    (column,) = from_numpyro(model)[1].values()
    assert (column == y).all()
    assert jax.jit(lambda x: x - y)(1.0).dtype == np.float32
    assert (dict(jax.config.values), dict(os.environ)) == before


def test_a_model_that_cannot_be_traced_in_64_bits_runs_in_32():
    y = jnp.linspace(0, 1, 20)

    def model():
        rate = numpyro.sample("rate", dist.Beta(2, 2))
        level, _ = jax.lax.scan(lambda level, _: (rate * level, None), y[-1], length=3)
        numpyro.sample("y", dist.Normal(level), obs=y)

    model, data = from_numpyro(model)
    with jax.enable_x64(), pytest.raises(eg.ModelError, match="jax_enable_x64"):
        eg.sample(model, data)


def _positive():
    return numpyro.sample("scale", dist.HalfNormal())


def _observe(y):
    numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal())), obs=y)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((lambda: numpyro.sample("z", dist.Bernoulli(0.5)),), "discrete `z`"),
        ((lambda: None,), "no latent"),
        ((_observe,), "missing 1 required"),
        ((_observe, np.array([0, 1, np.nan])), r"`y` has a NaN at \[2\]"),
        ((np.ones(3),), "a function"),
        ((lambda: _positive() > 1 and None,), r"jnp\.where in place of `if`"),
    ],
)
@pytest.mark.filterwarnings("ignore:Out-of-support")
def test_refusals(arguments, words):
    with pytest.raises(eg.ErgodicaError, match=words):
        from_numpyro(*arguments)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda y: numpyro.sample("y", dist.Normal(_positive() * y), obs=y[:, None]), "flatten"),
        (lambda y: numpyro.sample("y", dist.Exponential(_positive()), obs=y), r"`y\[2\]` is -inf"),
    ],
)
def test_likely_mistakes_are_named(model, words):
    with pytest.warns(UserWarning, match=words):
        from_numpyro(model, np.array([1.0, 2, -3]))


def test_codes_from_one_are_refused_before_sampling():
    def model(group, y):
        effects = numpyro.sample("effects", dist.Normal().expand([3]))
        numpyro.sample("y", dist.Normal(effects[group]), obs=y)

    with pytest.raises(eg.ErgodicaError, match="index 3"):
        eg.sample(*from_numpyro(model, np.array([1, 2, 3, 1]), np.arange(4.0)))


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "numpyro", None)
    with pytest.raises(eg.ErgodicaError, match="pip install numpyro"):
        from_numpyro(_observe, np.ones(3))


def nuts(make, rows):
    model_fn, args = on_all_rows(make, rows)
    kernel = numpyro.infer.NUTS(model_fn, dense_mass=True, target_accept_prob=0.9)
    run = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=3000, progress_bar=False)
    with jax.numpy_rank_promotion("allow"):
        run.run(jax.random.key(0), *args)
    return {name: np.asarray(x) for name, x in run.get_samples(group_by_chain=True).items()}


def test_a_subsampled_plate_with_a_positive_scale_matches_nuts(caplog):
    model_fn, args = models.subsampled(10_000)
    fit = eg.sample(*from_numpyro(model_fn, *args))
    assert fit.verdict.ok and fit.settings.batch_size < 10_000
    assert "`mean` would be too large" in caplog.text
    assert fit.draws["b"].shape == (4, 1000, 3) and (fit.draws["sigma"] > 0).all()
    theirs = {name: x for name, x in nuts(models.subsampled, 10_000).items() if name != "mean"}
    assert fit.draws.keys() == theirs.keys()
    assert largest_gap(fit.draws, theirs) < LIMIT
    shifted = fit.draws | {"sigma": fit.draws["sigma"] + 0.25 * fit.draws["sigma"].std()}
    assert largest_gap(shifted, theirs) > LIMIT


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "rows"),
    [
        (models.hierarchical, 100),
        (models.ordinal, 200),
        (models.correlated, 100),
        (models.dependent_bounds, 20),
        (models.several_sites, 200),
    ],
)
def test_draws_match_nuts(make, rows):
    model_fn, args = make(rows)
    fit, theirs = eg.sample(*from_numpyro(model_fn, *args)), nuts(make, rows)
    assert fit.verdict.ok and fit.draws.keys() == theirs.keys()
    assert largest_gap(fit.draws, theirs) < LIMIT


@pytest.mark.slow
def test_a_density_is_sampled():
    model_fn, (y,) = models.latent_for_each_row(10)
    known = numpyro.handlers.condition(model_fn, {"spread": 1.0})
    with pytest.warns(UserWarning, match="each row"):
        fit = eg.sample(*from_numpyro(known, y))
    assert fit.to_arviz().posterior["z"].dims == ("chain", "draw", "rows")
    assert moment_errors(fit.draws["z"], y / 2, 0.5**0.5) < LIMIT
