"""Settings that cannot work are refused by name, when built or at the first step."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ergodica as eg

KEY = jax.random.key(0)
MOMENTUM = {"r": eg.like_theta}
KINETIC = {"r": eg.gaussian()}


def start(sampler, size=3):
    state = sampler.init(KEY, jnp.zeros(size))
    return jax.eval_shape(sampler.step, KEY, state, jnp.zeros(size))


def returning(blocks):
    return lambda z: blocks


RECIPES = [
    ({"diffusion": returning({"theta": -1.0})}, r"diffusion\['theta'\] .* semidefinite"),
    ({"diffusion": returning({"theta": np.array([1, -1, 1])})}, "semidefinite"),
    ({"diffusion": returning({"theta": 1 - np.eye(3)})}, "semidefinite"),
    ({"diffusion": returning({"theta": np.tri(3)})}, "symmetric"),
    ({"diffusion": lambda z: {"theta": 1 / z["theta"]}}, "finite"),
    ({"diffusion": returning({"theta": np.ones(2)})}, r"diffusion\['theta'\] has shape \(2,\)"),
    ({"diffusion": returning({"theta": None})}, r"diffusion\['theta'\] must be a number"),
    ({"diffusion": returning({"r": 1.0})}, "diffusion names 'r'"),
    ({"diffusion": returning(1.0)}, "diffusion must return a dict"),
    ({"diffusion": {"theta": 1.0}}, "diffusion is a function"),
    ({"diffusion": lambda z: {"theta": eg.elementwise(np.eye(3))}}, "takes a vector"),
    ({"auxiliary": {"xi": ()}, "curl": returning({("theta", "xi"): 1})}, r"'xi'\] has shape \(\)"),
    ({"kinetic": KINETIC, "curl": returning({("r", "theta"): 1, ("theta", "r"): -1})}, "both"),
    ({"curl": returning({"theta": 1.0})}, "keys are pairs"),
    ({"curl": returning({("theta", "theta"): 1.0})}, "must be a matrix"),
    ({"auxiliary": {"theta": ()}}, "another name"),
    ({"auxiliary": {"r": (2, 2)}}, "shape of 'r'"),
    ({"auxiliary": {"r": (0,)}}, "shape of 'r'"),
    ({"auxiliary": ["r"]}, "auxiliary is a dict"),
    ({"auxiliary": MOMENTUM, "energy": lambda z: z["r"] ** 2}, "energy must return a scalar"),
    ({"auxiliary": MOMENTUM, "initial": lambda key, theta: {"r": theta[1:]}}, r"initial\['r'\]"),
    ({"auxiliary": MOMENTUM, "initial": lambda key, theta: {"theta": 1}}, "initial names 'theta'"),
    ({"correction": returning({"r": 0.0})}, "correction names 'r'"),
    ({"kinetic": {"r": 1.0}}, r"kinetic\['r'\]"),
]


@pytest.mark.parametrize(("parts", "message"), RECIPES)
def test_a_faulty_recipe(parts, message):
    with pytest.raises(eg.SettingError, match=message):
        start(eg.from_recipe(eg.Recipe(**parts), 0.1))


@pytest.mark.parametrize("other", [1, 2, 4, 8, 11])
def test_an_elementwise_claim_that_is_false_for_one_small_entry(other):
    def metric(theta):
        return eg.elementwise(1 + theta**2 + jnp.zeros(12).at[0].set(1e6 + 1e6 * theta[other] ** 2))

    with pytest.raises(eg.SettingError, match=r"diffusion\['theta'\].* declared elementwise"):
        eg.sgrld(0.1, metric=metric).init(KEY, jnp.zeros(12))


def test_an_elementwise_claim_is_checked_on_the_mirrored_side_too():
    def curl(z):
        return {("r", "theta"): eg.elementwise(1 + z["r"][::-1] ** 2)}

    with pytest.raises(eg.SettingError, match="other coordinates of 'r'"):
        start(eg.from_recipe(eg.Recipe(kinetic=KINETIC, curl=curl), 0.1))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({}, "declared kinetic energy"),
        ({"kinetic": KINETIC, "energy": lambda z: z["r"] @ z["r"]}, "all the energy of 'r'"),
        ({"kinetic": KINETIC, "diffusion": returning({"theta": 1})}, "through momenta alone"),
        ({"kinetic": KINETIC, "diffusion": lambda z: {"r": z["r"] ** 2}}, "not to depend on 'r'"),
        ({"kinetic": KINETIC, "auxiliary": {"xi": ()}, "diffusion": returning({"xi": 1})}, "'xi'"),
    ],
)
def test_a_recipe_that_cannot_be_split(parts, message):
    with pytest.raises(eg.SettingError, match=f"splitting integrator needs .*{message}"):
        start(eg.from_recipe(eg.Recipe(**parts), 0.1, integrator="splitting"))


KEYWORDS = [
    (eg.sgld, {"friction": 1.0}, "friction does not apply to eg.sgld"),
    (eg.sgrld, {"redraw_every": 5}, "redraw_every does not apply"),
    (eg.sghmc, {"speed_limit": 1.0}, "speed_limit does not apply"),
    (eg.sgnht, {"metric": 1.0}, "metric does not apply"),
    (eg.sgrhmc, {"mass": 1.0}, "mass does not apply"),
    (eg.relativistic_sghmc, {"steps": 5}, "steps does not apply"),
    (eg.sgld, {"step_size": None}, "need a step size"),
    (eg.sgld, {"step_size": -0.1}, "step_size"),
    (eg.sgld, {"temperature": -1}, "temperature"),
    (eg.sgld, {"batch_size": 0.5}, "batch_size"),
    (eg.sgld, {"integrator": "leapfrog"}, "integrator"),
    (eg.sgld, {"metric": jnp.exp}, "use eg.sgrld"),
    (eg.sgld, {"metric": 0.0}, "metric must be"),
    (eg.sgld, {"metric": "fisher"}, "metric must be"),
    (eg.sgld, {"metric": np.ones((3, 3))}, "metric must be"),
    (eg.sgld, {"metric": np.ones(2)}, r"metric has shape \(2,\)"),
    (eg.sgrld, {"metric": lambda theta: theta - 1}, "`metric`.* positive definite"),
    (eg.sghmc, {"friction": -1}, "friction"),
    (eg.sghmc, {"friction": np.ones(2)}, r"friction has shape \(2,\)"),
    (eg.sghmc, {"mass": np.ones(2)}, r"mass has shape \(2,\)"),
    (eg.sghmc, {"redraw_every": 0}, "redraw_every"),
    (eg.relativistic_sghmc, {"speed_limit": 0}, "speed_limit"),
    (eg.relativistic_sghmc, {"separable": "no"}, "separable"),
    (eg.relativistic_sgnht, {"mass": np.ones(3), "separable": False}, "mass"),
    (eg.sghmc, {"noise_estimate": 21.0}, "noise_estimate .* indefinite"),
    (eg.sgld, {"noise_estimate": np.full((3, 3), 7.0)}, "noise_estimate .* indefinite"),
    (eg.sghmc, {"noise_estimate": 1.0, "friction": 0}, "noise_estimate .* indefinite"),
    (eg.sghmc, {"noise_estimate": -1.0}, "noise_estimate is a variance"),
    (eg.sghmc, {"noise_estimate": "batch"}, "only eg.sample"),
]


@pytest.mark.parametrize(("build", "keywords", "message"), KEYWORDS)
def test_a_faulty_keyword(build, keywords, message):
    with pytest.raises(eg.SettingError, match=message):
        start(build(**{"step_size": 0.1} | keywords))


@pytest.mark.parametrize("step", [0.1, 0.07, 0.03, 0.013, 0.001])
def test_a_noise_estimate_may_take_all_the_noise(step):
    for friction in (0.3, 1.0, 3.0):
        sampler = eg.sghmc(step, friction=friction, noise_estimate=2 * friction / step)
        state, info = sampler.step(KEY, sampler.init(KEY, jnp.zeros(3)), jnp.zeros(3))
        assert not info["excess_noise"]
        assert abs(state.auxiliary["r"]).max() < 0.01 * np.sqrt(2 * friction * step)


def test_a_noise_estimate_that_outgrows_the_noise_later_is_reported():
    sampler = eg.sgld(lambda count: jnp.where(count == 0, 0.1, 1.0), noise_estimate=4.0)
    first, early = sampler.step(KEY, sampler.init(KEY, jnp.zeros(3)), jnp.zeros(3))
    second, late = sampler.step(KEY, first, jnp.zeros(3))
    assert late["excess_noise"] and not early["excess_noise"]
    np.testing.assert_array_equal(second.position, first.position)


@pytest.mark.parametrize(
    ("schedule", "arguments", "name"),
    [
        (eg.polynomial_schedule, (0.0,), "first"),
        (eg.polynomial_schedule, (0.1, 0), "delay"),
        (eg.polynomial_schedule, (0.1, 1, -1), "power"),
        (eg.cyclical_schedule, (0.1, 2.5), "period"),
        (eg.cyclical_schedule, (0.1, 10, 1.0), "exploration"),
    ],
)
def test_a_faulty_schedule(schedule, arguments, name):
    with pytest.raises(eg.SettingError, match=name):
        schedule(*arguments)
