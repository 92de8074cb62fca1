"""Visits to different locations, seasons or species are not merged unless the user requests it."""

import numpy as np
import pandas as pd
import pytest

from ecostudy import InputError, compare_occupancy
from tests.support import survey_inputs
from tests.support.projects import run_ecostudy
from tests.support.survey_inputs import (
    Y,
    assert_same_fit,
    draw_long,
    draw_wide,
    fit_once,
    save_csv,
)

as_input = survey_inputs.as_input
LONG = draw_long()
SITE_INDEX = LONG.index // 4


def assign_dates(frame, start, step_days=7):
    days = pd.Timestamp(start) + pd.to_timedelta((frame["visit"] - 1) * step_days, "D")
    return frame.assign(date=days).drop(columns=["visit", "elev"])


def stack_seasons(first, second, step_days=7):
    seasons = [assign_dates(LONG, first, step_days), assign_dates(draw_long(1), second, step_days)]
    return pd.concat(seasons, ignore_index=True)


BOTH_SEASONS = pd.concat([draw_wide(), draw_wide(1)], ignore_index=True)[Y]


@pytest.mark.parametrize("heading", ["valley", "Tal"])
@pytest.mark.parametrize("reused_count", [1, 6, 20])
def test_reused_site_numbers_are_rejected(heading, reused_count, as_input):
    plot = np.where(SITE_INDEX < 20, SITE_INDEX, SITE_INDEX - reused_count)
    frame = pd.DataFrame(
        {heading: np.where(SITE_INDEX < 20, "e", "w"), "plot": plot, "y": LONG["y"]}
    )
    message = f"{heading} differs within {reused_count} of .*'{heading}', 'plot'.*pool='{heading}'"
    with pytest.raises(InputError, match=message):
        fit_once(as_input(frame), site="plot")
    assert_same_fit(fit_once(as_input(frame), site=[heading, "plot"]), fit_once(draw_wide()))
    assert fit_once(as_input(frame), site="plot", pool=heading).site_count == 40 - reused_count


