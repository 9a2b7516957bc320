"""A traced model as a target, whose parameters are the model's latent sites."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ergodica.backend.compiling import compiled
from ergodica.backend.trees import PyTree
from ergodica.errors import ModelError
from ergodica.interop.graph import constants, evaluate
from ergodica.interop.program import Program
from ergodica.interop.source import Values
from ergodica.run.axes import Axes, DrawsWithAxes
from ergodica.target.model import Density, Model, Target
from ergodica.target.space import Space
from ergodica.target.supports import Support

BLOCK_NUMBERS = 2**22  # draws in a block, times the size of theta and of the data
MOST_DETERMINISTIC = 2048  # entries of a site, unless the parameters themselves are more


class Programs(dict[bool, Program]):
    """A model's programs, by whether they are in 64 bits."""

    @property
    def current(self) -> Program:
        if (wide := jax.enable_x64.value) not in self:
            bits = 64 if wide else 32
            raise ModelError(
                f"The run needs {bits}-bit numbers, in which this model cannot be traced. Call "
                f'jax.config.update("jax_enable_x64", {wide}) before making its arrays.'
            )
        return self[wide]

    def map(self, change: Callable[[Program], Program]) -> "Programs":
        """Each program changed, in its own precision. The wider comes first."""
        changed = Programs()
        for wide in sorted(self, reverse=True):
            with jax.enable_x64(wide):
                changed[wide] = change(self[wide])
        return changed

    def log_prior(self, p: Values) -> Array:
        return evaluate(self.current.prior, self.current.values, self.latent(p))

    def log_likelihood(self, p: Values, row: Values) -> Array:
        program = self.current
        values = (self.latent(p), {name: row[name] for name in program.row})
        return evaluate(program.likelihood, (program.values, program.row), values)

    def latent(self, p: Values) -> Values:
        return {name: p[name] for name in self.current.values}


@dataclass(frozen=True)
class Site(Support):
    """A latent site. Its bounds may depend on other sites, so only the model can constrain it."""

    free: tuple[int, ...]

    @property
    def free_shape(self) -> tuple[int, ...]:
        return self.free

    def constrain(self, free: Any) -> Any:
        raise ModelError(
            "The params of a NumPyro or PyMC model belong to it. For an eg.Model of your own, "
            "declare supports such as eg.real(3) and eg.positive()."
        )

    def unconstrain(self, value: Any) -> Any:
        return self.constrain(value)

    def __str__(self) -> str:
        return "inside its distribution's support"


