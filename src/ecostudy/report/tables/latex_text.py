"""Escape Unicode text for pdflatex without additional packages, and estimate its width.

Widths are in ems of Computer Modern, rounded up.
"""

# ruff: noqa: RUF001

import unicodedata
from functools import cache
from typing import NamedTuple

# pdflatex has no glyph for most of Unicode, so it prints the code point. XeLaTeX and LuaLaTeX,
# whose users choose their fonts, print the character.
FALLBACK_MACRO = r"\ecostudychar"
FALLBACK_DEFINITION = (
    rf"\providecommand{{{FALLBACK_MACRO}}}[2]{{\ifdefined\Umathchar#1\else{{[}}U+#2{{]}}\fi}}"
)
_WIDTHS = {
    char: width
    for width, chars in {
        0.28: "il.,:;!'`[]|",
        0.34: " -fj",
        0.40: "()rst_I",
        0.45: "cez",
        0.50: '0123456789ago"$*/?{}\\^~–',
        0.56: "bdhknpquvxyJS",
        0.84: "m%#",
        0.92: "M",
        1.03: "W",
    }.items()
    for char in chars
}
_DEFAULT_WIDTH, _SYMBOL_WIDTH, _KERN = 0.79, 1.0, 0.03
_TEXT_COMMANDS = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
    **{"`": "{`}", "–": "--{}", "—": "---{}", "‐": "-", "‘": "{`}", "’": "'", "“": "``", "”": "''"},
    **{"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}", "ø": r"\o{}"},
    **{"Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "ı": r"\i{}", "¡": "!`", "¿": "?`"},
    **{"£": r"\pounds{}", "€": r"\texteuro{}", "§": r"\S{}"},
}
_MATHS_COMMANDS = {
    **{"−": "-", "×": r"\times", "∞": r"\infty", "√": r"\surd", "·": r"\cdot", "±": r"\pm"},
    **{"≥": r"\geq", "≤": r"\leq", "≠": r"\neq", "≈": r"\approx", "÷": r"\div", "°": r"^\circ"},
    **{"→": r"\to", "←": r"\gets", "†": r"\dagger", "‡": r"\ddagger", "•": r"\bullet"},
    **{"∑": r"\Sigma", "∏": r"\Pi", "∂": r"\partial", "∈": r"\in", "ℓ": r"\ell", "⁄": "/"},
    **{"′": "'", "ς": r"\varsigma", "ο": "o"},
}
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau"
    " upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_MATHS_COMMANDS |= {
    char: "\\" + name
    for char, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True)
}
_LATIN_HOMOGLYPHS = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True))
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
_MATHS_ACCENTS = {"^": r"\hat", "=": r"\bar", "~": r"\tilde", ".": r"\dot", "'": r"\acute"}
_SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}


class Glyph(NamedTuple):
    """The LaTeX source and the width of one character with its accents."""

    code: str
    width: float


def escape_text(text: str, max_width: float) -> str:
    """Escape `text` for LaTeX. A word wider than `max_width` may break between any characters."""
    pieces = []
    for word in text.split():
        glyphs = _convert_to_glyphs(word)
        separator = r"\hspace{0pt}" if _sum_glyph_widths(glyphs) > max_width else ""
        pieces.append(separator.join(glyph.code for glyph in glyphs))
    return " ".join(pieces)


def measure_width(text: str) -> float:
    """Estimate the width of `text` set on one line."""
    words = text.split()
    # TeX leaves more than one space after a full stop, a colon and the like.
    gaps = sum(_WIDTHS[" "] if word[-1].isalnum() else 0.46 for word in words[:-1])
    return sum(_sum_glyph_widths(_convert_to_glyphs(word)) for word in words) + gaps


def measure_widest_word(text: str) -> float:
    return max((_sum_glyph_widths(_convert_to_glyphs(word)) for word in text.split()), default=0.0)


def measure_widest_glyph(text: str) -> float:
    return max(
        (glyph.width for word in text.split() for glyph in _convert_to_glyphs(word)), default=0.0
    )


