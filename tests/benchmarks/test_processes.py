"""Running a benchmark's function apart, and the figures that a table takes from its runs."""

import subprocess
import sys
from pathlib import Path

import fits
import processes
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="pins cores with taskset")


def test_a_function_runs_apart_on_one_core_and_within_its_limit():
    run = {"text": 'it\'s "so"', "numbers": [1, 2.5]}
    assert processes.apart(processes.reported, run) == run
    assert processes.cold(processes.calling(processes.all_cores)) == 1
    with pytest.raises(subprocess.TimeoutExpired):
        processes.apart(processes.cold, ["sleep", "1"], limit=0)


def test_a_path_reaches_the_function_as_a_path():
    command = processes.calling(processes.cold, [Path("echo"), "[1]"])
    assert processes.cold(command) == [1]


def test_a_row_has_the_worst_error_the_median_time_and_any_failed_verdicts():
    runs = [{"sd's error": x / 10, "ESS": x, "seconds": x, "ok": x < 9} for x in (2, 9, 1)]
    row = fits.cells(runs, "sd's error", "ESS", "seconds")
    assert row == {"sd's error": 0.9, "ESS": 1, "seconds": 2, "verdicts failed": 1}
    assert fits.cells(runs[:1], "ESS") == {"ESS": 2}
