"""The text in a file."""

import codecs
import warnings
from collections.abc import Iterator
from pathlib import Path

from ergodica.errors import DataError, SettingError
from ergodica.files.sources import unpacked

# For a file with no byte-order mark. A table has too few letters to tell code pages apart:
# statistical detectors read many small Western tables in a wrong one.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
_ADVICE = "save it as text in UTF-8, or name its encoding, as in cp1250 or shift_jis"
PIECE_BYTES = 2**18
_WIDE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """The text in a file, with lines that end in `\\n`, and no byte-order mark.

    Args:
        path: a text file, which may be compressed, or alone in a zip archive.
        encoding: Python's name for it. With none, it is UTF-8, UTF-16, UTF-32 or Windows-1252.
    """
    with unpacked(Path(path)) as (_, file):
        return text_of(file.read(), path, encoding)


def pieces_of(path: Path) -> Iterator[str]:
    """The file's text in pieces of whole lines. UTF-16 and UTF-32 come as one piece."""
    with unpacked(path) as (_, file):
        size = -1 if file.peek(4).startswith(_WIDE) else PIECE_BYTES
        while piece := text_of(file.read(size) + file.readline(), path):
            yield piece if piece.endswith("\n") else f"{piece}\n"


def lines_of(path: Path) -> Iterator[str]:
    for piece in pieces_of(path):
        yield from piece[:-1].split("\n")


def is_text(start: bytes) -> bool:
    """Whether a file that starts so is text. A binary format has zeros in its header."""
    return b"\0" not in start or start.startswith(_WIDE)


def text_of(data: bytes, path: str | Path, encoding: str | None = None) -> str:
    """Whole lines of the file `path`, with `\\n` between them and no byte-order mark."""
    if data in (b"", codecs.BOM_UTF8):
        return ""
    text = _decode_as(data, encoding, path) if encoding else _decode(data, path)
    if text.count("\0", 0, 200) > 4:
        raise DataError(f"{path} is not text, or is UTF-16 with no byte-order mark: {_ADVICE}.")
    text = text.removeprefix("\N{BYTE ORDER MARK}")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _decode(data: bytes, path: str | Path) -> str:
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=_ENCODINGS)
    if (found := decoded.original_encoding) in _ENCODINGS[1:]:
        message = f"{path} was read as {found}. If its letters come out wrong, {_ADVICE}."
        warnings.warn(message, stacklevel=1)
    return decoded.unicode_markup or ""


def _decode_as(data: bytes, encoding: str, path: str | Path) -> str:
    try:
        return data.decode(encoding)
    except LookupError as error:
        raise SettingError(f"There is no encoding {encoding!r}. Try utf-8 or cp1250.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"Line {line} of {path} is not {encoding}. Name its true encoding."
        ) from error
