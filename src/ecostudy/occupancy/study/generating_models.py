"""Build the generating model of a setting, and simulate training and test sets from it."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ecostudy.engine.plugins.calls import CallContext, Function, Plugin, PluginResultError
from ecostudy.engine.plugins.loading import load_code
from ecostudy.numerics.random_streams import Task, create_rng
from ecostudy.occupancy.model.nonlinear_generators import NONLINEAR_GENERATORS
from ecostudy.occupancy.model.predictors import Predictor, PredictorModel
from ecostudy.occupancy.model.protocols import LinearModel, Model
from ecostudy.occupancy.model.simulate import (
    SimulatedSurvey,
    draw_coefficients,
    draw_design,
    draw_survey_from_model,
    solve_intercept,
    solve_logit_shift,
)
from ecostudy.occupancy.study.config.factors import OccupancySetting, Truths
from ecostudy.occupancy.study.measures.classification import (
    compute_detection_accuracy,
    compute_occupancy_accuracy,
)
from ecostudy.occupancy.study.measures.measure import EvaluationContext
from ecostudy.occupancy.study.plugins import create_predictor
from ecostudy.typing import Array

TRAINING, TEST, FOLDS, RESAMPLES = range(4)  # identifiers of a replicate's random streams
_RATE_SAMPLE_VISITS = 200_000  # sample size for estimating a function's mean probabilities


class GeneratingModel(NamedTuple):
    """The data-generating model of a setting, called a truth in the config."""

    model: Model
    term_counts: tuple[int, int]  # columns of the site and visit designs
    # Creates a plug-in's predictor for one replicate, since a plug-in may draw random numbers.
    create_predictor: Callable[[CallContext], Predictor] | None = None

    def get_model(self, contexts: Sequence[CallContext]) -> Model:
        """Return the model that generates the replicates of `contexts`."""
        if self.create_predictor is None:
            return self.model
        functions = np.array([[self.create_predictor(context)] for context in contexts])
        return PredictorModel(functions, self.model.coefficients)

    @property
    def coefficients(self) -> Array:
        """The occupancy coefficients α, then the detection coefficients β; NaN for a function."""
        return self.model.coefficients[0, 0]


def build_generating_model(setting: OccupancySetting, truths: Truths) -> GeneratingModel:
    """Build the generating model that `setting.truth` identifies, shifted to the setting's rates.

    Settings with the same truth number use common random numbers for their coefficients, which
    reduces the variance of comparisons between them.
    """
    if isinstance(setting.truth, int):
        draw_arguments = setting.covariates, setting.relevant_count, setting.distribution
        submodels = [
            draw_coefficients(create_rng(setting.truth, part), *draw_arguments) for part in range(2)
        ]
    elif setting.truth not in truths:
        return _create_nonlinear_truth(setting)
    elif isinstance(definition := truths[setting.truth], str):
        return _create_plugin_truth(load_code(definition), definition, setting)
    else:
        submodels = [np.array(definition.occupancy), np.array(definition.detection)]
    for part, rate in zip(submodels, (setting.occupancy_rate, setting.detection_rate), strict=True):
        if rate is not None:
            part[0] = solve_intercept(rate, part[1:], setting.correlation)
    return GeneratingModel(
        LinearModel(np.concatenate(submodels)[None, None]), (len(submodels[0]), len(submodels[1]))
    )


@lru_cache(maxsize=8)
def _create_nonlinear_truth(setting: OccupancySetting) -> GeneratingModel:
    """Build a built-in nonlinear generating model, such as `steps` or `smooth`."""
    predictor = NONLINEAR_GENERATORS[str(setting.truth)].predictor
    return _wrap_predictor(_shift_logits(predictor, _compute_shifts(predictor, setting)), setting)


@lru_cache(maxsize=8)
def _create_plugin_truth(
    function: Function, reference: str, setting: OccupancySetting
) -> GeneratingModel:
    """Build a generating model from a user's `function` of the two design matrices."""
    plugin, context = Plugin("truth", reference, 2, function), CallContext(setting=setting)
    shifts = _compute_shifts(create_predictor(plugin, context), setting)
    if context.failure:
        raise PluginResultError(f"{context.failure} while its mean rates were computed{context}")

    def create_shifted(replicate_context: CallContext) -> Predictor:
        return _shift_logits(create_predictor(plugin, replicate_context), shifts)

    generating_model = _wrap_predictor(create_shifted(context), setting)
    return generating_model._replace(create_predictor=create_shifted)