def test_reused_numbers_are_rejected_in_a_file_sorted_by_them():
    plot = np.where(SITE_INDEX < 20, SITE_INDEX, SITE_INDEX - 6)
    frame = pd.DataFrame({"Tal": SITE_INDEX // 20, "plot": plot, "y": LONG["y"]})
    with pytest.raises(InputError, match="Tal differs within 6"):
        fit_once(frame.sort_values("plot", kind="stable"), site="plot")


@pytest.mark.parametrize("seed", range(12))
def test_unused_visit_covariates_are_not_taken_for_site_ids(seed):
    rng = np.random.default_rng(seed)
    frame = LONG.assign(
        observer=rng.choice(["ann", "bo"], len(LONG)),
        rain=rng.random(len(LONG)) < 0.03,
        month=5 + (LONG["visit"] > 2),
        crew=np.where(LONG["visit"] > rng.integers(1, 5, 40)[SITE_INDEX], "b", "a"),
        wind=rng.integers(0, 4, len(LONG)),
    )
    frame = frame[rng.random(len(frame)) > 0.2 * (seed % 2)]
    frame = frame.sort_values([["site", "visit"], ["visit", "site"], ["y"]][seed % 3])
    assert fit_once(frame, site="site").site_count == frame["site"].nunique()


@pytest.mark.parametrize("options", [{"visit": "date"}, {}, {"detection": "doy(date)"}], ids=str)
@pytest.mark.parametrize(
    ("first", "second", "step_days", "names"),
    [
        ("2019-05-13", "2023-05-13", 7, ["2019", "2023"]),
        ("2019-08-13", "2020-04-13", 7, ["2019", "2020"]),
        ("2019-11-20", "2020-11-20", 25, ["2019/20", "2020/21"]),
    ],
)
def test_seasons_are_split_or_pooled_only_on_request(first, second, step_days, names, options):
    frame = stack_seasons(first, second, step_days)
    with pytest.raises(InputError, match=r"different seasons.*season='date'.*pool='date'"):
        fit_once(frame, site="site", **options)
    split = fit_once(frame, site="site", season="date")
    assert_same_fit(split, fit_once(BOTH_SEASONS))
    assert split.posterior["season"].unique().tolist() == names
    assert fit_once(frame, site="site", pool="date", **options).site_count == 40
    second_only = fit_once(frame, site="site", season="date", where={"season": names[1]})
    assert_same_fit(second_only, fit_once(draw_wide(1)))


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%Y%m%d", "%d %b %Y"])
def test_seasons_are_detected_in_any_date_format(form, as_input):
    frame = stack_seasons("2019-05-01", "2020-05-01", 1)
    with pytest.raises(InputError, match="different seasons"):
        fit_once(as_input(frame.assign(date=frame["date"].dt.strftime(form))), site="site")


def test_seasons_are_detected_in_spreadsheet_serial_dates(as_input):
    frame = stack_seasons("2019-05-01", "2020-05-01")
    frame["date"] = (frame["date"] - pd.Timestamp("1899-12-30")).dt.days.where(frame.index != 3)
    with pytest.raises(InputError, match="from 2019-05-01 to 2020-05-22"):
        fit_once(as_input(frame), site="site")
    assert fit_once(as_input(frame.dropna()), site="site", season="date").site_count == 80
    with pytest.raises(InputError, match=r"row \d: date is missing"):
        fit_once(as_input(frame), site="site", season="date")


def test_visit_numbers_that_restart_each_season_need_the_season_option():
    frame = stack_seasons("2019-05-01", "2020-05-01").assign(visit=lambda f: f.index % 4)
    with pytest.raises(InputError, match=r"has visit 0 twice.*season='date'"):
        fit_once(frame, site="site", visit="visit")
    split = fit_once(frame, site="site", visit="visit", season="date")
    assert_same_fit(split, fit_once(BOTH_SEASONS))


@pytest.mark.parametrize("typo", ["CAM00", "cam-00", "cam00."])
def test_a_second_spelling_of_a_site_id_is_rejected(typo, as_input):
    frame = LONG.assign(site=LONG["site"].where(LONG.index != 1, typo))
    with pytest.raises(InputError, match=f"site is '{typo}' here and 'cam00' elsewhere"):
        fit_once(as_input(frame), site="site")
    assert fit_once(as_input(frame), site="site", real=typo).site_count == 41


@pytest.mark.parametrize(("start", "step_days"), [("2019-12-10", 14), ("2019-03-01", 75)])
def test_one_long_or_winter_season_is_accepted(start, step_days, as_input):
    frame = assign_dates(LONG, start, step_days).assign(year=lambda f: f["date"].dt.year)
    frame["date_entered"] = frame["date"] + pd.to_timedelta(frame.index % 3 * 400, "D")
    assert_same_fit(fit_once(as_input(frame), site="site"), fit_once(draw_wide()))


@pytest.mark.slow
def test_the_command_splits_seasons_and_can_compare_them(tmp_path):
    frame = stack_seasons("2019-05-13", "2020-05-13")
    path = save_csv(tmp_path, frame)
    assert "80 sites" in run_ecostudy("occupancy", path, "--site", "site", "--season", "date")
    assert "40 sites" in run_ecostudy("occupancy", "--site", "site", "--pool", "date", path)
    comparison = compare_occupancy(frame, "y", "season", site="site", season="date", subsets=True)
    expected = fit_once(BOTH_SEASONS.assign(t=np.repeat([0, 1], 40)), occupancy="t")
    assert comparison.largest.log_likelihood == pytest.approx(expected.log_likelihood)


@pytest.mark.parametrize("heading", ["year", "Season", "species_code"])
def test_stacked_years_are_not_pooled(heading, as_input):
    frame = pd.concat([LONG.assign(**{heading: 1}), draw_long(1).assign(**{heading: 2})])
    frame = frame.drop(columns=["visit", "elev"]).sample(frac=1, random_state=0)
    for options in ({}, {"detection": heading}):
        with pytest.raises(InputError, match=f"{heading} differs within 40 .*'site', '{heading}'"):
            fit_once(as_input(frame), site="site", **options)
    assert_same_fit(fit_once(as_input(frame), site=["site", heading]), fit_once(BOTH_SEASONS))
    assert "pooled" in fit_once(as_input(frame), site="site", pool=heading).summary()


def test_a_wide_table_s_seasons_are_not_pooled(as_input):
    stacked = pd.concat([draw_wide().assign(year=2019), draw_wide(1).assign(year=2020)])
    with pytest.raises(InputError, match=r"differ in year.*site=..site., .year."):
        fit_once(as_input(stacked))
    assert "year" in fit_once(as_input(stacked), occupancy="year").posterior

    days = ["2019-05-01", "2019-06-01", "2021-05-01", "2021-06-01"]
    dated = draw_wide().assign(**{f"date{index + 1}": day for index, day in enumerate(days)})
    with pytest.raises(InputError, match=r"different seasons.*observed='FIRST:LAST'"):
        fit_once(as_input(dated))
    assert fit_once(as_input(dated), observed="y3:y4").survey.detection_columns == ["y3", "y4"]
    assert_same_fit(fit_once(as_input(dated), pool="date"), fit_once(draw_wide()))

    with pytest.raises(InputError, match=r"differ in year.*pool='year'"):
        fit_once(as_input(draw_wide().assign(year1=2019, year2=2019, year3=2020, year4=2020)))

    by_year = draw_wide()[Y].set_axis(["y20191", "y20192", "y20201", "y20202"], axis=1)
    with pytest.raises(InputError, match=r"years 2019, 2020.*observed='y20191,y20192', or"):
        fit_once(as_input(by_year))
    assert_same_fit(fit_once(as_input(by_year), observed="y20191:y20202"), fit_once(draw_wide()))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"season": "date"}, "needs `site`"),
        ({"site": "site", "season": "y"}, "takes a column of dates"),
        ({"site": "site", "season": "date", "pool": "date"}, "splits the seasons that"),
        ({"site": "site", "pool": "dat"}, "did you mean 'date'"),
    ],
)
def test_misused_options_are_rejected(options, expected):
    with pytest.raises(InputError, match=expected):
        fit_once(assign_dates(LONG, "2019-05-01"), **options)
