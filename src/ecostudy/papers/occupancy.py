"""Compare a run's summaries with Hutchinson and Dietterich's tables and claims."""

import math
from collections.abc import Iterator
from functools import cache

import pandas as pd

from ecostudy.papers.scorecard import get_printed_value, load_printed_items
from ecostudy.report.formatting import format_level
from ecostudy.report.presentation import Check

REPLICATE_COUNT = 30
TABLE_NAMES = (
    "table_1_parameter_error",
    "table_2_occupancy_accuracy",
    "table_3_detection_accuracy",
)
_SUBMODELS = ("occupancy", "detection")
_PENALTY_COLUMNS = ["lambda_occupancy", "lambda_detection"]
_CELL_COUNT = 25  # per method and table
_MAX_SHORTFALL = 3.4  # percentage points: the paper's largest shortfall from a Bayes rate


def format_cell_item(
    table: int, method: str, lambda_occupancy: float, lambda_detection: float
) -> str:
    """Return the scorecard item for a cell of Table `table`. `method` is "direct" or "EM"."""
    penalties = f"λo = {format_level(lambda_occupancy)}, λd = {format_level(lambda_detection)}"
    return f"Table {table}, {method}, {penalties}"


def get_printed_cell(table: int, method: str, penalties: tuple[float, float]) -> float:
    """Return the printed value at `penalties` = (λo, λd), or NaN if there is none."""
    return float(
        get_printed_value("occupancy", format_cell_item(table, method, *penalties)) or "nan"
    )


def _get_printed_bayes_rate(submodel: str) -> float:
    return float(get_printed_value("occupancy", f"Bayes rate for {submodel}") or "nan")


@cache
def _compute_printed_range(table: int) -> float:
    """Return the largest printed cell of Table `table` minus the smallest."""
    items = load_printed_items().items()
    cells = [
        float(row["printed"]) for (_, item), row in items if item.startswith(f"Table {table},")
    ]
    return max(cells) - min(cells)


def build_checks(
    summaries: dict[str, pd.DataFrame], readings: dict[str, dict[str, str]], replicate_count: int
) -> Iterator[Check]:
    """Yield the checks of the printed tables and claims, under each reading.

    `readings` maps a reading to a mapping from the paper's method names to those in `summaries`.
    Nothing is yielded unless the study has the paper's design.
    """
    if "protocol_cells" not in summaries:
        return
    cells = summaries["summary"].merge(
        summaries["protocol_cells"], on=["method", *_PENALTY_COLUMNS]
    )
    bayes_rates = summaries["bayes"].iloc[0]
    for reading, method_names in readings.items():
        for method, name in method_names.items():
            for _, cell in cells[cells["method"] == name].iterrows():
                yield from _build_cell_checks(cell, method, reading, replicate_count)
        for submodel in _SUBMODELS:
            rate, mcse = (
                100 * bayes_rates[f"{submodel}_accuracy{suffix}"] for suffix in ("", "_mcse")
            )
            note = "the truth was chosen for its Bayes rates"
            check = Check("occupancy", f"Bayes rate for {submodel}", rate, mcse, reading, note=note)
            yield check._replace(is_calibrated=True, evidence="bayes_rates")
        yield from _build_difference_checks(summaries["overall_differences"], method_names, reading)
        yield from _build_comparison_checks(summaries["protocol_comparisons"], reading)


