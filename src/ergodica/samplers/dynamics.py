"""The sampler that a recipe describes. Every unadjusted sampler is one of these."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, TypedDict

from ergodica.backend.arrays import Array, converted, namespace
from ergodica.backend.lazy import ArrayLike, flatten_util, jax, jnp, pytree
from ergodica.backend.random import Key, normal, quick_normal
from ergodica.backend.trees import PyTree
from ergodica.errors import SettingError
from ergodica.integrators.euler import euler, symplectic
from ergodica.integrators.splitting import splitting
from ergodica.integrators.step import Step
from ergodica.mistakes.calls import explained
from ergodica.posterior.oracle import Oracle
from ergodica.recipe.arguments import require_count
from ergodica.recipe.blocks import Block
from ergodica.recipe.claims import check_claims, is_semidefinite
from ergodica.recipe.recipe import Recipe, Variables
from ergodica.samplers.base import Info, Sampler, State, StepSize, common_settings, static

INTEGRATORS = {"euler": euler, "symplectic": symplectic, "splitting": splitting}

NoiseEstimate: TypeAlias = ArrayLike | Literal["batch"]


class Options(TypedDict, total=False):
    """The keywords of `from_recipe` that every named recipe takes too."""

    temperature: ArrayLike
    batch_size: int | None
    integrator: str | None
    control_variate: bool | None
    noise_estimate: NoiseEstimate | None


class MomentumOptions(Options, total=False):
    redraw_every: int | None


@pytree
@dataclass(frozen=True, kw_only=True)
class Dynamics(Sampler):
    """A recipe, an integrator and a step size."""

    exact = False

    recipe: Recipe = static(None)
    redraw_every: int | None = static(None)
    noise_from_batch: bool = static(False)
    quick_noise: bool = static(False)
    largest_kick: float | None = static(None)
    """The bound on each entry of step size × gradient, in units of √temperature."""
    noise_estimate: ArrayLike | None = None

    @property
    def batches_per_step(self) -> int:
        return 1

    @property
    def is_eager(self) -> bool:
        corrects_noise = self.noise_from_batch or self.noise_estimate is not None
        is_plain = not (self.redraw_every or self.control_variate or corrects_noise)
        return self.recipe.is_constant and is_plain

    @explained
    def step(self, key: Array, state: State, gradient: PyTree) -> tuple[State, Info]:
        """Move once, given the gradient of the log density at `state.position`."""
        if self.noise_from_batch:
            raise SettingError(
                'noise_estimate="batch" needs the rows, which only eg.sample sees. '
                "To call step yourself, give the variance."
            )
        _require_same_shapes(gradient, state.position)
        theta, unravel = flatten_util.ravel_pytree(state.position)
        gradient = flatten_util.ravel_pytree(gradient)[0].astype(theta.dtype)
        moved, info = self._move(key, state._replace(position=theta), gradient)
        return moved._replace(position=unravel(moved.position)), info

    def advance(self, key: Key, state: State, oracle: Oracle) -> tuple[State, Info]:
        sampler = self
        if self.noise_from_batch:
            sampler = replace(self, noise_estimate=oracle.batch_noise(state.position))
        gradient = oracle.gradient(key, state.position)
        if self.largest_kick:
            largest = self.largest_kick * converted(self.temperature, gradient) ** 0.5
            steepest = largest / self.step_size_at(state.steps, gradient)
            gradient = gradient.clip(-steepest, steepest)
        return sampler._move(key, state, gradient)

    def _move(self, key: Key, state: State, gradient: Array) -> tuple[State, Info]:
        z = {"theta": state.position} | state.auxiliary
        step = self.at(state.steps, z, gradient)
        z = INTEGRATORS[self.integrator or "symplectic"](key, step, z)
        auxiliary = {name: z[name] for name in state.auxiliary}
        return State(z["theta"], auxiliary, state.steps + 1), self._info(step, z)

    def check(self, z: Variables) -> None:
        check_claims(self.recipe, z)
        step = self.at(jnp.zeros((), jnp.int32), z, jnp.zeros_like(z["theta"]))
        if step.gradient_noise is None:
            return
        if not is_semidefinite(step.gradient_noise):
            raise SettingError("noise_estimate is a variance: symmetric, and never negative.")
        for name, rate in step.noise_rates(z).items():
            if not is_semidefinite(rate):
                raise SettingError(
                    f"noise_estimate is more than the noise injected into {name!r}: 2TD − εB̂ is "
                    f"indefinite at step_size={step.size:.3g}. Lower the step size, raise the "
                    "friction, or use larger batches."
                )

    def start_auxiliaries(self, key: Key, theta: Array) -> Variables:
        z = self.recipe.start(key, theta)
        return {name: z[name] for name in self.recipe.auxiliaries}

    def at(self, steps: Array, z: Variables, gradient: Array) -> Step:
        """What the integrator needs for the step after `steps`."""
        noise = None
        if self.noise_estimate is not None:
            noise = Block.between(gradient, gradient, self.noise_estimate, "noise_estimate")
        size = self.step_size_at(steps, gradient)
        temperature = converted(self.temperature, gradient)
        due = steps % self.redraw_every == 0 if self.redraw_every else None
        constant = self.recipe.blocks(z) if self.recipe.is_constant else None
        draw = quick_normal if self.quick_noise else normal
        return Step(self.recipe, size, temperature, gradient, noise, due, draw, constant)

    def _info(self, step: Step, z: Variables) -> Info:
        xp, info = namespace(step.gradient), {"step_size": step.size}
        if momenta := self.recipe.kinetic.items():
            terms = [xp.atleast_1d(z[name] * own.velocity(z[name])) for name, own in momenta]
            count = sum(term.shape[-1] for term in terms)
            info["kinetic_temperature"] = sum(term.sum(-1) for term in terms) / count
        if step.gradient_noise is not None:
            lowest = [rate.spectrum().min() for rate in step.noise_rates(z).values()]
            info["excess_noise"] = xp.stack(lowest).min() < 0
        return info


def from_recipe(
    recipe: Recipe,
    step_size: StepSize | None = None,
    *,
    temperature: ArrayLike = 1.0,
    batch_size: int | None = None,
    integrator: str | None = None,
    control_variate: bool | None = None,
    noise_estimate: NoiseEstimate | None = None,
    redraw_every: int | None = None,
) -> Dynamics:
    """The sampler for any energy H, diffusion D and curl Q.

        z ← z + ε(−(D + Q)∇H + TΓ) + N(0, ε(2TD − εB̂))

    Args:
        recipe: an `eg.Recipe`.
        step_size: ε, or a function of the step count. With one, the sampler runs as written, in
            the model's unconstrained coordinates and on uniform batches. Without, it is tuned.
        temperature: T. The target is exp(−U/T).
        batch_size: rows a step. With a `step_size`, the default is all rows.
        integrator: `"euler"` (everything from the old state), `"symplectic"` (auxiliaries first;
            the default with a `step_size`) or `"splitting"` (second order, for declared momenta).
        control_variate: whether each batch estimates only the gradient's change from the mode.
            With a `step_size`, the default is off.
        noise_estimate: the gradient's covariance V (a scalar, a diagonal or a matrix), or
            `"batch"` to estimate it from each batch's rows. B̂ is V mapped through D + Q.
        redraw_every: draw the declared momenta afresh after this many steps.

    Examples:
        >>> import ergodica as eg
        >>> langevin = eg.from_recipe(eg.Recipe(diffusion=lambda z: {"theta": 1.0}), 0.01)
    """
    if not isinstance(recipe, Recipe):
        raise SettingError(f"eg.from_recipe takes an eg.Recipe, but got {recipe!r}.")
    if integrator not in (None, *INTEGRATORS):
        raise SettingError(f"integrator must be one of {list(INTEGRATORS)}, not {integrator!r}.")
    if redraw_every is not None:
        require_count("redraw_every", redraw_every)
        if not recipe.kinetic:
            raise SettingError("redraw_every needs a recipe that declares its `kinetic` energy.")
    if isinstance(noise_estimate, str) and noise_estimate != "batch":
        raise SettingError(f'noise_estimate is a variance or "batch", not {noise_estimate!r}.')
    return Dynamics(
        name="from_recipe",
        recipe=recipe,
        integrator=integrator or (None if step_size is None else "symplectic"),
        redraw_every=redraw_every,
        noise_from_batch=isinstance(noise_estimate, str),
        noise_estimate=None if isinstance(noise_estimate, str | None) else _array(noise_estimate),
        **common_settings(step_size, temperature, batch_size, control_variate),
    )


def _array(value: ArrayLike) -> Array:
    return jnp.asarray(value, jnp.result_type(float))


def _require_same_shapes(gradient: PyTree, position: PyTree) -> None:
    given, needed = jax.tree.map(jnp.shape, gradient), jax.tree.map(jnp.shape, position)
    if given != needed:
        raise SettingError(f"The gradient has shapes {given}, but the position has {needed}.")
