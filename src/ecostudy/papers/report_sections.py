"""Format the scorecard as tables, and as each paper's section of the report."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from ecostudy.papers.paper_summaries import (
    PAPER_SUMMARIES,
    Conclusion,
    PaperSummary,
    is_reproduced_under_other_reading,
)
from ecostudy.papers.scorecard import (
    CLAIM,
    INTERPRETATIONS,
    NOT_REPRODUCED,
    NOT_RUN,
    REPRODUCED,
    RULE,
    evaluate_check,
    index_checks,
)
from ecostudy.report.formatting import MISSING, format_count, format_list, format_number
from ecostudy.report.html.page import (
    LinkBuilder,
    NotRunNotice,
    PaperSection,
    ReadingValue,
    Score,
    ScoreGroup,
)
from ecostudy.report.html.section import Section
from ecostudy.report.presentation import AS_WRITTEN, Check, Verdict
from ecostudy.report.tables.table import Table

_CSS_CLASSES = {REPRODUCED: "yes", NOT_REPRODUCED: "no"}
_NOT_RUN_REASON = (
    "No study in this run has its design. The default config, config/config.yaml, does."
)
_ITEM_NOT_RUN_NOTE = (
    "no study in this run gives it as written; `ecostudy run` on the default config does"
)


def build_paper_sections(
    rows: list[Verdict],
    sections: list[Section],
    links: LinkBuilder,
    skipped: dict[str, NotRunNotice],
) -> list[PaperSection]:
    """Build the report section of each paper that has scorecard `rows`.

    `skipped` holds the studies whose data file was absent, keyed by paper.
    """
    checks = index_checks(
        check._replace(evidence=links.get_evidence_url(section, check.evidence))
        for section in sections
        for check in section.checks
    )
    papers = []
    for key, paper_summary in PAPER_SUMMARIES.items():
        if paper_rows := [row for row in rows if row.paper == key]:
            scores = {
                row.item: _build_score(row, checks.get((key, row.item), {})) for row in paper_rows
            }
            papers.append(
                _build_paper_section(
                    key, paper_summary, paper_rows, scores, sections, skipped.get(key)
                )
            )
    return papers


def _build_paper_section(
    key: str,
    paper_summary: PaperSummary,
    rows: list[Verdict],
    scores: dict[str, Score],
    sections: list[Section],
    skipped: NotRunNotice | None,
) -> PaperSection:
    """Build the report section of the paper `key` from its scorecard `rows`."""
    studies = [
        section for section in sections if any(check.paper == key for check in section.checks)
    ]
    missing = None
    if studies:
        conclusion = paper_summary.draw_conclusion({row.item: row for row in rows})
    else:
        conclusion = Conclusion(NOT_RUN, "open", "")
        command = "ecostudy run ibex\necostudy run" if key == "ibex" else "ecostudy run"
        missing = skipped or NotRunNotice(paper_summary.name, _NOT_RUN_REASON, command)
    # The study of the paper as written comes first.
    studies.sort(key=lambda section: all(check.reading != AS_WRITTEN for check in section.checks))
    figures = [
        (section, figure)
        for section in studies
        for figure in section.figures
        if figure.name == paper_summary.figure_name
    ]
    claims = [row for row in rows if row.printed == CLAIM and row.verdict != NOT_RUN]
    return PaperSection(
        key=key,
        name=paper_summary.name,
        title=paper_summary.title,
        authors=paper_summary.authors,
        claim=paper_summary.claim,
        outcome=conclusion.outcome,
        css_class=conclusion.css_class,
        verdict=conclusion.sentence,
        missing=missing,
        figure=next(iter(figures), None),
        readings=_describe_readings(rows),
        claims=[scores[row.item] for row in claims],
        unreproduced_claims=[
            scores[row.item] for row in claims if _is_unreproduced_as_written(row)
        ],
        unreproduced_numbers=list(_group_unreproduced_numbers(paper_summary, rows, scores)),
        unreproduced_summary=_describe_unreproduced(rows),
        verdict_counts=_describe_verdict_counts(rows),
        scores=list(scores.values()),
    )


def _is_unreproduced_as_written(row: Verdict) -> bool:
    """Whether `row` is unreproduced, or reproduced only under another reading."""
    return row.verdict == NOT_REPRODUCED or is_reproduced_under_other_reading(row)


def _format_verdict(row: Verdict) -> str:
    """Return the displayed verdict. A match under another reading starts with "only"."""
    if is_reproduced_under_other_reading(row):
        return row.verdict.replace(REPRODUCED, "only", 1)
    return row.verdict


def _build_score(row: Verdict, readings: dict[str, Check]) -> Score:
    """Format `row` for display. `readings` holds the item's check under each reading."""
    notes = [row.note]
    if row.verdict == NOT_RUN:
        notes.append(_ITEM_NOT_RUN_NOTE)
    elif row.unpublished and row.as_written != 0:  # a tie does not depend on unpublished inputs
        notes.append(f"rests on {row.unpublished}, unpublished")
    is_other_reading = is_reproduced_under_other_reading(row)
    return Score(
        item=row.item,
        verdict=_format_verdict(row),
        css_class="other" if is_other_reading else _CSS_CLASSES.get(row.verdict, "open"),
        printed=row.printed,
        as_written=_build_reading_value(row, readings.get(AS_WRITTEN)),
        other=_build_reading_value(row, readings.get(row.other_reading)),
        note="; ".join(filter(None, notes)),
    )


