"""Read the rows to predict for, with the covariate types of the fit."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from ecostudy.inputs.formats.readers import TableLike, read_table
from ecostudy.inputs.parsing.dates import compute_days_since
from ecostudy.inputs.table.covariates import parse_categories, parse_quantity
from ecostudy.inputs.table.sheet import Sheet
from ecostudy.inputs.table.source import ReadOptions
from ecostudy.occupancy.survey.data.survey import build_covariate_score
from ecostudy.occupancy.survey.formula.design import Design

INPUT_FILES_KEY = "inputs"  # in `DataFrame.attrs` of predictions: the files that were read


def read_new_rows(data: TableLike, designs: Sequence[Design], read_options: ReadOptions) -> Sheet:
    names = [name for design in designs for name in design.formula.variables]
    table = read_table(data, build_covariate_score(names), read_options)
    table.reject_totals_rows([])
    return table


def select_submodels(table: Sheet, designs: Mapping[str, Design]) -> list[str]:
    """Select the submodels to predict for `table`.

    Occupancy is selected unless `table` has only detection covariates, and detection if it has them
    all.
    """
    occupancy, detection = (
        [table.find_column(name) is not None for name in design.formula.variables]
        for design in designs.values()
    )
    if not all(detection):
        return ["occupancy"]
    if detection and occupancy and not any(occupancy):
        return ["detection"]
    return list(designs)


def parse_new_covariates(table: Sheet, design: Design, date_names: Collection[str]) -> pd.DataFrame:
    """Parse the covariates of `design` from `table`. The fit read `date_names` as dates."""
    rows = pd.DataFrame(index=pd.Index(table.rows))
    for name, fitted in design.data.items():
        column = table.get_column(name)
        is_factor = isinstance(fitted.dtype, pd.CategoricalDtype)
        if is_factor and fitted.cat.categories.dtype.kind != "i":  # `visit` has numbers for levels
            rows[name] = parse_categories(column)
        elif is_factor or name in design.formula.categorical:
            rows[name] = column.mask_missing_codes(column.parse_numbers())
        else:
            values = parse_quantity(
                column, fitted.to_numpy(), allow_compact_dates=name in date_names
            )
            is_present, is_date = ~pd.isna(values), values.dtype.kind == "M"
            if is_present.any() and is_date != (name in date_names):
                kinds = ("a date", "numbers") if is_date else ("a number", "dates")
                raise column.build_error(
                    int(np.argmax(is_present)),
                    f"is {kinds[0]}, but the fit was made with {kinds[1]}",
                )
            rows[name] = compute_days_since(design.origin, values) if is_date else values
    return rows
