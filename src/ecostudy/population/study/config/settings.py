"""The factors, config and stored columns of the Ricker study."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from ecostudy.engine.design.fields import (
    Name,
    Reference,
    check_name,
    reject_duplicates,
    resolve_name_or_reference,
    wrap_in_list,
)
from ecostudy.engine.design.grid import GridBlock, Setting
from ecostudy.engine.design.study import ColumnTypes, StudyConfig
from ecostudy.engine.plugins.loading import is_reference
from ecostudy.errors import format_suggestion
from ecostudy.population.model.candidates import CANDIDATES, LOCAL
from ecostudy.population.model.criteria import CRITERIA, LEAVE_ONE_OUT
from ecostudy.population.model.family import ModelSpec, compute_nesting_matrix
from ecostudy.population.model.linear import ricker
from ecostudy.population.model.nonlinear.family import fit_nonlinear_family
from ecostudy.population.study.config.generators import COMMON_LEVELS, GENERATORS
from ecostudy.population.study.plugins import load_plugin_candidate

PAPER_MODELS = ricker.NAMES[:4]
PAPER_GRID = tuple({"model": model} for model in PAPER_MODELS)
STATUSES = ("ok", "died out", "overflowed", "failed")
# The possible nesting relations of a selected candidate to the true model.
RELATIONS = ("recognised", "too_small", "too_large", "not_nested")
MEASURED_SRM = "SRM_measured"  # SRM with each candidate's measured VC dimension
MAX_REFITTED_LENGTH = 1_000  # with refits, the cost is quadratic or cubic in series length
_MODEL_SPECIFIC_FACTORS = ("growth_rate", "density_effect", "covariate_effect", "theta")


def _validate_initial_size(value: object, handler: ValidatorFunctionWrapHandler) -> Any:
    """Replace the errors of the union's alternatives with a single message."""
    try:
        return handler(value)
    except ValidationError:
        raise ValueError(f"must be a positive number or 'equilibrium', not {value!r}") from None


def _uses_factor(model: str, factor: str) -> bool:
    """Return whether the generator `model` depends on `factor`. A plug-in may use any factor."""
    return (
        factor not in _MODEL_SPECIFIC_FACTORS
        or model not in GENERATORS
        or factor in GENERATORS[model].levels
    )


class RickerSetting(Setting):
    """ln(N[t+1] / N[t]) = a + b·N[t] + c·X1[t] + d·X2[t] + noise."""

    model: Name = Field(
        "R",
        description=f"The generating model: {', '.join(GENERATORS)}, or a name from `generators`."
        " Default: M, R, RI and RII.",
    )
    initial_size: Annotated[
        Annotated[float, Field(gt=0)] | Literal["equilibrium"],
        WrapValidator(_validate_initial_size),
    ] = Field(100, description="N at the start. Default: 100 and, where there is one, equilibrium.")
    growth_rate: float = Field(0, ge=-100, le=100, description="a. Default: 0.5, 1 and 1.5.")
    density_effect: float = Field(
        0, le=0, description="b; the equilibrium is −a/b. Default: −0.01."
    )
    covariate_effect: float = Field(
        0, description="c in RI; both c and d in RII. Default: 0.05, 0.1, 0.25 and 0.5."
    )
    noise_sd: float = Field(
        0.1, gt=0, le=100, description="The sd of process noise. Default: 0.05, 0.1, 0.25 and 0.5."
    )
    series_length: int = Field(
        20, ge=3, le=100_000, description="q, the regression rows. Default: 10, 20, 50 and 100."
    )
    theta: float = Field(
        0,
        ge=0,
        description="The exponent of theta_logistic or hassell; step's fall ÷ rise. Default: 2.",
    )
    count_sd: float = Field(0, ge=0, le=100, description="The sd of counting error in ln N.")
    autocorrelation: float = Field(0, gt=-1, lt=1, description="AR(1) coefficient of covariates.")
    horizon: int = Field(1, ge=1, le=1000, description="How many steps ahead to forecast.")
    test_draws: int = Field(20, ge=1, le=1000, description="Futures drawn to score a forecast.")
    lost_rows: int = Field(
        0, ge=0, description="Use q minus this many rows; 2 is the q − 2 reading."
    )

    @classmethod
    def complete_block(cls, block: GridBlock) -> Iterator[GridBlock]:
        """Split `block` by model, with that model's default levels and only its factors."""
        models = block.get("model", PAPER_MODELS)
        for factor in _MODEL_SPECIFIC_FACTORS:
            if any(block.get(factor, ())) and not any(
                _uses_factor(model, factor) for model in models
            ):
                raise ValueError(f"{factor} does not apply to model {', '.join(models)}")
        for model in models:
            used_levels = {
                factor: levels for factor, levels in block.items() if _uses_factor(model, factor)
            }
            default_levels = GENERATORS[model].levels if model in GENERATORS else COMMON_LEVELS
            levels = {**default_levels, **used_levels, "model": [model]}
            if "density_effect" not in levels:
                sizes = [size for size in levels["initial_size"] if size != "equilibrium"]
                if not sizes:
                    raise ValueError(
                        f"model {model} has no equilibrium; give initial_size a number"
                    )
                levels["initial_size"] = sizes
            yield levels

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        """Check that the model has any equilibrium that it needs, and enough regression rows."""
        model_factors = GENERATORS[self.model].levels if self.model in GENERATORS else COMMON_LEVELS
        is_regulated = "density_effect" in model_factors or self.initial_size == "equilibrium"
        if is_regulated and (self.density_effect >= 0 or self.growth_rate <= 0):
            raise ValueError(
                f"model {self.model} needs growth_rate > 0 and density_effect < 0, not"
                f" {self.growth_rate:g} and {self.density_effect:g}"
            )
        if "theta" in model_factors and not self.theta:
            raise ValueError(f"theta must be positive for model {self.model}, not {self.theta:g}")
        if self.series_length - self.lost_rows < 3:
            raise ValueError(
                "series_length minus lost_rows must be at least 3, not"
                f" {self.series_length} − {self.lost_rows}"
            )
        return self


