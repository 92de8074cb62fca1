"""Simulated rates and ratios, and the acceptance ranges that they are compared with."""

from typing import NamedTuple

import numpy as np

TOLERANCE_IN_MCSE = 2


class AcceptanceRange(NamedTuple):
    """The limits within which a calibrated rate or ratio must lie."""

    label: str
    lower: float
    upper: float
    is_proportion: bool = True


COVERAGE = AcceptanceRange("covers ≥ 90%", 0.9, np.inf)
NON_COVERAGE = AcceptanceRange("non-coverage ≤ 10%", -np.inf, 0.1)
REJECTION_RATE = AcceptanceRange("rejects ≤ 7.5%", -np.inf, 0.075)
EMPIRICAL_RATIO = AcceptanceRange(
    "estimated / empirical, 0.8 to 1.2", 0.8, 1.2, is_proportion=False
)
MEAN_RATIO = AcceptanceRange("mean 0.8 to 1.2", 0.8, 1.2, is_proportion=False)


class CalibrationResult(NamedTuple):
    """One simulated rate or ratio, with its Monte Carlo standard error.

    `unreported_rate` is the proportion of data sets for which the analysis reported NaN.
    """

    quantity: str
    design: str
    acceptance_range: AcceptanceRange
    value: float
    mcse: float
    unreported_rate: float = 0.0

    @property
    def is_acceptable(self):
        """Whether `value` is within `TOLERANCE_IN_MCSE` errors of the range, or never reported."""
        if self.unreported_rate == 1:
            return True
        lower, upper = (
            self.value - TOLERANCE_IN_MCSE * self.mcse,
            self.value + TOLERANCE_IN_MCSE * self.mcse,
        )
        return bool(upper >= self.acceptance_range.lower and lower <= self.acceptance_range.upper)

    def format_cells(self):
        """Return the cells of this row of the table."""
        if self.unreported_rate == 1:
            value_text = "–"
        elif self.acceptance_range.is_proportion:
            value_text = f"{100 * self.value:.1f}% ({100 * self.mcse:.1f})"
        else:
            value_text = f"{self.value:.2f} ({self.mcse:.2f})"
        unreported_text = f"{self.unreported_rate:.0%}" if self.unreported_rate else ""
        verdict = "holds" if self.is_acceptable else "FALLS SHORT"
        return [
            self.quantity,
            self.design,
            self.acceptance_range.label,
            value_text,
            unreported_text,
            verdict,
        ]


def summarise_mean(quantity, design, acceptance_range, values):
    """Return the mean of `values` with its Monte Carlo standard error.

    `values` has a row for each data set, with NaN where the analysis reported no value. Of several
    columns, the one with the smallest margin to `acceptance_range` is returned.
    """
    results = []
    for column in np.reshape(values, (len(values), -1)).astype(float).T:
        reported = column[~np.isnan(column)]
        if len(reported) < 2:
            results.append(
                CalibrationResult(quantity, design, acceptance_range, np.nan, np.nan, 1.0)
            )
            continue
        mcse = reported.std(ddof=1) / np.sqrt(len(reported))
        unreported_rate = 1 - len(reported) / len(column)
        results.append(
            CalibrationResult(
                quantity, design, acceptance_range, reported.mean(), mcse, unreported_rate
            )
        )
    return _select_worst(results)


def summarise_se_ratio(quantity, design, estimates, errors):
    """Return the ratio of the estimated to the empirical standard error, with a jackknife MCSE.

    The estimated SE is the root mean square of `errors`, and the empirical SE is the standard
    deviation of `estimates`. Both have a row for each independent run and a column for each
    comparable quantity; the columns' ratios are averaged.
    """
    estimates, errors = (
        np.reshape(values, (len(values), -1)).astype(float) for values in (estimates, errors)
    )
    estimates = np.where(np.isnan(errors), np.nan, estimates)
    # Exclude near-constant columns, such as a rate that is nearly always 0: their SD is about 0.
    is_variable = (np.abs(estimates - np.nanmedian(estimates, axis=0)) > 1e-7).mean(axis=0) > 0.25
    estimates, errors = estimates[:, is_variable], errors[:, is_variable]

    def compute_ratio(rows):
        estimated_variance = np.nanmean(errors[rows] ** 2, axis=0)
        return np.sqrt(estimated_variance / np.nanvar(estimates[rows], axis=0, ddof=1)).mean()

    run_indices = np.arange(len(errors))
    jackknife_ratios = [
        compute_ratio(np.delete(run_indices, run_index)) for run_index in run_indices
    ]
    mcse = np.sqrt(len(run_indices) - 1) * np.std(jackknife_ratios)
    return CalibrationResult(
        quantity, design, EMPIRICAL_RATIO, compute_ratio(run_indices), mcse, np.isnan(errors).mean()
    )


def compute_coverage(lower, upper, truth):
    """Return 1 where [`lower`, `upper`] covers `truth`, 0 where not, and NaN where unreported."""
    lower, upper = np.asarray(lower, dtype=float), np.asarray(upper, dtype=float)
    return np.where(np.isnan(lower), np.nan, (lower <= truth) & (truth <= upper))


def compute_rejection(p_value):
    """Return whether a test rejects at the 5% level, or NaN if `p_value` is NaN."""
    return np.nan if np.isnan(p_value) else p_value <= 0.05


def _select_worst(results):
    """Return the result with the smallest margin to its range, taking failures first."""

    def compute_margin(result):
        margin = min(
            result.value - result.acceptance_range.lower,
            result.acceptance_range.upper - result.value,
        )
        return result.is_acceptable, np.nan_to_num(margin, nan=np.inf)

    return min(results, key=compute_margin)
