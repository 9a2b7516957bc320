"""Formulas and tables, checked through the model that they give. Nothing here samples."""

import datetime
import pickle
import tracemalloc

import formulaic
import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from posed import model_of
from scipy import stats

from ergodica import ErgodicaError
from ergodica.regression.problem import pose

ROWS = 60
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "y": rng.normal(50, 10, ROWS),
        "n": rng.poisson(4, ROWS),
        "x": rng.uniform(1, 5, ROWS),
        "z": rng.normal(-3, 2, ROWS),
        "g": np.tile(["c", "a", "b"], ROWS // 3),
        "h": np.tile(["u", "v"], ROWS // 2),
        "month": np.tile([10, 2, 1, 12], ROWS // 4),
    }
)


def names(formula, table=TABLE, **options):
    return pose(formula, table, **options).regression.coordinate_names()


def at_random(problem, seed=1):
    """A point of the sampled space, and the same point as written."""
    rng = np.random.default_rng(seed)
    model = model_of(problem)
    p = {name: rng.uniform(0.2, 0.7, s.shape) for name, s in model.params.items()}
    report = model._report({name: value[None, None] for name, value in p.items()}).by_name()
    return jax.tree.map(np.float32, p), pd.Series({name: v[0, 0] for name, v in report.items()})


def log_likelihoods(problem, p):
    return np.asarray(
        jax.jit(jax.vmap(model_of(problem).log_likelihood, (None, 0)))(p, problem.data)
    )


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ 1", ["Intercept"]),
        ("y ~ g + x", ["Intercept", "g=b", "g=c", "x"]),
        ("y ~ C(month)", ["Intercept", "month=2", "month=10", "month=12"]),
        ("y ~ factor(h) + as.factor(n > 3)", ["Intercept", "h=v", "n > 3=1"]),
        ("y ~ 0 + g + h", ["g=a", "g=b", "g=c", "h=v"]),
        ("y~-1+x", ["x"]),
        ("log(y) ~ np.log(x) + I(z>0) + I(x^2)", ["Intercept", "log(x)", "I(z > 0)", "I(x ** 2)"]),
        ("y ~ x * h", ["Intercept", "x", "h=v", "x:h=v"]),
        ("y ~ g:h - 1", [f"g={g}:h={h}" for g in "abc" for h in "uv"]),
        ("y ~ poly(x, 2)", ["Intercept", "poly(x, 2)[1]", "poly(x, 2)[2]"]),
        ("log(y) ~ . - g - MONTH - n", ["Intercept", "x", "z", "h=v"]),
    ],
)
def test_names(formula, expected):
    assert names(formula) == [*expected, "sigma"]


def test_any_text_can_name_a_column():
    columns = ["a b", "a b c", "Solar.R", "class", "log", "CO(GT)", "it's|~"]
    table = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (9, 7)), columns=columns)
    formula = "`CO(GT)` ~ I(`a b` * `a b c`) + log(Solar.R) + I(class) + log(log) + `it's|~`"
    expected = ["I(a b * a b c)", "log(Solar.R)", "I(class)", "log(log)", "it's|~"]
    assert names(formula, table)[1:-1] == expected


def dense(formula):
    """formulaic's own matrix, with its columns under our names."""
    matrix = pd.DataFrame(formulaic.model_matrix(formula, TABLE))
    renamed = matrix.columns.str.replace(
        r"(?:C\()?\b(g|h|month)\)?\[(?:T\.)?(\w+)\]", r"\1=\2", regex=True
    )
    return matrix.set_axis(renamed, axis=1)


TERMS = ["x", "log(x)", "g", "C(month)", "x:z", "g:h", "z:g", "g * h", "poly(z, 2)", "scale(x):h"]


@given(st.sampled_from(["0", "1"]), st.lists(st.sampled_from(TERMS), min_size=1, max_size=4))
def test_the_sampled_model_is_the_model_as_written(intercept, terms):
    right = " + ".join([intercept, *terms])
    problem = pose(f"y ~ {right}", TABLE, prior_scale=30)
    (p, written), (other, other_written) = at_random(problem, 1), at_random(problem, 2)
    matrix = dense(right)
    assert sorted(matrix) == sorted(written.index[:-1])

    expected = stats.norm.logpdf(TABLE["y"], matrix @ written[matrix.columns], written["sigma"])
    ours = log_likelihoods(problem, p) - np.log(problem.regression.unit)
    np.testing.assert_allclose(ours, expected, rtol=1e-4)

    def log_prior(point):
        sigma = stats.halfnorm.logpdf(point["sigma"], scale=problem.regression.unit)
        return stats.norm.logpdf(point[:-1], scale=30).sum() + sigma

    ours = jax.jit(model_of(problem).log_prior)
    change = float(ours(p)) - float(ours(other))
    assert change == pytest.approx(
        log_prior(written) - log_prior(other_written), rel=1e-4, abs=1e-4
    )


