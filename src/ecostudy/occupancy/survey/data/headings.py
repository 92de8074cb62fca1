"""The headings of a wide survey: stems with numbers or letters, lists and ranges."""

import re
from collections import defaultdict
from collections.abc import Collection
from string import ascii_lowercase

from ecostudy.errors import InputError
from ecostudy.inputs.formats.header import HeaderScorer
from ecostudy.inputs.parsing import dates
from ecostudy.inputs.table.column import Column
from ecostudy.inputs.table.sheet import Sheet
from ecostudy.inputs.table.source import format_truncated_list
from ecostudy.interface import format_option

_NUMBERED = re.compile(r"(.*?)[._ -]?(\d+)")
_LETTERED = re.compile(r"(.+?)[._ -]?([A-Za-z])")
_DATE_SUFFIX = rf"\d{{4}}[._/-]?\d\d?[._/-]\d\d?$|(?<![a-z]){dates.MONTH}[._ -]?\d+$"
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d")
VisitColumns = dict[int, Column]  # visit number → column
Observed = str | list[str]  # a column or a stem, or else a list of columns and ranges


def compile_visit_pattern(stem: str) -> re.Pattern[str]:
    """Compile a pattern that matches y1, y.1, y_1 and y 1 for stem y, and captures the number."""
    return re.compile(rf"{re.escape(stem)}[._ -]?(\d+)", re.IGNORECASE)


def _compile_letter_pattern(stem: str) -> re.Pattern[str]:
    return re.compile(rf"{re.escape(stem)}[._ -]?([a-z])", re.IGNORECASE)


def _split_names(observed: Observed) -> list[str]:
    names = observed.split(",") if isinstance(observed, str) else observed
    return [name.strip() for name in names if name.strip()]


def build_header_score(observed: Observed) -> HeaderScorer:
    """Build a function that scores a row 1 if it contains the `observed` headings, else 0."""
    items = [name.casefold() for name in _split_names(observed)]

    def score_header(names: list[str]) -> int:
        if isinstance(observed, str) and (
            any(map(compile_visit_pattern(observed).fullmatch, names))
            or _find_lettered_indices(observed, names)
        ):
            return 1
        headings = {name.casefold() for name in names}
        return int(all(item in headings or _get_range_names(item) <= headings for item in items))

    return score_header


def _get_range_names(item: str) -> set[str]:
    """Return the headings that `item` needs: a range's ends, or all of 1:4, as 1 may be a count."""
    ends = [end.strip() for end in item.split(":")]
    if len(ends) == 2 and all(re.fullmatch(r"\d{1,3}", end) for end in ends):
        return {*ends, *map(str, range(int(ends[0]), int(ends[1])))}
    return set(ends)


def _find_lettered_indices(stem: str, names: list[str]) -> list[int]:
    """Find the indices in `names` of the consecutive stemA, stemB, …, if there are at least two."""
    matches = map(_compile_letter_pattern(stem).fullmatch, names)
    indices = {match[1].casefold(): index for index, match in enumerate(matches) if match}
    if not {"a", "b"} <= indices.keys():
        return []
    letter_count = next(
        (i for i, letter in enumerate(ascii_lowercase) if letter not in indices), 26
    )
    return [indices[letter] for letter in ascii_lowercase[:letter_count]]


def find_stem_columns(sheet: Sheet, stem: str) -> VisitColumns:
    """Find the columns named by `stem` and a number or, if there are none, a letter from A."""
    visit_columns: VisitColumns = {}
    pattern = compile_visit_pattern(stem)
    for column in sheet.columns:
        match = pattern.fullmatch(column.name)
        if match and (other := visit_columns.setdefault(int(match[1]), column)) is not column:
            raise sheet.build_error(
                f"columns '{other.name}' and '{column.name}' both stand for visit {int(match[1])}"
            )
    if visit_columns:
        return dict(sorted(visit_columns.items()))
    names = [sheet.names[index] for index in _find_lettered_indices(stem, sheet.names)]
    return dict(enumerate(map(sheet.get_column, names), start=1))


def find_renamed_duplicates(
    first_column: Column, visit_columns: VisitColumns
) -> VisitColumns | None:
    """Return y, y.1, y.2 as visits 1, 2 and 3, since R and pandas rename duplicate headings so."""
    names = [column.name for column in visit_columns.values()]
    expected_names = [f"{first_column.name}.{index + 1}" for index in range(len(names))]
    if not visit_columns or names != expected_names:
        return None
    return dict(enumerate([first_column, *visit_columns.values()], start=1))


def get_stem(name: str) -> str:
    match = _NUMBERED.fullmatch(name)
    return match[1] if match else name


def find_year(name: str) -> str | None:
    match = _YEAR.search(name)
    return match[0] if match else None


def _mask_numbers(name: str) -> str:
    """Replace each number and month name in `name` by #, so that similar headings are equal."""
    return re.sub(rf"\d+|(?<![a-z]){dates.MONTH}(?![a-z])", "#", name.casefold())


def is_list(sheet: Sheet, observed: Observed) -> bool:
    if isinstance(observed, list):
        return True
    return bool({",", ":"} & set(observed)) and not sheet.find_column(observed)


