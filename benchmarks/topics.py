"""Topics of Wikipedia: perplexity against time, beside scikit-learn, gensim and tomotopy.

    python benchmarks/topics.py --data FOLDER [--rivals PYTHON] [TOOL ...]
    python benchmarks/topics.py --data FOLDER --release PYTHON ergodica
    python benchmarks/topics.py --data FOLDER --sizes
    python benchmarks/topics.py --data FOLDER --samplers
    python benchmarks/topics.py --spread
    python benchmarks/topics.py --million

In the race each tool has a new process on one core, and its time includes starting, reading the
corpus and compiling. FOLDER/../tools/perplexity.py scores them all, off the clock.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from processes import COLD, add_release_option, compared, in_turn, start
from scipy import sparse

TOPICS, HOLDOUT = 50, 1000
FINISH = 2193  # the perplexity at which a rival is stopped
SAMPLERS = ["cir", "sgld", "sghmc", "sgrld", "sgrhmc"]


def read_counts(path):
    import pandas as pd

    entries = pd.read_csv(path, sep=" ", skiprows=3, header=None, dtype=np.int32).to_numpy()
    return sparse.csr_matrix((entries[:, 2], (entries[:, 0] - 1, entries[:, 1] - 1)))


def scikit_learn(counts, topics=TOPICS, passes=8):
    """Tuned online variational Bayes. Yields a label and the topics after each half pass."""
    from sklearn.decomposition import LatentDirichletAllocation

    model = LatentDirichletAllocation(
        topics,
        doc_topic_prior=0.1,
        topic_word_prior=0.3,
        batch_size=256,
        learning_decay=0.51,
        max_doc_update_iter=20,
        total_samples=counts.shape[0],
        random_state=0,
    )
    counts, middle = counts.astype(np.float32), counts.shape[0] // 512 * 256
    for half, part in enumerate([counts[:middle], counts[middle:]] * passes, 1):
        yield f"{half / 2:g} passes", model.partial_fit(part).components_


def gensim(counts):
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    words = {column: str(column) for column in range(counts.shape[1])}
    corpus = Sparse2Corpus(counts, documents_columns=False)
    yield "defaults", LdaModel(corpus, TOPICS, words, random_state=0).get_topics()


def tomotopy(counts, sweeps=300):
    import tomotopy

    model = tomotopy.LDAModel(k=TOPICS, alpha=0.1, seed=0)
    names = np.array([str(column) for column in range(counts.shape[1])], object)
    for row in counts:
        model.add_doc(np.repeat(names[row.indices], row.data).tolist())
    for done in range(25, sweeps + 1, 25):
        model.train(25, workers=1)
        topics = np.full((TOPICS, counts.shape[1]), 1e-12)
        columns = [int(word) for word in model.used_vocabs]
        topics[:, columns] = [model.get_topic_word_dist(k) for k in range(TOPICS)]
        yield f"{done} sweeps", topics


RIVALS = {"scikit-learn": scikit_learn, "gensim": gensim, "tomotopy": tomotopy}


def serve(name, corpus, folder):
    """In a rival's process: save each stage, and wait while it is scored."""
    for label, topics in RIVALS[name](read_counts(corpus)[:-HOLDOUT]):
        np.save(Path(folder, "topics.npy"), topics)
        print(label, flush=True)
        if not sys.stdin.readline():
            break


def race(options):
    corpus = options.data / "text/docword.enwiki.txt.gz"
    score = runpy.run_path(str(options.data / "../tools/perplexity.py"))["perplexity"]
    env = os.environ | COLD | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")

    def ours(python, seed):
        with tempfile.TemporaryDirectory() as folder:
            flags = ["--topics", TOPICS, "--holdout", HOLDOUT, "--seed", seed, "--out", folder]
            began, quiet = time.perf_counter(), subprocess.DEVNULL
            command = [python, "-m", "ergodica", "topics", corpus, *flags]
            _, status, usage = os.wait4(start(command, env=env, stdout=quiet, stderr=quiet).pid, 0)
            seconds = time.perf_counter() - began
            assert status == 0, f"ergodica topics ended with status {status}"
            found = float(score(np.load(Path(folder, "topics.npy"))))
            return {"perplexity": found, "MB": usage.ru_maxrss / 1024, "seconds": seconds}

    def rival(name):
        """The seconds to reach the finish, if it does so within the limit."""
        with tempfile.TemporaryDirectory() as folder:
            command = [options.rivals, __file__, "--serve", name, corpus, folder]
            seconds, began = 0.0, time.perf_counter()
            with start(command, env=env, stdin=subprocess.PIPE) as process:
                for label in process.stdout:
                    seconds += time.perf_counter() - began
                    found = score(np.load(Path(folder, "topics.npy")))
                    print(f"| {name} | {label.strip()} | {seconds:.1f} | {found:.1f} |", flush=True)
                    if found <= FINISH:
                        return seconds
                    if seconds > options.limit:
                        break
                    began = time.perf_counter()
                    print(file=process.stdin, flush=True)
        return None

    tools, runs = options.tools or ["ergodica", *RIVALS], []
    for seed in range(options.seeds if "ergodica" in tools else 0):
        runs += in_turn(ours, options.release, seed=seed)
    if runs:
        runs = [run | {"tool": "Ergodica"} for run in runs]
        table = compared(runs, "tool", {"perplexity": "max", "MB": "max"})
        print(table.round(2).to_string(), flush=True)
    if set(tools) & set(RIVALS):
        print("\n| tool | stage | seconds | perplexity |\n|---|---|---|---|")
    times = {name: rival(name) for name in RIVALS if name in tools}
    if runs and times.get("scikit-learn"):
        share = table["seconds"].item() / times["scikit-learn"]
        print(f"\nOur median time over scikit-learn's: {share:.2f}")