def test_counts_are_modelled_on_the_scale_as_written():
    problem = pose("n ~ x + h", TABLE, "negbinomial")
    p, written = at_random(problem)
    mean, phi = np.exp(dense("x + h") @ written[:-1]), written["phi"]
    expected = stats.nbinom.logpmf(TABLE["n"], phi, phi / (phi + mean))
    np.testing.assert_allclose(log_likelihoods(problem, p), expected, rtol=1e-5)


def test_large_offsets_and_scales_cost_no_precision():
    moved = TABLE.assign(y=1e15 + 1e6 * TABLE["y"], x=1.7e9 + TABLE["x"])
    plain, shifted = pose("y ~ x", TABLE).data, pose("y ~ x", moved).data
    for name in ["x", "y"]:
        np.testing.assert_allclose(shifted[name], plain[name], atol=1e-6)


def test_factors_stay_codes():
    data = pose("y ~ x + g * h + C(month) + z:C(month) + (1|n)", TABLE).data
    shapes = {name: (array.shape[1:], array.dtype) for name, array in data.items()}
    assert shapes == {
        "x": ((1,), "float32"),
        "codes": ((4,), "int32"),
        "slope_codes": ((1,), "int32"),
        "slope_values": ((1,), "float32"),
        "group0.code": ((), "int32"),
        "y": ((), "float32"),
    }


@pytest.mark.parametrize("term", ["(1|g)", "(x|g)", "x:C(g)"])
def test_twenty_thousand_levels_take_memory_by_rows_plus_levels(term):
    rng = np.random.default_rng(0)
    table = {
        "y": rng.normal(size=60_000),
        "x": rng.normal(size=60_000),
        "g": np.arange(60_000) // 3,
    }
    tracemalloc.start()
    model = model_of(problem := pose(f"y ~ x + {term}", table))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * (60_000 + 20_000)
    leaves = sorted(np.prod(leaf.shape) for leaf in model.params.values())
    assert set(leaves) - {1, 2} <= {19_999, 20_000}
    program = jax.make_jaxpr(
        jax.grad(
            lambda p: (
                model.log_prior(p)
                + jax.vmap(model.log_likelihood, (None, 0))(p, problem.data).sum()
            )
        )
    )
    p = {name: np.ones(leaf.shape, np.float32) for name, leaf in model.params.items()}
    assert max(out.aval.size for step in program(p).eqns for out in step.outvars) <= 8 * 20_000


def reported(formula, table=TABLE, family="gaussian"):
    return list(at_random(pose(formula, table, family))[1].index)


def test_names_of_group_terms():
    assert reported("y ~ (1 + x|h) + (0 + z||h)") == [
        *("Intercept", "sigma", "sd(h)", "sd(x|h)", "cor(Intercept,x|h)", "sd(z|h)"),
        *("h[u]", "h[v]", "x|h[u]", "x|h[v]", "z|h[u]", "z|h[v]"),
    ]
    nested = names("y ~ 0 + (1|h/month)")
    assert nested == [
        *("sd(h)", "h[u]", "h[v]", "sd(h:month)"),
        *("h:month[u:1]", "h:month[u:10]", "h:month[v:2]", "h:month[v:12]", "sigma"),
    ]


def test_names_of_families_of_levels():
    assert reported("g ~ x", family="categorical") == [
        "Intercept[b]",
        "Intercept[c]",
        "x[b]",
        "x[c]",
    ]
    assert reported("month ~ 0 + h", family="ordinal") == [
        *("h=v", "cutpoint[1|2]", "cutpoint[2|10]", "cutpoint[10|12]")
    ]


def test_a_dot_leaves_out_columns_with_another_role():
    table = TABLE[["y", "x", "z", "n", "h", "month"]]
    assert names("y | weights(x) ~ . + offset(z) + (1|h)", table)[:4] == [
        "Intercept",
        "n",
        "month",
        "sd(h)",
    ]


