"""The steps of a census analysis, configured once and applied to one population or to many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ecostudy.errors import InputError
from ecostudy.inputs.formats.readers import TableLike
from ecostudy.inputs.table.sheet import Sheet, parse_conditions
from ecostudy.inputs.table.source import ReadOptions
from ecostudy.interface import format_option
from ecostudy.population.census.data.census import Census
from ecostudy.population.census.data.reader import CensusColumns, read_census
from ecostudy.population.census.data.yearly_table import filter_rows, read_tables
from ecostudy.population.census.options import (
    CensusOptions,
    build_candidate_set,
    build_columns,
    check_optional_float,
    resolve_covariates,
)
from ecostudy.population.census.report.outputs import CensusAnalysis
from ecostudy.population.census.selection.candidate_set import POSITIVE_SLOPE_NOTE, CandidateSet
from ecostudy.population.census.selection.candidates import LOCAL
from ecostudy.population.census.selection.ranking import Ranking
from ecostudy.population.model.linear.family import Threshold
from ecostudy.provenance import record_options
from ecostudy.validation import as_list, check_integer, check_seed

MAX_NONLINEAR_TRANSITIONS = 500  # leave-one-out refits each nonlinear candidate once per transition


@dataclass(frozen=True)
class CensusPipeline:
    """Validated settings, with the methods that read a file and analyse one series."""

    columns: CensusColumns
    read_options: ReadOptions
    joined_data: list[TableLike]
    conditions: dict[str, list[str]]  # column name → the values that select a row
    candidate_set: CandidateSet  # without the threshold, which may depend on the census
    threshold_covariate: str | None
    threshold_value: float | None
    horizon: int
    bootstrap_count: int
    seed: int
    quasi_extinction_threshold: float | None
    recorded_options: Mapping[str, object]  # every argument of the call, for the provenance

    @classmethod
    def from_options(
        cls, frame: TableLike, options: CensusOptions, by: str | Sequence[str] | None = None
    ) -> CensusPipeline:
        """Validate `options`. The arguments `frame` and `by` are only recorded."""
        covariates, threshold_covariate = resolve_covariates(options)
        columns = build_columns(options, covariates)
        quasi_extinction = check_optional_float("quasi_extinction", options.quasi_extinction)
        if quasi_extinction is not None and quasi_extinction <= 0:
            raise InputError(
                f"quasi_extinction must be a count above zero, not {quasi_extinction:g}"
            )
        arguments = {"frame": frame, **vars(options), **({} if by is None else {"by": by})}
        return cls(
            columns=columns,
            read_options=ReadOptions.from_arguments(
                options.decimal, options.sheet, options.date_order, options.missing, options.real
            ),
            joined_data=as_list(options.join),
            conditions=parse_conditions(options.where),
            candidate_set=build_candidate_set(options, columns, threshold_covariate is not None),
            threshold_covariate=threshold_covariate,
            threshold_value=check_optional_float("threshold_value", options.threshold_value),
            horizon=check_integer("horizon", options.horizon, 1, 200),
            bootstrap_count=check_integer("bootstrap", options.bootstrap, 19),
            seed=check_seed(options.seed),
            quasi_extinction_threshold=quasi_extinction,
            recorded_options=record_options(arguments),
        )

    def read_sheets(self, data: TableLike) -> list[Sheet]:
        """Read the table of counts and then the joined tables, filtered by `conditions`."""
        columns = self.columns
        sheets = read_tables(
            data,
            self.joined_data,
            columns.year,
            columns.year_aliases,
            columns.variables,
            self.read_options,
            columns.span,
        )
        return filter_rows(sheets, self.conditions)

    def analyse_series(self, sheets: Sequence[Sheet]) -> CensusAnalysis:
        """Rank the candidates on the single series in `sheets`. The first sheet has the counts."""
        census = read_census(sheets, self.columns, self.horizon, self.recorded_options)
        sheet, candidate_set, transition_count = (
            sheets[0],
            self.candidate_set,
            len(census.start_indices),
        )
        if transition_count > MAX_NONLINEAR_TRANSITIONS and any(
            candidate.nonlinear_family for candidate in candidate_set.candidates
        ):
            raise sheet.build_error(
                f"{transition_count:,} transitions exceed the limit of"
                f" {MAX_NONLINEAR_TRANSITIONS:,} for nonlinear candidates"
            )
        if self.threshold_covariate is not None:
            threshold = self._compute_threshold(census, sheet, self.threshold_covariate)
            candidate_set = replace(candidate_set, threshold=threshold)
        ranking = Ranking.from_census(census, candidate_set)
        if not ranking.is_eligible.any() and (ranking.notes == POSITIVE_SLOPE_NOTE).any():
            raise sheet.build_error(
                f"{POSITIVE_SLOPE_NOTE} under every candidate that can be fitted, so none can be"
                " chosen; add 'constant' to the candidates"
            )
        if not len(ranking.selectable_indices):
            if ranking.choices["LOO"] == LOCAL and ranking.is_eligible.sum() == 1:
                raise sheet.build_error(
                    f"only leave-one-out can score local; give {format_option('criterion', 'LOO')}"
                )
            raise sheet.build_error(
                f"{transition_count} transitions are too few for {candidate_set.criterion} to score"
                " any candidate"
            )
        return CensusAnalysis(
            census,
            ranking,
            self.horizon,
            self.bootstrap_count,
            self.seed,
            self.quasi_extinction_threshold,
        )

    def _compute_threshold(self, census: Census, sheet: Sheet, covariate: str) -> Threshold:
        """Split `covariate` at `threshold_value`, or at its mean + ½ sd over the transitions."""
        values = census.covariates[census.start_indices, census.covariate_names.index(covariate)]
        value = self.threshold_value
        if value is None:
            value = float(values.mean() + 0.5 * values.std(ddof=1))
        if not values.min() < value <= values.max():
            raise sheet.build_error(
                f"the threshold {value:g} leaves every year in one regime, since {covariate}"
                f" ranges from {values.min():g} to {values.max():g}"
            )
        return Threshold(covariate, value)
