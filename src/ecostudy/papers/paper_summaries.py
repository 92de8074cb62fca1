"""Each paper's metadata and main claim, and the conclusion that a run draws about it."""

from collections.abc import Callable
from typing import NamedTuple

from ecostudy.papers.scorecard import CLAIM, NOT_REPRODUCED, NOT_RUN, NOT_TESTABLE, REPRODUCED
from ecostudy.report.formatting import format_estimate, format_list
from ecostudy.report.presentation import Verdict

VerdictsByItem = dict[str, Verdict]  # the scorecard rows of one paper


class Conclusion(NamedTuple):
    """A run's overall verdict on one paper."""

    outcome: str  # the badge text
    css_class: str  # of the badge
    sentence: str


class PaperSummary(NamedTuple):
    """A paper's metadata, and the function that draws a conclusion from its verdicts."""

    name: str
    title: str
    authors: str
    claim: str
    figure_name: str  # the name of the figure that is shown with the verdict
    draw_conclusion: Callable[[VerdictsByItem], Conclusion]
    group_headings: dict[str, str]  # item prefix → the heading for those printed numbers


def is_reproduced_under_other_reading(row: Verdict) -> bool:
    """Whether `row` is reproduced only under a reading other than "as written"."""
    return row.verdict != REPRODUCED and row.verdict.startswith(REPRODUCED)


def _conclude_untested(reason: str) -> Conclusion:
    return Conclusion("main claim not tested", "open", f"The main claim was not tested: {reason}.")


def _append_reproduction_counts(
    conclusion: Conclusion, rows: VerdictsByItem, item_prefix: str, noun: str
) -> Conclusion:
    """Complete the sentence of `conclusion` with counts of the unreproduced printed numbers.

    It counts the testable items that start with `item_prefix`, and calls them `noun`.
    """
    tested_rows = [
        row
        for item, row in rows.items()
        if item.startswith(item_prefix)
        and row.printed != CLAIM
        and row.verdict not in (NOT_RUN, NOT_TESTABLE)
    ]
    unreproduced_count = sum(row.verdict == NOT_REPRODUCED for row in tested_rows)
    other_reading_count = sum(map(is_reproduced_under_other_reading, tested_rows))
    clauses = []
    if unreproduced_count:
        quantifier = (
            "all" if unreproduced_count == len(tested_rows) else f"{unreproduced_count} of the"
        )
        clauses.append(f"{quantifier} {len(tested_rows)} testable {noun} fail to reproduce")
    if other_reading_count:
        qualifier = "more" if unreproduced_count else f"of the {noun}"
        clauses.append(f"{other_reading_count} {qualifier} match only under another reading")
    conjunction = ", but" if clauses and conclusion.css_class == "yes" else ";"
    ending = f"{conjunction} {format_list(clauses)}" if clauses else ""
    return conclusion._replace(sentence=f"{conclusion.sentence}{ending}.")


def _conclude_occupancy(rows: VerdictsByItem) -> Conclusion:
    """Conclude whether EM has a lower parameter error than direct maximisation."""
    row = rows["EM has lower parameter error"]
    if row.as_written is None or row.as_written_mcse is None:
        return _conclude_untested("it needs a study that compares the methods direct and em")
    difference = format_estimate(row.as_written, row.as_written_mcse)
    if row.verdict == REPRODUCED:
        outcome, css_class = "main claim holds", "yes"
        sentence = (
            f"The main claim holds: as written, EM's parameter error is lower by {difference}"
        )
    else:
        outcome, css_class = "main claim does not hold", "no"
        finding = (
            "EM and direct maximisation have the same parameter error"
            if row.as_written == 0
            else f"EM is not shown to have the lower parameter error, its lead being {difference}"
        )
        sentence = f"The main claim does not hold: run as the paper describes them, {finding}"
        if is_reproduced_under_other_reading(row):
            sentence += f", and EM wins only under the {row.reading} reading"
    return _append_reproduction_counts(
        Conclusion(outcome, css_class, sentence), rows, "Table 1", "errors in its Table 1"
    )


