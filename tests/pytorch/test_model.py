"""What `eg.from_torch` computes, beside PyTorch's own distributions, and what it refuses."""

import copy
import pickle
from collections import UserDict
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import distributions, nn
from torch.nn.utils import prune
from torch.utils.data import TensorDataset
from torch_nets import Classifier, classes, seeded

import ergodica as eg
from ergodica.backend.resources import Backend
from ergodica.posterior.autodiff import posterior_of
from ergodica.target import density

X, Y = classes(40)
RESPONSES = {"categorical": Y, "bernoulli": np.eye(3)[Y] > 0, "gaussian": X[:, :3].astype(float)}


def posterior(module, likelihood="categorical", data=(X, Y), **options):
    return posterior_of(eg.from_torch(module, likelihood, **options), data, Backend())


def by_hand(module, likelihood, space, theta, prior_scale):
    """The log density and its gradient, in float64."""
    module = copy.deepcopy(module).double().eval()
    theta = torch.tensor(theta, requires_grad=True)
    free = dict(zip(space.names, space.pieces(theta), strict=True))
    log_sigma = free.pop("sigma", None)
    outputs = torch.func.functional_call(module, free, torch.tensor(X).double())
    total = sum(distributions.Normal(0, prior_scale).log_prob(x).sum() for x in free.values())
    y = torch.tensor(RESPONSES[likelihood]).double()
    if likelihood == "gaussian":
        total += distributions.Normal(0, 3).log_prob(log_sigma)
        law = distributions.Normal(outputs, log_sigma.exp())
    else:
        law = getattr(distributions, likelihood.title())(logits=outputs)
    total = total + law.log_prob(y).sum()
    return total.item(), torch.autograd.grad(total, theta)[0].numpy()


@given(
    st.sampled_from(sorted(RESPONSES)),
    st.sampled_from([None, "head", "block", ["block.0.bias", "head"], "body.1", "*.0"]),
    st.floats(0.3, 3),
    st.integers(0, 99),
)
def test_every_way_to_the_log_density_agrees_with_pytorchs_distributions(
    likelihood, only, prior_scale, seed
):
    module, data = seeded(Classifier), (X, RESPONSES[likelihood])
    ours = posterior(module, likelihood, data, prior_scale=prior_scale, only=only)
    thetas = np.random.default_rng(seed).normal(0, 0.5, (3, ours.dimension))
    expected = [by_hand(module, likelihood, ours.target._space, x, prior_scale) for x in thetas]
    values, gradients = map(np.array, zip(*expected, strict=True))
    close = {"rtol": 1e-4, "atol": 1e-4 * abs(gradients).max()}
    found = ours.evaluate(thetas)
    np.testing.assert_allclose(found[0], values, rtol=1e-5)
    np.testing.assert_allclose(found[1], gradients, **close)
    rows = ours.table.take(np.arange(len(X)), np.ones(len(X)))
    np.testing.assert_allclose(ours.batch_gradient(thetas[0], rows, 1), gradients[0], **close)
    value, gradient = jax.value_and_grad(density.log_density, 1)(ours.target, thetas[0], rows)
    np.testing.assert_allclose(value, values[0], rtol=1e-5)
    np.testing.assert_allclose(gradient, gradients[0], **close)


def test_float64_reaches_the_module_through_jax_too():
    module, narrow = seeded(Classifier), posterior(seeded(Classifier))
    theta = np.random.default_rng(0).normal(0, 0.5, narrow.dimension)
    _, expected = by_hand(module, "categorical", narrow.target._space, theta, 1)
    with narrow.in_precision(np.float64) as wide:
        np.testing.assert_allclose(wide.evaluate(theta)[1], expected, atol=1e-11)
        slope = jax.jit(jax.grad(density.log_density, 1), static_argnums=0)
        np.testing.assert_allclose(
            slope(wide.target, theta, wide.table.whole()), expected, 0, 1e-11
        )


def test_a_rows_log_likelihood_is_the_same_in_any_batch():
    ours = posterior(seeded(Classifier))
    theta = ours.target._space.start(ours.target.params)[None]
    batches = [ours.table.take(np.array(x), np.ones(len(x))) for x in ([7], [7, 1], [7, 30, 2, 2])]
    values = [ours.log_likelihoods(theta, rows)[0, 0] for rows in batches]
    one_row = ours.target.log_likelihood(ours.target.params, (X[7], Y[7]))
    np.testing.assert_allclose(values, float(one_row), rtol=1e-5)


