"""Compare a run's summaries with Corani and Gatto's recognition rates and claims."""

import math
from collections.abc import Iterator
from statistics import NormalDist, mean

import pandas as pd

from ecostudy.papers.scorecard import get_printed_value
from ecostudy.report.frames import pool_rows
from ecostudy.report.presentation import PAPER_ALONE, Check

CRITERIA = ("FPE", "SIC", "SRM")
REPLICATE_COUNT = 500
_MODELS = {"M", "R", "RI", "RII"}


def format_recognition_item(model: str, criterion: str, length: int | None = None) -> str:
    """Return the scorecard item for a recognition rate, overall or at one series `length`."""
    return f"Recognition of {model} by {criterion}" + (f", q = {length}" if length else "")


def build_checks(
    summaries: dict[str, pd.DataFrame], reading: str, replicate_count: int
) -> list[Check]:
    """Build the checks of the printed rates and claims for a run under `reading`."""
    claims = (check._replace(reading=reading) for check in _build_claim_checks(summaries))
    return [
        *_build_rate_checks(summaries, reading, replicate_count),
        *_build_consistency_checks(),
        *claims,
    ]


def _build_rate_checks(
    summaries: dict[str, pd.DataFrame], reading: str, replicate_count: int
) -> Iterator[Check]:
    """Yield a check for each recognition rate in percent, overall and by series length."""
    scale = math.sqrt(replicate_count / REPLICATE_COUNT)
    for frame in (summaries["overall"], summaries["recognition"]):
        for row in frame.to_dict("records"):
            length, mcse = row.get("series_length"), 100 * row["mcse"]
            item = format_recognition_item(row["model"], row["criterion"], length)
            table = f"recognition_by_length/{row['model']}" if length else "recognition"
            check = Check(
                "ricker", item, 100 * row["rate"], mcse, reading, mcse * scale, evidence=table
            )
            if row["criterion"] == "SRM" and row["model"] in ("RI", "RII"):
                note = "the grid of effect sizes was chosen to match this rate"
                check = check._replace(is_calibrated=True, note=note)
            yield check


def _build_consistency_checks() -> Iterator[Check]:
    """Check that the printed rates by series length average to the printed overall rate."""
    for criterion in CRITERIA[:2]:
        items = [format_recognition_item("R", criterion, length) for length in (10, 20, 50, 100)]
        average = mean(float(get_printed_value("ricker", item) or "nan") for item in items)
        yield Check(
            "ricker",
            f"The printed rates by q average to the printed rate for R by {criterion}",
            average,
            reading=PAPER_ALONE,
            printed_mcse=math.sqrt(1 / 48),  # of a mean of four values rounded to integers
            note=f"the slides' own four rates average {average:g}; this run plays no part",
        )


def _select_competitors(differences: pd.DataFrame) -> pd.DataFrame:
    """Select the paired differences from SRM of its competitors, FPE and SIC."""
    return differences.query("criterion in ('FPE', 'SIC')")


def select_best_competitors(differences: pd.DataFrame) -> pd.DataFrame:
    """Select, for each setting, the row of FPE or SIC, whichever has the higher recognition rate.

    `differences` holds each criterion's paired differences from SRM.
    """
    competitors = _select_competitors(differences)
    factors = list(competitors.columns[: competitors.columns.get_loc("criterion")])
    return competitors.sort_values("recognised").drop_duplicates(factors, keep="last").sort_index()


def _compute_min_margin(
    rows: pd.DataFrame, by: list[str], measure: str, scale: float
) -> tuple[float, float]:
    """Return the minimum of `scale` × (criterion − baseline) over groups, and its standard error.

    The groups are the combinations of `by` and the criterion.
    """
    pooled = pool_rows(rows, [*by, "criterion"], [measure])
    row = pooled.loc[(scale * pooled[measure]).idxmin()]
    return scale * row[measure], abs(scale) * row[f"{measure}_mcse"]


def _build_claim_check(item: str, margin: float, mcse: float, note: str, evidence: str) -> Check:
    return Check("ricker", item, margin, mcse, note=note, evidence=evidence)


def _build_claim_checks(summaries: dict[str, pd.DataFrame]) -> Iterator[Check]:
    """Yield a check for each claim, with a margin that is positive if the claim holds."""
    competitors = _select_competitors(summaries["differences"])
    note = "percentage points by which SRM leads its nearest rival"
    for model, rows in competitors.groupby("model"):
        margin = _compute_min_margin(rows, [], "recognised", -100)
        yield _build_claim_check(f"SRM recognises {model} most often", *margin, note, "recognition")
        yield _build_claim_check(
            f"SRM has the lowest risk on {model}",
            *_compute_min_margin(rows, [], "risk", 1),
            "the nearest rival's mean risk minus SRM's",
            "risk",
        )
    sic_query = "model == 'R' and series_length == 100 and criterion == 'SIC'"
    sic_differences = pd.concat(
        [competitors.query(sic_query), summaries["sic_against_fpe"].query(sic_query)]
    )
    if len(sic_differences):
        yield _build_claim_check(
            "At q = 100 SIC recognises R less often than both FPE and SRM",
            *_compute_min_margin(sic_differences, ["baseline"], "recognised", -100),
            (
                "points by which SIC trails the weaker of the two. The slides print 54 against 78"
                " and 99, though SIC's penalty there lies between theirs"
            ),
            "recognition_by_length/R",
        )
    yield _build_claim_check(
        "SRM's lead grows in forecasts of several steps",
        math.nan,
        math.nan,
        "the slides' design has one step; config/studies/horizon.yaml tests it",
        "",
    )
    if set(competitors["model"]) != _MODELS:
        return
    short_series = competitors[competitors["series_length"] <= 20]
    margin = _compute_min_margin(short_series, ["model", "series_length"], "recognised", -100)
    yield _build_claim_check(
        "SRM leads on short series for every model",
        *margin,
        f"{note}, at worst, for q ≤ 20",
        "recognition_by_length",
    )

    best_competitors = select_best_competitors(competitors)
    z = (-best_competitors["recognised"] / best_competitors["recognised_mcse"]).fillna(0)
    lead_probability = z.map(NormalDist().cdf)
    yield _build_claim_check(
        "SRM leads in practically all settings",
        100 * ((best_competitors["recognised"] < 0).mean() - 0.9),
        100 * math.sqrt((lead_probability * (1 - lead_probability)).sum()) / len(best_competitors),
        "points by which the share of settings that SRM leads exceeds 90%",
        "settings_led",
    )
    # M is the smallest candidate, so no selected model is too small for it.
    cells = summaries["summary"].query("model != 'M'")
    excess, error_rate = (
        cells["too_large"] - cells["too_small"],
        cells["too_large"] + cells["too_small"],
    )
    mcse = ((error_rate - excess**2) / (cells["series"] - cells["failed"] - 1)) ** 0.5
    by_model = pool_rows(
        cells.assign(excess=excess, excess_mcse=mcse), ["model", "criterion"], ["excess"]
    )
    by_criterion = pool_rows(by_model, ["criterion"], ["excess"])
    for row in by_criterion[by_criterion["criterion"].isin(CRITERIA)].itertuples():
        direction, scale = ("small", -100) if row.criterion == "SRM" else ("large", 100)
        yield _build_claim_check(
            f"{row.criterion} errs toward {direction} models",
            scale * row.excess,
            100 * row.excess_mcse,
            f"points by which too {direction} exceeds the other error, over R, RI and RII",
            "confusion",
        )
