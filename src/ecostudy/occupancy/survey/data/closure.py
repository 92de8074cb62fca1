"""Check that a site's visits share one location and season, and split dated visits by season.

The model assumes closure: occupancy does not change between the visits to a site.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from ecostudy.errors import InputError
from ecostudy.inputs.parsing.dates import DATE_HEADING
from ecostudy.inputs.table.column import Column, stack_columns
from ecostudy.inputs.table.covariates import find_dates, parse_covariate_column
from ecostudy.inputs.table.sheet import MAX_SEARCHED_COLUMNS, Sheet, combine_keys
from ecostudy.inputs.table.source import format_truncated_list
from ecostudy.interface import format_option
from ecostudy.occupancy.survey.data.columns import SEASON, SurveyColumns
from ecostudy.occupancy.survey.data.headings import get_stem
from ecostudy.occupancy.survey.data.visits import Visits, describe_split
from ecostudy.typing import Array

_HALF_YEAR = np.timedelta64(183, "D")
_DATE_NAME = re.compile(f"{DATE_HEADING}|day|time", re.IGNORECASE)
_NOT_A_VISIT_DATE = re.compile(r"edit|enter|entry|modif|updat|creat|upload|export", re.IGNORECASE)
_AFFIXED = r"(?:(?:survey|study|sampling|field)[._ ]?)?(?:{})(?:[._ ]?(?:id|name|code))?"
_SEASON_NAME = re.compile(_AFFIXED.format("year|yr|season"), re.IGNORECASE)
_SPECIES_NAME = re.compile(_AFFIXED.format("species|taxon"), re.IGNORECASE)
_REGION_NAME = re.compile(
    _AFFIXED.format(
        "region|valley|park|reserve|island|country|county|province|district|watershed|catchment"
        "|study[._ ]?area"
    ),
    re.IGNORECASE,
)


def add_season_column(sheet: Sheet, survey_columns: SurveyColumns) -> Sheet:
    """Derive each row's season from the dates in `survey_columns.season`."""
    if survey_columns.season is None:
        return sheet
    column, site_names = sheet.get_column(survey_columns.season), survey_columns.sites[:-1]
    # Unlike `find_dates`, it rejects a bad or ambiguous date.
    values = parse_covariate_column(column)
    days = np.asarray(values) if values.dtype.kind == "M" else find_dates(column)
    if days is None:
        raise sheet.build_error(
            f"{format_option('season')} takes a column of dates, which {column.name} is not; if it"
            f" names the seasons, give {format_option('site', *site_names, column.name)}"
        )
    if existing := sheet.find_column(SEASON):
        raise sheet.build_error(
            f"{format_option('season')} adds a column '{SEASON}', and there is one already; rename"
            f" it, or use it with {format_option('site', *site_names, existing.name)}"
        )
    seasons = _assign_seasons(
        combine_keys([sheet.get_column(name) for name in site_names])[0], days
    )
    sheet.source.add_note(
        f"Each site counts once in each season of {column.name}:"
        f" {format_truncated_list(seasons.categories)}."
    )
    derived = Column(SEASON, seasons, sheet.rows, sheet.source)
    return replace(sheet, columns=[*sheet.columns, derived])


def _assign_seasons(sites: Array, days: Array) -> pd.Categorical:
    """Assign each visit its calendar year, unless a site's visits span New Year.

    Seasons then start after the longest interval of the year without a visit, and are named
    2019/20.
    """
    is_dated = ~np.isnat(days)
    years = days.astype("M8[Y]")
    day_of_year = (days - years).astype("m8[D]").astype(int)
    order = np.flatnonzero(is_dated)[np.lexsort((days[is_dated], sites[is_dated]))]
    spans_new_year = (
        (np.diff(sites[order]) == 0)
        & (np.diff(years[order]).astype(int) > 0)
        & (np.diff(days[order]) < _HALF_YEAR)
    ).any()
    start_day = 0
    if spans_new_year:
        visited = np.unique(day_of_year[is_dated])
        after_gap = np.diff(visited, prepend=visited[-1] - 365).argmax()
        start_day = visited[after_gap] if after_gap else 0
    start_years = 1970 + years.astype(int) - (day_of_year < start_day)
    distinct = np.unique(start_years[is_dated])
    names = [f"{year}/{(year + 1) % 100:02}" if start_day else str(year) for year in distinct]
    return pd.Categorical.from_codes(
        np.where(is_dated, distinct.searchsorted(start_years), -1), names
    )


