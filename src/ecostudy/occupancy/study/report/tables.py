"""The occupancy study's tables."""

from collections.abc import Iterator
from functools import partial

from ecostudy.numerics.batching import split_batches
from ecostudy.occupancy.study.report.summary_view import LAMBDAS, PAPER_MEASURES, SummaryView
from ecostudy.occupancy.study.summary.accumulators import COUNT_COLUMNS, SAME_OPTIMUM_TOLERANCE
from ecostudy.occupancy.study.summary.pooling import FACTORS, pool_over_truths
from ecostudy.papers.occupancy import REPLICATE_COUNT, TABLE_NAMES, format_cell_item
from ecostudy.papers.scorecard import get_printed_value
from ecostudy.report.formatting import (
    format_count,
    format_identifier,
    format_level,
    format_number,
    format_percent,
)
from ecostudy.report.measures import MCSE_NOTE, Quantity, build_measures_table
from ecostudy.report.tables.table import Table, build_crosstab, tabulate_frame

_MCSE_NOTE = (
    " These errors include the luck of the test sets. The scorecard takes that out by comparing"
    " shortfalls from the Bayes rate, so its values and errors differ from these."
)


def build_paper_tables(results: SummaryView) -> Iterator[Table]:
    """Yield the paper's Tables 1 to 3 for each pair of methods, and Table 1 with medians."""
    for table_number, measure in enumerate(PAPER_MEASURES, start=1):
        for pair in _pair_methods(results) if measure in results.paper_measures else ():
            yield from _build_paper_table(results, table_number, pair)


def _pair_methods(results: SummaryView) -> list[list[str]]:
    """Group the grid methods in twos: each interpretation's pair, then the rest in config order."""
    pairs = [list(names.values()) for names in results.interpretations.values()]
    remaining = [
        method.name
        for method in results.grid_methods
        if not any(method.name in pair for pair in pairs)
    ]
    return pairs + [remaining[batch] for batch in split_batches(len(remaining), 2)]


def _build_paper_table(results: SummaryView, table_number: int, pair: list[str]) -> Iterator[Table]:
    """Yield one of the paper's tables for the methods in `pair`, with any printed counterpart."""
    measure = PAPER_MEASURES[table_number - 1]
    frame = results.means[results.means["method"].isin(pair)]
    build_table = partial(
        build_crosstab,
        TABLE_NAMES[table_number - 1],
        rows=[*results.factors, LAMBDAS[0]],
        columns=["method", LAMBDAS[1]],
        headings={LAMBDAS[0]: "λo", LAMBDAS[1]: "λd "},
        data=results.get_summary_name("summary"),
    )
    cells = measure.format_cells(frame)
    if measure.is_proportion:
        means, errors = frame[measure.column], frame[f"{measure.column}_mcse"]
        cells = [format_percent(*cell, decimals=2) for cell in zip(means, errors, strict=True)]
    title = f"Table {table_number}: {measure.heading}."
    interpretation_note = results.describe_interpretations(pair)
    count_note = f" Of {frame['fits'].sum():,} fits, {frame['failed'].sum():,} failed and"
    count_note += f" {frame['boundary'].sum():,} stopped at the boundary."
    mcse_note = _MCSE_NOTE if interpretation_note and measure.is_proportion else ""
    table = build_table(
        title + interpretation_note + MCSE_NOTE + mcse_note + count_note, frame, cells=cells
    )
    for interpretation, names in results.interpretations.items():
        if list(names.values()) == pair:
            roles = {name: role for role, name in names.items()}
            paper_frame = frame.assign(method=frame["method"].map(roles))
            items = map(
                partial(format_cell_item, table_number),
                paper_frame["method"],
                *(paper_frame[column] for column in LAMBDAS),
                strict=True,
            )
            values = [get_printed_value("occupancy", item) or "" for item in items]
            table.part = interpretation
            table.printed = build_table(title, paper_frame, cells=values)
    yield table
    if "mse_median" in frame and table_number == 1:
        caption = f"Median parameter MSE, which one diverging fit cannot sway.{interpretation_note}"
        yield build_table(caption, frame, cells=list(map(format_number, frame["mse_median"])))


