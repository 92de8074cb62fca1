"""Many populations in one table, and the manual's worked example."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from ecostudy import InputError, select_model, select_models
from ecostudy.population.census.fits.random_cache import draw_cached
from tests.support.projects import EXAMPLES, ROOT, run_ecostudy

FILE = EXAMPLES / "simulated_herds.csv"
OPTIONS = {"covariates": "snow", "harvest": "cull", "delay": 1, "quasi_extinction": 400}


@pytest.fixture
def herds():
    return pd.read_csv(FILE)


def extract_results(populations):
    return populations.table.set_index("population").drop(columns=["note", "error"]).sort_index()


def test_each_population_equals_its_separate_analysis_and_failures_are_isolated():
    populations = select_models(FILE, "herd", **OPTIONS)
    assert list(populations) == ["north", "south", "east", "island"]
    assert list(populations.failed) == ["island"]
    *rows, island = populations.as_dict()["populations"]
    assert "row 130: N is 0 in 1994" in island["error"] and island["model"] is None
    for row in rows:
        expected = select_model(FILE, where={"herd": row["population"]}, **OPTIONS).as_dict()
        assert (row["model"], row["error"]) == (expected["selected"]["SRM"], None)
        assert row["weight"] == expected["candidates"][0]["weight"]
        for key in ("growth_rate", "carrying_capacity"):
            actual = [row[key], row[f"{key}_lower"], row[f"{key}_upper"]]
            assert actual == [expected[key][field] for field in ("estimate", "lower", "upper")]
        assert row["forecast_upper"] == expected["forecast"][-1]["upper"]
        assert row["quasi_extinction"] == expected["quasi_extinction"][-1]["probability"]
        assert row["dennis_taper_p"] == expected["dennis_taper"]["p_value"]
        assert row["residual_p"] == expected["residual_test"]["p_value"]
    with pytest.raises(InputError, match="N is 0"):
        populations["island"]
    with pytest.raises(InputError, match="did you mean 'north'"):
        populations["nort"]


def test_cached_draws_equal_those_of_the_generator():
    for seed, years in [(0, 7), (0, 7), (0, 8), (1, 7), (0, 7)]:
        cached_rng, reference_rng = np.random.default_rng(seed), np.random.default_rng(seed)
        assert (
            reference_rng.integers(years, size=(3, 5))
            == draw_cached(cached_rng, "integers", years, size=(3, 5)).T
        ).all()
        assert (
            draw_cached(cached_rng, "standard_normal", size=(4,))
            == reference_rng.standard_normal(4)
        ).all()
        assert (
            cached_rng.integers(1000, size=3).tolist()
            == reference_rng.integers(1000, size=3).tolist()
        )


def test_results_are_invariant_to_layout_and_joined_tables(herds):
    expected = extract_results(select_models(herds, "herd", **OPTIONS))
    shuffled = herds.sample(frac=1, random_state=0)
    wide = herds.pivot(index="herd", columns="year", values="N").reset_index()
    weather = herds[["year", "snow"]].drop_duplicates()
    joined = [weather, shuffled[["herd", "year", "cull"]]]
    for frame, join in ((shuffled, ()), (herds[["herd", "year", "N"]], joined), (wide, joined)):
        actual = extract_results(select_models(frame, "herd", join=join, **OPTIONS))
        pd.testing.assert_frame_equal(actual, expected)


def test_two_columns_identify_a_population_and_notes_are_per_population(herds):
    herds.loc[50, "N"] = -9
    frame = herds.assign(era=1 + (herds["year"] > 2005))
    table = select_models(frame, ["herd", "era"], missing=-9).table.set_index("population")
    assert len(table) == 8
    assert list(table.index[table["note"].str.contains("code for missing", na=False)]) == [
        "south 1"
    ]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        (None, {}, "row 3: herd is missing"),
        ("North", {}, "spell a level one way"),
        ("north", {"by": "heard"}, "did you mean 'herd'"),
        ("north", {"count": "n_total"}, "no population can be analysed.*no column 'n_total'"),
    ],
)
def test_a_file_level_error_raises_one_message(herds, name, options, expected):
    herds.loc[3, "herd"] = name
    with pytest.raises(InputError, match=expected):
        select_models(herds, **{"by": "herd", **options})


def test_population_names_are_unicode_normalised(herds):
    herds["herd"] = herds["herd"].replace("north", "Ras\u00e9")
    herds.loc[3, "herd"] = "Rase\u0301"
    assert select_models(herds, "herd")["Ras\u00e9"].transition_count == 37


def test_population_names_are_escaped_in_csv_and_latex(herds, tmp_path):
    select_models(herds.replace({"north": "=1+1", "south": "50% & $"}), "herd").save(tmp_path)
    assert "\n'=1+1," in (tmp_path / "populations.csv").read_text()
    assert r"50\% \& \$ &" in (tmp_path / "populations.tex").read_text()


@pytest.mark.slow
def test_the_manuals_example_writes_the_documented_files_and_estimates(tmp_path):
    manual = (ROOT / "docs" / "census.md").read_text(encoding="utf-8")
    (tmp_path / "examples").symlink_to(EXAMPLES)
    command = re.search(r"```sh\necostudy ([^`]*)```", manual)[1]
    run_ecostudy(*shlex.split(command.replace("\\\n", "")), directory=tmp_path)
    north = tmp_path / "north"
    assert {"census.pdf", "ranking.tex", "candidates.csv"} <= {p.name for p in north.iterdir()}
    assert "carrying capacity & 875.3 & 848.8" in (north / "headline.tex").read_text()
    capacity = json.loads((north / "result.json").read_text())["carrying_capacity"]
    assert capacity["lower"] < 900 < capacity["upper"]  # as in examples/make_herds.py
