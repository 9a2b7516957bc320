"""The examples in docstrings and in the manual run as they stand."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import ergodica

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.stem: re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize("page", [page for page, blocks in EXAMPLES.items() if blocks])
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    if page == "interop":
        pytest.importorskip("pymc")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(EXAMPLES[page]), {})


def test_docstring_examples_hold():
    names = [module.name for module in pkgutil.walk_packages(ergodica.__path__, "ergodica.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    failed, tried = map(sum, zip(*map(doctest.testmod, modules), strict=True))
    assert tried > 0 and failed == 0
