"""Importing is quick, and changes nothing."""

import subprocess
import sys

SLOW = {"jinja2", "matplotlib", "pandas", "rich", "scipy", "xarray"}


def test_a_fit_needs_no_slow_library_until_it_is_shown():
    code = "import sys, ergodica; ergodica.Fit; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "ergodica.run.fit" in imported and SLOW.isdisjoint(imported)
