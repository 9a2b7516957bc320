import runpy
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from planted import collapsed_gibbs, distances, planted
from scipy import sparse

import ergodica as eg
from ergodica.diagnostics.mixing import effective_size

WORDS = [f"word{i}" for i in range(60)]
COUNTS, TRUTH = planted(120, 60, 4, 50, sparsity=0.2)
OPTIONS = {"topics": 4, "holdout": 20, "vocabulary": WORDS}
GIBBS = ["sgld", "SGHMC", "sgrld", "SgRhmc"]


@pytest.fixture(scope="module")
def fit():
    return eg.topics(COUNTS, **OPTIONS)


def test_planted_topics_are_recovered(fit):
    assert distances(TRUTH, fit.topics).max() < 0.15
    assert fit.verdict.ok and "one mode" in str(fit.verdict) and "biased" in str(fit.verdict)
    assert fit.documents == 100 and (np.diff(fit.shares) <= 0).all()
    np.testing.assert_allclose([*fit.topics.sum(1), fit.shares.sum()], 1)
    assert abs(fit.draws["topics"].mean((0, 1)) - fit.topics).sum(1).max() < 0.03


@pytest.mark.cpu
def test_the_held_out_documents_are_scored_and_never_learnt_from(fit):
    assert fit.perplexity == fit.score(COUNTS[100:])
    same = eg.topics(COUNTS[:100], 4)
    assert same.perplexity is None
    np.testing.assert_array_equal(same.draws["topics"], fit.draws["topics"])


def test_top_words_have_intervals_that_hold_nine_draws_in_ten(fit):
    table = fit.top_words(5)
    assert table["rank"].tolist() == [1, 2, 3, 4, 5] * 4
    draws = fit.draws["topics"][0][:, table["topic"], table["word"].map(WORDS.index)]
    inside = (table["q5"].to_numpy() < draws) & (draws < table["q95"].to_numpy())
    assert inside.mean() == pytest.approx(0.9, abs=0.02)
    assert len(fit.top_words(1000)) == len(fit.summary()) == 240


def test_weights_of_empty_unknown_and_repetitive_documents(fit):
    rare = WORDS[fit.topics.max(0).argmin()]
    weights = fit.topic_weights(["", "zebra yak", f"{rare} " * 10**5])
    np.testing.assert_allclose(weights[:2], 0.25)
    assert np.isfinite(weights).all() and weights[2].sum() == pytest.approx(1)
    assert fit.topic_weights([]).shape == (0, 4)


def test_text_and_counts_give_the_same_weights(fit):
    texts = [" ".join(np.repeat(WORDS, row)).upper() for row in COUNTS[:5].toarray()]
    np.testing.assert_allclose(fit.topic_weights(texts), fit.topic_weights(COUNTS[:5]))


def test_a_new_word_id_beyond_the_vocabulary_is_refused_by_line(fit, tmp_path):
    (path := tmp_path / "docword.new.txt").write_text("1\n60\n2\n1 60 1\n1 61 1\n")
    with pytest.raises(eg.DataError, match="Line 5"):
        fit.topic_weights(path)


def test_words_stay_text_in_a_notebook(fit):
    page = replace(fit, vocabulary=[f"<b>{word}" for word in WORDS])._repr_html_()
    assert "&lt;b&gt;word" in page and "<b>" not in page


