"""Timing a regression, and the figures that a table gives for a fit at several seeds."""

import time
from statistics import median

ACROSS_SEEDS = {
    "mean's error": max,
    "sd's error": max,
    "quantile's error": max,
    "ESS": min,
    "passes": median,
    "MB": max,
    "seconds": median,
}


def timed_regression(*arguments, **options):
    """The fit, its summary, and its figures. The clock runs from before Ergodica is imported."""
    began = time.perf_counter()
    import ergodica as eg

    fit = eg.regression(*arguments, **options, progress=False)
    summary = fit.summary()
    figures = {"ESS": summary["ess_bulk"].min(), "seconds": time.perf_counter() - began}
    sizes = {"rows": fit.rows, "parameters": len(summary)}
    return fit, summary, sizes | figures | {"ok": fit.verdict.ok}


def failures(*runs):
    """A cell that counts failed verdicts, or none, so that a table without any has no column."""
    count = sum(not run["ok"] for run in runs)
    return {"verdicts failed": count} if count else {}


def cells(runs, *columns):
    """The worst or median of each column over the runs, and any failed verdicts."""
    across = {name: ACROSS_SEEDS.get(name, max)(run[name] for run in runs) for name in columns}
    return across | failures(*runs)
