"""Fallback fonts for labels in scripts that matplotlib's default font lacks, such as Chinese."""

from collections.abc import Set

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def find_missing_characters(figure: Figure) -> set[str]:
    """The characters in the labels of a laid-out `figure` that the default font cannot draw."""
    labels = "".join(text.get_text() for text in figure.findobj(Text))
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    return {
        character
        for character in set(labels)
        if character.isprintable() and not font.get_char_index(ord(character))
    }


def load_fallback_fonts(characters: Set[str]) -> tuple[list[str], set[str]]:
    """Register installed fonts that draw `characters`.

    Returns their family names, and the characters that no installed font has.
    """
    families, missing = [], set(characters)
    # matplotlib's cached list would omit a font that was installed after its first run.
    for path in sorted(font_manager.findSystemFonts()):
        try:
            font = FT2Font(path)
            covered = {character for character in missing if font.get_char_index(ord(character))}
            if covered:
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing -= covered
        except OSError, RuntimeError:  # unreadable, or a bitmap font
            continue
        if not missing:
            break
    return families, missing
