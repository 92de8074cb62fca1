"""The options and handler of `ecostudy occupancy`."""

import argparse
import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ecostudy.cli.analysis import (
    add_shared_options,
    pop_destination,
    resolve_data_file,
    write_result,
)
from ecostudy.errors import InputError
lazy from ecostudy.engine.plugins.loading import is_reference, load_code
lazy from ecostudy.occupancy.survey.api import SurveyAnalysis, fit_occupancy
lazy from ecostudy.occupancy.survey.comparison.api import SurveyComparison, compare_occupancy
lazy from ecostudy.occupancy.survey.flexible.outputs import FlexibleAnalysis
lazy from ecostudy.occupancy.survey.logistic.replicates import SurveySize
lazy from ecostudy.validation import check_integer

_MAX_FIT_TEST_VISITS = 20_000  # above this the goodness-of-fit test is too slow to run by default
_MAX_DESIGNS = 40
_DEFAULT_CHECK_SIMULATIONS = 1000
# Python parameter → command-line flag
_PENALTY_FLAGS = {
    "penalty": "--penalty",
    "penalty_occupancy": "--penalty-occupancy",
    "penalty_detection": "--penalty-detection",
    "l1_ratio": "--l1-ratio",
    "standardise": "--no-standardise",
    "folds": "--folds",
}


def _build_float_parser(keyword: str) -> Callable[[str], float | str]:
    """Build an argparse `type` that accepts a float, or `keyword` in any letter case."""

    def parse_value(text: str) -> float | str:
        try:
            return keyword if text.lower() == keyword else float(text)
        except ValueError:
            raise argparse.ArgumentTypeError(
                f"must be a number or {keyword}, not {text!r}"
            ) from None

    return parse_value


