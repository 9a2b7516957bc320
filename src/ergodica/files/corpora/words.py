"""The words of a text, by Unicode's word boundaries (UAX 29) and its caseless matching."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import regex

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Word_Break=Katakana}\p{Line_Break=Complex_Context}]"
# UAX 29 has no dictionary, and parts most characters of a script that is written without spaces.
# A few of them between spaces are a word that the user has marked.
_MARKED = rf"(?<!\S){_UNSPACED}{{2,12}}(?!\S)"
_WORD = regex.compile(rf"{_MARKED}|[\p{{L}}\p{{N}}_].*?\b", regex.WORD | regex.VERSION1)
_LONG_RUN = regex.compile(rf"{_UNSPACED}{{13}}")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}|(?<=i)\N{COMBINING DOT ABOVE}")
_PIECE = re.compile(r"\w\w+")
_REMEMBERED = 2**16

_PRONOUNS = "i you he she it we they that there here who what where when why how"
_AUXILIARIES = "is are was were has have had do does did could should would might must need"
_FUNCTION_WORDS = """
    a an the this these those each every either neither both all any some no none another other
    others such same own several few many much more most less least enough
    me my mine myself your yours yourself yourselves him his himself her hers herself its itself
    us our ours ourselves them their theirs themselves one oneself whom whose which whoever
    whatever whichever wherever whenever anyone anybody anything anywhere someone somebody something
    somewhere everyone everybody everything everywhere nobody nothing nowhere
    am be been being having doing done can cannot may shall will ought can't won't shan't ain't
    let's become becomes became becoming seem seems seemed get gets got
    about above across after against along amid among amongst around as at before behind below
    beneath beside besides between beyond by despite down during except for from in inside into of
    off on onto out outside over per since than through throughout till to toward towards under
    until unto up upon via with within without
    and or nor but yet so if unless because although though while whereas whether whereby wherein
    not also too very just only even still already again ever never always often sometimes now
    then once else almost quite rather perhaps indeed instead however therefore thus hence
    moreover furthermore nevertheless meanwhile otherwise thereby thereafter afterwards together
    well further etc e.g i.e eg ie two three four five six seven eight nine ten first last next
"""
ENGLISH_STOP_WORDS = frozenset(
    f"{_PRONOUNS} {_AUXILIARIES} {_FUNCTION_WORDS}".split()
    + [f"{word}'{end}" for word in _PRONOUNS.split() for end in ("m", "s", "re", "ve", "d", "ll")]
    + [f"{word}n't" for word in _AUXILIARIES.split()]
)


def spelling(word: str) -> str:
    """The word as shown: in lower case and NFKC, with plain apostrophes and nothing invisible."""
    lower = _INVISIBLE.sub("", unicodedata.normalize("NFKC", word).lower())
    return unicodedata.normalize("NFKC", lower.replace("’", "'")).strip()


def folded(word: str) -> str:
    """The word as it is matched, so that `Straße` is `STRASSE`."""
    return unicodedata.normalize("NFKC", spelling(word).casefold())


def distinct_words(words: Iterable[str]) -> list[str]:
    """A user's list, spelt as the words of a text are, with each word once."""
    spellings: dict[str, str] = {}
    for word in words:
        spellings.setdefault(folded(word), spelling(word))
    return list(spellings.values())


def is_one_word(text: str) -> bool:
    return _WORD.findall(text) == [text]


def is_unspaced(text: str) -> bool:
    """Whether it has a long run of a script such as Chinese or Thai."""
    return not text.isascii() and bool(_LONG_RUN.search(text))


class Tokeniser:
    """Counts the words of texts. Those that match are counted under one spelling.

    Args:
        vocabulary: the only words to count, under these spellings. With none, every word is counted
            but numbers and single letters of an alphabet.
        stop_words: words to leave out.
        has_pieces: whether the vocabulary was made by cutting text at every mark, as the first
            release did. A word that it lacks is then cut in that way too.
    """

    def __init__(
        self,
        vocabulary: Iterable[str] | None,
        stop_words: Iterable[str] = (),
        has_pieces: bool = False,
    ) -> None:
        self._is_open, self._has_pieces = vocabulary is None, has_pieces
        # Of `Paris` and `paris`, the second is the one that text was counted under.
        known = sorted(vocabulary or (), key=lambda word: word == spelling(word))
        self._spellings = {folded(word): word for word in known}
        self._stop_words = set(map(folded, stop_words))
        self._counted_as = lru_cache(_REMEMBERED)(self._words_for)

    def __call__(self, text: str) -> dict[str, int]:
        counts: dict[str, int] = {}
        for token, count in Counter(_WORD.findall(text)).items():
            for word in self._counted_as(token):
                counts[word] = counts.get(word, 0) + count
        return counts

    def _words_for(self, token: str) -> list[str]:
        if (key := folded(token)) in self._stop_words:
            return []
        if self._is_open and any(map(str.isalpha, key)) and not (len(key) == 1 and key.islower()):
            self._spellings.setdefault(key, spelling(token))
        keys = [key]
        if self._has_pieces and key not in self._spellings:
            keys = [*map(folded, _PIECE.findall(unicodedata.normalize("NFKC", token).lower()))]
        return [self._spellings[key] for key in keys if key in self._spellings]
