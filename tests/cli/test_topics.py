import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

import ergodica as eg
from ergodica.cli.app import app
from ergodica.cli.topics import RESULTS

WORDS = ["=1+1", "@home", "a,b", "tax", "bank", "\x1b[31mred"]


def run(*arguments):
    return CliRunner().invoke(app, ["topics", *map(str, arguments)])


@pytest.fixture
def corpus(tmp_path):
    entries = [f"{d + 1} {3 * (d % 2) + w + 1} {6 - w}" for d in range(24) for w in range(3)]
    (tmp_path / "vocab.toy.txt").write_text("\n".join(WORDS))
    (path := tmp_path / "docword.toy.txt").write_text("\n".join(["24", "6", "72", *entries]))
    return path


def test_json_and_the_folder_of_results(corpus, tmp_path):
    options = [corpus, "--topics", 2, "--holdout", 4, "--passes", 200, "--out", tmp_path / "out"]
    result = run(*options, "--json", "--words", 3, "--sampler", "CIR")
    printed = json.loads(result.stdout)
    assert result.exit_code == 0 and printed["verdict"]["ok"]
    assert sorted(printed["topics"]) == [WORDS[:3], WORDS[3:]]
    assert 2.5 < printed["perplexity"] < 3.5

    assert {path.name for path in (tmp_path / "out").iterdir()} == set(RESULTS)
    saved = np.load(tmp_path / "out/topics.npy")
    assert sorted(saved.argmax(1)) == [0, 3] and saved.shape == (2, 6)
    np.testing.assert_array_equal(eg.load(tmp_path / "out").topics, saved)
    assert (tmp_path / "out/vocabulary.txt").read_text().split() == WORDS
    rows = list(csv.DictReader((tmp_path / "out/top_words.csv").read_text().splitlines()))
    assert {"'=1+1", "'@home", "a,b"} < {row["word"] for row in rows}
    assert all(float(row["q5"]) < float(row["mean"]) < float(row["q95"]) for row in rows)

    refused = run(*options)
    assert refused.exit_code == 2 and "--overwrite" in refused.stderr
    text = run(*options, "--overwrite").stdout
    assert f"perplexity: {printed['perplexity']:.1f}" in text and "\x1b" not in text


def test_text_with_no_holdout_has_no_perplexity(tmp_path):
    (path := tmp_path / "lines.txt").write_text("The cat and the dog\n\nTax on a bank\n" * 20)
    printed = json.loads(run(path, "--topics", 2, "--passes", 200, "--words", 2, "--json").stdout)
    assert printed["perplexity"] is None and printed["documents"] == 40
    assert sorted(map(sorted, printed["topics"])) == [["bank", "tax"], ["cat", "dog"]]


def test_refusals_have_status_2_and_write_nothing(corpus, tmp_path):
    assert "one of cir" in run(corpus, "--sampler", "nuts").stderr
    corpus.write_text(corpus.read_text().replace("\n1 2 5", "\n1 7 5"))
    result = run(corpus, "--out", tmp_path / "out")
    assert (result.exit_code, result.stdout) == (2, "") and "Line 5" in result.stderr
    assert not (tmp_path / "out").exists()