def check_closure(
    visits: Visits, survey_columns: SurveyColumns, covariates: Collection[str]
) -> None:
    """Reject a survey that merges seasons, species or locations, unless `pool` requests it."""
    sheet = visits.sheet
    visit_indices = np.flatnonzero(~np.isnan(visits.detected))
    visit_dates = next(
        _iterate_visit_dates(visits, survey_columns, covariates, visit_indices), None
    )
    pooled = {name.casefold() for name in survey_columns.pool}
    for name in survey_columns.pool:
        if not visits.find_visit_columns(name):
            sheet.get_column(name)
        sheet.source.add_note(f"A site's visits are pooled even where they differ in {name}.")
    if visits.detections.visit_numbers:
        _check_stacked_rows(visits, survey_columns, covariates)
        if visit_dates is None:
            _check_season_columns(visits, visit_indices, pooled)
    else:
        exempt = {*pooled, *map(str.casefold, [*survey_columns.sites, survey_columns.visit or ""])}
        for column, codes in _find_merged_columns(visits, visit_indices, exempt, covariates):
            if not (
                visit_dates
                and _is_calendar_year(column, visits.row_indices[visit_indices], visit_dates[1])
            ):
                raise _build_merge_error(visits, survey_columns, column, codes, visit_indices)
    if visit_dates and survey_columns.season is None:
        name, days = visit_dates
        keys = filter(None, [*survey_columns.pool, survey_columns.visit])
        is_year_pooled = any(map(_SEASON_NAME.fullmatch, keys))
        if name.casefold() not in pooled and not is_year_pooled:
            _reject_several_seasons(visits, name, days, visit_indices)


def _is_stratum(column: Column) -> bool:
    return bool(_SEASON_NAME.fullmatch(column.name) or _SPECIES_NAME.fullmatch(column.name))


def _find_mixed_sites(sites: Array, codes: Array) -> Array:
    """Find the sites with two distinct `codes`. `sites` is sorted; a negative code is missing."""
    sites, codes = sites[codes >= 0], codes[codes >= 0]
    return np.unique(sites[1:][(sites[1:] == sites[:-1]) & (codes[1:] != codes[:-1])])


def _iterate_visit_dates(
    visits: Visits, survey_columns: SurveyColumns, covariates: Collection[str], visit_indices: Array
) -> Iterator[tuple[str, Array]]:
    """Yield the name and the dates at `visit_indices` of each date that varies within a site."""
    is_wide = bool(visits.detections.visit_numbers)
    headings = visits.sheet.names[:MAX_SEARCHED_COLUMNS]
    unused = [
        name
        for name in (map(get_stem, headings) if is_wide else headings)
        if _DATE_NAME.search(name) and not _NOT_A_VISIT_DATE.search(name)
    ]
    for name in dict.fromkeys(
        filter(None, [survey_columns.visit, *covariates, *survey_columns.pool, *unused])
    ):
        days = None
        with suppress(InputError):  # a column that the model needs is checked when it is read
            if is_wide and (columns := visits.find_visit_columns(name)):
                days, indices = find_dates(stack_columns(name, columns)), visits.stacked_index
            elif not is_wide and (column := visits.sheet.find_column(name)):
                days, indices = find_dates(column), visits.row_indices
        if days is not None:
            days = days[indices[visit_indices]]
            if len(_find_mixed_sites(visits.site_indices[visit_indices], pd.factorize(days)[0])):
                yield name, days


def _is_calendar_year(column: Column, rows: Array, days: Array) -> bool:
    """Whether `column` is the year of `days`. The dates then decide: a winter spans two years."""
    is_dated = ~np.isnat(days)
    years = 1970 + days[is_dated].astype("M8[Y]").astype(int)
    numbers = column.plain_numbers
    return numbers is not None and np.array_equal(numbers[rows[is_dated]], years)


def _reject_several_seasons(visits: Visits, name: str, days: Array, visit_indices: Array) -> None:
    sites = visits.site_indices[visit_indices]
    ends = pd.Series(days).groupby(sites).agg(["min", "max"])
    ends = ends[ends["max"] - ends["min"] > _HALF_YEAR]
    if ends.empty:
        return
    mixed = np.intersect1d(_find_mixed_sites(sites, _assign_seasons(sites, days).codes), ends.index)
    if not len(mixed):
        return
    first, last = ends.loc[mixed[0]]
    split = (
        f"choose one season's columns with {format_option('observed', 'FIRST:LAST')}"
        if visits.detections.visit_numbers
        else f"give {format_option('season', name)} to count each site once in each season"
    )
    raise visits.sheet.build_error(
        f"{visits.describe_site(mixed[0])} has visits in different seasons, from {first:%Y-%m-%d}"
        f" to {last:%Y-%m-%d} ({len(mixed):,} of {len(visits.ids):,} sites do), and occupancy may"
        f" change between them; {split}, or to pool the seasons on purpose give"
        f" {format_option('pool', name)}",
        visits.row_indices[visit_indices][(sites == mixed[0]) & (days == last)][0],
    )


