"""The Fokker-Planck residual: zero for any recipe, and not for the papers' misprints."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ergodica as eg


def log_density(theta):
    return -jnp.sum(theta**4 - 2 * theta**2)


def points(width):
    return np.random.default_rng(0).normal(size=(10, width))


def residuals(source, width):
    return eg.check_stationary(*eg.flat_dynamics(source, log_density), points(width))


def root(theta):
    return jnp.sqrt(1 + theta**2)


SGRHMC = eg.Recipe(
    auxiliary={"r": eg.like_theta},
    energy=lambda z: 0.5 * z["r"] @ z["r"],
    diffusion=lambda z: {"r": root(z["theta"]) ** 2},
    curl=lambda z: {("r", "theta"): root(z["theta"])},
)


def test_the_naive_sampler_has_its_known_residual():
    theta, r = points(2).T
    naive = replace(SGRHMC, correction=lambda z: {})
    np.testing.assert_allclose(residuals(SGRHMC, 2), 0, atol=1e-12)
    np.testing.assert_allclose(residuals(naive, 2), -r * theta / np.hypot(1, theta))


def test_the_printed_sign_of_the_correction_samples_the_target_times_the_metric_squared():
    printed = eg.Recipe(
        diffusion=lambda z: {"theta": 1 + z["theta"] ** 2},
        correction=lambda z: {"theta": -2 * z["theta"]},
    )
    _, *dynamics = eg.flat_dynamics(printed, log_density)
    instead = eg.check_stationary(
        lambda z: log_density(z) - 2 * jnp.log1p(z @ z), *dynamics, points(1)
    )
    assert abs(residuals(printed, 1)).max() > 1
    np.testing.assert_allclose(instead, 0, atol=1e-10)


def test_the_printed_riemannian_update_pumps_energy_in():
    def printed(z):
        theta, r = z
        force = root(theta) * jax.grad(log_density)(theta) - jax.grad(root)(theta)
        return jnp.stack([root(theta) * r, force + root(theta) ** 2 * r])

    joint, _, diffusion = eg.flat_dynamics(SGRHMC, log_density)
    theta, r = points(2).T
    expected = 2 * ((1 + theta**2) * (r**2 - 1) - r * theta / np.hypot(1, theta))
    np.testing.assert_allclose(eg.check_stationary(joint, printed, diffusion, points(2)), expected)


@pytest.mark.parametrize("size", [1, 3])
def test_the_printed_thermostat_energy_is_right_only_in_one_dimension(size):
    def printed(z):
        theta, r, xi = z[:size], z[size:-1], z[-1]
        return log_density(theta) - r @ r / 2 - (xi - 1) ** 2 / (2 * size)

    _, *dynamics = eg.flat_dynamics(eg.sgnht(), log_density)
    worst = abs(eg.check_stationary(printed, *dynamics, points(2 * size + 1))).max()
    assert worst < 1e-10 if size == 1 else worst > 0.1


@pytest.mark.parametrize(("friction", "temperature"), [(0.0, 1.0), (0.4, 1.0), (0.4, 0.5)])
def test_gradient_noise_is_a_diffusion_of_half_the_printed_size(friction, temperature):
    """εV = 0.4. Friction εV with no noise injected runs at T = 1/2, and none heats up."""
    sampler = eg.sghmc(friction=friction, temperature=temperature)
    joint, drift, _ = eg.flat_dynamics(sampler, log_density)
    found = eg.check_stationary(joint, drift, lambda z: jnp.array([0, 0.2]), points(2))
    r = points(2)[:, 1]
    expected = (0.2 - friction * temperature) * (r**2 / temperature - 1) / temperature
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.slow
def test_the_printed_relativistic_laplacian_is_not_stationary():
    recipe = eg.relativistic_sgnht(separable=False).recipe
    printed = replace(recipe, correction=lambda z: {"xi": recipe.correction(z)["xi"] / 2})
    np.testing.assert_allclose(residuals(replace(recipe, correction=None), 5), 0, atol=1e-10)
    assert abs(residuals(printed, 5)).max() > 0.1


SIZES = {"theta": 2, "r": 2, "triple": 3, "xi": 1}
PAIRS = [(row, column) for row in SIZES for column in SIZES if row < column]
KINDS = st.sampled_from(["constant", "scalar", "diagonal", "elementwise", "dense"])


def random_block(rng, kind, row, column):
    """A positive block that reads every variable, unless its kind forbids that."""
    rows, columns = SIZES[row], SIZES[column]
    if rows != columns or kind == "dense":
        shape = (rows, columns)
    else:
        shape = () if kind in ("constant", "scalar") else (rows,)
    weights = rng.normal(size=(*shape, sum(SIZES.values())))

    def block(z):
        if kind == "constant":
            return abs(weights[..., 0])
        if kind == "elementwise" and rows == columns:
            return eg.elementwise(2 + jnp.sin(weights[:, 0] * z[row] + z[column]))
        return 2 + jnp.sin(weights @ jnp.concatenate([z[name].ravel() for name in SIZES]))

    return block


def semidefinite(block):
    return block @ block.T if np.ndim(block) == 2 else block


@settings(max_examples=3)
@given(
    diffusions=st.dictionaries(st.sampled_from(list(SIZES)), KINDS, min_size=1, max_size=2),
    curls=st.dictionaries(st.sampled_from(PAIRS), KINDS, min_size=1, max_size=2),
    temperature=st.floats(0.2, 5),
    seed=st.integers(0, 2**16),
)
def test_any_recipe_is_stationary(diffusions, curls, temperature, seed):
    rng = np.random.default_rng(seed)
    diffusion = {name: random_block(rng, kind, name, name) for name, kind in diffusions.items()}
    curl = {pair: random_block(rng, kind, *pair) for pair, kind in curls.items()}
    recipe = eg.Recipe(
        auxiliary={"r": eg.like_theta, "triple": (3,), "xi": ()},
        kinetic={"r": eg.gaussian(0.7)},
        energy=lambda z: jnp.sum(z["triple"] ** 4) + (z["xi"] - z["theta"][0]) ** 2,
        diffusion=lambda z: {name: semidefinite(block(z)) for name, block in diffusion.items()},
        curl=lambda z: {pair: block(z) for pair, block in curl.items()},
    )
    found = residuals(eg.from_recipe(recipe, temperature=temperature), sum(SIZES.values()))
    np.testing.assert_allclose(found, 0, atol=1e-8)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"points": np.zeros(2)}, r"points .* shape \(2,\)"),
        ({"points": [[0, 0], [0, np.nan]]}, r"points\[1\]"),
        ({"log_density": lambda z: -z}, r"log_density\(z\) must have shape \(\)"),
        ({"drift": lambda z: z[0]}, r"drift\(z\) must have shape \(2,\)"),
        ({"diffusion": lambda z: jnp.eye(3)}, r"diffusion\(z\) has shape \(3, 3\)"),
        ({"diffusion": np.eye(2)}, "diffusion must be a function"),
    ],
)
def test_unusable_arguments_are_refused_by_name(changed, message):
    good = eg.flat_dynamics(eg.sgld(), log_density)._asdict() | {"points": points(2)}
    with pytest.raises(eg.SettingError, match=message):
        eg.check_stationary(**good | changed)


def test_flat_dynamics_refusals():
    with pytest.raises(eg.SettingError, match=r"\['theta', 'r', 'xi'\], which is 2d \+ 1"):
        residuals(eg.sgnht(), 4)
    with pytest.raises(eg.SettingError, match="temperature"):
        residuals(eg.sgld(temperature=0), 1)
    with pytest.raises(eg.SettingError, match="sampler made from one"):
        residuals(eg.sgld, 1)
