import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.nn import gelu, log_sigmoid, log_softmax, logsumexp, relu, sigmoid, softmax, softplus

import ergodica as eg
from ergodica.target.layers import Layers
from ergodica.target.table import Table

TABLE = Table({"x": np.ones((3, 200)), "y": np.ones(3), "g": np.arange(3)})
PARAMS = {
    "first": np.zeros((200, 20)),
    "square": np.zeros((20, 20)),
    "last": np.zeros(20),
    "slopes": np.zeros(200),
    "groups": np.zeros((5000, 20)),
    "kernel": np.zeros((20, 1, 9)),
}


def layers_of(function):
    model = eg.Model(lambda p: 0.0, lambda p, row: function(p, row["x"], row["g"]), PARAMS)
    return Layers.of(model, TABLE)


def recurrent(p, x, g):
    def turn(state, part):
        return jnp.tanh(state @ p["square"] + part), None

    return jax.lax.scan(turn, jnp.zeros(20), x.reshape(10, 20))[0].sum()


def convolutional(p, x, g):
    return relu(jax.lax.conv(x[None, None], p["kernel"], (1,), "SAME")).mean(2)[0] @ p["last"]


NETWORKS = {
    **{
        f"activation {number}": lambda p, x, g, bend=bend: bend(x @ p["first"]) @ p["last"]
        for number, bend in enumerate([relu, gelu, sigmoid, softplus, jax.nn.elu, jax.nn.silu])
    },
    "written as a sum": lambda p, x, g: jnp.sum(p["last"] * jnp.tanh(x @ p["first"])),
    "compiled": jax.jit(jax.checkpoint(lambda p, x, g: relu(x @ p["first"]) @ p["last"])),
    "embedded": lambda p, x, g: relu(p["groups"][g] @ p["square"]) @ p["last"],
    "recurrent": recurrent,
    "convolutional": convolutional,
}
OTHERS = {
    "wide logistic": lambda p, x, g: log_sigmoid(x @ p["slopes"]),
    "softmax": lambda p, x, g: log_softmax(x @ p["first"])[g],
    "horseshoe": lambda p, x, g: x @ (softplus(p["slopes"]) * p["first"][:, 0]),
    "random slopes": lambda p, x, g: log_sigmoid(
        x @ p["slopes"] + x[:20] @ (p["square"] @ p["groups"][g])
    ),
    "factorisation": lambda p, x, g: sigmoid(p["groups"][g]) @ p["groups"][g + 1],
    "linear factors": lambda p, x, g: x @ p["first"] @ p["square"] @ p["last"],
    "mixture": lambda p, x, g: jnp.log(softmax(x @ p["first"]) @ softmax(p["last"])),
    "log mixture": lambda p, x, g: logsumexp(log_sigmoid(x @ p["first"]) + p["last"]),
    "guessing": lambda p, x, g: jnp.log(p["last"] * sigmoid(x @ p["first"])).sum(),
    "fixed features": lambda p, x, g: relu(x @ np.ones((200, 200))) @ p["slopes"],
    "small curve by group": lambda p, x, g: jnp.tanh(p["groups"][g] * x[:20]) @ p["last"],
}


@pytest.mark.parametrize("name", [*NETWORKS, *OTHERS])
def test_only_a_hidden_layer_makes_a_network(name):
    assert layers_of((NETWORKS | OTHERS)[name]).is_network == (name in NETWORKS)


def test_a_parameter_is_read_through_a_scatter_and_not_through_a_call_that_ignores_it():
    layers = layers_of(jax.jit(lambda p, x, g: p["last"].at[g].add(x[0]).sum()))
    assert layers.read == {sorted(PARAMS).index("last")}


@pytest.mark.parametrize(
    ("function", "count"), [(recurrent, 10 * 20 * 20), (convolutional, 200 * 20 * 9 + 20)]
)
def test_a_rows_cost_counts_every_turn_and_position(function, count):
    assert layers_of(function).multiplications == count