def _find_merged_columns(
    visits: Visits, visit_indices: Array, exempt: Collection[str], covariates: Collection[str]
) -> list[tuple[Column, Array]]:
    """Find the columns that seem to distinguish sites with one ID, the likeliest first.

    Each is returned with its codes. A visit covariate also varies within a site, so a column needs
    an indicative name or pattern.
    """
    sites, rows = visits.site_indices[visit_indices], visits.row_indices[visit_indices]
    used = {name.casefold() for name in covariates}
    merged = []
    for column in visits.sheet.columns[:MAX_SEARCHED_COLUMNS]:
        name = column.name.casefold()
        is_named = _is_stratum(column) or bool(_REGION_NAME.fullmatch(name) and name not in used)
        if not name or name in exempt or column in visits.detections.columns:
            continue
        if is_named or not (name in used or _DATE_NAME.search(name)):
            with suppress(InputError):  # an unused column may hold anything
                codes = column.levels.codes[rows]
                mixed = _find_mixed_sites(sites, codes)
                if len(mixed) and (is_named or _resembles_merged_sites(sites, codes, rows, mixed)):
                    merged.append((not is_named, len(column.levels.texts), column, codes))
    return [entry[2:] for entry in sorted(merged, key=lambda entry: entry[:2])]


def _resembles_merged_sites(sites: Array, codes: Array, rows: Array, mixed: Array) -> bool:
    """Whether each value within the `mixed` sites has a block of rows that could be a whole site.

    The blocks either lie apart in the file, or are as long as the sites that have one value.
    """
    is_mixed = np.isin(sites, mixed)
    order = np.flatnonzero(is_mixed)[np.lexsort((rows[is_mixed], sites[is_mixed]))]
    is_start = np.r_[True, (np.diff(sites[order]) != 0) | (np.diff(codes[order]) != 0)]
    starts, lengths = order[is_start], np.diff(np.flatnonzero(np.r_[is_start, True]))
    values = sites[starts] * (codes.max() + 2) + codes[starts]
    if lengths.min() < 2 or (codes[order] < 0).any() or len(np.unique(values)) < len(values):
        return False
    ranks = rows.argsort().argsort()
    is_adjacent = np.diff(ranks[order]) == 1
    if np.array_equal(is_adjacent & (np.diff(sites[order]) == 0), ~is_start[1:]):
        return True
    visit_counts = np.bincount(sites[~is_mixed])
    visit_counts = visit_counts[visit_counts > 1]
    return len(visit_counts) > 2 and bool(np.median(lengths) >= 0.75 * np.median(visit_counts))


def _build_merge_error(
    visits: Visits,
    survey_columns: SurveyColumns,
    column: Column,
    codes: Array,
    visit_indices: Array,
) -> InputError:
    sites = visits.site_indices[visit_indices]
    mixed = _find_mixed_sites(sites, codes)
    indices = np.flatnonzero((sites == mixed[0]) & (codes >= 0))
    values = [column.levels.texts[code] for code in pd.unique(codes[indices])]
    return visits.sheet.build_error(
        f"{column.name} differs within {len(mixed):,} of the {len(visits.ids):,} sites, such as"
        f" {visits.describe_site(mixed[0])} ({format_truncated_list(values, 3)}), so their rows"
        " may not be visits to one site in one season;"
        f" {describe_split(visits.sheet, survey_columns.sites, column)}. To pool them on purpose,"
        f" give {format_option('pool', column.name)}",
        visits.row_indices[visit_indices][indices[codes[indices] != codes[indices[0]]][0]],
    )


def _check_season_columns(visits: Visits, visit_indices: Array, pooled: Collection[str]) -> None:
    """Reject a wide table whose columns year1, year2, … put a site's visits in two seasons."""
    stems = dict.fromkeys(map(get_stem, visits.sheet.names))
    for stem in filter(_SEASON_NAME.fullmatch, stems):
        if stem.casefold() in pooled or not (columns := visits.find_visit_columns(stem)):
            continue
        codes = stack_columns(stem, columns).levels.codes[visits.stacked_index[visit_indices]]
        if len(mixed := _find_mixed_sites(visits.site_indices[visit_indices], codes)):
            raise visits.sheet.build_error(
                f"the visits to {visits.describe_site(mixed[0])} differ in {stem}; choose one"
                f" season's columns with {format_option('observed', 'FIRST:LAST')}, or to pool the"
                f" seasons on purpose give {format_option('pool', stem)}",
                visits.row_indices[visits.first_indices[mixed[0]]],
            )


def _check_stacked_rows(
    visits: Visits, survey_columns: SurveyColumns, covariates: Collection[str]
) -> None:
    """Reject a wide table, read without --site, whose `site` repeats across years or species."""
    sheet = visits.sheet
    named = [column for column in sheet.columns if column.name.casefold() == "site"]
    if survey_columns.sites or len(named) != 1 or len(named[0].levels.texts) == len(sheet.rows):
        return
    codes = named[0].levels.codes
    exempt = set(map(str.casefold, [*covariates, *survey_columns.pool]))
    order = np.flatnonzero(codes >= 0)[codes[codes >= 0].argsort(kind="stable")]
    for column in filter(_is_stratum, sheet.columns):
        mixed = _find_mixed_sites(codes[order], column.levels.codes[order])
        if len(mixed) and column.name.casefold() not in exempt:
            raise sheet.build_error(
                f"site {named[0].levels.texts[mixed[0]]} has rows that differ in {column.name};"
                f" {describe_split(sheet, [named[0].name], column)}",
                np.flatnonzero(codes == mixed[0])[1],
            )
