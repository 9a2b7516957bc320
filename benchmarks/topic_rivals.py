"""Topics of Wikipedia: perplexity and time, beside scikit-learn, gensim and tomotopy."""

import json
import sys
import tempfile
import time
from statistics import median

import arguments
import manual
import numpy as np
from processes import apart, output, start
from scipy import sparse

CORPUS, TOPICS, HOLDOUT, DOCUMENT_PRIOR = "text/docword.enwiki.txt.gz", 50, 1000, 0.1
LEVEL = 1.01  # a rival is stopped within this factor of our perplexity


def read_counts(folder):
    import pandas as pd

    entries = pd.read_csv(folder / CORPUS, sep=" ", skiprows=3, header=None, dtype=np.int32)
    document, word, count = entries.to_numpy().T
    return sparse.csr_matrix((count, (document - 1, word - 1)))


def scikit_learn(counts, passes=8):
    """Tuned online variational Bayes. Yields a label and the topics after each half pass."""
    from sklearn.decomposition import LatentDirichletAllocation

    model = LatentDirichletAllocation(
        TOPICS,
        doc_topic_prior=DOCUMENT_PRIOR,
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

    model = tomotopy.LDAModel(k=TOPICS, alpha=DOCUMENT_PRIOR, seed=0)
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


def score(topics, counts):
    """By document completion, as Ergodica scores its own."""
    from ergodica.files.corpus import read_corpus
    from ergodica.topics.completion import perplexity

    with read_corpus(counts, None, None, 10**6) as corpus:
        return perplexity(topics / topics.sum(1, keepdims=True), corpus, DOCUMENT_PRIOR)


def rival(folder, name, enough, limit):
    """Its first stage with a perplexity of `enough`, or else its last. Scoring is off the clock."""
    seconds, began = 0.0, time.perf_counter()
    counts = read_counts(folder)
    for label, topics in RIVALS[name](counts[:-HOLDOUT]):
        seconds += time.perf_counter() - began
        found = score(topics, counts[-HOLDOUT:])
        row = {"tool": name, "ran for": label, "seconds": seconds, "perplexity": found}
        if found <= enough or seconds > limit:
            break
        began = time.perf_counter()
    return row


def ours(folder, seed):
    """The command, which also scores and saves. A failed verdict stops the benchmark."""
    with tempfile.TemporaryDirectory() as out:
        flags = ["--topics", TOPICS, "--holdout", HOLDOUT, "--seed", seed, "--out", out, "--json"]
        began = time.perf_counter()
        printed = output(
            start([sys.executable, "-m", "ergodica", "topics", folder / CORPUS, *flags])
        )
        return time.perf_counter() - began, json.loads(printed)["perplexity"]


def main():
    options = arguments.parse(__doc__, RIVALS, seeds=3, limit=80.0)
    runs = [ours(options.data, seed) for seed in range(options.seeds)]
    seconds, found = map(median, zip(*runs, strict=True))
    rows = [{"tool": "Ergodica", "ran for": "defaults", "seconds": seconds, "perplexity": found}]
    rows += [apart(rival, options.data, x, LEVEL * found, options.limit) for x in options.names]
    manual.write("topic-rivals", rows, manual.machine(*options.names))


if __name__ == "__main__":
    main()
