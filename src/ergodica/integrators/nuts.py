"""The No-U-Turn path (Hoffman and Gelman 2014), with multinomial draws (Betancourt 2017).

A path doubles until it turns back on itself. It is only ever extended forwards: to go the other
way, it is reversed first. No points are stored, so memory grows with the depth and not the length.
"""

from typing import NamedTuple

from ergodica.backend.arrays import select
from ergodica.backend.lazy import Array, jax, jnp
from ergodica.integrators.leapfrog import Leapfrog, PhasePoint
from ergodica.integrators.metropolis import acceptance, is_divergent
from ergodica.recipe.kinetic import Kinetic


class Span(NamedTuple):
    """What the U-turn test needs of a run of points: the first and last momenta, and their sum."""

    first: Array
    last: Array
    total: Array


class Tally(NamedTuple):
    """A run of points, summarised: one drawn in proportion to exp(−energy), and totals over all."""

    draw: PhasePoint
    log_weight: Array
    acceptance: Array
    steps: Array
    diverging: Array
    turning: Array

    @classmethod
    def at(cls, start: PhasePoint) -> "Tally":
        """The tally of the start alone. Weights are relative to the start's."""
        zero, no = jnp.zeros_like(start.energy), jnp.zeros((), bool)
        return cls(start, zero, zero, jnp.zeros((), jnp.int32), no, no)

    @property
    def stopped(self) -> Array:
        return self.diverging | self.turning

    def merged(self, later: "Tally", taken: Array) -> "Tally":
        """Both runs, with the draw of `later` if it is `taken`."""
        return Tally(
            select(taken, later.draw, self.draw),
            jnp.logaddexp(self.log_weight, later.log_weight),
            self.acceptance + later.acceptance,
            self.steps + later.steps,
            self.diverging | later.diverging,
            self.turning | later.turning,
        )


class Path(NamedTuple):
    tail: PhasePoint
    head: PhasePoint
    total_momentum: Array
    tally: Tally
    depth: Array

    def reversed(self) -> "Path":
        tail, head = self.head.reversed(), self.tail.reversed()
        return self._replace(tail=tail, head=head, total_momentum=-self.total_momentum)


def no_u_turn_path(
    key: Array, leapfrog: Leapfrog, start: PhasePoint, max_depth: int
) -> tuple[PhasePoint, dict[str, Array]]:
    """A point drawn from a path through `start` of fewer than 2^max_depth steps."""
    key, doubling_key = jax.random.split(key)
    sides, uniforms = jax.random.uniform(doubling_key, (2, max_depth), start.energy.dtype)

    def continues(path: Path) -> Array:
        return (path.depth < max_depth) & ~path.tally.stopped

    def double(path: Path) -> Path:
        path = select(sides[path.depth] < 0.5, path.reversed(), path)
        head, added, later = _subtree(key, leapfrog, start, path, max_depth)
        earlier = Span(path.tail.momentum, path.head.momentum, path.total_momentum)
        span, turning = _join(leapfrog.kinetic, earlier, added)
        # Odds in place of a share: this favours the new half, and so a draw far from the start.
        odds = jnp.exp(later.log_weight - path.tally.log_weight)
        taken = ~later.stopped & (uniforms[path.depth] < odds)
        tally = path.tally.merged(later._replace(turning=later.turning | turning), taken)
        return Path(path.tail, head, span.total, tally, path.depth + 1)

    path = Path(start, start, start.momentum, Tally.at(start), jnp.zeros((), jnp.int32))
    *_, tally, depth = jax.lax.while_loop(continues, double, path)
    return tally.draw, {
        "acceptance_rate": tally.acceptance / tally.steps.astype(tally.acceptance.dtype),
        "diverging": tally.diverging,
        "passes": tally.steps + 1,
        "tree_depth": depth,
    }


def _subtree(
    key: Array, leapfrog: Leapfrog, start: PhasePoint, path: Path, max_depth: int
) -> tuple[PhasePoint, Span, Tally]:
    """The next doubling of `path`, which stops early at a divergence or a U-turn."""

    def continues(carry: tuple[PhasePoint, Span, Tally]) -> Array:
        *_, tally = carry
        return (tally.steps < 1 << path.depth) & ~tally.stopped

    def extend(carry: tuple[PhasePoint, Span, Tally]) -> tuple[PhasePoint, Span, Tally]:
        head, stack, tally = carry
        head = leapfrog.step(head)
        stack, turning = _push(leapfrog.kinetic, stack, tally.steps, head.momentum)
        error = head.energy - start.energy
        leaf = Tally(head, -error, acceptance(error), jnp.int32(1), is_divergent(error), turning)
        share = jax.nn.sigmoid(leaf.log_weight - tally.log_weight)
        leaf_key = jax.random.fold_in(key, path.tally.steps + tally.steps)
        taken = jax.random.uniform(leaf_key, dtype=share.dtype) < share
        return head, stack, tally.merged(leaf, taken)

    blank = jnp.zeros((max_depth, *start.momentum.shape), start.momentum.dtype)
    empty = Tally.at(start)._replace(log_weight=jnp.full_like(start.energy, -jnp.inf))
    carry = (path.head, Span(blank, blank, blank), empty)
    head, stack, tally = jax.lax.while_loop(continues, extend, carry)
    return head, _level(stack, path.depth), tally


def _push(kinetic: Kinetic, stack: Span, count: Array, momentum: Array) -> tuple[Span, Array]:
    """Add a point after `count` others, as in a binary counter, and say if a merged run turned.

    Where bit k of `count` is set, level k of the stack holds a run of 2^k points. Each carry joins
    two runs of equal length.
    """

    def carries(carry: tuple[Array, Span, Array]) -> Array:
        return (count >> carry[0]) & 1 == 1

    def join(carry: tuple[Array, Span, Array]) -> tuple[Array, Span, Array]:
        level, span, turned = carry
        span, turning = _join(kinetic, _level(stack, level), span)
        return level + 1, span, turned | turning

    leaf = (jnp.zeros_like(count), Span(momentum, momentum, momentum), jnp.zeros((), bool))
    level, span, turned = jax.lax.while_loop(carries, join, leaf)
    return jax.tree.map(lambda levels, new: levels.at[level].set(new), stack, span), turned


def _level(stack: Span, level: Array) -> Span:
    return jax.tree.map(lambda levels: levels[level], stack)


def _join(kinetic: Kinetic, earlier: Span, later: Span) -> tuple[Span, Array]:
    """Two adjacent runs as one, and whether it turns.

    Each run is also tested with the other's nearest point. Without that, a path of about one whole
    period looks straight, and goes on doubling.
    """
    whole = Span(earlier.first, later.last, earlier.total + later.total)
    early = Span(earlier.first, later.first, earlier.total + later.first)
    late = Span(earlier.last, later.last, earlier.last + later.total)
    return whole, _turns(kinetic, whole) | _turns(kinetic, early) | _turns(kinetic, late)


def _turns(kinetic: Kinetic, span: Span) -> Array:
    first, last = (jnp.sum(span.total * kinetic.velocity(end)) for end in (span.first, span.last))
    return (first <= 0) | (last <= 0)
