"""The visits of a wide or long table, including missed ones, and their covariates."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ecostudy.errors import InputError
from ecostudy.inputs.table.column import Column, stack_columns
from ecostudy.inputs.table.covariates import (
    ParsedValues,
    find_dates,
    parse_covariate_column,
    reject_similar_ids,
)
from ecostudy.inputs.table.sheet import Sheet, combine_keys
from ecostudy.inputs.table.source import format_truncated_list
from ecostudy.interface import format_option
from ecostudy.occupancy.survey.data.columns import SEASON, SurveyColumns
from ecostudy.occupancy.survey.data.detections import Detections, find_detections
from ecostudy.occupancy.survey.data.headings import (
    VisitColumns,
    find_renamed_duplicates,
    find_stem_columns,
    get_stem,
)
from ecostudy.typing import Array

VISIT = "visit"  # a factor that needs no column


@dataclass(frozen=True)
class Visits:
    """Every visit, including missed ones, sorted by site.

    `row_indices`, `site_indices`, `slots` and `detected` have one element per visit.
    """

    sheet: Sheet
    detections: Detections
    ids: Array  # of the sites; their row numbers if `has_ids` is false
    has_ids: bool
    row_indices: Array
    site_indices: Array  # numbered from 0, in order of first appearance
    slots: Array  # index in the site's detection history
    detected: Array
    is_ordered: bool  # whether a slot is the same visit at every site

    @cached_property
    def first_indices(self) -> Array:
        """The index of each site's first visit."""
        return _find_first_indices(self.site_indices)

    @property
    def stacked_index(self) -> Array:
        """Each visit's index in the concatenated visit columns of a wide table."""
        return self.slots * len(self.sheet.rows) + self.row_indices

    def describe_site(self, index: int) -> str:
        return f"site {self.ids[index]}" if self.has_ids else f"the site in row {self.ids[index]}"

    def find_visit_columns(self, name: str) -> list[Column]:
        """Find a wide table's column of `name` for each visit, or none if any is absent."""
        visit_columns, numbers = self._match_covariate_columns(name), self.detections.visit_numbers
        return (
            [visit_columns[number] for number in numbers]
            if visit_columns.keys() >= {*numbers}
            else []
        )

    def _match_covariate_columns(self, name: str) -> VisitColumns:
        """Match the columns of `name` to visits, by detection heading, number, letter or order."""
        sheet, (_, detections, numbers) = self.sheet, self.detections
        if not numbers:
            return {}
        by_heading = {column.name.casefold(): column for column in sheet.columns}
        for separator in "._" if len(detections) == len(numbers) else "":
            headings = [f"{name}{separator}{column.name}".casefold() for column in detections]
            if by_heading.keys() >= {*headings}:
                return dict(zip(numbers, map(by_heading.__getitem__, headings), strict=True))
        matrix_columns = [column for column in sheet.columns if column.source.matrix_name == name]
        if not matrix_columns:
            try:
                return find_stem_columns(sheet, name)
            except InputError:  # beside a column c5, c50 and c500 are other covariates
                if sheet.find_column(name):
                    return {}
                raise
        headings = [column.name.removeprefix(f"{name}.") for column in matrix_columns]
        detection_names = {column.name for column in detections}
        if len(matrix_columns) != len(numbers) or {*headings} & detection_names:
            raise matrix_columns[0].source.build_error(
                f"its columns {format_truncated_list(headings)} must have the names of the"
                f" detections ({format_truncated_list(column.name for column in detections)}), or"
                " else be one for each visit"
            )
        sheet.source.add_note(
            f"{name} is {format_truncated_list(headings)} of {matrix_columns[0].source.name}, in"
            " that order."
        )
        return dict(zip(numbers, matrix_columns, strict=True))

    def describe_visit(self, slot: int) -> str:
        """Return the label of visit `slot` in the list of excluded rows."""
        _, columns, numbers = self.detections
        if not numbers:
            return "visit"
        return f"visit {columns[slot].name if len(columns) == len(numbers) else numbers[slot]}"

    def read_covariate(
        self, name: str, is_categorical: bool, is_visit_covariate: bool
    ) -> ParsedValues:
        """Return the value of covariate `name` at each visit.

        If `name` is both a column and the stem of visit columns, detection uses the visit columns
        and occupancy the single one, and a note says so.
        """
        sheet, numbers = self.sheet, self.detections.visit_numbers
        single_column = sheet.find_column(name)
        visit_columns = self._match_covariate_columns(name)
        if single_column and len(visit_columns) + 1 == len(numbers) and numbers[0] == 1:
            repeated_columns = find_renamed_duplicates(single_column, visit_columns)
            visit_columns, single_column = (
                (repeated_columns, None) if repeated_columns else (visit_columns, single_column)
            )
        columns = [visit_columns[number] for number in numbers if number in visit_columns]
        is_complete = bool(numbers) and len(columns) == len(numbers)
        if single_column and is_complete and columns != self.detections.columns:
            names = format_truncated_list(column.name for column in columns)
            if is_visit_covariate:
                sheet.source.add_note(f"For detection, {name} is {names}, not the column {name}.")
                single_column = None
            else:
                sheet.source.add_note(f"For occupancy, {name} is the column {name}, not {names}.")
        elif single_column and columns and is_visit_covariate and not is_complete:
            names = format_truncated_list(column.name for column in columns)
            sheet.source.add_note(
                f"{name} is the column {name}, since {names} do not cover the visits."
            )
        if any(
            column in self.detections.columns
            for column in ([single_column] if single_column else columns)
        ):
            raise sheet.build_error(
                f"{name} holds the detections, so it cannot also be a covariate"
            )
        if single_column:
            values = parse_covariate_column(single_column, is_categorical)
            if name == VISIT and not is_categorical and values.dtype.kind == "f":
                sheet.source.add_note(
                    f"{VISIT} is the file's column of numbers, so its effect is a trend; C({VISIT})"
                    " gives each visit its own."
                )
            return values[self.row_indices]
        if not visit_columns and name == VISIT:
            return self._build_visit_factor()
        if not visit_columns:
            hint = sheet.format_column_hint(
                name, map(get_stem, sheet.names) if numbers else sheet.names
            )
            if numbers and is_visit_covariate and sheet.joined_sources:
                hint += (
                    f". If a joined file holds {name} for each visit, give"
                    f" {format_option('join', f'{name}=FILE')}"
                )
            raise sheet.build_error(f"there is no column '{name}', nor {name}1, {name}2, …; {hint}")
        if not is_complete:
            missing_number = next(number for number in numbers if number not in visit_columns)
            available_names = format_truncated_list(
                column.name for column in visit_columns.values()
            )
            raise sheet.build_error(
                f"{name} has no column for visit {missing_number}, only {available_names}"
            )
        if len(visit_columns) > len(columns):
            if not self._has_numbered_headings():
                raise sheet.build_error(
                    f"{name} has {len(visit_columns)} columns for {len(columns)} visits, whose"
                    " headings do not say which belong to them; remove the others, or name each"
                    f" as {name}_{self.detections.columns[0].name}"
                )
            sheet.source.add_note(
                f"{name} is {format_truncated_list(column.name for column in columns)}."
            )
        values = parse_covariate_column(stack_columns(name, columns), is_categorical)
        return values[self.stacked_index]

    def _has_numbered_headings(self) -> bool:
        """Whether the visits' numbers come from the file, and not from their order in a list."""
        _, columns, numbers = self.detections
        return len(columns) < len(numbers) or all(
            column.name.endswith(str(number))
            for column, number in zip(columns, numbers, strict=True)
        )

    def _build_visit_factor(self) -> pd.Categorical:
        """Build the factor `visit`: each visit's number in the detection history, from 1."""
        if not self.is_ordered:
            raise self.sheet.build_error(
                f"to use {VISIT} in a formula, name the column that orders the visits with"
                f" {format_option('visit')}"
            )
        return pd.Categorical.from_codes(self.slots, range(1, self.slots.max() + 2), ordered=True)


