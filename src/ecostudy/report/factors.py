"""Plot and tabulate each performance measure against each factor that varies."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from ecostudy.numerics.batching import split_batches
from ecostudy.report.figures.lines import MAX_LINES, draw_lines
from ecostudy.report.formatting import format_identifier, format_level, format_list, format_number
from ecostudy.report.measures import MCSE_NOTE, Quantity, View, build_measures_table
from ecostudy.report.presentation import Figure, Presentation

_MAX_FACETS, _MAX_PANEL_ROWS = 4, 4
_MAX_TREND_SERIES = 8
PoolFunction = Callable[[pd.DataFrame, Sequence[str], Sequence[str], Sequence[str]], pd.DataFrame]


def find_varying_factors(frame: pd.DataFrame, factors: Sequence[str]) -> list[str]:
    """Return the `factors` with more than one level in `frame`. NaN counts as a level."""
    return [name for name in factors if frame[name].nunique(dropna=False) > 1]


def describe_grid(frame: pd.DataFrame, factors: Sequence[str]) -> str:
    """List each factor's levels, as in "sites 50 and 100; visits 3"."""
    levels_by_factor = {name: frame[name].dropna().unique() for name in factors}
    return "; ".join(
        f"{format_identifier(name)} {format_list(levels)}"
        for name, levels in levels_by_factor.items()
        if len(levels)
    )


def build_views(frame: pd.DataFrame, factors: Sequence[str], facet: str | None) -> Iterator[View]:
    """Yield a `View` for each varying factor, in reverse order of `factors`.

    Factors whose levels correspond one to one share a view. `facet` is the preferred factor for
    panels, and gets a view of its own only if nothing varies independently of it.
    """
    varying_factors = find_varying_factors(frame, factors)
    settings = frame[varying_factors].drop_duplicates()
    covered_factors: list[str] = []
    for factor in reversed(varying_factors):
        level_count = settings[factor].nunique(dropna=False)
        linked = [
            other
            for other in varying_factors
            if other != factor
            and settings[other].nunique(dropna=False) == level_count
            and len(settings[[factor, other]].drop_duplicates()) == level_count
        ]
        is_facet_only = factor == facet and len(varying_factors) > len(linked) + 1
        if factor in covered_factors or is_facet_only:
            continue
        covered_factors += linked
        other_factors = [name for name in varying_factors if name != factor and name not in linked]
        view_settings = settings
        if other_factors:
            # In a one-at-a-time grid, averaging all rows would mix in other factors' blocks.
            group_sizes = settings.groupby(other_factors, dropna=False)[factor].transform("size")
            if group_sizes.max() < 2:
                continue
            view_settings = settings[group_sizes == group_sizes.max()]
        averaged_factors = find_varying_factors(view_settings, other_factors)
        facet_factor = facet if facet in averaged_factors else None
        if facet_factor is None and len(averaged_factors) == 1:
            facet_factor = averaged_factors[0]
        if facet_factor and view_settings[facet_factor].nunique(dropna=False) > _MAX_FACETS:
            facet_factor = None
        if facet_factor:  # a factor that is fixed within each facet is not averaged over
            by_facet = view_settings.groupby(facet_factor, dropna=False)
            averaged_factors = [
                name for name in averaged_factors if by_facet[name].nunique(dropna=False).max() > 1
            ]
        yield View(factor, linked, facet_factor, averaged_factors, view_settings)


