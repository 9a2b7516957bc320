"""Made the files beside it. It must be run under commit f6c1c05, whose files they stand for:

PYTHONPATH=THAT_CHECKOUT/src:tests:tests/run python tests/run/formats/release/make.py [NAME ...]
"""

import json
import pickle
import sys
from contextlib import suppress
from dataclasses import asdict
from unittest.mock import patch

import test_release as tests
from test_release import FOLDER, RUNS

import ergodica as eg
from ergodica.run.checkpoint import Checkpoint
from ergodica.warmup.repair import RepairingPlanner

# The draws asked for, and how many to wait for before the run is stopped.
LENGTHS = {"network": (12, 2), "slopes": (200, 15), "nested": (200, 15)}


def cut_off(name, path, draws, least, in_pilot=False):
    """Stops a run as a kill would, just after a write, and gives the number of draws stored."""
    save, stored = Checkpoint.save, []

    def save_and_stop(self, stage, chains, record):
        save(self, stage, chains, record)
        if bool(stage.pilot_steps) == in_pilot and record.seen >= least:
            stored.append(record.seen)
            raise SystemExit

    path.unlink(missing_ok=True)
    with patch.object(Checkpoint, "save", save_and_stop), suppress(SystemExit):
        RUNS[name](checkpoint=path, draws=draws)
    return stored[0]


def rows(table):
    return table.iloc[:: 1 + len(table) // 12].to_dict("split")


def write_down(name, fit, **more):
    verdict = fit.verdict
    facts = {"type": type(fit).__name__, "settings": asdict(fit.settings), "cost": asdict(fit.cost)}
    facts["verdict"] = {x: getattr(verdict, x) for x in ("ok", "reasons", "notes", "temperatures")}
    facts |= {"parameters": len(fit.summary()), "summary": rows(fit.summary())}
    facts["stats"] = tests.fingerprints(fit.stats)
    facts["bias"] = rows(verdict.bias)
    if name != "summaries":
        facts["draws"] = tests.fingerprints(tests.leaves(fit.draws))
    (FOLDER / f"{name}.json").write_text(json.dumps(facts | more) + "\n")


for name in sys.argv[1:] or [*RUNS, *tests.ILL_CONDITIONED, "topics"]:
    if name in tests.ILL_CONDITIONED:
        (path := FOLDER / f"{name}.npz").unlink(missing_ok=True)
        draws = tests.ILL_CONDITIONED[name](checkpoint=path).draws
        some = {parameter: draws[parameter].tolist() for parameter in list(draws)[::6]}
        (FOLDER / f"{name}.json").write_text(json.dumps(some) + "\n")
        continue
    if name == "topics":
        fit = eg.topics(tests.DOCUMENTS, 2, draws=10)
        words, weights = fit.top_words(3)["word"], fit.topic_weights(tests.DOCUMENTS[:2])
        write_down(name, fit, words=words.tolist(), weights=weights.tolist())
        (FOLDER / "topics.pickle").write_bytes(pickle.dumps(fit))
        continue
    kept = cut_off(name, path := FOLDER / f"{name}.npz", *LENGTHS.get(name, (1000, 150)))
    # The fit of just those draws, from a checkpoint that stays as it is.
    unrepaired = patch.object(RepairingPlanner, "repair", return_value=None)
    with unrepaired, patch.object(Checkpoint, "save"):
        fit, more = RUNS[name](checkpoint=path, draws=kept), {}
    if name in tests.REGRESSIONS:
        long = RUNS[name](sampler=eg.nuts(), draws=tests.REFERENCE_DRAWS, seed=1)
        assert long.verdict.ok, long.verdict
        more["answer"] = long.summary()[["mean", "sd"]].T.to_dict("list")
        more["predictions"] = rows(fit.predict_table(tests.NEW_ROWS))
    write_down(name, fit, **more)
    fit.save(FOLDER / f"{name}.nc")
    if name == "slopes":  # with its rows, and all that predicting has made it parse
        (FOLDER / "slopes.pickle").write_bytes(pickle.dumps(fit))
    if name == "nuts":
        (FOLDER / "nuts.pickle").write_bytes(pickle.dumps(fit))
    if name in ("minibatch", "nuts"):
        cut_off(name, FOLDER / f"{name}-pilot.npz", 1000, 20, in_pilot=True)
    print(name, kept, repr(fit))
