"""Assemble the occupancy study's presentation, with its findings."""

from collections.abc import Iterator

import pandas as pd

from ecostudy.engine.plugins.loading import is_reference
from ecostudy.occupancy.study.config.settings import OccupancyConfig
from ecostudy.occupancy.study.paper_protocol import match_interpretations
from ecostudy.occupancy.study.report import em_diagnostics, figures, tables
from ecostudy.occupancy.study.report.description import build_equations, describe_methods
from ecostudy.occupancy.study.report.main_figure import build_main_figure
from ecostudy.occupancy.study.report.summary_view import PAPER_MEASURES, SummaryView
from ecostudy.occupancy.study.summary.pooling import pool_over_truths
from ecostudy.papers.occupancy import build_checks
from ecostudy.report.factors import present_by_factor
from ecostudy.report.formatting import format_count, format_estimate, format_identifier, format_list
from ecostudy.report.measures import MCSE_NOTE, Quantity, build_measures_table
from ecostudy.report.presentation import Presentation
from ecostudy.report.tables.table import Table

_MAX_ARMS = 8


def _select_displayed_arms(results: SummaryView, by_truth: pd.DataFrame) -> tuple[list[str], str]:
    """Return the arms to display and a caption note: all, or each method's best if too many."""
    arms = list(results.means["arm"].unique())
    if len(arms) <= _MAX_ARMS or not results.ranking_measures:
        return arms, ""
    measure = results.ranking_measures[0].column
    pooled = pool_over_truths(by_truth, ["method", "arm"], [measure], ["failed"])
    # Rank by failures first: omitting the hard training sets would bias a λ's mean in its favour.
    ranked = pooled.assign(loss=-results.compute_gain(pooled, measure)).sort_values(
        ["failed", "loss"]
    )
    best_arms = ranked.drop_duplicates("method").sort_index()["arm"].tolist()
    return best_arms, ", with each method at the λ that hindsight shows to be its best"


def build_presentation(config: OccupancyConfig, summaries: dict[str, pd.DataFrame]) -> Presentation:
    """Build the study's tables, figures, findings, methods and scorecard checks."""
    results = SummaryView(config, summaries)
    by_truth, measures = results.add_arm_labels(summaries["summary"]), results.quantities
    arms, note = _select_displayed_arms(results, by_truth)
    presentation = Presentation(
        figures=list(figures.build_heat_maps(results)),
        findings=_describe_findings(results),
        methods=describe_methods(results),
        checks=list(build_checks(summaries, match_interpretations(config), config.replicates)),
        equations=build_equations(config),
    )
    if PAPER_MEASURES[0] in measures:
        presentation.figures.append(figures.build_error_box_plot(results, arms))
    presentation.tables.append(tables.build_overview_table(results, arms, measures, note))
    if len(results.differences):
        presentation.tables += [
            tables.build_wins_table(results),
            *_build_difference_tables(results, measures),
        ]
    for present_diagnostic in (
        em_diagnostics.present_boundary_fits,
        em_diagnostics.present_stopping_path,
        em_diagnostics.present_spread_over_truths,
    ):
        presentation.extend(present_diagnostic(results))
    if config.figures == "all":
        differences = results.add_arm_labels(summaries["differences"])
        differences = differences[differences["arm"].isin(arms)]
        differences = differences.drop(columns=results.redundant_differences)
        pairs = zip(differences["arm"], differences["baseline_arm"], strict=True)
        differences = differences.assign(method=[" − ".join(pair) for pair in pairs])
        arm_means = by_truth.assign(method=by_truth["arm"])[by_truth["arm"].isin(arms)]
        presentation.extend(
            present_by_factor(
                arm_means,
                differences,
                results.factors,
                "method",
                measures,
                pool_over_truths,
                counts=results.count_columns,
            )
        )
    presentation.tables.append(tables.build_status_table(results))
    presentation.add_to_captions(
        results.describe_interpretations(method.name for method in config.methods)
    )
    # These tables are added after the caption note: they have no interpretation, or their own.
    leading_tables = list(tables.build_paper_tables(results))
    if any(measure.is_proportion for measure in results.paper_measures):
        leading_tables.append(tables.build_bayes_table(results))
    if "protocol_comparisons" in summaries:
        leading_tables.append(tables.build_protocol_table(results))
    presentation.tables[:0] = leading_tables
    if results.interpretations:
        presentation.figures.insert(0, build_main_figure(results))
    return presentation