def _conclude_ricker(rows: VerdictsByItem) -> Conclusion:
    """Conclude whether SRM has the highest recognition rate and lowest risk on each model."""
    items = {
        model: (f"SRM recognises {model} most often", f"SRM has the lowest risk on {model}")
        for model in ("M", "R", "RI", "RII")
    }
    tested_models = [model for model, pair in items.items() if rows[pair[0]].as_written is not None]
    if not tested_models:
        return _conclude_untested("no study ran the slides' design as written")
    recognised_models, lowest_risk_models = (
        [model for model in tested_models if rows[items[model][claim_index]].verdict == REPRODUCED]
        for claim_index in (0, 1)
    )
    if recognised_models == lowest_risk_models == tested_models:
        scope = (
            ""
            if len(tested_models) == len(items)
            else f" for {format_list(tested_models)}, the rest not being run"
        )
        outcome, css_class = f"main claims hold{scope and ' where tested'}", "yes"
        sentence = (
            f"The main claims hold{scope}: SRM picks the true model most often, and forecasts"
            f" best, on {format_list(tested_models)}"
        )
    else:
        predicate, css_class = (
            ("hold in part", "other")
            if recognised_models or lowest_risk_models
            else ("do not hold", "no")
        )
        outcome = f"main claims {predicate}"
        sentence = (
            f"The main claims {predicate}: of {format_list(tested_models)}, SRM picks the true"
            f" model most often on {format_list(recognised_models) or 'none'}, and forecasts"
            f" best on {format_list(lowest_risk_models) or 'none'}"
        )
    return _append_reproduction_counts(
        Conclusion(outcome, css_class, sentence), rows, "Recognition", "printed rates"
    )


def _conclude_ibex(rows: VerdictsByItem) -> Conclusion:
    """Conclude whether model 26 has the best SRM score."""
    if rows["Model 26 is the best by SRM"].verdict == REPRODUCED:
        outcome, css_class = "main claim holds", "yes"
        sentence = (
            "The main claim holds: at the slides' snow threshold, model 26 has the best score"
        )
    else:
        outcome, css_class = "main claim does not hold", "no"
        sentence = "The main claim does not hold: another model scores at least as well as model 26"
    return _append_reproduction_counts(
        Conclusion(outcome, css_class, sentence), rows, "SRM of", "printed scores"
    )


_SLIDES_TITLE = (
    "Structural Risk Minimization as model selection criterion for ecological populations"
)
PAPER_SUMMARIES = {
    "occupancy": PaperSummary(
        name="Occupancy paper",
        title="Parameter Estimation in a Hierarchical Model for Species Occupancy",
        authors="Hutchinson and Dietterich",
        claim=(
            "An occupancy model estimates where a species lives from repeated visits that can miss"
            " it. The paper claims that fitting it by expectation–maximisation (EM) gives"
            " coefficients closer to the truth than maximising the likelihood directly. It tries"
            " both over a grid of λ, the strength of a penalty that shrinks coefficients toward"
            " zero. It also sets their accuracy against the Bayes rate, which is that of the true"
            " model."
        ),
        figure_name="em_against_direct",
        draw_conclusion=_conclude_occupancy,
        group_headings={
            "Table 1": "Table 1, parameter error",
            "Table 2": "Table 2, occupancy accuracy",
            "Table 3": "Table 3, detection accuracy",
            "EM wins": "Counts of the cells that EM wins",
        },
    ),
    "ricker": PaperSummary(
        name="Population model slides",
        title=_SLIDES_TITLE,
        authors="Corani with Gatto",
        claim=(
            "Given q years of a population's growth, structural risk minimisation (SRM) picks the"
            " true model more often than Akaike's final prediction error (FPE) or Schwarz's"
            " information criterion (SIC), and its forecasts have the lowest squared error, or"
            " risk. The true models are Malthusian growth at a constant rate (M), Ricker growth"
            " that slows with density (R), and Ricker growth with one or two climate covariates"
            " (RI, RII)."
        ),
        figure_name="recognition",
        draw_conclusion=_conclude_ricker,
        group_headings={
            "Recognition": "Rates of recognition",
            "The printed rates": "The slides' agreement with themselves",
        },
    ),
    "ibex": PaperSummary(
        name="Alpine ibex case study",
        title=_SLIDES_TITLE,
        authors="Corani with Gatto",
        claim=(
            "For the ibex of Gran Paradiso, SRM prefers a new model, number 26, to the one"
            " published before. In it growth depends on snow depth, and on snow depth times"
            " population size, with all coefficients differing between winters of low and high"
            " snow."
        ),
        figure_name="thresholds",
        draw_conclusion=_conclude_ibex,
        group_headings={"SRM of": "SRM scores", "Leave-one-out": "Leave-one-out errors"},
    ),
}
