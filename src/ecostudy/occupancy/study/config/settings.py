"""The config and stored columns of the occupancy study."""

import itertools
import math
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ecostudy.engine.design.fields import (
    StrictModel,
    check_name,
    reject_duplicates,
    resolve_name_or_reference,
    wrap_in_list,
)
from ecostudy.engine.design.grid import GridBlock
from ecostudy.engine.design.study import ColumnTypes, StudyConfig
from ecostudy.engine.plugins.calls import MESSAGE_COLUMNS
from ecostudy.engine.plugins.loading import is_reference
from ecostudy.errors import format_suggestion
from ecostudy.occupancy.model.estimators import SELF_TUNING
from ecostudy.occupancy.model.nonlinear_generators import NONLINEAR_GENERATORS
from ecostudy.occupancy.model.solvers.bfgs import Status
from ecostudy.occupancy.study.config.cost import estimate_fit_seconds
from ecostudy.occupancy.study.config.factors import (
    PAPER_TRUTH,
    OccupancySetting,
    TruthCoefficients,
    Truths,
)
from ecostudy.occupancy.study.config.methods import PRESETS, Lambdas, Method, MethodOrName
from ecostudy.occupancy.study.measures import MEASURES
from ecostudy.occupancy.study.measures.classification import SCORES
from ecostudy.occupancy.study.measures.measure import EvaluationContext, Measure
from ecostudy.occupancy.study.plugins import load_plugin_measure

PAPER_LAMBDAS = [0.0, 1e-4, 1e-3, 0.01, 0.1]
MAX_ARMS = 10_000
STATUSES = (*(status.label for status in Status), "no detections")
NO_DETECTIONS = STATUSES.index("no detections")
# The generating model's scores on the same test set as the row's fit.
BAYES_COLUMNS = tuple(f"bayes_{name}" for name in SCORES)
DRAWN_TRUTH_FACTORS = ("relevant_share", "distribution")  # the factors that only a drawn truth has
_RESERVED_COLUMNS = {
    *("setting", "replicate", "method", "lambda_occupancy", "lambda_detection", "status"),
    *("iterations", "objective", "gradient_norm", "estimates", "standard_errors", *BAYES_COLUMNS),
    *("fits", "converged", "boundary", "failed", "empirical_se", "baseline", "arm", "draw"),
    *("no_detections", "detection_count", *MESSAGE_COLUMNS),
    *(measure.overall_rmse[0] for measure in MEASURES.values() if measure.overall_rmse),
}


def _validate_measure(entry: str, info: ValidationInfo) -> str:
    """Check that `entry` is a built-in measure, or a valid plug-in with an unreserved name."""
    entry = resolve_name_or_reference(entry, list(MEASURES), info)
    if is_reference(entry):
        name = check_name(entry.rpartition(":")[2])
        if name in {*MEASURES, *_RESERVED_COLUMNS, *OccupancySetting.model_fields}:
            raise ValueError(f"the name {name!r} is reserved for another column")
        load_plugin_measure(entry)
    return entry


class Arm(NamedTuple):
    """A method at one λ pair, which is fitted once to each training set.

    Both λ values are None for a method that selects its own.
    """

    method: str
    lambda_occupancy: float | None
    lambda_detection: float | None


