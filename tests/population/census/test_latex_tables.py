"""A census's LaTeX tables, compiled with the preamble that the manual gives."""

import re
import shutil
import subprocess

import pandas as pd
import pytest

from ecostudy import select_model, select_models
from tests.support.projects import EXAMPLES, ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def herds():
    frame = pd.read_csv(EXAMPLES / "simulated_herds.csv")
    return frame.assign(winter_type=(frame["snow"] > 100).map({True: "snow & ice", False: "mild"}))


@pytest.mark.parametrize("criterion", ["SRM", "AICc"])
def test_the_first_table_has_the_model_with_its_weight(herds, tmp_path, criterion):
    selection = select_model(herds, threshold="snow", where="herd=north", criterion=criterion)
    selection.save(tmp_path)
    first, second = (tmp_path / "ranking.tex").read_text(encoding="utf-8").split(r"\toprule")[1:]
    header = first.partition(r"\midrule")[0]
    assert all(name in header for name in ("model", criterion, "Delta", "weight"))
    assert f"{selection.candidates['weight'].iloc[0]:.3f}" in first
    assert "LOO" in second


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")
def test_tables_compile_with_the_manuals_preamble(herds, tmp_path):
    options = {"covariates": ["I(year^2)", "winter_type"], "horizon": 40, "quasi_extinction": 700}
    options["candidates"] = ["N + I(year^2) + winter_type"]
    select_model(herds, where="herd=north", **options).save(tmp_path / "north")
    select_models(herds, "herd", **options).save(tmp_path / "all")
    paths = sorted(path.relative_to(tmp_path) for path in tmp_path.rglob("*.tex"))
    assert r"\begin{longtable}" in (tmp_path / "north/forecast.tex").read_text(encoding="utf-8")
    manual = (ROOT / "docs/census.md").read_text(encoding="utf-8")
    lines = [r"\documentclass[a4paper]{article}", re.search(r"\\usepackage\{.*?\}", manual)[0]]
    lines += [r"\begin{document}", *(rf"\input{{{path}}}" for path in paths), r"\end{document}"]
    (tmp_path / "main.tex").write_text("\n".join(lines))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "main.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert result.returncode == 0, result.stdout
    assert b"Overfull" not in result.stdout
