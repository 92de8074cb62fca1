"""Coefficients averaged over a set of models, and the summed weight of each formula term."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ecostudy.inputs.expressions import Expression
from ecostudy.occupancy.survey.comparison.averaging import average_coefficients
from ecostudy.occupancy.survey.formula.candidate_formulas import CandidateFormula
from ecostudy.occupancy.survey.inference.predictions import UNDETERMINED
from ecostudy.typing import Array

INCOMPARABLE = "its meaning differs among the models"
type _ColumnKey = tuple[str, ...]  # equal for a:b and b:a


class _CodedTerm(NamedTuple):
    key: frozenset[Expression]
    name: str
    columns: frozenset[_ColumnKey]


class SubmodelFits(NamedTuple):
    """One submodel of each model that counts in an average."""

    candidate_indices: Array
    coefficients: Sequence[Array]  # each (4, its columns): estimate, standard error and limits
    weights: Array
    deviances: Array


def _get_column_key(name: str) -> _ColumnKey:
    without_spaces = re.sub(r"\s+(?![^\[]*\])", "", name)  # a level in brackets keeps its own
    return tuple(sorted(without_spaces.split(":")))


def _iterate_terms(candidate: CandidateFormula) -> Iterator[_CodedTerm]:
    """Yield the terms of `candidate` that have coefficients, apart from the intercept."""
    design = candidate.design
    for term, columns in zip(design.formula.terms, design.term_columns, strict=True):
        if columns and columns[0] in candidate.column_indices:
            keys = frozenset(_get_column_key(design.terms[column]) for column in columns)
            yield _CodedTerm(frozenset(term), ":".join(variable.text for variable in term), keys)


def sum_term_weights(candidates: Sequence[CandidateFormula], weights: Array) -> pd.DataFrame:
    """Sum the weights of the models that have each term, in descending order of weight.

    `weights` has shape (candidates, candidates of the other submodel).
    """
    names: dict[frozenset[Expression], str] = {}
    indices = defaultdict(list)
    for index, candidate in enumerate(candidates):
        for term in _iterate_terms(candidate):
            names.setdefault(term.key, term.name)
            indices[term.key].append(index)
    rows = [(names[key], weights[rows].size, weights[rows].sum()) for key, rows in indices.items()]
    table = pd.DataFrame(rows, columns=["term", "models", "weight"])
    table = table.astype({"term": str, "models": int, "weight": float})
    return table.sort_values("weight", ascending=False, kind="stable", key=lambda w: w.round(9))


def _get_offset_keys(candidate: CandidateFormula) -> set[frozenset[Expression]]:
    return {frozenset([offset.argument]) for offset in candidate.design.formula.offsets}


def _find_incomparable_columns(candidates: Sequence[CandidateFormula]) -> set[_ColumnKey]:
    """Find the columns of terms that are coded in two ways, or are an offset in another model.

    A factor has a column for each level without an intercept, but one for each contrast with it.
    """
    codings = defaultdict(set)
    all_offsets = {key for candidate in candidates for key in _get_offset_keys(candidate)}
    columns: set[_ColumnKey] = set()
    for candidate in candidates:
        for term in _iterate_terms(candidate):
            codings[term.key].add(term.columns)
            if term.key in all_offsets - _get_offset_keys(candidate):
                columns |= term.columns
    for term_codings in codings.values():
        if len(term_codings) > 1:
            columns.update(*term_codings)
    intercept_candidates = [
        candidate for candidate in candidates if candidate.design.formula.has_intercept
    ]
    if 0 < len(intercept_candidates) < len(candidates):
        columns.add(_get_column_key(intercept_candidates[0].design.terms[0]))
    return columns


def average_submodel(candidates: Sequence[CandidateFormula], fits: SubmodelFits) -> pd.DataFrame:
    """Average each coefficient of any of `candidates`, with 0 for a model that lacks it."""
    names: dict[_ColumnKey, str] = {}
    # The largest candidate determines the order of the rows.
    for candidate in sorted(candidates, key=lambda candidate: -len(candidate.column_indices)):
        for column in candidate.column_indices:
            name = candidate.design.terms[column]
            names.setdefault(_get_column_key(name), name)
    column_indices = {key: column_index for column_index, key in enumerate(names)}
    values = np.zeros((len(fits.weights), 4, len(names)))
    is_present = np.zeros((len(fits.weights), len(names)), dtype=bool)
    for model_index, index in enumerate(fits.candidate_indices):
        terms = candidates[index].design.terms
        columns = [
            column_indices[_get_column_key(terms[i])] for i in candidates[index].column_indices
        ]
        values[model_index][:, columns], is_present[model_index, columns] = (
            fits.coefficients[model_index],
            True,
        )
    averages = average_coefficients(values, is_present, fits.weights, fits.deviances)
    incomparable = _find_incomparable_columns(candidates)
    is_incomparable = np.array([key in incomparable for key in names])
    averages[:, is_incomparable] = np.nan
    headings = ("estimate", "standard_error", "lower", "upper", "conditional_estimate")
    note = np.where(np.isnan(averages[1]), UNDETERMINED, "")
    return pd.DataFrame(
        {
            "term": list(names.values()),
            **dict(zip(headings, averages, strict=True)),
            "note": np.where(is_incomparable, INCOMPARABLE, note),
        }
    )
