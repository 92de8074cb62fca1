"""Rank the slides' models of the ibex census."""

import hashlib
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ecostudy.engine.results.store import Rows
from ecostudy.errors import InputError
from ecostudy.numerics.random_streams import create_rng
from ecostudy.papers.ibex import FEATURED_MODEL
from ecostudy.population.census.api import select_model
from ecostudy.population.census.result import Selection
from ecostudy.population.census.selection.candidate_set import RANKING_CRITERIA
from ecostudy.population.census.selection.candidates import FORMS
from ecostudy.population.ibex import IbexConfig

# The terms of models 15 to 22, and again of 24 to 31.
_SHARED_TERMS = (
    "N + snow + N:snow",
    "lnN + snow + lnN:snow",
    "snow + N:snow",
    "snow + lnN:snow",
    "N + N:snow",
    "lnN + lnN:snow",
    "N + snow",
    "lnN + snow",
)
_MODEL_NUMBERS = {
    f"{terms} | threshold, {form}": number
    for form, first_number, last_terms in ((FORMS[1], 15, "N:snow"), (FORMS[2], 24, "lnN:snow"))
    for number, terms in enumerate((*_SHARED_TERMS, last_terms), start=first_number)
}
_TRAJECTORY_COUNT = 2_000
_MIN_REGIME_YEARS = 4  # on each side of the threshold, when it is varied


def _tabulate_models(selection: Selection) -> pd.DataFrame:
    """Tabulate the scores of the numbered threshold models, then of the unnumbered linear ones."""
    ranking = selection.candidates.sort_index()
    ranking = ranking.assign(
        model=ranking["name"].map(_MODEL_NUMBERS).astype("Int64"),
        form=[candidate.form for candidate in selection.candidate_set.candidates],
    )
    ranking = ranking[ranking["model"].notna() | (ranking["form"] == FORMS[0])]
    columns = ["model", "name", "form", "parameters", "empirical_risk", *RANKING_CRITERIA]
    return ranking.sort_values("model", kind="stable")[columns].reset_index(drop=True)


def analyse_census(config: IbexConfig, rows: Rows) -> dict[str, pd.DataFrame]:
    """Rank the models, vary the snow threshold and simulate the featured model.

    Returns the summary tables by name. The study simulates no rows, so `rows` gives only the seed.
    """
    path = Path(config.get_data_source().path)
    if not path.is_file():
        raise InputError(f"the ibex study cannot run: {config.get_data_source().skip_message}")
    file_hash = hashlib.sha256(path.read_bytes()).hexdigest()
    if config.data is None and file_hash != config.sha256:
        raise InputError(
            f"{path} is not the file that was published; delete it, or name it with the `data` key"
        )
    select = partial(
        select_model,
        path,
        threshold="snow",
        first_year=config.first_year,
        last_year=config.last_year,
        candidates=[*_SHARED_TERMS, "N:snow", "lnN:snow"],
        seed=rows.seed,
    )
    selection = select(threshold_value=config.threshold)
    census, models = selection.census, _tabulate_models(selection)
    for row, name in models["name"][models["empirical_risk"].notna()].items():
        predicted = selection.model(name).leave_one_out
        errors = (predicted["count"] - predicted["predicted_count"]).to_numpy()
        models.loc[row, "count_rmse"] = np.sqrt(np.mean(errors**2))
        models.loc[row, "count_root_sse_over_q"] = np.linalg.norm(errors) / len(errors)

    snow = np.sort(census.covariates[census.start_indices, 0])
    sweep = []
    for value in np.unique(snow[_MIN_REGIME_YEARS : 1 - _MIN_REGIME_YEARS]):
        if value > snow[0]:
            scores = _tabulate_models(select(threshold_value=value))[["model", "name", "SRM"]]
            sweep.append(scores.assign(threshold=value, high_years=(snow >= value).sum()))

    featured = selection.model(models.set_index("model")["name"][FEATURED_MODEL])
    start, _, growth = featured.simulate_series(create_rng(rows.seed), _TRAJECTORY_COUNT)
    lower, median, upper = np.exp(np.nanquantile(start + growth, [0.025, 0.5, 0.975], axis=0))
    metadata = {
        "transitions": selection.transition_count,
        **(
            selection.candidate_set.threshold._asdict() if selection.candidate_set.threshold else {}
        ),
        "dennis_taper_p": selection.density_test.p_value,
        "published_file": file_hash == IbexConfig(kind="ibex").sha256,
    }
    return {
        "models": models,
        "thresholds": pd.concat(sweep, ignore_index=True) if sweep else models.iloc[:0, :2],
        "coefficients": featured.coefficients,
        "about": pd.DataFrame([metadata]),
        # These two tables contain third-party data that is not redistributed, so git ignores them.
        "census": pd.DataFrame(
            {
                "year": census.years,
                "count": census.counts,
                "snow": census.covariates[: len(census.years), 0],
            }
        ),
        "predictions": featured.leave_one_out.assign(simulated=median, lower=lower, upper=upper),
    }
