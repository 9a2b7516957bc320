import contextlib
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from ergodica.run import progress
from ergodica.run.progress import ERASE_LINE, Progress, reporting


def test_the_time_left_follows_the_pace_of_the_present_phase(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(progress, "time", clock)
    now = 0
    state = Progress()
    for moment, report, shown in [
        (3, ("compiling", None), "compiling (3 s)"),
        (50, ("sampling", 0.25), "sampling, 25% (50 s)"),
        (60, ("sampling", 0.5), "sampling, 50% (60 s, about 20 s left)"),
        (65, None, "sampling, 50% (65 s, about 15 s left)"),
        (90, None, "sampling, 50% (90 s)"),
        (91, ("sampling", 0.0), "sampling, 0% (91 s)"),
        (691, ("sampling", 0.125), "sampling, 12% (0:11:31, about 1:10:00 left)"),
        (692, ("checking", 0.5), "checking, 50% (0:11:32)"),
    ]:
        now = moment
        if report:
            state.report(*report)
        assert str(state) == shown


def test_lines_keep_coming_while_nothing_is_reported(monkeypatch):
    lines = threading.Semaphore(0)
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.001)
    monkeypatch.setattr(Progress, "log", lambda state: lines.release())
    with reporting(None):
        assert all(lines.acquire(timeout=60) for _ in range(3))


@pytest.mark.parametrize(
    ("outer", "inner", "phases"),
    [(True, None, ["a", "b", "c"]), (True, False, ["a"]), (False, False, []), (None, None, [])],
)
def test_nested_calls_share_a_display(outer, inner, phases, capsys):
    with reporting(outer) as report:
        report("a", None)
        with reporting(inner) as nested:
            nested("b", None)
        report("c", None)
    shown = capsys.readouterr()
    assert ([line.split()[1] for line in shown.err.splitlines()], shown.out) == (phases, "")


def on_a_terminal(program):
    """What reaches standard output, which is a pipe, and standard error, which is a terminal."""
    screen, terminal = pytest.importorskip("pty").openpty()
    options = {"stdout": subprocess.PIPE, "stderr": terminal, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen([sys.executable, "-c", program], **options) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError), os.fdopen(screen, "rb", 0) as file:
            while chunk := file.read(4096):
                shown += chunk
        return process.stdout.read().decode(), shown.decode()


def test_the_bar_leaves_results_warnings_and_logs_whole():
    printed, shown = on_a_terminal("""
import logging, warnings
from ergodica.run.progress import reporting
logging.basicConfig(format="%(message)s")
with reporting(None):
    print("a result")
    warnings.warn("g[red] " * 30)
    logging.getLogger("ergodica").warning("a verdict")
""")
    assert printed == "a result\n"
    assert "g[red] " * 29 in shown and f"{ERASE_LINE}a verdict" in shown


@pytest.mark.parametrize(
    "call", ["eg.regression('y ~ x', {})", "eg.topics([])", "sys.argv += 'fit', 'a', 'b'; main()"]
)
def test_the_bar_is_drawn_before_jax_is_imported(call):
    printed, shown = on_a_terminal(f"""
import os, sys, ergodica as eg
from ergodica.cli import main
sys.addaudithook(lambda event, given: event == "import" and given[0] == "jax" and os._exit(0))
{call}
print("JAX was never imported")
""")
    assert "starting (" in shown and not printed


def test_a_log_needs_no_rich():
    program = "import sys, ergodica.run.progress as p\nwith p.reporting(None): print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "threading" in result.stdout.split() and "rich" not in result.stdout.split()
