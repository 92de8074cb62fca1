"""From a wide or long table to sites, visits and their covariates."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ecostudy.inputs.formats.header import HeaderScorer
from ecostudy.inputs.formats.readers import TableLike, read_table
from ecostudy.inputs.join import JoinSpec, join_sheets, parse_joins, read_joined_table
from ecostudy.inputs.parsing import dates
from ecostudy.inputs.table.covariates import ParsedValues
from ecostudy.inputs.table.sheet import Sheet, check_code_columns
from ecostudy.inputs.table.source import ReadOptions
from ecostudy.occupancy.model.likelihood import MAX_CELLS, MAX_VISITS
from ecostudy.occupancy.survey.data.closure import add_season_column, check_closure
from ecostudy.occupancy.survey.data.columns import SurveyColumns
from ecostudy.occupancy.survey.data.headings import build_header_score, get_stem
from ecostudy.occupancy.survey.data.labels import ROW, build_site_labels
from ecostudy.occupancy.survey.data.visits import Visits, enumerate_within_sites, find_visits
from ecostudy.provenance import Provenance
from ecostudy.typing import Array


@dataclass(frozen=True)
class Survey:
    """The sites and visits that are fitted. Covariate frames are indexed by the file's rows."""

    source: str
    site_ids: Array  # row numbers, if no column of IDs was named
    labels: pd.DataFrame  # a row for each site: the columns that identify it in outputs
    observed: Array  # (sites, visits): 0, 1, or NaN for a missed visit
    has_ordered_visits: bool  # whether a column of `observed` is the same visit at all sites
    site_covariates: pd.DataFrame
    visit_covariates: pd.DataFrame  # a row for each visit made, site by site
    detection_columns: list[str]  # headings in the file
    excluded_rows: pd.DataFrame  # row, the columns of `labels`, what, reason
    date_covariates: frozenset[str]  # converted to days since `date_origin`
    date_origin: np.datetime64
    read_options: ReadOptions
    notes: tuple[str, ...]  # the decisions made in parsing
    provenance: Provenance


def read_survey_table(
    data: TableLike,
    joined: JoinSpec,
    survey_columns: SurveyColumns,
    covariates: Sequence[str],
    read_options: ReadOptions,
    conditions: Mapping[str, list[str]],
) -> Sheet:
    """Read `data`, join the `joined` tables to it, and select the rows that meet `conditions`."""
    table = add_season_column(
        read_table(data, build_header_score(survey_columns.observed), read_options), survey_columns
    )
    finer_keys = [*filter(None, [survey_columns.visit]), *conditions]
    for joined_data, matrix_name in parse_joins(joined):
        missing_names = [
            name for name in covariates if not build_covariate_score([name])(table.names)
        ]
        score = build_covariate_score(missing_names or covariates)
        if matrix_name:
            score = build_header_score(survey_columns.observed)
        joined_table = read_joined_table(joined_data, score, read_options, matrix_name)
        table = join_sheets(
            table, joined_table, survey_columns.sites, finer_keys, survey_columns.aliases
        )
    matrix_names = [source.matrix_name or "" for source in table.joined_sources]
    check_code_columns(read_options, [*table.names, *map(get_stem, table.names), *matrix_names])
    return table.filter_rows(conditions)


def build_covariate_score(covariates: Sequence[str]) -> HeaderScorer:
    """Build a function that scores a header row by whether it names any of `covariates`."""
    expected_names = {name.casefold() for name in covariates}
    return lambda names: any(
        {name.casefold(), get_stem(name).casefold()} & expected_names for name in names
    )


def _collapse_to_sites(visits: Visits, name: str, values: ParsedValues) -> ParsedValues:
    """Reduce per-visit `values` to one per site; any row may give it, but rows may not differ."""
    is_present, source_indices = ~pd.isna(values), visits.first_indices
    if not is_present[source_indices].all():
        reversed_indices, source_indices = np.flatnonzero(is_present)[::-1], source_indices.copy()
        source_indices[visits.site_indices[reversed_indices]] = reversed_indices
    raw_values = values.codes if isinstance(values, pd.Categorical) else values
    is_different = is_present & (raw_values != raw_values[source_indices][visits.site_indices])
    if is_different.any():
        visit_index = is_different.argmax()
        site_index = visits.site_indices[visit_index]
        label = f" {visits.ids[site_index]}" if visits.has_ids else ""
        raise visits.sheet.build_error(
            f"{name} varies within site{label} ({values[source_indices[site_index]]} and"
            f" {values[visit_index]}), so it cannot be an occupancy covariate",
            visits.row_indices[visit_index],
        )
    return values[source_indices]


def _convert_dates_to_days(
    sheet: Sheet, *covariate_sets: dict[str, ParsedValues]
) -> tuple[frozenset[str], np.datetime64]:
    """Convert dates in place to days from one origin; return their names and the origin."""
    date_entries = [
        (covariates, name)
        for covariates in covariate_sets
        for name in covariates
        if covariates[name].dtype.kind == "M"
    ]
    origin = dates.compute_origin([covariates[name] for covariates, name in date_entries])
    for covariates, name in date_entries:
        covariates[name] = dates.compute_days_since(origin, covariates[name])
        sheet.source.add_note(dates.describe_origin(name, origin))
    return frozenset(name for _, name in date_entries), origin


