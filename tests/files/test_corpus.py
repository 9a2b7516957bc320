import gzip
import tracemalloc
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

import ergodica as eg
from ergodica.files.corpora import counts as store
from ergodica.files.corpus import read_corpus, read_new_documents

CLEAN = "4\n3\n4\n1 1 2\n1 3 1\n3 2 5\n3 3 1\n"
MATRIX = [[2, 0, 1], [0, 0, 0], [0, 5, 1], [0, 0, 0]]
WORDS = ["apple", "NA", "çay"]


def dense(corpus):
    with corpus:
        return list(corpus.vocabulary), sparse.vstack(list(corpus.slabs())).toarray().tolist()


def read(source, vocabulary=None, stop_words=None, most_words=10**6):
    return dense(read_corpus(source, vocabulary, stop_words, most_words))


def write(path, text, encoding="utf-8"):
    data = text.encode(encoding)
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
    return path


def uci(folder, text, name="docword.x.txt", vocabulary="vocab.x.txt"):
    write(folder / vocabulary, "\n".join(WORDS))
    return write(folder / name, text)


@pytest.fixture(params=["whole", "streamed"])
def piecewise(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr("ergodica.files.text.PIECE_BYTES", 14)
        monkeypatch.setattr(store, "SLAB_ENTRIES", 3)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n").replace(" ", "\t"),
        "\ufeff" + CLEAN.replace("\n", "  \n"),
        "4 3 4\n1 1 2\n1 3 1\n3 2 5\n3 3 1\n",
        "4\n3\n4\n3 3 1\n1 3 1\n3 2 5\n1 1 2\n",
        "4\n3\n6\n3 2 3\n1 3 1\n2 1 0\n3 3 1\n1 1 2\n3 2 2\n",
    ],
)
def test_a_bag_of_words_reads_the_same_however_it_was_saved(tmp_path, piecewise, text):
    assert read(uci(tmp_path, text)) == (WORDS, MATRIX)


@pytest.mark.parametrize(
    "names",
    [
        ("docword.x.txt.gz", "vocab.x.txt"),
        ("docword.x.txt", "vocab.x.txt.gz"),
        ("docword.x.gz", "vocab.x.gz"),
        ("DocWord.X.TXT", "Vocab.x.txt"),
    ],
)
def test_the_vocabulary_is_found_beside_the_counts(tmp_path, piecewise, names):
    write(tmp_path / "vocab.y.txt", "a\nb\nc")
    assert read(uci(tmp_path, CLEAN, *names)) == (WORDS, MATRIX)


def test_counts_under_another_name_are_not_taken_for_text(tmp_path):
    path = uci(tmp_path, CLEAN, "counts.txt")
    assert read(path, tmp_path / "vocab.x.txt") == (WORDS, MATRIX)
    with pytest.raises(eg.DataError, match="no vocabulary"):
        read(path)
    write(tmp_path / "docword.x.txt", CLEAN)
    with pytest.raises(eg.DataError, match="Give the file itself"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3 2 5", "3 4 5", "Line 6 .*words are numbered 1 to 3"),
        ("3 2 5", "\n\n3 0 5", "Line 8 .*words are numbered 1 to 3"),
        ("3 2 5", "5 2 5", "Line 6 .*documents 1 to 4"),
        ("3 2 5", "3 2 -1", "Line 6 .*a count is from 0"),
        ("3 2 5", "3 2 " + "9" * 30, "Line 6 .*a count is from 0"),
        ("3 2 5", "3 2 0.5", "Line 6 .*three whole numbers"),
        ("3 2 5", "3,2,5", "Line 6 .*three whole numbers"),
        ("3 2 5\n3", "3 2 5 3\n", "Line 6 .*three whole numbers"),
        ("3 3 1\n", "3 3", "Line 7 .*cut off"),
        ("3 3 1\n", "", "line 6 with 3 entries, but line 3 promises 4.*cut off"),
        ("3 3 1\n", "3 3 1\n4 1 1", "5 entries, but line 3 promises 4"),
        ("4\n3\n4\n", "doc word count\n", "Line 1 .*starts with"),
        ("4\n3\n4\n", "4\n9\n4\n", "9 words, but the vocabulary has 3"),
        ("4\n3\n4\n", "4000000000\n3\n4\n", "limit is 50,000,000"),
        ("4\n3\n4\n", "4\n3000000000\n4\n", "limit with this many topics"),
        (CLEAN, "", "ends before"),
    ],
)
def test_a_faulty_bag_of_words_is_refused_by_line(tmp_path, piecewise, old, new, message):
    with pytest.raises(eg.DataError, match=message):
        read(uci(tmp_path, CLEAN.replace(old, new)))


