"""Every LaTeX table compiles with pdflatex, and stays within an A4 article's text."""

import random
import re
import shutil
import subprocess
import sys
import unicodedata

import pandas as pd
import pytest

from ecostudy import compare_occupancy
from ecostudy.numerics.batching import split_batches
from ecostudy.report.tables.latex import format_latex
from ecostudy.report.tables.table import Table
from tests.support.projects import (
    EXAMPLES,
    ROOT,
    build_occupancy_study,
    build_ricker_study,
    run_ecostudy,
)
from tests.support.studies import MARKUP, run_and_present

pytestmark = pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no pdflatex on PATH")

PREAMBLE = re.search(
    r"```latex\n(.*?)\\begin\{document\}", (ROOT / "docs/report.md").read_text("utf-8"), re.S
)[1]
UNICODE_NAMES = [
    "enet α 0.5",
    "Écologie þ ő ą ǖ",
    "µ ± ² ½ °C €",
    "метод",
    "密度 🐐",
    "a\u0302\u0301 β\u0302",
]


def find_latex_errors(directory, texts, font_size=10):
    """Compile `texts` with the manual's preamble, and return the errors and overflow warnings."""
    preamble = PREAMBLE.replace("a4paper", f"a4paper,{font_size}pt")
    body = "\n\\clearpage\n".join(texts)
    assert body
    source = f"{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}\n"
    (directory / "all.tex").write_text(source, encoding="utf-8")
    for _ in range(2):  # the second pass aligns longtable columns and reads back the captions
        command = ["pdflatex", "-interaction=batchmode", "-halt-on-error", "all.tex"]
        status = subprocess.run(command, cwd=directory, capture_output=True, timeout=300).returncode
    log = (directory / "all.log").read_text(encoding="utf-8", errors="replace")
    errors = re.findall(r"^(?:! |Overfull |Missing character|.*Float too large).*", log, re.M)
    assert errors or status == 0, log
    return errors


def read_tex_files(directory):
    return [path.read_text(encoding="utf-8") for path in sorted(directory.rglob("*.tex"))]


def test_overfull_table_and_unsupported_character_are_detected(tmp_path):
    wide = r"\begin{table}\begin{tabular}{l}" + "wide " * 40 + r"\end{tabular}\end{table}"
    assert "Overfull" in find_latex_errors(tmp_path, [wide])[0]
    assert "Unicode character" in find_latex_errors(tmp_path, ["α"])[0]


def test_default_run_tables_compile(tmp_path):
    results = ROOT / "results/paper"
    if not (results / "outputs.txt").is_file():
        pytest.skip("run `make` first, as .ci/run does")
    assert (results / "scorecard.tex").is_file()
    assert find_latex_errors(tmp_path, read_tex_files(results)) == []


@pytest.mark.slow
def test_wide_and_long_study_tables_compile(tmp_path):
    lambdas = [0, 1e-4, 1e-3, 0.01, 0.1, 0.3, 1, 3, 10, 30]
    methods = [{"name": "enet α 0.5", "l1_ratio": 0.5}, {"name": "W" * 60}, {"name": "метод 密度"}]
    grid = {"sites": [30, 40], "visits": [2, 3], "occupancy_rate": [0.3, 0.6], "covariates": [1, 2]}
    studies = [
        build_occupancy_study(
            methods=methods, lambda_detection=lambdas, replicates=2, intervals=True
        ),
        build_occupancy_study(methods=methods, grid=grid, replicates=2, figures="all"),
        build_ricker_study(
            criteria=["FPE", "SIC", "SRM", "AIC", "AICc", "BIC", "LOO"],
            grid={"model": ["R", "gompertz"], "series_length": list(range(10, 70))},
            replicates=3,
            figures="all",
        ),
        {"kind": "ibex", "data": str(EXAMPLES / "simulated_census.csv"), "last_year": 2020},
    ]
    texts = [format_latex(table) for study in studies for table in run_and_present(study).tables]
    assert any("longtable" in text for text in texts)
    assert any(r"enet $\alpha$ 0.5" in text for text in texts)
    assert find_latex_errors(tmp_path, texts) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "column", "options"),
    [
        ("census", "snow", ["census", "--year", "year", "--count", "N", "--covariates", "{}"]),
        ("survey", "elev", ["occupancy", "--observed", "y", "--occupancy", "`{}` * habitat"]),
    ],
)
def test_analysis_tables_compile_with_unicode_column_names(file, column, options, tmp_path):
    name = "höhe_über_dem_Meer_α_雪_in_Metern_gemessen"
    text = (EXAMPLES / f"simulated_{file}.csv").read_text(encoding="utf-8")
    (tmp_path / "mine.csv").write_text(text.replace(column, name, 1), encoding="utf-8")
    command, *arguments = (option.format(name) for option in options)
    run_ecostudy(command, "mine.csv", *arguments, "--out", "out", directory=tmp_path)
    assert find_latex_errors(tmp_path, read_tex_files(tmp_path / "out")) == []