def test_every_spelling_of_trials_and_weights_gives_the_same_data():
    table = TABLE.assign(rest=20 - TABLE["n"], m=20)
    lefts = [
        "n | trials(m)",
        "n|trials(20)",
        "p(n, m)",
        "prop(n, 20)",
        "proportion(n, m)",
        "cbind(n, rest)",
        "cbind(n, m - n)",
    ]
    found = [pose(f"{left} ~ z", table, "binomial", weights="x").data for left in lefts]
    found += [pose("n | weights(x) + trials(m) ~ z", table, "binomial").data]
    for data in found:
        for name, expected in {"y": table["n"], "trials": 20, "weight": table["x"]}.items():
            np.testing.assert_allclose(data[name], expected, rtol=1e-6)
    assert set(pose("I(n > 3) ~ z", table, "binomial").data["trials"]) == {1}


def test_the_order_of_an_ordinal_response():
    order, column = ["low", "mid", "high", "unused"], ["mid", "high", "low", "mid"]
    for left, values in [
        ("y", pd.Categorical(column, order, ordered=True)),
        ("y", pl.Series(column, dtype=pl.Enum(order))),
        (f"C(y, levels={order})", column),
        ("y", ["2", "10", "-1", "2"]),
    ]:
        assert list(pose(f"{left} ~ 1", {"y": values}, "ordinal").data["y"]) == [1, 2, 0, 1]
    with pytest.warns(UserWarning, match=r"high < low < mid.*C\(y, levels="):
        pose("y ~ 1", {"y": column}, "ordinal")


def test_levels_choose_a_factors_baseline():
    assert names('y ~ C(g, levels=c("c", "b", "a"))') == ["Intercept", "g=b", "g=a", "sigma"]


@pytest.mark.parametrize(
    ("left", "column", "event"),
    [
        ("y", ["died", "alive"], "died"),
        ("y", [2, 1], "2"),
        ("y", ["yes", "zero"], "yes"),
        ("y", ["at once", "no"], "at once"),
        ("C(y, levels=['died', 'alive'])", ["alive", "died"], "alive"),
    ],
)
def test_any_two_labels_are_a_binary_response(left, column, event):
    problem = pose(f"{left} ~ 1", {"y": column}, "bernoulli")
    assert (list(problem.data["y"]), problem.event) == ([1, 0], f"y = {event}")


def test_default_priors_follow_the_scale_of_the_data():
    table = {"y": [10, 30, 10, 30], "x": [0, 0, 8, 8], "g": list("abba")}
    assert pose("y ~ x + g", table).priors == {
        "Intercept": "Normal(20, 25), with numeric terms at their means",
        "x": "Normal(0, 6.25)",
        "g=*": "Normal(0, 25)",
        "sigma": "HalfNormal(10)",
    }


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_rows_missing_a_used_value_are_dropped_with_their_levels(frame):
    table = {"y": [20, None, 3, 16, 1], "g": ["b", "a", "c", None, "b"], "unused": [None] * 5}
    problem = pose("I(y > 15) ~ g", frame(table), "bernoulli")
    assert (problem.rows, problem.dropped, list(problem.data["y"])) == (3, 2, [1, 0, 0])
    assert problem.regression.coordinate_names() == ["Intercept", "g=c"]


def test_column_types_of_frames():
    days = [datetime.date(2024, 1, day) for day in (2, 1, 2, 1)]
    table = {
        "y": [1, 2, 4, 3],
        "flag": [True, False, None, True],
        "day": days,
        "k": [2, 1, None, 2],
    }
    expected = ["Intercept", "flag=True", "day=2024-01-02", "k=2", "sigma"]
    assert names("y ~ flag + day + C(k)", pl.DataFrame(table)) == expected
    assert names("y ~ flag + day + C(k)", pd.DataFrame(table).convert_dtypes()) == expected
    unsorted = pd.Categorical(list("cbcb"), categories=list("cba"))
    with pytest.warns(UserWarning, match="declared"):
        assert names("y ~ g", {"y": table["y"], "g": unsorted}) == ["Intercept", "g=c", "sigma"]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(x > 1 & x <= 3)", [0, 1, 1, 0]),
        ("I(1 < x < 4)", [0, 1, 1, 0]),
        ("I(!(x == 2) | g == 'a&b')", [1, 1, 1, 1]),
        ('I(g != "c")', [1, 1, 0, 0]),
        ("I(flag == TRUE)", [1, 0, 1, 0]),
        ("I(-x^2 % 3 > 1)", [1, 1, 0, 1]),
    ],
)
@pytest.mark.filterwarnings("ignore:The response")
def test_comparisons(term, expected):
    table = {"x": [1, 2, 3, 4], "g": ["a", "a&b", "c", "c"], "flag": ["true", "FALSE"] * 2}
    assert list(pose(f"{term} ~ 1", table, "bernoulli").data["y"]) == expected


