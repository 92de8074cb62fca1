"""The columns that identify each site in a survey's outputs."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd

from ecostudy.errors import InputError
from ecostudy.inputs.parsing import cells
from ecostudy.inputs.table.column import Column
from ecostudy.inputs.table.sheet import MAX_SEARCHED_COLUMNS
from ecostudy.occupancy.survey.data.columns import SurveyColumns
from ecostudy.occupancy.survey.data.visits import Visits
from ecostudy.typing import Array

SITE, ROW = "site", "row"
_RESULT_COLUMNS = {ROW, "visits", "detections", "occupancy", "posterior", "what", "reason"}
_ID_NAME = re.compile(
    r"(?:site|station|plot|point|camera|transect|location|locality|route|quadrat|cell|pond)"
    r"(?:[._ ]?(?:id|name|code|no|num|number))?|id|name",
    re.IGNORECASE,
)


def build_site_labels(
    visits: Visits, survey_columns: SurveyColumns, covariates: Collection[str]
) -> pd.DataFrame:
    """A row for each site, with the file's identifiers as text under the file's own headings.

    With --site, `site` holds the whole key, unless the file uses that heading. Without it each
    row is a site, so `row` is given too.
    """
    sheet, first_rows = visits.sheet, visits.row_indices[visits.first_indices]
    if survey_columns.sites:
        columns = [sheet.get_column(name) for name in survey_columns.sites]
    else:
        columns = _find_id_columns(visits, covariates)
    labels: dict[str, Array] = {}
    if survey_columns.sites and SITE not in map(str.casefold, sheet.names):
        labels[SITE] = visits.ids
    for column in columns:
        name = _choose_heading(column, sheet.has_header or column.source is not sheet.source)
        while name in _RESULT_COLUMNS or name in labels:
            name = f"input_{name}"
        is_only_key = len(survey_columns.sites) == 1
        labels[name] = visits.ids if is_only_key else column.to_strings()[first_rows]
    if not survey_columns.sites:
        labels[ROW] = sheet.rows[first_rows]
    return pd.DataFrame(labels)


def _choose_heading(column: Column, has_header: bool) -> str:
    if column.name and has_header:
        return SITE if column.name.casefold() == SITE else column.name
    # R and pandas write their row numbers under no heading.
    return "row_name" if cells.match_pattern(column.levels.texts, r"\d+").all() else SITE


def _find_id_columns(visits: Visits, covariates: Collection[str]) -> list[Column]:
    """Find the columns named like IDs, and a first column with a distinct label in each row.

    If the IDs repeat, a column that distinguishes their rows is added.
    """
    sheet, used = visits.sheet, {name.casefold() for name in covariates}
    columns = []
    for index, column in enumerate(sheet.columns[:MAX_SEARCHED_COLUMNS]):
        if column in visits.detections.columns:
            continue
        with suppress(InputError):  # an unused column may hold anything
            is_first = index == 0 and column.name.casefold() not in used
            if is_first or _ID_NAME.fullmatch(column.name):
                texts = column.levels.texts
                is_distinct = len(texts) == len(sheet.rows)
                is_label = is_distinct and not cells.match_pattern(texts, r"-?\d*[.,]\d{3,}").any()
                if is_label or _ID_NAME.fullmatch(column.name):
                    columns.append(column)
    columns.sort(key=lambda column: column.name.casefold() != SITE)
    if columns and all(len(column.levels.texts) < len(sheet.rows) for column in columns):
        extra = sheet.find_distinguishing_column(
            columns[0].levels.codes, np.arange(len(sheet.rows))
        )
        if extra and extra not in (*columns, *visits.detections.columns):
            with suppress(InputError):
                columns += [extra] if len(extra.levels.texts) else []
    return columns
