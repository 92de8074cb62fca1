"""`AnalysisResult`: how every analysis of a user's file is printed, serialised and saved."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from textwrap import fill
from typing import Any

import pandas as pd

from ecostudy.errors import InputError
from ecostudy.report.analysis_files import AnalysisFiles, save_analysis
from ecostudy.report.tables.table import Table, format_text

type Blocks = Sequence[str | Table]  # paragraphs and tables; empty paragraphs are skipped


class AnalysisResult(ABC):
    """Base class of the results of analysing a census or a survey.

    `select_model`, `select_models`, `fit_occupancy` and `compare_occupancy` each return an
    instance. Its `repr` is its `summary`.

    Notes
    -----
    A subclass implements three sections: the blocks of the summary, the JSON data and the files.
    Each takes the keyword arguments `extras`, which are additional results to include, such as
    `check=result.check(1000)`.

    Examples
    --------
    >>> import ecostudy
    >>> result = ecostudy.fit_occupancy("examples/simulated_survey.csv", occupancy="elev")
    >>> "elev" in result.summary()
    True
    >>> result.as_dict()["sites"]
    200

    Save the tables and figures, with a custom axis label:

    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     result.save(directory, labels={"elev": "Elevation (m)"})
    ...     sorted(path.name for path in Path(directory).glob("coefficients.*"))
    ['coefficients.csv', 'coefficients.tex']
    """

    def summary(self, **extras: Any) -> str:
        """Return the text that the command prints.

        Parameters
        ----------
        **extras
            Additional results to include. A census takes `check`. A survey takes `fit_test`,
            `check` and `predictions`, and a logistic model also `plan` and `bootstrap`.

        Returns
        -------
        str
            Paragraphs, wrapped at 100 characters, and plain-text tables.
        """
        blocks = filter(None, self._build_blocks(**extras))
        return "\n\n".join(
            format_text(block) if isinstance(block, Table) else fill(block, 100) for block in blocks
        )

    def as_dict(self, **extras: Any) -> dict[str, Any]:
        """Return the data that `--json` prints.

        Parameters
        ----------
        **extras
            As for `summary`.

        Returns
        -------
        dict
            JSON-serialisable data. Tables are lists of rows, and NaN and infinity are None.
        """
        return {key: to_jsonable(value) for key, value in self._build_data(**extras).items()}

    def save(
        self, folder: str | PathLike[str], *, labels: Mapping[str, str] | None = None, **extras: Any
    ) -> None:
        """Write the files that `--out` writes.

        These are summary.txt, result.json, the tables as CSV and LaTeX, and the figures as PNG
        and PDF.

        Parameters
        ----------
        folder : str or path-like
            The output directory. A previous analysis there is replaced, and no other file.
        labels : mapping of str to str, optional
            Replacements for the figures' axis labels and category names, keyed by the default text.
        **extras
            As for `summary`.

        Raises
        ------
        InputError
            If a key of `labels` matches no text, or if saving would overwrite an input file or
            a file that is not the unmodified output of a previous analysis.
        OSError
            If a file cannot be written.
        """
        if not isinstance(folder, str | PathLike):
            raise InputError(f"folder must be a path, not {type(folder).__name__}")
        files = self._build_files(**extras)
        data = self.as_dict(**extras) | {"provenance": to_jsonable(files.provenance.as_dict())}
        save_analysis(Path(folder), self.summary(**extras), data, files, labels or {})

    def __repr__(self) -> str:
        return self.summary()

    @abstractmethod
    def _build_blocks(self, *args: Any, **extras: Any) -> Blocks: ...

    @abstractmethod
    def _build_data(self, *args: Any, **extras: Any) -> Mapping[str, object]: ...

    @abstractmethod
    def _build_files(self, *args: Any, **extras: Any) -> AnalysisFiles: ...


def to_jsonable(value: Any) -> Any:
    """Convert `value` to strict JSON data: frames to lists of rows, NaN and infinity to None."""
    if isinstance(value, pd.DataFrame):
        return to_jsonable(value.to_dict("records"))
    if isinstance(value, dict):
        return {key: to_jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_jsonable(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
