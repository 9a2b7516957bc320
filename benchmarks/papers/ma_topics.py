"""Ma, Chen and Fox's comparison of four samplers on the topics of Wikipedia.

With --tune it prints the trials on training documents from which STEPS were chosen.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import arguments
import manual
import matplotlib.pyplot as plt
import numpy as np
from processes import all_cores

from ergodica.files.corpus import read_corpus
from ergodica.topics.blocks import Blocks, CorpusTotals
from ergodica.topics.chain import CHUNK, TopicChain, TopicPosterior
from ergodica.topics.completion import perplexity
from ergodica.topics.dynamics import METHODS, Priors

TOPICS, BATCH, PRIORS = 50, 50, Priors(word=0.1, document=0.1)
TRAINING, SCORED, SEEN, TUNING_SEEN = 14_000, 1000, 10_000, 2000
TRIED = {
    "sgld": [0.01, 0.03],
    "sghmc": [0.03, 0.1],
    "sgrld": [0.004, 0.008, 0.016],
    "sgrhmc": [0.04, 0.08, 0.16],
}
STEPS = {"sgld": 0.01, "sghmc": 0.1, "sgrld": 0.008, "sgrhmc": 0.16}
PAPER = {
    "sgld": "2,530–2,620",
    "sghmc": "2,420–2,490",
    "sgrld": "1,490–1,520",
    "sgrhmc": "1,400–1,480",
}


def curve(data, training, seen, points, job):
    """Documents seen, and the perplexity of the mean of the later half of the draws so far."""
    name, step, seed = job
    rng = np.random.default_rng(seed)
    with read_corpus(data / "text/docword.enwiki.txt.gz", None, None, 10**6) as corpus:
        train, scored = corpus.part(0, training), corpus.part(training, training + SCORED)
        with Blocks.of(train, CorpusTotals.of(train), rng, by_token=True) as blocks:
            batches = blocks.size // round(blocks.size * BATCH / training)
            blocks = replace(blocks, size=blocks.size - blocks.size % batches)
            method = replace(METHODS[name], step_size=lambda size: size)
            chain = TopicChain(
                method, TopicPosterior(PRIORS, batches, frequencies=None), blocks, batches
            )
            chunks = round(seen / training * batches / CHUNK)
            start = rng.gamma(1, size=(len(corpus.vocabulary), TOPICS))
            segments = chain.run(rng, start, np.full(chunks * CHUNK, step), temperature=1)
            draws = [np.asarray(each.theta / each.theta.sum(0, keepdims=True)) for each in segments]
        ends = np.unique(np.geomspace(chunks, 2, points).round().astype(int))
        scores = [
            perplexity(np.mean(draws[end // 2 : end], 0).T, scored, PRIORS.document) for end in ends
        ]
    return ends * CHUNK * training / batches, np.array(scores)


def in_parallel(function, jobs):
    with ProcessPoolExecutor(all_cores(), multiprocessing.get_context("spawn")) as pool:
        return dict(zip(jobs, pool.map(function, jobs), strict=True))


def tune(data, names):
    jobs = [(name, step, 0) for name in names for step in TRIED[name]]
    trial = partial(curve, data, TRAINING - SCORED, TUNING_SEEN, 1)
    for (name, step, _), (_, scores) in in_parallel(trial, jobs).items():
        print(f"{name:7} {step:<6} {scores[-1]:.0f}")


def write(curves):
    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    rows = []
    for (name, used, _), (seen, scores) in curves.items():
        axes.plot(seen, scores, ".-", lw=1, label=name.upper())
        tried = ", ".join(f"**{step}**" if step == used else str(step) for step in TRIED[name])
        row = {"sampler": name.upper(), "steps tried": tried, "perplexity": scores[-1]}
        rows.append(row | {"the paper's": PAPER[name]})
    axes.set(xlabel="documents seen", ylabel="held-out perplexity")
    axes.legend()
    manual.write("ma-topics", rows)
    manual.picture(figure, "papers/ma-topics.png", dpi=110)


def main():
    options = arguments.parse(__doc__, STEPS, tune=False, seen=SEEN)
    if options.tune:
        return tune(options.data, options.names)
    jobs = [(name, STEPS[name], 0) for name in options.names]
    write(in_parallel(partial(curve, options.data, TRAINING, options.seen, 8), jobs))


if __name__ == "__main__":
    main()
