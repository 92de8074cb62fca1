"""Labels in any script are drawn with a font that has them, or reported in one warning."""

import shutil
from pathlib import Path

import matplotlib as mpl
from matplotlib import font_manager

from ecostudy.report.figures.style import save_figure

# STIX, which ships with matplotlib, has this letter, and the default font does not.
SCRIPT_CAPITAL_A = "\N{MATHEMATICAL SCRIPT CAPITAL A}"


def draw_label(figure):
    figure.subplots().set_xlabel(f"elevation {SCRIPT_CAPITAL_A}")


def test_an_installed_font_supplies_a_missing_character(tmp_path, monkeypatch, caplog):
    font = shutil.copy(Path(mpl.get_data_path(), "fonts/ttf/STIXGeneralItalic.ttf"), tmp_path)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [font])
    _, pdf = save_figure(draw_label, tmp_path / "effects")
    assert b"STIX" in pdf.read_bytes()
    assert not caplog.messages


def test_a_character_that_no_font_has_is_reported_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    save_figure(draw_label, tmp_path / "effects")
    (message,) = caplog.messages
    assert f"figure effects shows boxes for {SCRIPT_CAPITAL_A}, which no installed" in message
