"""What all samplers share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from ergodica.backend.arrays import Array, converted
from ergodica.backend.lazy import ArrayLike, flatten_util, import_jax, jax, jnp
from ergodica.backend.random import Key
from ergodica.backend.trees import PyTree
from ergodica.errors import SettingError
from ergodica.mistakes.calls import explained
from ergodica.posterior.oracle import Oracle
from ergodica.recipe.arguments import is_traced, require_count, require_positive
from ergodica.recipe.recipe import Variables

StepSize: TypeAlias = ArrayLike | Callable[[Array], ArrayLike]
Info: TypeAlias = dict[str, Array]


class State(NamedTuple):
    """Where a chain is: an unconstrained pytree, flat auxiliaries by name, and steps taken."""

    position: PyTree
    auxiliary: Variables
    steps: Array


def static(default: Any) -> Any:
    """A field that is compiled in. Other fields can change without a new compilation."""
    return field(default=default, metadata={"static": True})


@dataclass(frozen=True, kw_only=True)
class Sampler(ABC):
    """A pure `init` and `step`, or with no `step_size` a description for `eg.sample` to complete.

    Each subclass is a registered pytree, and adds a `step` that takes what it needs.
    """

    exact: ClassVar[bool]
    """Whether a Metropolis test on all rows removes the bias. Such a sampler's info holds
    `acceptance_rate`, `diverging`, and `passes`: how often it evaluated all rows."""

    name: str = static("")
    integrator: str | None = static(None)
    batch_size: int | None = static(None)
    control_variate: bool | None = static(None)
    has_metric: bool = static(False)
    """Whether the user described the geometry, so that tuning must keep the coordinates."""
    step_size: StepSize | None = None
    temperature: ArrayLike = 1.0

    @property
    def batches_per_step(self) -> int:
        """How many minibatch gradients a step takes."""
        return 0

    @property
    def is_eager(self) -> bool:
        """Whether a step needs nothing of JAX, so that it can move PyTorch's tensors too."""
        return False

    @abstractmethod
    def advance(self, key: Key, state: State, oracle: Oracle) -> tuple[State, Info]:
        """One `step` of a flat position, asking `oracle` for what it needs. Drivers call this."""

    @explained
    def init(self, key: Array, position: PyTree) -> State:
        """The state of a chain at `position`, a pytree of unconstrained arrays."""
        if self.step_size is None:
            raise SettingError(
                f"init and step need a step size, as in eg.{self.name}(step_size=0.01). "
                "Without one, pass the sampler to eg.sample, which tunes it."
            )
        position = jax.tree.map(_floating, position)
        theta, _ = flatten_util.ravel_pytree(position)
        state = State(position, self.start_auxiliaries(key, theta), jnp.zeros((), jnp.int32))
        if not is_traced((self, state)):
            self.check({"theta": theta} | state.auxiliary)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        import_jax()  # so that an unpickled sampler is a pytree too
        vars(self).update(state)

    def start_auxiliaries(self, key: Key, theta: Array) -> Variables:
        return {}

    def check(self, z: Variables) -> None:  # noqa: B027
        """Refuse settings whose values cannot work at the concrete start `z`."""

    def step_size_at(self, steps: Array, like: Array) -> Array:
        size = self.step_size(steps) if callable(self.step_size) else self.step_size
        return converted(size, like)


def common_settings(
    step_size: StepSize | None,
    temperature: ArrayLike,
    batch_size: int | None = None,
    control_variate: bool | None = None,
) -> dict[str, Any]:
    """The fields of `Sampler` that users give, checked."""
    import_jax()  # so that the sampler is a pytree in the user's own compiled functions
    if callable(step_size):
        try:
            jax.eval_shape(step_size, jnp.zeros((), jnp.int32))
        except TypeError as error:
            raise SettingError(
                "A step_size schedule is a function of one traced integer: write it with "
                "jax.numpy, and jnp.where in place of `if`."
            ) from error
        require_positive("step_size(0)", step_size(jnp.zeros((), jnp.int32)), or_zero=True)
        if not isinstance(step_size, jax.tree_util.Partial):
            step_size = jax.tree_util.Partial(step_size)
    elif step_size is not None:
        require_positive("step_size", step_size)
    require_positive("temperature", temperature, or_zero=True)
    if not is_traced(temperature):
        temperature = float(np.asarray(temperature))  # a Python number takes the chain's dtype
    if batch_size is not None:
        require_count("batch_size", batch_size)
    if control_variate not in (None, True, False):
        raise SettingError(f"control_variate must be True or False, but got {control_variate!r}.")
    return {
        "step_size": step_size,
        "temperature": temperature,
        "batch_size": batch_size,
        "control_variate": control_variate,
    }


def _floating(leaf: ArrayLike) -> Array:
    array = jnp.asarray(leaf)
    floating = jnp.issubdtype(array.dtype, jnp.floating)
    return array.astype(array.dtype if floating else jnp.result_type(float))