@pytest.mark.parametrize("label", ["(0, 5]", "a)", "[", "{x", "a`b", "o'x", "c:\\"])
def test_a_quoted_label_may_hold_any_bracket(label):
    table = {"it's": [label, "other"] * 2, "x": [1, 2, 4, 3]}
    problem = pose(f"""I(`it's` == "{label}") ~ log(x)""", table, "bernoulli")
    assert list(problem.data["y"]) == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("no", "yes"), [(0, 1), (False, True), ("no", "yes"), ("No", "YES"), ("FALSE", "true")]
)
def test_the_event_is_yes_in_either_order(no, yes):
    for column, expected in [([no, yes, yes], [0, 1, 1]), ([yes, no, no], [1, 0, 0])]:
        problem = pose("y ~ 1", {"y": column}, "bernoulli")
        assert (list(problem.data["y"]), problem.event) == (expected, f"y = {yes}")


def test_a_constant_column_is_kept_with_a_warning():
    with pytest.warns(UserWarning, match="`x` is the same in every row"):
        problem = pose("y ~ x", TABLE.assign(x=2013))
    assert not problem.data["x"].any()


def test_mixed_labels_are_allowed_inside_c():
    table = {"y": [1, 2, 3, 4], "rooms": [10, "many", 2, 10]}
    assert names("y ~ C(rooms)", table) == ["Intercept", "rooms=10", "rooms=many", "sigma"]


def test_the_model_pickles_without_its_rows():
    model = model_of(pose("y ~ x + g", pd.concat([TABLE] * 1000)))
    assert len(saved := pickle.dumps(model)) < 10_000
    assert pickle.loads(saved)._coordinate_names() == model._coordinate_names()