@pytest.mark.parametrize(
    ("only", "finish", "is_linear", "width"),
    [
        ("head", lambda y: y, True, 6),
        ("head", lambda y: y.log_softmax(1), True, 6),
        ("head", lambda y: y.view(-1, 1, 3).log_softmax(2)[:, 0], True, 6),
        ("head", lambda y: 2 * y, True, 5),
        ("head", lambda y: y.clamp(-1e3, 1e3), True, 5),
        ("head", lambda y: y.clamp_(-1e3, 1e3), True, 5),
        ("block", lambda y: y, False, 5),
        (None, lambda y: y, False, 5),
    ],
)
def test_a_head_is_known_as_linear_and_sees_features_if_it_comes_last(
    only, finish, is_linear, width
):
    ours = posterior(seeded(lambda: Classifier(finish=finish)), only=only)
    assert ours.layers().hidden != is_linear
    assert ours.table.block(0).values[0].shape == (len(X), width)


def test_a_convolutions_fan_in_counts_its_channels_and_its_window():
    module = nn.Sequential(nn.Conv2d(2, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 3))
    layers = posterior(module, data=(np.ones((40, 2, 4, 4)), Y)).layers()
    assert sorted(layers.fan_ins.values()) == [18, 64]
    assert layers.multiplications == 4 * 16 * 18 + 64 * 3 and layers.is_network


def test_frozen_and_shared_weights_are_sampled_at_most_once():
    first, second = nn.Linear(5, 5), nn.Linear(5, 5)
    second.weight = first.weight
    first.bias.requires_grad_(False)
    module = nn.Sequential(first, nn.Tanh(), second)
    assert sorted(eg.from_torch(module, "categorical").params) == ["0.weight", "2.bias"]
    assert sorted(eg.from_torch(module, "categorical", only="0").params) == ["0.bias", "0.weight"]
    assert posterior(module, only="2").layers().hidden


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.cell = nn.Embedding(9, 4), nn.LSTM(4, 5, batch_first=True)

    def forward(self, ids, mask):
        return SimpleNamespace(logits=(self.cell(self.table(ids))[0] * mask[..., None]).sum(1))


def test_inputs_are_given_as_users_hold_them():
    ids, mask = torch.arange(120).reshape(40, 3) % 9, torch.ones(40, 3, dtype=torch.bool)
    forms = [(ids, mask), [ids.numpy(), mask], {"mask": mask, "ids": ids}]
    forms.append(UserDict(forms[-1]))
    found = [posterior(seeded(Tokens), data=(x, torch.tensor(Y))) for x in forms]
    values = [each.evaluate(np.full(each.dimension, 0.1))[0] for each in found]
    assert np.isfinite(values[0]) and np.ptp(values) == 0

    tensors = (torch.tensor(X, requires_grad=True), torch.tensor(Y).float()[:, None])
    forms = [(X, Y), tensors, (pd.DataFrame(X), pd.Series(Y)), [X.tolist(), Y.tolist()]]
    found = [posterior(seeded(Classifier), data=data) for data in forms]
    assert np.ptp([each.evaluate(np.full(each.dimension, 0.1))[0] for each in found]) == 0


def test_a_module_in_half_precision_is_sampled_in_float32():
    module = seeded(Classifier).bfloat16()
    half, full = posterior(module), posterior(copy.deepcopy(module).float())
    theta = full.target._space.start(full.target.params)
    np.testing.assert_array_equal(half.evaluate(theta)[1], full.evaluate(theta)[1])


def test_a_wrapper_changes_nothing_and_only_zeros_beside_frozen_weights_are_adapters():
    bare, adapted = seeded(Classifier), seeded(Classifier)
    wrapped = posterior(nn.Sequential(bare))
    assert wrapped.layers() == posterior(bare).layers() and wrapped._network.prefix == ""
    nn.init.zeros_(adapted.head.weight)
    cases = [(bare, ["block", "head"]), (adapted, None), (adapted, ["block", "head"])]
    found = [posterior(module, only=only).layers().has_adapters for module, only in cases]
    assert found == [False, False, True]


class Bag(nn.EmbeddingBag):
    def forward(self, x):
        return super().forward((x > 0).long())


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x[..., None])[0][:, -1]


def pruned():
    return prune.l1_unstructured(nn.Linear(5, 3), "weight", 0.5)