def _build_reading_value(row: Verdict, check: Check | None) -> ReadingValue | None:
    """Format the value and tolerance of `check`, or return None if it has no value."""
    if check is None or math.isnan(check.value):
        return None
    # A claim's margin of zero is a tie, and its standard error is only the solvers' rounding error.
    is_tie = row.printed == CLAIM and check.value == 0 and check.mcse < 1e-6
    text = f"{check.value:g}" if check.value.is_integer() else format_number(check.value, 4)
    if check.mcse and math.isfinite(check.mcse) and not is_tie:
        text += f" ({format_number(check.mcse, 2)})"
    tolerance = 0.0 if is_tie else evaluate_check(row.printed, check)[1]
    return ReadingValue(check.reading, text, format_number(tolerance, 2), check.evidence)


def _describe_readings(rows: list[Verdict]) -> list[str]:
    """Return the sentences that define the alternative readings used in `rows`."""
    reading_names = dict.fromkeys(row.other_reading for row in rows if row.other_reading)
    if not reading_names:
        return []
    opening = "A reading settles what the text leaves open. “As written” follows it most closely."
    return [
        opening,
        *(f"The “{name}” reading {INTERPRETATIONS[name].description}." for name in reading_names),
    ]


def _group_unreproduced_numbers(
    paper_summary: PaperSummary, rows: list[Verdict], scores: dict[str, Score]
) -> Iterator[ScoreGroup]:
    """Yield the printed numbers that are not reproduced as written, grouped by heading."""
    rows_by_heading = defaultdict(list)
    for row in rows:
        if row.printed != CLAIM:
            headings = (
                text
                for prefix, text in paper_summary.group_headings.items()
                if row.item.startswith(prefix)
            )
            rows_by_heading[next(headings, "Other printed numbers")].append(row)
    for heading, members in rows_by_heading.items():
        if unreproduced_rows := [row for row in members if _is_unreproduced_as_written(row)]:
            text = (
                f"{heading}: {len(unreproduced_rows)} of {len(members)} not reproduced as written"
            )
            yield ScoreGroup(text, [scores[row.item] for row in unreproduced_rows])


def _describe_unreproduced(rows: list[Verdict]) -> str:
    """Return a paragraph that counts the items not reproduced as written, with known causes."""
    parts = []
    for noun, is_claim in (("claim", True), ("printed number", False)):
        rows_of_kind = [row for row in rows if (row.printed == CLAIM) == is_claim]
        unreproduced_count = sum(map(_is_unreproduced_as_written, rows_of_kind))
        parts.append(f"{unreproduced_count} of {format_count(len(rows_of_kind), noun)}")
    unreproduced_rows = [row for row in rows if _is_unreproduced_as_written(row)]
    sentences = [f"Not reproduced as written: {format_list(parts)}."]
    if other_reading_count := sum(map(is_reproduced_under_other_reading, unreproduced_rows)):
        sentences.append(f"Another reading gives {other_reading_count} of them.")
    if unpublished := [
        row.unpublished for row in unreproduced_rows if row.unpublished and row.printed != CLAIM
    ]:
        sentences.append(
            f"Something unpublished ({'; '.join(dict.fromkeys(unpublished))}) lies behind"
            f" {len(unpublished)} of the numbers, so a mismatch there need not be the authors'"
            " error."
        )
    if undecided_count := sum(
        row.verdict != REPRODUCED and not _is_unreproduced_as_written(row) for row in rows
    ):
        sentences.append(f"This run can neither confirm nor refute {undecided_count} more.")
    return " ".join(sentences)


def _describe_verdict_counts(rows: list[Verdict]) -> str:
    """Return a paragraph that counts the claims and printed numbers by verdict."""
    sentences = []
    for noun, is_claim in (("claim", True), ("printed number", False)):
        verdicts = Counter(
            _format_verdict(row) for row in rows if (row.printed == CLAIM) == is_claim
        )
        parts = [f"{count} {verdict}" for verdict, count in verdicts.most_common()]
        sentences.append(f"Of {format_count(verdicts.total(), noun)}: {'; '.join(parts)}.")
    return " ".join(sentences)


def build_scorecard_tables(papers: list[PaperSection]) -> list[Table]:
    """Build a scorecard table for each paper. The first caption states `RULE`."""
    header = ["item", "verdict", "printed", *["value", "allowance"] * 2, "note"]
    if not papers:
        caption = "No study in this run has a paper's design, so there are no verdicts."
        return [Table("scorecard", caption, header[:3], [])]
    tables = []
    for paper in papers:
        caption = f"{paper.name} ({paper.authors})."
        if paper.missing:
            caption += f" Not run. {paper.missing.reason}"
            commands = [[command] for command in paper.missing.command.splitlines()]
            tables.append(Table("scorecard", caption, ["command"], commands))
            continue
        caption += f" {paper.verdict} Monte Carlo standard errors are in brackets."
        other_readings = dict.fromkeys(score.other.reading for score in paper.scores if score.other)
        groups = [
            "",
            "",
            "",
            *[AS_WRITTEN] * 2,
            *[f"{' or '.join(other_readings)} reading"] * 2,
            "",
        ]
        rows = [
            [
                score.item,
                score.verdict,
                score.printed,
                *_format_value_cells(score.as_written),
                *_format_value_cells(score.other),
                score.note,
            ]
            for score in paper.scores
        ]
        if not other_readings:
            for row in (groups, *rows):
                del row[5:7]
        columns = header if other_readings else [*header[:5], *header[7:]]
        tables.append(Table("scorecard", caption, columns, rows, groups=groups))
    tables[0].caption += f" {RULE}"
    return tables


def _format_value_cells(value: ReadingValue | None) -> list[str]:
    return [value.estimate, value.tolerance] if value else [MISSING, MISSING]