FAULTY = TABLE.assign(
    id=[f"case{i}" for i in range(ROWS)],
    typo=[*map(str, range(7)), "l2", *map(str, range(8, ROWS))],
    weight=np.tile(["1.5 kg", "2 kg"], ROWS // 2),
    void=np.nan,
    huge=[np.inf, *range(1, ROWS)],
    sigma=TABLE["x"],
    same=1,
)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ mnoth", "gaussian", "no column `mnoth`. Did you mean `month`"),
        ("y ~ log(zz)", "gaussian", "no column `zz`"),
        ("y ~ x", "poison", "no family 'poison'. Did you mean poisson"),
        ("y ~ x", "poisson", r"response `y` is 51.257\d* in row 0, but this family needs counts"),
        ("I(-n) ~ x", "negbinomial", "needs counts"),
        ("month ~ x", "bernoulli", r"`month` is 10 in row 0.*I\(month >= 10\)"),
        ("g ~ x", "bernoulli", r"`g` is 'c' in row 0.*I\(g == 'c'\)"),
        ("g ~ x", "student", "`g` is the label 'c'"),
        ("same ~ x", "gaussian", "`same` is 1 in every row"),
        ("y ~ log(month - 1)", "gaussian", "not finite in row 2, where `month` is 1, nor in 14"),
        ("I(sqrt(z) > 1) ~ x", "bernoulli", r"`sqrt\(z\)` is not finite"),
        ("y ~ huge", "gaussian", "`huge` is not finite in row 0"),
        ("y ~ id", "gaussian", "`id` has 60 different values in 60 rows.*ID.*write .1\\|id."),
        ("y ~ typo", "gaussian", "`typo` is mostly numbers, but holds 'l2' in row 7"),
        ("y ~ weight", "gaussian", "`weight` holds numbers with a unit"),
        ("y ~ log(g)", "gaussian", "`g` is used as a number"),
        ("y ~ I(g == 'A')", "gaussian", "`g` never equals 'A'"),
        ("y ~ void", "gaussian", "`void` is missing in 60 of 60"),
        ("y ~ sigma", "gaussian", "Two parameters would be called `sigma`"),
        ("y ~ x + 1|g", "gaussian", "not in a group term"),
        ("y ~ x:(1|g)", "gaussian", "not in a group term"),
        ("y ~ (1|g|h)", "gaussian", "not in a group term"),
        ("y ~ (1|1)", "gaussian", "not in a group term"),
        ("y ~ (0|g)", "gaussian", "Nothing varies by `g`"),
        ("y ~ (1|g) + (x|g)", "gaussian", r"Two parameters would be called `sd\(g\)`"),
        ("y ~ (poly(x, 20)|g)", "gaussian", "21 effects vary by `g`"),
        ("n ~ z:offset(x)", "poisson", "`offset.x.` is out of place"),
        ("n ~ offset(x, z)", "poisson", "needs one column"),
        ("g ~ offset(x)", "categorical", "takes no offset"),
        (
            "y | weights(z) ~ x",
            "gaussian",
            "weight `z` is -4.* in row 0, but it cannot be negative",
        ),
        ("y | weights(0) ~ x", "gaussian", "nothing to fit"),
        ("y | sd(x) ~ x", "gaussian", r"`sd\(x\)` after the response"),
        ("n | trials(3) ~ x", "binomial", "cannot be more than the trials"),
        ("n | trials(x + 20) ~ z", "binomial", "number of trials .* must be a count"),
        ("n | trials(20) ~ x", "poisson", "Trials need the family binomial"),
        ("p(n, 20) | trials(20) ~ x", "binomial", "may each stand once"),
        ("n ~ x", "binomial", r"written `n \| trials\(n\)`"),
        ("z ~ x", "gamma", "needs numbers above 0"),
        ("same ~ x", "categorical", "needs 2 to 100 levels"),
        ("typo ~ x", "ordinal", "mostly numbers"),
        ("C(g, levels=['a', 'b']) ~ x", "ordinal", "does not list 'c', which is in row 0"),
        ("y ~ C(g, 'a')", "gaussian", "as in levels="),
        ("y ~ bs(x, df=10000)", "gaussian", "at most 500 columns"),
        ("y ~ " + " * ".join(f"I(x + {i})" for i in range(40)), "gaussian", "than 5,000 terms"),
        ("y ~ " + ":".join(f"C(n > {i})" for i in range(9)), "gaussian", "more than 8 variables"),
        pytest.param("y ~ x" + " + x" * 30_000, "gaussian", "limit is 100,000", id="long formula"),
        ("y ~ poly(month, 4)", "gaussian", "degree must be below 4"),
        ("y ~ C(g, Treatment('b'))", "gaussian", "as in levels="),
        ("y ~ poly(x, q=2)", "gaussian", "Change the options of `poly"),
        ("y ~ 2:x", "gaussian", "multiplies a term by a number"),
        ("y ~ x * y", "gaussian", "both sides"),
        ("y ~ 1 / x", "gaussian", "or divides by one"),
        ("y ~ log(x, 2, 3)", "gaussian", r"as in log\(x, base\)"),
        ("y ~ exp(x, z)", "gaussian", r"as in exp\(x\)"),
        ("y ~ I(g %in% h)", "gaussian", "what follows %in% must be plain"),
        ("y ~ I(g %in% c('A', 'B'))", "gaussian", "`g` never equals 'A', 'B'"),
        ("y ~ ifelse(z < -3, log(z), 0)", "gaussian", r"`log\(z\)` is not finite in row 0"),
        ("y ~ cut(month, c(1, 5, 12))", "gaussian", "no bin for 1, which is in row 2"),
        ("y ~ cut(x, 3, labels=c('a'))", "gaussian", "3 bins, and 1 labels"),
        ("y ~ cut(x, 1e9)", "gaussian", "from 2 to 10,000"),
        ("y ~ relevel(g, 'd')", "gaussian", "among 'a', 'b', 'c'"),
        ("y ~ ns(pmax(x, 4.5), 3)", "gaussian", r"or use cr\(\)"),
        ("y ~ . - idd", "gaussian", "no column `idd`. Did you mean `id`"),
        ("y ~ x^2", "gaussian", r"Write that as `I\(x\^2\)`"),
        (f"y ~ ({' + '.join(f'x{i}' for i in range(40))})^20", "gaussian", "than 5,000 terms"),
        pytest.param(f"y ~ I({'x + ' * 400}x)", "gaussian", "too long", id="long term"),
        ("y ~ 0", "gaussian", "no terms"),
        ("y > 15 ~ x", "bernoulli", "one response before"),
        ("~ x", "gaussian", "one response before"),
        ("y = x", "gaussian", "needs one `~`"),
        ("", "gaussian", "needs one `~`"),
        *[
            (f"y ~ {right}", "gaussian", "Cannot read")
            for right in ["x z", "x +", "log(x", "x > 1"]
        ],
    ],
)
def test_refusals_name_the_cause(formula, family, message):
    with pytest.raises(ErgodicaError, match=message):
        pose(formula, FAULTY, family)


