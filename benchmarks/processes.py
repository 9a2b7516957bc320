"""Measuring in new processes, on chosen cores, with no cache of compiled code."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
COLD = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
CALL = "from pathlib import *; import processes, {0}; processes.answer({0}.{1}(*{2!r}))"


def all_cores():
    return len(os.sched_getaffinity(0))


def start(command, cores=(0,), env=None, **options):
    """`cores` are positions among those that this process may use."""
    allowed = sorted(os.sched_getaffinity(0))
    if max(cores) >= len(allowed):
        sys.exit(f"This needs {max(cores) + 1} cores, and has {len(allowed)}.")
    pinned = ["taskset", "-c", ",".join(str(allowed[core]) for core in cores), *map(str, command)]
    path = os.pathsep.join([str(FOLDER), *filter(None, [os.environ.get("PYTHONPATH")])])
    env = os.environ | COLD | {"PYTHONPATH": path} | (env or {})
    return subprocess.Popen(pinned, env=env, text=True, **{"stdout": subprocess.PIPE} | options)


def output(process, limit=None):
    """What it prints. After `limit` seconds it is killed, and `TimeoutExpired` is raised."""
    with process:
        try:
            printed = process.communicate(timeout=limit)[0]
        finally:
            process.kill()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return printed


def result(process, limit=None):
    """The JSON that it prints on its last line."""
    return json.loads(output(process, limit).splitlines()[-1])


def cold(command, cores=1):
    return result(start(command, range(cores)))


def calling(function, *arguments):
    """The command that prints `function(*arguments)` as JSON. Arguments are literals or paths."""
    module = Path(function.__code__.co_filename).resolve().relative_to(FOLDER).with_suffix("")
    return [sys.executable, "-c", CALL.format(".".join(module.parts), function.__name__, arguments)]


def answer(value):
    print(json.dumps(value, default=lambda array: array.tolist()))


def apart(function, *arguments, cores=1, env=None, limit=None):
    """The dict that a benchmark's `function(*arguments)` returns in a new process."""
    run = result(start(calling(function, *arguments), range(cores), env), limit)
    reported({"call": f"{function.__name__}{arguments}"} | run)
    return run


def reported(run):
    """Show a run's single values, as a sign of progress."""
    single = {name: x for name, x in run.items() if not isinstance(x, list | dict)}
    cells = (f"{name} {round(x, 3) if isinstance(x, float) else x}" for name, x in single.items())
    print(", ".join(cells), file=sys.stderr, flush=True)
    return run


class MemoryWatch(threading.Thread):
    """A process's resident megabytes, `before` and at their `peak`.

    The pages of files are left out, since the system may drop them at any time.
    """

    def __init__(self, process="self"):
        super().__init__(daemon=True)
        self.status = Path(f"/proc/{process}/status")
        self.before = self.peak = self.allocated()
        self.start()

    def allocated(self):
        """Zero once the process has ended."""
        try:
            lines = self.status.read_text().splitlines()
        except (FileNotFoundError, ProcessLookupError):
            return 0
        return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1000

    def run(self):
        while self.status.exists():
            self.peak = max(self.peak, self.allocated())
            time.sleep(0.02)
