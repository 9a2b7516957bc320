"""What is shipped, what it needs, and what importing it does. `make test-install` installs it."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from collections import Counter
from importlib.metadata import packages_distributions
from pathlib import Path
from zipfile import ZipFile

from hatchling.build import build_wheel
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/ergodica"

IMPORTS = """
import os, sys, jax

before = dict(jax.config.values), dict(os.environ)
import ergodica

ergodica.Fit, ergodica.from_numpyro, ergodica.from_pymc
slow = {"jinja2", "matplotlib", "numpyro", "pandas", "pymc", "rich", "scipy", "xarray"}
assert not slow & sys.modules.keys(), slow & sys.modules.keys()

from ergodica import *

assert before[0].items() <= jax.config.values.items() and dict(os.environ) == before[1]
"""


def test_importing_is_lazy_and_leaves_jax_and_the_environment_as_they_were():
    environment = {name: x for name, x in os.environ.items() if not name.startswith(("JAX", "XLA"))}
    subprocess.run([sys.executable, "-c", IMPORTS], check=True, env=environment)


def test_the_wheel_holds_every_file_of_the_package(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    with ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        shipped = set(wheel.namelist())
    files = [path for path in PACKAGE.rglob("*.*") if path.suffix != ".pyc"]
    expected = {path.relative_to(PACKAGE.parent).as_posix() for path in files}
    assert {"ergodica/py.typed", "ergodica/__init__.pyi"} < expected <= shipped


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_the_dependencies_are_what_the_code_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared = {Requirement(line).name for line in project["dependencies"]}
    modules = {module for path in PACKAGE.rglob("*.py") for module in imported_by(path)}
    modules -= {*sys.stdlib_module_names, "ergodica", "jaxlib"}  # JAX chooses its own jaxlib
    modules -= {"arviz", "numpyro", "pyarrow", "pymc", "pytensor", "torch"}  # from the extras
    providers = packages_distributions()
    imported = {canonicalize_name(providers[module][0]) for module in modules}
    indirect = {"h5netcdf", "h5py", "ml-dtypes"}  # JAX and xarray import those
    assert imported | indirect == declared


def test_no_two_classes_have_one_name():
    sources = (path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"(?m)^class (\w+)", text))
    assert [name for name, count in names.items() if count > 1] == []
