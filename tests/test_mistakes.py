"""A careless call is refused with its cure, and never with a raw error."""

import inspect
import pickle
import statistics
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from known import NORMAL_MEAN, STANDARD_NORMAL
from made import fit_of, scalars

import ergodica as eg
from ergodica.mistakes.calls import explained
from ergodica.regression.fit import SampleOptions
from ergodica.run.old_formats import upgraded

TABLE = {"y": np.sin(np.arange(9.0)), "x": np.arange(9.0)}
KEY, START = jax.random.key(0), jnp.zeros(2)
SGLD = eg.sgld(0.1)
FIT = fit_of(scalars(["mean"]))
REGRESSION = eg.load(Path(__file__).parent / "regression/formats/regression-2.nc")
FUNCTIONS = [name for name in eg.__all__ if inspect.isfunction(getattr(eg, name))]


def sample_from(log_density, size=2, **options):
    return eg.sample(eg.Density(log_density, eg.real(size)), draws=10, warmup=0, thin=1, **options)


def with_diffusion(diffusion):
    return eg.sample(STANDARD_NORMAL, sampler=eg.from_recipe(eg.Recipe(diffusion=diffusion), 0.1))


def called_back(x, **options):
    return jax.pure_callback(lambda x: -x @ x, x[0], x, **options)


@pytest.mark.parametrize(
    "name", sorted({*FUNCTIONS, "Recipe", "Model", "Density"} - {"from_numpyro"})
)
def test_an_unknown_keyword_is_a_refusal_and_a_type_error(name):
    with pytest.raises(eg.SettingError, match=f"colour does not apply to eg.{name}") as caught:
        getattr(eg, name)(colour=1)
    assert isinstance(caught.value, TypeError)
    assert pickle.loads(pickle.dumps(getattr(eg, name))) is getattr(eg, name)


@pytest.mark.parametrize(
    ("call", "cure"),
    [
        (lambda: eg.sample(NORMAL_MEAN, TABLE, num_samples=5), "Did you mean draws"),
        (lambda: eg.sample(NORMAL_MEAN, TABLE, chain=5), "Did you mean chains"),
        (lambda: eg.sample(NORMAL_MEAN, TABLE, batch_size=5), r"eg.sghmc\(batch_size=…\)"),
        (lambda: eg.sample(NORMAL_MEAN, TABLE, SGLD), r"eg.sample\(model, data, sampler=…"),
        (lambda: eg.sample(NORMAL_MEAN, TABLE, init={"mean": "a"}), "as numbers laid out"),
        (lambda: eg.sample(NORMAL_MEAN, "table.csv"), "Read the file first"),
        (lambda: FIT.loo(), r"arviz.loo\(fit.to_arviz\(log_likelihood=True"),
        (lambda: FIT.sumary(), "Did you mean summary"),
        (lambda: FIT.save(None), "path must be a string or a path"),
        (lambda: FIT.predict(TABLE, abs), "function must be a function"),
        (lambda: FIT.predict(lambda p, x: p["sd"], TABLE), "KeyError: 'sd'"),
        (lambda: REGRESSION.predict(TABLE), r"fit.predict_table\(table\)"),
        (lambda: REGRESSION.predict_table(TABLE, levels=0.5), "Did you mean level"),
        (lambda: REGRESSION.top_words(), "Only a fit from eg.topics"),
        (lambda: eg.interval(0), r"eg.interval\(low, high, \*shape\): missing"),
        (lambda: eg.interval(0, None), "high must be a number"),
        (lambda: eg.load(TABLE), "path must be a string or a path"),
        (lambda: eg.diagnose(NORMAL_MEAN, TABLE), "model must be an eg.Model"),
        (lambda: eg.regression("y ~ x", data=TABLE), "Did you mean table"),
        (lambda: eg.regression("y ~ x", "no.csv", famly="gamma"), "Did you mean family"),
        (lambda: eg.regression("y ~ x", TABLE, cores=4), "uses every core"),
        (lambda: eg.sample(NORMAL_MEAN, TABLE, target_accept=0.99), "the sampler is tuned"),
        (lambda: eg.regression("y ~ x", TABLE, priors={"common": "normal(0, 1)"}), "mean `every"),
        (lambda: REGRESSION.ranef(), r'to_arviz\(\).posterior\["g"\]'),
        (lambda: REGRESSION.residuals, r"Subtract fit.expected\(table\)"),
        (lambda: eg.compare(1, 2), "Give the fits together"),
        (lambda: eg.elementwise("one"), "Give a number"),
        (lambda: eg.regression("y ~ x", TABLE, "log-normal"), "Did you mean lognormal"),
        (lambda: eg.regression("y ~ x", TABLE, "beta_binomial"), r"y \| trials\(n\)"),
        (lambda: eg.regression("y ~ x", TABLE, "Negative Binomial"), "mean negbinomial"),
        (lambda: SGLD.init(START, KEY), r"sampler.init\(jax.random.key"),
        (lambda: SGLD.step(SGLD.init(KEY, START), KEY, START), r"step\(key, state, gradient\)"),
        (lambda: with_diffusion(lambda z: {"theta": z["r"]}), "Your function .* KeyError: 'r'"),
        (lambda: with_diffusion(lambda z: {"theta": np.exp(z["theta"])}), "use jax.numpy"),
        (lambda: sample_from(lambda x: x[x > 0].sum()), "jnp.where"),
        (lambda: sample_from(called_back), 'vmap_method="sequential"'),
        (lambda: sample_from(lambda x: called_back(x, vmap_method="sequential")), "its derivat"),
        (lambda: sample_from(lambda x: jax.lax.while_loop(jnp.isnan, abs, x[0])), "Write the loop"),
    ],
)
def test_a_mistake_is_refused_with_its_cure(call, cure):
    with pytest.raises(eg.ErgodicaError, match=cure):
        call()


def test_a_regression_takes_every_option_of_sample():
    assert list(SampleOptions.__annotations__) == list(inspect.signature(eg.sample).parameters)[2:]


def test_programs_can_still_ask_what_a_fit_has():
    assert not hasattr(FIT, "loo") and hasattr(REGRESSION, "loo")


def test_an_error_that_is_not_the_callers_stays_as_it_is():
    with pytest.raises(statistics.StatisticsError):
        explained(statistics.mean)([])


def test_an_exception_of_the_users_own_class_can_still_be_caught():
    class StopError(ValueError):
        pass

    def stop(p, x):
        raise StopError

    with pytest.raises(StopError):
        FIT.predict(stop, np.ones(3))


def test_any_integers_give_the_run_that_pythons_do(tmp_path):
    def run(size, whole):
        def log_density(x):
            return -jnp.sum(jnp.zeros((2, 2)).at[jnp.tril_indices(2)].set(x) ** 2)

        sampler = eg.sghmc(0.1, redraw_every=whole(100))
        options = {"chains": whole(2), "draws": whole(100), "warmup": whole(50), "thin": whole(2)}
        model = eg.Density(log_density, eg.real(size))
        return eg.sample(model, sampler=sampler, checkpoint=tmp_path / "run", **options)

    run(np.int64(3), np.int8).save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(eg.load(tmp_path / "fit.nc").draws, run(3, int).draws)
    assert eg.real(jnp.arange(3).max(), np.uint8(2)) == eg.real(2, 2)


def test_a_checkpoint_whose_shapes_were_numpys_integers_still_belongs_to_its_run():
    header = {"format_version": 4, "identity": {"params": ["b (np.int64(2),), finite"]}}
    assert upgraded(header, {})[0]["identity"] == {"params": ["b (2,), finite"]}
