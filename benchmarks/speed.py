"""Accuracy, memory and time of `eg.sample` on the tall posteriors and the midsize tables."""

import time
from statistics import median

import arguments
import fits
import manual
import midsize
import tall
from processes import MemoryWatch, apart
from race.track import POSTERIORS as RACED

import ergodica as eg

POSTERIORS = tall.POSTERIORS | midsize.TABLES
ACCURACY = "mean's error", "sd's error", "ESS"


def measure(folder, name, seed):
    posterior = POSTERIORS[name](folder)
    reference = midsize.references().get(name) or tall.reference(folder, name)
    memory, began = MemoryWatch(), time.perf_counter()
    fit = eg.sample(posterior.model, posterior.data, seed=seed, progress=False)
    seconds, megabytes = time.perf_counter() - began, memory.peak - memory.before
    errors = tall.errors(tall.named_draws(posterior, fit.draws), reference["parameters"])
    return errors.abs().max().add_suffix("'s error").to_dict() | {
        "ok": fit.verdict.ok,
        "ESS": fit.summary()["ess_bulk"].min(),
        "passes": fit.cost.full_gradients,
        "MB": megabytes,
        "seconds": seconds,
    }


def tall_row(folder, name, seeds):
    """One core and two take turns. A time that the race measures is quoted from there."""
    pairs = [[apart(measure, folder, name, seed, cores=n) for n in (1, 2)] for seed in seeds]
    one, two = zip(*pairs, strict=True)
    row = {"posterior": name} | fits.cells(one, *ACCURACY, "passes", "MB", "seconds")
    row["gain from a second core"] = row["seconds"] / median(run["seconds"] for run in two)
    if name in RACED:
        row["seconds"] = manual.quote("rivals.md", "race", "Ergodica", name)
    return row | fits.failures(*one, *two)


def midsize_row(folder, name, seeds):
    runs = [apart(measure, folder, name, seed) for seed in seeds]
    return {"table": name} | fits.cells(runs, *ACCURACY, "seconds")


def main():
    options = arguments.parse(__doc__, POSTERIORS, seeds=5)
    tables = ("tall", tall.POSTERIORS, tall_row), ("midsize", midsize.TABLES, midsize_row)
    for table, members, row in tables:
        names = [name for name in options.names if name in members]
        manual.write(table, [row(options.data, name, range(options.seeds)) for name in names])


if __name__ == "__main__":
    main()