class OccupancyConfig(StudyConfig):
    """Penalised occupancy models fitted to simulated surveys."""

    lambda_occupancy: Lambdas = Field(
        PAPER_LAMBDAS, description="Penalties on the occupancy slopes."
    )
    lambda_detection: Lambdas = Field(
        PAPER_LAMBDAS, description="Penalties on the detection slopes, crossed with those."
    )
    methods: Annotated[
        list[MethodOrName],
        BeforeValidator(wrap_in_list, json_schema_input_type=MethodOrName | list[MethodOrName]),
    ] = Field(
        [Method(name="direct"), Method(name="em", estimator="em")],
        min_length=1,
        max_length=100,
        description=(
            f"Each is a method's mapping, `file.py:name`, or one of {', '.join(PRESETS)}. Default:"
            " direct and em."
        ),
    )
    truths: Truths = Field(
        {},
        max_length=1000,
        description="Name → `occupancy` and `detection` coefficients, intercepts first; or"
        " `file.py:name` of a function.",
    )
    measures: (
        Annotated[
            list[Annotated[str, AfterValidator(_validate_measure)]],
            Field(min_length=1, max_length=100),
            BeforeValidator(wrap_in_list, json_schema_input_type=str | list[str]),
        ]
        | None
    ) = Field(
        None,
        description="Those to compute: [built-in ones](outputs.md#occupancy) and `file.py:name`."
        " Default: all the built-in ones.",
    )
    compare: list[tuple[str, str]] | None = Field(
        None, description="[method, baseline] pairs to difference. Default: each against the first."
    )
    bound: float = Field(
        50,
        ge=5,
        le=1000,
        description="A fit stops as `boundary` when a coefficient gets this large.",
    )
    intervals: bool = Field(
        False, description="Also compute 95% Wald intervals, and write coefficients.csv."
    )

    entries: ClassVar[dict[str, type[StrictModel]]] = {
        "methods": Method,
        "truths": TruthCoefficients,
    }
    not_simulated = StudyConfig.not_simulated | {"compare"}

    @field_validator("methods")
    @classmethod
    def _check_unique_methods(cls, methods: list[Method]) -> list[Method]:
        reject_duplicates(method.name for method in methods)
        return methods

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        """Check the names in `measures`, `truths` and `compare`, and the number of arms."""
        reject_duplicates(entry.rpartition(":")[2] for entry in self.measures or ())
        for name in self.truths:
            if name.isdigit() or name == "drawn":
                raise ValueError(f"truths: the name {name!r} is reserved for drawn truths")
        names = [method.name for method in self.methods]
        for name in itertools.chain(*self.compare or []):
            if name not in names:
                raise ValueError(
                    f"compare: {name!r} is not among the methods; {format_suggestion(name, names)}"
                )
        grid_size = len(self.lambda_occupancy) * len(self.lambda_detection)
        arm_count = sum(len(method.lambdas or ()) or grid_size for method in self.methods)
        if arm_count > MAX_ARMS:
            raise ValueError(f"methods × λ pairs is {arm_count:,}; the maximum is {MAX_ARMS:,}")
        return self

    def get_grid_blocks(self) -> list[GridBlock]:
        """Split each grid block by truth, so that a named truth has only its applicable factors."""
        blocks = []
        for block in super().get_grid_blocks():
            levels = block.get("truth") or list(self.truths) or [PAPER_TRUTH]
            drawn_levels = [level for level in levels if isinstance(level, int)]
            named_blocks = [
                self._build_named_block(block, level) for level in levels if isinstance(level, str)
            ]
            blocks += named_blocks + ([block | {"truth": drawn_levels}] if drawn_levels else [])
            if not drawn_levels:
                has_covariates_factor = any(
                    not isinstance(self.truths.get(name), TruthCoefficients) for name in levels
                )
                unused_factors = (
                    DRAWN_TRUTH_FACTORS
                    if has_covariates_factor
                    else ("covariates", *DRAWN_TRUTH_FACTORS)
                )
                if invalid_factors := [factor for factor in unused_factors if factor in block]:
                    raise ValueError(
                        f"{invalid_factors[0]} does not apply to the truth {', '.join(levels)}"
                    )
        for block in blocks:
            self._check_covariate_count(
                max(block.get("covariates", [OccupancySetting().covariates]))
            )
        return blocks

    def _check_covariate_count(self, covariate_count: int) -> None:
        """Raise ValueError if `covariate_count` exceeds the limit of a self-tuning estimator."""
        for method in self.methods:
            estimator = SELF_TUNING.get(method.estimator)
            if estimator and covariate_count > estimator.max_covariates:
                raise ValueError(
                    f"{method.estimator} takes at most {estimator.max_covariates} covariates in"
                    f" each part, not {covariate_count}"
                )

    def _build_named_block(self, block: GridBlock, name: str) -> GridBlock:
        """Restrict `block` to the truth `name`, and drop the factors of drawn truths."""
        if name not in self.truths:
            if name not in NONLINEAR_GENERATORS:
                hint = format_suggestion(name, [*self.truths, *NONLINEAR_GENERATORS])
                raise ValueError(
                    f"there is no truth {name!r}; {hint} (define yours under `truths`)"
                )
            min_covariates = NONLINEAR_GENERATORS[name].covariate_count
            if min(block.get("covariates", [min_covariates])) < min_covariates:
                raise ValueError(f"the truth {name} needs at least {min_covariates} covariates")
        named_block = {
            factor: levels for factor, levels in block.items() if factor not in DRAWN_TRUTH_FACTORS
        }
        if isinstance(truth := self.truths.get(name), TruthCoefficients):
            named_block["covariates"] = [max(len(truth.occupancy), len(truth.detection)) - 1]
        return named_block | {"truth": [name]}

    @cached_property
    def active_measures(self) -> dict[str, Measure[EvaluationContext]]:
        """The measures to compute, by column name. An estimate implies its bias and coverage."""
        measures = {}
        for entry in self.measures or MEASURES:
            if is_reference(entry):
                measures[entry.rpartition(":")[2]] = load_plugin_measure(entry)
            for name in (entry, f"{entry}_bias", f"{entry}_coverage"):
                if name in MEASURES:
                    measures[name] = MEASURES[name]
        return measures

    @property
    def has_intervals(self) -> bool:
        """Whether `intervals` or an explicitly listed measure requires covariance matrices."""
        is_required = any(
            "intervals" in measure.requirements for measure in self.active_measures.values()
        )
        return self.intervals or (is_required and self.measures is not None)

    def list_lambda_pairs(self, method: Method) -> list[tuple[float, float]]:
        """List the (occupancy, detection) λ pairs of `method`; one NaN pair if self-tuning."""
        if method.is_self_tuning:
            return [(math.nan, math.nan)]
        if method.lambdas:
            return [(value, value) for value in list(method.lambdas)]
        return list(itertools.product(self.lambda_occupancy, self.lambda_detection))

    @cached_property
    def arms(self) -> list[Arm]:
        """All arms, in the order in which each replicate's rows are stored."""
        return [
            Arm(method.name, *pair)
            for method in self.methods
            for pair in ([(None, None)] if method.is_tuned else self.list_lambda_pairs(method))
        ]

    @property
    def comparisons(self) -> list[tuple[str, str]]:
        """The (method, baseline) name pairs for paired differences."""
        if self.compare is not None:
            return list(dict.fromkeys(self.compare))
        names = [method.name for method in self.methods]
        # The two reconstructed methods are compared with each other, not with the first method.
        pair = ("em_reconstructed", "direct_reconstructed")
        separate_pairs = [pair] if set(pair) <= set(names) else []
        names = [name for name in names if not separate_pairs or name not in pair]
        return [(name, names[0]) for name in names[1:]] + separate_pairs

    def estimate_seconds(self, setting: OccupancySetting) -> float:
        """Estimate the CPU seconds for one training set, including amortised batch start-up."""
        truth, detection = self.truths.get(str(setting.truth)), 0.5
        if isinstance(truth, TruthCoefficients):
            detection = 0.5 + 0.5 * math.tanh(truth.detection[0] / 2)
        miss_probability = (1 - (setting.detection_rate or detection)) ** setting.visits
        total = 0.02 * len(self.methods) / min(self.replicates, 200)
        for method in self.methods:
            pair_count = len(self.list_lambda_pairs(method))
            total += estimate_fit_seconds(
                method, setting, pair_count, miss_probability, self.has_intervals
            )
        test_cells = setting.cell_count * setting.test_sites / setting.sites
        return total + test_cells * (3e-8 + 2e-9 * len(self.arms))

    def estimate_megabytes(self, setting: OccupancySetting) -> float:
        """Estimate the peak memory of a job that simulates `setting`."""
        fold_count = max(
            10 if method.is_self_tuning else min(method.refit_count, 100) for method in self.methods
        )
        pair_count = max(len(self.list_lambda_pairs(method)) for method in self.methods)
        max_cells = setting.cell_count * max(1, setting.test_sites / setting.sites)
        values_per_fit = 4 * setting.sites + 8 * (2 * setting.covariates + 2) ** 2
        return 200 + 8e-6 * (
            max_cells * (6 + 2 * fold_count) + values_per_fit * pair_count * fold_count
        )

    def list_plugin_references(self) -> list[str]:
        functions = [truth for truth in self.truths.values() if isinstance(truth, str)]
        entries = [
            *(method.estimator for method in self.methods),
            *functions,
            *(self.measures or ()),
        ]
        return [entry for entry in entries if is_reference(entry)]


def get_stored_columns(config: OccupancyConfig) -> ColumnTypes:
    """Return the type of each stored column; a tuple lists a categorical column's levels."""
    return {
        "method": tuple(method.name for method in config.methods),
        "lambda_occupancy": float,
        "lambda_detection": float,
        "status": STATUSES,
        "detection_count": "int32",  # in the training set; −1 if a plug-in truth failed
        "iterations": "int32",
        "objective": float,
        "gradient_norm": float,
        "estimates": "vector",
        "standard_errors": "vector",
        **dict.fromkeys([*config.active_measures, *BAYES_COLUMNS], float),
    }
