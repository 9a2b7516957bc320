"""The samplers of `eg.topics`: on Wikipedia, and on planted topics beside collapsed Gibbs."""

import arguments
import fits
import manual
import numpy as np
from planted import collapsed_gibbs, planted
from processes import apart
from topic_rivals import read_counts

import ergodica as eg

SAMPLERS = ["cir", "sgld", "sghmc", "sgrld", "sgrhmc"]
# The arguments of `planted`, the reference's sweeps, and each run's sampler and passes.
PLANTED = [
    ((100, 60, 4, 50), 1500, [(name, None) for name in SAMPLERS]),
    ((2000, 100, 5, 40), 300, [("cir", None), ("cir", 3), ("sgrld", None)]),
]


def on_wikipedia(folder, sampler):
    fit = eg.topics(read_counts(folder)[:1500], 20, holdout=500, sampler=sampler, progress=False)
    return {"seconds": fit.cost.seconds, "perplexity": fit.perplexity, "ok": fit.verdict.ok}


def spread(shape, sweeps, runs):
    """A row for each run, on each topic's five top words."""
    counts, truth = planted(*shape, sparsity=0.2)
    found = [eg.topics(counts, len(truth), sampler=x, passes=n, progress=False) for x, n in runs]
    reference = collapsed_gibbs(counts, found[0].topics, found[0].word_prior, 0.1, 4, sweeps)
    mean, sd = reference.mean((0, 1)), reference.std((0, 1))
    top = mean >= np.sort(mean)[:, -5:-4]
    for (name, passes), fit in zip(runs, found, strict=True):
        order = abs(mean[:, None] - fit.topics[None]).sum(-1).argmin(1)
        ratios = (fit.draws["topics"][0].std(0)[order] / sd)[top]
        errors = (abs(fit.topics[order] - mean) / sd)[top]
        yield {
            "documents": shape[0],
            "sampler": f"`{name}`" + (f", {passes} passes" if passes else ""),
            "ratio of sds": f"{np.median(ratios):.2f} ({ratios.min():.2f}–{ratios.max():.2f})",
            "mean's error": f"{np.median(errors):.2f} ({errors.max():.2f})",
        }


def main():
    options = arguments.parse(__doc__, SAMPLERS)
    runs = {name: [apart(on_wikipedia, options.data, name)] for name in options.names}
    rows = [{"sampler": f"`{x}`"} | fits.cells(runs[x], "seconds", "perplexity") for x in runs]
    manual.write("topic-samplers", rows)
    manual.write("topic-spread", [row for case in PLANTED for row in spread(*case)])


if __name__ == "__main__":
    main()
