"""Accumulate mergeable statistics of one setting's rows, and convert them to summary columns."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ecostudy.engine.results.montecarlo import (
    BOXPLOT_PROBABILITIES,
    ErrorAccumulator,
    JackknifeSd,
    Moments,
    Quantiles,
)
from ecostudy.engine.results.store import Rows
from ecostudy.occupancy.model.covariance import compute_coverage_mask
from ecostudy.occupancy.model.likelihood import SUBMODELS
from ecostudy.occupancy.model.solvers.bfgs import Status
from ecostudy.occupancy.study.config.settings import (
    BAYES_COLUMNS,
    NO_DETECTIONS,
    STATUSES,
    OccupancyConfig,
)
from ecostudy.occupancy.study.generating_models import build_generating_model
from ecostudy.occupancy.study.measures import MEASURES
from ecostudy.occupancy.study.measures.classification import SCORES
from ecostudy.report.frames import build_measure_columns
from ecostudy.typing import Array

COUNT_COLUMNS = ("fits", *(label.replace(" ", "_") for label in STATUSES))
PAIR_COUNT_COLUMNS = ("failed", "both_converged", "same_optimum")
SAME_OPTIMUM_TOLERANCE = 1e-5
_BATCH_VALUES = 1_000_000


class ArmPairs(NamedTuple):
    """Indices into `config.arms` for paired differences.

    Arms are matched by equal λ. If none match and either method has a single arm, all are paired.
    """

    arm_indices: Array
    baseline_indices: Array
    offsets: Array  # the index of each method comparison's first pair

    @classmethod
    def from_config(cls, config: OccupancyConfig) -> ArmPairs:
        by_method: dict[str, dict[tuple[Any, ...], int]] = defaultdict(dict)
        for index, arm in enumerate(config.arms):
            by_method[arm.method][arm[1:]] = index
        pairs: list[tuple[int, int]] = []
        offsets = []
        for method, baseline in config.comparisons:
            method_arms, baseline_arms = by_method[method], by_method[baseline]
            matched = [
                (index, baseline_arms[pair])
                for pair, index in method_arms.items()
                if pair in baseline_arms
            ]
            if not matched and 1 in (len(method_arms), len(baseline_arms)):
                matched = [
                    (arm_index, baseline_index)
                    for arm_index in method_arms.values()
                    for baseline_index in baseline_arms.values()
                ]
            if matched:
                offsets.append(len(pairs))
                pairs += matched
        arm_indices, baseline_indices = np.array(pairs, dtype=int).reshape(-1, 2).T
        return cls(arm_indices, baseline_indices, np.array(offsets, dtype=int))

    def average_over_grid(self, values: Array) -> Array:
        """Average `values` over each comparison's pairs, which lie on axis −2."""
        pair_counts = np.diff(self.offsets, append=len(self.arm_indices))
        return np.add.reduceat(values, self.offsets, axis=-2) / pair_counts[:, None]


class SettingSummary(NamedTuple):
    """One setting's columns of each summary table."""

    summary: dict[str, Array]
    differences: dict[str, Array]
    overall_differences: dict[str, Array]
    bayes: dict[str, Array]
    coefficients: dict[str, Array]


@dataclass
class OccupancyAccumulator:
    """Mergeable statistics of a subset of one setting's replicates."""

    key: str
    true_coefficients: Array
    term_counts: tuple[int, int]
    counts: dict[str, Array]
    quantile_sketches: list[Quantiles]  # of each arm's MSE
    coefficient_sd: JackknifeSd
    errors: dict[str, ErrorAccumulator]  # for each measure that has `error_of` or `overall_rmse`
    moments: dict[str, Moments] = field(default_factory=lambda: defaultdict(Moments))

    def add_count(self, name: str, mask: Array) -> None:
        """Add the sum of `mask` over its last axis, the replicates, to `counts[name]`."""
        self.counts[name] = self.counts.get(name, 0) + mask.sum(axis=-1)

    def merge(self, other: OccupancyAccumulator) -> None:
        """Add the statistics of `other`, which covers other replicates of the setting, in place."""
        self.coefficient_sd.merge(other.coefficient_sd)
        for sketch, other_sketch in zip(
            self.quantile_sketches, other.quantile_sketches, strict=True
        ):
            sketch.merge(other_sketch)
        for name in self.counts:
            self.counts[name] += other.counts[name]
        for name in self.errors:
            self.errors[name].merge(other.errors[name])
        for name in self.moments:
            self.moments[name].merge(other.moments[name])


def list_averaged_columns(config: OccupancyConfig) -> list[str]:
    """List the columns to average. `mse_boundary` is the contribution of boundary fits to `mse`."""
    mse_columns = ["mse_boundary"] if "mse" in config.active_measures else []
    return [*config.active_measures, *mse_columns, "boundary_rate", "iterations"]