@pytest.mark.parametrize(
    "table",
    [
        {"y": [1, 2, 3, None, None], "x": [1.5, "?!", "?!", 2.5, 3.5]},
        {"y": [1, 2, None], "x": ["1", "2", "?!"]},
    ],
)
def test_dropping_rows_does_not_make_a_factor_of_numbers(table):
    with pytest.raises(ErgodicaError, match=r"`x` is mostly numbers, but holds '\?!'"):
        pose("y ~ x", table)


def test_decimals_held_as_text_get_a_warning():
    with pytest.warns(UserWarning, match="numbers as text, such as '1,5' in row 0"):
        assert "x=2,5" in names("y ~ x", {"y": [1, 2, 4], "x": ["1,5", "2,5", "1,5"]})


def test_an_array_beside_a_series_is_paired_with_it_by_position():
    some = TABLE.sort_values("y")[::2]
    mixed = pose("y ~ x + g", {"y": some["y"], "x": some["x"].to_numpy(), "g": list(some["g"])})
    np.testing.assert_equal(mixed.data, pose("y ~ x + g", some).data)


def test_unusable_tables_and_options_are_refused():
    wide = {"y": np.arange(9e4), "a": np.arange(90_000) % 300, "b": np.arange(90_000) // 300}
    for arguments, message in [
        (("y ~ x", TABLE[:0]), "no rows"),
        (("y ~ x", [1, 2]), "pandas or Polars"),
        (("y ~ x", {"y": [1, 2], "x": [1]}), "one length"),
        (("y ~ x", {"y": [1, 2], "x": 1}), "`x` is a single value. Put it in a list"),
        (("y ~ x", {"y": [1, 2], "x": np.eye(2)}), r"`x` has shape \(2, 2\)"),
        (("y ~ 1", {"y": [0, 0.25, 1]}, "binomial"), r"proportion 0.25 .*`k \| trials\(n\)`"),
        (("y ~ x", {"y": [1, 2], "x": [[1], [1, 2]]}), "neither numbers nor labels"),
        (("y ~ x", {"y": pd.Series([1, 2], [0, 0]), "x": pd.Series([1, 2])}), "indexes differ"),
        (("y ~ `an id`", TABLE.assign(**{"an id": FAULTY["id"]})), r"write \(1\|`an id`\)"),
        (("y ~ x", TABLE, "gaussian", 0), "prior scale"),
        (("y ~ x", TABLE, "gaussian", np.nan), "prior scale"),
        (("y ~ C(a) * C(b)", wide), "90,000 coefficients.*`a:b`"),
        (("y ~ (poly(a, 12) | a:b) + (0 + poly(b, 12) | a:b)", wide), "2,250,000 effects.*90,000"),
    ]:
        with pytest.raises(ErgodicaError, match=message):
            pose(*arguments)


@pytest.mark.parametrize(
    "code",
    [
        "open({path!r}, 'w')",
        "I(__import__('pathlib').Path({path!r}).touch())",
        "scale(x, center=open({path!r}, 'w'))",
        "np.save({path!r}, x)",
        "I(x.to_csv({path!r}))",
        "{{[open({path!r}, 'w') for i in x]}}",
    ],
)
def test_formulas_run_no_python(tmp_path, code):
    term = code.format(path=str(tmp_path / "written"))
    for formula in [f"y ~ {term}", f"{term} ~ x"]:
        with pytest.raises(ErgodicaError):
            pose(formula, TABLE)
    assert not list(tmp_path.iterdir())