_parse_penalty = _build_float_parser("cv")


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of `ecostudy occupancy` to `parser`."""
    parser.add_argument(
        "--observed",
        metavar="NAME",
        help="the detections: a column, the y of y1, y2, a list a,b,c or a range a:c (default: y)",
    )
    parser.add_argument(
        "--site",
        nargs="+",
        metavar="COLUMN",
        help="site IDs, needed where each visit has its own row; 'site year' stacks years, and"
        " site=Station names the column in a joined file too",
    )
    parser.add_argument(
        "--visit",
        metavar="COLUMN",
        help="where each visit has its own row, the number or date that orders the visits",
    )
    parser.add_argument(
        "--season", metavar="COLUMN", help="count each site once in each season of these dates"
    )
    parser.add_argument(
        "--pool",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="pool a site's visits although they differ in this column, such as year or date",
    )
    parser.add_argument(
        "--occupancy",
        action="append",
        metavar="FORMULA",
        help="such as 'elev + I(elev^2) + forest' (default: 1); repeat it to compare models",
    )
    parser.add_argument(
        "--detection",
        action="append",
        metavar="FORMULA",
        help="such as 'date + visit' (default: 1); each is tried with each --occupancy",
    )
    parser.add_argument(
        "--model", help="logistic (default); or splines, trees or auto, which fit nonlinear effects"
    )
    parser.add_argument(
        "--subsets", action="store_true", help="compare every subset of each formula's terms"
    )
    parser.add_argument(
        "--criterion", help="for ranking and weighting the models: AICc (default) or AIC"
    )
    parser.add_argument(
        "--c-hat",
        type=_build_float_parser("estimate"),
        metavar="C",
        help="overdispersion, for QAICc and wider intervals: a number, or estimate (default: 1)",
    )
    parser.add_argument("--method", help="direct (default) or em")
    parser.add_argument(
        "--penalty",
        type=_parse_penalty,
        metavar="λ",
        help="a number, or cv to cross-validate (default: 0)",
    )
    parser.add_argument(
        "--penalty-occupancy",
        type=_parse_penalty,
        metavar="λ",
        help="for the occupancy submodel only",
    )
    parser.add_argument(
        "--penalty-detection",
        type=_parse_penalty,
        metavar="λ",
        help="for the detection submodel only",
    )
    parser.add_argument(
        "--l1-ratio",
        type=float,
        metavar="R",
        help="0 ridge (default), 1 lasso, or elastic net in between",
    )
    parser.add_argument(
        "--no-standardise",
        dest="standardise",
        action="store_false",
        help="penalise the coefficients of the unstandardised covariates",
    )
    parser.add_argument(
        "--folds",
        type=int,
        metavar="K",
        help="cross-validate in K random folds, instead of leaving one site out",
    )
    parser.add_argument("--starts", type=int, metavar="N", help="starting points (default: 10)")
    parser.add_argument(
        "--bootstrap",
        type=int,
        metavar="N",
        help="simulations for the goodness-of-fit test and --statistic (default: 500)",
    )
    parser.add_argument(
        "--statistic", metavar="FILE.py:NAME", help="bootstrap this function of the fit"
    )
    parser.add_argument(
        "--fit-test",
        type=int,
        metavar="N",
        help="run the goodness-of-fit test with N simulations, at any survey size; 0 skips it",
    )
    parser.add_argument(
        "--predict", type=Path, metavar="FILE", help="predict for the rows of this file"
    )
    for name, unit in (("sites", "sites"), ("visits", "visits to each site")):
        parser.add_argument(
            f"--check-{name}",
            type=int,
            nargs="+",
            action="extend",
            metavar="N",
            help=f"power analysis: run --check with N {unit}",
        )
    parser.add_argument(
        "--groups",
        type=int,
        metavar="N",
        help="the number of groups in a MARK file, if it is ambiguous",
    )
    add_shared_options(parser)


def run_occupancy_command(
    file: Path | None,
    check: int | None = None,
    check_sites: Sequence[int] = (),
    check_visits: Sequence[int] = (),
    predict: Path | None = None,
    fit_test: int | None = None,
    statistic: str | None = None,
    **options: Any,
) -> None:
    """Fit or compare occupancy models, run the requested simulations, and write the result.

    `check` and `fit_test` are simulation counts. `options` holds the output options and the
    arguments of `fit_occupancy` or `compare_occupancy`.
    """
    destination = pop_destination(options)
    model = options.pop("model", "logistic")
    if model.lower() != "logistic":
        has_several_formulas = (
            len(options.get("occupancy", ())) > 1 or len(options.get("detection", ())) > 1
        )
        logistic_options = {
            "--subsets": "subsets" in options,
            "--criterion": "criterion" in options,
            "a second formula": has_several_formulas,
            "--statistic": statistic,
            "--check-sites": check_sites,
            "--check-visits": check_visits,
        }
        if conflicts := [name for name, value in logistic_options.items() if value]:
            raise InputError(f"{conflicts[0]} is for the logistic model, not for --model {model}")
        options["model"] = model
    statistic_function = None if statistic is None else _load_statistic(statistic)
    analysis = _fit_models(resolve_data_file(file, options, ["site", "pool"]), **options)
    fit = analysis if isinstance(analysis, SurveyAnalysis | FlexibleAnalysis) else analysis.best
    extras: dict[str, object] = {}
    if predict is not None:
        extras["predictions"] = analysis.predict_submodels(predict)
    # The options that require a logistic fit were rejected above for any other model.
    if isinstance(fit, SurveyAnalysis) and (check_sites or check_visits):
        extras |= _run_power_analysis(fit, check, check_sites, check_visits)
    elif check is not None:
        extras["check"] = fit.check(check)
    if isinstance(fit, SurveyAnalysis) and statistic_function is not None:
        extras["bootstrap"] = fit.parametric_bootstrap(statistic_function)
    if fit_test is None:
        is_small_survey = len(fit.survey.visit_covariates) <= _MAX_FIT_TEST_VISITS
        fit_test = fit.bootstrap_count if is_small_survey else 0
        if not fit_test:
            print(
                "The fit test is slow on a survey this large; --fit-test 500 runs it.",
                file=sys.stderr,
            )
    if check_integer("--fit-test", fit_test, 0):
        extras["fit_test"] = analysis.fit_test(fit_test)
    write_result(analysis, destination, **extras)


def _fit_models(
    file: Path, occupancy: Sequence[str] = ("1",), detection: Sequence[str] = ("1",), **options: Any
) -> SurveyAnalysis | FlexibleAnalysis | SurveyComparison:
    """Fit one model, or compare models if there are several formulas or `subsets` is set."""
    if len(occupancy) * len(detection) > 1 or "subsets" in options:
        for name, option in _PENALTY_FLAGS.items():
            if name in options:
                raise InputError(
                    f"{option} is for one model. Penalisation is an alternative to model selection,"
                    f" so put all terms in one formula, or compare models without {option}"
                )
        return compare_occupancy(file, occupancy=occupancy, detection=detection, **options)

    if "criterion" in options:
        raise InputError(
            "--criterion ranks several models; repeat --occupancy or --detection, or give --subsets"
        )
    penalty = options.pop("penalty", 0.0)
    penalties = options.pop("penalty_occupancy", penalty), options.pop("penalty_detection", penalty)
    return fit_occupancy(
        file, occupancy=occupancy[0], detection=detection[0], penalty=penalties, **options
    )


def _run_power_analysis(
    fit: SurveyAnalysis,
    simulation_count: int | None,
    site_counts: Sequence[int],
    visit_counts: Sequence[int],
) -> dict[str, object]:
    """Run `fit.check` for each design in `site_counts` × `visit_counts`.

    An empty sequence keeps the fitted survey's count. Returns the `extras` of the result: `check`
    for one design, and `plan` for several.
    """
    levels: list[Sequence[int | None]] = [site_counts or (None,), visit_counts or (None,)]
    designs = dict.fromkeys(itertools.product(*levels))
    if len(designs) > _MAX_DESIGNS:
        raise InputError(
            f"--check-sites × --check-visits gives {len(designs)} designs;"
            f" the maximum is {_MAX_DESIGNS}"
        )
    # Validate every design before simulating any.
    sizes = [SurveySize.from_arguments(fit.pipeline, *design) for design in designs]
    if simulation_count is None:
        simulation_count = _DEFAULT_CHECK_SIMULATIONS
    checks = [fit.check(simulation_count, **size._asdict()) for size in sizes]
    return {"check": checks[0]} if len(checks) == 1 else {"plan": checks}


def _load_statistic(reference: str) -> Callable[[SurveyAnalysis], object]:
    """Import the function that `reference`, of the form FILE.py:NAME, names."""
    if not is_reference(reference):
        raise InputError(f"--statistic takes FILE.py:NAME, not {reference!r}")
    return load_code(reference)