def _compute_shifts(predictor: Predictor, setting: OccupancySetting) -> list[float]:
    """Compute the logit offsets that give the setting's `occupancy_rate` and `detection_rate`.

    Mean probabilities are estimated on a fixed sample of `_RATE_SAMPLE_VISITS` visits.
    """
    rates = setting.occupancy_rate, setting.detection_rate
    if not any(rates):
        return [0.0, 0.0]
    rng, site_count = create_rng(0), _RATE_SAMPLE_VISITS // setting.visits
    shapes = (site_count,), (site_count, setting.visits)
    sample = predictor(
        *(draw_design(rng, shape, setting.covariates, setting.correlation) for shape in shapes)
    )
    pairs = zip(rates, sample, strict=True)
    return [solve_logit_shift(rate, logits) if rate else 0.0 for rate, logits in pairs]


def _shift_logits(predictor: Predictor, shifts: list[float]) -> Predictor:
    """Return `predictor` with `shifts` added to its occupancy and detection logits."""

    def compute_logits(site_design: Array, visit_design: Array) -> tuple[Array, Array]:
        occupancy, detection = predictor(site_design, visit_design)
        return occupancy + shifts[0], detection + shifts[1]

    return compute_logits


def _wrap_predictor(predictor: Predictor, setting: OccupancySetting) -> GeneratingModel:
    """Wrap `predictor` as a generating model with NaN coefficients."""
    term_count = 1 + setting.covariates
    model = PredictorModel(np.array([[predictor]]), np.full((1, 1, 2 * term_count), np.nan))
    return GeneratingModel(model, (term_count, term_count))


def draw_surveys(
    task: Task,
    generating_model: GeneratingModel,
    replicates: Iterable[int],
    purpose: int = TRAINING,
    contexts: Sequence[CallContext] = (),
) -> SimulatedSurvey:
    """Simulate one survey for each of `replicates`, stacked on the first axis of every field.

    `purpose` is `TRAINING` or `TEST`, and selects the random stream and the number of sites. A
    plug-in truth requires one of `contexts` for each replicate.
    """
    setting = task.setting
    shape = setting.sites if purpose == TRAINING else setting.test_sites, setting.visits
    surveys = [
        draw_survey_from_model(
            task.stream(replicate, purpose),
            generating_model.get_model(contexts[index : index + 1]),
            generating_model.term_counts,
            shape,
            setting.correlation,
            setting.missing,
        )
        for index, replicate in enumerate(replicates)
    ]
    return SimulatedSurvey(*map(np.stack, zip(*surveys, strict=True)))


def find_paper_truth(
    occupancy_bayes_rate: float = 0.92,
    detection_bayes_rate: float = 0.926,
    tolerance: float = 0.005,
) -> int:
    """Find the first truth number whose expected Bayes rates are within `tolerance` of those given.

    The default rates are those printed in the paper.
    """
    for truth_number in itertools.count(1):
        # A small test set rules out most truths; the large one has a standard error of 0.0003.
        for site_count, margin in ((10_000, 0.015), (1_000_000, 0.0)):
            setting = OccupancySetting(truth=truth_number, test_sites=site_count)
            generating_model = build_generating_model(setting, {})
            test = draw_surveys(Task(setting, range(0), seed=0), generating_model, [0], TEST)
            evaluation = EvaluationContext(generating_model.model, test, test)
            deviations = (
                compute_occupancy_accuracy(evaluation) - occupancy_bayes_rate,
                compute_detection_accuracy(evaluation) - detection_bayes_rate,
            )
            if np.abs(deviations).max() > tolerance + margin:
                break
        else:
            break
    return truth_number
