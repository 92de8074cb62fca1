"""Performance measures with Monte Carlo standard errors, as tables and plots display them."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from ecostudy.report.formatting import (
    format_estimate,
    format_identifier,
    format_level,
    format_percent,
)
from ecostudy.report.tables.table import Table

MCSE_NOTE = " Monte Carlo standard errors are in brackets."


class Quantity(NamedTuple):
    """A performance measure's column in a summary, and how it is displayed."""

    column: str  # its standard error is in `<column>_mcse`
    label: str
    is_proportion: bool = False  # displayed as a percentage

    def format_cell(self, mean: float, mcse: float) -> str:
        """Format `mean` with its Monte Carlo standard error."""
        return format_percent(mean, mcse) if self.is_proportion else format_estimate(mean, mcse)

    def format_cells(self, frame: pd.DataFrame) -> list[str]:
        """Format this measure for each row of `frame`."""
        return list(
            map(self.format_cell, frame[self.column], frame[f"{self.column}_mcse"], strict=True)
        )

    @property
    def heading(self) -> str:
        return f"{self.label}, %" if self.is_proportion else self.label


class View(NamedTuple):
    """The settings that show the effect of `factor`, and the roles of the other factors."""

    factor: str
    linked: list[str]  # factors whose levels correspond one to one with those of `factor`
    facet: str | None  # the factor with a panel for each level
    averaged: list[str]  # the factors that are averaged over
    settings: pd.DataFrame

    @property
    def name(self) -> str:
        return format_identifier(self.factor) + "".join(
            f" ({format_identifier(other)})" for other in self.linked
        )


def build_measures_table(
    name: str,
    caption: str,
    frame: pd.DataFrame,
    labels: Sequence[str],
    measures: Sequence[Quantity],
    data: str | None = None,
    counts: Sequence[str] = ("failed",),
) -> Table:
    """Tabulate each row of `frame`: `labels`, `measures` with standard errors, and `counts`.

    `data` names the summary that holds the values, if it differs from `name`.
    """
    columns = [list(map(format_level, frame[label])) for label in labels]
    columns += [measure.format_cells(frame) for measure in measures]
    columns += [list(map(str, frame[name])) for name in counts]
    header = [
        *map(format_identifier, labels),
        *(measure.heading for measure in measures),
        *map(format_identifier, counts),
    ]
    rows = [list(row) for row in zip(*columns, strict=True)]
    return Table(name, caption, header, rows, len(labels), data=data)