def stored(path, documents):
    from ergodica.files.corpus import read_corpus

    with read_corpus(path, None, None, 10**6) as corpus:
        return sparse.vstack(list(corpus.part(0, documents).slabs()), "csr")


def sizes(data):
    """The defaults at other sizes, beside scikit-learn for as long, on training documents only."""
    import ergodica as eg

    full = stored(data / "text/docword.enwiki.txt.gz", 14_000)
    leads = stored(data / "text/enwiki_leads.txt.gz", 8000)
    print("| corpus | topics | seconds | perplexity | scikit-learn |\n|---|---|---|---|---|")
    for name, counts, topics in [
        ("articles", full, 10),
        ("articles", full, 200),
        ("leads", leads, 50),
    ]:
        fit, began = eg.topics(counts, topics, holdout=HOLDOUT, progress=False), time.perf_counter()
        stages, seconds = scikit_learn(sparse.csr_matrix(counts[:-HOLDOUT]), topics, passes=100), 0
        while seconds < fit.cost.seconds:
            (_, theirs), seconds = next(stages), time.perf_counter() - began
        their_score = replace(fit, topics=theirs).score(counts[-HOLDOUT:])
        cells = (
            f"{fit.cost.seconds:.1f} | {fit.perplexity:.0f} | {their_score:.0f} in {seconds:.1f} s"
        )
        print(f"| {name} | {topics} | {cells} |", flush=True)


def samplers(data):
    """Each sampler as `eg.topics` runs it, on some of the training documents."""
    import ergodica as eg

    counts = stored(data / "text/docword.enwiki.txt.gz", 1500)
    print("| sampler | seconds | perplexity | verdict |\n|---|---|---|---|")
    for name in SAMPLERS:
        fit = eg.topics(counts, 20, holdout=500, sampler=name, progress=False)
        cells = f"{fit.cost.seconds:.1f} | {fit.perplexity:.0f} | {fit.verdict.reasons or 'ok'}"
        print(f"| {name} | {cells} |", flush=True)


def million():
    """Planted topics in a million short documents."""
    from planted import distances

    import ergodica as eg

    rng, size, words, topics, length = np.random.default_rng(0), 10**6, 1000, 10, 12
    truth, chosen = rng.dirichlet(np.full(words, 0.05), topics), rng.integers(topics, size=size)
    tokens = np.empty((size, length), np.int32)
    for topic, probabilities in enumerate(truth):
        tokens[chosen == topic] = rng.choice(
            words, ((chosen == topic).sum(), length), p=probabilities
        )
    starts = np.arange(0, tokens.size + 1, length)
    counts = sparse.csr_array(
        (np.ones(tokens.size, np.int8), tokens.ravel(), starts), (size, words)
    )
    fit = eg.topics(counts, topics, progress=False)
    print(
        f"{fit.cost.seconds:.0f} s, TV up to {distances(truth, fit.topics).max():.3f}", fit.verdict
    )


def spread():
    """Each topic's five top words against collapsed Gibbs: the median, and the range."""
    from planted import collapsed_gibbs, planted

    import ergodica as eg

    print("| documents | sampler | batch | sd ratio | error of the mean, in sd | TV |")
    print("|---|---|---|---|---|---|")
    for shape, sweeps, runs in [
        ((100, 60, 4, 50), 1500, [(name, None) for name in SAMPLERS]),
        ((2000, 100, 5, 40), 300, [("cir", None), ("cir", 3), ("sgrld", None)]),
    ]:
        counts, truth = planted(*shape, sparsity=0.2)
        fits = [eg.topics(counts, len(truth), sampler=name, passes=n) for name, n in runs]
        reference = collapsed_gibbs(counts, fits[0].topics, fits[0].word_prior, 0.1, 4, sweeps)
        mean, sd = reference.mean((0, 1)), reference.std((0, 1))
        top = mean >= np.sort(mean)[:, -5:-4]
        for (name, passes), fit in zip(runs, fits, strict=True):
            order = abs(mean[:, None] - fit.topics[None]).sum(-1).argmin(1)
            ratios = (fit.draws["topics"][0].std(0)[order] / sd)[top]
            errors = abs(fit.topics[order] - mean)
            cells = [
                shape[0],
                name + (f", {passes} passes" if passes else ""),
                fit.settings.batch_size or "all",
                f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})",
                f"{np.median((errors / sd)[top]):.2f} (up to {(errors / sd)[top].max():.2f})",
                f"{errors.sum(1).mean() / 2:.3f}",
            ]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="*", help=f"of ergodica, {', '.join(RIVALS)}")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rivals", default=sys.executable, help="a Python that has the rivals")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--limit", type=float, default=120, help="a rival's seconds")
    for flag in ("--sizes", "--samplers", "--spread", "--million"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--serve", nargs=3, help=argparse.SUPPRESS)
    add_release_option(parser)
    options = parser.parse_args()
    if options.serve:
        serve(*options.serve)
    elif options.spread:
        spread()
    elif options.million:
        million()
    elif options.data is None:
        parser.error("--data is required")
    elif options.sizes:
        sizes(options.data)
    elif options.samplers:
        samplers(options.data)
    else:
        race(options)


if __name__ == "__main__":
    main()
