"""The options and handler of `ecostudy census`."""

import argparse
from pathlib import Path
from typing import Any

from ecostudy.cli.analysis import (
    add_shared_options,
    pop_destination,
    resolve_data_file,
    write_result,
)
from ecostudy.errors import InputError
lazy from ecostudy.population.census.api import select_model
lazy from ecostudy.population.census.data.variables import split_outside_parentheses
lazy from ecostudy.population.census.populations import select_models


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of `ecostudy census` to `parser`."""
    parser.add_argument(
        "--year",
        metavar="COLUMN",
        help="the years (default: year); year=Yr if a joined file calls them Yr",
    )
    parser.add_argument("--count", metavar="COLUMN", help="the counts (default: N)")
    parser.add_argument(
        "--log-base", metavar="BASE", help="the counts are logarithms to this base: e, 10, 2, …"
    )
    parser.add_argument(
        "--covariates",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="columns of numbers, dates or two levels, or expressions such as 'log(snow)'",
    )
    parser.add_argument(
        "--lag", type=int, help="use the covariates of year t − LAG for t → t + 1 (default: 0)"
    )
    parser.add_argument(
        "--delay", type=int, metavar="K", help="add models with the counts of up to K earlier years"
    )
    parser.add_argument(
        "--nonlinear",
        action="store_true",
        help="add theta_logistic, hassell, beverton_holt and local",
    )
    parser.add_argument("--harvest", metavar="COLUMN", help="the numbers removed each year")
    parser.add_argument(
        "--harvest-timing",
        metavar="WHEN",
        help="when a row's removals are taken: after-count (default), before-count or"
        " before-next-count",
    )
    parser.add_argument(
        "--by",
        action="append",
        metavar="COLUMN",
        help="analyse each population that this column names, into one table; repeatable",
    )
    parser.add_argument(
        "--threshold", metavar="COLUMN", help="add models with two regimes of this covariate"
    )
    parser.add_argument(
        "--threshold-value",
        type=float,
        metavar="X",
        help="the value between the regimes (default: mean + ½ sd)",
    )
    parser.add_argument("--first-year", type=float, metavar="YEAR", help="the first count to use")
    parser.add_argument("--last-year", type=float, metavar="YEAR", help="the last count to use")
    parser.add_argument(
        "--no-interactions",
        dest="interactions",
        action="store_false",
        help="no N × covariate terms",
    )
    parser.add_argument(
        "--no-marginality",
        dest="marginality",
        action="store_false",
        help="add the candidates that depend on units: products without their main effects, and"
        " thresholds with one intercept",
    )
    parser.add_argument(
        "--max-terms", type=int, metavar="K", help="exclude candidates with more than K terms"
    )
    parser.add_argument(
        "--candidates", nargs="+", metavar="FORMULA", help="fit only these, such as 'snow + N:snow'"
    )
    parser.add_argument(
        "--criterion",
        help="the criterion that selects the model: SRM (default), FPE, SIC, AICc, BIC or LOO",
    )
    parser.add_argument(
        "--horizon", type=int, metavar="YEARS", help="the forecast horizon (default: 5)"
    )
    parser.add_argument(
        "--quasi-extinction",
        type=float,
        metavar="N",
        help="report the probability of a count below N by each year of the forecast",
    )
    parser.add_argument(
        "--bootstrap", type=int, metavar="N", help="simulations for Dennis–Taper (default: 2000)"
    )
    add_shared_options(parser)


def run_census_command(
    file: Path | None,
    check: int | None = None,
    by: list[str] | None = None,
    **options: Any,
) -> None:
    """Analyse one population, or each population in the columns `by`, and write the result.

    `check` is the number of simulations for `--check`. `options` holds the output options and the
    arguments of `select_model`.
    """
    destination = pop_destination(options)
    file = resolve_data_file(file, options, ["covariates", "candidates"])
    covariate_lists = options.pop("covariates", ())
    names = (name for text in covariate_lists for name in split_outside_parentheses(text, ","))
    options["covariates"] = list(filter(None, names))
    if by is None:
        selection = select_model(file, **options)
        write_result(
            selection, destination, check=None if check is None else selection.check(check)
        )
    elif check is None:
        write_result(select_models(file, by, **options), destination)
    else:
        raise InputError("--check takes one population; choose it with --where instead of --by")
