"""Formulas after semicolons: how they are read, and what is refused."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ergodica import ErgodicaError, regression
from ergodica.formula.parsing import Formula
from ergodica.formula.semicolons import split_formulas
from ergodica.regression.problem import pose

ROWS = np.arange(24)
TABLE = {"y": ROWS % 7 + 1, "x": np.sin(ROWS), "z": np.cos(ROWS), "g": list("abc") * 8}
GAPS = st.sampled_from(["", " ", "\n    ", "\t"])


@given(
    label=st.text(";,~()[]+ a'", max_size=6),
    name=st.text(";,~()+ a\"'", min_size=1, max_size=6),
    gap=GAPS,
    end=st.sampled_from(["", ";", " ; "]),
)
def test_only_a_semicolon_outside_quotes_ends_a_formula(label, name, gap, end):
    mean, phi = f'y ~ I(g == "{label}")', f"`{name}` + poly(x, 2)"
    first, others = split_formulas(f"{mean}{gap};{gap}phi{gap}~{phi};zi ~1{end}")
    assert (first, others) == (mean, {"phi": phi, "zi": "1"})


def test_every_formula_adds_its_columns_and_a_dot_stands_for_the_rest():
    formula = Formula.parse("y ~ x; sigma ~ . - x + (1|g)", list(TABLE))
    assert formula.predictor_columns == ["x", "z", "g"] and formula.takes_rest
    assert [v.text for v in formula.others["sigma"].fixed.variables.values()] == ["z"]


def test_the_order_of_the_formulas_does_not_matter():
    table, family = TABLE | {"y": ROWS % 4}, "zero_inflated_negbinomial"
    one, other = (
        pose(f"y ~ 1; {x}", table, family) for x in ("zi ~ x; phi ~ z", "phi ~ z; zi ~ x")
    )
    assert [own.parameter for own in one.regression.predictors] == ["", "phi", "zi"]
    assert list(one.priors.items()) == list(other.priors.items())


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ x; sigma ~ z", "poisson", "no parameter `sigma` to give a formula. It has only its"),
        ("y ~ x; shape ~ z", "negbinomial", "Write `phi ~` in its place"),
        ("y ~ x; zi ~ z", "poisson", "choose the family zero_inflated_poisson."),
        ("y ~ x; zi ~ z", "hurdle_poisson", "Write `hu ~` in its place"),
        ("y ~ x; nu ~ z", "student", "set df"),
        ("y ~ x; mu ~ z", "gaussian", "for the mean is the first"),
        ("y ~ x; z ~ x", "gaussian", "a second response"),
        ("sigma ~ z; y ~ x", "gaussian", "The response's formula comes first"),
        ("y ~ x; sigma ~ z; sigma ~ g", "gaussian", "`sigma` has two formulas"),
        ("y ~ x; sigma ~ y", "gaussian", "`y` is on both sides"),
        ("y ~ x; sigma ~ zz", "gaussian", "no column `zz`"),
        ("y ~ x; sigma ~", "gaussian", "Cannot read"),
        ("y ~ x; ~ z", "gaussian", "Give each parameter its own formula"),
        ("y ~ x; phi + zi ~ z", "zero_inflated_negbinomial", "Give each parameter its own"),
        ("y ~ x; sigma = 2", "gaussian", "write `sigma ~ 0 + offset(log(2))`"),
        ("y ~ x sigma ~ z", "gaussian", "follows a `;`"),
        ("y ~ x, sigma ~ z", "gaussian", "Write `y ~ x; sigma ~ z`"),
        ("bf(y ~ poly(x, 2), sigma ~ (1|g))", "gaussian", "`y ~ poly(x, 2); sigma ~ (1|g)`"),
        ("brms::bf(y ~ x) + lf(sigma ~ z)", "gaussian", "Write `y ~ x; sigma ~ z`"),
        ("y ~ x, ziformula = ~z", "zero_inflated_poisson", "Write `y ~ x; zi ~z`"),
        ("bf(y ~ a * x, a ~ 1, nl = TRUE)", "gaussian", "no non-linear formulas"),
        ("y ~ (1|p|g); sigma ~ (1|p|g)", "gaussian", "Write (1|g) in each"),
        ("y ~ x + strata(g)", "weibull", "write `t ~ g; shape ~ g`"),
        ("y ~ 0 + Intercept + x", "gaussian", "leave out `0 + Intercept`"),
        ("y ~ sigma_x; sigma ~ x", "gaussian", "Two parameters would be called `sigma_x`"),
    ],
)
def test_refusals_say_what_to_write(formula, family, message):
    with pytest.raises(ErgodicaError, match=re.escape(message)):
        pose(formula, TABLE | {"sigma_x": TABLE["z"]}, family)


def test_glmmtmbs_arguments_lead_to_the_semicolon():
    with pytest.raises(ErgodicaError, match='as in "y ~ x; zi ~ z"'):
        regression("y ~ x", TABLE, "zero_inflated_poisson", ziformula="~z")
