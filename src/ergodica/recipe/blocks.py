"""Blocks of D and Q: a multiple of the identity, a diagonal or a matrix behind one interface."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ergodica.backend.arrays import Array, converted, namespace
from ergodica.backend.compiling import full_precision
from ergodica.backend.lazy import ArrayLike, jax, jnp, pytree
from ergodica.errors import SettingError


@pytree
@dataclass(frozen=True)
class Block:
    """A linear map whose `value` has 0 axes (times the identity), 1 (a diagonal) or 2.

    Those that are not matrices also act on NumPy's many walkers at once.
    """

    value: Array
    elementwise: bool = field(default=False, metadata={"static": True})

    @classmethod
    def between(cls, rows: Array, columns: Array, given: "ArrayLike | Block", name: str) -> "Block":
        """Read what a user wrote for the block that maps variable `columns` to variable `rows`."""
        if not isinstance(given, Block):
            given = Block(_numbers(given, rows, name))
        value, declared = converted(given.value, rows), given.elementwise
        height, width = full = tuple(x.shape[-1] if x.ndim else 1 for x in (rows, columns))
        if height == width:
            allowed = [(), (height,), full]
        else:
            allowed = [(max(full),), full] if 1 in full else [full]
        if value.shape not in allowed:
            shapes = " or ".join(map(str, allowed))
            raise SettingError(f"{name} has shape {value.shape}, but must have shape {shapes}.")
        if declared and value.ndim == 2:
            raise SettingError(f"{name} is a matrix, but eg.elementwise takes a vector.")
        return cls(value if height == width else value.reshape(full), declared)

    @property
    def is_dense(self) -> bool:
        return self.value.ndim == 2

    @property
    def T(self) -> "Block":
        return Block(self.value.T, self.elementwise)

    def __rmul__(self, factor: ArrayLike) -> "Block":
        factor = converted(factor, self.value)
        return Block(self.value * factor, self.elementwise)

    def __add__(self, other: "Block") -> "Block":
        if self.is_dense == other.is_dense:
            return Block(self.value + other.value)
        size = len(self.value if self.is_dense else other.value)
        return Block(self.matrix(size) + other.matrix(size))

    def __matmul__(self, vector: Array) -> Array:
        if self.is_dense:
            return jnp.matmul(self.value, vector.ravel(), precision=full_precision())
        return self.value * (vector if vector.ndim else vector.ravel())

    def matrix(self, size: int) -> Array:
        return self.value if self.is_dense else jnp.diag(jnp.broadcast_to(self.value, (size,)))

    def sandwich(self, inner: "Block") -> "Block":
        """`self @ inner @ self.T`: the covariance of mapped noise."""
        if not (self.is_dense or inner.is_dense):
            return Block(self.value**2 * inner.value)
        if not self.is_dense:
            scales = jnp.broadcast_to(self.value, inner.value.shape[:1])
            return Block(inner.value * jnp.outer(scales, scales))
        outer, size = self.value, self.value.shape[1]
        return Block(
            jnp.linalg.multi_dot([outer, inner.matrix(size), outer.T], precision=full_precision())
        )

    def spectrum(self) -> Array:
        """Numbers with the signs of a symmetric block's eigenvalues, whatever its scales."""
        return _eigh(self._standardised()[1].value)[0] if self.is_dense else self.value

    def root(self, clip: bool = False) -> "Block":
        """A factor R with RRᵀ = self. An indefinite part is NaN, or with `clip` is dropped."""

        def sqrt(variances: Array) -> Array:
            xp = namespace(variances)
            return xp.sqrt(xp.maximum(variances, 0) if clip else variances)

        if not self.is_dense:
            return self.apply(sqrt)
        scales, standard = self._standardised()
        return Block(scales[:, None] * standard.apply(sqrt).value)

    def _standardised(self) -> tuple[Array, "Block"]:
        """Scales and correlations. Decomposed whole, a matrix loses small scales to rounding."""
        variances = abs(jnp.diag(self.value))
        scales = jnp.sqrt(jnp.where(variances > 0, variances, 1))
        return scales, Block(self.value / jnp.outer(scales, scales))

    def apply(self, function: Callable[[Array], Array]) -> "Block":
        """A function of a symmetric block, such as its square root."""
        if not self.is_dense:
            return Block(function(self.value))
        values, vectors = _eigh(self.value)
        return Block(vectors).sandwich(Block(function(values)))


def elementwise(value: ArrayLike) -> Block:
    """Declare that entry i of a block depends on coordinate i alone.

    The correction Γ then costs one forward derivative, not one for each coordinate. The claim is
    checked when a chain starts.

    Examples:
        >>> import ergodica as eg
        >>> recipe = eg.Recipe(diffusion=lambda z: {"theta": eg.elementwise(1 + z["theta"] ** 2)})
    """
    return Block(jnp.asarray(value), elementwise=True)


def _numbers(given: Any, like: Array, name: str) -> Array:
    try:
        return converted(given, like)
    except (TypeError, ValueError) as error:
        raise SettingError(f"{name} must be a number or an array, but is {given!r}.") from error


def _eigh(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues and vectors, with the values that are negative only by rounding at 0."""
    values, vectors = jnp.linalg.eigh(matrix)
    rounding = 8 * len(values) ** 0.5 * jnp.finfo(values.dtype).eps * abs(values).max()
    return jnp.where((values < 0) & (values > -rounding), 0, values), vectors


def divergence(block_at: Callable[[Array], Block], point: Array) -> Array:
    """Entry i is Σⱼ ∂Mᵢⱼ/∂xⱼ, for the block M(x) whose columns belong to x."""
    block = jax.eval_shape(block_at, point)
    if block.value.ndim == 0:
        return jax.grad(lambda x: block_at(x).value)(point).ravel()

    def along(direction: Array) -> Array:
        return jax.jvp(lambda x: block_at(x) @ direction, (point,), (direction,))[1]

    if block.elementwise or point.size == 1:
        return along(jnp.ones_like(point))

    def term(column: Array) -> Array:
        change = along(jax.nn.one_hot(column, point.size, dtype=point.dtype))
        return change if block.is_dense else change[column]

    terms = jax.lax.map(term, jnp.arange(point.size), batch_size=min(point.size, 128))
    return terms.sum(0) if block.is_dense else terms
