"""The scorecard's verdicts, and the tables and figures that studies present."""

import math
import re

import pandas as pd
import pytest

from ecostudy.engine.design.config import check_config
from ecostudy.filesystem.atomic import write_csv
from ecostudy.papers.paper_summaries import PAPER_SUMMARIES
from ecostudy.papers.scorecard import build_scorecard, evaluate_check, load_printed_items
from ecostudy.population.model.candidates import CANDIDATES
from ecostudy.population.model.criteria import CRITERIA
from ecostudy.population.study.config.generators import GENERATORS
from ecostudy.population.study.report.equations import build_equations
from ecostudy.report.figures.style import save_figure
from ecostudy.report.presentation import Check
from ecostudy.report.tables.latex import format_latex
from ecostudy.report.tables.table import Table, format_markdown
from tests.support.projects import build_occupancy_study, build_ricker_study
from tests.support.studies import MARKUP, run_and_present

BOTH_READINGS = ["direct", "em", "direct_reconstructed", "em_reconstructed"]


def compute_verdicts(*presentations):
    rows = build_scorecard(check for presentation in presentations for check in presentation.checks)
    return {row.item: row.verdict for row in rows}


@pytest.mark.parametrize(
    ("printed", "value", "mcse", "expected"),
    [
        ("62", 62.5, 0, "reproduced"),
        ("62.0", 62.5, 0, "not reproduced"),
        ("62", 66.7, 1, "reproduced"),
        ("62", 66.8, 1, "not reproduced"),
        ("1.6", 7, 7, "not testable"),
        ("claim", 3.1, 1, "reproduced"),
        ("claim", 2.9, 1, "not reproduced"),
        ("claim", 0, 0, "not reproduced"),
        ("claim", math.nan, 0, "not testable"),
    ],
)
def test_verdict_follows_the_tolerance_rule(printed, value, mcse, expected):
    assert evaluate_check(printed, Check("p", "i", value, mcse, printed_mcse=mcse))[0] == expected


@pytest.mark.slow
def test_altering_a_result_changes_its_verdict():
    def degrade_srm(summaries):
        summaries["overall"].loc[summaries["overall"]["criterion"] == "SRM", "rate"] -= 0.1
        summaries["differences"]["recognised"] *= -1

    study = {"kind": "ricker", "grid": {"model": "M"}}
    two_rows_lost = run_and_present({"kind": "ricker", "grid": {"model": "M", "lost_rows": 2}})
    original, altered = (
        compute_verdicts(run_and_present(study), two_rows_lost),
        compute_verdicts(run_and_present(study, degrade_srm)),
    )
    for item in ("Recognition of M by SRM", "SRM recognises M most often"):
        assert (original[item], altered[item]) == ("reproduced", "not reproduced")
    assert original["Recognition of M by FPE, q = 10"] == (
        "reproduced under the q − 2 reading, which was picked for its match"
    )
    assert (
        original["The printed rates by q average to the printed rate for R by SIC"]
        == "not reproduced"
    )
    assert original["SRM of model 26"] == "not run"


@pytest.mark.parametrize(
    ("as_written", "reconstructed", "expected"),
    [
        (0, 0.1, "does not hold: run as the paper describes them, EM and direct maximisation have"),
        (0, 0.5, "and EM wins only under the reconstructed reading"),
        (0.2, 0, "does not hold: run as the paper describes them, EM is not shown"),
        (0.4, 0, "holds: as written, EM's parameter error is lower by 0.400 (0.10)"),
    ],
)
def test_the_occupancy_verdict_follows_the_results(as_written, reconstructed, expected):
    check = Check("occupancy", "EM has lower parameter error", as_written, 0.1)
    rows = build_scorecard([check, check._replace(reading="reconstructed", value=reconstructed)])
    by_item = {row.item: row for row in rows if row.paper == "occupancy"}
    assert expected in PAPER_SUMMARIES["occupancy"].draw_conclusion(by_item).sentence
    assert (by_item[check.item].as_written, by_item[check.item].other_value) == (
        as_written,
        reconstructed,
    )


@pytest.mark.parametrize(
    ("paper", "margins", "outcome"),
    [
        ("ricker", (1, 1), "main claims hold where tested"),
        ("ricker", (1, -1), "main claims hold in part"),
        ("ricker", (-1, -1), "main claims do not hold"),
        ("ibex", (1,), "main claim holds"),
        ("ibex", (-1,), "main claim does not hold"),
    ],
)
def test_the_slides_verdicts_follow_the_results(paper, margins, outcome):
    items = {
        "ricker": ["SRM recognises R most often", "SRM has the lowest risk on R"],
        "ibex": ["Model 26 is the best by SRM"],
    }
    rows = build_scorecard(Check(paper, *pair) for pair in zip(items[paper], margins, strict=True))
    assert (
        PAPER_SUMMARIES[paper].draw_conclusion({row.item: row for row in rows}).outcome == outcome
    )


