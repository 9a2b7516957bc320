import gzip
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ergodica import DataError, SettingError
from ergodica.files.text import read_text

pytestmark = pytest.mark.filterwarnings("ignore:.*was read as")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")

    def read(data, name="file.txt", **options):
        (folder / name).write_bytes(data)
        return read_text(folder / name, **options)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("word", ["Größe", "Orléans", "año", "Tromsø", "µg/m³", "5 €", "café"])
def test_a_single_word_among_numbers_is_decoded(read, encoding, word):
    for text in [f"y;{word}\n1,5;3\n", f"y;g\n1,5;{word}"]:
        assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(read, encoding):
    text = "1.5,Oslo\n" * 100_000 + "2.5,Zürich\n"
    assert read(text.encode(encoding)) == text


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufeff")))
def test_utf8_is_read_as_utf8(read, text):
    assert read(text.encode()) == text


@pytest.mark.parametrize("start", ["BMI", "ID3", "MZ", "RIFF", "OTTO", "# coding: cp1252\n"])
def test_no_first_word_makes_utf8_something_else(read, start):
    assert read(f"{start},é\n1,2\n".encode()) == f"{start},é\n1,2\n"


def test_a_code_page_is_announced_and_another_can_be_named(read):
    with pytest.warns(UserWarning, match="read as windows-1252.*name its encoding"):
        read("Łódź".encode("cp1250"))
    assert read("Łódź".encode("cp1250"), encoding="cp1250") == "Łódź"
    with pytest.raises(DataError, match=r"Line 2 of .* is not utf-8"):
        read("a\né\n".encode("cp1252"), encoding="utf-8")
    with pytest.raises(SettingError, match="no encoding 'ansi 7'"):
        read(b"a", encoding="ansi 7")


def test_line_ends_and_gzip(read):
    assert read(gzip.compress(b"a\r\nb\rc\n"), "FILE.GZ") == "a\nb\nc\n"


def test_a_zip_archive_must_hold_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.ZIP", "w") as archive:
        archive.writestr("data/a.csv", "x\n")
        archive.writestr("__MACOSX/data/._a.csv", "\0")
    assert read_text(tmp_path / "a.ZIP") == "x\n"
    with zipfile.ZipFile(tmp_path / "a.ZIP", "a") as archive:
        archive.writestr(".more.csv", "z\n")
    with pytest.warns(UserWarning, match=r"Left out \.more\.csv"):
        assert read_text(tmp_path / "a.ZIP") == "x\n"
    with zipfile.ZipFile(tmp_path / "a.ZIP", "a") as archive:
        archive.writestr("b.csv", "y\n")
    with pytest.raises(DataError, match="zip archive of 2 files"):
        read_text(tmp_path / "a.ZIP")


def test_what_is_not_text_is_refused(read):
    with pytest.raises(DataError, match="is not text"):
        read("x,y\n1,2\n".encode("utf-16-le"))
    with pytest.raises(DataError, match="Cannot read"):
        read(gzip.compress(b"a,b\n" * 9)[:-10])


def test_an_empty_file_is_empty_text(read, caplog):
    assert read(b"") == ""
    assert not caplog.records
