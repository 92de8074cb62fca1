"""The sentences in the summary of a census. Each function returns "" if it does not apply."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ecostudy.interface import format_option
from ecostudy.population.census.data.reader import MAX_DELAY
from ecostudy.population.census.result import Selection
from ecostudy.population.census.selection.candidates import LOCAL
from ecostudy.population.census.selection.fitted_model import DIVERGENCE_FACTOR
from ecostudy.report.formatting import format_count, format_list, format_number

# Above this correlation with the year, past values misrepresent future ones.
_TREND_CORRELATION = 0.8


def describe_census(selection: Selection) -> str:
    """State the number and range of the transitions, any threshold, and the data's alignment."""
    census, threshold = selection.census, selection.candidate_set.threshold
    first_year, last_year = (
        census.years[census.start_indices[0]],
        census.years[census.start_indices[-1] + 1],
    )
    transitions = format_count(selection.transition_count, "transition")
    parts = [
        f"{transitions} between {first_year} and {last_year}.",
        f"The high regime is {threshold.covariate} ≥ {threshold.value:.5g}." if threshold else "",
        describe_alignment(selection),
        describe_levels(census.levels),
        census.harvest.description if census.harvest else "",
    ]
    return " ".join(filter(None, parts))


def describe_alignment(selection: Selection) -> str:
    """State which year's covariates apply to a transition, with the first as an example."""
    census = selection.census
    if not census.covariate_names:
        return ""
    lag = census.lag
    source, start, end = census.get_years(census.start_indices[0] + np.array([-lag, 0, 1]))
    year = f"t {'−' if lag > 0 else '+'} {abs(lag)}" if lag else "t"
    return (
        f"Covariates of year {year} go with the growth from t to t + 1:"
        f" {census.covariate_names[0]} in {source} with {start} → {end}."
    )


def describe_levels(levels: Mapping[str, Sequence[str]]) -> str:
    """State how each categorical covariate is coded."""
    return " ".join(
        f"{name} is 1 for {names[1]!r} and 0 for {names[0]!r}."
        if len(names) > 1
        else f"{name} is always {names[0]!r}, so it has no effect to estimate."
        for name, names in levels.items()
    )


def describe_excluded_years(reasons: dict[float, str]) -> str:
    """List the years that start no transition by reason, with consecutive years as ranges."""
    spans_by_reason = defaultdict(list)
    for (reason, _), run in itertools.groupby(
        enumerate(reasons), lambda item: (reasons[item[1]], round(item[1] - item[0], 6))
    ):
        years = [year for _, year in run]
        spans_by_reason[reason].append("–".join(map(str, dict.fromkeys([years[0], years[-1]]))))
    parts = [f"{', '.join(spans)} ({reason})" for reason, spans in spans_by_reason.items()]
    return f"Years that start no transition: {'; '.join(parts)}." if parts else ""


def describe_density_test(selection: Selection) -> str:
    """Report and interpret the Dennis–Taper test at the 5% level."""
    test = selection.density_test
    if np.isnan(test.p_value):
        return "The Dennis–Taper test is not possible: every transition starts from the same count."
    conclusion = (
        "evidence of density dependence"
        if test.p_value <= 0.05
        else "a random walk could look like this"
    )
    caution = ""
    if selection.chosen_model.is_density_term_nonsignificant and test.p_value > 0.05:
        caution = (
            f" Criteria often choose spurious density terms; {format_option('check')} measures"
            " how often."
        )
    if test.statistic > 0:
        caution += " Here growth rises with N, the opposite of regulation."
    return (
        "Dennis–Taper test of growth = a + b·N against a random walk with drift, without"
        f" covariates: t = {test.statistic:.2f}, p = {test.p_value:.3g} from"
        f" {test.simulations - test.failed:,} simulations; {conclusion}.{caution}"
    )


def describe_unreported_intervals(selection: Selection) -> str:
    """Explain why intervals are NaN when the density terms are not significant."""
    model = selection.chosen_model
    if not model.is_density_term_nonsignificant:
        return ""
    return (
        f"Some intervals are not reported. If '{model.without_density.candidate.name}' were true,"
        f" density terms would seem this useful in {model.density_dependence_p_value:.1%} of"
        " censuses. Their intervals are reliable only below 1%."
    )


def describe_forecast_divergence(selection: Selection) -> str:
    """Explain why the forecast ends before its horizon."""
    year = selection.forecast_result.divergence_year
    if year is None:
        return ""
    return (
        f"The forecast ends before {year}, when paths explode: over 2.5% of them exceed"
        f" {DIVERGENCE_FACTOR:,} times the largest count. These data cannot bound the population"
        " that far ahead."
    )


def describe_extrapolation(selection: Selection) -> str:
    """Name the forecast years and the covariates that are outside the fitted range."""
    covariates, forecast = selection.forecast_result.covariates, selection.forecast_result
    is_outside = covariates.is_outside
    if not is_outside.any():
        return ""
    ranges = [
        f"{name} ({values.min():.6g} to {values.max():.6g})"
        for name, values, mask in zip(
            covariates.names, covariates.fitted_values.T, is_outside.T, strict=True
        )
        if mask.any()
    ]
    years = forecast.years[np.flatnonzero(is_outside.any(axis=1))]
    return (
        f"The forecast is extrapolated in {format_list(years, 5)}, beyond the fitted range of"
        f" {format_list(ranges)}. It assumes that the fitted effect holds there."
    )


