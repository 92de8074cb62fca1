"""The factors of the occupancy study, and the config model of user-defined truths."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from ecostudy.engine.design.fields import (
    Name,
    Reference,
    StrictModel,
)
from ecostudy.engine.design.grid import Setting
from ecostudy.occupancy.model.likelihood import MAX_CELLS, MAX_VISITS

# The first draw with the paper's Bayes rates; see `find_paper_truth` in generating_models.py.
PAPER_TRUTH = 44
_SubmodelCoefficients = Annotated[list[float], Field(min_length=1, max_length=201)]


class TruthCoefficients(StrictModel):
    """The coefficients of a generating model that is logistic in standard normal covariates."""

    occupancy: _SubmodelCoefficients = Field(
        description="The intercept, then a slope for each site covariate."
    )
    detection: _SubmodelCoefficients = Field(
        description="The intercept, then a slope for each visit covariate."
    )


def _validate_user_truth(
    value: object, handler: ValidatorFunctionWrapHandler, info: ValidationInfo
) -> Any:
    """Validate a string as a plug-in reference, and any other value as `TruthCoefficients`.

    Bypassing the union's `handler` limits an error message to the alternative that was intended.
    """
    if isinstance(value, str):
        return TypeAdapter(Reference).validate_python(value, context=info.context)
    return TruthCoefficients.model_validate(value)


def _validate_truth_level(value: object, handler: ValidatorFunctionWrapHandler) -> Any:
    """Replace the errors of the union's alternatives with a single message."""
    try:
        return handler(value)
    except ValidationError:
        raise ValueError(f"must be a positive integer or a name, not {value!r}") from None


Truths = dict[Name, Annotated[TruthCoefficients | str, WrapValidator(_validate_user_truth)]]


class OccupancySetting(Setting):
    """A survey design and its generating model."""

    sites: int = Field(250, ge=2, description="Sites in a training set.")
    visits: int = Field(2, ge=1, le=MAX_VISITS, description="Visits to each site.")
    covariates: int = Field(8, ge=0, le=200, description="Covariates in each part of the model.")
    relevant_share: float = Field(
        0.5, ge=0, le=1, description="The proportion with a non-zero coefficient, rounded half up."
    )
    distribution: Literal["normal", "laplace", "fixed"] = Field(
        "normal", description="Of those coefficients, with mean square 1. `fixed` is 1, −1, 1, …"
    )
    truth: Annotated[
        Annotated[int, Field(ge=1, le=10**9)] | Name,
        Field(union_mode="left_to_right"),
        WrapValidator(_validate_truth_level),
    ] = Field(
        PAPER_TRUTH,
        description=(
            "A name from `truths`; `steps` or `smooth`; or the number of a random draw of"
            " coefficients, which the seed does not change. Numbers are averaged over. Default:"
            " every name in `truths`, or else 44."
        ),
    )
    occupancy_rate: float | None = Field(
        None, gt=0, lt=1, description="Mean occupancy probability. Default: the drawn intercept's."
    )
    detection_rate: float | None = Field(
        None, gt=0, lt=1, description="Mean detection probability. Default: the drawn intercept's."
    )
    correlation: float = Field(0, ge=0, lt=1, description="Between every two covariates of a part.")
    missing: float = Field(
        0, ge=0, lt=1, description="Probability of missing each visit but the first."
    )
    test_sites: int = Field(250, ge=2, description="Sites in each replicate's own test set.")

    @property
    def relevant_count(self) -> int:
        """The number of non-zero slopes in each submodel of a drawn truth."""
        return int(self.covariates * self.relevant_share + 0.5)

    @property
    def cell_count(self) -> int:
        """The total number of elements in a training set's two design matrices."""
        return self.sites * (self.visits + 1) * (self.covariates + 1)

    @model_validator(mode="after")
    def _check_cell_count(self) -> Self:
        if self.cell_count / self.sites * max(self.sites, self.test_sites) > MAX_CELLS:
            raise ValueError(
                f"sites × (visits + 1) × (covariates + 1) exceeds the maximum of {MAX_CELLS:,},"
                f" with sites={self.sites}, test_sites={self.test_sites}, visits={self.visits} and"
                f" covariates={self.covariates}"
            )
        return self
