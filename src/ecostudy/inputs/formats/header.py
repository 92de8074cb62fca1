"""Find the header in a file's first rows (`head`), which may also contain titles and notes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise, zip_longest
from typing import NamedTuple

from ecostudy.errors import InputError
from ecostudy.inputs.parsing.cells import is_missing, is_number
from ecostudy.inputs.table.source import TableSource

MAX_COLUMNS = 20_000
HEAD_ROW_COUNT = 100  # rows searched for the header
_FIRST_VISIT = re.compile(r"\D*0?1|(?:.*[^A-Z])?A")  # such as 1, V1, A or CrewA
_MAX_HEADER_CANDIDATES = 3  # a name in more rows than this is a data value, such as Y or N

# Scores a row's cells as the header that an analysis expects. Higher is better, and 0 is no match.
HeaderScorer = Callable[[list[str]], int]


class Row(NamedTuple):
    """The cells of one row, with its 1-based line number."""

    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells up to the last non-empty one."""
        width = len(self.cells)
        while width and not self.cells[width - 1].strip():
            width -= 1
        return width

    @property
    def filled_count(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Header(NamedTuple):
    """The column names of a table, and the row at which its body starts."""

    names: list[str]
    is_present: bool  # if False, `names` are the 1-based column numbers
    body_start: int  # index in `head` of the first data row


def drop_empty_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if "".join(row.cells).strip())


def find_header_index(head: list[Row], score_header: HeaderScorer) -> int | None:
    """Return the index of the row with the highest header score, or None if no row matches.

    A title may contain an expected name too, so ties favour rows of several non-numeric cells, and
    then the row with the most cells.
    """
    scores = [score_header([cell.strip() for cell in row.cells]) for row in head]
    best_score = max(scores, default=0)
    candidate_indices = [index for index, row_score in enumerate(scores) if row_score == best_score]
    if not best_score:
        return None
    if len(candidate_indices) > _MAX_HEADER_CANDIDATES:
        return candidate_indices[0] if candidate_indices[0] == _find_table_start(head) else None

    def score_candidate(index: int) -> tuple[bool, int]:
        cells = [cell.strip() for cell in head[index].cells if cell.strip()]
        return len(cells) > 1 and not any(map(is_number, cells)), len(cells)

    return max(candidate_indices, key=score_candidate)


def _is_data(row: Row) -> bool:
    """Whether `row` has only numbers, or a site label followed by detections or counts."""
    cells = [cell.strip() for cell in row.cells if not is_missing(cell.strip())]
    has_detections = len(cells) > 1 and all(re.fullmatch(r"[01.-]+", cell) for cell in cells[1:])
    has_counts = "0" in cells[1:] and all(map(str.isdecimal, cells[1:]))
    return has_detections or has_counts or all(map(is_number, cells))


def _is_data_continuation(head: list[Row], index: int) -> bool:
    """Whether row `index` continues the data above it, although its values match column names."""
    rows = head[max(index - 1, 0) : index + 1]
    cell_counts = {row.filled_count for row in rows}
    return index > 0 and len(cell_counts) == 1 and all(map(_is_data, rows))


def _merge_group_headings(source: TableSource, head: list[Row]) -> list[Row]:
    """Replace a two-row header, such as seasons above visit numbers, with one row."""
    max_cell_count = max(row.filled_count for row in head)
    for index, (upper, lower) in enumerate(pairwise(head)):
        if names := _qualify_headings(upper, lower):
            example = next(name for name in names if name not in map(str.strip, lower.cells))
            source.add_note(
                f"Rows {upper.line} and {lower.line} are one header, with names such as {example}."
            )
            return [*head[:index], Row(lower.line, names), *head[index + 2 :]]
        if 2 * upper.filled_count > max_cell_count:  # too many cells for a title
            break
    return head