def estimate_local_seconds(criteria: list[str], step_count: int) -> float:
    """Estimate the CPU seconds for one local forecast by each of `criteria`."""
    return 1e-7 * step_count * (len(criteria) + 0.04 * step_count * (LEAVE_ONE_OUT in criteria))


def _validate_criterion(entry: str, info: ValidationInfo) -> str:
    entry = resolve_name_or_reference(entry, [*CRITERIA, LEAVE_ONE_OUT, MEASURED_SRM], info)
    check_name(entry.rpartition(":")[2])
    return entry


def _validate_candidate(entry: str, info: ValidationInfo) -> str:
    entry = resolve_name_or_reference(entry, list(CANDIDATES), info)
    if is_reference(entry) and check_name(load_plugin_candidate(entry).name) in ricker.NAMES:
        raise ValueError(f"{entry} has the name of a built-in candidate")
    return entry


CriterionName = Annotated[str, AfterValidator(_validate_criterion)]
CandidateName = Annotated[str, AfterValidator(_validate_candidate)]


class RickerConfig(StudyConfig):
    """Choosing among population models fitted to simulated series."""

    criteria: Annotated[
        list[CriterionName], BeforeValidator(wrap_in_list, json_schema_input_type=str | list[str])
    ] = Field(
        ["FPE", "SIC", "SRM"],
        min_length=1,
        max_length=100,
        description="Any of FPE, SIC, SRM, AIC, AICc, BIC, LOO, SRM_measured and `file.py:name`.",
    )
    candidates: Annotated[list[CandidateName], BeforeValidator(wrap_in_list)] = Field(
        list(ricker.NAMES),
        min_length=1,
        max_length=100,
        description=f"Any of {', '.join(CANDIDATES)} and `file.py:name`.",
    )
    generators: dict[Name, Reference] = Field(
        {}, description="Name → `file.py:name` of a generating model of your own."
    )
    discard: Literal["positive", "negative", "none"] = Field(
        "positive", description="Drop a candidate whose slope against N has this sign."
    )

    @field_validator("criteria")
    @classmethod
    def _check_unique_criteria(cls, criteria: list[str]) -> list[str]:
        reject_duplicates(entry.rpartition(":")[2] for entry in criteria)
        return criteria

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        """Check for name conflicts, unknown names in `nests`, and plug-in criteria with `local`."""
        reject_duplicates(candidate.name for candidate in self.candidate_specs)
        if conflicts := set(self.generators) & set(GENERATORS):
            raise ValueError(f"generators: {conflicts.pop()!r} is the name of a built-in model")
        if self.has_local and any(map(is_reference, self.criteria)):
            raise ValueError(
                "local compares fits to different numbers of years, which a plug-in criterion"
                " cannot do; run them in separate studies"
            )
        valid_names = [*CANDIDATES, *self.candidate_names]
        for candidate in self.candidate_specs:
            for name in set(candidate.nests) - set(valid_names):
                raise ValueError(
                    f"{candidate.name} nests {name!r}; {format_suggestion(name, valid_names)}"
                )
        return self

    def get_grid_blocks(self) -> list[GridBlock]:
        """Return the grid's blocks, after checking their model names and series lengths."""
        valid_names = [*GENERATORS, *self.generators]
        for block in super().get_grid_blocks():
            for name in block.get("model", ()):
                if name not in valid_names:
                    raise ValueError(
                        f"{name!r} is not a model; {format_suggestion(name, valid_names)}"
                    )
            max_length = max(block.get("series_length", [0]))
            if max_length > MAX_REFITTED_LENGTH and self.needs_refits:
                raise ValueError(
                    f"series_length can be {MAX_REFITTED_LENGTH:,} at most with the candidate"
                    f" local, or with LOO and a nonlinear candidate, not {max_length:,}"
                )
        return super().get_grid_blocks()

    @cached_property
    def candidate_specs(self) -> list[ModelSpec]:
        """The candidates by increasing parameter count, as ties go to the first; `local` last."""
        built_in = [candidate for name, candidate in CANDIDATES.items() if name in self.candidates]
        plugins = [load_plugin_candidate(entry) for entry in self.candidates if is_reference(entry)]
        return sorted(
            built_in + plugins, key=lambda candidate: (candidate is LOCAL, candidate.parameters)
        )

    @property
    def has_local(self) -> bool:
        return LOCAL.name in self.candidates

    @property
    def needs_leave_one_out(self) -> bool:
        """Whether LOO is a criterion, or must decide between `local` and a global candidate."""
        return len(self.candidate_specs) > 1 if self.has_local else LEAVE_ONE_OUT in self.criteria

    @property
    def needs_refits(self) -> bool:
        """Whether a built-in candidate must be refitted for each step of a series."""
        has_nonlinear = any(
            candidate.family is fit_nonlinear_family for candidate in self.candidate_specs
        )
        return self.has_local or (has_nonlinear and self.needs_leave_one_out)

    @property
    def candidate_names(self) -> tuple[str, ...]:
        return tuple(candidate.name for candidate in self.candidate_specs)

    def classify_candidates(self, model: str) -> list[str] | None:
        """Return each candidate's entry of `RELATIONS` when `model` generates the data.

        Returns None if the true model is neither a candidate nor one of M, R and RI to RIV.
        """
        true_name = (GENERATORS[model].candidate if model in GENERATORS else None) or model
        if true_name not in (*ricker.NAMES, *self.candidate_names):
            return None
        all_candidates = list(dict.fromkeys([*self.candidate_specs, *CANDIDATES.values()]))
        true_index = [candidate.name for candidate in all_candidates].index(true_name)
        nests = compute_nesting_matrix(all_candidates)
        return [
            RELATIONS[
                [
                    index == true_index,
                    nests[true_index, index],
                    nests[index, true_index],
                    True,
                ].index(True)
            ]
            for index in range(len(self.candidate_specs))
        ]

    def estimate_seconds(self, setting: RickerSetting) -> float:
        """Estimate the CPU seconds for one series. The `*_cost` terms are in microseconds."""
        step_count = setting.series_length
        refit_count = step_count if self.needs_leave_one_out else 1
        plugin_cost = 200 * refit_count * sum(map(is_reference, self.candidates))
        cost_per_curve = (
            0.45 * step_count * (step_count + 4)
            if self.needs_leave_one_out
            else 0.25 * (step_count + 10)
        )
        nonlinear_cost = cost_per_curve * sum(
            candidate.family is fit_nonlinear_family for candidate in self.candidate_specs
        )
        forecast_cost = 0.03 * setting.horizon * setting.test_draws
        total = 1e-6 * (2 + 0.13 * step_count + forecast_cost + plugin_cost + nonlinear_cost)
        if self.has_local:
            total += (refit_count + setting.horizon) * estimate_local_seconds(
                self.criteria, step_count
            )
        return total

    @property
    def criterion_names(self) -> tuple[str, ...]:
        """The criteria's labels, without the file path of a plug-in."""
        return tuple(entry.rpartition(":")[2] for entry in self.criteria)

    @property
    def baseline(self) -> str:
        """The criterion that the others are compared with."""
        return "SRM" if "SRM" in self.criterion_names else self.criterion_names[0]

    def list_plugin_references(self) -> list[str]:
        entries = [*self.criteria, *self.candidates, *self.generators.values()]
        return [entry for entry in entries if is_reference(entry)]


def get_stored_columns(config: RickerConfig) -> ColumnTypes:
    """Return the type of each stored column; a tuple lists a categorical column's levels."""
    return {
        "criterion": config.criterion_names,
        "status": STATUSES,
        "selected": config.candidate_names,
        "risk": "float32",
    }