def build_protocol_table(results: SummaryView) -> Table:
    """Tabulate the statistics behind the paper's conclusions about accuracy."""
    frame = results.summaries["protocol_comparisons"]
    quantities = [
        Quantity("wins", "cells that EM wins, of 25"),
        Quantity("worst_shortfall", "the worse method's shortfall, points", is_proportion=True),
        Quantity("sensitivity", "direct's range less EM's, points", is_proportion=True),
    ]
    cells = frame[["reading", "part"]].assign(
        **{quantity.label: quantity.format_cells(frame) for quantity in quantities}
    )
    caption = (
        f"The paper's own protocol, in which {REPLICATE_COUNT} fits are all scored on one test set,"
        f" repeated on {REPLICATE_COUNT} test sets. The shortfall is from the Bayes rate, and the"
        " range is that of accuracy over the λ grid. These are other pairings of fits and test"
        " sets than in the other tables, so values and errors differ a little from theirs."
    )
    return tabulate_frame("one_test_set", caption + MCSE_NOTE, cells, 2, "protocol_comparisons")


def build_bayes_table(results: SummaryView) -> Table:
    """Tabulate the generating model's test accuracy for each design."""
    labels = {
        "occupancy_accuracy": "occupancy, posterior",
        "detection_accuracy": "detection, given Z",
        "occupancy_accuracy_covariates": "occupancy, covariates alone",
        "detection_accuracy_marginal": "detection, marginal",
    }
    means = pool_over_truths(results.summaries["bayes"], FACTORS, list(labels))
    cells = means[results.factors].assign(
        **{
            label: Quantity(name, label, is_proportion=True).format_cells(means)
            for name, label in labels.items()
        }
    )
    averaged_over = (
        format_count(results.drawn_truth_count, "truth")
        if results.drawn_truth_count > 1
        else "the test sets"
    )
    caption = (
        "Bayes rates, %: the true coefficients' accuracy, averaged over"
        f" {averaged_over}.{MCSE_NOTE}"
    )
    return tabulate_frame("bayes_rates", caption, cells, stub=len(results.factors), data="bayes")


def build_wins_table(results: SummaryView) -> Table:
    """Count the λ pairs at which each method wins, ties and loses against its baseline."""
    rows = []
    labels = [*results.factors, "method", "baseline"]
    for key, frame in results.differences.groupby(labels, sort=False, dropna=False):
        outcome_counts = [
            results.count_wins(frame, measure) for measure in results.ranking_measures
        ]
        converged_count, same_optimum_count = frame[["both_converged", "same_optimum"]].sum()
        counts = [
            len(frame),
            *(count for triple in outcome_counts for count in triple),
            converged_count,
            same_optimum_count,
        ]
        rows.append([*map(format_level, key), *(f"{count:,}" for count in counts)])
    groups = (
        [""] * (len(labels) + 1)
        + [measure.label for measure in results.ranking_measures for _ in range(3)]
        + ["fits"] * 2
    )
    return Table(
        "wins",
        "At how many λ pairs the method's mean beats, ties with or loses to the baseline's; and how"
        " many pairs of fits both converged, and to the same estimates"
        f" (within {SAME_OPTIMUM_TOLERANCE:g}).",
        [
            *map(format_identifier, labels),
            "of",
            *["wins", "ties", "losses"] * len(results.ranking_measures),
            "both converged",
            "same",
        ],
        rows,
        len(labels),
        groups,
        data=results.get_summary_name("differences"),
    )


def build_overview_table(
    results: SummaryView, arms: list[str], measures: list[Quantity], note: str
) -> Table:
    """Tabulate the means of `measures` for `arms`; `note` is added to the caption."""
    frame = results.means[results.means["arm"].isin(arms)]
    frame = frame.assign(method=frame["arm"])
    caption = f"Every measure{note}.{MCSE_NOTE}"
    return build_measures_table(
        "measures",
        caption,
        frame,
        [*results.factors, "method"],
        measures,
        results.get_summary_name("summary"),
        results.count_columns,
    )


def build_status_table(results: SummaryView) -> Table:
    """Tabulate the number of fits by method and status."""
    counts = results.means.groupby("method", sort=False)[list(COUNT_COLUMNS)].sum().reset_index()
    caption = "How the fits ended. Means leave out failed fits and, for the likelihood methods,"
    caption += " surveys with no detections."
    return tabulate_frame("failures", caption, counts, data=results.get_summary_name("summary"))
