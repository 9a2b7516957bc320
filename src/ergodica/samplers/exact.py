"""Exact samplers: Hamiltonian paths on all rows, corrected by their energy."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from ergodica.backend import random
from ergodica.backend.arrays import Array, namespace
from ergodica.backend.lazy import ArrayLike, flatten_util, jax, jnp, pytree
from ergodica.backend.random import Key
from ergodica.backend.trees import PyTree
from ergodica.errors import SettingError
from ergodica.integrators.leapfrog import Leapfrog, PhasePoint, fixed_path
from ergodica.integrators.nuts import no_u_turn_path
from ergodica.mistakes.calls import explained
from ergodica.posterior.oracle import Oracle, ValueAndGradient
from ergodica.recipe.arguments import require_count, require_positive
from ergodica.recipe.blocks import Block
from ergodica.recipe.kinetic import Kinetic, gaussian, relativistic
from ergodica.samplers.base import Info, Sampler, State, StepSize, common_settings, static
from ergodica.samplers.metric import check_metric, inverse_root

LogDensity: TypeAlias = Callable[[PyTree], Array]

DEEPEST_TREE = 30  # steps are counted in 32 bits
LONGEST_PATH = 256  # leapfrog steps, of a path that is given by its duration


@dataclass(frozen=True, kw_only=True)
class Hamiltonian(Sampler):
    """Each step draws a momentum, and then a point from a leapfrog path."""

    exact = True

    separable: bool = static(True)
    mass: ArrayLike = 1.0
    speed_limit: ArrayLike | None = None
    metric_root: ArrayLike = 1.0
    """S, with SSᵀ = G⁻¹. A path runs in the coordinates x of theta = start + Sx."""

    @property
    def kinetic(self) -> Kinetic:
        if self.speed_limit is None:
            return gaussian(self.mass)
        return relativistic(self.mass, self.speed_limit, separable=self.separable)

    @explained
    def step(self, key: Array, state: State, log_density: LogDensity) -> tuple[State, Info]:
        """Move once, given the log density as a function of the position."""
        require_function(log_density)
        theta, unravel = flatten_util.ravel_pytree(state.position)
        flat = jax.value_and_grad(lambda x: jnp.asarray(log_density(unravel(x)), theta.dtype))
        moved, info = self._move(key, state._replace(position=theta), flat)
        return moved._replace(position=unravel(moved.position)), info

    def advance(self, key: Key, state: State, oracle: Oracle) -> tuple[State, Info]:
        log_density, baseline = oracle.exact(state.position)
        moved, info = self._move(key, state, log_density)
        return moved, with_baseline(info, baseline, self.temperature)

    def _move(self, key: Key, state: State, log_density: ValueAndGradient) -> tuple[State, Info]:
        theta, xp = state.position, namespace(state.position)
        momentum_key, path_key = random.split(key)
        root = Block.between(theta, theta, self.metric_root, "metric")
        size = self.step_size_at(state.steps, theta)
        temperature = xp.asarray(self.temperature, theta.dtype)

        def along_the_path(x: Array) -> tuple[Array, Array]:
            value, gradient = log_density(theta + root @ x)
            return value, root.T @ gradient

        leapfrog = Leapfrog(along_the_path, self.kinetic, size, temperature)
        momentum = leapfrog.kinetic.draw(momentum_key, theta, temperature)
        end, info = self._follow(path_key, leapfrog, leapfrog.start(xp.zeros_like(theta), momentum))
        info |= {"step_size": size, "energy": end.energy, "n_steps": info["passes"] - 1}
        info["lp"] = leapfrog.kinetic.energy(end.momentum) - temperature * end.energy
        return State(theta + root @ end.position, {}, state.steps + 1), info

    @abstractmethod
    def _follow(
        self, key: Key, leapfrog: Leapfrog, start: PhasePoint
    ) -> tuple[PhasePoint, Info]: ...


@pytree
@dataclass(frozen=True, kw_only=True)
class HMC(Hamiltonian):
    steps: int = static(10)
    jitter: bool = static(False)
    """Whether a path takes from 1 to `steps` steps at random, so that it cannot resonate."""
    duration: ArrayLike | None = None
    """If given, a path lasts from a third of this time to all of it, whatever the step size."""

    def _follow(self, key: Key, leapfrog: Leapfrog, start: PhasePoint) -> tuple[PhasePoint, Info]:
        if not self.jitter:
            return fixed_path(key, leapfrog, start, self.steps)
        key, length_key = random.split(key)
        share = random.uniform(length_key, (), leapfrog.size.dtype)  # one for all NumPy's walkers
        xp = namespace(share)
        if self.duration is None:
            return fixed_path(key, leapfrog, start, (share * self.steps).astype("int32") + 1)
        longest = xp.minimum(self.duration / leapfrog.size, LONGEST_PATH)
        steps = (longest * (1 + 2 * share) / 3).round().clip(1)
        end, info = fixed_path(key, leapfrog, start, steps.astype("int32"))
        # Programs read NUTS's tree_depth from any default exact fit, so give that of a like path.
        return end, info | {"tree_depth": xp.ceil(xp.log2(steps + 1)).astype("int32")}


@pytree
@dataclass(frozen=True, kw_only=True)
class NUTS(Hamiltonian):
    max_depth: int = static(10)

    def _follow(self, key: Key, leapfrog: Leapfrog, start: PhasePoint) -> tuple[PhasePoint, Info]:
        return no_u_turn_path(key, leapfrog, start, self.max_depth)


def hmc(
    step_size: StepSize | None = None,
    *,
    steps: int = 10,
    mass: ArrayLike = 1.0,
    metric: ArrayLike | None = None,
    temperature: ArrayLike = 1.0,
) -> HMC:
    """Hamiltonian Monte Carlo (Duane, Kennedy, Pendleton and Roweth 1987).

        r ← r − ε∇U/2,      θ ← θ + ε r/m,      r ← r − ε∇U/2

    A proposal is that many `steps` from a fresh momentum, and is accepted with probability
    min(1, exp(−ΔH/T)).

    Args:
        step_size: ε, or a function of the number of proposals so far. Without one it is tuned, and
            each path takes a random number of steps, since a fixed length can return to its start.
        steps: leapfrog steps a proposal.
        mass: m, a number or one for each coordinate.
        metric: a constant G, as a scalar, a diagonal or a matrix. The best is the precision.
        temperature: T, above zero. The target is exp(−U/T).

    Examples:
        >>> import jax, ergodica as eg
        >>> sampler = eg.hmc(step_size=0.3, steps=5)
        >>> state = sampler.init(jax.random.key(0), 1.0)
        >>> state, info = sampler.step(jax.random.key(1), state, lambda x: -0.5 * x**2)
        >>> int(info["passes"])
        6
    """
    require_count("steps", steps)
    settings = _settings(step_size, temperature, metric, mass)
    return HMC(name="hmc", steps=steps, jitter=step_size is None, **settings)


def relativistic_hmc(
    step_size: StepSize | None = None,
    *,
    steps: int = 10,
    mass: ArrayLike = 1.0,
    speed_limit: ArrayLike = 1.0,
    separable: bool = True,
    metric: ArrayLike | None = None,
    temperature: ArrayLike = 1.0,
) -> HMC:
    """HMC in which no leapfrog step moves further than `step_size * speed_limit` (Lu et al. 2017).

        r ← r − ε∇U/2,      θ ← θ + ε r/√(m² + r²/c²),      r ← r − ε∇U/2

    The limit c holds for each coordinate, or with `separable=False` for the whole move's length.
    With a `metric`, it holds in the coordinates that G whitens. The momentum is drawn exactly from
    exp(−K/T). The other keywords are those of `eg.hmc`.

    Examples:
        >>> import ergodica as eg
        >>> sampler = eg.relativistic_hmc(step_size=0.5, speed_limit=2.0)
    """
    relativistic(mass, speed_limit, separable=separable)  # refuses what cannot work
    newtonian = hmc(step_size, steps=steps, mass=mass, metric=metric, temperature=temperature)
    return replace(newtonian, name="relativistic_hmc", speed_limit=speed_limit, separable=separable)


def nuts(
    step_size: StepSize | None = None,
    *,
    mass: ArrayLike = 1.0,
    speed_limit: ArrayLike | None = None,
    separable: bool = True,
    max_depth: int = 10,
    metric: ArrayLike | None = None,
    temperature: ArrayLike = 1.0,
) -> NUTS:
    """The No-U-Turn sampler (Hoffman and Gelman 2014), in its multinomial form (Betancourt 2017).

    A leapfrog path doubles, at most `max_depth` times, until at either end

        ∇K(r) · Σr ≤ 0

    and one of its points is drawn by the weights exp(−H/T). A `speed_limit` makes K relativistic.
    The other keywords are those of `eg.relativistic_hmc`.

    Examples:
        >>> import ergodica as eg
        >>> tuned, bounded = eg.nuts(), eg.nuts(step_size=0.5, speed_limit=2.0)
    """
    require_count("max_depth", max_depth)
    if max_depth > DEEPEST_TREE:
        raise SettingError(f"max_depth must be {DEEPEST_TREE} or less, but got {max_depth}.")
    if speed_limit is not None:
        relativistic(mass, speed_limit, separable=separable)  # refuses what cannot work
    elif not separable:
        raise SettingError("separable applies to eg.nuts only with a speed_limit.")
    settings = _settings(step_size, temperature, metric, mass)
    return NUTS(
        name="nuts", max_depth=max_depth, speed_limit=speed_limit, separable=separable, **settings
    )


def with_baseline(info: Info, baseline: Array, temperature: ArrayLike) -> Info:
    """A step's info with `baseline` added back to its log density and energy."""
    return info | {"energy": info["energy"] - baseline / temperature, "lp": info["lp"] + baseline}


def require_function(log_density: object) -> None:
    if not callable(log_density):
        raise SettingError(
            "An exact sampler's step takes the log density as a function, not a value: "
            "sampler.step(key, state, log_density)."
        )


def _settings(
    step_size: StepSize | None, temperature: ArrayLike, metric: ArrayLike | None, mass: ArrayLike
) -> dict[str, Any]:
    require_positive("temperature", temperature)
    require_positive("mass", mass, axes=1)
    return common_settings(step_size, temperature) | {
        "integrator": "leapfrog",
        "mass": mass,
        "has_metric": metric is not None,
        "metric_root": 1.0 if metric is None else _root(metric),
    }


def _root(metric: ArrayLike) -> Array:
    if callable(metric):
        raise SettingError(
            "Exact samplers take a constant metric. For a function of theta use eg.sgrhmc."
        )
    check_metric(metric)
    metric = jnp.asarray(metric, float)
    return inverse_root(metric, jnp.zeros(metric.shape[:1])).value
