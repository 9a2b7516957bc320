"""The command `topics`. It imports the slow modules only when it runs."""

from collections.abc import Callable
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ergodica.cli.delivery import Delivery, Writers
from ergodica.cli.messages import plain_messages, with_verdict
from ergodica.cli.options import Json, Overwrite, Seed
from ergodica.cli.process import importing

if TYPE_CHECKING:
    from ergodica.topics.result import TopicFit

RESULTS = ("topics.npy", "vocabulary.txt", "top_words.csv", "fit.nc")
CORPUS = "A UCI bag-of-words file, a text file with a document a line, or a folder of texts."
SAMPLERS = "cir, or with the slower Gibbs local step sgld, sghmc, sgrld or sgrhmc."


def topics(
    corpus: Annotated[Path, Argument(help=CORPUS)],
    topics: Annotated[int, Option(metavar="K", min=1, help="How many topics to find.")] = 20,
    holdout: Annotated[
        int, Option(metavar="N", min=0, help="Score the last N documents, and train on the rest.")
    ] = 0,
    sampler: Annotated[str, Option(metavar="NAME", help=SAMPLERS)] = "cir",
    vocabulary: Annotated[
        Path | None, Option(metavar="FILE", help="A word a line, in place of vocab.X or all words.")
    ] = None,
    stop_words: Annotated[
        Path | None,
        Option(metavar="FILE", help="Words to leave out of text, in place of English ones."),
    ] = None,
    passes: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Passes while drawing.  [default: 3, or more if quick]"),
    ] = None,
    words: Annotated[int, Option(metavar="N", min=1, help="Top words to show of a topic.")] = 10,
    seed: Seed = 0,
    json: Json = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help=f"Write {', '.join(RESULTS)} in DIR.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the topics of a corpus, by latent Dirichlet allocation.

    Exit status: 0 done, 2 refused input, 3 done but the verdict failed.
    """
    with plain_messages(), Delivery(out, overwrite, RESULTS) as delivery:
        with importing():
            from ergodica.topics import fit, search  # noqa: F401

        result = fit.topics(
            corpus,
            topics,
            holdout=holdout,
            sampler=sampler,
            vocabulary=vocabulary,
            stop_words=stop_words,
            passes=passes,
            seed=seed,
        )

        def describe(seconds: float) -> str:
            if json:
                return _as_json(result, words)
            return with_verdict(result._lines(words), result, seconds, "corpus")

        delivery.finish(result.verdict.ok, _writers(result, words), describe)


def _as_json(fit: "TopicFit", words: int) -> str:
    verdict = fit.verdict
    results = {
        "perplexity": fit.perplexity,
        "topics": fit._word_lists(words),
        "shares": fit.shares.tolist(),
        "documents": fit.documents,
        "verdict": {"ok": verdict.ok, "reasons": verdict.reasons, "notes": verdict.notes},
    }
    return dumps(results, indent=2)


def _writers(fit: "TopicFit", words: int) -> Writers:
    import numpy as np

    from ergodica.cli.spreadsheet import as_csv

    def text(content: Callable[[], str]) -> Callable[[Path], object]:
        return lambda path: path.write_text(content(), encoding="utf-8")

    return (
        lambda path: np.save(path, fit.topics),
        text(lambda: "".join(f"{word}\n" for word in fit.vocabulary)),
        text(lambda: as_csv(fit.top_words(words), index=False)),
        fit.save,
    )
