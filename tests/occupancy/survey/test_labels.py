"""Outputs identify sites as the input does, and levels are neither split nor merged."""

import json
import unicodedata

import numpy as np
import pandas as pd
import pytest

from ecostudy import InputError, compare_occupancy, fit_occupancy
from tests.support import survey_inputs
from tests.support.projects import run_ecostudy
from tests.support.survey_inputs import (
    SITE_COUNT,
    Y,
    assert_same_fit,
    draw_long,
    draw_wide,
    fit_once,
    save_csv,
)

as_input = survey_inputs.as_input
WIDE = draw_wide()
RESULTS = ["visits", "detections", "occupancy", "posterior"]


def assign_habitats(*levels):
    return WIDE.assign(habitat=np.resize(levels, SITE_COUNT))


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--subsets"], ["--model", "splines"]], ids=str)
def test_every_output_has_the_ids_without_the_site_option(options, tmp_path):
    frame = WIDE.assign(site=np.arange(SITE_COUNT)[::-1] + 1, elev=WIDE["elev"].drop(5))
    save_csv(tmp_path, frame)
    command = ["survey.csv", "--occupancy", "elev", "--predict", "survey.csv", "--fit-test", 0]
    run_ecostudy("occupancy", *command, "--out", "out", *options, directory=tmp_path)
    posterior = pd.read_csv(tmp_path / "out/posterior.csv").merge(frame, on="site")
    assert posterior["site"].tolist() == frame["site"].drop(5).tolist()
    assert posterior["detections"].tolist() == posterior[Y].sum(axis=1).tolist()
    predictions = pd.read_csv(tmp_path / "out/predictions.csv").query("part == 'occupancy'")
    assert predictions["site"].tolist() == frame["site"].tolist()
    excluded = json.loads((tmp_path / "out/result.json").read_text())["left_out"]
    assert excluded == [{"row": 7, "site": "35", "what": "site", "reason": "no elev"}]


@pytest.mark.parametrize(
    ("frame", "site", "expected"),
    [
        (WIDE.drop(columns=["site", "elev"]), None, ["row"]),
        (WIDE.rename(columns={"site": "SITE"}).iloc[:, ::-1], None, ["site", "row"]),
        (WIDE.rename(columns={"site": "Teich"}), None, ["Teich", "row"]),
        (WIDE.rename(columns={"site": "plot_id"}).iloc[:, ::-1], None, ["plot_id", "row"]),
        (WIDE.rename(columns={"site": "plot"}), "plot", ["site", "plot"]),
        (WIDE.assign(plot=WIDE["site"], site="north"), "plot", ["plot"]),
        (WIDE.assign(year=2020), ["site", "year"], ["site", "year"]),
        (WIDE.rename(columns={"site": "row"}), "row", ["site", "input_row"]),
    ],
)
def test_ids_keep_their_headings_and_a_row_number_is_not_a_site(frame, site, expected, as_input):
    comparison = compare_occupancy(as_input(frame), site=site)
    for result in (fit_once(as_input(frame), site=site), comparison):
        assert result.posterior.columns.tolist() == [*expected, *RESULTS]
        assert {*result.left_out} == {"row", *expected, "what", "reason"}
        if expected != ["row"]:
            assert result.posterior[expected[0]].tolist() == WIDE["site"].tolist()


def test_row_names_are_sites_unless_they_are_numbers(tmp_path):
    named = save_csv(tmp_path, WIDE[Y].set_axis(WIDE["site"].tolist()), index=True)
    assert fit_once(named).posterior["site"].tolist() == WIDE["site"].tolist()
    assert "site" not in fit_once(save_csv(tmp_path, WIDE[Y], index=True)).posterior


def test_repeated_ids_are_labelled_with_a_distinguishing_column():
    frame = WIDE.assign(site=WIDE.index % 20, slope=np.repeat(["east", "west"], 20))
    assert not fit_once(frame).posterior.duplicated(["site", "slope"]).any()


@pytest.mark.parametrize(
    "spellings",
    [
        ("forêt", unicodedata.normalize("NFD", "forêt")),
        ("wet heath", "wet\u00a0heath"),
        ("wood", "wood\u200b"),
        ("field", "\ufb01eld"),
    ],
)
def test_unicode_forms_are_one_level(spellings, as_input):
    first, second = spellings
    fit = fit_once(as_input(assign_habitats(second, "bog", first)), occupancy="habitat")
    assert_same_fit(fit, fit_once(assign_habitats(first, "bog", first), occupancy="habitat"))
    assert fit.predict(pd.DataFrame({"habitat": spellings}))["probability"].nunique() == 1


def test_a_site_number_in_full_width_digits_is_the_same_site(as_input):
    frame = draw_long()
    frame["site"] = (pd.factorize(frame["site"])[0] + 1).astype(str)
    expected = fit_once(frame, site="site")
    frame.loc[frame.index[0], "site"] = "\N{FULLWIDTH DIGIT ONE}"
    actual = fit_once(as_input(frame), site="site")
    assert actual.site_count == expected.site_count
    assert_same_fit(actual, expected)


def test_unicode_forms_are_one_site_which_keeps_its_spelling(as_input):
    frame = draw_long().assign(site=lambda f: "e\u0301" + f["site"])
    mixed = frame.assign(
        site=frame["site"].where(frame["visit"] < 3, frame["site"].str.normalize("NFC"))
    )
    covariates = pd.DataFrame({"site": "é" + WIDE["site"], "x": WIDE["elev"]})[::-1]
    fit = fit_once(as_input(mixed), site="site", join=covariates, occupancy="x")
    assert_same_fit(fit, fit_once(WIDE, occupancy="elev"))
    assert fit.posterior["site"].tolist() == frame["site"].unique().tolist()


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    ("common", "typo"),
    [
        ("wood", "wood."),
        ("wood", "Wood"),
        ("wood", "(wood)"),
        ("oak-pine", "oak pine"),
        ("oak_pine", "oakpine"),
        ("A1", "A-1"),
        ("St. Anne's", "St Annes"),
        ("0-5 m", "0 – 5 m"),
    ],
)
def test_levels_that_differ_in_punctuation_are_rejected(common, typo, dtype):
    frame = assign_habitats(common, "heath")
    frame.loc[0, "habitat"] = typo
    frame = frame.astype({"habitat": dtype})
    with pytest.raises(InputError, match=r"row 0: habitat is .* differ only in") as error:
        fit_once(frame, occupancy="habitat")
    assert f"real={typo!r}" in str(error.value)
    assert len(fit_once(frame, occupancy="habitat", real=typo).coefficients) == 4


@pytest.mark.parametrize(
    "levels",
    [
        ("<5", ">5", "≥5"),
        ("A+", "A-", "A", "A*"),
        ("1.5 m", "15 m", "1-5 m", "-15 m"),
        (".5 m", "5 m"),
        ("+N", "-N", "N"),
        ("*", "**", "?", "+"),
        ("(1,25]", "(12,5]"),
        ("côte", "cote", "côté"),
    ],
)
def test_meaningful_differences_stay_levels(levels):
    fit = fit_occupancy(assign_habitats(*levels), occupancy="habitat", starts=1)
    assert set(fit.survey.site_covariates["habitat"]) == set(levels)