@pytest.mark.slow
def test_every_printed_simulation_item_gets_a_verdict():
    actual = compute_verdicts(
        run_and_present({"kind": "ricker", "figures": "main"}),
        run_and_present({"kind": "occupancy", "methods": BOTH_READINGS}),
    )
    assert {actual[item] for paper, item in load_printed_items() if paper == "ibex"} == {"not run"}
    assert "not run" not in {
        actual[item] for paper, item in load_printed_items() if paper != "ibex"
    }
    assert actual["EM has lower parameter error"] == "not reproduced"
    assert (
        actual["Recognition of RI by SRM"] == actual["Recognition of RII by SRM"] == "not testable"
    )
    assert actual["Recognition of R by SRM"] == "reproduced"
    assert actual["EM is less sensitive to λ"].endswith("picked for its match")
    accuracies = {verdict for item, verdict in actual.items() if item.startswith("Table 2")}
    assert accuracies == {"too weak a test to tell the cells apart"}


def test_match_is_too_weak_if_tolerance_covers_the_table_range():
    check = Check("p", "i", 90.0, 0.1, printed_mcse=0.1)
    assert evaluate_check("90.3", check._replace(table_range=1.8))[0] == "reproduced"
    assert "too weak" in evaluate_check("90.3", check._replace(table_range=0.9))[0]
    assert evaluate_check("90.6", check._replace(table_range=0.9))[0] == "not reproduced"


@pytest.mark.slow
@pytest.mark.parametrize(
    "study",
    [
        {"kind": "ricker", "replicates": 20, "grid": {"model": "M"}},
        {"kind": "ricker", "grid": {"model": "M", "growth_rate": [0.5, 1, 2]}},
        {"kind": "occupancy", "grid": {"sites": 200}},
        {"kind": "occupancy", "grid": {"truth": 3}},
    ],
)
def test_other_designs_get_no_verdicts(study):
    assert compute_verdicts(run_and_present(study)) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "table_name", "expected_shape"),
    [
        (
            build_ricker_study(grid={"series_length": list(range(5, 65, 5))}),
            "recognition_by_length",
            (12, 4),
        ),
        (
            build_ricker_study(
                replicates=1, criteria="LOO", candidates="M", grid={"series_length": 3}
            ),
            "recognition",
            (1, 2),
        ),
        (
            build_ricker_study(grid={"model": ["gompertz", "M"], "series_length": 9}),
            "recognition",
            (2, 4),
        ),
        (build_ricker_study(grid={"growth_rate": 50, "density_effect": -50}), "failures", (3, 8)),
        (
            build_occupancy_study(lambda_occupancy=1, methods="em", replicates=1),
            "table_1_parameter_error",
            (1, 2),
        ),
        (build_occupancy_study(grid={"sites": [20, 50, 90]}), "table_2_occupancy_accuracy", (6, 4)),
        (
            build_occupancy_study(grid={"covariates": 0, "sites": 2}, methods="ridge_cv"),
            "failures",
            (1, 7),
        ),
        (
            build_occupancy_study(grid={"occupancy_rate": [None, 0.5], "truth": [1, 2]}),
            "wins",
            (2, 15),
        ),
    ],
)
def test_tables_and_figures_adapt_to_the_grid(study, table_name, expected_shape, tmp_path):
    presentation = run_and_present({**study, "figures": "all"})
    actual = next(table for table in presentation.tables if table.name == table_name)
    assert (len(actual.rows), len(actual.header)) == expected_shape
    assert not re.search(
        r"\bnan\b", " ".join([*presentation.findings, *map(format_markdown, presentation.tables)])
    )
    for figure in presentation.figures:
        assert all(path.stat().st_size for path in save_figure(figure.draw, tmp_path / figure.name))


@pytest.mark.slow
def test_printed_cells_are_compared_with_the_distribution_over_truths(tmp_path):
    presentation = run_and_present(
        {"kind": "occupancy", "grid": {"truth": {"first": 1, "last": 20}}}
    )
    rows = next(table for table in presentation.tables if table.name == "spread_over_truths").rows
    covered_counts = {(table, method): int(count) for table, method, count in rows}
    assert covered_counts["2", "EM"] == 25
    assert covered_counts["1", "direct"] < 25
    assert any("Unexplained: Table 1, direct" in finding for finding in presentation.findings)
    assert presentation.checks == []
    figure = next(figure for figure in presentation.figures if figure.name == "spread_over_truths")
    assert save_figure(figure.draw, tmp_path / "spread")[0].stat().st_size


def test_every_built_in_model_and_criterion_has_an_equation():
    criteria = [*CRITERIA, "LOO", "SRM_measured"]
    study = build_ricker_study(candidates=list(CANDIDATES), criteria=criteria)
    actual = build_equations(
        check_config({"studies": {"a": study}}).experiments["a"].config, GENERATORS
    )
    assert {*criteria, *(f"Model {name}" for name in [*CANDIDATES, *GENERATORS])} <= set(actual)


def test_markup_is_escaped_in_markdown_latex_and_csv(tmp_path):
    table = Table("t", "caption", ["a|b"], [[MARKUP]])
    assert r"\<script\>alert(1)\</script\> \$\\bad{ \& 100%" in format_markdown(table)
    assert r"a\|b" in format_markdown(table)
    assert r"\$\textbackslash{}bad\{ \& 100\%" in format_latex(table)
    write_csv(tmp_path / "t.csv", pd.DataFrame({"=h": ["=1+1", "-2", "@x", "-a"], "n": -1.5}))
    assert (tmp_path / "t.csv").read_text().split() == [
        "'=h,n",
        "'=1+1,-1.5",
        "-2,-1.5",
        "'@x,-1.5",
        "'-a,-1.5",
    ]
