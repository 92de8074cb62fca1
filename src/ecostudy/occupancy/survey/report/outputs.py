"""An occupancy fit as JSON data and as files."""

from typing import Any

import pandas as pd

from ecostudy.occupancy.survey.logistic.result import OccupancyFit
from ecostudy.occupancy.survey.report import text
from ecostudy.occupancy.survey.report.extras import Extras
from ecostudy.occupancy.survey.report.figures import (
    build_cross_validation_figure,
    build_effect_figures,
)
from ecostudy.report.analysis_files import AnalysisFiles


def _build_cross_validation_frame(fit: OccupancyFit) -> pd.DataFrame | None:
    if fit.estimate.held_out_scores is None:
        return None
    frame = pd.DataFrame(fit.pipeline.lambdas, columns=["lambda_occupancy", "lambda_detection"])
    return frame.assign(held_out_log_likelihood=fit.estimate.held_out_scores[0])


def build_data(fit: OccupancyFit, extras: Extras) -> dict[str, Any]:
    """Build the JSON data of a logistic fit."""
    submodel_coefficients = {
        submodel: rows.set_index("term")
        for submodel, rows in fit.coefficients.groupby("part", sort=False)
    }
    columns = {
        "coefficients": "estimate",
        "standard_errors": "standard_error",
        "lower": "lower",
        "upper": "upper",
    }
    return {
        "status": fit.status,
        "verdict": text.describe_status(fit),
        "undetermined_terms": text.list_undetermined_terms(fit),
        "other_optima": fit.diagnostics.objective_differences,
        "sites": fit.site_count,
        "visits": fit.pipeline.visit_mask.sum(),
        **fit.headline.to_dict("index"),
        "log_likelihood": fit.log_likelihood,
        "penalised_log_likelihood": fit.estimate.best.objective[0],
        "parameters": fit.effective_parameter_count,
        "AIC": fit.aic,
        "AICc": fit.aicc,
        "c_hat": fit.c_hat,
        "QAICc": fit.qaicc,
        **{
            key: {
                submodel: rows[column].to_dict() for submodel, rows in submodel_coefficients.items()
            }
            for key, column in columns.items()
        },
        "covariance": {
            "terms": fit.covariance.index.tolist(),
            "matrix": fit.covariance.to_numpy().tolist(),
        },
        "method": text.describe_method(fit),
        "penalty": {**fit.penalty, "l1_ratio": fit.pipeline.l1_ratio},
        "penalty_at_end_of_grid": text.find_grid_endpoints(fit),
        "cross_validation": _build_cross_validation_frame(fit),
        "notes": fit.survey.notes,
        "left_out": fit.left_out,
        "posterior": fit.posterior,
        **extras.build_data(),
        "seed": fit.seed,
    }


def build_frames(fit: OccupancyFit, extras: Extras) -> dict[str, pd.DataFrame]:
    """Build the data of the CSV files, by file stem."""
    covariance = fit.covariance.set_axis(fit.covariance.columns.map(" ".join), axis=1)
    frames = {
        "headline": fit.headline.reset_index(),
        "coefficients": fit.coefficients,
        "covariance": covariance.reset_index(),
        "posterior": fit.posterior,
        "left_out": fit.left_out,
        "cross_validation": _build_cross_validation_frame(fit),
        **extras.build_frames(),
    }
    return {name: frame for name, frame in frames.items() if frame is not None}


def build_files(fit: OccupancyFit, extras: Extras) -> AnalysisFiles:
    """Build the CSV data, LaTeX tables and figures of a logistic fit."""
    frames = build_frames(fit, extras)
    plotted_submodels = [
        submodel for submodel, design in fit.designs.items() if not design.dependent_term
    ]
    figures = build_effect_figures(
        fit, f"Effects with 95% intervals. Status: {fit.status}.", plotted_submodels
    )
    if "cross_validation" in frames:
        figures.append(build_cross_validation_figure(frames["cross_validation"], fit.penalty))
    tables = [
        text.build_derived_parameter_table(fit.headline, text.DERIVED_PARAMETER_CAPTION),
        text.build_coefficient_table(fit),
    ]
    return AnalysisFiles(
        fit.survey.provenance.add_files(extras.list_input_files()), frames, tables, figures
    )