def find_visits(sheet: Sheet, survey_columns: SurveyColumns, covariates: Collection[str]) -> Visits:
    """Determine whether `sheet` is wide or long, and list its visits by site."""
    if not len(sheet.rows):
        raise sheet.build_error("there are no sites")
    site_columns = [sheet.get_column(name) for name in survey_columns.sites]
    sheet.reject_totals_rows(site_columns)
    codes, ids = (
        combine_keys(site_columns) if site_columns else (np.arange(len(sheet.rows)), sheet.rows)
    )
    rows = np.flatnonzero(codes >= 0)
    used_columns = [*site_columns, *filter(None, map(sheet.find_column, covariates))]
    has_repeats, has_visit = len(ids) < len(rows), survey_columns.visit is not None
    detections = find_detections(
        sheet, survey_columns.observed, has_repeats, has_visit, used_columns
    )
    detected = detections.counts
    if (detected > 1).any():
        sheet.reject_totals_rows(site_columns, np.nansum(detected, axis=1))
        detected = np.minimum(detected, 1.0)
    if not detections.visit_numbers and not site_columns:
        raise sheet.build_error(
            f"'{survey_columns.observed}' is a single column, so name the column of site IDs with"
            f" {format_option('site')}"
        )
    if detections.visit_numbers and survey_columns.visit is not None:
        raise sheet.build_error(
            f"{format_option('visit')} is for a file with a row for each visit; this has one per"
            " site"
        )
    if (has_no_site := (codes < 0) & ~np.isnan(detected).all(axis=1)).any():
        row_index = int(has_no_site.argmax())
        missing_column = next(
            column for column in site_columns if column.levels.codes[row_index] < 0
        )
        name = (
            survey_columns.season
            if survey_columns.season and missing_column.name == SEASON
            else missing_column.name
        )
        raise sheet.build_error(f"{name} is missing", row_index)
    if not len(ids):
        raise sheet.build_error("there are no sites")
    if detections.visit_numbers:
        if len(ids) < len(rows):
            duplicate_row = rows[pd.Series(codes[rows]).duplicated().argmax()]
            raise sheet.build_error(
                f"site {ids[codes[duplicate_row]]} has a second row; a wide file has one per site"
                + _suggest_split(sheet, survey_columns, codes[rows], rows),
                duplicate_row,
            )
        row_indices = rows.repeat(detected.shape[1])
        slots = np.tile(np.arange(detected.shape[1]), len(rows))
        flat_detected = detected[rows].ravel()
        return Visits(
            sheet,
            detections,
            ids,
            bool(site_columns),
            row_indices,
            codes[row_indices],
            slots,
            flat_detected,
            True,
        )

    for column in site_columns:
        reject_similar_ids(column)
    # Rows without a site have code -1, so they sort first.
    rows = np.argsort(codes, kind="stable")[len(codes) - len(rows) :]
    site_indices = codes[rows]
    if survey_columns.visit is None:
        slots = enumerate_within_sites(site_indices)
    else:
        rows, slots = _assign_visit_slots(
            sheet, survey_columns, sheet.get_column(survey_columns.visit), rows, site_indices, ids
        )
    return Visits(
        sheet, detections, ids, True, rows, site_indices, slots, detected[:, 0][rows], has_visit
    )


