import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from known import NORMAL_MEAN, STANDARD_NORMAL

import ergodica as eg
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.posterior.checks import check_start
from ergodica.target import table

Y = np.linspace(0, 1, 100)


def with_entry(row, value, rows=5000):
    return np.where(np.arange(rows) == row, value, 1)


@pytest.mark.parametrize(
    "data",
    [{"y": Y[:, None]}, {"y": list(Y)}, pd.DataFrame({"y": Y}), pl.DataFrame({"y": Y})],
    ids=["column", "list", "pandas", "polars"],
)
def test_other_spellings_of_the_data_give_the_flat_posterior(data):
    _, gradient = AutodiffPosterior(NORMAL_MEAN, data).evaluate(np.array([2.0]))
    assert gradient == pytest.approx(Y.sum() - 101 * 2, rel=1e-6)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": np.ones((100, 3))}, r"must return a scalar, but returned shape \(3,\)"),
        ({"y": Y, "x": Y[:99]}, r"`x` \(99,\), `y` \(100,\)"),
        ({"y": Y, "scale": 2.0}, r"`scale` \(\)"),
        ({"y": with_entry(4321, np.nan)}, "`y` is nan at row 4321"),
        ({"y": with_entry(4321, np.inf)}, "log_likelihood is -inf at the start, for row 4321"),
        ({"y": with_entry(7, 2**40)}, "`y` is 1099511627776 at row 7. That is too large"),
        ({"y": np.array(["a", "b"])}, "`y` holds <U1 values"),
        ({"y": np.ones(0)}, "no rows"),
        ({"Y": Y}, "KeyError: 'y'"),
        (None, "needs data"),
    ],
)
def test_bad_data_is_refused_with_its_place(data, message):
    with pytest.raises(eg.ErgodicaError, match=message):
        eg.sample(NORMAL_MEAN, data)


def test_a_density_refuses_data():
    with pytest.raises(eg.DataError, match="takes no data"):
        eg.sample(STANDARD_NORMAL, {"y": Y})


def test_an_index_that_jax_would_clamp_is_refused():
    model = eg.Model(lambda a: -a @ a, lambda a, row: -(a[row["g"]] ** 2), eg.real(3))
    with pytest.raises(eg.ModelError, match=r"row 4321, \{'g': 3\}.*index 3 is out of bounds"):
        eg.sample(model, {"g": with_entry(4321, 3)})


def checked(log_likelihood, size, codes, log_prior=lambda a: -a @ a):
    posterior = AutodiffPosterior(eg.Model(log_prior, log_likelihood, eg.real(size)), {"g": codes})
    check_start(posterior, np.zeros(size))


def test_indices_that_jax_drops_from_constants_are_no_fault_and_hide_none():
    def triangle(a):
        return jnp.zeros((2, 2)).at[jnp.tril_indices(2)].set(a)

    def log_likelihood(a, row):
        return -triangle(a)[row["g"]].sum()

    checked(log_likelihood, 3, with_entry(4321, 0), lambda a: -triangle(a).sum())
    with pytest.raises(eg.ModelError, match=r"row 4321.*index 2 is out of bounds"):
        checked(log_likelihood, 3, with_entry(4321, 2))


def test_a_missing_label_that_takes_the_last_levels_effect_is_warned_of():
    codes, _ = pd.factorize(pd.Series(["a", "b", None, "c", None]))
    with pytest.warns(UserWarning, match="`g` is -1 at row 2.*as if it were 2"):
        checked(lambda a, row: a[row["g"]], 3, codes)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("log_likelihood", "size"),
    [
        (lambda a, row: a[row["g"]], 3),
        (lambda a, row: jnp.where(row["g"] < 0, 0, a[row["g"]]), 2),
        (lambda a, row: a[row["g"] % 2], 2),
        (lambda a, row: a[jnp.sign(row["g"]) ** 2], 2),
    ],
    ids=["an entry to spare", "masked", "wrapped by hand", "a sign"],
)
def test_negative_numbers_that_the_model_provides_for_are_not(log_likelihood, size):
    checked(log_likelihood, size, np.array([0, 1, -1]))


def test_a_gradient_that_is_finite_nowhere_names_the_parameter():
    params = {"fine": eg.real(), "bad": eg.real()}
    density = eg.Density(lambda p: -(p["fine"] ** 2) - jnp.sqrt(0 * p["bad"]), params)
    with pytest.raises(eg.ModelError, match="gradient for bad is not finite"):
        eg.sample(density)


def test_a_memory_map_is_never_copied_whole(tmp_path, monkeypatch):
    y = np.lib.format.open_memmap(tmp_path / "y.npy", "w+", float, (50_000,))
    y[:] = 1
    taken, take = [], table.Table.take
    monkeypatch.setattr(table, "RESIDENT_BYTES", 1000)
    monkeypatch.setattr(table.Table, "take", lambda *a: taken.append(a[2].size) or take(*a))
    sampler = eg.sgld(1e-5, batch_size=10)
    fit = eg.sample(NORMAL_MEAN, {"y": y}, sampler=sampler, draws=10, warmup=100)
    assert fit.draws["mean"].mean() == pytest.approx(1, abs=0.02)
    assert max(taken) < len(y) / 4
    with pytest.raises(eg.DataError, match="would copy the memory-mapped data whole"):
        eg.sample(NORMAL_MEAN, {"y": y}, sampler=eg.sgld(1e-5))


def test_a_bridge_without_its_star_is_shown_the_call_and_not_the_data():
    with pytest.raises(eg.ModelError, match=r"got a tuple\. .*eg\.sample\(\*eg\.from_numpyro"):
        eg.sample((NORMAL_MEAN, {"y": np.ones(5)}))
