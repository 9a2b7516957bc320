"""Topics of a corpus."""

import logging
import time
from contextlib import ExitStack
from typing import Any

import numpy as np

from ergodica.errors import DataError, SettingError
from ergodica.files.corpus import read_corpus
from ergodica.files.counts import Counts
from ergodica.recipe.arguments import require_count, require_positive
from ergodica.run.fit import Cost, Settings
from ergodica.run.progress import reporting
from ergodica.topics import completion, plan
from ergodica.topics.blocks import Blocks, Census
from ergodica.topics.chain import Chain, Target
from ergodica.topics.draws import draw_topics
from ergodica.topics.dynamics import METHODS, Method, Priors, method_named
from ergodica.topics.plan import Pace
from ergodica.topics.result import TopicFit
from ergodica.topics.search import find_mode
from ergodica.topics.verdict import judge

logger = logging.getLogger("ergodica")

PRIOR_RANGE = (1e-4, 1e3)


def topics(
    corpus: Any,
    topics: int = 20,
    *,
    holdout: int = 0,
    sampler: str | None = None,
    vocabulary: Any = None,
    stop_words: Any = None,
    word_prior: float | None = None,
    document_prior: float = 0.1,
    passes: int | None = None,
    draws: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> TopicFit:
    """Fit latent Dirichlet allocation, on minibatches that stream from a temporary file.

    Args:
        corpus: the path of a UCI bag-of-words file, of a text file with a document a line or of a
            folder of texts; a list of strings, or of lists of words; or a documents × words matrix.
        topics: how many to find.
        holdout: leave out this many documents from the end, and report their perplexity.
        sampler: "cir" (the default), or with the slower Gibbs local step "sgld", "sghmc", "sgrld"
            or "sgrhmc".
        vocabulary: a list of words, or the path of a file with one a line. It names the columns of
            counts, and for text it is the words to count.
        stop_words: a list or file of words to leave out of text, in place of the English ones.
        word_prior: the Dirichlet concentration of a topic's words. By default it is 2/K, or
            more for a large corpus, from 0.01 to 0.3.
        document_prior: that of a document's topics.
        passes: over the corpus while drawing. By default 3, or more where they are quick.
        draws: how many to keep. By default, up to 1,000 that fit in 32 MB.
        seed: the same seed gives the same draws.
        progress: as in `eg.sample`.

    Examples:
        >>> import ergodica as eg
        >>> texts = ["The cat and the dog, a cat", "Tax on a bank, a tax", "tax bank tax"] * 10
        >>> fit = eg.topics(texts, topics=2)
        >>> fit.top_words(2)["word"].tolist()
        ['tax', 'bank', 'cat', 'dog']
        >>> fit.topic_weights(["My dog chased a cat"]).round(2)
        array([[0.05, 0.95]])
    """
    began, name = time.perf_counter(), method_named(sampler)
    _check_options(topics, holdout, word_prior, document_prior, passes, draws, seed)
    method, rng, document_prior = METHODS[name], np.random.default_rng(seed), float(document_prior)
    with reporting(progress) as report, ExitStack() as stack:
        report("reading", None)
        most_words = plan.MOST_PARAMETERS // topics
        counts = stack.enter_context(read_corpus(corpus, vocabulary, stop_words, most_words))
        training, held_out = _split(counts, holdout)
        census = Census.of(training)
        _check_sizes(census, topics, draws, method)
        word_prior = float(word_prior or plan.word_prior_for(census, topics))

        def chain_of(method: Method) -> tuple[Chain, Pace]:
            blocks = stack.enter_context(Blocks.of(training, census, rng, by_token=method.gibbs))
            pace, priors = Pace.of(blocks, census, topics), Priors(word_prior, document_prior)
            target = Target(priors, pace.batches, census.frequencies.astype(np.float32))
            return Chain(method, target, blocks, pace.batches), pace

        chain, pace = chain_of(METHODS["cir"])
        mode, steps = find_mode(chain, rng, topics, pace.warmup(topics, passes), report)
        work = steps / pace.batches
        if method is not chain.method:
            chain, pace = chain_of(method)
            chain = chain.around(mode)
        times = pace.drawing(mode.size, passes, draws)
        drawn = draw_topics(chain, rng, mode, times, report)

        theta, sizes = word_prior + drawn.counts, drawn.counts.sum(1)
        mean = theta / theta.sum(1, keepdims=True)
        score = completion.perplexity(mean, held_out, document_prior) if holdout else None

    step_size = float(method.step_size(times[0, 0]))
    settings = Settings(
        sampler=name,
        integrator=str(method.sampler.integrator),
        step_size=step_size,
        batch_size=round(len(training) / pace.batches) if pace.batches > 1 else None,
        batches="uniform" if pace.batches > 1 else "all rows",
        control_variate=pace.batches > 1,
        metric="diagonal" if method.euclidean else "given",
        temperature=1.0,
        warmup=steps,
        thin=times.shape[1],
        seed=int(seed),
        precision="float32",
        repairs=(),
    )
    verdict = judge(drawn, word_prior, times.sum(), method.gibbs)
    if not verdict.ok:
        logger.warning("%s", verdict)
    return TopicFit(
        {"topics": drawn.topics[None]},
        {"step_size": np.full((1, len(times)), step_size)},
        settings,
        Cost(work + times.size / pace.batches, time.perf_counter() - began),
        verdict,
        topics=mean,
        vocabulary=list(counts.vocabulary),
        shares=sizes / sizes.sum(),
        documents=len(training),
        tokens=int(census.tokens.sum()),
        word_prior=word_prior,
        document_prior=document_prior,
        perplexity=score,
    )


def _split(corpus: Counts, holdout: int) -> tuple[Counts, Counts]:
    if not (len(corpus) and corpus.vocabulary):
        raise DataError(
            "The corpus has no words to count. In text, a word has two or more letters, is not a "
            "stop word and, among 100 documents or more, occurs in two of them."
        )
    if holdout >= len(corpus):
        raise SettingError(
            f"A holdout of {holdout:,} leaves none of the {len(corpus):,} documents to train on. "
            "Hold out fewer."
        )
    cut = len(corpus) - holdout
    if holdout:
        completion.require_scorable(corpus.part(cut, len(corpus)))
    return corpus.part(0, cut), corpus.part(cut, len(corpus))


def _check_options(
    topics: Any, holdout: Any, word_prior: Any, prior: Any, passes: Any, draws: Any, seed: Any
) -> None:
    require_count("topics", topics)
    require_count("holdout", holdout, minimum=0)
    require_count("passes", 1 if passes is None else passes)
    require_count("draws", 2 if draws is None else draws, minimum=2)
    require_count("seed", seed, minimum=0)
    limits = ("topics", topics, plan.MOST_TOPICS), ("passes", passes or 1, plan.MOST_PASSES)
    for name, count, most in limits:
        if count > most:
            raise SettingError(f"{name} is {count:,}, and the limit is {most:,}. Ask for fewer.")
    low, high = PRIOR_RANGE
    given = {"word_prior": 1 if word_prior is None else word_prior, "document_prior": prior}
    for name, value in given.items():
        require_positive(name, value)
        if not low <= value <= high:
            raise SettingError(f"{name} must be from {low:g} to {high:g}, but is {value:g}.")


def _check_sizes(census: Census, topics: int, draws: int | None, method: Method) -> None:
    if not census.tokens.any():
        raise DataError("The documents to train on are all empty, or have only unknown words.")
    if (draws or 0) > (most := plan.MOST_DRAWN_NUMBERS // (topics * len(census.frequencies))):
        raise SettingError(f"{draws:,} draws would take more than 2 GB. Keep {most:,} or fewer.")
    if method.gibbs and census.tokens.max() > (most := plan.MOST_GIBBS_NUMBERS // topics):
        raise DataError(
            f"Document {census.tokens.argmax() + 1:,} has {census.tokens.max():,} tokens, and with "
            f"this many topics the Gibbs local step takes {most:,}. Use the default sampler."
        )
