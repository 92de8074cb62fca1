"""Predictions for new rows, from one fitted model or from several."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import pandas as pd

from ecostudy.inputs.formats.readers import TableLike
from ecostudy.inputs.table.sheet import Sheet
from ecostudy.inputs.table.source import ReadOptions, ValueCodes
from ecostudy.occupancy.model.likelihood import SUBMODELS
from ecostudy.occupancy.survey.data.survey import Survey
from ecostudy.occupancy.survey.formula.design import Design, DesignColumns
from ecostudy.occupancy.survey.formula.new_rows import (
    INPUT_FILES_KEY,
    parse_new_covariates,
    read_new_rows,
    select_submodels,
)
from ecostudy.occupancy.survey.inference.diagnostics import FitDiagnostics, build_linear_function
from ecostudy.occupancy.survey.inference.pipeline import FitPipeline
from ecostudy.typing import Array
from ecostudy.validation import check_choice

UNDETERMINED = "the data do not determine it"
PREDICTION_COLUMNS = (
    "probability",
    "lower",
    "upper",
    "note",
    "standard_error",
    "extrapolated",
    "outside",
)


class PredictionMixin(ABC):
    """Supplies `predict` to a class that implements `predict_intervals`."""

    survey: Survey
    designs: dict[str, Design]  # by submodel
    has_intervals = True

    @property
    def site_count(self) -> int:
        """The number of fitted sites."""
        return len(self.survey.site_ids)

    @property
    def left_out(self) -> pd.DataFrame:
        """The sites and visits that were excluded, each with its row and the reason."""
        return self.survey.excluded_rows

    @abstractmethod
    def predict_intervals(self, rows: pd.DataFrame, submodel: str, source: str) -> Array:
        """Return the (4, rows) probabilities, standard errors and 95% limits of complete `rows`."""

    def predict(
        self,
        frame: TableLike,
        part: str = "occupancy",
        *,
        decimal: str | None = None,
        sheet: str | None = None,
        date_order: str | None = None,
        missing: ValueCodes | None = None,
        real: ValueCodes | None = None,
    ) -> pd.DataFrame:
        """Predict the probability of occupancy, or of detection on a visit, for new rows.

        Parameters
        ----------
        frame : DataFrame, str or path
            The new rows, with a column for each covariate of the submodel.
        part : {"occupancy", "detection"}, default "occupancy"
            The submodel to predict.
        decimal, sheet, date_order, missing, real : optional
            As in `fit_occupancy`. The last three default to those of the fit.

        Returns
        -------
        DataFrame
            `probability`, its 95% limits `lower` and `upper`, `note`, `standard_error`,
            `extrapolated`, and `outside`, which names the covariates outside their fitted range.
            The input's own columns follow.
        """
        part = check_choice("part", part, SUBMODELS)
        fit_options = self.survey.read_options
        read_options = ReadOptions.from_arguments(
            decimal,
            sheet,
            fit_options.date_order if date_order is None else date_order,
            fit_options.missing_codes if missing is None else missing,
            fit_options.valid_values if real is None else real,
        )
        table = read_new_rows(frame, [self.designs[part]], read_options)
        return self._predict_table(table, [part])[part]

    def predict_submodels(self, frame: TableLike) -> pd.DataFrame:
        """Predict as `--predict` does: occupancy, and detection if `frame` has its covariates."""
        read_options = replace(self.survey.read_options, sheet=None)
        table = read_new_rows(frame, list(self.designs.values()), read_options)
        labels = ("part", "row")
        frames = self._predict_table(table, select_submodels(table, self.designs), labels)
        return pd.concat(frames, names=labels).reset_index()

    def predict_probabilities(self, rows: pd.DataFrame, submodel: str, source: str) -> pd.DataFrame:
        """Like `predict`, for `rows` that are already parsed, with dates as days."""
        is_complete = rows.notna().all(axis=1).to_numpy()
        values = np.full((4, len(rows)), np.nan)
        if is_complete.any():
            values[:, is_complete] = self.predict_intervals(rows[is_complete], submodel, source)
        probability, error, lower, upper = values
        note = np.where(np.isnan(lower if self.has_intervals else probability), UNDETERMINED, "")
        note = np.where(is_complete, note, "a covariate is missing")
        outside = _name_extrapolated_covariates(rows, self.designs[submodel])
        columns = probability, lower, upper, note, error, outside != "", outside
        return pd.DataFrame(dict(zip(PREDICTION_COLUMNS, columns, strict=True)), index=rows.index)

    def _predict_table(
        self, table: Sheet, submodels: list[str], index_names: tuple[str, ...] = ()
    ) -> dict[str, pd.DataFrame]:
        """Predict each of `submodels` for `table`, and append the table's own columns."""
        rows = {
            submodel: parse_new_covariates(
                table, self.designs[submodel], self.survey.date_covariates
            )
            for submodel in submodels
        }
        input_columns = _copy_input_columns(
            table,
            list(rows.values()),
            self.survey.date_covariates,
            {*PREDICTION_COLUMNS, *index_names},
        )
        frames = {}
        for submodel in submodels:
            predictions = self.predict_probabilities(rows[submodel], submodel, table.source.name)
            frames[submodel] = pd.concat([predictions, input_columns], axis=1)
            frames[submodel].attrs[INPUT_FILES_KEY] = table.files
        return frames


def predict_linear_intervals(
    pipeline: FitPipeline, diagnostics: FitDiagnostics, submodel: str, columns: DesignColumns
) -> Array:
    """Implement `predict_intervals` for one logistic fit, given the new rows' design `columns`."""
    index, (matrix, offset) = SUBMODELS.index(submodel), columns
    scaling = pipeline.scalings[index]
    occupancy_term_count = len(pipeline.scalings[0].unscaling_matrix)
    unscaling_matrix = np.split(pipeline.unscaling_matrix, [occupancy_term_count])[index]
    logit_function = build_linear_function(
        matrix @ unscaling_matrix, matrix @ scaling.shift + offset
    )
    return np.where(
        scaling.is_estimable(matrix),
        diagnostics.compute_probability_intervals(logit_function),
        np.nan,
    )


def _name_extrapolated_covariates(rows: pd.DataFrame, design: Design) -> Array:
    """Return, for each row, the names of the covariates that lie outside their fitted range."""
    names = np.full(len(rows), "", dtype=object)
    for name, fitted in design.data.items():
        if not design.is_factor(name):
            is_outside = ((rows[name] < fitted.min()) | (rows[name] > fitted.max())).to_numpy()
            names[is_outside] += np.where(names[is_outside] == "", name, f", {name}").astype(object)
    return names


def _copy_input_columns(
    table: Sheet,
    covariates: list[pd.DataFrame],
    date_names: frozenset[str],
    reserved_names: set[str],
) -> pd.DataFrame:
    """Copy the input's columns unchanged, so IDs keep leading zeros; parse numeric covariates."""
    numbers = {
        table.get_column(name): values.to_numpy()
        for frame in covariates
        for name, values in frame.select_dtypes("number").items()
        if name not in date_names
    }
    columns = {}
    for column_number, column in enumerate(table.columns, 1):
        name = column.name or f"column_{column_number}"
        while name in reserved_names or name in columns:
            name = f"input_{name}"
        if isinstance(column.cells.dtype, pd.ArrowDtype):  # from a file
            columns[name] = numbers.get(column, column.cells.to_numpy(object, na_value=None))
        else:
            columns[name] = column.cells
    return pd.DataFrame(columns, index=covariates[0].index)