def _build_difference_tables(results: SummaryView, measures: list[Quantity]) -> Iterator[Table]:
    """Yield the tables of paired differences: averaged over the λ grid, then for each arm."""
    cells, overall = results.differences, results.overall_differences
    frames = [
        ("differences", "", cells.assign(method=cells["arm"], baseline=cells["baseline_arm"]))
    ]
    if len(overall) < len(cells):
        frames.insert(0, ("overall_differences", ", averaged over the λ grid", overall))
    measures = [
        measure for measure in measures if measure.column not in results.redundant_differences
    ]
    for summary_name, note, frame in frames:
        yield build_measures_table(
            "paired_differences",
            f"Method minus baseline on the same training sets{note}.{MCSE_NOTE}",
            frame,
            [*results.factors, "method", "baseline"],
            [measure for measure in measures if measure.column in frame],
            results.get_summary_name(summary_name),
        )


def _describe_comparisons(results: SummaryView, measure: Quantity) -> Iterator[str]:
    """Yield a finding on `measure` for each (method, baseline) pair."""
    objectives = {
        method.name: (method.penalty_scale, method.l1_ratio, method.lambdas, method.folds)
        for method in results.config.methods
        if not (is_reference(method.estimator) or method.is_self_tuning)
    }
    keys = ["method", "baseline"]
    overall = pool_over_truths(results.summaries["overall_differences"], keys, [measure.column])
    overall = overall.set_index(keys) * (100 if measure.is_proportion else 1)
    for (method, baseline), frame in results.differences.groupby(keys, sort=False):
        win_count, tie_count, loss_count = results.count_wins(frame, measure)
        sentences = [
            f"Against {baseline}, {method} has the better {measure.label} in {win_count} of"
            f" {format_count(len(frame), 'cell')}, ties in {tie_count} and has the worse in"
            f" {loss_count}."
        ]
        if tie_count < len(frame):
            difference = format_estimate(*overall.loc[method, baseline])
            sentences.append(
                f"The mean difference is {difference}{' points' if measure.is_proportion else ''}."
            )
        if failed_count := frame["failed"].sum():
            sentences.append(
                f"That leaves out {format_count(failed_count, 'pair')} in which a fit failed."
            )
        converged_count, same_optimum_count = frame[["both_converged", "same_optimum"]].sum()
        if (
            converged_count
            and method in objectives
            and objectives[method] == objectives.get(baseline)
        ):
            sentences.append(
                f"Where both converged, {same_optimum_count:,} of {converged_count:,} pairs of fits"
                f" gave the same estimates, and {converged_count - same_optimum_count:,} ended at"
                " different optima."
            )
        yield " ".join(sentences)


def _describe_no_detections(results: SummaryView) -> list[str]:
    """Return a finding on the surveys without a detection, if there are any."""
    config = results.config
    first_arm = results.summaries["summary"].iloc[:: len(config.arms)]
    if not (count := first_arm["no_detections"].sum()):
        return []
    text = f"Of {format_count(first_arm['fits'].sum(), 'survey')}, {count:,} had no detections."
    if excluding := [method.name for method in config.methods if method.excludes_no_detections]:
        text += f" Occupancy is not identified there, so the means of {format_list(excluding)}"
        text += " leave them out."
    if keeping := [method.name for method in config.methods if method.name not in excluding]:
        text += f" The means of {format_list(keeping)} include them."
    return [text]


def _describe_findings(results: SummaryView) -> list[str]:
    """Return the findings: comparisons, missing measures and counts of fits by status."""
    findings = (
        list(_describe_comparisons(results, results.ranking_measures[0]))
        if results.ranking_measures
        else []
    )
    summary = results.summaries["summary"]
    for name in results.config.active_measures:
        if f"{name}_missing" in summary and (count := summary[f"{name}_missing"].sum()):
            findings.append(
                f"The measure {format_identifier(name)} has no value for"
                f" {format_count(count, 'fit')}."
            )
    findings += _describe_no_detections(results)
    totals = results.means[["fits", "boundary", "failed"]].sum()
    ending = f"{totals['boundary']:,} stopped at the boundary and {totals['failed']:,} failed"
    return [*findings, f"Of {format_count(totals['fits'], 'fit')}, {ending}."]
