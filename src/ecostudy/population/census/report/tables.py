"""The tables of a census, for the terminal and for a manuscript."""

import numpy as np

from ecostudy.population.census.inference.performance import CensusCheck
from ecostudy.population.census.report import sentences
from ecostudy.population.census.result import Selection
from ecostudy.population.census.selection.candidate_set import POSITIVE_SLOPE_NOTE, RANKING_CRITERIA
from ecostudy.population.census.selection.candidates import LOCAL
from ecostudy.report.formatting import (
    MISSING,
    format_count,
    format_list,
    format_number,
    format_percent,
)
from ecostudy.report.tables.table import Table, build_crosstab

_DISPLAYED_ROW_COUNT = 10


def format_decimals(value: float, decimal_count: int) -> str:
    """Format `value` with `decimal_count` decimal places, or as `MISSING` if it is NaN."""
    return MISSING if np.isnan(value) else f"{value:.{decimal_count}f}"


def build_ranking_table(selection: Selection) -> Table:
    """Tabulate the best candidates, each criterion's choice and each nonlinear family's best."""
    table, selected = selection.candidates, selection.selected
    is_fitted = selection.ranking.is_fitted[table.index]
    fitted = table[is_fitted].sort_values(selection.criterion, kind="stable")
    required_names = [
        *selected.values(),
        *(model.candidate.name for model in selection.best_nonlinear_models),
    ]
    displayed = fitted[
        (np.arange(len(fitted)) < _DISPLAYED_ROW_COUNT) | fitted["name"].isin(required_names)
    ]
    rows = [
        [f"{row['name']} †" if row["note"] else row["name"], str(row["parameters"] or MISSING)]
        + [
            ("*" if selected[name] == row["name"] else "") + format_number(row[name], 4)
            for name in RANKING_CRITERIA
        ]
        + [format_decimals(row["delta_AICc"], 2), format_decimals(row["weight"], 3)]
        for row in displayed.to_dict("records")
    ]
    caption = (
        f"{len(displayed)} of {format_count(len(table), 'candidate')}, by {selection.criterion}."
    )
    caption += " Lower is better; * marks each criterion's choice."
    if positive_slope_count := (fitted["note"] == POSITIVE_SLOPE_NOTE).sum():
        caption += f"\n† Never chosen, because {POSITIVE_SLOPE_NOTE}."
        caption += f" That holds for {positive_slope_count} in all."
    if (displayed["name"] == LOCAL).any():
        caption += "\nOnly leave-one-out (LOO) can compare local with the others."
    for note, count in table["note"][~is_fitted].value_counts().items():
        caption += f"\n{count} not fitted, each because {note}."
    return Table(
        "ranking", caption, ["model", "parameters", *RANKING_CRITERIA, "ΔAICc", "weight"], rows
    )


def split_ranking(table: Table, criterion: str) -> list[Table]:
    """Split the ranking into two tables that each fit a page; the first has ΔAICc and weight."""
    main_header = ["model", "parameters", *dict.fromkeys([criterion, "AICc"]), "ΔAICc", "weight"]
    other_header = ["model", *(name for name in table.header if name not in main_header)]
    other_caption = "The same candidates under the other criteria; * marks each criterion's choice."

    def select_columns(header: list[str], caption: str) -> Table:
        rows = [[row[table.header.index(name)] for name in header] for row in table.rows]
        return Table(table.name, caption, header, rows)

    return [select_columns(main_header, table.caption), select_columns(other_header, other_caption)]


def build_derived_parameter_table(selection: Selection) -> Table:
    """Tabulate the growth rate and the carrying capacity, with their 95% intervals."""
    census, rate = selection.census, selection.growth_rate
    label = "growth rate"
    if rate.at_count == 0:
        label += " as N → 0"
    elif rate.at_count > 0:
        label += f" at N = {rate.at_count:g}, the smallest"
    rows = [
        [name, *(format_number(value, 4) for value in values[:3])]
        for name, values in ((label, rate), ("carrying capacity", selection.carrying_capacity))
    ]
    caption = f"Under '{selection.chosen_model.candidate.name}', with 95% intervals"
    if selection.chosen_model.covariates:
        caption += ", averaged over the years' covariates"
    if census.harvest:
        caption += ", without removals"
    return Table("headline", f"{caption}.", ["", "estimate", "lower", "upper"], rows)


