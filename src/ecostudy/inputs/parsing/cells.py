"""Parse cell text as missing values, numbers or levels. `mark` is the decimal mark, "." or ","."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from ecostudy.typing import Array

MISSING_MARKERS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "-", "–", "—", "."})
UNCALCULATED = "#uncalculated!"  # placeholder for a workbook formula with no stored value
SPREADSHEET_ERRORS = (UNCALCULATED, "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
AMBIGUOUS_NUMBER = r"[+−-]?[1-9]\d{0,2}[.,]\d{3}"  # 1.250 may be 1.25 or 1250
_GROUP_SEPARATORS = " \u00a0\u202f'’"  # thousands separators other than "." and ","
OTHER_MARK = {".": ",", ",": "."}


def _build_number_pattern(mark: str) -> str:
    """Build a regex for a number with optional thousands separators, exponent and percent sign."""
    integer_part = rf"\d+|[1-9]\d{{0,2}}(?:[{OTHER_MARK[mark]}{_GROUP_SEPARATORS}]\d{{3}})+"
    digits = rf"(?:{integer_part})(?:[{mark}]\d*)?|[{mark}]\d+"
    return rf"[+−-]?(?:{digits})(?:[eE][+−-]?\d+)?(?:[{_GROUP_SEPARATORS}]?%)?"


NUMBER = {mark: _build_number_pattern(mark) for mark in OTHER_MARK}
ANY_NUMBER = "|".join(NUMBER.values())


def as_text(value: object) -> str:
    """Convert `value` to a string, omitting a float's ".0" and a datetime's time at midnight."""
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def is_number(text: str) -> bool:
    return bool(re.fullmatch(ANY_NUMBER, text, re.ASCII))


def is_missing(text: str) -> bool:
    return text.casefold() in MISSING_MARKERS


def match_pattern(texts: pa.Array, pattern: str) -> Array:
    """Return a mask of the `texts` that fully match the regex `pattern`, ignoring letter case."""
    is_match = pc.match_substring_regex(texts, f"^(?:{pattern})$", ignore_case=True)
    return is_match.to_numpy(zero_copy_only=False)


def count_decimal_marks(texts: pa.Array) -> tuple[int, int]:
    """Count the texts that parse only with a decimal point, and only with a decimal comma."""
    is_point_number, is_comma_number = (
        match_pattern(texts, NUMBER["."]),
        match_pattern(texts, NUMBER[","]),
    )
    return int((is_point_number & ~is_comma_number).sum()), int(
        (is_comma_number & ~is_point_number).sum()
    )


def parse_floats(texts: pa.Array, mark: str) -> Array:
    """Convert `texts` to floats. All must match `NUMBER[mark]`."""
    ungrouped = pc.replace_substring_regex(texts, f"[%{OTHER_MARK[mark]}{_GROUP_SEPARATORS}]", "")
    normalised = pc.replace_substring(pc.replace_substring(ungrouped, mark, "."), "−", "-")
    return pc.cast(normalised, pa.float64()).to_numpy(zero_copy_only=False)


def parse_plain_numbers(texts: pa.ChunkedArray, mark: str) -> Array | None:
    """Cast `texts` to floats, or return None if any is not a plain number.

    A plain number has no separator other than the decimal `mark`. An empty `mark` allows none.
    """
    if mark != ".":
        translation_table = bytes.maketrans(b".,", b"!." if mark == "," else b"!!")
        texts = pa.chunked_array(
            [_translate_bytes(chunk, translation_table) for chunk in texts.chunks], texts.type
        )
    try:
        return pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _translate_bytes(texts: pa.Array, translation_table: bytes) -> pa.Array:
    """Apply `bytes.translate` to the data buffer: several times as fast as Arrow's replace."""
    validity, offsets, data = texts.buffers()
    buffers = [validity, offsets, pa.py_buffer(bytes(data or b"").translate(translation_table))]
    return pa.Array.from_buffers(texts.type, len(texts), buffers, offset=texts.offset)


def parse_numeric_codes(codes: Iterable[str]) -> list[float]:
    """Return the values of those `codes` that are numeric, with either decimal mark."""
    normalised = (code.replace(",", ".") for code in codes)
    numbers = [code for code in normalised if re.fullmatch(NUMBER["."], code, re.ASCII)]
    return parse_floats(pa.array(numbers, pa.string()), ".").tolist() if numbers else []


def sort_levels(levels: Iterable[str]) -> list[str]:
    """Sort as R's factor() does in an English locale: by base letter, before case or accent."""

    def compute_sort_key(level: str) -> tuple[list[tuple[bool, str]], str]:
        decomposed = unicodedata.normalize("NFKD", level.casefold())
        primary_key = [
            (character.isalnum(), character)
            for character in decomposed
            if not unicodedata.combining(character)
        ]
        return primary_key, level.swapcase()

    return sorted(levels, key=compute_sort_key)