def present_by_factor(
    frame: pd.DataFrame,
    differences: pd.DataFrame | None,
    factors: Sequence[str],
    series: str,
    measures: Sequence[Quantity],
    pool: PoolFunction,
    *,
    facet: str | None = None,
    data: tuple[str, str] = ("summary", "differences"),
    counts: Sequence[str] = ("failed",),
) -> Presentation:
    """Build a table and a figure of `measures` for each varying factor.

    Parameters
    ----------
    frame : DataFrame
        One row per setting and series, with the factors, the measures and `failed`.
    differences : DataFrame or None
        Paired differences with the same columns. They get their own tables and figures.
    factors : sequence of str
        The factor columns.
    series : str
        The column that names each line.
    measures : sequence of Quantity
        The trend of the first is also reported as a finding.
    pool : callable
        `(frame, by, measures, counts)` → the means over rows that share `by`.
    facet : str, optional
        The preferred factor for panels.
    data : (str, str)
        The names of the summaries that `frame` and `differences` come from.
    counts : sequence of str
        Count columns, which are summed.
    """
    presentation = Presentation()
    for view in reversed(list(build_views(frame, factors, facet))):
        for source, prefix in ((frame, "by"), (differences, "difference_by")):
            if source is None or source.empty:
                continue
            rows = source.merge(view.settings, on=list(view.settings))
            available_measures = [
                measure
                for measure in measures
                if measure.column in rows and rows[measure.column].notna().any()
            ]
            if not available_measures:
                continue
            labels = [*filter(None, [view.facet]), view.factor, *view.linked, series]
            count_columns = [name for name in counts if name in rows]
            columns = [measure.column for measure in available_measures]
            pooled = pool(rows, labels, columns, count_columns)
            name, is_paired = f"{prefix}_{view.factor}", source is differences
            caption = f"{'Paired differences' if is_paired else 'Each measure'} by {view.name}"
            caption += (
                f", averaged over {format_list(map(format_identifier, view.averaged))}."
                if view.averaged
                else "."
            )
            summary = data[1] if is_paired else data[0]
            presentation.tables.append(
                build_measures_table(
                    name,
                    caption + MCSE_NOTE,
                    pooled,
                    labels,
                    available_measures,
                    summary,
                    count_columns,
                )
            )
            note = " Bands reach two Monte Carlo standard errors."
            if pooled[series].nunique() > MAX_LINES:
                note += f" Only the first {MAX_LINES} lines are drawn."
            if np.isinf(pooled[columns]).any(axis=None):
                note += " Infinite means, which the table shows, are not drawn."
                pooled = pooled.replace([np.inf, -np.inf], np.nan)
            plot_view, series_order = view, list(frame[series].unique())
            if view.facet and pooled[series].nunique() == 1:
                # One method's designs are easier to compare as lines than as panels.
                names = [
                    f"{format_identifier(view.facet)} {format_level(value)}"
                    for value in pooled[view.facet]
                ]
                pooled, plot_view = pooled.assign(**{series: names}), view._replace(facet=None)
            draw = partial(
                draw_lines,
                frame=pooled,
                view=plot_view,
                series=series,
                is_difference=is_paired,
                series_order=series_order,
            )
            pages = _paginate_figures(
                name, caption + note, draw, available_measures, bool(plot_view.facet)
            )
            presentation.figures += [page._replace(data=summary) for page in pages]
            if not is_paired and available_measures[0] == measures[0]:
                overall = pool(rows, [view.factor, series], [available_measures[0].column], [])
                presentation.findings += _describe_trend(
                    overall, view.factor, series, available_measures[0]
                )
    return presentation


def _paginate_figures(
    name: str, caption: str, draw: Callable[..., None], measures: list[Quantity], has_facets: bool
) -> Iterator[Figure]:
    """Split `measures` over figures. With facets, each measure takes a row of panels."""
    page_size = _MAX_PANEL_ROWS if has_facets else len(measures)
    for page, batch in enumerate(split_batches(len(measures), page_size), start=1):
        suffix = f"_{page}" if page > 1 else ""
        yield Figure(name + suffix, caption, partial(draw, measures=measures[batch]))


def _describe_trend(frame: pd.DataFrame, factor: str, series: str, measure: Quantity) -> list[str]:
    """Describe how `measure` changes from the first level of `factor` to the last.

    Returns one sentence, or none if `factor` has fewer than two levels with a value.
    """
    frame = frame.dropna(subset=[factor, measure.column]).sort_values(factor, kind="stable")
    if frame[factor].nunique() < 2:
        return []
    endpoints = [
        frame[frame[factor] == endpoint].set_index(series)
        for endpoint in frame[factor].iloc[[0, -1]]
    ]
    scale, unit = (100, "%") if measure.is_proportion else (1, "")
    changes = [
        " to ".join(
            format_number(scale * endpoint.loc[name, measure.column]) + unit
            for endpoint in endpoints
        )
        + f" ({name})"
        for name in endpoints[0].index.intersection(endpoints[1].index)[:_MAX_TREND_SERIES]
    ]
    level_range = " to ".join(format_level(endpoint[factor].iloc[0]) for endpoint in endpoints)
    return [
        f"As {format_identifier(factor)} goes from {level_range}, {measure.label} goes on"
        f" average from {format_list(changes)}."
    ]
