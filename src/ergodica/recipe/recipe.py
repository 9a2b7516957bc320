"""The complete recipe of Ma, Chen and Fox (2015)."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

from ergodica.backend.arrays import Array, namespace
from ergodica.backend.lazy import ArrayLike, jax, jnp
from ergodica.errors import SettingError
from ergodica.mistakes.calls import explained
from ergodica.recipe.blocks import Block, divergence
from ergodica.recipe.dependence import dependence
from ergodica.recipe.kinetic import Kinetic

Variables: TypeAlias = dict[str, Array]


class LikeTheta(Enum):
    like_theta = "like_theta"


like_theta = LikeTheta.like_theta
"""The shape of an auxiliary variable that has one entry for each of theta's."""


class Entry(NamedTuple):
    """The place of a block in D or Q."""

    matrix: str
    row: str
    column: str

    def __str__(self) -> str:
        if self.matrix == "diffusion":
            return f"diffusion[{self.row!r}]"
        return f"curl[{self.row!r}, {self.column!r}]"


@dataclass(frozen=True)
class Constant:
    """Declares that a recipe's `diffusion` or `curl` reads only the shapes of the variables."""

    blocks: Callable[[Variables], Mapping[Any, Any]]

    def __call__(self, z: Variables) -> Mapping[Any, Any]:
        return self.blocks(z)


