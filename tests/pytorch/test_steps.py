"""A step on tensors is the step on JAX's arrays, and stays on its device."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch_nets import Classifier, classes, seeded

import ergodica as eg
from ergodica.backend import random
from ergodica.backend.arrays import converted
from ergodica.backend.resources import Backend
from ergodica.chains import tensor_driver
from ergodica.chains.setup import Setup
from ergodica.geometry.metrics import LowRank
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.autodiff import posterior_of
from ergodica.posterior.batches import Epochs
from ergodica.samplers import dynamics
from ergodica.samplers.adam import AdamW
from ergodica.samplers.base import State
from ergodica.samplers.schedules import Cooling

SIZE = 6
SETTINGS = {"friction": 0.7, "mass": 1.8, "temperature": 0.4}
SAMPLERS = {
    "adam": AdamW(step_size=Cooling(0.1, 9), decay=0.3),
    "sgld": eg.sgld(eg.polynomial_schedule(0.1), temperature=2.0),
    "vectors": eg.sghmc(0.1, friction=np.linspace(1, 2, SIZE), mass=np.linspace(3, 1, SIZE)),
    "joint": eg.relativistic_sghmc(0.3, separable=False, speed_limit=0.5, integrator="splitting"),
    **{
        f"{make.__name__} {integrator}": make(0.3, integrator=integrator, **SETTINGS)
        for make in (eg.sghmc, eg.relativistic_sghmc)
        for integrator in ("euler", "symplectic", "splitting")
    },
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_with_the_same_noise_tensors_take_jaxs_steps(name, monkeypatch):
    def path(array, key):
        rng, sampler = np.random.default_rng(0), SAMPLERS[name]
        normal = lambda key, shape, dtype: array(rng.standard_normal(shape, np.float32))  # noqa: E731
        monkeypatch.setattr(dynamics, "normal", normal)
        monkeypatch.setattr(random, "normal", normal)
        monkeypatch.setattr(random, "uniform", lambda *given: array(rng.random(given[1], "f4")))
        start = np.linspace(-2, 3, SIZE, dtype=np.float32)
        position, auxiliary = jax.tree.map(array, (start, sampler.start_auxiliaries(None, start)))
        state = State(position, auxiliary, np.int32(0))
        oracle = SimpleNamespace(gradient=lambda key, x: -(x**3) + converted(0.5, x))
        for _ in range(5):
            state, info = sampler.advance(key, state, oracle)
        assert type(state.position) is type(position) and state.position.dtype == position.dtype
        return np.hstack([np.ravel(x) for x in jax.tree.leaves((state, info))])

    expected = path(jnp.asarray, jax.random.key(0))
    np.testing.assert_allclose(path(torch.tensor, torch.Generator()), expected, 1e-4, 1e-5)


@pytest.mark.parametrize("name", [name for name in SAMPLERS if name != "vectors"])
def test_no_step_leaves_the_device(name, monkeypatch):
    """A tensor on the meta device has no values, and refuses to meet one on the host."""
    model = eg.from_torch(seeded(Classifier), "categorical")
    posterior = posterior_of(model, classes(40), Backend())
    model._network.module.to("meta")
    posterior._precisions = posterior._precisions.to("meta")
    monkeypatch.setattr(posterior, "generator", lambda seed: torch.Generator())
    for drawn in ("randn", "rand"):
        meta = lambda shape, dtype, **_: torch.empty(shape, dtype=dtype, device="meta")  # noqa: E731
        monkeypatch.setattr(torch, drawn, meta)
    fetched = []

    def fetch(array):
        fetched.append(torch.is_tensor(array) and array.is_meta and array.ndim)
        return np.zeros(np.shape(array), np.float32)

    monkeypatch.setattr(tensor_driver, "on_host", fetch)
    scaling = Preconditioner(np.zeros(()), LowRank.of_diagonal(np.ones(posterior.dimension)))
    setup = Setup(SAMPLERS[name], tensor_driver.TensorDriver, scaling, batches=Epochs(40, 8))
    driver = setup.driver(posterior, setup, 0, 1)
    walkers = driver.start(np.zeros((1, posterior.dimension)), 0)
    *_, steps = driver.advance(setup.sampler, walkers, 0, 7, np.array([7]))
    assert steps == 7 and sum(fetched) == 1 + len(walkers.state.auxiliary)
