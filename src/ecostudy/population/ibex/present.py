"""The ibex study's tables, findings and scorecard entries."""

from collections.abc import Iterator

import pandas as pd

from ecostudy.papers.ibex import LOO_MODEL_GROUPS, build_checks, get_printed_cell
from ecostudy.population.census.selection.candidates import FORMS
from ecostudy.population.ibex import IbexConfig
from ecostudy.population.ibex.figures import build_figures
from ecostudy.report.formatting import format_level, format_number
from ecostudy.report.presentation import AS_WRITTEN, Presentation
from ecostudy.report.tables.table import Table

_CREDIT = (
    " Data: Jacobson et al. 2004, as archived by Peeters et al. 2022 (doi:10.5281/zenodo.5803068)."
)
_TERM_LABELS = {"N": "N", "lnN": "L", "snow": "S", "N:snow": "N·S", "lnN:snow": "L·S"}
_EQUATIONS = {
    "Growth": "y = ln(N[t+1] / N[t]), for the count N. L is ln N, and S the snow depth.",
    "Linear models": "y = a, plus a coefficient times each term that is starred in the tables.",
    "Models 15 to 23": "The same, with coefficients for low snow and for high, except for a.",
    "Models 24 to 32": "The same, with two values of a as well.",
    "Model 26": "y = a₁ + c₁ S + d₁ N S below the threshold, and a₂ + c₂ S + d₂ N S from it on.",
    "SRM": (
        "E / (1 − √(p − p ln p + ln(q) / (2q))), where E is the mean squared residual of q steps,"
        " and p is the number of coefficients (DoF) divided by q. The lowest score wins."
    ),
    "√SSE / q": "The root of the summed squared errors, divided by q. The RMSE is √(SSE / q).",
}


def build_presentation(config: IbexConfig, summaries: dict[str, pd.DataFrame]) -> Presentation:
    """Build the presentation; scorecard checks require the slides' data, years and threshold."""
    models, metadata = summaries["models"], summaries["about"].iloc[0]
    paper_config = IbexConfig(kind="ibex")
    credit = _CREDIT if metadata["published_file"] else ""
    has_paper_design = metadata["published_file"] and all(
        getattr(config, key) == getattr(paper_config, key)
        for key in ("first_year", "last_year", "threshold")
    )
    numbered = models.dropna(subset="model").set_index("model")
    sweep = summaries["thresholds"]
    winners = (
        sweep.sort_values("SRM").drop_duplicates("threshold").sort_values("threshold")
        if len(sweep)
        else sweep
    )
    tables = [
        *_build_srm_tables(models, has_paper_design),
        *_build_leave_one_out_tables(numbered, has_paper_design),
    ]
    tables.append(
        Table(
            "thresholds",
            "The best model by SRM when high snow starts at each observed depth.",
            ["threshold, cm", "model", "terms", "high years", "SRM"],
            [
                [
                    format_level(row.threshold),
                    _format_model_number(row.model),
                    row.name,
                    str(row.high_years),
                    format_number(row.SRM, 4),
                ]
                for row in winners.itertuples()
            ],
            stub=3,
        )
    )
    for table in tables:
        table.caption += credit
    best = models.loc[models["SRM"].idxmin()]
    win_count = int((winners["name"] == best["name"]).sum())
    presentation = Presentation(
        tables,
        build_figures(summaries, winners, credit),
        [
            (
                f"On {metadata['transitions']} transitions, with high snow from"
                f" {metadata['value']:.1f} cm, SRM chooses model"
                f" {_format_model_number(best['model'])} ({best['name']}), with a score of"
                f" {format_number(best['SRM'], 4)}."
            ),
            (
                f"It wins at {win_count} of the {len(winners)} thresholds tried;"
                f" {winners['name'].nunique()} models win at one or more."
            ),
            (
                f"Its leave-one-out error is {format_number(best['count_rmse'])} animals as a root"
                " mean square. The slides' column matches √SSE / q, which is"
                f" {format_number(best['count_root_sse_over_q'])}."
            ),
            (
                "Without snow, the Dennis–Taper test of density dependence gives p ="
                f" {metadata['dennis_taper_p']:.2g}."
            ),
        ],
        {
            "Aims": "To repeat the slides' choice among models of ibex growth.",
            "Data": (
                f"Counts from {config.first_year} to {config.last_year}, each with the snow depth"
                f" of the winter after it.{credit}"
            ),
            "Estimands": (
                "Yearly growth, ln(N[t+1] / N[t]), given the count N, its logarithm L and the snow"
                " depth S."
            ),
            "Methods": (
                "Least squares. In a threshold model every term has a coefficient for low snow and"
                " one for high; models 15 to 23 share an intercept, and 24 to 32 have two."
            ),
            "Performance measures": (
                "The SRM bound, and leave-one-out errors of growth and of abundance."
            ),
        },
        list(build_checks(numbered, metadata["value"])) if has_paper_design else [],
        _EQUATIONS,
    )
    if has_paper_design:
        presentation.add_to_captions(f" Reading: {AS_WRITTEN}.")
    return presentation


def _format_model_number(model: object) -> str:
    return "linear" if pd.isna(model) else str(model)


def _build_srm_tables(models: pd.DataFrame, has_paper_design: bool) -> Iterator[Table]:
    """Yield a table of terms and SRM scores for each model form, in the slides' layout."""
    header = ["model", "const", *_TERM_LABELS.values(), "DoF", "SRM"]
    for form in (*FORMS[1:], FORMS[0]):
        frame = models[models["form"] == form]
        marks = [
            [
                _format_model_number(row.model),
                "*",
                *(
                    "*" if term in row.name.split(" | ")[0].split(" + ") else ""
                    for term in _TERM_LABELS
                ),
            ]
            for row in frame.itertuples()
        ]
        title = "Linear models." if form == FORMS[0] else f"Threshold models with {form}."
        title += " A star marks a term; DoF counts the coefficients."
        rows = [
            [*mark, str(parameter_count), format_number(score, 4)]
            for mark, parameter_count, score in zip(
                marks, frame["parameters"], frame["SRM"], strict=True
            )
        ]
        table = Table("srm", title, header, rows, data="models", part=marks[0][0] if marks else "")
        if has_paper_design and form != FORMS[0]:
            table.printed = Table(
                "srm",
                title,
                header,
                [
                    [
                        *mark,
                        get_printed_cell("parameters", mark[0]),
                        get_printed_cell("SRM", mark[0]),
                    ]
                    for mark in marks
                ],
            )
        yield table


def _build_leave_one_out_tables(numbered: pd.DataFrame, has_paper_design: bool) -> Iterator[Table]:
    """Yield a table of leave-one-out errors for each group of models in the slides."""
    columns = ["LOO", "count_root_sse_over_q", "count_rmse"]
    for group in LOO_MODEL_GROUPS:
        title = f"Leave-one-out errors of models {group[0]} to {group[-1]}."
        rows = [[str(model), *map(format_number, numbered.loc[model, columns])] for model in group]
        table = Table(
            "leave_one_out",
            title,
            ["model", "growth, MSE", "abundance, √SSE / q", "abundance, RMSE"],
            rows,
            data="models",
            part=str(group[0]),
        )
        if has_paper_design:
            rows = [
                [str(model), *(get_printed_cell(column, model) for column in columns[:2])]
                for model in group
            ]
            table.printed = Table("leave_one_out", title, ["model", "growth", "abundance"], rows)
        yield table