def describe_resampled_trends(selection: Selection) -> str:
    """Warn of resampled covariates that are strongly correlated with the year."""
    covariates, parts = selection.forecast_result.covariates, []
    for index in np.flatnonzero(covariates.is_drawn.any(axis=0)):
        transform = selection.census.transforms.get(covariates.names[index])
        if transform and not np.isnan(transform.continued[:, -1]).all():
            continue  # its trend may come from a variable that is not drawn
        with np.errstate(invalid="ignore"):  # a local model may use a constant covariate
            correlation = np.corrcoef(
                selection.census.start_indices, covariates.fitted_values[:, index]
            )
        if abs(correlation[0, 1]) > _TREND_CORRELATION:
            parts.append(f"{covariates.names[index]} (r = {correlation[0, 1]:.2f})")
    if not parts:
        return ""
    return (
        f"The forecast draws {format_list(parts)} from past years despite a strong correlation"
        " with the year, so it assumes that the trend ends and reverses. Add rows with future"
        " values."
    )


def describe_influence(selection: Selection) -> str:
    """Report the most influential year, and its effect on a coefficient and on the selection."""
    influence = selection.influence
    result = influence.most_influential
    if result is None:
        return ""
    text = f"The chosen model depends on {result.year}. Without that year's count, the coefficient"
    if np.isnan(result.estimate_without):
        text += f" of {result.term} cannot be estimated"
    else:
        text += (
            f" of {result.term} goes from {format_number(result.estimate)} to"
            f" {format_number(result.estimate_without)} (standard error"
            f" {format_number(result.standard_error_without, 2)})"
        )
    if result.selected_without == selection.chosen_model.candidate.name:
        text += f", though {selection.criterion} chooses the same model"
    elif result.selected_without:
        text += f", and {selection.criterion} chooses '{result.selected_without}'"
    if others := influence.years[1:]:
        text += f". It also depends on {format_list(others)}"
    return f"{text}. Check the data, and report the fit with and without that year."


def describe_competing_models(selection: Selection) -> str:
    """Name the other models whose limits the forecast spans."""
    names = format_list(f"'{name}'" for name in selection.forecast_result.model_names[1:])
    return f"The limits allow for {names} too, which the data do not rule out." if names else ""


def describe_derived_parameter_notes(selection: Selection) -> str:
    """Join the notes on the growth rate and the carrying capacity, merging equal ones."""
    notes = {
        "Growth rate": selection.growth_rate.note,
        "Carrying capacity": selection.carrying_capacity.note,
    }
    if len(set(notes.values())) == 1:
        notes = {"Growth rate and carrying capacity": selection.growth_rate.note}
    return " ".join(f"{quantity}: {note}." for quantity, note in notes.items() if note)


def describe_undetermined_shape(selection: Selection) -> str:
    shape = selection.chosen_model.shape
    if shape is None or shape.determined:
        return ""
    return f"The data do not determine {shape.parameter}, nor the terms that change with it."


def describe_local_model(selection: Selection) -> str:
    if selection.chosen_model.candidate.nonlinear_family != LOCAL:
        return ""
    return (
        "'local' has no coefficients: each forecast comes from a constant or a line through the"
        " most similar years. Its leave-one-out errors give a noise sd of"
        f" {format_number(selection.chosen_model.noise_sd)}."
    )


def describe_residual_test(selection: Selection) -> str:
    """Report the residual autocorrelations and the Breusch–Godfrey test."""
    test = selection.residual_test
    if selection.chosen_model.candidate.nonlinear_family == LOCAL:
        return "A local model has no residuals to test for autocorrelation."
    if np.isnan(test.p_value):
        return "The residuals are too few or too small to test for autocorrelation."
    return (
        f"Residual autocorrelation is {test.autocorrelation:z.2f} at one year and"
        f" {test.autocorrelation_2:z.2f} at two (Breusch–Godfrey test, p = {test.p_value:.2g})"
        + (
            f". {advice}"
            if (advice := suggest_residual_remedies(selection))
            else ", which is not significant."
        )
    )


def suggest_residual_remedies(selection: Selection) -> str:
    """Suggest changes to the model if the residual test is significant at the 5% level."""
    test, delay = selection.residual_test, selection.census.delay
    if not test.p_value <= 0.05:
        return ""
    remedies = ["a covariate that explains runs of good and bad years"]
    if delay < MAX_DELAY:
        remedies.insert(0, format_option("delay", min(delay + 2, MAX_DELAY)))
    advice = (
        "That is a pattern which the model omits, so its intervals and forecast may be unreliable."
        f" Try {', or '.join(remedies)}."
    )
    if test.autocorrelation < -abs(test.autocorrelation_2):
        advice += (
            " Counting error also makes good and bad years alternate, and it exaggerates density"
            " dependence; no candidate here allows for it."
        )
    return advice


def describe_count_below_threshold(selection: Selection) -> str:
    threshold, last_count = selection.quasi_extinction_threshold, selection.census.counts[-1]
    if threshold is None or last_count >= threshold:
        return ""
    return (
        f"The last count, {last_count:g}, is already below {threshold:g}; only later ones are"
        " judged."
    )
