"""The methods of an occupancy study: an estimator with its penalty and tuning."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    model_validator,
)

from ecostudy.engine.design.fields import (
    Name,
    StrictModel,
    build_levels_type,
    resolve_name_or_reference,
)
from ecostudy.engine.plugins.loading import is_reference
from ecostudy.occupancy.model.estimators import ESTIMATORS, SELF_TUNING

Lambdas = build_levels_type(Annotated[float, Field(ge=0, le=1e9)])
PRESETS: dict[str, dict[str, Any]] = {
    "direct": {"estimator": "direct"},
    "em": {"estimator": "em"},
    "direct_reconstructed": {"estimator": "direct", "penalty_scale": "mean"},
    "em_reconstructed": {"estimator": "em", "max_iterations": 10},
    "lasso": {"estimator": "direct", "l1_ratio": 1},
    "elastic_net": {"estimator": "direct", "l1_ratio": 0.5},
    "ridge_cv": {"estimator": "direct", "folds": 5},
    **{name: {"estimator": name} for name in SELF_TUNING},
}


def _validate_estimator(name: str, info: ValidationInfo) -> str:
    return resolve_name_or_reference(name, list(ESTIMATORS), info)


class Method(StrictModel):
    """An estimator with its penalty and tuning options."""

    name: Name = Field(description="The label in tables and figures.")
    estimator: Annotated[str, AfterValidator(_validate_estimator)] = Field(
        "direct", description=f"{', '.join(ESTIMATORS)} or `file.py:name`."
    )
    penalty_scale: Literal["sum", "mean"] = Field(
        "sum",
        description="Set the penalty against the summed log-likelihood, or its mean per site.",
    )
    l1_ratio: float = Field(0, ge=0, le=1, description="0 is ridge, 1 lasso, between elastic net.")
    max_iterations: int | None = Field(
        None, ge=1, le=100_000, description="Start from zeros and stop here. EM is not accelerated."
    )
    lambdas: Lambdas | None = Field(  # type: ignore[valid-type]
        None, description="This method's own λ values, each used for both parts, not the study's."
    )
    folds: Annotated[int, Field(ge=2, le=100)] | Literal["sites"] | None = Field(
        None,
        description="Choose among the λ pairs by cross-validation in this many folds. `sites`"
        " leaves out one site at a time, as `ecostudy occupancy --penalty cv` does.",
    )
    no_detections: Literal["exclude", "keep"] | None = Field(
        None,
        description="Whether a survey without a detection counts in this method's means. Default:"
        " `keep` for `naive_trees` and plug-ins, and otherwise `exclude`.",
    )

    @model_validator(mode="after")
    def _check_applicable_keys(self) -> Self:
        """Reject keys that the estimator would ignore."""
        if is_reference(self.estimator) and (self.l1_ratio or self.max_iterations):
            raise ValueError(
                f"l1_ratio and max_iterations do not apply to the plug-in {self.estimator}"
            )
        if self.is_self_tuning:
            for key in ("penalty_scale", "l1_ratio", "max_iterations", "lambdas", "folds"):
                if getattr(self, key) != Method.model_fields[key].default:
                    raise ValueError(f"{key} does not apply to {self.estimator}: it tunes itself")
        return self

    @property
    def is_self_tuning(self) -> bool:
        return self.estimator in SELF_TUNING

    @property
    def excludes_no_detections(self) -> bool:
        """Whether surveys without a detection are excluded from this method's means.

        By default they are excluded for likelihood methods, since occupancy is not identifiable.
        """
        if self.no_detections is None:
            return not (is_reference(self.estimator) or self.estimator == "naive_trees")
        return self.no_detections == "exclude"

    @property
    def is_tuned(self) -> bool:
        """Whether the method selects its own λ, and so yields one fit for each training set."""
        return self.is_self_tuning or self.folds is not None

    @property
    def refit_count(self) -> int:
        """The approximate cost of tuning, as a multiple of the cost of one fit."""
        if self.folds == "sites":
            return 250 if is_reference(self.estimator) or self.max_iterations else 10
        return self.folds or 1


def _expand_method_name(value: Any, info: ValidationInfo) -> Any:
    """Expand a preset name or a plug-in reference to the mapping of a `Method`."""
    if not isinstance(value, str):
        return value
    name = resolve_name_or_reference(value, list(PRESETS), info)
    return {"name": name.rpartition(":")[2], **PRESETS.get(name, {"estimator": name})}


MethodOrName = Annotated[
    Method, BeforeValidator(_expand_method_name, json_schema_input_type=str | Method)
]
