"""A user's script. The install test checks it by `mypy --strict` against the installed wheel."""

from typing import assert_type

import numpy as np

import ecostudy


class Trapping(ecostudy.Setting):
    population: int = 200


def simulate_catch(
    config: ecostudy.StudyConfig, setting: Trapping, rng: np.random.Generator
) -> dict[str, float]:
    return {"catch": float(rng.binomial(setting.population, 0.2))}


def compute_brier_score(outcome: ecostudy.Outcome) -> float:
    return float(np.mean((outcome.occupancy - outcome.occupied) ** 2))


study = ecostudy.Study(Trapping, {"catch": float}, simulate_catch, grid={"population": [50, 200]})
brier = ecostudy.Measure(compute_brier_score, label="Brier score", better="lower")

fit = ecostudy.fit_occupancy("survey.csv", occupancy="elev", seed=2)
assert_type(fit, ecostudy.SurveyAnalysis)
assert_type(fit.aicc, float)
assert_type(ecostudy.fit_occupancy("survey.csv", model="trees"), ecostudy.FlexibleAnalysis)
assert_type(ecostudy.compare_occupancy("survey.csv", subsets=True), ecostudy.SurveyComparison)
assert_type(ecostudy.select_model("census.csv", covariates=["snow"]), ecostudy.CensusAnalysis)
herds = ecostudy.select_models("herds.csv", by="herd", delay=1)
assert_type(herds["north"], ecostudy.CensusAnalysis)
assert_type(ecostudy.load_results("results/paper")["ricker"], ecostudy.StudyResults)
assert_type(ecostudy.run_study({"kind": "ricker"}, seed=1), ecostudy.StudyResults)
assert_type(ecostudy.vc_dimension("R"), ecostudy.VCDimension)

results: list[ecostudy.AnalysisResult] = [fit, herds]
for result in results:
    assert_type(result.summary(), str)

# Strict mode reports an unused ignore, so these lines check that wrong calls are errors.
ecostudy.fit_occupancy("survey.csv", starts="ten")  # type: ignore[call-overload]
ecostudy.select_models("herds.csv", by="herd", dealy=1)  # type: ignore[call-arg]
