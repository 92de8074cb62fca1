"""A study of the measured VC dimension of each candidate. A replicate is one trial."""

from typing import Annotated

from pydantic import AfterValidator, Field

from ecostudy.engine.design.grid import Setting
from ecostudy.engine.design.study import Study, StudyConfig
from ecostudy.engine.plugins.loading import is_reference
from ecostudy.population.model.vc_dimension import TrialDesign
from ecostudy.population.study.config.settings import CandidateName
from ecostudy.population.study.vc_dimension import DEFAULT_TRIALS, SIZE_RANGE, MeasurementTarget


def _check_measurable(candidate: str) -> str:
    """Reject a `candidate` that is invalid or has too many parameters to measure."""
    MeasurementTarget.from_candidate(candidate)
    return candidate


class DimensionSetting(Setting):
    """A candidate, and the range of N over which its VC dimension is measured."""

    candidate: Annotated[CandidateName, AfterValidator(_check_measurable)] = Field(
        "theta_logistic", description="A candidate of a Ricker study, or `file.py:name`."
    )
    size_ratio: float = Field(
        SIZE_RANGE[1] / SIZE_RANGE[0],
        ge=1.001,
        description=f"The largest N, which is {SIZE_RANGE[1]:g}, over the smallest.",
    )

    @property
    def target(self) -> MeasurementTarget:
        return MeasurementTarget.from_candidate(self.candidate)

    @property
    def trial_design(self) -> TrialDesign:
        return TrialDesign(
            self.target.parameter_count, (SIZE_RANGE[1] / self.size_ratio, SIZE_RANGE[1])
        )


class DimensionConfig(StudyConfig):
    """Measuring VC dimensions by fitting random labels."""

    def list_plugin_references(self) -> list[str]:
        entries = [
            entry for block in self.get_grid_blocks() for entry in block.get("candidate", ())
        ]
        return list(dict.fromkeys(filter(is_reference, entries)))


def _estimate_seconds(config: DimensionConfig, setting: DimensionSetting) -> float:
    return 4e-8 * setting.trial_design.normal_count + 1e-3 * is_reference(setting.candidate)


STUDY = Study(
    setting=DimensionSetting,
    config=DimensionConfig,
    replicates=DEFAULT_TRIALS,
    grid=({"candidate": ["theta_logistic", "hassell", "beverton_holt"]},),
    columns={"agreement": "vector"},
    batch="ecostudy.population.study.dimensions.run:simulate_tasks",
    summarise="ecostudy.population.study.dimensions.run:summarise_trials",
    present="ecostudy.population.study.dimensions.present:build_presentation",
    summaries=("summary", "curves"),
    diagnose="ecostudy.population.study.dimensions.run:diagnose_trials",
    seconds=_estimate_seconds,
)
