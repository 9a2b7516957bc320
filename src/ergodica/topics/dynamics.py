"""The samplers of the expanded mean: θ has axes (word, topic), and topics are β = θ/Σθ.

Each θ has a Gamma prior, whose rate does not affect β. The rates are chosen so that θ is in units
of counts, where one step size suits every topic of every corpus.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ergodica.errors import SettingError
from ergodica.recipe.blocks import Block, elementwise
from ergodica.recipe.recipe import Recipe
from ergodica.samplers.base import State
from ergodica.samplers.dynamics import Dynamics, from_recipe
from ergodica.samplers.hamiltonian import sghmc, sgrhmc
from ergodica.samplers.langevin import sgld, sgrld


class Priors(NamedTuple):
    """The Dirichlet concentrations, and the rate of each topic's Gamma prior."""

    word: float
    document: float
    rates: ArrayLike = 1.0


def expanded_mean(theta: Array, counts: Array, priors: Priors, temperature: Array) -> Array:
    """The log posterior's gradient in the expanded-mean coordinates, given the expected counts."""
    scale = priors.rates + counts.sum(0) / theta.sum(0)
    return (priors.word + counts - temperature) / theta - scale[None, :]


def gammas(theta: Array, counts: Array, priors: Priors, temperature: Array) -> Array:
    """The gradient for θ ~ Gamma(prior + counts, 1), under which β has the same law.

    With the temperature in place of 1, it is log θ that is tempered. So at temperature 0 the
    process below is online EM, and does not fall to the density's pole at θ = 0.
    """
    return (priors.word + counts - temperature) / theta - 1


@dataclass(frozen=True, eq=False)
class TopicSampler:
    """One of the library's samplers, and what it needs to sample topics.

    Attributes:
        step_size: gives the step that matches a given time of the CIR process.
        floor: gives the least position for a step size, since the gradient has a pole at 0.
        gibbs: whether the local step is Gibbs sampling, or else smoothed EM.
        euclidean: whether the sampler has no metric, and so needs coordinates of like spread.
        reflects: whether a step that crosses zero is reflected, or else truncated.
    """

    sampler: Dynamics
    step_size: Callable[[Any], Any] = lambda time: time
    floor: Callable[[Array], ArrayLike] = lambda size: 0.0
    gradient: Callable[[Array, Array, Priors, Array], Array] = expanded_mean
    gibbs: bool = True
    euclidean: bool = False
    reflects: bool = True

    def step(
        self, key: Array, state: State, gradient: Array, time: Array, temperature: Array
    ) -> State:
        """One step, given the gradient at `positive(state.position)`.

        A reflection flips the momentum too. It adds a little to every θ near zero, which over a
        large vocabulary takes much from the top words. Full truncation instead evaluates the step
        at max(θ, 0) and adds it to θ, which may stay negative, so each θ keeps its exact mean.
        """
        size, below_zero = self.step_size(time), jnp.minimum(state.position, 0)
        sampler = replace(self.sampler, step_size=size, temperature=temperature, quick_noise=True)
        state, _ = sampler.step(key, state._replace(position=positive(state.position)), gradient)
        if not self.reflects:
            return state._replace(position=state.position + below_zero)
        crossed = state.position.ravel() < 0
        momenta = {name: jnp.where(crossed, -r, r) for name, r in state.auxiliary.items()}
        return State(jnp.maximum(abs(state.position), self.floor(size)), momenta, state.steps)


def positive(position: Array) -> Array:
    return jnp.maximum(position, 1e-8)


def _fisher(theta: Array) -> Block:
    """G = diag(θ)⁻¹, mirrored so that a step may cross zero before it is reflected."""
    return elementwise(1 / (abs(theta) + 1e-12))


_CIR = Recipe(diffusion=lambda z: {"theta": elementwise(z["theta"])})
"""The Cox-Ingersoll-Ross process: dθ = (prior + counts − θ) dt + √(2θ) dW."""

METHODS = {
    "cir": TopicSampler(from_recipe(_CIR, 1.0), gradient=gammas, gibbs=False, reflects=False),
    "sgld": TopicSampler(
        sgld(1.0), lambda time: time / 2, lambda size: size**0.5 / 4, euclidean=True
    ),
    "sghmc": TopicSampler(sghmc(1.0), lambda time: 2 * time, lambda size: size / 4, euclidean=True),
    "sgrld": TopicSampler(sgrld(1.0, metric=_fisher)),
    "sgrhmc": TopicSampler(
        sgrhmc(1.0, metric=_fisher, integrator="splitting"),
        lambda time: time**0.5,
        lambda size: size**2 / 4,
    ),
}


def method_named(name: object) -> str:
    name = "cir" if name is None else name
    if not (isinstance(name, str) and name.strip().lower() in METHODS):
        raise SettingError(f"sampler must be one of {', '.join(METHODS)}, but got {name!r}.")
    return name.strip().lower()