def find_listed_columns(sheet: Sheet, observed: Observed) -> VisitColumns:
    """Find the listed columns, numbered by their suffixes if they share a stem, else in order."""
    columns = [column for item in _split_names(observed) for column in _expand_range(sheet, item)]
    if len(set(columns)) < len(columns):
        raise sheet.build_error(f"{format_option('observed')} names a column twice")
    matches = [match for column in columns if (match := _NUMBERED.fullmatch(column.name))]
    numbers = [int(match[2]) for match in matches]
    if len(set(numbers)) == len(columns) and len({match[1].casefold() for match in matches}) == 1:
        return dict(zip(numbers, columns, strict=True))
    return dict(enumerate(columns, start=1))


def _expand_range(sheet: Sheet, item: str) -> list[Column]:
    """Expand FIRST:LAST in table order. y1:y4 skips a date1 that lies between y1 and y2."""
    if item.count(":") != 1 or sheet.find_column(item):
        return [sheet.get_column(item)]
    first, last = (sheet.get_column(end.strip()) for end in item.split(":"))
    columns = sheet.columns
    for pattern in (_NUMBERED, _LETTERED):
        stems = {match and match[1] for match in map(pattern.fullmatch, (first.name, last.name))}
        if len(stems) == 1 and (stem := stems.pop()):
            visit_columns = list(find_stem_columns(sheet, stem).values())
            columns = visit_columns if {first, last} <= {*visit_columns} else columns
    start, stop = columns.index(first), columns.index(last)
    if start > stop:
        raise sheet.build_error(
            f"the range {item} is empty, since {last.name} comes before {first.name}"
        )
    return columns[start : stop + 1]


def build_unknown_column_error(sheet: Sheet, name: str) -> InputError:
    """Build the error for unknown `name`. A stem is suggested only if it matches a whole year."""
    names = list(filter(None, sheet.names))
    headings = {heading.casefold() for heading in names}
    similar_headings = defaultdict(list)
    suggestions = []
    for heading in names:
        match = _LETTERED.fullmatch(heading)
        if match and {f"{heading[:-1].casefold()}{letter}" for letter in "ab"} <= headings:
            suggestions.append(match[1])
        else:
            similar_headings[_mask_numbers(heading), find_year(heading)].append(heading)
    for group in similar_headings.values():
        stems = {get_stem(heading) for heading in group}
        is_stem = len(stems) == 1 and "" not in stems and find_year(*stems) == find_year(group[0])
        suggestions.append(stems.pop() if is_stem else ",".join(group))
    hint = sheet.format_column_hint(name, suggestions)
    if sheet.has_header:
        hint += (
            f" ({format_option('observed')} takes a column, a stem, a list such as a,b,c or a"
            " range such as a:c)"
        )
    return sheet.build_error(f"there is no column '{name}', nor {name}1, {name}2, …; {hint}")


def check_stem(
    sheet: Sheet, stem: str, visit_columns: VisitColumns, covariates: Collection[Column]
) -> None:
    """Reject a stem that matches several years, or only some of the visits, such as one month's.

    A stem that selects one of several species, as sp1 beside sp2, is accepted: its visits are
    numbered from 1.
    """
    used = list(visit_columns.values())
    _reject_several_years(sheet, stem, visit_columns)
    masked_names = {_mask_numbers(column.name) for column in used}
    match_prefix = compile_visit_pattern(stem).match
    match_lettered = _compile_letter_pattern(stem).fullmatch
    is_lettered, excluded = match_lettered(used[0].name), {*used, *covariates}
    unused = [
        column
        for column in sheet.columns
        if column not in excluded
        and (
            _mask_numbers(column.name) in masked_names
            or match_prefix(column.name)
            or (is_lettered and match_lettered(column.name))
        )
    ]
    if not unused:
        return
    is_numbered_from_one = min(visit_columns) <= 1 and not re.search(
        _DATE_SUFFIX, used[0].name, re.IGNORECASE
    )
    visits = [
        column
        for column in unused
        if (not is_numbered_from_one and _mask_numbers(column.name) in masked_names)
        or (is_lettered and match_lettered(column.name))
        or re.fullmatch(rf"{compile_visit_pattern(stem).pattern}[a-z]", column.name, re.IGNORECASE)
    ]
    if visits:
        candidates, year = {*used, *visits}, find_year(used[0].name)
        names = [
            column.name
            for column in sheet.columns
            if column in candidates and find_year(column.name) == year
        ]
        raise sheet.build_error(
            f"'{stem}' matches {format_truncated_list(column.name for column in used)}, but not"
            f" {format_truncated_list(column.name for column in visits)}; list the visits that you"
            f" mean, as {format_option('observed', ','.join(names))}"
        )
    sheet.source.add_note(
        f"Columns {format_truncated_list(column.name for column in unused)} are named like the"
        f" visits, but are not used; {format_option('observed')} takes a list."
    )


def _reject_several_years(sheet: Sheet, stem: str, visit_columns: VisitColumns) -> None:
    """Reject y2018 with y2019, or y20181 with y20191, which belong to different seasons."""
    names = [column.name for column in visit_columns.values()]
    years = [find_year(str(number)) for number in visit_columns]
    if all(years) and len(set(years)) > 1:
        first_year = [name for name, year in zip(names, years, strict=True) if year == years[0]]
        raise sheet.build_error(
            f"'{stem}' matches columns of the years {format_truncated_list(dict.fromkeys(years))},"
            " between which occupancy may change; list one season's, as"
            f" {format_option('observed', ','.join(first_year))}, or to pool them on purpose give"
            f" the range {format_option('observed', f'{names[0]}:{names[-1]}')}"
        )