@explained
@dataclass(frozen=True, eq=False, kw_only=True)
class Recipe:
    """Dynamics that leave exp(−H/T) unchanged, for any diffusion D and curl Q.

        dz = (−(D + Q)∇H + TΓ) dt + √(2TD) dW,      Γᵢ = Σⱼ ∂(D + Q)ᵢⱼ/∂zⱼ

    Every function takes `z`, a dict of flat variables in which `z["theta"]` is the model's
    unconstrained position. A block between variables of equal size may be a scalar (a multiple of
    the identity), a vector (a diagonal) or a matrix. Against a variable of shape `()`, a vector is
    a column. Omitted blocks are zero.

    Args:
        auxiliary: the shape of each further variable: `eg.like_theta`, `()` or `(n,)`.
        energy: H − U. Its Boltzmann integral over the auxiliaries must not depend on theta.
        kinetic: `eg.gaussian` or `eg.relativistic` energies by variable, added to `energy`.
            Declaring them allows the splitting integrator and momentum redraws.
        diffusion: D's diagonal blocks, by variable. Each is positive semidefinite.
        curl: Q's blocks, by (row, column). Give one side; the other is minus its transpose.
        initial: `initial(key, theta)` gives starting auxiliaries, which are otherwise zero.
        correction: replaces Γ, by variable. `lambda z: {}` leaves it out.

    Examples:
        >>> import ergodica as eg
        >>> sghmc = eg.Recipe(
        ...     auxiliary={"r": eg.like_theta},
        ...     energy=lambda z: 0.5 * z["r"] @ z["r"],
        ...     diffusion=lambda z: {"r": 0.8},
        ...     curl=lambda z: {("r", "theta"): 1.0},
        ... )
        >>> sampler = eg.from_recipe(sghmc, step_size=0.1)
    """

    auxiliary: Mapping[str, LikeTheta | tuple[int, ...]] = field(default_factory=dict)
    energy: Callable[[Variables], ArrayLike] | None = None
    kinetic: Mapping[str, Kinetic] = field(default_factory=dict)
    diffusion: Callable[[Variables], Mapping[str, Any]] | None = None
    curl: Callable[[Variables], Mapping[tuple[str, str], Any]] | None = None
    initial: Callable[[Array, Array], Mapping[str, ArrayLike]] | None = None
    correction: Callable[[Variables], Mapping[str, ArrayLike]] | None = None

    def __post_init__(self) -> None:
        for name in ("energy", "diffusion", "curl", "initial", "correction"):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise SettingError(f"A recipe's {name} is a function: write `lambda z: ...`.")
        for name in ("auxiliary", "kinetic"):
            if not isinstance(getattr(self, name), Mapping):
                raise SettingError(f"A recipe's {name} is a dict, keyed by the variables' names.")
        for name, shape in self._shapes.items():
            if name == "theta":
                raise SettingError("'theta' is the position. Give the auxiliary another name.")
            if not (shape is like_theta or _is_flat(shape)):
                raise SettingError(
                    f"Variables are flat: the shape of {name!r} must be eg.like_theta, () or "
                    f"(n,), but is {shape!r}."
                )
        for name, kinetic in self.kinetic.items():
            if not isinstance(kinetic, Kinetic):
                raise SettingError(f"kinetic[{name!r}] must be eg.gaussian() or eg.relativistic().")

    @property
    def _shapes(self) -> dict[str, LikeTheta | tuple[int, ...]]:
        implied = {name: like_theta for name in self.kinetic if name not in self.auxiliary}
        return {**implied, **self.auxiliary}

    @property
    def is_constant(self) -> bool:
        """Whether D and Q are declared constant, and H is U plus kinetic energies.

        Then the drift needs no derivative but the log density's, so NumPy or PyTorch can
        compute it.
        """
        declared = isinstance(self.diffusion, Constant) and isinstance(self.curl, Constant | None)
        return declared and self.energy is None

    @property
    def auxiliaries(self) -> list[str]:
        """The auxiliary variables' names, in the order given."""
        return list(self._shapes)

    def shapes(self, size: int) -> dict[str, tuple[int, ...]]:
        """Every variable's shape, when theta has `size` entries."""
        declared = {"theta": like_theta, **self._shapes}.items()
        return {name: (size,) if shape is like_theta else shape for name, shape in declared}

    def start(self, key: Array, theta: Array) -> Variables:
        """Theta, with the auxiliaries at their starting values."""
        shapes, zeros = self.shapes(theta.shape[-1]), namespace(theta).zeros
        z = {name: zeros(theta.shape[:-1] + shapes[name], theta.dtype) for name in self.auxiliaries}
        given = self.initial(key, theta) if self.initial else {}
        return {"theta": theta} | z | _like(z, given, "initial")

    def auxiliary_energy(self, z: Variables) -> Array:
        """H − U."""
        kinetic = (kinetic.energy(z[name]) for name, kinetic in self.kinetic.items())
        return sum(kinetic, self._free_energy(z))

    def _free_energy(self, z: Variables) -> Array:
        energy = jnp.asarray(self.energy(z) if self.energy else 0, z["theta"].dtype)
        if energy.shape:
            raise SettingError(f"energy must return a scalar, but returned shape {energy.shape}.")
        return energy

    def slopes(
        self, z: Variables, gradient: Array, names: Iterable[str] | None = None
    ) -> Variables:
        """∇H for the variables named, by default all, given the gradient of the log density."""
        free = jax.grad(self._free_energy)(z) if self.energy else {}

        def slope(name: str) -> Array:
            parts = [-gradient] if name == "theta" else []
            parts += [self.kinetic[name].velocity(z[name])] if name in self.kinetic else []
            parts += [free[name]] if free else []
            return _sum(parts, z[name])

        return {name: slope(name) for name in (z if names is None else names)}

    def blocks(self, z: Variables) -> dict[Entry, Block]:
        """The blocks of D + Q that are not zero, with Q mirrored."""
        diffusion = _as_dict(self.diffusion(z) if self.diffusion else {}, "diffusion")
        curl = _as_dict(self.curl(z) if self.curl else {}, "curl")
        blocks = {}
        for name, given in diffusion.items():
            variable = _variable(z, name, "diffusion")
            entry = Entry("diffusion", name, name)
            blocks[entry] = Block.between(variable, variable, given, str(entry))
        for pair, given in curl.items():
            blocks |= _mirrored(z, pair, given, curl)
        return blocks

    def reads(self, z: Variables) -> dict[Entry, frozenset[str]]:
        """The variables that each block depends on."""
        if self.is_constant:
            return {entry: frozenset() for entry in self.blocks(z)}
        return dependence(lambda z: {at: block.value for at, block in self.blocks(z).items()}, z)

    def drift(
        self,
        z: Variables,
        gradient: Array,
        temperature: ArrayLike = 1.0,
        only: Callable[[Entry], bool] = lambda entry: True,
        given_correction: bool = True,
        blocks: dict[Entry, Block] | None = None,
    ) -> Variables:
        """−(D + Q)∇H + TΓ by variable, given the gradient of the log density.

        A splitting takes `only` some blocks at a time, and the recipe's own `correction` once.
        A caller that has the `blocks` at z already may pass them.
        """
        blocks = {at: block for at, block in (blocks or self.blocks(z)).items() if only(at)}
        slopes = self.slopes(z, gradient, {entry.column for entry in blocks})
        reads = {} if self.correction or self.is_constant else self.reads(z)
        terms: dict[str, list[Array]] = {name: [] for name in z}
        for entry, block in blocks.items():
            term = (-1 * block) @ slopes[entry.column]
            if entry.column in reads.get(entry, ()):
                term += temperature * divergence(self.varying(z, entry), z[entry.column])
            terms[entry.row].append(term.reshape(z[entry.row].shape))
        if self.correction and given_correction:
            for name, term in _like(z, self.correction(z), "correction").items():
                terms[name].append(temperature * term)
        return {name: _sum(terms[name], like) for name, like in z.items()}

    def varying(self, z: Variables, entry: Entry) -> Callable[[Array], Block]:
        """One block, as a function of its column's variable."""
        return lambda value: self.blocks(z | {entry.column: value})[entry]


