"""The occupancy study's methods, in words and equations."""

from ecostudy.occupancy.model.estimators import SELF_TUNING
from ecostudy.occupancy.model.flexible.estimators import FLEXIBLE_ESTIMATORS
from ecostudy.occupancy.model.nonlinear_generators import NONLINEAR_GENERATORS
from ecostudy.occupancy.study.config.factors import TruthCoefficients
from ecostudy.occupancy.study.config.methods import Method
from ecostudy.occupancy.study.config.settings import DRAWN_TRUTH_FACTORS, OccupancyConfig
from ecostudy.occupancy.study.report.summary_view import SummaryView
from ecostudy.occupancy.study.summary.pooling import FACTORS
from ecostudy.report.factors import describe_grid
from ecostudy.report.formatting import format_count, format_level, format_list


def _describe_method(method: Method) -> str:
    """Describe the estimator, penalty and tuning of `method` in one sentence."""
    if method.is_self_tuning:
        return f"{method.name}: {SELF_TUNING[method.estimator].description}."
    estimator_label = {"direct": "direct maximisation", "em": "EM"}.get(
        method.estimator, method.estimator
    )
    penalty = {0.0: "ridge", 1.0: "lasso"}.get(
        method.l1_ratio, f"elastic net ({method.l1_ratio:g} lasso)"
    )
    clauses = [
        estimator_label,
        f"{penalty} against the {method.penalty_scale} of the log-likelihood",
    ]
    if method.max_iterations:
        clauses.append(
            f"from zeros, stopped after {format_count(method.max_iterations, 'iteration')}"
        )
    if method.lambdas:
        clauses.append(f"λ {format_list(method.lambdas)}")
    if method.folds == "sites":
        clauses.append("λ chosen by leaving out one site at a time")
    elif method.folds:
        clauses.append(f"λ chosen by {method.folds}-fold cross-validation")
    return f"{method.name}: {', '.join(clauses)}."


def _describe_truths(results: SummaryView) -> str:
    """Describe the covariates and each generating model of the study."""
    sentences = ["Covariates are standard normal."]
    if results.drawn_truth_count:
        sentences.append(
            "A numbered truth is logistic in them, with random coefficients;"
            " its number says which draw they are."
        )
    for name, truth in results.config.truths.items():
        if isinstance(truth, TruthCoefficients):
            occupancy, detection = (
                format_list(truth.occupancy, 20),
                format_list(truth.detection, 20),
            )
            truth = f"logistic, with coefficients {occupancy} for occupancy"
            truth += f" and {detection} for detection"
        sentences.append(f"The truth {name} is {truth}.")
    for name in results.means["truth"].unique():
        if name in NONLINEAR_GENERATORS and name not in results.config.truths:
            terms = NONLINEAR_GENERATORS[name].description
            sentences.append(f"In each part, the truth {name} has {terms}.")
    return " ".join(sentences)


def describe_methods(results: SummaryView) -> dict[str, str]:
    """Return the report's methods section, as heading → text."""
    config, summary = results.config, results.summaries["summary"]
    settings = format_count(len(summary) // len(config.arms), "setting")
    unused_factors = () if results.drawn_truth_count else DRAWN_TRUTH_FACTORS
    factors = [name for name in FACTORS if name not in unused_factors]
    measures = (config.active_measures.get(quantity.column) for quantity in results.quantities)
    definitions = [
        f"The {measure.label} is {measure.description}."
        for measure in measures
        if measure and measure.description
    ]
    grid = (
        f" λ occupancy {format_list(config.lambda_occupancy)} is crossed with λ detection"
        f" {format_list(config.lambda_detection)}."
    )
    has_grid_method = not all(method.lambdas or method.is_self_tuning for method in config.methods)
    intercepts = "Intercepts are not penalised."
    if _has_flexible(config):
        intercepts = "Only ridge, splines and trees penalise their intercepts, and slightly."
    return {
        "Aims": (
            "To compare ways of estimating an occupancy model, and the effect of their penalties."
        ),
        "Data-generating mechanisms": (
            f"{_describe_truths(results)}"
            f" {format_count(config.replicates, 'training set')}, each with a test set of its own"
            f" and shared by all methods, for each of {settings}:"
            f" {describe_grid(summary, factors)}."
        ),
        "Estimands": (
            "The coefficients, intercepts included; mean occupancy over the surveyed sites; and the"
            " test sets' probabilities, occupancy and detections."
        ),
        "Methods": (
            " ".join(map(_describe_method, config.methods))
            + (grid if has_grid_method else "")
            + f" {intercepts} A logistic fit stops if a coefficient reaches"
            f" {format_level(config.bound)}, and is kept and counted."
        ),
        "Performance measures": (
            " ".join(definitions)
            + " Monte Carlo error is over "
            + (
                "truths."
                if results.drawn_truth_count > 1
                else "training and test sets, for each truth."
            )
        ),
    }


def _has_flexible(config: OccupancyConfig) -> bool:
    return any(method.estimator in FLEXIBLE_ESTIMATORS for method in config.methods)


def build_equations(config: OccupancyConfig) -> dict[str, str]:
    """Return label → equation for the model, and for the penalties and estimators in `config`."""
    methods = config.methods
    equations = {
        "Occupancy": (
            "Site i is occupied (Z[i] = 1) with probability o[i], where logit o[i] = α·X[i]."
        ),
        "Detection": (
            "Visit t finds the species (Y[i,t] = 1) with probability Z[i] d[i,t], where"
            " logit d[i,t] = β·W[i,t]. X and W hold the covariates, and a 1 for the intercept."
        ),
        "Log-likelihood": (
            "L = Σ over sites of ln(o[i] P[i] + (1 − o[i]) U[i]). P[i] is the product over visits"
            " of d[i,t] for a detection and 1 − d[i,t] for a miss. U[i] is 1 if the site has no"
            " detection, and else 0."
        ),
        "Ridge penalty": "r = ½ λo Σ α[j]² + ½ λd Σ β[k]², without the intercepts.",
    }
    if any(method.l1_ratio for method in methods):
        equations["Lasso, elastic net"] = (
            "With a lasso proportion s, each ½ α[j]² becomes s |α[j]| + ½ (1 − s) α[j]², and so"
            " for β."
        )
    if any(method.estimator == "direct" for method in methods):
        equations["Direct maximisation"] = "Maximise L − r."
    if any(method.estimator == "em" for method in methods):
        equations["EM"] = (
            "E step: z[i] = o[i] P[i] / (o[i] P[i] + (1 − o[i]) U[i]). M step: maximise Q − r,"
            " where Q = Σ over sites of z[i] ln(o[i] P[i]) + (1 − z[i]) ln(1 − o[i]). Repeat both."
        )
    if any(method.penalty_scale == "mean" for method in methods):
        equations["Penalty on the mean"] = (
            "L / M takes the place of L, for M sites. That is the same as multiplying λ by M."
        )
    if _has_flexible(config):
        equations["Splines and trees"] = (
            "A fitted function of the covariates takes the place of α·X, and another that of β·W."
        )
    return equations
