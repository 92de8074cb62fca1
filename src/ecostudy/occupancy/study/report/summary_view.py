"""The occupancy summaries, arranged as its tables and figures need them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ecostudy.occupancy.study.config.factors import OccupancySetting
from ecostudy.occupancy.study.config.methods import Method
from ecostudy.occupancy.study.config.settings import OccupancyConfig
from ecostudy.occupancy.study.measures import MEASURES
from ecostudy.occupancy.study.measures.measure import EvaluationContext, Measure
from ecostudy.occupancy.study.paper_protocol import has_paper_protocol, match_interpretations
from ecostudy.occupancy.study.summary.pooling import FACTORS, label_drawn_truths, list_drawn_truths
from ecostudy.report.factors import find_varying_factors
from ecostudy.report.formatting import format_identifier, format_level, format_list
from ecostudy.report.measures import Quantity

LAMBDAS = ["lambda_occupancy", "lambda_detection"]
_TIE_RTOL = 1e-5  # two solvers that reach the same optimum differ by about this much
_DEFAULT_MEASURES = (
    "occupancy_shortfall",
    "log_score",
    "bias",
    "empirical_se",
    "coverage",
    "boundary_rate",
)
_RECOVERY_MEASURES = ("relevant_kept", "irrelevant_dropped")
_PROBABILITY_MEASURES = (
    "mean_occupancy_bias",
    *("occupancy_rmse", "occupancy_overall_rmse", "detection_rmse", "detection_overall_rmse"),
)


def to_quantity(name: str, measure: Measure[EvaluationContext]) -> Quantity:
    return Quantity(name, measure.label, measure.is_proportion)


# The measures of the paper's Tables 1, 2 and 3.
PAPER_MEASURES = tuple(
    to_quantity(name, MEASURES[name])
    for name in ("mse", "occupancy_accuracy", "detection_accuracy")
)


@dataclass(frozen=True)
class SummaryView:
    """A study's summaries, with the derived frames and labels that its report uses."""

    config: OccupancyConfig
    summaries: dict[str, pd.DataFrame]

    @property
    def drawn_truth_count(self) -> int:
        """The number of distinct numbered truths."""
        return len(list_drawn_truths(self.summaries["summary"]))

    @cached_property
    def means(self) -> pd.DataFrame:
        """One row for each design and arm, averaged over truths, with the arm's label in `arm`."""
        return self.add_arm_labels(self.summaries[self.get_summary_name("summary")])

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Paired differences for each design and pair of arms, averaged over truths."""
        return self.add_arm_labels(self.summaries[self.get_summary_name("differences")])

    def add_arm_labels(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with design labels, `arm` and, if it has a baseline, `baseline_arm`."""
        frame = self._add_design_labels(frame)
        frame = frame.assign(arm=self.format_arm_labels(frame, "method", ""))
        if "baseline" in frame:
            frame["baseline_arm"] = self.format_arm_labels(frame, "baseline", "baseline_")
        return frame

    @property
    def overall_differences(self) -> pd.DataFrame:
        """Paired differences, averaged over truths and over the λ grid."""
        return self._add_design_labels(self.summaries[self.get_summary_name("overall_differences")])

    @staticmethod
    def _add_design_labels(frame: pd.DataFrame) -> pd.DataFrame:
        return label_drawn_truths(frame if "truth" in frame else frame.assign(truth="drawn"))

    @cached_property
    def quantities(self) -> list[Quantity]:
        """The quantities to display: those that the config lists, or else the relevant defaults."""
        available = {}
        for name, measure in self.config.active_measures.items():
            available[name] = to_quantity(name, measure)
            if measure.overall_rmse:
                available[measure.overall_rmse[0]] = Quantity(*measure.overall_rmse)
            if estimate := measure.error_of:
                for suffix, label in (("empirical_se", "empirical SE"), ("rmse", "RMSE")):
                    column = f"{estimate}_{suffix}"
                    available[column] = Quantity(
                        column, f"{label} of {format_identifier(estimate)}"
                    )
        available["empirical_se"] = Quantity("empirical_se", "empirical SE")
        available["boundary_rate"] = Quantity("boundary_rate", "boundary fits", is_proportion=True)
        names, means = list(available), self.means
        if self.config.measures is None:
            names = [*(quantity.column for quantity in PAPER_MEASURES), *_DEFAULT_MEASURES]
            if (means["irrelevant_dropped"] > 0).any() or (means["relevant_kept"] < 1).any():
                names += _RECOVERY_MEASURES
            if self.config.truths or means["mse"].isna().any():
                names += _PROBABILITY_MEASURES
        return [available[name] for name in names if name in means and means[name].fillna(0).any()]

    @property
    def count_columns(self) -> list[str]:
        """The count columns to display beside means."""
        return ["failed", *(["no_detections"] if self.means["no_detections"].any() else [])]

    @cached_property
    def redundant_differences(self) -> list[str]:
        """Columns whose paired differences are the negative of a displayed column's."""
        displayed = {quantity.column for quantity in self.quantities}
        shortfalls = [
            name
            for name, measure in self.config.active_measures.items()
            if measure.shortfall_of in displayed
        ]
        return [*shortfalls, *(f"{name}_mcse" for name in shortfalls)]

    @property
    def has_paper_design(self) -> bool:
        """Whether the design, λ grid and replicates are the paper's, on its truth or on several."""
        first_row, paper = self.summaries["summary"].iloc[0], OccupancySetting()
        factors = [name for name in FACTORS if name != "truth" or self.drawn_truth_count < 2]
        return (
            not self.factors
            and all(
                format_level(first_row[name]) == format_level(getattr(paper, name))
                for name in factors
            )
            and has_paper_protocol(self.config, self.config.replicates)
        )

    @cached_property
    def interpretations(self) -> dict[str, dict[str, str]]:
        """The result of `match_interpretations`; empty without the paper's design and truth."""
        return (
            match_interpretations(self.config)
            if self.has_paper_design and self.drawn_truth_count == 1
            else {}
        )

    def describe_interpretations(self, methods: Iterable[str]) -> str:
        """Return a caption note that names the interpretation of each of `methods`."""
        displayed = set(methods)
        labels = [
            f"{interpretation} ({', '.join(members)})"
            for interpretation, names in self.interpretations.items()
            if (members := [name for name in names.values() if name in displayed])
        ]
        return f" Reading{'s' if len(labels) > 1 else ''}: {format_list(labels)}." if labels else ""

    def get_summary_name(self, name: str) -> str:
        """Return the name of the summary that pools `name` over truths, or `name` if none does."""
        pooled = "pooled" if name == "summary" else f"pooled_{name}"
        return pooled if pooled in self.summaries else name

    @property
    def paper_measures(self) -> list[Quantity]:
        return [quantity for quantity in PAPER_MEASURES if quantity in self.quantities]

    @cached_property
    def ranking_measures(self) -> list[Quantity]:
        """Up to three measures that have a `better` direction; those without NaN come first."""
        measures = self.config.active_measures
        directed = [
            quantity
            for quantity in self.quantities
            if quantity.column in measures and measures[quantity.column].better
        ]
        return sorted(
            directed, key=lambda quantity: bool(self.means[quantity.column].isna().any())
        )[:3]

    def compute_gain(self, frame: pd.DataFrame, measure: str) -> pd.Series:
        """Return the column `measure` of `frame`, signed so that higher is better."""
        return frame[measure] * (
            1 if self.config.active_measures[measure].better == "higher" else -1
        )

    def count_wins(self, differences: pd.DataFrame, measure: Quantity) -> tuple[int, int, int]:
        """Count the rows in which the method wins, ties and loses against its baseline."""
        gain = self.compute_gain(differences, measure.column)
        tolerance = (
            1e-12
            if measure.is_proportion
            else _TIE_RTOL * self.means[measure.column].abs().median()
        )
        return (
            int((gain > tolerance).sum()),
            int((gain.abs() <= tolerance).sum()),
            int((gain < -tolerance).sum()),
        )

    @cached_property
    def factors(self) -> list[str]:
        """The factors that vary between designs; `covariates` only if it varies within a truth."""
        is_covariates_varied = (self.means.groupby("truth")["covariates"].nunique() > 1).any()
        return [
            name
            for name in find_varying_factors(self.means, FACTORS)
            if name != "covariates" or is_covariates_varied
        ]

    @property
    def grid_methods(self) -> list[Method]:
        """The methods that are fitted at every pair of the study's λ grid."""
        return [method for method in self.config.methods if not (method.lambdas or method.is_tuned)]

    def format_arm_labels(self, frame: pd.DataFrame, method_column: str, prefix: str) -> list[str]:
        """Label each row by its method and, if that has several arms, by its λ pair.

        `prefix` is that of the λ columns: empty or "baseline_".
        """
        single_arm_names = {
            m.name
            for m in self.config.methods
            if m.is_tuned or len(self.config.list_lambda_pairs(m)) == 1
        }
        rows = frame[[method_column, *(prefix + name for name in LAMBDAS)]].itertuples(index=False)
        return [
            name
            if name in single_arm_names
            else f"{name}, λ {' / '.join(dict.fromkeys(map(format_level, pair)))}"
            for name, *pair in rows
        ]

    def format_design_labels(self, frame: pd.DataFrame) -> list[str]:
        """Label each row of `frame` by the levels of the factors that vary."""
        rows = frame[self.factors].to_dict("records") or [{}] * len(frame)
        return [
            ", ".join(
                f"{format_identifier(factor)} {format_level(value)}"
                for factor, value in row.items()
            )
            for row in rows
        ]
