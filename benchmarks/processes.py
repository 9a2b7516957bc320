"""Running one measurement in a new process on one core."""

import json
import os
import subprocess


def on_one_core(command):
    """The JSON that `command` prints on its last line."""
    core = {min(os.sched_getaffinity(0))}
    output = subprocess.check_output(
        list(map(str, command)), preexec_fn=lambda: os.sched_setaffinity(0, core)
    )
    return json.loads(output.splitlines()[-1])
