"""Compare a run with the papers' printed values and claims. `RULE` defines every verdict."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ecostudy.report.presentation import AS_WRITTEN, PAPER_ALONE, Check, Verdict

REPRODUCED, NOT_REPRODUCED, NOT_TESTABLE, NOT_RUN = (
    "reproduced",
    "not reproduced",
    "not testable",
    "not run",
)
TOO_WEAK = "too weak a test to tell the cells apart"


class Interpretation(NamedTuple):
    """An alternative to the "as written" reading of a paper."""

    description: str
    is_post_hoc: bool  # chosen among alternatives because it matches the printed results

    def format_verdict(self, name: str) -> str:
        """Return the verdict for an item that is reproduced only under this reading, `name`."""
        text = f"{REPRODUCED} under the {name} reading"
        return f"{text}, which was picked for its match" if self.is_post_hoc else text


INTERPRETATIONS = {
    "reconstructed": Interpretation(
        "is our guess at what the authors ran: direct maximisation with the penalty set against the"
        " mean log-likelihood, not its sum, and EM stopped after 10 iterations. It was picked"
        " because it gives the pattern of the printed tables",
        is_post_hoc=True,
    ),
    "q − 1": Interpretation(
        "takes a series of length q to give q − 1 regression rows", is_post_hoc=False
    ),
    "q − 2": Interpretation(
        "takes a series of length q to give q − 2 regression rows. It was picked because it matches"
        " the printed Malthusian table best",
        is_post_hoc=True,
    ),
}
CLAIM = "claim"
MCSE_MULTIPLIER = 3
RULE = (
    "A printed number is reproduced if this run's value is within its allowance, which is the gap"
    " that rounding and chance could explain: half a unit of"
    f" the last printed digit, plus {MCSE_MULTIPLIER} Monte Carlo standard errors of the difference"
    " between two runs. It is not testable if the allowance exceeds the number itself, or if the"
    " run was set up to match it. A match is too weak a test if one value could have matched every"
    " cell of the table. A claim is turned into a margin that is positive if it holds, and"
    f" is reproduced if the margin exceeds {MCSE_MULTIPLIER} standard errors. The paper is tried as"
    " written first, then under each other reading."
)


@cache
def load_printed_items() -> dict[tuple[str, str], dict[str, str]]:
    """Load the rows of printed.csv, keyed by (paper, item)."""
    with Path(__file__).with_name("printed.csv").open(encoding="utf-8") as file:
        return {(row["paper"], row["item"]): row for row in csv.DictReader(file)}


def get_printed_value(paper: str, item: str) -> str | None:
    """Return a printed value, or None. It is a string, because its digits give its precision."""
    return load_printed_items().get((paper, item), {}).get("printed")


def evaluate_check(printed_text: str, check: Check) -> tuple[str, float]:
    """Apply `RULE` to `check`, and return the verdict and the tolerance.

    `printed_text` is the printed number, or `CLAIM` if `check.value` is a claim's margin.
    """
    if printed_text == CLAIM:
        tolerance = MCSE_MULTIPLIER * check.mcse
        is_reproduced, is_uninformative = check.value > tolerance, False
    else:
        rounding_error = 0.5 * 10.0 ** -len(printed_text.partition(".")[2])
        tolerance = rounding_error + MCSE_MULTIPLIER * math.hypot(check.mcse, check.printed_mcse)
        is_reproduced = abs(check.value - float(printed_text)) <= tolerance * (1 + 1e-9)
        if is_reproduced and 2 * tolerance >= check.table_range and not check.is_calibrated:
            return TOO_WEAK, tolerance
        is_uninformative = is_reproduced and tolerance > abs(float(printed_text))
    if is_uninformative or check.is_calibrated or math.isnan(check.value + tolerance):
        return NOT_TESTABLE, tolerance
    return (REPRODUCED if is_reproduced else NOT_REPRODUCED), tolerance


def index_checks(checks: Iterable[Check]) -> dict[tuple[str, str], dict[str, Check]]:
    """Index `checks` by (paper, item) and then by reading, keeping the first of any duplicates."""
    by_item: dict[tuple[str, str], dict[str, Check]] = defaultdict(dict)
    for check in checks:
        by_item[check.paper, check.item].setdefault(check.reading, check)
    return by_item


def build_scorecard(checks: Iterable[Check]) -> list[Verdict]:
    """Return a verdict for each printed item, or an empty list if there are no `checks`."""
    by_item = index_checks(checks)
    if not by_item:
        return []
    return [
        _build_verdict(item, by_item.get(key, {})) for key, item in load_printed_items().items()
    ]


def _build_verdict(item: dict[str, str], readings: dict[str, Check]) -> Verdict:
    """Build the scorecard row for `item`, a row of printed.csv, from its check under each reading.

    The "as written" reading decides the verdict, unless only another reading reproduces the item.
    """
    printed_text, deciding_check = item["printed"], readings.get(AS_WRITTEN)
    row = Verdict(
        item["paper"], item["item"], printed_text, verdict=NOT_RUN, unpublished=item["unpublished"]
    )
    if paper_only_check := readings.get(PAPER_ALONE):
        row.verdict, row.allowance = evaluate_check(printed_text, paper_only_check)
        row.reading, row.note = PAPER_ALONE, paper_only_check.note
        return row
    if deciding_check:
        row.verdict = evaluate_check(printed_text, deciding_check)[0]
        row.as_written, row.as_written_mcse = deciding_check.value, deciding_check.mcse
    other_checks = [check for check in readings.values() if check is not deciding_check]
    if other_checks:
        other = max(
            other_checks, key=lambda check: evaluate_check(printed_text, check)[0] == REPRODUCED
        )
        row.other_reading, row.other_value, row.other_mcse = other.reading, other.value, other.mcse
        if row.verdict != REPRODUCED and evaluate_check(printed_text, other)[0] == REPRODUCED:
            deciding_check = other
            row.verdict = INTERPRETATIONS[other.reading].format_verdict(other.reading)
    if deciding_check:
        row.reproduced, row.mcse = deciding_check.value, deciding_check.mcse
        row.reading, row.note = deciding_check.reading, deciding_check.note
        row.allowance = evaluate_check(printed_text, deciding_check)[1]
    for check in other_checks:
        if row.verdict == NOT_REPRODUCED and evaluate_check(printed_text, check)[0] == TOO_WEAK:
            weak_match_note = f"the {check.reading} reading matches, but in {TOO_WEAK}"
            row.note = "; ".join(filter(None, [row.note, weak_match_note]))
    return row
