"""Render a run's report as one self-contained HTML page."""

import base64
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from jinja2 import Environment, StrictUndefined

from ecostudy.report.html.section import SavedFigure, Section
from ecostudy.report.tables.table import Table, find_group_spans

_MAX_TABLE_CHARACTERS = 140  # a wider table scrolls horizontally even on a laptop


class GlossaryEntry(NamedTuple):
    """A term that the report defines if its text uses it."""

    name: str
    pattern: str  # a regular expression that matches a use of the term
    expansion: str  # the expanded abbreviation; empty if `name` needs none
    definition: str


class ReadingValue(NamedTuple):
    """A run's formatted value for a printed item, under one reading."""

    reading: str
    estimate: str
    tolerance: str
    evidence_url: str  # relative to the page


class Score(NamedTuple):
    """A row of the scorecard, formatted for display."""

    item: str
    verdict: str
    css_class: str  # of the verdict's badge
    printed: str
    as_written: ReadingValue | None
    other: ReadingValue | None
    note: str


class ScoreGroup(NamedTuple):
    """Scorecard rows under one heading."""

    heading: str
    scores: list[Score]


class NotRunNotice(NamedTuple):
    """A study or paper that was not run, with the reason and the command that runs it."""

    title: str
    reason: str
    command: str


@dataclass
class PaperSection:
    """The template context for one paper: its claim, the verdict and its scorecard rows."""

    key: str
    name: str
    title: str
    authors: str
    claim: str
    outcome: str  # the badge text
    css_class: str
    verdict: str  # one sentence
    missing: NotRunNotice | None
    figure: tuple[Section, SavedFigure] | None
    readings: list[str]
    claims: list[Score]
    unreproduced_claims: list[Score]
    unreproduced_numbers: list[ScoreGroup]
    unreproduced_summary: str
    verdict_counts: str
    scores: list[Score]


@dataclass(frozen=True)
class LinkBuilder:
    """Builds the page's element IDs, and the URLs of the run's files relative to the page."""

    results_directory: Path  # contains the page
    figures_directory: Path
    study_labels: list[str]  # in the order of the sections

    def get_section_id(self, section: Section) -> str:
        return f"study-{self.study_labels.index(section.label) + 1}"

    def get_table_id(self, section: Section, table: Table) -> str:
        index = next(index for index, other in enumerate(section.tables) if other is table)
        return f"{self.get_section_id(section)}-table-{index + 1}"

    def get_figure_id(self, section: Section, figure: SavedFigure) -> str:
        return f"{self.get_section_id(section)}-figure-{section.figures.index(figure) + 1}"

    def get_summary_url(self, section: Section, name: str) -> str:
        return quote(f"{section.label}/{name}.csv")

    def get_table_url(self, section: Section, table: Table, suffix: str) -> str:
        return quote(f"{section.label}/tables/{table.name}.{suffix}")

    def get_figure_url(self, section: Section, figure: SavedFigure, suffix: str) -> str:
        path = self._get_figure_path(section, figure, suffix)
        return quote(Path(os.path.relpath(path, self.results_directory)).as_posix())

    def read_data_url(self, section: Section, figure: SavedFigure) -> str:
        """Return the figure's PNG file as a data URL."""
        content = self._get_figure_path(section, figure, "png").read_bytes()
        return f"data:image/png;base64,{base64.b64encode(content).decode()}"

    def _get_figure_path(self, section: Section, figure: SavedFigure, suffix: str) -> Path:
        return self.figures_directory / section.label / f"{figure.name}.{suffix}"

    def get_evidence_url(self, section: Section, evidence: str) -> str:
        """Return the URL of the table, figure or summary named `evidence`, else of `section`.

        `evidence` is `name`, or `name/part` to select among tables of one name.
        """
        name, _, part = evidence.partition("/")
        if tables := [table for table in section.tables if table.name == name]:
            table = next((table for table in tables if table.part == part), tables[0])
            return f"#{self.get_table_id(section, table)}"
        for figure in section.figures:
            if figure.name == name:
                return f"#{self.get_figure_id(section, figure)}"
        if name in section.summaries:
            return self.get_summary_url(section, name)
        return f"#{self.get_section_id(section)}"


class RunMetadata(NamedTuple):
    """The seed, library versions, digests and config of a run, as the report shows them."""

    seed: int
    versions: dict[str, str]
    simulation_digests: dict[str, str]  # by study label
    config: str


@dataclass
class Report:
    """The template context for the whole page."""

    title: str
    sections: list[Section]
    skipped: list[NotRunNotice]  # skipped studies that belong to no paper
    papers: list[PaperSection]
    rule: str
    glossary: list[GlossaryEntry]
    provenance: RunMetadata
    links: LinkBuilder

    def find_terms(self, sections: list[Section]) -> list[GlossaryEntry]:
        """Return the glossary entries that `sections` use, ignoring plug-in studies."""
        return self._match_terms(
            " ".join(section.text for section in sections if not section.is_plugin)
        )

    @property
    def terms(self) -> list[GlossaryEntry]:
        """The glossary entries that the whole page uses."""
        texts = [self.rule if self.papers else "", "Monte Carlo standard error"]
        texts += [f"{paper.claim} {' '.join(paper.readings)}" for paper in self.papers]
        texts += [section.text for section in self.sections if not section.is_plugin]
        return self._match_terms(" ".join(texts))

    def _match_terms(self, text: str) -> list[GlossaryEntry]:
        return [term for term in self.glossary if re.search(term.pattern, text)]

    def find_paper_with_figure(self, section: Section, figure: SavedFigure) -> PaperSection | None:
        """Return the paper whose main figure is `figure` of `section`, if any."""
        return next((paper for paper in self.papers if paper.figure == (section, figure)), None)


def render_report(report: Report) -> str:
    """Render `report` as HTML, with the style sheet and figures embedded."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["group_spans"] = find_group_spans
    environment.tests["wide"] = _is_wide
    page_template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    macro_template = Path(__file__).with_name("parts.html").read_text(encoding="utf-8")
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    macros = environment.from_string(macro_template).make_module({"links": report.links})
    return environment.from_string(page_template).render(
        report=report, links=report.links, macros=macros, style=style
    )


def _is_wide(table: Table) -> bool:
    """Whether `table` exceeds `_MAX_TABLE_CHARACTERS` even with its headings wrapped."""
    headings = [max(text.split(), key=len, default="") for text in table.header]
    columns = zip(headings, *table.rows, strict=False)
    return sum(max(map(len, column)) + 2 for column in columns) > _MAX_TABLE_CHARACTERS
