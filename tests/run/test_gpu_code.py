"""What a fit would run on a GPU, read from its lowering for CUDA. That needs no GPU."""

import re
from contextlib import suppress
from functools import partial

import jax
import numpy as np
import pytest
from known import LINEAR, linear_data

import ergodica as eg
from ergodica.backend.compiling import compiled
from ergodica.backend.resources import Backend

DATA, *_ = linear_data(5000)
NETWORK = eg.Model(
    lambda p: -sum((x**2).sum() for x in p.values()),
    lambda p, row: -((jax.nn.tanh(row["x"] @ p["in"]) @ p["out"] - row["y"]) ** 2),
    {"in": np.zeros((4, 30)), "out": np.zeros(30)},
)


def for_cuda(jitted, *arguments):
    return jitted.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()


def as_on_a_gpu(function, *arguments):
    """`partial` makes a new function, which shares no trace with the CPU's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "gpu")
        return for_cuda(jax.jit(partial(function), static_argnums=0), *arguments)


def faults(text):
    """Visits to the host, and products that a GPU may round."""
    visits = re.findall(r"callback|stablehlo\.(?:send|recv|infeed|outfeed)", text)
    products = re.findall(r"stablehlo\.(?:dot|convolution).*", text)
    return visits + [product for product in products if product.count("HIGHEST") != 2]


def test_both_faults_would_be_seen():
    assert faults(for_cuda(jax.jit(lambda x: x @ x), np.ones((2, 2))))
    calling = jax.jit(lambda x: jax.debug.callback(print, x))
    with suppress(ValueError):  # without a GPU, JAX cannot even lower a callback for one
        assert faults(for_cuda(calling, np.ones(2)))
    assert faults(calling.lower(np.ones(2)).as_text())


@pytest.mark.parametrize(
    ("model", "options"),
    [
        pytest.param(LINEAR, {}, id="tuned"),
        pytest.param(LINEAR, {"sampler": eg.nuts()}, id="nuts", marks=pytest.mark.slow),
        pytest.param(LINEAR, {"sampler": eg.sgnht(1e-4, batch_size=99)}, marks=pytest.mark.slow),
        pytest.param(NETWORK, {"thin": 5}, id="network", marks=pytest.mark.slow),
    ],
)
def test_no_chunk_or_pass_visits_the_host_or_rounds_a_product(monkeypatch, model, options):
    texts, call = {}, compiled.__call__

    def lowering(self, *arguments):
        if (name := self.function.__name__) not in texts:
            texts[name] = as_on_a_gpu(self.function, *arguments)
        return call(self, *arguments)

    monkeypatch.setattr(compiled, "__call__", lowering)
    monkeypatch.setattr(Backend, "is_cpu", False)
    eg.sample(model, DATA, draws=20, warmup=100, **options)
    assert "stablehlo.while" in texts["run_walkers"] and "HIGHEST" in texts["run_walkers"]
    assert {name: found for name, text in texts.items() if (found := faults(text))} == {}
