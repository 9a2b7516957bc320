"""A program for test_meshes.py: `python on_a_mesh.py TASK FOLDER [PORT INDEX COUNT]`."""

import os
import signal
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from known import LINEAR, STANDARD_NORMAL, linear_data

import ergodica as eg
from ergodica.backend.compiling import compiled
from ergodica.backend.resources import available_backend
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.posterior.batches import Scores, Weighted
from ergodica.run.job import Job

ROWS = 9001
DATA, MEAN, COVARIANCE = linear_data(ROWS)


def readable():
    """The table, in which the rows that this process has no need to read are spoilt."""
    own = np.array_split(np.arange(ROWS), jax.process_count())[jax.process_index()]
    spoilt = ~np.isin(np.arange(ROWS), [0, *own, ROWS - 1])
    return {name: np.where(spoilt, np.nan, column.T).T for name, column in DATA.items()}


def sums():
    """Over all rows, and over every seventh with weights that rise along the table."""
    with available_backend() as backend:
        posterior, index = AutodiffPosterior(LINEAR, readable(), backend), np.arange(0, ROWS, 7)
        subsets = (None, posterior.select(index, index / 1000))
        return [np.hstack(posterior.evaluate(np.ones(4), rows)) for rows in subsets]


def fit(folder):
    used, call = set(), compiled.__call__

    def noted(*arguments):
        result = call(*arguments)
        used.add(jax.tree.leaves(result)[0].device)
        return result

    compiled.__call__ = noted
    fit = eg.sample(LINEAR, readable(), checkpoint=folder / "run", progress=True)
    assert fit.verdict.ok
    return {"draws": fit.draws, "devices": len(used), "sums": sums()}


def die(folder):
    """The last process is killed during the kept draws."""
    save = Job._save

    def save_or_die(job):
        saved_at, (stage, _, _, record) = save(job), job._position
        last = jax.process_index() == jax.process_count() - 1
        if last and not stage.pilot_steps and record.seen > 500:
            os.kill(os.getpid(), signal.SIGKILL)
        return saved_at

    Job._save = save_or_die
    return fit(folder)


@jax.enable_x64()
def others(folder):
    """What the default fit of a tall table does not reach."""
    model, rng, ones = LINEAR, np.random.default_rng(0), jnp.ones(4)
    with pytest.raises(eg.ModelError, match="lies on a whole mesh"):
        eg.sample(eg.Density(lambda b: -(ones * b) @ b, eg.real(4)))
    published = eg.sgrhmc(0.2, metric=np.linalg.inv(COVARIANCE), batch_size=500)
    exact = rng.multivariate_normal(MEAN, COVARIANCE, (4, 500))
    table = {"y": DATA["y"], "z": DATA["x"][:, 2]}
    return {
        "exact": eg.sample(model, readable(), sampler=eg.nuts(), chains=3).draws,
        "published": eg.sample(model, readable(), sampler=published, init=MEAN, chains=1).draws,
        "density": eg.sample(STANDARD_NORMAL).draws,
        "verdicts": [eg.diagnose(MEAN + k * (exact - MEAN), model, readable()).ok for k in (1, 2)],
        "stein": eg.stein_discrepancy(exact[:, :20], model, readable()),
        "regression": eg.regression("y ~ z", table).draws["z"],
    }


def batches(folder):
    """Long enough for runs of rows to share a chance, and with decisive rows in every share."""
    scores = np.exp(4 * np.random.default_rng(0).normal(size=3 * 2**20 + 7))
    with available_backend() as backend:
        own = backend.processes.share_of(len(scores))
        batches = Weighted(Scores(scores[own.start : own.stop]), 500, backend.processes)
        selection = batches.draw(np.random.default_rng(1), 3)
    return selection._asdict()


def refusals(folder):
    """Each is raised in both processes, which can then go on."""
    index, sample = jax.process_index(), partial(eg.sample, LINEAR)
    with pytest.raises(eg.SettingError, match=r"differ in their options.*'seed': 1"):
        sample(DATA, seed=index)
    with pytest.raises(eg.SettingError, match="Give every process the whole table"):
        sample({name: column[index:-1:2] for name, column in DATA.items()})
    with pytest.raises(eg.DataError, match="split between processes"):
        sample(jax.device_put(np.ones(4), jax.P("any")))
    with pytest.raises(eg.DataError, match="`y` is nan at row 8000"):
        sample(DATA | {"y": np.where(np.arange(ROWS) == 8000, np.nan, DATA["y"])})
    (folder / "0").touch()
    with pytest.raises(eg.SettingError, match="on a disk that all see"):
        sample(DATA, checkpoint=folder / str(index))
    with pytest.raises(KeyboardInterrupt), available_backend() as backend:
        signal.raise_signal(signal.SIGINT) if index else backend.processes.gathered("anything", 0)
    with pytest.raises(eg.ErgodicaError, match="out of step"), available_backend() as backend:
        backend.processes.gathered(f"topic {index}", 0)
    return {}


def main(task, folder, port=None, index=0, count=1):
    if port:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(
            address,
            int(count),
            int(index),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
    with jax.set_mesh(jax.make_mesh((jax.device_count(),), ("any",))):
        results = globals()[task](Path(folder))
    np.savez(Path(folder) / f"{task}-{index}.npz", **results)


if __name__ == "__main__":
    main(*sys.argv[1:])
