import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made import fit_of, scalars

import ergodica as eg
from ergodica.regression.result import RegressionFit

NAMES = ["x", "arm=low", "arm=low dose", "sd(g)", "g[a]", "log(x)", "x:arm=low", "in"]
DRAWS = scalars(NAMES, (2, 200))
FIT = fit_of(DRAWS, RegressionFit, rows=1, dropped=0, priors={}, event=None)
X, LOW, DOSE, SD, A, LOG, BOTH, IN = DRAWS.values()


@pytest.mark.parametrize(
    ("text", "quantity", "holds"),
    [
        ("`arm=low dose` > 2 * `arm=low`", DOSE - 2 * LOW, DOSE > 2 * LOW),
        ("arm=low dose<arm=low+1", DOSE - LOW - 1, DOSE < LOW + 1),
        ("sd(g)^2 >= g[a] * log(x)", SD**2 - A * LOG, SD**2 >= A * LOG),
        ("exp(x) + x:arm=low <= 1e1", np.exp(X) + BOTH - 10, np.exp(X) + BOTH <= 10),
        ("abs(x) < 0.5", abs(X) - 0.5, abs(X) < 0.5),
        ("arm=low = in", LOW - IN, np.nan),
        ("x / sd(g)", X / SD, np.nan),
        ("x > 0 & arm=low > 1", np.nan * X, (X > 0) & (LOW > 1)),
        ("-1 < x < 1", np.nan * X, abs(X) < 1),
    ],
)
def test_a_statement_is_evaluated_at_each_draw(text, quantity, holds):
    found = FIT.hypothesis(text, level=0.5)
    assert list(found) == ["mean", "sd", "lower", "upper", "probability"]
    wanted = [quantity.mean(), quantity.std(ddof=1), *np.quantile(quantity, [0.25, 0.75])]
    np.testing.assert_allclose(found.loc[text], [*wanted, np.mean(holds)])


def test_several_statements_get_a_row_each():
    assert FIT.hypothesis(["x > 0", "x <= 0"])["probability"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arm > 0", "Did you mean `arm=low`"),
        ("`g[b]` > 0", r"no parameter `g\[b\]`"),
        ("b_armlow > 0", "Did you mean `arm=low`"),
        ("sd_g__Intercept > 0", r"Did you mean `sd\(g\)`"),
        ("X > 0", "no parameter `X`"),
        ("mean(x) > 0", "Cannot read"),
        ("x > 'a'", "Cannot read"),
        ("1 > 0", "Cannot read"),
        ("x >", "Cannot read"),
        ("sqrt(x) > 0", "not a finite number at every draw"),
        ("x > 9**9**9", "not a finite number"),
        ("x + " * 3000 + "x > 0", "at most 10,000 characters"),
        (3, "is a string"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(eg.SettingError, match=message):
        FIT.hypothesis(text)


def test_no_python_is_run(tmp_path):
    for text in [
        f"open({str(tmp_path / 'written')!r}, 'w') > x",
        "x.__class__ > 0",
        "(lambda: x)()",
    ]:
        with pytest.raises(eg.SettingError):
            FIT.hypothesis(text)
    assert not list(tmp_path.iterdir())


@given(st.lists(st.sampled_from([*NAMES, *"`()[]<>=&|!+-*/^ ,.1'", "exp"]), max_size=7))
def test_any_text_gets_an_answer_or_a_refusal(words):
    try:
        assert len(FIT.hypothesis("".join(words))) == 1
    except eg.SettingError as error:
        assert "hypothesis" in str(error) or "parameter" in str(error) or "finite" in str(error)