@pytest.mark.parametrize(
    "build", [pruned, lambda: Bag(2, 3, sparse=True), lambda: Recurrent(1, 3, batch_first=True)]
)
def test_unusual_layers_have_gradients_at_many_points_and_can_be_pickled(build):
    model = eg.from_torch(seeded(build), "categorical")
    ours = posterior_of(model, (X, Y), Backend())
    thetas = np.random.default_rng(0).normal(size=(2, ours.dimension))
    gradients = ours.evaluate(thetas, with_prior=False)[1]
    assert np.isfinite(gradients).all() and gradients.any(1).all()
    twin = posterior_of(pickle.loads(pickle.dumps(model)), (X, Y), Backend())
    np.testing.assert_array_equal(twin.evaluate(thetas, with_prior=False)[1], gradients)


def test_a_recurrent_layer_is_left_in_training_mode_without_its_dropout():
    """cuDNN refuses its backward pass in evaluation mode."""
    ours = posterior(Recurrent(1, 3, num_layers=2, dropout=0.5, batch_first=True))
    assert ours._network.module.training and ours._network.module.dropout == 0


@pytest.mark.parametrize(("outputs", "shape"), [(1, ()), (3, (3,))])
@pytest.mark.parametrize("rows", [1, 1025])
def test_a_module_that_squeezes_its_outputs_keeps_a_single_row(outputs, shape, rows):
    model = eg.from_torch(seeded(lambda: Classifier(outputs, torch.squeeze)), "gaussian")
    weights = {name: x for name, x in model.params.items() if name != "sigma"}
    assert model.forward(weights, np.ones((rows, 5))).shape == (rows, *shape)


def noisy(logits):
    return nn.functional.dropout(logits, 0.5)


def ending(finish, outputs=3):
    return seeded(lambda: Classifier(outputs, finish))


@pytest.mark.parametrize(
    ("module", "likelihood", "data", "message"),
    [
        (ending(noisy), "categorical", (X, Y), "training=self.training"),
        (ending(lambda y: y - y.mean(0)), "categorical", (X, Y), "depend on the other rows"),
        (ending(nn.Softmax(1)), "categorical", (X, Y), "returns probabilities"),
        (ending(lambda y: y.sigmoid().squeeze(1), 1), "bernoulli", (X, Y > 0), "probabilities"),
        (ending(lambda y: (y, y)), "categorical", (X, Y), "returns a tuple"),
        (ending(lambda y: y.T), "categorical", (X, Y), "first axis must be the row"),
        (ending(lambda y: y.detach()), "categorical", (X, Y), "do not depend on the sampled"),
        (ending(lambda y: y / 0), "categorical", (X, Y), "not finite"),
        (nn.Linear(5, 1), "categorical", (X, Y), 'use "bernoulli"'),
        (nn.Linear(5, 3), "bernoulli", (X, Y), 'use "categorical"'),
        (nn.Linear(5, 3), "categorical", (X, Y + 1), r"y is 3 at row \d+.*from 0 to 2"),
        (nn.Linear(5, 3), "categorical", (X, np.eye(3)[Y]), "one-hot"),
        (nn.Linear(5, 1), "bernoulli", (X, Y / 2), "y is 0.5"),
        (nn.Linear(5, 2), "gaussian", (X, Y), "one mean for each entry"),
        (nn.Linear(4, 3), "categorical", (X, Y), r"failed on the rows x = torch.float32 \(6, 5\)"),
        (nn.Linear(5, 3), "categorical", (X, Y[1:]), "same number of rows"),
        (nn.Linear(5, 3), "categorical", (X * np.nan, Y), "`x` is nan.*missing values"),
        (nn.Linear(5, 3), "categorical", X, r"a pair \(x, y\)"),
        (nn.Linear(5, 3), "poisson", (X, Y), "likelihood must be one of"),
        (nn.LazyLinear(3), "categorical", (X, Y), "Call it once"),
        (nn.Linear(5, 3).requires_grad_(False), "categorical", (X, Y), "no weights to sample"),
        (nn.DataParallel(nn.Linear(5, 3)), "categorical", (X, Y), "its `.module`"),
        (nn.Linear(5, 3), "categorical", (TensorDataset(), Y), "not as a TensorDataset"),
        (nn.Linear, "categorical", (X, Y), "takes a torch.nn.Module"),
    ],
)
def test_what_cannot_be_sampled_is_refused(module, likelihood, data, message):
    with pytest.raises(eg.ErgodicaError, match=message):
        eg.sample(eg.from_torch(module, likelihood), data)


def test_a_name_that_matches_nothing_is_refused_with_the_nearest():
    with pytest.raises(eg.ModelError, match=r"only names 'heads'.*\['head'"):
        eg.from_torch(Classifier(), "categorical", only="heads")
    with pytest.raises(eg.SettingError, match="prior_scale"):
        eg.from_torch(Classifier(), "categorical", prior_scale=0)
