"""What the command's own process is set up with."""

import os
import subprocess
import sys

import pytest

from ergodica.cli import process

LABEL = "g=Zürich Москва 東京"
PROGRAM = f"""
from ergodica.cli import app, main, messages

@app.app.command()
def say():
    messages.show({LABEL!a})
    messages.tell({LABEL!a})

main()
"""


@pytest.mark.parametrize(
    "settings",
    [{"PYTHONIOENCODING": "cp1252"}, {"PYTHONIOENCODING": "cp932"}, {"LC_ALL": "C"}],
    ids=str,
)
def test_redirected_output_is_utf_8_under_any_code_page(settings):
    environment = os.environ | {"PYTHONUTF8": "0"} | settings
    command = [sys.executable, "-c", PROGRAM, "say"]
    result = subprocess.run(command, capture_output=True, env=environment, check=True)
    assert result.stdout.splitlines() == result.stderr.splitlines() == [LABEL.encode()]


@pytest.mark.parametrize("folder", [None, "mine"])
def test_compiled_code_is_kept_only_in_a_folder_that_the_user_names(folder, monkeypatch):
    monkeypatch.setattr(os, "environ", {"JAX_COMPILATION_CACHE_DIR": folder} if folder else {})
    process.set_up()
    assert os.environ.get("JAX_COMPILATION_CACHE_DIR") == folder
    assert os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] == "0"
