"""A row of weight 0 is as good as absent."""

import numpy as np
import pandas as pd
import pytest

import ergodica as eg
from ergodica.regression.problem import pose

rng = np.random.default_rng(0)
USED = pd.DataFrame({"x": rng.uniform(size=80), "f": np.tile(["b", "c"], 40), "w": 1.0})
USED["y"] = np.sin(4 * USED["x"]) + (USED["f"] == "c") + rng.normal(0, 0.3, 80)
IGNORED = pd.DataFrame({"x": rng.uniform(5, 9, 30), "f": "a", "w": 0.0, "y": 1e6})
BOTH = pd.concat([IGNORED[:10], USED, IGNORED[10:]], ignore_index=True)


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_the_fit_and_loo_are_those_without_the_rows_of_weight_0(tmp_path):
    formula = "y ~ f + bs(x, df=6)"
    fit, expected = (eg.regression(formula, t, weights="w", draws=100) for t in (BOTH, USED))
    pd.testing.assert_frame_equal(fit.summary(), expected.summary())
    assert "80 used, 30 dropped for a missing value or a weight of 0" in repr(fit)
    fit.save(tmp_path / "fit.nc")
    for loo in (fit.loo(), eg.load(tmp_path / "fit.nc").loo(BOTH)):
        np.testing.assert_allclose(loo.pointwise, expected.loo().pointwise, rtol=1e-5)
    assert list(eg.compare([fit, expected])["elpd_diff"]) == [0, 0]
    with pytest.raises(eg.DataError, match="`f` is 'a' in row 0, a level that the fit has not"):
        fit.predict_table(BOTH.assign(x=0.5))


def test_a_row_of_weight_0_may_hold_what_the_model_cannot():
    table = {"y": [-1, 2, 3, 0.5, 4], "x": [0, 1, 2, 3, 4], "g": list("aabcb")}
    problem = pose("y | weights(x > 0 & g != 'c') ~ log(x) + (1|g)", table, "poisson")
    assert (problem.rows, problem.dropped) == (3, 2)
    assert problem.cases.groups[0].factor.levels == ["a", "b"]
    with pytest.raises(eg.DataError, match=r"0\.5 in row 3"):
        pose("y | weights(x) ~ log(x)", table, "poisson")