def test_a_cut_off_archive_is_refused(tmp_path, piecewise):
    path = uci(tmp_path, CLEAN, "docword.x.txt.gz")
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(eg.DataError, match="Cannot read"):
        read(path)


@given(
    arrays(int, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 3)),
    st.randoms(use_true_random=False),
)
def test_entries_in_any_order_give_the_same_matrix(matrix, random):
    entries = np.column_stack([np.argwhere(matrix), matrix[matrix > 0]])
    entries = entries[random.sample(range(len(entries)), len(entries))]
    corpus = store.Counts.collect(np.array_split(entries, 3)).part(0, len(matrix))
    assert dense(corpus.named(range(matrix.shape[1])))[1] == matrix.tolist()


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, sparse.lil_array, np.array])
def test_a_matrix_of_any_kind_is_read(form):
    matrix = form(np.array(MATRIX, float))
    assert read(matrix) == (["0", "1", "2"], MATRIX)
    assert read(matrix, {"çay": 2, "apple": 0, "NA": 1}) == (WORDS, MATRIX)
    assert read(pd.DataFrame(MATRIX, columns=WORDS)) == (WORDS, MATRIX)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (sparse.csr_array([[1, 0], [0, 0.3]]), {}, "Row 1, column 1 .*tf-idf"),
        (sparse.csr_array([[1, -2]]), {}, "Row 0, column 1"),
        (sparse.csr_array([[np.nan]]), {}, "Row 0, column 0"),
        (sparse.csr_array(MATRIX), {"vocabulary": ["a"]}, "3 words, but the vocabulary has 1"),
        (sparse.csr_array(MATRIX), {"stop_words": ["a"]}, "apply to text"),
        (sparse.csr_array((1, 10**9)), {}, "limit"),
        (pd.DataFrame({"text": ["one two"]}), {}, "the one column"),
        (["some text", None], {}, "index 1 is None"),
        (MATRIX, {}, "NumPy matrix"),
        ("a sentence, not a path " * 30, {}, "put them in a list"),
        (3, {}, "A corpus is"),
    ],
)
def test_what_is_no_corpus_is_refused(source, options, message):
    with pytest.raises(eg.ErgodicaError, match=message):
        read(source, **options)


TEXTS = ["The Café, the CAFÉ and 12 dogs.", "Dogs chase b52 planes", "cafe\u0301"]
COUNTED = (
    ["b52", "café", "chase", "dogs", "planes"],
    [[0, 2, 0, 1, 0], [1, 0, 1, 1, 1], [0, 1, 0, 0, 0]],
)


def test_text_is_folded_and_loses_stop_words_and_numbers():
    assert read(TEXTS) == read(pd.Series(TEXTS)) == read(iter(TEXTS)) == COUNTED
    assert read(TEXTS[:1], stop_words=["CAFÉ", "don't"]) == (["and", "dogs", "the"], [[1, 1, 2]])
    assert read(TEXTS, ["dogs", "cats"]) == (["dogs", "cats"], [[1, 0], [1, 0], [0, 0]])
    assert read([["The", "a", "a"], []]) == (["The", "a"], [[1, 2], [0, 0]])


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("हिन्दी भाषा, हिन्दी। न", {"हिन्दी": 2, "भाषा": 1, "न": 1}),
        ("தமிழ் বাংলা كَتَبَ", {"தமிழ்": 1, "বাংলা": 1, "كَتَبَ": 1}),
        ("İstanbul ISTANBUL I\u0307stanbul", {"istanbul": 3}),
        ("Straße STRASSE λόγος ΛΌΓΟΣ", {"straße": 2, "λόγος": 2}),
        ("ﬁn ｆｉｎ f\u00adin fin™ fin\u202f!", {"fin": 5}),
        ("'O'Brien' O’Brien isn’t e-mail 3.14 1,000 __ 👍", {"o'brien": 2, "mail": 1}),
        ("北京 天气 北京 물 ภาษา", {"北京": 2, "天气": 1, "물": 1, "ภาษา": 1}),
    ],
)
def test_words_are_whole_in_any_script(text, counts):
    words, [row] = read([text])
    assert dict(zip(words, row, strict=True)) == counts


