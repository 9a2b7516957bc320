"""For each JAX primitive: what one slice of its result needs of its inputs.

A rule gets a node, the axis of it that runs along the rows, and the table's length. It returns
the operation for one row, and each input with its own such axis, or with None if all of it is
needed. It returns None if the operation mixes the entries of that axis.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ergodica.interop.graph import Node, constant, value_of


class Unsplittable(Exception):
    """The model is not a sum over rows. The message says why, in words that follow "because"."""


class RowAxis(NamedTuple):
    """The axis of an array that runs along the rows, and each row's position on it."""

    axis: int
    packed: bytes  # which, unlike an array, can be a key

    @classmethod
    def of(cls, axis: int, positions: np.ndarray) -> "RowAxis":
        return cls(axis, positions.astype(np.int64).tobytes())

    @property
    def positions(self) -> np.ndarray:
        return np.frombuffer(self.packed, np.int64)

    def on(self, axis: int) -> "RowAxis":
        return RowAxis(int(axis), self.packed)

    def take(self, array: np.ndarray) -> np.ndarray:
        """The entries of `array` for each row, along the first axis."""
        array = np.moveaxis(array, self.axis, 0)
        is_all = np.array_equal(self.positions, np.arange(len(array)))
        return array if is_all else array[self.positions]


Need = tuple[Node, RowAxis | None]
RowStep = tuple[Callable, list[Need]] | None
Rule = Callable[[Node, RowAxis, int], RowStep]

RULES: dict[str, Rule] = {}


def with_one(shape: Sequence[int], axis: int) -> tuple[int, ...]:
    """The shape with length 1 on this axis."""
    return _with(shape, axis, 1)


def _with(entries: Sequence[int], axis: int, entry: int) -> tuple[int, ...]:
    return (*entries[:axis], entry, *entries[axis + 1 :])


def _without(rank: int, *removed: int) -> list[int]:
    return [axis for axis in range(rank) if axis not in removed]


def _rule(kinds: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds.split(), rule))
        return rule

    return register


def _alike(node: Node, along: RowAxis) -> list[Need]:
    """Each input with the same row axis, or with None if it is broadcast along that axis."""
    return [(x, along if x.shape and x.shape[along.axis] > 1 else None) for x in node.inputs]


@_rule("""
    abs acos acosh acospi add add_any and asin asinh asinpi atan atan2 atan2pi atanh atanpi
    bessel_i0e bessel_i1e bitcast_convert_type cbrt ceil clamp complex conj convert_element_type
    copy cos cosh cospi device_put digamma div eq eq_to erf erf_inv erfc exp exp2 exp2m1 expm1 floor
    fma fmuladd ge gt igamma igamma_grad_a igammac imag integer_pow is_finite le le_to lgamma log
    log1p log2 log2p1 logistic lt lt_to max min mul name ne neg nextafter not one_minus_square or
    polygamma polynomial pow real reduce_precision regularized_incomplete_beta rem round rsqrt
    select_n shift_left shift_right_arithmetic shift_right_logical sign sin sinh sinpi sqrt square
    stop_gradient sub tan tanh tanpi xor zeta
""")
def _elementwise(node: Node, along: RowAxis, size: int) -> RowStep:
    return node.function, _alike(node, along)


@_rule("cumlogsumexp cummax cummin cumprod cumsum rev sort split")
def _on_other_axes(node: Node, along: RowAxis, size: int) -> RowStep:
    worked = next(
        node.params[key] for key in ("axis", "dimension", "dimensions") if key in node.params
    )
    return None if along.axis in np.atleast_1d(worked) else (node.function, _alike(node, along))


@_rule("concatenate")
def _concatenate(node: Node, along: RowAxis, size: int) -> RowStep:
    """Where blocks of rows are joined, a row reads one entry of each block and selects its own."""
    if along.axis != node.params["dimension"]:
        return _elementwise(node, along, size)
    blocks = [x for x in node.inputs if x.shape[along.axis]]
    lengths = [x.shape[along.axis] for x in blocks]
    needs: list[Need] = [
        (constant(np.repeat(np.arange(len(blocks), dtype=np.int32), lengths)), along.on(0))
    ]
    for block, length, end in zip(blocks, lengths, np.cumsum(lengths), strict=True):
        nearest = RowAxis.of(along.axis, np.clip(along.positions - (end - length), 0, length - 1))
        needs.append((block, nearest if length > 1 else None))
    return lambda which, *rows: jax.lax.select_n(which[0], *rows), needs