@dataclass(frozen=True)
class JointSpace(Space):
    """Theta is constrained as a whole, by the model's own bijections."""

    programs: Programs = field(compare=False)
    first: np.ndarray = field(compare=False)

    @classmethod
    def around(cls, programs: Programs, first: np.ndarray) -> "JointSpace":
        free, values = programs.current.free, programs.current.values
        plain = Space.of({name: Site(values[name].shape, free[name].shape) for name in free})
        return cls(plain.structure, plain.names, plain.supports, programs, first)

    @property
    def params(self) -> dict[str, Support]:
        return dict(zip(self.names, self.supports, strict=True))

    def free(self, theta: Any) -> Values:
        return dict(zip(self.names, self.pieces(theta), strict=True))

    def constrain_pieces(self, pieces: list[Any]) -> tuple[PyTree, Any]:
        program = self.programs.current
        return evaluate(
            program.constrained, program.free, dict(zip(self.names, pieces, strict=True))
        )

    def unconstrain(self, values: PyTree, leading: int = 0) -> np.ndarray:
        """Theta for these values. Any deterministic sites among them are ignored."""
        if not (isinstance(values, Mapping) and values.keys() >= set(self.names)):
            raise ModelError(f"Expected one value for each of {list(self.names)}.")
        arrays = {name: np.asarray(values[name], float) for name in self.names}
        axes = arrays[self.names[0]].shape[:leading]
        for name, site in self.params.items():
            if len(axes) < leading or arrays[name].shape != (*axes, *site.shape):
                after = f" after {leading} leading axes, alike for all" if leading else ""
                raise ModelError(
                    f"`{name}` must have shape {site.shape}{after}, but has {arrays[name].shape}."
                )
        count = math.prod(axes)
        flat = {
            name: arrays[name].reshape(count, *site.shape) for name, site in self.params.items()
        }
        with jax.enable_x64(max(self.programs)):
            theta = jax.jit(jax.vmap(self._inverse))(flat)
        return np.asarray(theta, float).reshape(*axes, self.size)

    def start(self, params: PyTree, init: PyTree = None) -> np.ndarray:
        """Theta at `init`, which may leave sites out, or else at the first finite point found."""
        if init is None:
            return self.first
        known = {*self.names, *self.programs.current.sites.deterministic}
        if not (isinstance(init, Mapping) and init.keys() <= known):
            raise ModelError(f"init must be a dict with values for some of {list(self.names)}.")
        usual, _ = jax.jit(self.constrain)(self.first)
        return super().start(params, usual | dict(init))

    def _inverse(self, values: Values) -> Array:
        """Theta for one draw, with NaN for each site whose value is outside its support."""
        program = self.programs.current
        free = evaluate(program.sites.free, program.values, values)
        back = evaluate(program.constrained[0], program.free, free)
        pieces = []
        for name in self.names:
            error = abs(back[name] - values[name]).max()
            is_inside = error <= 1e-3 * (1 + abs(values[name]).max())
            pieces.append(jnp.where(is_inside, free[name], jnp.nan).ravel())
        return jnp.concatenate(pieces)


class _Bridged(Target):
    """The space and the reported draws, which a bridged model and a bridged density share."""

    def _adopt(self, space: JointSpace, axes: Axes) -> None:
        self._space, self._programs = space, space.programs
        most = max(MOST_DETERMINISTIC, 2 * space.size)
        sites = space.programs.current.sites.deterministic
        self._kept = [name for name, x in sites.items() if math.prod(x.shape) <= most]
        self._left_out = [name for name in sites if name not in self._kept]
        self._axes = axes.only([*space.names, *self._kept])

    def _draws(self, theta: np.ndarray) -> DrawsWithAxes:
        """The latent sites and the deterministic ones, worked out in blocks of one shape."""
        data = jax.device_put([array.value for array in constants(self._deterministic)])
        numbers = theta.shape[-1] + sum(array.size for array in data)
        flat, size = (
            theta.reshape(-1, theta.shape[-1]),
            int(np.clip(BLOCK_NUMBERS // numbers, 1, 256)),
        )
        blocks = np.resize(flat, (max(1, -(-len(flat) // size)), size, flat.shape[1]))

        def joined(*parts: Array) -> np.ndarray:
            return np.concatenate(parts)[: len(flat)].reshape(*theta.shape[:2], *parts[0].shape[1:])

        sites = jax.tree.map(joined, *(_sites(self, block, data) for block in blocks))
        return DrawsWithAxes(sites, self._axes)

    @property
    def _deterministic(self) -> Values:
        return {name: self._programs.current.sites.deterministic[name] for name in self._kept}


@compiled
def _sites(target: _Bridged, thetas: Array, data: list[Array]) -> Values:
    outputs, program = target._deterministic, target._programs.current

    def at(theta: Array) -> Values:
        latent, _ = target._space.constrain(theta)
        return latent | evaluate(outputs, (program.values, constants(outputs)), (latent, data))

    return jax.vmap(at)(thetas)


class BridgedModel(_Bridged, Model):
    def __init__(self, space: JointSpace, axes: Axes) -> None:
        super().__init__(space.programs.log_prior, space.programs.log_likelihood, space.params)
        self._adopt(space, axes)


class BridgedDensity(_Bridged, Density):
    def __init__(self, space: JointSpace, axes: Axes) -> None:
        super().__init__(space.programs.log_prior, space.params)
        self._adopt(space, axes)
