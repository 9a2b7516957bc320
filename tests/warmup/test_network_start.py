"""Where a network starts: fan-in in any layout, and whether its weights are trained."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ergodica as eg
from ergodica.target.layers import Layers
from ergodica.target.space import Space
from ergodica.target.table import Table
from ergodica.warmup.network_start import adam_coordinates, is_pretrained, scattered


@given(st.sampled_from(["OIHW", "HWIO", "OHWI"]), st.integers(1, 40), st.integers(20, 60))
def test_a_convolution_is_scattered_by_its_fan_in_in_any_layout(layout, inputs, outputs):
    shape = [{"O": outputs, "I": inputs, "H": 5, "W": 3}[axis] for axis in layout]

    def log_likelihood(p, x):
        numbers = ("NHWC", layout, "NHWC")
        hidden = jax.lax.conv_general_dilated(x[None], p[0], (1, 1), "VALID", None, None, numbers)
        return jax.nn.relu(hidden).ravel() @ p[1]

    model = eg.Model(lambda p: 0.0, log_likelihood, [eg.real(*shape), eg.real(outputs)])
    layers, space = Layers.of(model, Table(np.ones((2, 5, 3, inputs)))), model._space
    assert layers.fan_ins == {0: 15 * inputs, 1: outputs}
    kernel, _ = space.split(
        scattered(space, layers, np.zeros(space.size), np.random.default_rng(0))
    )
    assert abs(kernel.std() * np.sqrt(15 * inputs) - 1) < 4.5 / np.sqrt(2 * kernel.size)


@given(st.integers(2, 600), st.integers(2, 300), st.booleans(), st.integers(0, 99))
def test_no_initialiser_is_taken_for_training(inputs, outputs, is_orthogonal, seed):
    weights = np.random.default_rng(seed).uniform(-1, 1, (inputs, outputs))
    if is_orthogonal:
        weights = np.matmul(*np.linalg.svd(weights, full_matrices=False)[::2])
    assert not is_pretrained(Space.of(weights), Layers(fan_ins={0: inputs}), weights.ravel())


def test_a_matrix_that_has_learnt_a_direction_is_taken_for_trained():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(64, 16, 3, 3))
    weights += 0.3 * np.multiply.outer(rng.normal(size=64), rng.normal(size=(16, 3, 3)))
    assert is_pretrained(Space.of(weights), Layers(fan_ins={0: 144}), weights.ravel())


@pytest.mark.parametrize("trained", [False, True])
def test_only_an_untrained_matrix_decays_to_zero(trained):
    space = Space.of([np.ones((4, 4)), np.ones(4), 1.0])
    layers = Layers(fan_ins={0: 4}, read=frozenset([0, 1]))
    coordinates = adam_coordinates(space, layers, np.ones(space.size), trained)
    assert [set(x) for x in space.split(coordinates.origin)] == [{float(trained)}, {1}, {1}]
    assert coordinates.sds[-1] < 1e-2 * coordinates.sds[:-1].min()
