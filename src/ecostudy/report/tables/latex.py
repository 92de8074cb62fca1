"""Render tables as LaTeX that fits the text width of an A4 article.

The output requires booktabs and longtable. Headings and long text wrap. A table that is still too
wide is split into stacked panels, each with the row labels. Widths are in ems.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from ecostudy.report.tables.latex_text import (
    FALLBACK_DEFINITION,
    FALLBACK_MACRO,
    escape_text,
    measure_widest_glyph,
    measure_widest_word,
    measure_width,
)
from ecostudy.report.tables.table import Table, find_group_spans

# The text width in ems of \small and \footnotesize: the minimum over 10, 11 and 12 pt articles.
_SMALL_LINE_WIDTH, _FOOTNOTE_LINE_WIDTH = 35.5, 38.8
_COLUMN_GAP = 0.9  # between columns
_MAX_WORD_WIDTH = 9.5  # a wider word may be broken
_MAX_CELL_WIDTH = 16.0  # a narrower cell stays on one line, even if that adds a panel
_WIDTH_TOLERANCE = 1e-9
_MAX_LABEL_PROPORTION = 0.6  # of the line, for labels that are repeated in each panel
_MIN_LABEL_WIDTH = 5  # labels are narrowed to this if that keeps a table in one panel
_MAX_FLOAT_LINES = 36  # a taller table must be able to break across pages


@dataclass(frozen=True)
class _Column:
    """A table column, with its width under three degrees of wrapping."""

    group: str
    heading: str
    cells: list[str]
    is_label: bool
    natural_width: float  # with nothing wrapped
    preferred_width: float  # with the heading and any long text wrapped
    min_width: float  # with everything wrapped

    @classmethod
    def from_cells(cls, group: str, heading: str, cells: list[str], is_label: bool) -> _Column:
        """Measure `cells` and `heading`, and build the column."""
        body_width = max(map(measure_width, cells), default=0.0)
        min_width = min(max(map(measure_widest_word, [heading, *cells])), _MAX_WORD_WIDTH)
        min_width = max(min_width, measure_widest_glyph(group))
        natural_width = max(body_width, measure_width(heading), min_width)
        # At the width of its widest word, prose would take a line per word.
        min_width = max(min_width, min(natural_width / 4, _MAX_WORD_WIDTH))
        preferred_width = max(min_width, min(body_width, _MAX_CELL_WIDTH))
        return cls(group, heading, cells, is_label, natural_width, preferred_width, min_width)

    @property
    def glyph_width(self) -> float:
        """The width of its widest character, which cannot be wrapped."""
        return max(map(measure_widest_glyph, [self.group, self.heading, *self.cells]))

    @property
    def unbroken_width(self) -> float:
        """The smallest width at which its numbers do not wrap. Labels and prose may."""
        return self.min_width if self.is_left_aligned else self.preferred_width

    @cached_property
    def is_left_aligned(self) -> bool:
        """Whether it holds labels or prose, which may wrap, rather than numbers."""
        if self.is_label or self.preferred_width >= _MAX_CELL_WIDTH:
            return True
        return self.preferred_width > _MAX_WORD_WIDTH and not any(
            map(str.isdigit, "".join(self.cells))
        )


def format_latex(table: Table) -> str:
    """Render `table` as a `table` float, or as `longtable`s if it may exceed a page."""
    groups = table.groups or [""] * len(table.header)
    columns = [
        _Column.from_cells(
            groups[index], heading, [row[index] for row in table.rows], index < table.stub
        )
        for index, heading in enumerate(table.header)
    ]
    if not columns:  # a plug-in's summary may be empty, and a tabular needs a column
        columns = [_Column.from_cells("", "", [], is_label=True)]
    is_narrow = (
        _sum_column_widths([column.natural_width for column in columns]) <= _SMALL_LINE_WIDTH
    )
    line_width, font_size = (
        (_SMALL_LINE_WIDTH, r"\small") if is_narrow else (_FOOTNOTE_LINE_WIDTH, r"\footnotesize")
    )
    panels = [
        _Panel(panel_columns, _allocate_widths(panel_columns, line_width))
        for panel_columns in _split_into_panels(_narrow_labels(columns))
    ]
    caption = escape_text(table.caption, 2 * _MAX_WORD_WIDTH)
    caption_line_count = measure_width(table.caption) / _SMALL_LINE_WIDTH
    line_count = caption_line_count + sum(panel.line_count for panel in panels)
    setup = rf"{font_size}\setlength{{\tabcolsep}}{{{_COLUMN_GAP / 2}em}}"
    format_panels = _format_float if line_count <= _MAX_FLOAT_LINES else _format_longtables
    text = "\n".join([*format_panels(panels, caption, setup), ""])
    return f"{FALLBACK_DEFINITION}\n{text}" if FALLBACK_MACRO in text else text


def _sum_column_widths(widths: Sequence[float]) -> float:
    """Sum column `widths` and the gaps between them."""
    return sum(widths) + _COLUMN_GAP * (len(widths) - 1)


def _can_fit_wrapped(columns: Sequence[_Column]) -> bool:
    """Whether `columns` fit the line with all text wrapped."""
    return _sum_column_widths([column.min_width for column in columns]) <= _FOOTNOTE_LINE_WIDTH


def _can_fit_unbroken(columns: Sequence[_Column]) -> bool:
    """Whether `columns` fit the line without wrapping between a number and its standard error."""
    return _sum_column_widths([column.unbroken_width for column in columns]) <= _FOOTNOTE_LINE_WIDTH


def _narrow_labels(columns: list[_Column]) -> list[_Column]:
    """Wrap labels and prose more tightly, even within words, if that avoids a second panel."""
    if _can_fit_unbroken(columns):
        return columns
    for limit in range(math.floor(_MAX_WORD_WIDTH), _MIN_LABEL_WIDTH - 1, -1):
        narrowed = [
            replace(column, min_width=min(column.min_width, max(limit, column.glyph_width)))
            if column.is_left_aligned
            else column
            for column in columns
        ]
        if _can_fit_unbroken(narrowed):
            return narrowed
    return columns


def _split_into_panels(columns: list[_Column]) -> list[list[_Column]]:
    """Split `columns` into panels, keeping a column group in one panel where it fits."""
    if _can_fit_unbroken(columns):
        return [columns]
    labels = [column for column in columns if column.is_label]
    label_width = _sum_column_widths([column.min_width for column in labels])
    if not labels or label_width > _MAX_LABEL_PROPORTION * _FOOTNOTE_LINE_WIDTH:
        # The labels are absent or too wide to repeat, so each panel has row numbers instead.
        row_numbers = [str(row + 1) for row in range(len(columns[0].cells))]
        labels, body_columns = [_Column.from_cells("", "row", row_numbers, is_label=True)], columns
    else:
        body_columns = columns[len(labels) :]
    units: list[list[_Column]] = []
    for group, run in groupby(body_columns, key=lambda column: column.group):
        members = list(run)
        is_one_unit = group and _can_fit_wrapped([*labels, *members])
        units += [members] if is_one_unit else [[column] for column in members]
    panels = _pack_panels(labels, units, max_columns=len(body_columns))
    # Balance the panels: find the smallest column limit that gives the same panel count.
    for max_columns in range(1, len(body_columns)):
        if len(balanced_panels := _pack_panels(labels, units, max_columns)) == len(panels):
            return balanced_panels
    return panels or [columns]


def _pack_panels(
    labels: list[_Column], units: list[list[_Column]], max_columns: int
) -> list[list[_Column]]:
    """Fill panels greedily with `labels` and up to `max_columns` columns from `units`.

    A unit is a list of columns that is never split.
    """
    panels: list[list[_Column]] = []
    for unit in units:
        extended_panel = [*panels[-1], *unit] if panels else []
        if (
            extended_panel
            and len(extended_panel) - len(labels) <= max_columns
            and _can_fit_unbroken(extended_panel)
        ):
            panels[-1] = extended_panel
        else:
            panels.append([*labels, *unit])
    return panels


def _allocate_widths(columns: list[_Column], line_width: float) -> list[float]:
    """Allocate `line_width` to `columns`.

    Each starts at its minimum width. The remainder goes to the preferred widths of the numeric
    columns, then of the other columns, and then to the natural widths.
    """
    widths = [column.min_width for column in columns]
    for targets in (
        [column.unbroken_width for column in columns],
        [column.preferred_width for column in columns],
        [column.natural_width for column in columns],
    ):
        deficits = [
            max(target - current, 0.0) for target, current in zip(targets, widths, strict=True)
        ]
        if sum(deficits) > 0:
            proportion = min(1.0, max(line_width - _sum_column_widths(widths), 0.0) / sum(deficits))
            widths = [
                current + proportion * deficit
                for current, deficit in zip(widths, deficits, strict=True)
            ]
    return widths


def _format_cell(text: str, max_width: float, alignment: str, anchor: str) -> str:
    """Escape `text`, and wrap it in a `parbox` if it exceeds `max_width`."""
    if measure_width(text) <= max_width + _WIDTH_TOLERANCE:
        return escape_text(text, math.inf)
    content = rf"{alignment}\strut {escape_text(text, max_width + _WIDTH_TOLERANCE)}\strut"
    return rf"\parbox[{anchor}]{{{max_width + 0.01:.2f}em}}{{{content}}}"


def _format_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


@dataclass(frozen=True)
class _Panel:
    """The columns of one `tabular` or `longtable`, with their allocated widths."""

    columns: list[_Column]
    widths: list[float]

    @property
    def column_spec(self) -> str:
        return (
            "@{}"
            + "".join("l" if column.is_left_aligned else "r" for column in self.columns)
            + "@{}"
        )

    @property
    def line_count(self) -> float:
        """The approximate height in lines, including the headings and rules."""
        texts = zip(*([column.heading, *column.cells] for column in self.columns), strict=True)
        group_line_count = max(
            _estimate_line_count(text, max_width) for text, _, max_width in self._iterate_groups()
        )
        return (
            2
            + group_line_count
            + sum(max(map(_estimate_line_count, row, self.widths, strict=True)) for row in texts)
        )

    def _iterate_groups(self) -> Iterator[tuple[str, range, float]]:
        """Yield each column group's heading, column indices and width."""
        start = 0
        for text, column_count in find_group_spans([column.group for column in self.columns]):
            yield (
                text,
                range(start, start + column_count),
                _sum_column_widths(self.widths[start : start + column_count]),
            )
            start += column_count

    def format_header(self) -> list[str]:
        headings = self._format_cells([column.heading for column in self.columns], "b")
        return [r"\toprule", *self._format_group_headings(), headings, r"\midrule"]

    def format_body(self) -> list[str]:
        rows = zip(*(column.cells for column in self.columns), strict=True)
        return [*(self._format_cells(row, "t") for row in rows), r"\bottomrule"]

    def _format_cells(self, texts: Sequence[str], anchor: str) -> str:
        alignments = [
            r"\raggedright" if column.is_left_aligned else r"\raggedleft" for column in self.columns
        ]
        return _format_row(
            [
                _format_cell(*cell, anchor)
                for cell in zip(texts, self.widths, alignments, strict=True)
            ]
        )

    def _format_group_headings(self) -> list[str]:
        """Return the row of group headings and its rules, or nothing if there are no groups."""
        if not any(column.group for column in self.columns):
            return []
        cells, rules = [], []
        for text, span, max_width in self._iterate_groups():
            content = _format_cell(text, max_width, r"\centering", "b")
            left = "@{}" if span.start == 0 else ""
            right = "@{}" if span.stop == len(self.columns) else ""
            cells.append(rf"\multicolumn{{{len(span)}}}{{{left}c{right}}}{{{content}}}")
            if text:
                rules.append(rf"\cmidrule(l){{{span.start + 1}-{span.stop}}}")
        return [_format_row(cells), "".join(rules)]


