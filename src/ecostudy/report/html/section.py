"""One study's section of the report, as its presentation step stores it."""

from dataclasses import dataclass
from typing import NamedTuple

from ecostudy.report.presentation import Check
from ecostudy.report.tables.table import Table


class SavedFigure(NamedTuple):
    """The name, caption and source summary of a `Figure` that has been saved."""

    name: str
    caption: str
    data: str | None


@dataclass
class Section:
    """A study's `Presentation` with its figures saved. The field names are stored as JSON keys."""

    label: str
    title: str
    seed: int | None  # None for an analysis of real data
    is_plugin: bool  # its text is user-defined, so the glossary may not apply
    summaries: list[str]  # the names of its CSV files
    tables: list[Table]
    figures: list[SavedFigure]
    findings: list[str]
    methods: dict[str, str]
    equations: dict[str, str]
    checks: list[Check]

    def find_summary_name(self, item: Table | SavedFigure) -> str | None:
        """Return the name of the summary with the values of `item`, or None if there is none."""
        name = item.data or item.name
        return name if name in self.summaries else None

    @property
    def text(self) -> str:
        """The prose and headings, which are searched for glossary terms."""
        parts = [self.title, *self.findings, *self.methods.values()]
        parts += [figure.caption for figure in self.figures]
        for table in self.tables:
            parts += [table.caption, *table.header]
        return " ".join(parts)
