"""Rerun the experiments, and rewrite docs/papers/lu.md with its pictures."""

import platform
import time

import jax

from papers.lu import logistic, step_range, synthetic
from papers.lu.page import page
from papers.lu.shared import FOLDER

if __name__ == "__main__":
    results = [experiment.run() for experiment in (synthetic, logistic, step_range)]
    minutes = time.process_time() / 60
    machine = f"{minutes:.1f} CPU minutes on {platform.machine()}, JAX {jax.__version__}, float32"
    (FOLDER / "lu.md").write_text(page(*results, machine), encoding="utf-8")
