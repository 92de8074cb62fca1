"""A study of local models, tuned by each criterion, beside global ones on the same series."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from ecostudy.engine.design.fields import wrap_in_list
from ecostudy.engine.design.study import Estimand, Study
from ecostudy.population.model.candidates import LOCAL
from ecostudy.population.model.criteria import LEAVE_ONE_OUT
from ecostudy.population.study.config.settings import (
    CandidateName,
    CriterionName,
    RickerConfig,
    RickerSetting,
    estimate_local_seconds,
)


class LocalConfig(RickerConfig):
    """The keys of a Ricker study whose candidates must include `local`."""

    criteria: Annotated[list[CriterionName], BeforeValidator(wrap_in_list)] = Field(
        ["SRM", "FPE", "SIC", LEAVE_ONE_OUT],
        min_length=1,
        description="Each tunes a local model. The first is the baseline.",
    )
    candidates: Annotated[list[CandidateName], BeforeValidator(wrap_in_list)] = Field(
        ["R", LOCAL.name],
        min_length=2,
        max_length=100,
        description="`local`, and the global candidates to set beside it.",
    )

    @model_validator(mode="after")
    def _check_has_local(self) -> Self:
        if not self.has_local:
            raise ValueError("candidates must include local")
        return self

    @property
    def selection_config(self) -> RickerConfig:
        """The Ricker config in which only the first criterion selects among all candidates."""
        return self.model_copy(update={"criteria": self.criteria[:1]})

    @property
    def methods(self) -> list[str]:
        """The labels of a series' rows: the local models, the global ones, then the selection."""
        tuned = [f"local by {name}" for name in self.criteria]
        return [*tuned, *self.candidate_names[:-1], "local or global"]


def _estimate_seconds(config: LocalConfig, setting: RickerSetting) -> float:
    tuning_seconds = setting.horizon * estimate_local_seconds(
        config.criteria, setting.series_length
    )
    return config.selection_config.estimate_seconds(setting) + tuning_seconds


STUDY = Study(
    setting=RickerSetting,
    config=LocalConfig,
    replicates=4000,
    grid=({"model": "R"},),
    columns={
        "method": str,
        "error": float,  # of the forecast, in units of the noise's sd
        "relative_risk": float,
        "log_relative_risk": float,
        "neighbours": float,
        "line": float,
        "local_chosen": float,
    },
    estimands=[Estimand("error", 0.0)],
    batch="ecostudy.population.study.local_models.run:simulate_tasks",
    present="ecostudy.population.study.local_models.present:build_presentation",
    seconds=_estimate_seconds,
    fits=lambda config: len(config.methods),
)