def _sum_glyph_widths(glyphs: tuple[Glyph, ...]) -> float:
    return sum(glyph.width for glyph in glyphs)


@cache
def _convert_to_glyphs(word: str) -> tuple[Glyph, ...]:
    """Convert `word` to glyphs, merging combining accents with their base letters."""
    letters: list[str] = []  # each with its accents
    for char in unicodedata.normalize("NFC", word):
        if (
            char in _ACCENTS
            and letters
            and letters[-1].isalpha()
            and _find_glyph(letters[-1] + char)
        ):
            letters[-1] += char
        else:
            letters.append(char)
    glyphs = [_find_glyph(letter) or _build_fallback_glyph(letter) for letter in letters]
    for index, letter in enumerate(letters[1:]):
        if letter == letters[index] == "-":  # two hyphens would be set as a dash
            glyphs[index] = Glyph("-{}", glyphs[index].width)
    return tuple(glyphs)


def _build_fallback_glyph(char: str) -> Glyph:
    """Build the glyph that pdflatex prints as the code point of `char`, such as [U+96EA]."""
    code_point = f"{ord(char):04X}"
    printable_char = char if char.isprintable() else "?"
    return Glyph(
        f"{FALLBACK_MACRO}{{{printable_char}}}{{{code_point}}}", measure_width(f"[U+{code_point}]")
    )


@cache
def _find_glyph(letter: str) -> Glyph | None:
    """Return the glyph for `letter`, or None if pdflatex cannot typeset it."""
    letter = _LATIN_HOMOGLYPHS.get(letter, letter)
    if letter.isascii() and letter.isprintable():
        kern = _KERN if letter.isalpha() else 0.0
        return Glyph(_TEXT_COMMANDS.get(letter, letter), _WIDTHS.get(letter, _DEFAULT_WIDTH) + kern)
    if letter in _TEXT_COMMANDS:
        return Glyph(_TEXT_COMMANDS[letter], _WIDTHS.get(letter, 1.03))
    if letter in _MATHS_COMMANDS:
        return Glyph(f"${_MATHS_COMMANDS[letter]}$", _SYMBOL_WIDTH)
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if marks:
        return _build_accented_glyph(base, marks)
    return _build_decomposed_glyph(letter)


def _build_accented_glyph(base: str, marks: list[str]) -> Glyph | None:
    """Build the glyph for `base` with the combining `marks`, or None if one is unsupported."""
    glyph = (
        _find_glyph(base)
        if base in _MATHS_COMMANDS or (base.isascii() and base.isalpha())
        else None
    )
    if glyph is None or not all(mark in _ACCENTS for mark in marks):
        return None
    if base in _MATHS_COMMANDS:  # a text accent would be set beside the symbol
        accent = _MATHS_ACCENTS.get(_ACCENTS[marks[0]]) if len(marks) == 1 else None
        return Glyph(f"${accent}{{{_MATHS_COMMANDS[base]}}}$", glyph.width) if accent else None
    code = glyph.code
    for mark in marks:
        code = f"\\{_ACCENTS[mark]}{{{code}}}"
    return Glyph(code, max(glyph.width, 0.5))


def _build_decomposed_glyph(char: str) -> Glyph | None:
    """Build a glyph from the NFKC decomposition of `char`, as for ², ½ and the micro sign.

    Returns None if there is none, or it is too long or has an unsupported character.
    """
    decomposition = unicodedata.normalize("NFKC", char)
    glyphs = (
        [_find_glyph(component) for component in decomposition] if decomposition != char else [None]
    )
    if not all(glyphs) or len(decomposition) > 4:
        return None
    component_glyphs = tuple(filter(None, glyphs))
    code = "".join(glyph.code for glyph in component_glyphs)
    if script := _SCRIPTS.get(unicodedata.decomposition(char).partition(" ")[0]):
        code = f"{script}{{{code}}}"
    return Glyph(code, _sum_glyph_widths(component_glyphs) + 0.1)
