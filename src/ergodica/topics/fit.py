"""`eg.topics`. Its slow imports are inside the function, so that progress is shown first."""

import logging
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

from ergodica.run.progress import reporting

if TYPE_CHECKING:
    from ergodica.topics.result import TopicFit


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
) -> "TopicFit":
    """Fit latent Dirichlet allocation, on minibatches that stream from a temporary file.

    Args:
        corpus: the path of a UCI bag-of-words file, of a text file with a document a line or of a
            folder of texts; a list of strings, or of lists of words; or a documents × words matrix.
        topics: how many to find.
        holdout: leave out this many documents from the end, and report their perplexity.
        sampler: "cir" (the default), or with the slower Gibbs local step "sgld", "sghmc", "sgrld"
            or "sgrhmc".
        vocabulary: a list of words, or the path of a file with one a line. It names the columns of
            counts, and for text it is the words to count, in any letter case.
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
    with reporting(progress) as report, ExitStack() as stack:
        from ergodica.files.corpus import read_corpus
        from ergodica.run.settings import Cost, Settings
        from ergodica.topics import completion, plan
        from ergodica.topics.blocks import Blocks, CorpusTotals
        from ergodica.topics.chain import TopicChain, TopicPosterior
        from ergodica.topics.draws import draw_topics
        from ergodica.topics.dynamics import METHODS, Priors, TopicSampler, method_named
        from ergodica.topics.result import TopicFit
        from ergodica.topics.search import find_mode
        from ergodica.topics.verdict import judge

        began, name = time.perf_counter(), method_named(sampler)
        plan.check_options(topics, holdout, word_prior, document_prior, passes, draws, seed)
        method, rng = METHODS[name], np.random.default_rng(seed)
        document_prior = float(document_prior)
        report("reading the corpus", None)
        most_words = plan.MOST_PARAMETERS // topics
        counts = stack.enter_context(read_corpus(corpus, vocabulary, stop_words, most_words))
        training, held_out = completion.hold_out(counts, holdout)
        totals = CorpusTotals.of(training)
        plan.check_sizes(totals, topics, draws, method.gibbs)
        word_prior = float(word_prior or plan.word_prior_for(totals, topics))

        def chain_of(method: TopicSampler) -> tuple[TopicChain, plan.BatchPlan]:
            report("shuffling the documents", None)
            blocks = stack.enter_context(Blocks.of(training, totals, rng, by_token=method.gibbs))
            batching = plan.BatchPlan.of(blocks, totals, topics)
            priors = Priors(word_prior, document_prior)
            target = TopicPosterior(priors, batching.batches, totals.frequencies.astype(np.float32))
            report("compiling", None)
            return TopicChain(method, target, blocks, batching.batches), batching

        chain, batching = chain_of(METHODS["cir"])
        mode, steps = find_mode(chain, rng, topics, batching.warmup(topics, passes), report)
        work = steps / batching.batches
        if method is not chain.method:
            chain, batching = chain_of(method)
            chain = chain.around(mode)
        times = batching.drawing(mode.size, passes, draws)
        drawn = draw_topics(chain, rng, mode, times, report)

        report("checking the draws", None)
        theta, sizes = word_prior + drawn.counts, drawn.counts.sum(1)
        mean = theta / theta.sum(1, keepdims=True)
        score = completion.perplexity(mean, held_out, document_prior) if holdout else None

    step_size = float(method.step_size(times[0, 0]))
    settings = Settings(
        sampler=name,
        integrator=str(method.sampler.integrator),
        step_size=step_size,
        batch_size=round(len(training) / batching.batches) if batching.batches > 1 else None,
        batches="uniform" if batching.batches > 1 else "all rows",
        control_variate=batching.batches > 1,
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
        logging.getLogger("ergodica").warning("%s", verdict)
    return TopicFit(
        {"topics": drawn.topics[None]},
        {"step_size": np.full((1, len(times)), step_size)},
        settings,
        Cost(work + times.size / batching.batches, time.perf_counter() - began),
        verdict,
        topics=mean,
        vocabulary=list(counts.vocabulary),
        shares=sizes / sizes.sum(),
        documents=len(training),
        tokens=int(totals.tokens.sum()),
        word_prior=word_prior,
        document_prior=document_prior,
        perplexity=score,
        _has_pieces=False,
    )