def test_text_without_spaces_is_counted_by_character_with_a_warning():
    with pytest.warns(UserWarning, match="a character at a time"):
        assert read(["天气" * 7]) == (["天", "气"], [[7, 7]])


@given(
    st.text(
        st.characters(categories=["Ll", "Lu", "Zs"], max_codepoint=0x52F, exclude_characters="ıͅ")
    )
)
def test_neither_case_nor_normal_form_changes_the_counts(text):
    words, counts = read([f"{text} word"], stop_words=[])
    for same in (text, text.upper(), unicodedata.normalize("NFD", text)):
        assert dense(read_new_documents([f"{same} word"], words))[1] == counts


def test_a_users_lists_are_normalised_as_the_text_is():
    texts, words = (
        ["PARIS, café: the Paris of 2024"],
        ["Paris", "CAFE\u0301", "paris", "The", "2024"],
    )
    assert read(texts, words) == (["paris", "café", "the", "2024"], [[2, 1, 1, 1]])
    assert read(["Straße don’t İzmir Köln"], stop_words=["STRASSE", "Don't", "izmir"])[0] == [
        "köln"
    ]
    assert read([["Paris", "paris"]], ["Paris"]) == (["Paris"], [[1]])
    assert dense(read_new_documents(texts, ["Paris", "CAFÉ"]))[1] == [[2, 1]]
    with pytest.warns(UserWarning, match="not one word, such as 'new york'"):
        read(texts, ["Paris", "New York"])


def test_a_vocabulary_of_the_first_release_gets_the_counts_that_it_got():
    known = ["avion", "dog", "stanbul", "straße", "रत"]
    text = "L'avion, the dog's İstanbul Straße भारत"
    assert dense(read_new_documents([text], known, has_pieces=True))[1] == [[1, 1, 1, 1, 1]]
    assert dense(read_new_documents([text], known))[1] == [[0, 0, 0, 1, 0]]


def test_a_large_corpus_keeps_its_commonest_words():
    texts = [f"common pair{i // 2} alone{i} alone{i}" for i in range(100)]
    assert len(read(texts)[0]) == 51
    assert read(texts, most_words=2)[0] == ["common", "pair0"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["lines.txt", "lines.txt.gz"])
def test_a_file_has_a_document_a_line(tmp_path, piecewise, name, encoding):
    assert read(write(tmp_path / name, "\r\n \r\n".join(TEXTS), encoding)) == COUNTED


@pytest.mark.filterwarnings("ignore:.*windows-1252")
def test_a_late_sign_of_another_encoding_loses_and_repeats_nothing(tmp_path, piecewise):
    path = write(tmp_path / "lines.txt", "dogs bark\n" * 1000 + "café\n" * 2, "cp1252")
    words, matrix = read(path)
    assert (words, np.sum(matrix, 0).tolist()) == (["bark", "café", "dogs"], [1000, 2, 1000])


def test_a_folder_has_a_document_a_file(tmp_path):
    (tmp_path / "b").mkdir()
    for name, text in zip(["a.txt", "b/10", "c.md.gz"], TEXTS, strict=True):
        write(tmp_path / name, text.replace(" ", "\n"))
    write(tmp_path / ".DS_Store", "hidden words")
    write(tmp_path / "scan.pdf", "binary words")
    with pytest.warns(UserWarning, match="scan.pdf"):
        assert read(tmp_path) == COUNTED


def test_new_documents_take_the_known_columns(tmp_path):
    known = ["çay", "other", "apple"]
    lines = write(tmp_path / "new.txt", "apple pie\n\nçay çay\n")
    assert dense(read_new_documents(lines, known))[1] == [[0, 0, 1], [0, 0, 0], [2, 0, 0]]
    assert dense(read_new_documents(uci(tmp_path, CLEAN), known))[1][0] == [1, 0, 2]


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SLAB_ENTRIES", 2**14)
    write(tmp_path / "vocab.x", "\n".join(map(str, range(500))))

    def peak(documents):
        body = "".join(f"{d + 1} {w + 1} 1\n" for d in range(documents) for w in range(500))
        path = write(tmp_path / "docword.x", f"{documents}\n500\n{documents * 500}\n{body}")
        tracemalloc.start()
        with read_corpus(path, None, None, 500) as corpus:
            assert sum(slab.sum() for slab in corpus.slabs()) == documents * 500
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(2000) < 1.2 * peak(200)
