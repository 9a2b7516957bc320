"""Real signals, which the command sends itself from within the step under test."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

NOTICE = "Stopping, with any draws so far. Press Ctrl-C again to quit at once.\n"
PROGRAM = """
import ctypes, functools, operator, os, signal, threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import typer
from ergodica.cli import app, main
from ergodica.cli.folder import Folder
from ergodica.cli.interrupts import handled_by, interrupt_sampler

def press():
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()

def compile_for_ever():
    ThreadPoolExecutor().submit(threading.Event().wait)

@app.app.command()
def swallowed():
    try:
        press()
    except BaseException:
        print("carried on")

@app.app.command()
def stuck():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # so that `pause` never returns
    libc = ctypes.CDLL(None)
    calls = functools.partial(libc.kill, os.getpid(), int(signal.SIGINT)), libc.pause
    with handled_by(interrupt_sampler):
        list(map(operator.call, calls))  # all in C, as XLA's compiler is

@app.app.command()
def converted():
    compile_for_ever()
    with handled_by(interrupt_sampler):
        try:
            press()
        except KeyboardInterrupt:
            raise RuntimeError("Query interrupted")

@app.app.command()
def finalising():
    with handled_by(interrupt_sampler):
        type("Garbage", (), {"__del__": lambda self: press()})()
    print("carried on")

@app.app.command()
def sampling():
    compile_for_ever()
    with handled_by(interrupt_sampler):
        try:
            press()
        except KeyboardInterrupt:
            print("the draws so far", flush=True)
    raise typer.Exit(3)

@app.app.command()
def writing(out: Path):
    writers = {"fit": lambda x: x.write_text("new"), "page": lambda x: (x.touch(), press())}
    Folder(out, overwrite=True).write(writers)

main()
"""


def run(*arguments, program=PROGRAM):
    command = [sys.executable, "-c", program, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    return result.returncode, result.stdout, result.stderr


@pytest.mark.parametrize(
    ("step", "said"),
    [("swallowed", ""), ("stuck", ""), ("converted", NOTICE), ("finalising", NOTICE)],
)
def test_ctrl_c_ends_the_command_with_no_traceback(step, said):
    assert run(step) == (130, "", said)


@pytest.mark.parametrize("module", ["ergodica.cli.interrupts", "typer", "numpy"])
def test_ctrl_c_during_an_import_prints_nothing(module):
    program = f"""
import signal, sys
class Pressing:
    def find_spec(name, *_):
        if name == {module!r}:
            signal.raise_signal(signal.SIGINT)
sys.meta_path.insert(0, Pressing)
from ergodica.cli import main
main()
"""
    assert run("fit", "table.csv", "y ~ x", program=program) == (130, "", "")


def test_a_run_that_is_cut_short_gives_its_results_and_waits_for_no_thread():
    assert run("sampling") == (3, "the draws so far\n", NOTICE)


def test_nothing_half_written_is_left(tmp_path):
    (tmp_path / "fit").write_text("old")
    assert run("writing", tmp_path) == (130, "", "")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"fit": "old"}
