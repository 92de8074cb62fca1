"""Compare the ibex analysis with the tables and claims in Corani and Gatto's slides."""

from collections.abc import Iterator

import pandas as pd

from ecostudy.papers.scorecard import get_printed_value
from ecostudy.report.formatting import MISSING
from ecostudy.report.presentation import Check

FEATURED_MODEL = 26
LOO_MODEL_GROUPS = ((15, 16, 17, 18), (26, 27, 28))
_ITEM_TEMPLATES = {
    "SRM": "SRM of model {}",
    "parameters": "Degrees of freedom of model {}",
    "LOO": "Leave-one-out error of growth, model {}",
    "count_root_sse_over_q": "Leave-one-out error of abundance, model {}",
}


def get_printed_cell(column: str, model: int | str) -> str:
    """Return the printed value of `column` for `model`, or `MISSING` if there is none."""
    return get_printed_value("ibex", _ITEM_TEMPLATES[column].format(model)) or MISSING


def _get_evidence_name(column: str, model: int) -> str:
    """Return `name/part` of the table with `column` for `model`. The part is its first model."""
    if column in ("SRM", "parameters"):
        return f"srm/{15 if model < 24 else 24}"
    return f"leave_one_out/{LOO_MODEL_GROUPS[model >= 24][0]}"


def build_checks(models: pd.DataFrame, threshold: float) -> Iterator[Check]:
    """Yield a check for each printed ibex value and claim.

    `models` is indexed by the slides' model numbers. `threshold` is the snow depth in cm.
    """
    yield Check("ibex", "Snow threshold, cm", float(threshold), evidence="census")
    for column, item in _ITEM_TEMPLATES.items():
        note = "as √SSE / q, not a root mean square" if column.startswith("count") else ""
        for model, value in models[column].items():
            evidence = _get_evidence_name(column, int(model))
            yield Check("ibex", item.format(model), float(value), note=note, evidence=evidence)
    srm, loo_errors = models["SRM"], models["LOO"]
    improved_count = int((srm.loc[24:32].to_numpy() < srm.loc[15:23].to_numpy()).sum())
    yield Check(
        "ibex",
        "Models that improve with two intercepts, of 9",
        improved_count,
        note="the printed scores give 7",
        evidence="srm",
    )
    one_intercept_errors, two_intercept_errors = (
        loo_errors[list(group)] for group in LOO_MODEL_GROUPS
    )
    margins = {
        "Model 15 leads the one-intercept models": (
            srm.loc[16:23].min() - srm[15],
            _get_evidence_name("SRM", 15),
        ),
        "Leave-one-out ranks models 15 to 18 as SRM does": (
            one_intercept_errors[srm[one_intercept_errors.index].sort_values().index].diff().min(),
            _get_evidence_name("LOO", 15),
        ),
        "Model 26 is the best by SRM": (
            srm.drop(FEATURED_MODEL).min() - srm[FEATURED_MODEL],
            _get_evidence_name("SRM", FEATURED_MODEL),
        ),
        "Leave-one-out favours models 26 to 28 over 15 to 18": (
            one_intercept_errors.min() - two_intercept_errors.max(),
            _get_evidence_name("LOO", 15),
        ),
    }
    for item, (margin, evidence) in margins.items():
        yield Check(
            "ibex", item, float(margin), note="the narrowest gap in the score", evidence=evidence
        )
    range_margin = 0.1 - (two_intercept_errors.max() / two_intercept_errors.min() - 1)
    yield Check(
        "ibex",
        "Models 26 to 28 differ little in leave-one-out error",
        float(range_margin),
        note="0.1 minus their relative range",
        evidence=_get_evidence_name("LOO", FEATURED_MODEL),
    )