def build_coefficient_table(selection: Selection) -> Table:
    """Tabulate the chosen model's coefficients, with standard errors and 95% intervals."""
    model = selection.chosen_model
    kind = "profile intervals" if model.shape else "intervals"
    caption = (
        f"Growth under '{model.candidate.name}', with noise sd {format_number(model.noise_sd)}"
        f" and 95% {kind}."
    )
    if remark := sentences.describe_undetermined_shape(selection):
        caption += f"\n{remark}"
    levels = {
        name: labels for name, labels in selection.census.levels.items() if name in model.covariates
    }
    if levels:
        caption += f"\n{sentences.describe_levels(levels)}"
    rows = [
        [term, *(format_number(value, 4) for value in values)]
        for term, *values in selection.coefficients.to_numpy()
    ]
    header = ["term", "estimate", "standard error", "lower", "upper"]
    return Table("coefficients", caption, header, rows)


def build_shape_table(selection: Selection) -> Table:
    """Tabulate θ or k with its profile interval, for the best curve of each family."""
    rows = [
        [
            row.name,
            row.parameter,
            format_number(row.estimate) if row.determined else "not determined",
            f"≤ {format_number(row.lower)}" if row.open_below else format_number(row.lower),
            f"≥ {format_number(row.upper)}" if row.open_above else format_number(row.upper),
        ]
        for row in selection.shapes.itertuples()
    ]
    caption = (
        "The shape of each family's best curve, with its 95% profile interval.\n≤ and ≥ mark an"
        " end of the range searched, which the data do not rule out."
    )
    return Table("shapes", caption, ["model", "shape", "estimate", "lower", "upper"], rows, stub=2)


def build_forecast_table(selection: Selection) -> Table:
    """Tabulate the forecast, with the source of each year's covariates and removals."""
    table, covariates = selection.forecast, selection.forecast_result.covariates
    caption = "Forecast, with 95% limits."
    if len(trends := covariates.names[covariates.is_continued.any(axis=0)]):
        caption += f" The trend in {format_list(trends)} is continued.\nOther covariates"
    else:
        caption += " Covariates"
    caption += " that the file lacks are drawn from past years."
    if selection.census.harvest:
        caption += "\nSo are removals, as a proportion of the population."
    labels = [name for name in ("covariates", "removals") if name in table]
    header = ["year", "median", "lower", "upper", *labels]
    rows = [
        [str(row["year"]), *(format_number(row[key]) for key in header[1:4]), *map(row.get, labels)]
        for row in table.to_dict("records")
    ]
    if table["extrapolated"].any():
        header.append("extrapolated in")
        rows = [[*row, names] for row, names in zip(rows, table["outside"], strict=True)]
    return Table("forecast", caption, header, rows)


def build_quasi_extinction_table(selection: Selection) -> Table:
    """Tabulate the quasi-extinction probabilities. Without a threshold the table has no rows."""
    table, header = selection.quasi_extinction, ["year", "probability"]
    if table is None:
        return Table("quasi_extinction", "", header, [])
    caption = (
        f"Percent probability of a count below {selection.quasi_extinction_threshold:g} by each"
        " year (Monte Carlo standard error)."
    )
    rows = [
        [str(row.year), format_percent(row.probability, row.mcse)] for row in table.itertuples()
    ]
    if len(model_names := selection.forecast_result.risk_model_names) > 1:
        averaged = format_list(map(repr, model_names))
        caption += f"\nWith nonsignificant density terms, it is the mean for {averaged}."
    if len(selection.forecast_result.model_names) > 1:
        caption += "\nThe lowest and highest are among all the forecast's models."
        header += ["lowest", "highest"]
        for row, extremes in zip(rows, table[header[2:]].to_numpy(), strict=True):
            row += [format_decimals(100 * value, 1) for value in extremes]
    return Table("quasi_extinction", caption, header, rows)


def build_check_tables(check: CensusCheck) -> list[Table]:
    """Tabulate each criterion's recovery rate, and its false-positive rate for density terms."""
    table, tables = check.table, []
    captions = {
        "recovered": "each criterion recovers the model that generated them",
        "density_dependent": "a criterion finds density dependence although there is none",
    }
    for measure, caption in captions.items():
        rows = table if measure == "recovered" else table[~table["truth_is_density_dependent"]]
        cells = list(map(format_percent, rows[measure], rows[f"{measure}_mcse"], strict=True))
        caption = (
            f"Percent of {rows['simulations'].iloc[0]:,} simulated censuses in which {caption}"
        )
        caption += "\n(Monte Carlo standard error)."
        if failure_count := rows["failed"].max():
            caption += f" Up to {failure_count:,} in a cell failed, and count as not recovered."
        tables.append(build_crosstab("check", caption, rows, ["truth"], ["criterion"], cells))
    return tables
