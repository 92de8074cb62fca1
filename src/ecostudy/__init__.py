"""Simulation studies and data analysis for occupancy and Ricker population models."""

from ecostudy.version import __version__ as __version__

# Imported on first use, so that `ecostudy --help` and each job load only what they need.
lazy from ecostudy.engine.api import StudyResults, load_results, run_study
lazy from ecostudy.engine.design.grid import Setting
lazy from ecostudy.engine.design.study import Estimand, Study, StudyConfig
lazy from ecostudy.errors import InputError
lazy from ecostudy.numerics.random_streams import index_columns
lazy from ecostudy.occupancy.study.measures.measure import Measure, Outcome
lazy from ecostudy.occupancy.study.plugins import Estimate
lazy from ecostudy.occupancy.survey.api import SurveyAnalysis, fit_occupancy
lazy from ecostudy.occupancy.survey.comparison.api import SurveyComparison, compare_occupancy
lazy from ecostudy.occupancy.survey.flexible.outputs import FlexibleAnalysis
lazy from ecostudy.population.census.api import select_model
lazy from ecostudy.population.census.populations import Populations, select_models
lazy from ecostudy.population.census.report.outputs import CensusAnalysis
lazy from ecostudy.population.study.plugins import Candidate
lazy from ecostudy.population.study.vc_dimension import VCDimension, vc_dimension
lazy from ecostudy.report.result import AnalysisResult

__all__ = [
    "AnalysisResult",
    "Candidate",
    "CensusAnalysis",
    "Estimand",
    "Estimate",
    "FlexibleAnalysis",
    "InputError",
    "Measure",
    "Outcome",
    "Populations",
    "Setting",
    "Study",
    "StudyConfig",
    "StudyResults",
    "SurveyAnalysis",
    "SurveyComparison",
    "VCDimension",
    "compare_occupancy",
    "fit_occupancy",
    "index_columns",
    "load_results",
    "run_study",
    "select_model",
    "select_models",
    "vc_dimension",
]
