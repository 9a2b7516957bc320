"""What was stored under the first rules for formulas is still read by them.

The files in `formats` were made by running this one under commit f6c1c05.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ergodica as eg

FORMATS = Path(__file__).with_name("formats")

# Each part means something else now.
FORMULA = (
    "C(y, levels=[1, 2, 3, 4]) | weights(w) ~ ns(k, df=3) + bs(k * (k > 1), df=5) + (1 + z):h"
    " + I(day > '2024-01-03') + I(dose > 0.1) + offset(z) + offset(z)"
)
i = np.arange(40)
TABLE = pd.DataFrame(
    {
        "y": np.array([1, 2, 4])[i * i % 7 % 3],
        "w": i % 5,
        "k": np.array([0, 1, 0, 2, 1, 0, 5, 1, 0, 3, 14])[i % 11],
        "z": np.sin(i),
        "h": np.array(["u", "v"])[i % 2],
        "day": pd.date_range("2024-01-01", periods=6, tz="UTC")[i % 6],
        "dose": np.float32([0.1, 0.2, 0.05, 0.1])[i // 3 % 4],
    }
)


def run(checkpoint, draws):
    options = {"sampler": eg.sgld(step_size=1e-3), "chains": 2, "warmup": 0, "thin": 1}
    return eg.regression(FORMULA, TABLE, "ordinal", checkpoint=checkpoint, draws=draws, **options)


def test_a_saved_fit_predicts_as_it_did(tmp_path):
    means = json.loads((FORMATS / "rules-1.json").read_text())
    fit = eg.load(FORMATS / "rules-1.nc")
    fit.save(tmp_path / "again.nc")
    for same in (fit, eg.load(tmp_path / "again.nc")):
        assert same.predict_table(TABLE)["mean"].tolist() == pytest.approx(means, rel=1e-5)
        assert (same.levels, len(same.loo(TABLE).pointwise)) == (["1", "2", "4"], 40)


def test_a_checkpoint_goes_on_with_its_own_model(tmp_path):
    path, saved = shutil.copy(FORMATS / "rules-1.npz", tmp_path), eg.load(FORMATS / "rules-1.nc")
    for draws in (25, 30):
        with pytest.warns(UserWarning, match="first rules"):
            fit = run(path, draws)
        assert list(fit.draws) == list(saved.draws)
        for name, before in saved.draws.items():
            np.testing.assert_allclose(fit.draws[name][:, :20], before, rtol=1e-4, atol=1e-5)


def test_a_failed_write_without_a_checkpoint_does_not_bring_back_the_first_rules(monkeypatch):
    from ergodica.regression import resuming

    tried = []

    def on_a_full_disk(kind, problem, options, report):
        tried.append(problem.specification.state.version)
        raise eg.FileError("No space left on device.")

    monkeypatch.setattr(resuming, "fit_problem", on_a_full_disk)
    with pytest.raises(eg.FileError, match="No space"):
        eg.regression("z ~ ns(k, df=3)", TABLE)
    assert tried == [2]


if __name__ == "__main__":
    made = run(FORMATS / "rules-1.npz", 20)
    made.save(FORMATS / "rules-1.nc")
    (FORMATS / "rules-1.json").write_text(
        json.dumps(made.predict_table(TABLE)["mean"].tolist()) + "\n"
    )