def _find_first_indices(sites: Array) -> Array:
    """Return the index of each site's first element in the sorted site indices `sites`."""
    counts = np.bincount(sites)
    return counts.cumsum() - counts


def enumerate_within_sites(sites: Array) -> Array:
    """Return each element's index within its site, given the sorted site indices `sites`."""
    return np.arange(len(sites)) - _find_first_indices(sites)[sites]


def _assign_visit_slots(
    sheet: Sheet,
    survey_columns: SurveyColumns,
    visit_column: Column,
    rows: Array,
    sites: Array,
    ids: Array,
) -> tuple[Array, Array]:
    """Sort each site's `rows` by `visit_column`, and return them with their history indices."""
    # Numbers are only labels here, so --missing 9 does not remove visit 9.
    labels = (
        parse_covariate_column(visit_column)
        if visit_column.plain_numbers is None
        else visit_column.plain_numbers
    )
    slots = pd.factorize(labels[rows], sort=True)[0]
    if (slots < 0).any():
        raise visit_column.build_error(rows[slots.argmin()], "is missing")
    is_in_order = (slots[1:] > slots[:-1]) | (sites[1:] != sites[:-1])
    if not is_in_order.all():  # most files need no sorting
        keys = sites * (slots.max() + 1) + slots
        order = np.argsort(keys, kind="stable")
        if (np.diff(keys[order]) == 0).any():
            duplicate_index = pd.Series(keys).duplicated().argmax()
            raise sheet.build_error(
                f"site {ids[sites[duplicate_index]]} has {visit_column.name}"
                f" {visit_column.to_strings()[rows[duplicate_index]]} twice"
                + _suggest_split(sheet, survey_columns, keys, rows),
                rows[duplicate_index],
            )
        rows, slots = rows[order], slots[order]
    if slots.max() >= 3 * np.bincount(sites).max():  # such as dates: keep only their order
        slots = enumerate_within_sites(sites)
    return rows, slots


def _suggest_split(sheet: Sheet, survey_columns: SurveyColumns, keys: Array, rows: Array) -> str:
    """Suggest an option that separates the rows with duplicate `keys`, if there is one."""
    column = sheet.find_distinguishing_column(keys, rows)
    if column is None:
        return ""
    with suppress(InputError):  # an unused column may hold anything
        if survey_columns.season is None and find_dates(column) is not None:
            return (
                f". If they are in different seasons, give {format_option('season', column.name)}"
            )
    remedy = describe_split(sheet, survey_columns.sites, column)
    return f". {column.name} tells such rows apart: {remedy}"


def describe_split(sheet: Sheet, sites: Sequence[str], column: Column) -> str:
    """Describe the options that separate the rows of one site that differ in `column`."""
    keys = {*map(sheet.get_column, sites), column}
    names = [column.name for column in sheet.columns if column in keys]
    return (
        f"give {format_option('site', *names)} to count each as a site, or choose one with"
        f" {format_option('where', f'{column.name}=VALUE')}"
    )
