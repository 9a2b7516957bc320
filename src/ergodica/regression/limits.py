"""Models too large to fit are refused before anything of their size is built."""

import warnings

from ergodica.errors import ModelError
from ergodica.files.blocks import first
from ergodica.formula.expressions import as_typed
from ergodica.formula.factors import Factor
from ergodica.formula.smooths import Smooth
from ergodica.formula.terms import Group, Part, Term

MAX_COLUMNS = 4_999
MAX_COEFFICIENTS = 50_000
MAX_GROUP_EFFECTS = 2_000_000
MAX_EFFECTS_A_LEVEL = 20
MAX_SMOOTH_COEFFICIENTS = 2_000


def check_size(terms: list[Term], groups: list[Group], outputs: int) -> None:
    """Refuse terms that are too large, and warn of constant ones.

    `outputs` is the number of linear predictors that the mean has.
    """
    every = [*terms, *(term for group in groups for term in group.terms)]
    for part in {part.name: part for term in every for part in term.parts}.values():
        _check_variable(part, every[0].rows)
    if not (any(term.size for term in terms) or groups):
        raise ModelError("The formula has no terms. For an intercept alone, write `y ~ 1`.")
    if terms:
        _check_fixed(terms, outputs)
    if groups:
        _check_groups(groups, outputs)


def check_smooths(smooths: list[Smooth], outputs: int) -> None:
    if (size := outputs * sum(smooth.size for smooth in smooths)) > MAX_SMOOTH_COEFFICIENTS:
        largest = max(smooths, key=lambda smooth: smooth.size)
        raise ModelError(
            f"The smooths have {size:,} coefficients; the limit is {MAX_SMOOTH_COEFFICIENTS:,}. "
            f"The largest is `{largest.name}`, with {largest.size:,}: lower its k. For a factor g "
            "of many levels, write s(x) + (1 + x|g) in place of s(x, by=g)."
        )


def _check_variable(part: Part, rows: int) -> None:
    name, value = part.name, part.value
    if isinstance(value, Factor):
        levels = len(value.levels)
        if levels > MAX_COEFFICIENTS or levels > max(30, 0.9 * rows):
            raise ModelError(
                f"`{name}` has {levels:,} different values in {rows:,} rows, such as "
                f"{value.levels[0]!r}, and a factor gets a coefficient for each. If it is an ID, "
                f"leave it out, or write (1|{as_typed(name)}) for effects that share one "
                "distribution. Otherwise group its values, or give it as numbers."
            )
    numbers = value.codes if isinstance(value, Factor) else value
    if first(lambda x: (x != numbers[:1]).reshape(len(x), -1).any(axis=1), numbers) is None:
        message = f"`{name}` is the same in every row used, so the data say nothing of its effect."
        warnings.warn(message, stacklevel=1)


def _check_fixed(terms: list[Term], outputs: int) -> None:
    largest = max(terms, key=lambda term: term.size)
    advice = f"The largest term is `{largest.name}`, with {largest.size:,}: drop or simplify it."
    if (size := outputs * sum(term.size for term in terms)) > MAX_COEFFICIENTS:
        raise ModelError(
            f"The formula has {size:,} coefficients; the limit is {MAX_COEFFICIENTS:,}. {advice}"
        )
    width = sum(term.width for term in terms if term.is_numeric)
    if outputs * width > MAX_COLUMNS:
        raise ModelError(
            f"The formula has {outputs * width:,} slopes on numeric columns; the limit is "
            f"{MAX_COLUMNS:,}. Drop some."
        )


def _check_groups(groups: list[Group], outputs: int) -> None:
    sizes = []
    for group in groups:
        count = sum(term.size for term in group.terms)
        if not count:
            raise ModelError(f"Nothing varies by `{group.name}`. Write (1|{group.name}).")
        if count > MAX_EFFECTS_A_LEVEL:
            raise ModelError(
                f"{count:,} effects vary by `{group.name}` in one term; the limit is "
                f"{MAX_EFFECTS_A_LEVEL}. For a factor h of many levels, write (1|{group.name}:h)."
            )
        if len(group.factor.levels) == 1:
            message = f"`{group.name}` has one level, so the data say nothing of its sd."
            warnings.warn(message, stacklevel=1)
        sizes.append(outputs * count * len(group.factor.levels))
    if sum(sizes) > MAX_GROUP_EFFECTS:
        largest = groups[sizes.index(max(sizes))]
        raise ModelError(
            f"The group terms have {sum(sizes):,} effects; the limit is {MAX_GROUP_EFFECTS:,}. "
            f"`{largest.name}` has {len(largest.factor.levels):,} levels: leave it out, merge "
            "levels, or fit a sample of them."
        )
