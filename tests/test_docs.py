"""The examples in docstrings, in the README and in the manual run as they stand.

A block that needs a cluster or a huge file is left out by a line `<!-- not run: why -->` above it.
"""

import doctest
import importlib
import pkgutil
import re
import shlex
from pathlib import Path

import jax
import pytest
from typer.main import get_command

import ergodica
from ergodica.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
BLOCK = re.compile(r"(<!-- not run: .+ -->\s*)?^```python\n((?s:.*?))^```", re.MULTILINE)
COMMAND = re.compile(r"^(?:\$ )?ergodica (.+?)(?: [>|] [^\"']*)?$", re.MULTILINE)


def code_of(text):
    """A page's Python, on the lines where it stands, so that a traceback points into the page."""
    code = ""
    for block in BLOCK.finditer(text):
        if not block[1]:
            code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n")) + block[2]
    return code


@pytest.fixture(autouse=True)
def as_a_reader_would(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with jax.numpy_rank_promotion("allow"):
        yield


def test_only_a_marked_block_is_left_out():
    text = "```python\na\n```\n<!-- not run: needs a cluster -->\n\n```python\nb\n```\n"
    assert code_of(f"{text}```python\nc\n```\n") == "\na" + "\n" * 8 + "c\n"


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if code_of(text)])
def test_a_pages_code_runs(page):
    exec(compile(code_of(PAGES[page]), ROOT / page, "exec"), {})


def test_the_commands_shown_have_options_that_exist():
    lines = [line for text in PAGES.values() for line in COMMAND.findall(text.replace("\\\n", ""))]
    assert lines
    for name, *arguments in (shlex.split(line, comments=True) for line in lines):
        get_command(app).commands[name].make_context(name, arguments)


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^::: ergodica\.(\w+)", PAGES["docs/api.md"], re.MULTILINE)
    assert set(ergodica.__all__) <= set(listed)


def test_docstring_examples_hold():
    names = [module.name for module in pkgutil.walk_packages(ergodica.__path__, "ergodica.")]
    names = [name for name in names if not re.search(r"__main__|torch", name)]  # which is an extra
    modules = [importlib.import_module(name) for name in names]
    failed, tried = map(sum, zip(*map(doctest.testmod, modules), strict=True))
    assert tried > 0 and failed == 0
