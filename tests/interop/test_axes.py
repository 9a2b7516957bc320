"""The names and labels of axes reach ArviZ, and are saved."""

import pickle

import numpy as np
import pandas as pd
import pytest

import ergodica as eg
from ergodica.diagnostics.verdict import Verdict
from ergodica.run.axes import Axes, DrawsWithAxes
from ergodica.run.fit import Fit
from ergodica.run.settings import Cost, Settings

DAYS = pd.date_range("2024-02-28", periods=3)


@pytest.fixture(scope="module")
def fit():
    shapes = {"a": (2,), "b": (3, 2), "square": (2, 2), "clash": (4, 5, 1), "plain": (2,), "c": ()}
    dims = {
        "a": ("town/city",),
        "b": ("day", "town/city"),
        "square": ("town/city", "town/city"),
        "clash": ("a", "day", "chain"),
        "plain": (None,),
    }
    axes = Axes.of(dims, {"town/city": ["Åre", ("x", 1)], "day": tuple(DAYS), "a": None})
    rng = np.random.default_rng(0)
    draws = DrawsWithAxes({name: rng.normal(size=(2, 9, *x)) for name, x in shapes.items()}, axes)
    settings = Settings("nuts", "", 1, None, "all rows", False, "dense", 1, 0, 1, 0, "float64", ())
    return Fit(draws, {"step_size": np.ones((2, 9))}, settings, Cost(1, 1), Verdict(()))


def test_axes_are_named_wherever_the_name_is_free(fit):
    posterior = fit.to_arviz().posterior
    assert type(fit.draws) is dict
    assert {name: x.dims[2:] for name, x in posterior.data_vars.items()} == {
        "a": ("town∕city",),
        "b": ("day", "town∕city"),
        "c": (),
        "clash": ("clash_dim_0", "clash_dim_1", "clash_dim_2"),
        "plain": ("plain_dim_0",),
        "square": ("town∕city", "square_dim_1"),
    }
    picked = posterior["b"].sel({"day": "2024-02-29", "town∕city": "Åre"})
    assert (picked == fit.draws["b"][..., 1, 0]).all()


def test_axes_are_saved(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for copy in (eg.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert copy.to_arviz().posterior.equals(fit.to_arviz().posterior)
