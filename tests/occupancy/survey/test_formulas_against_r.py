"""Generated expressions and formulas against R's values, which formula_values.R stores."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ecostudy import fit_occupancy
from ecostudy.inputs.expressions import ExpressionError, parse_expression
from ecostudy.occupancy.survey.formula.design import build_design
from ecostudy.occupancy.survey.formula.scaling import scale_design
from ecostudy.occupancy.survey.formula.submodel_formula import SubmodelFormula
from tests.support.projects import ROOT

R_VALUES = json.loads((ROOT / "tests/reference/formula_values.json").read_text())
FORMULAS = R_VALUES["formulas"]
FITTED_ROWS, NEW_ROWS = (pd.DataFrame(R_VALUES[key]) for key in ("fitted_rows", "new_rows"))


def convert_rows(frame):
    """Give the columns the types that a survey's covariates have: floats or categories."""
    return pd.DataFrame(
        {
            name: column.astype(float)
            if column.dtype.kind in "if"
            else column.map(str, na_action="ignore").astype("category")
            for name, column in frame.items()
        }
    )


COVARIATES, NEW_COVARIATES = convert_rows(FITTED_ROWS), convert_rows(NEW_ROWS)


def create_design(text, covariates=COVARIATES):
    formula = SubmodelFormula("occupancy", text)
    return build_design(formula, covariates[formula.variables], "rows", np.datetime64("1970-01-01"))


def compute_checksums(columns):
    return np.sin(np.arange(1, len(columns) + 1)) @ columns


def normalise_name(name):
    """Reduce our name for a column, or R's, to its sorted variables, each with its level."""
    variables = []
    for variable in name.replace(" ", "").replace("(Intercept)", "Intercept").split(":"):
        if match := re.fullmatch(r"(.*(?:raw|intercept)=TRUE\))\[(\d)\]", variable):
            variable = f"{match[1]}{int(match[2]) + 1}"
        elif match := re.fullmatch(r"(.*contr\.(?:sum|helmert)\))\[[SH]\.(.*)\]", variable):
            # R numbers these columns, and we name each by a level.
            levels = ["0.0", "2.0", "10.0"]
            variable = f"{match[1]}{levels.index(match[2]) + ('helmert' not in variable)}"
        variable = re.sub(r"\[(?:T\.)?(.*?)(?:\.0)?\]$", r"\1", variable)
        variables.append(re.sub("(True|TRUE)$", "", variable).replace("False", "FALSE"))
    return tuple(sorted(variables))


def find_r_indices(case, names):
    r_names = [normalise_name(name) for name in case["names"]]
    return [r_names.index(normalise_name(name)) for name in names]


def test_expressions_match_r_in_every_row():
    columns = convert_rows(pd.DataFrame(R_VALUES["incomplete_rows"]))
    for case in R_VALUES["expressions"]:
        if case["values"] is None:
            with pytest.raises(ExpressionError):
                parse_expression(case["text"])
            continue
        expected = [np.nan if text == "NA" else float(text) for text in case["values"].split()]
        actual = parse_expression(case["text"]).evaluate_numbers(columns)
        assert_allclose(actual, expected, rtol=1e-8, atol=1e-12, err_msg=case["text"])


@pytest.mark.slow
def test_columns_match_model_matrix_on_fitted_and_new_rows():
    for case in FORMULAS:
        design = create_design(case["text"])
        indices = find_r_indices(case, design.terms)
        assert len(set(indices)) == len(indices), case["text"]
        assert set(range(len(case["names"]))) - set(indices) <= set(case["aliased"]), case["text"]
        new_columns = design.compute_matrix(NEW_COVARIATES, "rows")
        for actual, expected in [
            (design.matrix, np.take(case["fitted"], indices)),
            (new_columns, np.take(case["new"], indices)),
            (design.offset, case["offset"]),
        ]:
            assert_allclose(compute_checksums(actual), expected, 1e-7, 1e-9, err_msg=case["text"])


@pytest.mark.slow
@pytest.mark.parametrize("is_penalised", [False, True])
def test_scaled_columns_give_the_same_model(is_penalised):
    for case in FORMULAS:
        design = create_design(case["text"])
        scaling = scale_design(design, is_penalised)
        actual = design.matrix @ scaling.unscaling_matrix
        assert_allclose(actual, scaling.columns, atol=1e-6, err_msg=case["text"])
        rank = np.linalg.matrix_rank(scaling.columns, tol=1e-6)
        assert rank == len(case["names"]) - len(case["aliased"]), case["text"]


@pytest.mark.slow
@pytest.mark.parametrize("penalty", [0, 2])
def test_predictions_are_r_columns_times_the_coefficients(penalty, tmp_path):
    rng = np.random.default_rng(0)
    is_occupied = rng.random(len(FITTED_ROWS)) < 0.5
    detections = {
        f"y{i}": is_occupied * (rng.random(len(is_occupied)) < 0.7) * 1 for i in (1, 2, 3)
    }
    survey = FITTED_ROWS.assign(**detections)
    for name, frame in [("survey", survey), ("new", NEW_ROWS)]:
        text = frame.to_csv(index=False).replace("True", "TRUE").replace("False", "FALSE")
        (tmp_path / f"{name}.csv").write_text(text)
    inputs = [(survey, NEW_ROWS), (tmp_path / "survey.csv", tmp_path / "new.csv")]
    compared_count = 0
    for case in [case for case in FORMULAS[:50] if not case["offset"]]:
        for data, new_data in inputs:
            fit = fit_occupancy(data, "y", case["text"], penalty=penalty, starts=1)
            if fit.status != "converged":
                continue
            coefficients = fit.coefficients.query("part == 'occupancy'")
            checksums = np.take(case["new"], find_r_indices(case, coefficients["term"]))
            probability = fit.predict(new_data)["probability"].to_numpy()
            actual = compute_checksums(np.log(probability / (1 - probability)))
            expected = checksums @ coefficients["estimate"]
            assert actual == pytest.approx(expected, abs=1e-4), case["text"]
            compared_count += 1
    assert compared_count >= 70
