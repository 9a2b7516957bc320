"""A regression's terms go by the names that the first release read from its parameters' names."""

import pickle

import numpy as np
import pandas as pd
import pytest

import ergodica as eg
from ergodica.display.terms import columns_in, terms_of

_rng = np.random.default_rng(0)
TABLE = pd.DataFrame(_rng.normal(size=(90, 4)), columns=["x", "z", "w[1]", "w[2]"]).assign(
    y=_rng.integers(1, 4, 90), f=_rng.choice(["a", "b[1]"], 90), g=_rng.choice(["p", "q"], 90)
)
MODELS = {
    "gaussian": "y ~ f:x + `w[1]` + `w[2]` + (0 + poly(z, 2)||g)",
    "categorical": "y ~ poly(z, 2) + (1|g)",
}


@pytest.fixture(scope="module")
def fits():
    short = {"draws": 10, "warmup": 10, "thin": 1}
    return {family: eg.regression(text, TABLE, family, **short) for family, text in MODELS.items()}


@pytest.mark.parametrize(
    ("family", "variable", "label", "name"),
    [
        ("gaussian", "f=b[1]:x", None, "f=b[1]:x"),
        ("gaussian", "w", "2", "w[2]"),
        ("gaussian", "poly(z, 2)", "2]|g[p", "poly(z, 2)[2]|g[p]"),
        ("categorical", "Intercept", "3", "Intercept[3]"),
        ("categorical", "poly(z, 2)", "1][3", "poly(z, 2)[1][3]"),
        ("categorical", "sd(g)[2]", None, "sd(g)[2]"),
        ("categorical", "g", "q][2", "g[q][2]"),
    ],
)
def test_where_arviz_finds_a_parameter(fits, family, variable, label, name):
    found = fits[family].to_arviz().posterior[variable]
    found = found if label is None else found.sel({f"{variable}_dim_0": label})
    np.testing.assert_array_equal(found, fits[family].draws[name])


@pytest.mark.parametrize("family", MODELS)
def test_terms_that_share_variables_are_loaded_whole(fits, family, tmp_path):
    (fit := fits[family]).save(tmp_path / "fit.nc")
    loaded = eg.load(tmp_path)
    assert list(loaded.draws) == list(fit.draws)
    for name, draws in fit.draws.items():
        np.testing.assert_array_equal(loaded.draws[name], draws, strict=True)
    assert [x.name for x in terms_of(loaded)] == [x.name for x in terms_of(fit)]


@pytest.mark.parametrize(
    ("family", "name", "count"),
    [("gaussian", "f", 2), ("gaussian", "w", 2), ("categorical", "poly(z, 2)", 4)],
)
def test_a_plot_takes_what_stands_before_a_level_or_a_bracket(fits, family, name, count):
    columns = columns_in(terms_of(fits[family], name))
    assert len(columns) == count and all(column.startswith(name) for column in columns)


def test_use_adds_nothing_to_a_pickle(fits):
    fit = pickle.loads(pickle.dumps(fits["gaussian"]))
    size = len(pickle.dumps(fit))
    fit.predict_table(TABLE[:1]), fit.summary(), fit.draws
    assert len(pickle.dumps(fit)) < 1.01 * size
