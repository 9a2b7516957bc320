"""A repair says what it is for and what it will cost, and work is bounded by the table's size."""

import logging
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
from known import LINEAR, linear_data

import ergodica as eg
from ergodica.diagnostics.verdict import Fault, Finding
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.run.progress import announce, reporting
from ergodica.warmup import budget, newton
from ergodica.warmup.general import NO_MODE, GeneralWarmup
from ergodica.warmup.strategy import Request

DATA = linear_data(3000)[0]


def test_a_repair_is_announced_before_it_is_run_and_costs_what_it_said(monkeypatch, caplog):
    def spied(strategy, *arguments):
        judged.append((strategy.request.posterior.passes, len(caplog.messages)))
        return judge(strategy, *arguments)

    judged, judge = [], GeneralWarmup.judge
    monkeypatch.setattr(GeneralWarmup, "judge", spied)
    with caplog.at_level(logging.INFO, "ergodica"):
        (note,) = eg.sample(LINEAR, DATA, warmup=0).settings.repairs
    (before, _), (after, logged) = judged
    assert "effective sample size of only" in note and note in caplog.messages[:logged]
    expected = float(re.search(r"about ([\d,]+) passes", note)[1].replace(",", ""))
    assert after - before == pytest.approx(expected, rel=0.3)  # with the verdict, and the pools


def test_a_run_that_cannot_afford_its_repair_returns_draws_and_says_so(monkeypatch):
    monkeypatch.setattr(budget, "MOST_DRAW_GRADIENTS", 1)
    fit = eg.sample(LINEAR, DATA, warmup=0, draws=200)
    assert not (fit.verdict.ok or fit.settings.repairs) and fit.draws.shape == (4, 200, 4)
    assert "within the bounds on work" in fit.verdict.notes[-1]
    thin = int(re.search(r"thin=(\d+) should do", fit.verdict.notes[-1])[1])
    assert eg.sample(LINEAR, DATA, warmup=0, draws=200, thin=thin).verdict._least_ess > 400


@pytest.mark.parametrize(("rows", "depth"), [(100, 10), (10**5, 7), (10**8, 6)])
def test_the_last_resorts_paths_are_shorter_on_a_longer_table(rows, depth):
    table, target = SimpleNamespace(size=rows), SimpleNamespace(gradient_noise=None)
    posterior = SimpleNamespace(table=table, target=target, pass_cost=rows)
    assert GeneralWarmup(Request(posterior)).untuned("nuts").sampler.max_depth == depth


def test_a_search_with_no_mode_to_find_stops_sooner_where_hessians_are_dear(monkeypatch, caplog):
    endless = AutodiffPosterior(eg.Density(lambda x: jnp.log(1 + x**2) + x / 100, eg.real()))

    def iterations():
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "ergodica"):
            newton.find_mode(endless, np.ones(1), np.random.default_rng(0))
        return len(caplog.messages)

    monkeypatch.setattr(newton, "FEWEST_ITERATIONS", 2)
    unbounded = iterations()
    monkeypatch.setattr(newton, "MOST_ROWS", 1)
    assert iterations() == 2 < unbounded


NORMAL = eg.Density(lambda x: -((x - 1) ** 2), eg.real())
FEW_DRAWS = {"chains": 1, "draws": 10, "warmup": 0}


def test_a_failed_verdict_says_whether_newtons_method_ran_out_of_iterations(monkeypatch):
    verdict = eg.sample(NORMAL, **FEW_DRAWS).verdict
    assert not verdict.ok and NO_MODE not in verdict.notes
    monkeypatch.setattr(newton.Newton, "_affordable", lambda *_: 0)
    assert NO_MODE in eg.sample(NORMAL, **FEW_DRAWS).verdict.notes


def test_a_stored_checkpoint_remembers_that_newtons_method_ran_out(tmp_path):
    path = shutil.copy(Path(__file__).parent / "formats/ran-out-checkpoint-5.npz", tmp_path)
    assert NO_MODE in eg.sample(NORMAL, **FEW_DRAWS, checkpoint=path).verdict.notes


def test_a_note_is_shown_once_before_the_next_line(capsys):
    with reporting(True) as report:
        announce("A note.")
        report("a", None)
        report("b", None)
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines()] == ["A", "a", "b"]


def test_a_repair_for_chains_that_disagree_does_not_blame_a_large_sample_size(monkeypatch):
    def disagreeing_at_first(strategy, stage, *arguments):
        findings = () if stage.repairs else (Finding(Fault.SLOW, "The chains disagree."),)
        return replace(judge(strategy, stage, *arguments), _findings=findings, _least_ess=850)

    judge = GeneralWarmup.judge
    monkeypatch.setattr(GeneralWarmup, "judge", disagreeing_at_first)
    (note,) = eg.regression("y ~ 1", {"y": np.arange(30.0)}, draws=250).settings.repairs
    assert note.startswith("With an R-hat above 1.01, ran again")
