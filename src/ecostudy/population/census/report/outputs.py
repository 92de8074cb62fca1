"""`CensusAnalysis`: present a model selection as text, as JSON data and as files."""

from functools import partial
from typing import Any

from ecostudy.population.census.inference.performance import CensusCheck
from ecostudy.population.census.report import sentences, tables
from ecostudy.population.census.result import Selection
from ecostudy.report.analysis_files import AnalysisFiles
from ecostudy.report.presentation import Figure
from ecostudy.report.result import AnalysisResult, Blocks
from ecostudy.report.tables.table import Table
lazy from ecostudy.population.census.report.figure import draw_census


class CensusAnalysis(AnalysisResult, Selection):
    """Population models ranked on one census, as `select_model` returns them.

    `model(name)` returns any candidate's fit, and `check()` repeats the ranking on simulated
    series. `summary`, `as_dict` and `save` present the results, and each takes `check=`. An
    attribute that needs simulation is computed on first access.

    Attributes
    ----------
    candidates : DataFrame
        One row per candidate with its score under each criterion, the chosen one first.
    selected : dict of str to str or None
        The name of the candidate that each criterion chooses.
    criterion : str
        The criterion whose choice the following attributes describe.
    coefficients : DataFrame
        The chosen model's estimates, standard errors and 95% intervals.
    growth_rate : GrowthRate
        The `estimate`, `lower` and `upper` of the growth at the count `at_count`, and a `note`.
    carrying_capacity : CarryingCapacity
        The `estimate`, `lower` and `upper` of the count at which growth is zero, and a `note`.
    shapes : DataFrame
        θ or k with its profile interval, for the best curve of each nonlinear family.
    forecast : DataFrame
        The median count and its 95% limits in each future year.
    quasi_extinction : DataFrame or None
        The probability of a count below the threshold by each future year, if one was given.
    density_test : DensityTest
        The `statistic` and `p_value` of the Dennis–Taper test of density dependence.
    residual_test : ResidualTest
        The residual autocorrelations, and the Breusch–Godfrey `statistic` and `p_value`.
    influence : Influence
        The influential `years`, the `most_influential` one, and a `table` of all refits.
    """

    def _build_blocks(self, check: CensusCheck | None = None) -> Blocks:
        blocks: list[str | Table] = [
            sentences.describe_census(self),
            " ".join(self.census.notes),
            sentences.describe_excluded_years(self.census.excluded_years),
            tables.build_ranking_table(self),
            sentences.describe_density_test(self),
            tables.build_shape_table(self),
            tables.build_coefficient_table(self),
            sentences.describe_local_model(self),
            sentences.describe_unreported_intervals(self),
            sentences.describe_residual_test(self),
            sentences.describe_influence(self),
            tables.build_derived_parameter_table(self),
            sentences.describe_derived_parameter_notes(self),
            tables.build_forecast_table(self),
            sentences.describe_extrapolation(self),
            sentences.describe_resampled_trends(self),
            sentences.describe_competing_models(self),
            sentences.describe_forecast_divergence(self),
            tables.build_quasi_extinction_table(self),
            sentences.describe_count_below_threshold(self),
        ]
        if check:
            blocks += [*tables.build_check_tables(check), check.conclusion]
        return [block for block in blocks if isinstance(block, str) or block.rows]

    def _build_data(self, check: CensusCheck | None = None) -> dict[str, Any]:
        census, threshold, harvest = self.census, self.candidate_set.threshold, self.census.harvest
        influential = self.influence.most_influential
        data: dict[str, Any] = {
            "transitions": self.transition_count,
            "years": census.years[census.start_indices].tolist(),
            "left_out": [
                {"year": year, "reason": reason} for year, reason in census.excluded_years.items()
            ],
            "notes": census.notes,
            "lag": census.lag,
            "alignment": sentences.describe_alignment(self),
            "levels": census.levels,
            "delay": census.delay,
            "harvest": harvest and {"column": harvest.column, "timing": harvest.timing},
            "threshold": threshold and threshold._asdict(),
            "criterion": self.criterion,
            "selected": self.selected,
            "candidates": self.candidates,
            "shapes": self.shapes,
            "coefficients": self.coefficients,
            "noise_sd": self.chosen_model.noise_sd,
            "intervals_withheld": sentences.describe_unreported_intervals(self) or None,
            "growth_rate": self.growth_rate._asdict(),
            "carrying_capacity": self.carrying_capacity._asdict(),
            "residual_test": {
                **self.residual_test._asdict(),
                "advice": sentences.suggest_residual_remedies(self) or None,
            },
            "influence": {
                "years": self.influence.years,
                "most_influential": influential and influential._asdict(),
            },
            "forecast": self.forecast,
            "forecast_models": self.forecast_result.model_names,
            "forecast_ends_early": sentences.describe_forecast_divergence(self) or None,
            "quasi_extinction_threshold": self.quasi_extinction_threshold,
            "quasi_extinction": self.quasi_extinction,
            "dennis_taper": self.density_test._asdict(),
            "seed": self.seed,
        }
        return data | ({"check": check._asdict()} if check else {})

    def _build_files(self, check: CensusCheck | None = None) -> AnalysisFiles:
        blocks = self._build_blocks(check)
        frames = {
            "candidates": self.candidates,
            "coefficients": self.coefficients,
            "headline": self.headline,
            "shapes": self.shapes if len(self.shapes) else None,
            "forecast": self.forecast,
            "quasi_extinction": self.quasi_extinction,
            "leave_one_out": self.chosen_model.leave_one_out,
            "influence": self.influence.table if self.influence.terms else None,
            "check": check.table if check else None,
        }
        ranking, *other_tables = (block for block in blocks if isinstance(block, Table))
        return AnalysisFiles(
            self.census.provenance,
            {name: frame for name, frame in frames.items() if frame is not None},
            [*tables.split_ranking(ranking, self.criterion), *other_tables],
            [Figure("census", "", partial(draw_census, selection=self))],
        )
