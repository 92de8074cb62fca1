"""`select_models`: apply one census analysis to each population in a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from ecostudy.errors import InputError, format_suggestion
from ecostudy.inputs.formats.readers import TableLike
from ecostudy.inputs.parsing.cells import as_text
from ecostudy.inputs.table.covariates import parse_categories
from ecostudy.inputs.table.sheet import RowFilter, Sheet, combine_keys
from ecostudy.inputs.table.source import ValueCodes
from ecostudy.population.census.options import CensusOptions
from ecostudy.population.census.pipeline import CensusPipeline
from ecostudy.population.census.report import overview
from ecostudy.population.census.report.outputs import CensusAnalysis
from ecostudy.report.analysis_files import AnalysisFiles
from ecostudy.report.result import AnalysisResult, Blocks
from ecostudy.typing import Array
from ecostudy.validation import check_strings

MAX_POPULATIONS = 20_000


@dataclass(frozen=True, repr=False)
class Populations(AnalysisResult):
    """The analyses of several populations, as `select_models` returns them.

    `populations[name]` is one population's `CensusAnalysis`. Iteration and `len` cover the names of
    all populations, failed ones included, in the file's order. `summary`, `as_dict` and `save`
    present the results.

    Attributes
    ----------
    table : DataFrame
        One row per population, with its chosen model, estimates, tests and forecast.
    analyses : dict of str to CensusAnalysis
        The analysis of each population that succeeded, by name.
    failed : dict of str to str
        The error message of each population that was rejected, by name.
    by : tuple of str
        The columns that identify a population.
    notes : tuple of str
        The decisions made in reading the file as a whole.
    """

    by: tuple[str, ...]
    outcomes: Mapping[str, CensusAnalysis | InputError]  # by population name, in the file's order
    notes: tuple[str, ...]
    key_table: pd.DataFrame  # the file's values of the columns `by`, indexed by population

    @cached_property
    def analyses(self) -> dict[str, CensusAnalysis]:
        """The analysis of each population that succeeded, by name."""
        return {
            name: outcome
            for name, outcome in self.outcomes.items()
            if isinstance(outcome, CensusAnalysis)
        }

    @cached_property
    def failed(self) -> dict[str, str]:
        """The error message of each population that was rejected, by name."""
        return {
            name: str(outcome)
            for name, outcome in self.outcomes.items()
            if isinstance(outcome, InputError)
        }

    def __getitem__(self, population: object) -> CensusAnalysis:
        """Return the analysis of one population.

        Parameters
        ----------
        population : str or object
            Its name, or a value such as an integer whose text is its name.

        Raises
        ------
        InputError
            If no population has that name, or if its series was rejected.
        """
        name = normalize("NFC", as_text(population))
        if name in self.failed:
            raise InputError(self.failed[name])
        if name not in self.analyses:
            raise InputError(
                f"no population is named {name!r}; {format_suggestion(name, self.outcomes)}"
            )
        return self.analyses[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.outcomes)

    def __len__(self) -> int:
        return len(self.outcomes)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per population. The column `error` says why a row has no results."""
        return self._insert_keys(overview.build_frame(self.outcomes, self.notes))

    def _insert_keys(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Insert the columns `by` after the first, `population`, for joins to the input file."""
        keys = self.key_table.loc[frame["population"]].set_axis(frame.index)
        if list(keys) == ["population"]:
            return frame
        keys = keys.rename(columns={name: f"population_{name}" for name in frame})
        return pd.concat([frame.iloc[:, :1], keys, frame.iloc[:, 1:]], axis=1)

    def _build_blocks(self) -> Blocks:
        table = overview.build_table(self.table, self._first_analysis)
        opening = overview.describe_populations(self.table, self.by, self._first_analysis)
        notes = " ".join([*self.notes, overview.describe_levels(self.analyses.values())]).strip()
        return [opening, notes, table, *overview.generate_remarks(self.table)]

    def _build_data(self) -> dict[str, Any]:
        first = self._first_analysis
        return {
            "by": self.by,
            "notes": self.notes,
            "criterion": first.criterion,
            "quasi_extinction_threshold": first.quasi_extinction_threshold,
            "populations": self.table,
            "seed": first.seed,
        }

    def _build_files(self) -> AnalysisFiles:
        frames = {"populations": self.table}
        for name in ("candidates", "coefficients", "forecast"):
            population_frames = {
                key: getattr(analysis, name) for key, analysis in self.analyses.items()
            }
            stacked = pd.concat(population_frames, names=["population"]).reset_index("population")
            frames[name] = self._insert_keys(stacked.reset_index(drop=True))
        table = overview.build_table(self.table, self._first_analysis)
        return AnalysisFiles(self._first_analysis.census.provenance, frames, [table])

    @property
    def _first_analysis(self) -> CensusAnalysis:
        """The first successful analysis, whose options all the others share."""
        return next(iter(self.analyses.values()))


def select_models(
    frame: TableLike,
    by: str | Sequence[str],
    *,
    year: str = CensusOptions.year,
    count: str = CensusOptions.count,
    covariates: str | Sequence[str] = CensusOptions.covariates,
    log_base: str | float | None = CensusOptions.log_base,
    lag: int = CensusOptions.lag,
    delay: int = CensusOptions.delay,
    nonlinear: bool = CensusOptions.nonlinear,
    harvest: str | None = CensusOptions.harvest,
    harvest_timing: str | None = CensusOptions.harvest_timing,
    threshold: str | None = CensusOptions.threshold,
    threshold_value: float | None = CensusOptions.threshold_value,
    first_year: float | None = CensusOptions.first_year,
    last_year: float | None = CensusOptions.last_year,
    interactions: bool = CensusOptions.interactions,
    marginality: bool = CensusOptions.marginality,
    max_terms: int | None = CensusOptions.max_terms,
    candidates: Sequence[str] | None = CensusOptions.candidates,
    criterion: str = CensusOptions.criterion,
    horizon: int = CensusOptions.horizon,
    quasi_extinction: float | None = CensusOptions.quasi_extinction,
    bootstrap: int = CensusOptions.bootstrap,
    seed: int = CensusOptions.seed,
    decimal: str | None = CensusOptions.decimal,
    sheet: str | None = CensusOptions.sheet,
    date_order: str | None = CensusOptions.date_order,
    missing: ValueCodes = CensusOptions.missing,
    real: ValueCodes = CensusOptions.real,
    join: TableLike | Sequence[TableLike] = CensusOptions.join,
    where: RowFilter | None = CensusOptions.where,
) -> Populations:
    """Run `select_model` on each population in one table.

    Each population gets the results that it would get alone. A population whose series is
    rejected gets an error message in place of results, and the others are still analysed.

    Parameters
    ----------
    frame : DataFrame, str or path
        The table of yearly counts of all populations, or the path of a file that holds it.
    by : str or sequence of str
        The columns that identify a population. At most 20,000 populations are allowed. A joined
        table is split by those of these columns that it has.
    year, count, covariates, log_base, lag, harvest, harvest_timing, first_year, last_year
        The columns and years of each census, as in `select_model`.
    delay, nonlinear, threshold, threshold_value, interactions, marginality, max_terms, candidates
        The candidate models, as in `select_model`. The default `threshold_value` is computed for
        each population separately.
    criterion, horizon, quasi_extinction, bootstrap, seed
        The selection criterion, the forecast and the simulations, as in `select_model`. Every
        population uses the same `seed`.
    decimal, sheet, date_order, missing, real, join, where
        How the tables are read, joined and filtered, as in `select_model`.

    Returns
    -------
    Populations
        The analysis or the error message of each population, and a table with a row for each.

    Raises
    ------
    InputError
        If an option or the table as a whole is invalid, or if every population is rejected.

    See Also
    --------
    select_model : The analysis of one population.

    Examples
    --------
    >>> import ecostudy
    >>> herds = ecostudy.select_models(
    ...     "examples/simulated_herds.csv", by="herd", covariates="snow", harvest="cull", delay=1
    ... )
    >>> list(herds)
    ['north', 'south', 'east', 'island']
    >>> list(herds.failed)
    ['island']
    >>> herds["east"].selected["SRM"]
    'snow'
    """
    options = CensusOptions(
        year=year,
        count=count,
        covariates=covariates,
        log_base=log_base,
        lag=lag,
        delay=delay,
        nonlinear=nonlinear,
        harvest=harvest,
        harvest_timing=harvest_timing,
        threshold=threshold,
        threshold_value=threshold_value,
        first_year=first_year,
        last_year=last_year,
        interactions=interactions,
        marginality=marginality,
        max_terms=max_terms,
        candidates=candidates,
        criterion=criterion,
        horizon=horizon,
        quasi_extinction=quasi_extinction,
        bootstrap=bootstrap,
        seed=seed,
        decimal=decimal,
        sheet=sheet,
        date_order=date_order,
        missing=missing,
        real=real,
        join=join,
        where=where,
    )
    pipeline, columns = CensusPipeline.from_options(frame, options, by), check_strings("by", by)
    if not columns:
        raise InputError(f"by must name a column that identifies the populations, not {by!r}")
    sheets = pipeline.read_sheets(frame)
    outcomes: dict[str, CensusAnalysis | InputError] = {}
    for name, population_sheets in _split_populations(sheets, columns):
        try:
            outcomes[name] = pipeline.analyse_series(population_sheets)
        except InputError as error:
            outcomes[name] = error.with_traceback(None)
    notes = tuple(dict.fromkeys(note for sheet in sheets for note in sheet.notes))
    populations = Populations(tuple(columns), outcomes, notes, _read_keys(sheets[0], columns))
    if not populations.analyses:
        name, message = next(iter(populations.failed.items()))
        raise InputError(f"no population can be analysed; for the first, {name!r}: {message}")
    return populations


def _split_populations(
    sheets: Sequence[Sheet], by: Sequence[str]
) -> Iterator[tuple[str, list[Sheet]]]:
    """Yield each population's name and sheets, of which the first has the counts.

    A joined table is split by those columns of `by` that it has.
    """
    main, *joined_sheets = sheets
    # A malformed row cannot be assigned to a population.
    main.source.reject_malformed_rows(main.rows)
    groups = _group_rows(main, by)
    if not groups:
        raise main.build_error("there are no rows")
    if len(groups) > MAX_POPULATIONS:
        raise main.build_error(
            f"{len(groups):,} populations exceed the limit of {MAX_POPULATIONS:,}"
        )
    matches = []
    for joined in joined_sheets:
        shared_columns = [name for name in by if joined.find_column(name)]
        matches.append((_label_rows(main, shared_columns), _group_rows(joined, shared_columns)))
    for name, row_indices in groups.items():
        population_sheets = [_extract_rows(main, row_indices)]
        for joined, (labels, joined_groups) in zip(joined_sheets, matches, strict=True):
            population_sheets.append(
                _extract_rows(joined, joined_groups.get(labels[row_indices[0]], row_indices[:0]))
            )
        yield name, population_sheets


def _read_keys(sheet: Sheet, by: Sequence[str]) -> pd.DataFrame:
    """Read each population's cells in the columns `by`. A DataFrame's integers stay integers."""
    groups = _group_rows(sheet, by)
    first_rows = np.array([rows[0] for rows in groups.values()])
    columns = [sheet.get_column(name).take_rows(first_rows) for name in by]
    keys = {
        column.name: column.cells if column.cells.dtype.kind in "iu" else column.to_strings()
        for column in columns
    }
    return pd.DataFrame(keys, index=list(groups))


def _label_rows(sheet: Sheet, by: Sequence[str]) -> Array:
    """Return the population name of each row, from the columns `by`."""
    if not by:
        return np.full(len(sheet.rows), "", dtype=object)
    columns = [sheet.get_column(name) for name in by]
    for column in columns:
        # This also rejects a name that is spelt in two ways, which would split a series.
        if (is_unnamed := parse_categories(column).codes < 0).any():
            raise column.build_error(
                int(is_unnamed.argmax()), "is missing, so the row has no population"
            )
    codes, labels = combine_keys(columns)
    if (is_duplicate := pd.Index(labels).duplicated()).any():
        raise sheet.build_error(
            f"two populations would both be named {labels[is_duplicate.argmax()]!r}"
        )
    # NFC normalisation merges the composed and the decomposed form of an accented letter.
    return np.array([normalize("NFC", label) for label in labels], dtype=object)[codes]


def _group_rows(sheet: Sheet, by: Sequence[str]) -> dict[str, Array]:
    """Map each population name to its row indices, in order of first appearance."""
    codes, names = pd.factorize(_label_rows(sheet, by))
    row_indices = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum())
    return dict(zip(names, row_indices, strict=False))


def _extract_rows(sheet: Sheet, row_indices: Array) -> Sheet:
    """Copy the rows at `row_indices` into a sheet that has its own list of notes."""
    source = replace(sheet.source, notes=list(sheet.source.notes))
    subset = sheet.take_rows(row_indices)
    columns = [
        replace(column, source=source) if column.source is sheet.source else column
        for column in subset.columns
    ]
    return replace(subset, columns=columns, source=source)