def _qualify_headings(upper: Row, lower: Row) -> list[str] | None:
    """Prefix the names in `lower` with their group headings in `upper`.

    Returns None unless `lower` repeats its visit names under the groups.
    """
    pairs = list(zip_longest(*(map(str.strip, row.cells) for row in (upper, lower)), fillvalue=""))
    groups: list[str] = []
    for group, _ in pairs:  # a merged cell has its text in its first column only
        groups.append(group or (groups[-1] if groups else ""))
    names = [name for _, name in pairs]
    names_by_group: dict[str, list[str]] = {}
    for group, name in zip(groups, names, strict=True):
        if group and name:
            names_by_group.setdefault(group, []).append(name)
    name_lists = [group_names for group_names in names_by_group.values() if len(group_names) > 1]
    if (
        len(name_lists) < 2
        or name_lists[0][:2] != name_lists[1][:2]
        or any(len({*group_names}) < len(group_names) for group_names in name_lists)
    ):
        return None
    # Two rows of detections or counts can show the same pattern.
    has_counts = any(re.fullmatch(r"\d{1,3}", group) for group in names_by_group) and all(
        group for group, name in pairs if name
    )
    if has_counts or "0" in names or not _FIRST_VISIT.fullmatch(name_lists[0][0]):
        return None

    def get_pattern(name: str) -> str:
        return re.sub(r"\d+|^\w$", "#", name)

    repeated_patterns = {get_pattern(name) for name in {*name_lists[0]} & {*name_lists[1]}}
    return [
        f"{group}_{name}"
        if group and get_pattern(name) in repeated_patterns
        else name or upper_cell
        for group, (upper_cell, name) in zip(groups, pairs, strict=True)
    ]


def _find_table_start(head: list[Row]) -> int:
    """Return the index of the first row that is data or has at least the modal width."""
    modal_width = Counter(row.width for row in head).most_common(1)[0][0]
    start_index = next(i for i, row in enumerate(head) if row.width >= modal_width or _is_data(row))
    if start_index and 2 <= head[start_index - 1].width == modal_width - 1:
        has_number_above, has_number = (
            any(map(is_number, head[i].cells)) for i in (start_index - 1, start_index)
        )
        if has_number and not has_number_above:
            return start_index - 1  # a header with no name for the column of row names
    return start_index


def find_header(
    source: TableSource, head: list[Row], score_header: HeaderScorer, is_space_delimited: bool
) -> Header:
    """Locate the header in `head`, or number the columns from 1 if there is none.

    If `is_space_delimited`, an extra cell in each row cannot be the result of a decimal comma.
    """
    if not head:
        raise InputError(f"{source.name} is empty")
    row_count = len(head)
    head = _merge_group_headings(source, head)
    start_index = find_header_index(head, score_header)
    has_header = True
    if start_index is None or _is_data_continuation(head, start_index):
        start_index = _find_table_start(head)
        has_header = not _is_data(head[start_index])
    body = head[start_index + 1 :] if has_header else head[start_index:]
    if not body:
        raise InputError(f"{source.name} has no rows below its header")
    if has_header:
        names = [cell.strip() for cell in head[start_index].cells]
        if _has_row_names(len(names), body, is_space_delimited):
            source.add_note(
                "The header is one name short, so the first column is taken as row names."
            )
            names.insert(0, "")
        names = names[: Row(0, names).width]
    else:
        names = [str(index + 1) for index in range(max(row.width for row in body))]
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{source.name} exceeds the limit of {MAX_COLUMNS:,} columns")
    return Header(names, has_header, row_count - len(body))


def _has_row_names(heading_count: int, body: list[Row], is_space_delimited: bool) -> bool:
    """Whether `body` starts with a column of row names with no heading, as in R's write.table."""
    if any(len(row.cells) != heading_count + 1 for row in body):
        return False
    labels = [row.cells[0].strip() for row in body]
    if len(set(labels)) < len(labels) or all(row.width <= heading_count for row in body):
        return False
    is_sequential = labels == [str(index + 1) for index in range(len(body))]
    return is_sequential or (
        all(row.width > heading_count for row in body)
        and (is_space_delimited or not any(map(is_number, labels)))
    )


def check_row_width(source: TableSource, row: Row, width: int) -> list[str]:
    """Return exactly `width` cells of `row`, dropping empty trailing cells.

    A row of another width raises an `InputError`. With the option `defers_row_errors`, the error is
    stored in `source` and the cells are returned empty.
    """
    if len(row.cells) == width:
        return row.cells
    if len(row.cells) < width or row.width > width:
        error = source.build_error(
            f"{row.width if len(row.cells) > width else len(row.cells)} cells under a header of"
            f" {width} ({' | '.join(row.cells)[:60]!r}); remove notes and totals, and keep a"
            " separator for each empty cell",
            row.line,
        )
        if not source.options.defers_row_errors:
            raise error
        source.row_errors[row.line] = error
        return [""] * width
    return row.cells[:width]
