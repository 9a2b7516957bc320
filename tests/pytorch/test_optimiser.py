import copy
import io

import numpy as np
import optax
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ergodica as eg
from ergodica.torch import RelativisticSGD

SETTINGS = st.fixed_dictionaries(
    {"mass": st.floats(0.5, 3), "speed_limit": st.floats(0.05, 5), "friction": st.floats(0, 1)}
)


def by_optax(schedule, settings, gradients):
    optimiser, theta = eg.optim.relativistic_sgd(schedule, **settings), np.zeros(3, np.float32)
    state = optimiser.init(theta)
    for gradient in gradients:
        updates, state = optimiser.update(gradient, state)
        theta = optax.apply_updates(theta, updates)
    return theta


@given(SETTINGS, SETTINGS, st.floats(0.01, 0.5), st.integers(0, 99))
def test_groups_under_a_scheduler_take_optaxs_steps(first, second, lr, seed):
    gradients = np.random.default_rng(seed).standard_cauchy((8, 3)).astype(np.float32)
    weights = [torch.zeros(3, requires_grad=True) for _ in range(2)]
    groups = [{"params": weights[:1]}, {"params": weights[1:], "lr": lr / 2, **second}]
    optimiser = RelativisticSGD(groups, lr, **first)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 10)
    for gradient in gradients:
        weights[0].grad = weights[1].grad = torch.tensor(gradient)
        optimiser.step()
        scheduler.step()
    for weight, peak, settings in zip(weights, (lr, lr / 2), (first, second), strict=True):
        expected = by_optax(optax.cosine_decay_schedule(peak, 10), settings, gradients)
        np.testing.assert_allclose(weight.detach(), expected, rtol=1e-4, atol=1e-6)


def test_a_saved_state_goes_on_with_the_same_steps():
    def train(layer, optimiser):
        def closure():
            optimiser.zero_grad()
            (loss := (layer(torch.eye(3)) - 1).square().sum()).backward()
            return loss

        return [optimiser.step(closure).item() for _ in range(5)]

    layer = torch.nn.Linear(3, 2)
    optimiser = RelativisticSGD(layer.parameters(), np.float32(0.2), mass=np.float64(2))
    train(layer, optimiser)
    torch.save(optimiser.state_dict(), saved := io.BytesIO())
    twin = copy.deepcopy(layer)
    resumed = RelativisticSGD(twin.parameters(), 1.0)
    resumed.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    assert train(twin, resumed) == (losses := train(layer, optimiser)) and np.ptp(losses) > 0


@pytest.mark.parametrize(("dtype", "gradient"), [(torch.float32, 1e30), (torch.float16, 6e4)])
def test_no_move_passes_the_limit(dtype, gradient):
    weight, idle = (torch.zeros(2, dtype=dtype, requires_grad=True) for _ in range(2))
    weight.grad = torch.tensor([gradient, 0], dtype=dtype)
    eg.torch.RelativisticSGD([weight, idle], 0.5, speed_limit=0.25).step()
    assert weight.tolist() == [-0.125, 0] and not idle.any()


def test_a_sparse_gradient_moves_as_a_dense_one():
    tables = [
        torch.nn.Embedding.from_pretrained(torch.ones(4, 2), False, sparse=x) for x in (False, True)
    ]
    for table in tables:
        table(torch.tensor([1, 1, 3])).sum().backward()
        RelativisticSGD(table.parameters(), 0.1).step()
    assert torch.equal(tables[0].weight, tables[1].weight) and (tables[0].weight < 1).sum() == 4


@pytest.mark.parametrize("wrong", [{"lr": -1}, {"mass": 0}, {"speed_limit": "1"}, {"friction": -1}])
def test_a_groups_settings_are_checked(wrong):
    with pytest.raises(eg.SettingError, match=f"{min(wrong)} must be"):
        RelativisticSGD([{"params": [torch.zeros(1)], **wrong}], 0.1)
