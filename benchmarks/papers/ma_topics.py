"""Rerun Ma, Chen and Fox's comparison of four samplers on the topics of Wikipedia.

cd benchmarks && python -m papers.ma_topics --data FOLDER    # rewrites docs/papers/ma-topics.md

With --tune it prints the trials on training documents from which STEPS were chosen.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from ergodica.files.corpus import read_corpus
from ergodica.topics.blocks import Blocks, CorpusTotals
from ergodica.topics.chain import CHUNK, TopicChain, TopicPosterior
from ergodica.topics.completion import perplexity
from ergodica.topics.dynamics import METHODS, Priors
from ergodica.topics.local import GIBBS_SWEEPS

FOLDER = Path(__file__).resolve().parents[2] / "docs/papers"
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
    "sgld": "2,530 to 2,620",
    "sghmc": "2,420 to 2,490",
    "sgrld": "1,490 to 1,520",
    "sgrhmc": "1,400 to 1,480",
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
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        return dict(zip(jobs, pool.map(function, jobs), strict=True))


def tune(data, names):
    jobs = [(name, step, 0) for name in names or TRIED for step in TRIED[name]]
    trial = partial(curve, data, TRAINING - SCORED, TUNING_SEEN, 1)
    for (name, step, _), (_, scores) in in_parallel(trial, jobs).items():
        print(f"{name:7} {step:<6} {scores[-1]:.0f}")


def write_page(curves, runs, seconds):
    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    rows = []
    for colour, name in enumerate(STEPS):
        own = [found for job, found in curves.items() if job[0] == name]
        for run, (seen, scores) in enumerate(own):
            axes.plot(seen, scores, f"C{colour}.-", lw=1, label=None if run else name.upper())
        finals = ", ".join(f"{scores[-1]:,.0f}" for _, scores in own)
        tried = ", ".join(f"**{s}**" if s == STEPS[name] else str(s) for s in TRIED[name])
        rows.append(f"| {name.upper()} | {tried} | {finals} | {PAPER[name]} |")
    axes.set(xlabel="documents seen", ylabel="held-out perplexity")
    axes.legend()
    figure.savefig(FOLDER / "ma-topics.png", dpi=110)
    page = PAGE.format(rows="\n".join(rows), runs=runs, seconds=seconds)
    (FOLDER / "ma-topics.md").write_text(page, encoding="utf-8")


PAGE = f"""# Ma, Chen and Fox (2015): topics of Wikipedia

The paper's comparison of four samplers on online LDA, as perplexity against documents seen.

![Held-out perplexity of the four samplers against documents seen](ma-topics.png)

| sampler | steps tried, and **used** | after {SEEN:,} documents, each run | the paper's, read from its plot |
|---|---|---|---|
{{rows}}

As in the paper, nearly all of the gain is the Riemannian metric's, though here it is about a quarter
of the perplexity and there about two fifths. The paper finds that momentum adds a few percent to
each. Here it helps a little with the metric and hurts a little without, which one run cannot tell
from chance. For all but SGRLD the best step is at an end of those tried, so finer tuning may help.

## Settings

The corpus is {TRAINING:,} English Wikipedia articles over 8,000 words, and {SCORED:,} more are scored by
[document completion](../topics.md#perplexity). The paper's corpus, vocabulary and score are others,
so compare the order and the ratios, not the levels. We had the paper but not its supplement.

- There are {TOPICS} topics, about {BATCH} documents a batch and {GIBBS_SWEEPS} Gibbs sweeps, half of them dropped. Both
  priors are {PRIORS.word} for all four samplers. Each θ starts from Gamma(1, 1), and is reflected at zero.
- Steps are constant. Each is the best of those tried after {TUNING_SEEN:,} documents, on a split of the
  training documents. Friction and mass are 1. SGRHMC uses the splitting integrator, since its
  friction θ is unbounded.
- A point scores the mean of the later half of the draws so far.
- These runs have none of what [`eg.topics`](../topics.md) adds: no warm-up, no control variate,
  and no scaling for SGLD and SGHMC.

`cd benchmarks && python -m papers.ma_topics --data FOLDER` rewrites this page. Runs of each
sampler (`--runs`): {{runs}}. It took {{seconds:.0f}} s on two cores.
"""  # noqa: E501


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--tune", nargs="*", choices=TRIED, metavar="SAMPLER")
    options = parser.parse_args()
    if options.tune is not None:
        return tune(options.data, options.tune)
    began = time.perf_counter()
    jobs = [(name, step, seed) for name, step in STEPS.items() for seed in range(options.runs)]
    curves = in_parallel(partial(curve, options.data, TRAINING, SEEN, 8), jobs)
    write_page(curves, options.runs, time.perf_counter() - began)


if __name__ == "__main__":
    main()