def test_a_saved_model_opens_whole(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = eg.load(tmp_path / "fit.nc")
    assert loaded.top_words().equals(fit.top_words()) and loaded._lines() == fit._lines()
    assert loaded.score(COUNTS[100:]) == fit.perplexity


def test_a_model_saved_in_format_2_still_opens():
    loaded = eg.load(Path(__file__).parent / "formats/topics-2.nc")
    assert loaded.top_words(1)["word"].tolist() == ["tax", "cat"]
    np.testing.assert_allclose(loaded.topic_weights(["dog cat"]), [[0.05, 0.95]], atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topics": 0}, "topics must be"),
        ({"topics": 10**6}, "limit is 2,000"),
        ({"passes": 10**12}, "limit is 100,000"),
        ({"holdout": 120}, "leaves none"),
        ({"sampler": "nuts"}, "one of cir, sgld"),
        ({"word_prior": 0}, "word_prior"),
        ({"document_prior": 1e-9}, "document_prior must be from"),
        ({"draws": 10**9}, "2 GB"),
        ({"corpus": []}, "no words"),
        ({"corpus": ["the and of"]}, "no words"),
        ({"corpus": sparse.csr_array((3, 5))}, "all empty"),
        ({"corpus": np.array([[3, 4], [1, 0]]), "holdout": 1}, "3 or more"),
        ({"corpus": np.array([[10**7]]), "sampler": "sgld"}, "default sampler"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(eg.ErgodicaError, match=message):
        eg.topics(**{"corpus": COUNTS} | options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape", [(20, 40, 3, 80), (300, 200, 8, 80), (1500, 500, 20, 100), (3000, 100, 6, 15)]
)
@pytest.mark.parametrize("seed", [0, 1])
def test_planted_topics_are_recovered_at_any_size(shape, seed):
    counts, truth = planted(*shape, seed=seed)
    fit = eg.topics(counts, len(truth), seed=seed)
    assert fit.verdict.ok and distances(truth, fit.topics).max() < 0.2


@pytest.mark.slow
def test_a_corpus_sorted_by_topic_is_mixed():
    counts, truth = planted(3000, 100, 5, 40)
    counts = counts[np.argsort((counts @ truth.T).argmax(1))]
    assert distances(truth, eg.topics(counts, 5).topics).max() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [None, "sgrhmc"])
@pytest.mark.parametrize(
    ("matrix", "topics"), [([[5]], 1), ([[5]], 3), ([[1, 0, 2]], 2), (COUNTS[:20].toarray(), 300)]
)
def test_degenerate_corpora_give_finite_topics(matrix, topics, sampler):
    fit = eg.topics(np.array(matrix), topics, sampler=sampler, passes=100)
    np.testing.assert_allclose(fit.draws["topics"].sum(-1), 1, 1e-5)
    assert np.isfinite(fit.top_words().drop(columns="word")).all(axis=None)


@pytest.mark.slow
def test_one_topic_has_the_dirichlet_posterior_on_minibatches_in_64_bit_mode():
    counts, _ = planted(2000, 30, 3, 20, sparsity=1)
    with jax.enable_x64():
        fit = eg.topics(counts, 1, word_prior=2, passes=1000)
    assert fit.settings.batches == "uniform"
    total = counts.sum() + 60
    mean, draws = (counts.sum(0) + 2) / total, fit.draws["topics"][:, :, 0]
    np.testing.assert_allclose(fit.topics[0], mean, 1e-4)
    squares = ((draws - mean) ** 2 / (mean * (1 - mean) / (total + 1))).mean(-1, keepdims=True)
    assert abs(squares.mean() - 1) < 4 * squares.std() / effective_size(squares)[0] ** 0.5


@pytest.fixture(scope="module")
def reference(fit):
    return collapsed_gibbs(COUNTS[:100], fit.topics, fit.word_prior, 0.1, chains=4, sweeps=900)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [None, *GIBBS])
def test_the_spread_of_the_top_words_is_that_of_collapsed_gibbs(sampler, reference):
    """To the 10% that the manual states, give or take the Monte Carlo error."""
    fit = eg.topics(COUNTS, sampler=sampler, passes=2000, **OPTIONS)
    mean, sd = reference.mean((0, 1)), reference.std((0, 1))
    order = abs(mean[:, None] - fit.topics[None]).sum(-1).argmin(1)
    top = mean >= np.sort(mean)[:, -5:-4]
    draws = fit.draws["topics"][:, :, order][:, :, top]
    ratios = draws.std((0, 1)) / sd[top]
    error = np.sqrt(np.mean(1 / (2 * effective_size(draws))) / len(ratios))
    assert fit.verdict.ok and abs(ratios.mean() - 1) < 0.1 + 3 * error
    if sampler:
        errors = sd[top] * np.sqrt(
            1 / effective_size(draws) + 1 / effective_size(reference[:, :, top])
        )
        assert (abs(fit.topics[order] - mean)[top] < 4 * errors).all()


@pytest.mark.slow
def test_wikipedia_scores_as_the_script_says(shared_data):
    script = runpy.run_path(str(Path(shared_data, "../tools/perplexity.py")))
    fit = eg.topics(shared_data / "text/docword.enwiki.txt.gz", 50, holdout=1000)
    assert fit.perplexity == pytest.approx(script["perplexity"](fit.topics), 1e-10)
    assert fit.verdict.ok and fit.perplexity <= 2190