def accumulate_rows(
    config: OccupancyConfig, rows: Rows, setting_index: int, pairs: ArmPairs
) -> OccupancyAccumulator:
    """Accumulate the stored rows of one setting, reading about `_BATCH_VALUES` values at a time."""
    setting, arm_count = rows.settings[setting_index], len(config.arms)
    generating_model, replicate_count = (
        build_generating_model(setting, config.truths),
        config.replicates,
    )
    column_types: dict[str, Any] = {"status": STATUSES, "iterations": int, "estimates": "vector"}
    column_types |= {
        "detection_count": int,
        **dict.fromkeys([*config.active_measures, *BAYES_COLUMNS], float),
    }
    if config.intervals:
        column_types["standard_errors"] = "vector"
    has_mse = "mse" in config.active_measures
    accumulator = OccupancyAccumulator(
        key=setting.key,
        true_coefficients=generating_model.coefficients,
        term_counts=generating_model.term_counts,
        counts={},
        quantile_sketches=[Quantiles() for _ in range(arm_count)] if has_mse else [],
        coefficient_sd=JackknifeSd(replicate_count),
        errors={
            name: ErrorAccumulator(replicate_count)
            for name, measure in config.active_measures.items()
            if measure.error_of or measure.overall_rmse
        },
    )
    values_per_replicate = max(arm_count, len(pairs.arm_indices)) * sum(accumulator.term_counts)
    batch_size = max(1, _BATCH_VALUES // values_per_replicate)
    for batch_index, flat_batch in enumerate(
        rows.iter_batches(setting_index, batch_size, column_types)
    ):
        # Replicates go last: (arms, replicates), or (arms, coefficients, replicates).
        batch = {
            name: np.moveaxis(values.reshape(-1, arm_count, *values.shape[1:]), 0, -1)
            for name, values in flat_batch.items()
        }
        replicates = np.array(rows.span[batch_index * batch_size : (batch_index + 1) * batch_size])
        _add_measures(config, accumulator, batch, pairs, replicates)
        _add_fits(accumulator, batch, pairs, replicates)
    return accumulator


def _add_measures(
    config: OccupancyConfig,
    accumulator: OccupancyAccumulator,
    batch: dict[str, Array],
    pairs: ArmPairs,
    replicates: Array,
) -> None:
    """Accumulate the measures in `batch`, their paired differences and the Bayes rates."""
    is_failed = batch["status"] == Status.FAILED
    batch["boundary_rate"] = batch["status"] == Status.BOUNDARY
    if accumulator.quantile_sketches:
        mse = batch["mse"]
        batch["mse_boundary"] = np.where(batch["boundary_rate"] | np.isnan(mse), mse, 0.0)
        for sketch, errors in zip(accumulator.quantile_sketches, mse, strict=True):
            sketch.add(errors)
    values = np.array(
        [batch[name] for name in list_averaged_columns(config)], dtype=float, order="C"
    )
    values[:, batch["status"] == NO_DETECTIONS] = np.nan
    measured = values[: len(config.active_measures)]
    with np.errstate(invalid="ignore"):
        differences = measured[:, pairs.arm_indices] - measured[:, pairs.baseline_indices]
        # Averaged over the λ grid within each training set, since the cells share their data.
        accumulator.moments["overall"].add(pairs.average_over_grid(differences))
    accumulator.moments["paired"].add(differences)
    accumulator.add_count("valid", ~np.isnan(measured))
    for (name, measure), measure_values in zip(
        config.active_measures.items(), measured, strict=True
    ):
        if "intervals" in measure.requirements:
            measure_values[is_failed] = 0.0  # a failed fit counts as not covering
        if name in accumulator.errors:
            accumulator.errors[name].add(measure_values, replicates)
    accumulator.moments["unpaired"].add(values)
    accumulator.moments["bayes"].add(np.array([batch[name][:1] for name in BAYES_COLUMNS]))


def _add_fits(
    accumulator: OccupancyAccumulator, batch: dict[str, Array], pairs: ArmPairs, replicates: Array
) -> None:
    """Accumulate the status counts, and the coefficients' errors and coverage, in `batch`."""
    status, estimates = batch["status"], batch["estimates"]
    accumulator.add_count("statuses", np.array([status == code for code in range(len(STATUSES))]))
    accumulator.add_count("no_detections", batch["detection_count"] == 0)
    pair_statuses = status[[pairs.arm_indices, pairs.baseline_indices]]
    has_failure = (pair_statuses == Status.FAILED).any(axis=0)
    is_converged = (pair_statuses == Status.CONVERGED).all(axis=0)
    distance = np.abs(estimates[pairs.arm_indices] - estimates[pairs.baseline_indices]).max(axis=1)
    is_same_optimum = is_converged & (distance <= SAME_OPTIMUM_TOLERANCE)
    accumulator.add_count("pairs", np.array([has_failure, is_converged, is_same_optimum]))
    accumulator.add_count("overall_failures", pairs.average_over_grid(has_failure * 1.0) > 0)
    error = np.subtract(estimates, accumulator.true_coefficients[:, None], order="C")
    accumulator.coefficient_sd.add(error, replicates)
    if "standard_errors" in batch:
        accumulator.add_count("intervals", ~np.isnan(batch["standard_errors"] + error))
        is_covered = compute_coverage_mask(error, batch["standard_errors"])
        accumulator.moments["coverage"].add(
            np.where(status[:, None] == NO_DETECTIONS, np.nan, is_covered)
        )
        accumulator.moments["bias"].add(error)


def summarise_accumulator(
    config: OccupancyConfig, accumulator: OccupancyAccumulator
) -> SettingSummary:
    """Compute the summary columns from an `accumulator` that covers all of a setting's rows."""

    def build_mean_columns(names: list[str], key: str) -> dict[str, Array]:
        moments = accumulator.moments[key]
        return build_measure_columns(names, moments.mean[None], moments.mcse[None])

    names, status_counts = list(config.active_measures), accumulator.counts["statuses"]
    summary = build_mean_columns(list_averaged_columns(config), "unpaired")
    for name, valid_count in zip(names, accumulator.counts["valid"], strict=True):
        for column in (name, f"{name}_mcse"):
            summary[column] = np.where(valid_count > 0, summary[column], np.nan)
        if name not in MEASURES:
            summary[f"{name}_missing"] = status_counts[: Status.FAILED].sum(axis=0) - valid_count
    for name, errors in accumulator.errors.items():
        measure, statistics = config.active_measures[name], errors.compute_measures()
        if measure.overall_rmse:
            column = measure.overall_rmse[0]
            summary |= {column: statistics["rmse"], f"{column}_mcse": statistics["rmse_mcse"]}
        else:
            summary |= {f"{measure.error_of}_{key}": values for key, values in statistics.items()}
    if accumulator.quantile_sketches:
        summary["empirical_se"], summary["empirical_se_mcse"] = (
            accumulator.coefficient_sd.compute_mean_sd()
        )
        quantiles = np.array(
            [
                sketch.at(list(BOXPLOT_PROBABILITIES.values()))
                for sketch in accumulator.quantile_sketches
            ]
        ).T
        summary |= {
            f"mse_{name}": values
            for name, values in zip(BOXPLOT_PROBABILITIES, quantiles, strict=True)
        }
    summary |= dict(zip(COUNT_COLUMNS, [status_counts.sum(axis=0), *status_counts], strict=True))
    summary["no_detections"] = accumulator.counts["no_detections"]  # excluded or not
    return SettingSummary(
        summary,
        build_mean_columns(names, "paired")
        | dict(zip(PAIR_COUNT_COLUMNS, accumulator.counts["pairs"], strict=True)),
        build_mean_columns(names, "overall") | {"failed": accumulator.counts["overall_failures"]},
        build_mean_columns(list(SCORES), "bayes"),
        _summarise_coefficients(accumulator) if config.intervals else {},
    )


def _summarise_coefficients(accumulator: OccupancyAccumulator) -> dict[str, Array]:
    """Compute bias, empirical SE and coverage, with a row for each arm and coefficient."""
    bias, coverage = accumulator.moments["bias"], accumulator.moments["coverage"]
    arm_count, has_intervals = len(bias.mean), accumulator.counts["intervals"] > 0
    terms = [
        f"x{index}" if index else "Intercept"
        for term_count in accumulator.term_counts
        for index in range(term_count)
    ]
    columns = {
        "arm": np.arange(arm_count).repeat(len(terms)),
        "part": np.tile(np.repeat(SUBMODELS, accumulator.term_counts), arm_count),
        "term": np.tile(terms, arm_count),
        "true_value": np.tile(accumulator.true_coefficients, arm_count),
        "bias": bias.mean,
        "bias_mcse": bias.mcse,
        **dict(
            zip(
                ("empirical_se", "empirical_se_mcse"),
                accumulator.coefficient_sd.compute_sds(),
                strict=True,
            )
        ),
        "coverage": np.where(has_intervals, coverage.mean, np.nan),
        "coverage_mcse": np.where(has_intervals, coverage.mcse, np.nan),
        "failed": accumulator.counts["statuses"][Status.FAILED].repeat(len(terms)),
        "no_detections": accumulator.counts["no_detections"].repeat(len(terms)),
    }
    return {name: values.ravel() for name, values in columns.items()}