@pytest.mark.slow
@pytest.mark.parametrize("c_hat", [1, 1.5])
def test_model_comparison_table_is_not_split_into_panels(c_hat, tmp_path):
    survey = pd.read_csv(EXAMPLES / "simulated_survey.csv")
    survey.loc[survey["habitat"] == "scrub", ["y1", "y2", "y3"]] *= 0
    elevation, date = "elevation_above_sea_level", "days_since_the_first_snowmelt"
    survey.columns = survey.columns.str.replace("elev", elevation).str.replace("date", date)
    formulas = f"{elevation} * habitat + I({elevation}^2)", f"{date} + I({date}^2) + visit"
    comparison = compare_occupancy(survey, "y", *formulas, subsets=True, c_hat=c_hat)
    comparison.save(tmp_path / "out")
    latex = (tmp_path / "out/models.tex").read_text()
    assert latex.count(r"\bottomrule") == 1
    assert "longtable" in latex
    assert "boundary" in latex
    assert (tmp_path / "out/coefficients.tex").read_text().count(r"\bottomrule") == 1
    for row in comparison.models[:30].itertuples():
        assert f"& {row.delta:.2f} & {row.weight:.3f} " in latex
    assert find_latex_errors(tmp_path, read_tex_files(tmp_path / "out")) == []


def test_the_survey_page_names_the_packages_of_the_preamble():
    (packages,) = re.findall(r"\\usepackage\{.*\}", PREAMBLE)
    assert packages in (ROOT / "docs/survey.md").read_text("utf-8")


def test_any_character_compiles(tmp_path):
    """Covers code points below U+3000, compatibility characters, and a sample of the rest."""
    all_chars = list(map(chr, range(sys.maxunicode + 1)))
    compatibility_chars = [char for char in all_chars if "<" in unicodedata.decomposition(char)]
    chars = [*all_chars[:0x3000], *compatibility_chars, *all_chars[0x3000::997]]
    cells = ["".join(chars[batch]) for batch in split_batches(len(chars), 40)]
    table = Table("t", " ".join([*UNICODE_NAMES, MARKUP]), ["text"], [[cell] for cell in cells])
    assert len(table.rows) == len(cells)
    assert find_latex_errors(tmp_path, [format_latex(table)]) == []


def generate_table(rng):
    def generate_text():
        words = [
            *UNICODE_NAMES,
            MARKUP,
            "0.0985 (0.0088)",
            "-1.2e-07",
            "W" * 70,
            "[a]",
            "*",
            "",
            "x_y--z",
        ]
        return " ".join(rng.choices(words, k=rng.choice([1, 1, 1, 2, 4])))

    column_count, row_count = rng.choice([1, 2, 5, 12, 41]), rng.choice([0, 1, 3, 20])
    generators = [
        rng.choice([generate_text, lambda: f"{rng.random():.3f} (0.01)"])
        for _ in range(column_count)
    ]
    rows = [[generate_cell() for generate_cell in generators] for _ in range(row_count)]
    groups = [
        group for _ in range(column_count) for group in [generate_text()] * rng.randint(1, 6)
    ][:column_count]
    header, stub = (
        [generate_text() for _ in range(column_count)],
        rng.randint(0, min(column_count, 8)),
    )
    return Table("t", generate_text(), header, rows, stub, rng.choice([None, groups]))


@pytest.mark.slow
@pytest.mark.parametrize("font_size", [10, 11, 12])
def test_random_tables_compile(font_size, tmp_path):
    rng = random.Random(font_size)
    assert (
        find_latex_errors(
            tmp_path, [format_latex(generate_table(rng)) for _ in range(15)], font_size
        )
        == []
    )


def test_a_table_without_columns_compiles(tmp_path):
    assert (
        find_latex_errors(tmp_path, [format_latex(Table("t", "Nothing was found.", [], []))]) == []
    )


def test_split_table_keeps_all_cells_and_repeats_row_labels():
    rows = [
        [
            f"site{row_index}",
            *(f"{row_index}.{column_index:02}0 (0.001)" for column_index in range(30)),
        ]
        for row_index in range(3)
    ]
    text = format_latex(
        Table("t", "Wide.", ["site", *(f"h{column_index}" for column_index in range(30))], rows)
    )
    panel_count = text.count(r"\bottomrule")
    assert panel_count > 1
    assert all(text.count(row[0]) == panel_count for row in rows)
    assert all(text.count(cell) == 1 for row in rows for cell in row[1:])
