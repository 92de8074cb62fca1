"""Default tables, figures and methods text for a plug-in study that has no `present`."""

import pandas as pd

from ecostudy.engine.defaults.summarise import ColumnRoles
from ecostudy.engine.design.study import StudyConfig
from ecostudy.engine.plugins.loading import load_code
from ecostudy.engine.results.failures import get_failures_name
from ecostudy.report.factors import describe_grid, find_varying_factors, present_by_factor
from ecostudy.report.formatting import format_count, format_identifier, format_list
from ecostudy.report.frames import pool_rows
from ecostudy.report.measures import MCSE_NOTE, Quantity, build_measures_table
from ecostudy.report.presentation import Presentation
from ecostudy.report.tables.table import tabulate_frame

_ESTIMAND_LABELS = {"bias": "bias", "empirical_se": "empirical SE", "rmse": "RMSE", "mse": "MSE"}


def _list_quantities(roles: ColumnRoles) -> list[Quantity]:
    """List the quantities to display: each estimand's performance measures, then column means.

    Columns that only supply an estimand's true value, standard error or interval are omitted.
    """
    auxiliary_columns, quantities = set(), []
    for estimand in roles.estimands:
        auxiliary_columns |= {estimand.truth, estimand.standard_error, *(estimand.interval or ())}
        name = estimand.estimate
        quantities += [
            Quantity(f"{name}_{suffix}", f"{label} of {format_identifier(name)}")
            for suffix, label in _ESTIMAND_LABELS.items()
        ]
        if estimand.standard_error or estimand.interval:
            quantities.append(
                Quantity(
                    f"{name}_coverage", f"coverage of {format_identifier(name)}", is_proportion=True
                )
            )
    return quantities + [
        Quantity(name, format_identifier(name))
        for name in roles.measures
        if name not in auxiliary_columns
    ]


def present_summaries(config: StudyConfig, summaries: dict[str, pd.DataFrame]) -> Presentation:
    """Present the default summary as tables and plots by factor, and others as plain tables."""
    default_summary = summaries.get("default_summary", summaries.get("summary", ()))
    setting = load_code(config.kind).setting
    if setting:  # `write_section` shows the failures of every simulation
        failures_name = get_failures_name(summaries)
        summaries = {name: frame for name, frame in summaries.items() if name != failures_name}
    if setting is None or not {*setting.model_fields, "rows", "failed"} <= set(default_summary):
        return Presentation(
            [
                tabulate_frame(name, format_identifier(name), frame)
                for name, frame in summaries.items()
            ]
        )
    roles, frames = ColumnRoles.from_config(config), dict(summaries)
    # A default summary has a prefix if the study's own `summarise` uses its name.
    summary_name, differences_name = (
        f"default_{name}" if f"default_{name}" in frames else name
        for name in ("summary", "differences" if roles.estimands else "")
    )
    summary, differences = frames.pop(summary_name), frames.pop(differences_name, None)
    quantities = [
        quantity for quantity in _list_quantities(roles) if f"{quantity.column}_mcse" in summary
    ]
    # RMSE has no paired difference, so MSE is displayed for differences, and only there.
    unpaired = [
        quantity
        for quantity in quantities
        if quantity.column not in {f"{estimand.estimate}_mse" for estimand in roles.estimands}
    ]
    labels = [*find_varying_factors(summary, roles.factors), *roles.method_columns]
    presentation = Presentation(
        tables=[
            tabulate_frame(name, format_identifier(name), frame) for name, frame in frames.items()
        ],
        findings=[
            f"Of {format_count(summary['rows'].sum(), 'row')}, {summary['failed'].sum():,} failed."
        ],
        methods={
            "Aims": config.title or f"Those of the plug-in study {config.kind}.",
            "Data-generating mechanisms": (
                f"{format_count(config.replicates, 'replicate')} of each setting:"
                f" {describe_grid(summary, roles.factors)}."
            ),
            "Methods": f"As defined by {config.kind}.",
            "Performance measures": (
                f"{format_list((quantity.label for quantity in unpaired), 30)}."
            ),
        },
    )
    presentation.tables.append(
        build_measures_table(
            "summary", f"Means.{MCSE_NOTE}", summary, labels, unpaired, summary_name
        )
    )
    if differences is not None:
        caption = f"Method minus baseline on the same data.{MCSE_NOTE}"
        paired = [quantity for quantity in quantities if quantity.column in differences]
        presentation.tables.append(
            build_measures_table(
                "differences", caption, differences, [*labels, "baseline"], paired, differences_name
            )
        )
    if config.figures == "all" and unpaired:
        lines = summary.assign(series=_build_series_names(summary, roles))
        if differences is not None:
            names = _build_series_names(differences, roles) + " − " + differences["baseline"]
            differences = differences.assign(series=names)
        presentation.extend(
            present_by_factor(
                lines,
                differences,
                roles.factors,
                "series",
                unpaired,
                pool_rows,
                data=(summary_name, differences_name),
            )
        )
    return presentation


def _build_series_names(frame: pd.DataFrame, roles: ColumnRoles) -> pd.Series:
    """Return a legend label for each row of `frame`, by joining its method columns."""
    if not roles.method_columns:
        return pd.Series("mean", frame.index)
    return frame[roles.method_columns].fillna("").agg(", ".join, axis=1)