def _build_frame(
    columns: dict[str, ParsedValues], selection: Array | slice, rows: Array
) -> pd.DataFrame:
    index = pd.Index(rows, copy=False)
    return pd.DataFrame({name: values[selection] for name, values in columns.items()}, index=index)


def _label_excluded_rows(
    records: list[tuple[object, int, str, str]], labels: pd.DataFrame
) -> pd.DataFrame:
    frame = pd.DataFrame(records, columns=[ROW, "index", "what", "reason"])
    ids = labels.drop(columns=ROW, errors="ignore").take(frame["index"].to_numpy(dtype=int))
    return pd.concat([frame[ROW], ids.reset_index(drop=True), frame[["what", "reason"]]], axis=1)


def read_survey(
    sheet: Sheet,
    survey_columns: SurveyColumns,
    site_names: Sequence[str],
    visit_names: Sequence[str],
    categorical: Collection[str],
) -> Survey:
    """Build the survey, excluding and recording the sites and visits that lack a covariate.

    `site_names` and `visit_names` are the occupancy and detection covariates, and `categorical`
    those that are declared to be factors.
    """
    visits = find_visits(sheet, survey_columns, [*site_names, *visit_names])
    check_closure(visits, survey_columns, [*site_names, *visit_names])
    ids, labels = visits.ids, build_site_labels(visits, survey_columns, [*site_names, *visit_names])
    site_values = {
        name: _collapse_to_sites(
            visits, name, visits.read_covariate(name, name in categorical, is_visit_covariate=False)
        )
        for name in site_names
    }
    visit_values = {
        name: visits.read_covariate(name, name in categorical, is_visit_covariate=True)
        for name in visit_names
    }
    date_names, origin = _convert_dates_to_days(sheet, site_values, visit_values)
    first_rows = sheet.rows[visits.row_indices[visits.first_indices]]
    exclusions: list[tuple[object, int, str, str]] = []  # row, site index, what, reason

    def drop_sites(site_mask: Array, reason: str) -> None:
        exclusions.extend(
            (first_rows[i], int(i), "site", reason) for i in np.flatnonzero(site_mask & is_included)
        )
        is_included[site_mask] = False

    visit_mask, is_included = ~np.isnan(visits.detected), np.ones(len(ids), dtype=bool)
    drop_sites(~np.logical_or.reduceat(visit_mask, visits.first_indices), "never visited")
    for name, covariate_values in site_values.items():
        drop_sites(pd.isna(covariate_values), f"no {name}")
    visit_mask &= is_included[visits.site_indices]
    for name in visit_names:
        is_missing = visit_mask & pd.isna(visit_values[name])
        for i in np.flatnonzero(is_missing):
            visit_label = visits.describe_visit(visits.slots[i])
            row = sheet.rows[visits.row_indices[i]]
            exclusions.append((row, visits.site_indices[i], visit_label, f"no {name}"))
        visit_mask &= ~is_missing
    drop_sites(~np.logical_or.reduceat(visit_mask, visits.first_indices), "no visit is left")
    if is_included.sum() < 2:
        reasons = ", ".join(dict.fromkeys(row[3] for row in exclusions))
        cause = f" (the others: {reasons})" if reasons else ""
        raise sheet.build_error(
            f"at least 2 sites are needed, and {is_included.sum()} can be used{cause}"
        )
    if not (visit_mask & (visits.detected > 0)).any():
        raise sheet.build_error(
            "the species is never detected, so occupancy cannot be separated from detection"
        )

    has_ordered_visits = visits.is_ordered
    visit_selection = slice(None) if visit_mask.all() else visit_mask  # a slice copies nothing
    slots = (
        visits.slots[visit_selection]
        if has_ordered_visits
        else enumerate_within_sites(visits.site_indices[visit_selection])
    )
    shape = int(is_included.sum()), int(slots.max()) + 1
    if shape[1] > MAX_VISITS or 3 * shape[0] * shape[1] > MAX_CELLS:
        raise sheet.build_error(
            f"{shape[0]:,} sites with up to {shape[1]:,} visits exceed the limit of {MAX_VISITS}"
            f" visits or {MAX_CELLS // 3:,} cells; pool visits, for example days into weeks"
        )
    observed = np.full(shape, np.nan)
    observed[(is_included.cumsum() - 1)[visits.site_indices[visit_selection]], slots] = (
        visits.detected[visit_selection]
    )
    return Survey(
        sheet.source.name,
        ids[is_included],
        labels[is_included].reset_index(drop=True),
        observed,
        has_ordered_visits,
        _build_frame(site_values, is_included, first_rows[is_included]),
        _build_frame(
            visit_values, visit_selection, sheet.rows[visits.row_indices[visit_selection]]
        ),
        [column.name for column in visits.detections.columns],
        _label_excluded_rows(exclusions, labels),
        date_names,
        origin,
        sheet.source.options,
        sheet.notes,
        Provenance(sheet.files),
    )
