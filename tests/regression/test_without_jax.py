"""By default on a CPU, a regression never imports JAX, and is the same if something else has."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ergodica as eg

pytestmark = pytest.mark.cpu

FIT = """
import sys
import ergodica as eg
from ergodica.cli import main

folder, formula, family = sys.argv[1:]
table = f"{folder}/table.csv"
fit = eg.regression(formula, table, family, draws=250, checkpoint=f"{folder}/run.npz")
fit.save(f"{folder}/fit.nc")
loaded = eg.load(f"{folder}/fit.nc")
str(loaded), loaded.predict_table(table), loaded.loo(table)
sys.argv = ["ergodica", "predict", f"{folder}/fit.nc", table]
try:
    main()
finally:
    print("jax" in sys.modules)
"""


def run(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("rows", "formula", "family", "sampler"),
    [
        (200, "y ~ x + (x|g)", "gaussian", "hmc"),
        (20_000, "y ~ x + g", "student", "relativistic_sghmc"),
    ],
)
def test_fitting_saving_loading_and_predicting_import_no_jax(
    tmp_path, rows, formula, family, sampler
):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=rows), rng.integers(12, size=rows)
    y = x + rng.normal(size=12)[g] + rng.standard_t(8, rows)
    table = pd.DataFrame({"y": y, "x": x, "g": [f"g{level}" for level in g]})
    table.to_csv(tmp_path / "table.csv", index=False)

    assert run(FIT, tmp_path, formula, family).split()[-1] == "False"
    without = eg.load(tmp_path / "fit.nc")
    here = eg.regression(formula, tmp_path / "table.csv", family, draws=250)
    assert without.settings.sampler == sampler
    assert list(without.draws) == list(here.draws)
    np.testing.assert_array_equal(list(without.draws.values()), list(here.draws.values()))


def test_a_sampler_that_was_made_before_jax_was_imported_is_a_pytree():
    code = "import ergodica as eg; s = eg.sgld(0.5); import jax; print(jax.tree.leaves(s))"
    assert run(code).strip() == "[0.5, 1.0]"


def test_a_sampler_that_was_unpickled_is_a_pytree(tmp_path):
    (path := tmp_path / "sampler").write_bytes(pickle.dumps(eg.hmc(0.5)))
    code = "from ergodica import sample; import jax, pickle, sys\n"
    code += "print(jax.jit(lambda s: s.step_size)(pickle.load(open(sys.argv[1], 'rb'))))"
    assert run(code, path).strip() == "0.5"


FORK = """
import multiprocessing
import numpy as np
import ergodica as eg

def mean(_):
    x, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    return eg.regression("y ~ x", {"y": x + noise, "x": x}, "student").draws["x"].mean()

first = mean(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(mean, [0]).get(timeout=120) == [first])
"""


def test_a_process_that_was_forked_after_a_fit_can_fit():
    assert run(FORK).strip() == "True"