def _estimate_line_count(text: str, max_width: float) -> int:
    # The factor 1.3 allows for unused space at the ends of wrapped lines.
    return (
        1
        if measure_width(text) <= max_width + _WIDTH_TOLERANCE
        else math.ceil(1.3 * measure_width(text) / max_width)
    )


def _format_float(panels: list[_Panel], caption: str, setup: str) -> Iterator[str]:
    """Yield the lines of a `table` float with one `tabular` per panel."""
    yield from (r"\begin{table}", rf"\centering{setup}", rf"\caption{{{caption}}}")
    for panel in panels:
        yield from (r"\par\medskip", rf"\begin{{tabular}}{{{panel.column_spec}}}")
        yield from (*panel.format_header(), *panel.format_body(), r"\end{tabular}")
    yield r"\end{table}"


def _format_longtables(panels: list[_Panel], caption: str, setup: str) -> Iterator[str]:
    """Yield the lines of one `longtable` per panel, all with the same table number."""
    yield rf"\begingroup{setup}"
    for panel in panels:
        is_first = panel is panels[0]
        if not is_first:  # each longtable increments the table counter
            yield r"\addtocounter{table}{-1}"
        yield rf"\begin{{longtable}}{{{panel.column_spec}}}"
        if is_first:
            yield from (rf"\caption{{{caption}}} \\", *panel.format_header(), r"\endfirsthead")
        yield from (r"\caption[]{Continued.} \\", *panel.format_header(), r"\endhead")
        yield from (*panel.format_body(), r"\end{longtable}")
    yield r"\endgroup"