def _build_cell_checks(
    cell: pd.Series, method: str, reading: str, replicate_count: int
) -> Iterator[Check]:
    """Yield the checks of one method and λ pair, one for each of the three tables."""
    penalties, mcse = cell[_PENALTY_COLUMNS].tolist(), cell["mse_mcse"]
    printed_mcse = mcse * math.sqrt(replicate_count / REPLICATE_COUNT)
    item = format_cell_item(1, method, *penalties)
    yield Check(
        "occupancy",
        item,
        cell["mse"],
        mcse,
        reading,
        printed_mcse,
        table_range=_compute_printed_range(1),
        evidence=f"{TABLE_NAMES[0]}/{reading}",
    )
    for table, submodel in enumerate(_SUBMODELS, start=2):
        # Test-set sampling error shifts accuracy and Bayes rate alike, so compare their difference.
        shortfall, mcse, printed_mcse = (
            100 * cell[f"{submodel}_shortfall{suffix}"] for suffix in ("", "_mcse", "_sd")
        )
        bayes_rate = _get_printed_bayes_rate(submodel)
        yield Check(
            "occupancy",
            format_cell_item(table, method, *penalties),
            bayes_rate - shortfall,
            mcse,
            reading,
            printed_mcse,
            f"not the table's own cell, but the printed Bayes rate, {bayes_rate:g}, less this run's"
            " shortfall from its Bayes rate; the error is that of the shortfall",
            table_range=_compute_printed_range(table),
            evidence=f"{TABLE_NAMES[table - 1]}/{reading}",
        )


def _build_claim_check(
    item: str, margin: float, mcse: float, reading: str, note: str, evidence: str
) -> Check:
    # Two solvers at the same optimum differ only by rounding error, which counts as a zero margin.
    return Check(
        "occupancy",
        item,
        0.0 if abs(margin) < 1e-6 else margin,
        mcse,
        reading,
        note=note,
        evidence=evidence,
    )


def _build_difference_checks(
    overall: pd.DataFrame, method_names: dict[str, str], reading: str
) -> Iterator[Check]:
    """Yield the checks of the claims that EM is better on average over the λ grid.

    They require a row of `overall` with the paired differences between the two methods.
    """
    for _, row in overall.iterrows():
        if {row["method"], row["baseline"]} != set(method_names.values()):
            continue
        sign = 1 if row["method"] == method_names["EM"] else -1
        note = "parameter error, direct minus EM, averaged over the λ grid"
        item = "EM has lower parameter error"
        yield _build_claim_check(
            item, -sign * row["mse"], row["mse_mcse"], reading, note, "paired_differences"
        )
        for submodel in _SUBMODELS:
            difference, mcse = (
                100 * row[f"{submodel}_accuracy{suffix}"] for suffix in ("", "_mcse")
            )
            note = "percentage points, EM minus direct, averaged over the λ grid"
            yield _build_claim_check(
                f"EM has higher {submodel} accuracy",
                sign * difference,
                mcse,
                reading,
                note,
                "paired_differences",
            )


def _build_comparison_checks(comparisons: pd.DataFrame, reading: str) -> Iterator[Check]:
    """Yield the checks of EM's win counts, closeness to the Bayes rates and sensitivity to λ."""
    by_submodel = comparisons[comparisons["reading"] == reading].set_index("part")
    for submodel, row in by_submodel.iterrows():
        yield Check(
            "occupancy",
            f"EM wins on {submodel} accuracy, of 25",
            row["wins"],
            row["wins_mcse"],
            reading,
            row["wins_sd"],
            "the count on one test set, as in the paper, averaged over test sets",
            table_range=_CELL_COUNT,
            evidence="one_test_set",
        )
    worst = by_submodel.loc[by_submodel["worst_shortfall"].idxmax()]
    yield _build_claim_check(
        "Both methods come close to the Bayes rates",
        _MAX_SHORTFALL - 100 * worst["worst_shortfall"],
        100 * worst["worst_shortfall_mcse"],
        reading,
        f"points by which the worst mean gap is under {_MAX_SHORTFALL}, the paper's own largest",
        "one_test_set",
    )
    yield _build_claim_check(
        "EM is less sensitive to λ",
        100 * by_submodel.loc["occupancy", "sensitivity"],
        100 * by_submodel.loc["occupancy", "sensitivity_mcse"],
        reading,
        "points by which direct's occupancy accuracy ranges more widely over the λ grid",
        "one_test_set",
    )