@_rule("pad")
def _pad(node: Node, along: RowAxis, size: int) -> RowStep:
    is_padded = any(node.params["padding_config"][along.axis])
    return None if is_padded else (node.function, _alike(node, along))


@_rule("tile")
def _tile(node: Node, along: RowAxis, size: int) -> RowStep:
    operand = node.inputs[0]
    within = RowAxis.of(along.axis, along.positions % operand.shape[along.axis])
    narrow = node.function.with_params(reps=with_one(node.params["reps"], along.axis))
    return narrow, [(operand, within)]


@_rule("argmax argmin squeeze unstack")
@_rule("reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum")
def _removes_axes(node: Node, along: RowAxis, size: int) -> RowStep:
    operand = node.inputs[0]
    removed = next(node.params[key] for key in ("axes", "dimensions", "axis") if key in node.params)
    kept = _without(len(operand.shape), *np.atleast_1d(removed))
    return node.function, [(operand, along.on(kept[along.axis]))]


@_rule("stack")
def _stack(node: Node, along: RowAxis, size: int) -> RowStep:
    if along.axis == (new := node.params["axis"]):
        return None
    return node.function, [(x, along.on(along.axis - (new < along.axis))) for x in node.inputs]


@_rule("transpose")
def _transpose(node: Node, along: RowAxis, size: int) -> RowStep:
    return node.function, [(node.inputs[0], along.on(node.params["permutation"][along.axis]))]


@_rule("iota")
def _iota(node: Node, along: RowAxis, size: int) -> RowStep:
    if along.axis == node.params["dimension"]:
        return None
    return node.function.with_params(shape=with_one(node.shape, along.axis)), []


@_rule("broadcast_in_dim")
def _broadcast(node: Node, along: RowAxis, size: int) -> RowStep:
    operand, targets = node.inputs[0], list(node.params["broadcast_dimensions"])
    is_own = along.axis in targets and operand.shape[targets.index(along.axis)] > 1
    need = along.on(targets.index(along.axis)) if is_own else None
    return node.function.with_params(shape=with_one(node.shape, along.axis)), [(operand, need)]


@_rule("reshape")
def _reshape(node: Node, along: RowAxis, size: int) -> RowStep:
    """The row axis may merge several of the operand's axes, but may not be a part of one."""
    operand = node.inputs[0]
    order = node.params["dimensions"] or range(len(operand.shape))
    shape = [operand.shape[axis] for axis in order]
    before, length = math.prod(node.shape[: along.axis]), node.shape[along.axis]
    products = [math.prod(shape[:place]) for place in range(len(shape) + 1)]
    if before not in products or before * length not in products:
        return None
    first, last = products.index(before), products.index(before * length)
    merged = shape[first:last]
    longest = int(np.argmax(merged))
    others = length // merged[longest]
    narrow = node.function.with_params(new_sizes=_with(node.shape, along.axis, others))
    if others == 1:
        return narrow, [(operand, along.on(order[first + longest]))]
    index = list(np.unravel_index(np.arange(length), merged))
    rows = RowAxis.of(order[first + longest], index.pop(longest)[along.positions])
    which = np.ravel_multi_index(index, np.delete(merged, longest)).astype(np.int32)
    needs: list[Need] = [(operand, rows), (constant(which), along.on(0))]
    return lambda row, entry: jnp.take(narrow(row), entry, along.axis, mode="clip"), needs


@_rule("slice")
def _slice(node: Node, along: RowAxis, size: int) -> RowStep:
    starts, limits = node.params["start_indices"], node.params["limit_indices"]
    stride = node.params["strides"][along.axis] if node.params["strides"] else 1
    narrow = node.function.with_params(
        start_indices=_with(starts, along.axis, 0), limit_indices=with_one(limits, along.axis)
    )
    shifted = RowAxis.of(along.axis, starts[along.axis] + stride * along.positions)
    return narrow, [(node.inputs[0], shifted)]


@_rule("dynamic_slice")
def _dynamic_slice(node: Node, along: RowAxis, size: int) -> RowStep:
    operand, *starts = node.inputs
    if starts[along.axis].varies:
        return None
    slack = operand.shape[along.axis] - node.shape[along.axis]
    start = np.clip(value_of(starts[along.axis]), 0, slack) if slack else 0
    starts[along.axis] = constant(np.zeros((), starts[0].dtype))
    narrow = node.function.with_params(slice_sizes=with_one(node.shape, along.axis))
    shifted = RowAxis.of(along.axis, start + along.positions)
    return narrow, [(operand, shifted), *((x, None) for x in starts)]


