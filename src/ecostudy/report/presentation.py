"""The tables, figures and text that a study contributes to the report."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ecostudy.report.tables.table import Table

AS_WRITTEN = "as written"
PAPER_ALONE = "the paper alone"  # the `reading` of a value computed from printed numbers only


class Check(NamedTuple):
    """This run's value for one printed number, or its margin for one claim."""

    paper: str
    item: str
    value: float  # NaN where the item cannot be tested
    mcse: float = 0.0
    reading: str = AS_WRITTEN
    printed_mcse: float = 0.0  # the standard error at the paper's replicate count
    note: str = ""
    is_calibrated: bool = False  # the run was calibrated to give this value
    table_range: float = math.inf  # maximum minus minimum of the printed table with this item
    evidence: str = ""  # the name of a table (`name` or `name/part`), a figure or a summary


@dataclass
class Verdict:
    """A row of the scorecard. Its fields are the columns of scorecard.csv."""

    paper: str
    item: str
    printed: str
    reproduced: float | None = None
    mcse: float | None = None
    allowance: float | None = None
    reading: str = ""
    verdict: str = ""
    as_written: float | None = None
    unpublished: str = ""  # inputs that the item depends on and the paper omits
    note: str = ""
    as_written_mcse: float | None = None
    other_reading: str = ""
    other_value: float | None = None
    other_mcse: float | None = None


class Figure(NamedTuple):
    """A figure of a study, drawn when the report is written.

    Parameters
    ----------
    name : str
        The file name, without a suffix. The figure is saved as PNG and PDF.
    caption : str
        Plain text.
    draw : callable
        Takes an empty `matplotlib.figure.Figure`, draws on it and sets its size.
    data : str, optional
        The name of the summary that holds the plotted values. Defaults to `name`.
    """

    name: str
    caption: str
    draw: Callable[[Any], None]
    data: str | None = None


@dataclass
class Presentation:
    """The return value of a study's `present` function.

    All text is plain text, which each output format escapes.

    Parameters
    ----------
    tables : list of Table
        Shown in the report, and saved as Markdown and LaTeX.
    figures : list of Figure
        Shown in the report, and saved as PNG and PDF.
    findings : list of str
        Sentences that state the main results.
    methods : dict of str to str
        Paragraphs that describe the methods, keyed by heading.
    checks : list of Check
        Values to compare with a paper's in the scorecard.
    equations : dict of str to str
        Formulas, keyed by the name of the model or criterion.

    Examples
    --------
    >>> from ecostudy.report.presentation import Presentation, Table
    >>> table = Table("bias", "Bias by method.", ["method", "bias"], [["mle", "0.02"]])
    >>> presentation = Presentation(tables=[table], findings=["The bias is small."])
    >>> presentation.add_to_captions(" From 1,000 replicates.")
    >>> presentation.tables[0].caption
    'Bias by method. From 1,000 replicates.'
    """

    tables: list[Table] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    methods: dict[str, str] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    equations: dict[str, str] = field(default_factory=dict)

    def extend(self, other: Presentation) -> None:
        """Append the contents of another presentation, in place.

        Parameters
        ----------
        other : Presentation
            Its `methods` and `equations` replace entries with the same key.
        """
        self.tables += other.tables
        self.figures += other.figures
        self.findings += other.findings
        self.methods |= other.methods
        self.checks += other.checks
        self.equations |= other.equations

    def add_to_captions(self, note: str) -> None:
        """Append text to the caption of every table and figure, in place.

        Parameters
        ----------
        note : str
            Appended as it is, so it should start with a space.
        """
        for table in self.tables:
            table.caption += note
        self.figures = [figure._replace(caption=figure.caption + note) for figure in self.figures]