def _sum(terms: list[Array], like: Array) -> Array:
    """With no zeros to start from, which outside JAX would cost a pass over the coordinates."""
    return sum(terms[1:], terms[0]) if terms else namespace(like).zeros_like(like)


def _is_flat(shape: Any) -> bool:
    lengths = shape if isinstance(shape, tuple) and len(shape) <= 1 else [None]
    return all(isinstance(length, Integral) and int(length) > 0 for length in lengths)


def _mirrored(z: Variables, pair: Any, given: Any, curl: Mapping) -> dict[Entry, Block]:
    if not (isinstance(pair, tuple) and len(pair) == 2):
        raise SettingError(f"curl's keys are pairs such as ('r', 'theta'), but one is {pair!r}.")
    row, column = pair
    entry = Entry("curl", row, column)
    block = Block.between(
        _variable(z, row, "curl"), _variable(z, column, "curl"), given, str(entry)
    )
    if row == column:
        if not block.is_dense:
            raise SettingError(f"{entry} must be a matrix M, which stands for M − Mᵀ.")
        return {entry: block + -1 * block.T}
    if (column, row) in curl:
        raise SettingError(
            f"curl gives both {pair} and {(column, row)}. Keep one: Q is mirrored for you."
        )
    return {entry: block, Entry("curl", column, row): -1 * block.T}


def _as_dict(returned: Any, function: str) -> Mapping:
    if not isinstance(returned, Mapping):
        raise SettingError(f"{function} must return a dict, keyed by the variables' names.")
    return returned


def _variable(z: Variables, name: Any, function: str) -> Array:
    if name not in z:
        raise SettingError(f"{function} names {name!r}, but the variables are {sorted(z)}.")
    return z[name]


def _like(z: Variables, returned: Any, function: str) -> Variables:
    """Values by name, each given the shape and dtype of its variable."""
    values = {}
    for name, value in _as_dict(returned, function).items():
        variable = _variable(z, name, function)
        if jnp.shape(value) not in [(), variable.shape]:
            raise SettingError(
                f"{function}[{name!r}] has shape {jnp.shape(value)}, not {variable.shape}."
            )
        values[name] = jnp.broadcast_to(jnp.asarray(value, variable.dtype), variable.shape)
    return values