@_rule("dynamic_update_slice")
def _dynamic_update(node: Node, along: RowAxis, size: int) -> RowStep:
    is_whole = node.inputs[1].shape[along.axis] == node.shape[along.axis]
    return (node.function, _alike(node, along)) if is_whole else None


@_rule("dot_general")
def _product(node: Node, along: RowAxis, size: int) -> RowStep:
    left, right = node.inputs
    (left_summed, right_summed), (left_batch, right_batch) = node.params["dimension_numbers"]
    origins: list[tuple[int | None, int | None]] = [
        *zip(left_batch, right_batch, strict=True),
        *((axis, None) for axis in _without(len(left.shape), *left_summed, *left_batch)),
        *((None, axis) for axis in _without(len(right.shape), *right_summed, *right_batch)),
    ]
    axes = zip(node.inputs, origins[along.axis], strict=True)
    return node.function, [(x, None if axis is None else along.on(axis)) for x, axis in axes]


@_rule("cholesky triangular_solve")
def _matrices(node: Node, along: RowAxis, size: int) -> RowStep:
    rank = len(node.shape)
    if along.axis < rank - 2:
        return node.function, _alike(node, along)
    if node.kind == "triangular_solve" and along.axis == rank - 2 + node.params["left_side"]:
        return node.function, [(node.inputs[0], None), (node.inputs[1], along)]
    return None


@_rule("conv_general_dilated")
def _convolution(node: Node, along: RowAxis, size: int) -> RowStep:
    numbers, (images, kernel) = node.params["dimension_numbers"], node.inputs
    if along.axis != numbers.out_spec[0] or node.params["batch_group_count"] > 1:
        return None
    return node.function, [(images, along.on(numbers.lhs_spec[0])), (kernel, None)]


@_rule("reduce_window_max reduce_window_min reduce_window_sum")
def _pooling(node: Node, along: RowAxis, size: int) -> RowStep:
    spans = [node.params[key] for key in ("window_dimensions", "window_strides", "base_dilation")]
    if any(span[along.axis] > 1 for span in spans) or any(node.params["padding"][along.axis]):
        return None
    return node.function, _alike(node, along)


@_rule("scatter scatter-add scatter-mul scatter_add scatter_mul")
def _scatter(node: Node, along: RowAxis, size: int) -> RowStep:
    """As in `x.at[:, 0].set(y)`, where every row is updated alike."""
    numbers, (operand, indices, updates) = node.params["dimension_numbers"], node.inputs
    window = _without(
        len(node.shape), *numbers.inserted_window_dims, *numbers.operand_batching_dims
    )
    if along.axis not in window:
        return None
    axis = numbers.update_window_dims[window.index(along.axis)]
    if updates.shape[axis] != node.shape[along.axis]:
        return None
    return node.function, [(operand, along), (indices, None), (updates, along.on(axis))]


@_rule("gather")
def _gather(node: Node, along: RowAxis, size: int) -> RowStep:
    numbers, (operand, indices) = node.params["dimension_numbers"], node.inputs
    if along.axis in numbers.offset_dims:  # x[:, index]
        dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
        axis = _without(len(operand.shape), *dropped)[numbers.offset_dims.index(along.axis)]
        if operand.shape[axis] != node.shape[along.axis]:
            return None
        narrow = node.function.with_params(slice_sizes=with_one(node.params["slice_sizes"], axis))
        return narrow, [(operand, along.on(axis)), (indices, None)]
    own = along.on(_without(len(node.shape), *numbers.offset_dims).index(along.axis))
    if own.axis in numbers.start_indices_batching_dims:  # take_along_axis
        axis = numbers.operand_batching_dims[numbers.start_indices_batching_dims.index(own.axis)]
        return node.function, [(operand, along.on(axis)), (indices, own)]
    for component, axis in enumerate(numbers.start_index_map):
        if operand.shape[axis] >= size and not indices.varies:
            return _gather_rows(node, own, component)
    return node.function, [(operand, None), (indices, own)]  # effects[group]


def _gather_rows(node: Node, own: RowAxis, component: int) -> RowStep:
    """The rule for an index that picks rows, as in `mean[observed]`."""
    operand, indices = node.inputs[0], value_of(node.inputs[1]).copy()
    axis = node.params["dimension_numbers"].start_index_map[component]
    picked = own.take(indices[..., component]).reshape(len(own.positions), -1)
    is_one_each = node.params["slice_sizes"][axis] == 1 and (picked == picked[:, :1]).all()
    if not is_one_each or picked.min() < 0 or picked.max() >= operand.shape[axis]:
        return None
    need = RowAxis.of(axis, picked[:, 0])
    indices[..., component] = 0
    return node.function, [(operand, need), (constant(indices), own)]
