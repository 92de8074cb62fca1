"""Normalise text, and detect probable alternative spellings of one value."""

import re
import unicodedata

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_UNICODE_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
_DASHES = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"))
_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
# Punctuation that changes a level's meaning: 1.5 and 1-2, .5, -N, A-, and 5%, A* or C#.
_SIGNIFICANT = re.compile(r"(?<=\d)[\W_]+(?=\d)|(?<!\w)[.,-](?=\d)|^-+|-+$|[%*#\u2032\u2033]")


def normalise_text(text: str) -> str:
    """Convert to Unicode NFC, with ASCII spaces and no invisible characters."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _UNICODE_SPACE.sub(" ", _INVISIBLE.sub("", text))).strip()


def fold_width(text: str) -> str:
    """Return a comparison key that ignores Unicode form, and the width of ASCII characters."""
    return normalise_text(text).translate(_FULL_WIDTH_TO_ASCII)


def fold_text(text: str) -> str:
    """Return a comparison key that ignores Unicode form and letter case."""
    return normalise_text(text).casefold()


def merge_compatible_forms(texts: list[str]) -> list[str]:
    """Give one spelling to texts that are equal under NFKC, such as full-width and ASCII letters.

    A text with no equivalent in `texts` is unchanged, so that m² is not renamed m2.
    """
    keys = [unicodedata.normalize("NFKC", text) for text in texts]
    spellings: dict[str, str] = {}
    for key, text in zip(keys, texts, strict=True):
        if key not in spellings or text == key:
            spellings[key] = text
    return [spellings[key] for key in keys]


def compute_spelling_key(text: str) -> str:
    """Return a comparison key that ignores letter case, spaces and insignificant punctuation.

    Mathematical symbols, such as < and +, are not punctuation.
    """
    folded = unicodedata.normalize("NFKC", text).casefold().translate(_DASHES)
    if not any(map(str.isalnum, folded)):
        return folded
    significant_indices = {
        index for match in _SIGNIFICANT.finditer(folded) for index in range(*match.span())
    }
    # Between digits a space separates them only if nothing else does.
    key = "".join(
        character
        for index, character in enumerate(folded)
        if index in significant_indices or unicodedata.category(character)[0] not in "PZC"
    )
    return re.sub(r"(?<=\D) +| +(?=\D)", "", key)
