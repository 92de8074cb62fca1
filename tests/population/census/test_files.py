"""Census files with logarithms, levels, expressions, decimal years and population keys."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ecostudy import InputError, select_model, select_models
from tests.support.projects import run_ecostudy


@pytest.fixture
def census():
    rng = np.random.default_rng(1)
    snow, is_mild = rng.uniform(1, 9, 25).round(1), rng.random(25) < 0.5
    growth = 0.3 - 0.25 * np.log(snow) + 0.15 * is_mild + rng.normal(0, 0.05, 25)
    counts = (500 * np.exp(growth.cumsum() - growth)).round()
    frame = pd.DataFrame({"year": range(1996, 2021), "N": counts, "snow": snow})
    return frame.assign(winter=np.where(is_mild, "mild", "hard"))


@pytest.fixture(params=["frame", "file"])
def input_factory(request, tmp_path):
    """A function that passes a frame on unchanged, or as the path of a CSV file."""

    def convert_frame(frame, name="input.csv"):
        if request.param == "frame":
            return frame
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return convert_frame


def assert_same_fit(actual, expected):
    assert_allclose(actual.candidates["AICc"], expected.candidates["AICc"])
    assert_allclose(actual.coefficients["estimate"], expected.coefficients["estimate"])
    assert_allclose(actual.forecast["median"], expected.forecast["median"])


@pytest.mark.parametrize(("log_base", "base"), [("e", np.e), (10, 10), ("2", 2), (np.e, np.e)])
def test_logarithms_give_the_fit_of_the_counts(census, input_factory, log_base, base):
    census["N"] /= 500  # so that logarithms are negative, zero and positive
    logged = census.assign(N=np.log(census["N"]) / np.log(base))
    selection = select_model(input_factory(logged), covariates="snow", log_base=log_base)
    assert_same_fit(selection, select_model(census, covariates="snow"))
    assert "N holds logarithms to base" in selection.summary()


@pytest.mark.parametrize("log_base", [1, 0.5, "ten", True, np.inf, [10]])
def test_an_invalid_base_is_rejected(census, log_base):
    with pytest.raises(InputError, match="log_base must be 'e' or a number above 1"):
        select_model(census, log_base=log_base)


def test_a_probable_mistake_about_logarithms_is_reported(census):
    with pytest.raises(InputError, match=r"N is 500, and e\^500 is not a plausible count"):
        select_model(census, log_base="e")
    with pytest.raises(InputError, match="if the counts are logarithms, give `log_base`"):
        select_model(census.assign(N=-np.log(census["N"])))
    for name, is_noted in {"logN": True, "ln_count": True, "loggerheads": False}.items():
        notes = select_model(census.rename(columns={"N": name}), count=name).census.notes
        assert any("`log_base`" in note for note in notes) == is_noted


def test_two_levels_are_coded_0_and_1(census, input_factory, tmp_path):
    census.loc[7, "winter"] = None
    options = {"covariates": "winter", "candidates": ["winter"]}
    selection = select_model(input_factory(census), **options)
    coded = census.assign(winter=census["winter"].map({"hard": 0, "mild": 1}))
    assert_same_fit(selection, select_model(coded, **options))
    assert selection.as_dict()["levels"] == {"winter": ["hard", "mild"]}
    assert selection.summary().count("winter is 1 for 'mild' and 0 for 'hard'.") == 2


def test_a_categorical_keeps_its_order_and_numeric_categories_stay_numbers(census):
    census["winter"] = pd.Categorical(census["winter"], ["mild", "hard", "unused"])
    assert select_model(census, covariates="winter").census.levels == {"winter": ["mild", "hard"]}
    categorical = census.assign(snow=pd.Categorical(census["snow"]))
    assert_same_fit(*(select_model(frame, covariates="snow") for frame in (categorical, census)))


def test_levels_are_stated_for_many_populations(census, input_factory):
    frame = pd.concat([census.assign(herd="a"), census.assign(herd="b", winter="mild")])
    herds = select_models(input_factory(frame), "herd", covariates="winter")
    assert "winter is 1 for 'mild' and 0 for 'hard'." in herds.summary()
    assert "winter is always 'mild'" in herds.table["note"][1]


def test_a_third_level_is_named_and_can_be_coded_by_an_expression(census, input_factory):
    census.loc[4, "winter"] = "mlid"
    with pytest.raises(InputError, match=r"row \d: winter is 'mlid', one of 3 levels"):
        select_model(input_factory(census), covariates="winter")
    assert_same_fit(
        select_model(input_factory(census), covariates="I(winter == 'mild')"),
        select_model(census.assign(x=census["winter"] == "mild"), covariates="x"),
    )


def test_an_expression_equals_its_precomputed_column(census, input_factory):
    census.loc[9, "snow"] = np.nan
    expected = select_model(census.assign(x=np.log(census["snow"] + 1)), covariates="x", lag=1)
    options = {"covariates": "log(snow + 1)", "lag": 1}
    assert_same_fit(select_model(input_factory(census), **options), expected)
    counts, weather = census[["year", "N"]], census[["year", "snow"]]
    years_as_columns = weather.set_index("year").T
    for joined in (
        weather[::-1],
        years_as_columns,
        weather[["snow"]].astype(object).fillna({"snow": "NA"}),
    ):
        actual = select_model(counts, join=input_factory(joined), **options)
        assert_same_fit(actual, expected)


def test_a_column_takes_precedence_over_an_expression(census):
    renamed = census.assign(**{"log(snow)": -census["snow"]})
    actual = select_model(renamed, covariates="log(snow)")
    assert_same_fit(actual, select_model(census.assign(x=-census["snow"]), covariates="x"))


@pytest.mark.parametrize(
    ("covariate", "message"),
    [
        (
            "log(snow)",
            r"row 5: in 1999, where snow is 0, the covariate log\(snow\) is not a finite",
        ),
        ("log(snw)", "there is no column 'snw'; did you mean 'snow'"),
        ("lg(snow)", r"there is no function lg\(\)"),
        ("snow^2", r"write I\(snow\^2\)"),
        ("sqrt(N)", "uses the counts, which a forecast must feed back"),
        ("log(winter)", "is used as a number"),
        ("poly(snow, 2)", "several columns"),
        ("log(2)", "uses no column"),
        ("I(snow - snow.mean())", r"as mean\(x\)"),
    ],
)
def test_an_invalid_expression_is_rejected(census, tmp_path, covariate, message):
    census.loc[3, "snow"] = 0
    census.to_csv(tmp_path / "input.csv", index=False)
    with pytest.raises(InputError, match=message):
        select_model(tmp_path / "input.csv", covariates=covariate)


@pytest.mark.slow
def test_the_command_takes_expressions_logarithms_and_decimal_years(census, tmp_path):
    path = tmp_path / "input.csv"
    census.assign(N=np.log10(census["N"]), year=census["year"] + 0.5).to_csv(path, index=False)
    formula = "log(pmax(snow, 1) + 1) + winter"
    options = ["--covariates", "log(pmax(snow, 1) + 1),winter", "--candidates", formula]
    options += ["--log-base", "10", "--first-year", "1997.5", "--json"]
    actual = json.loads(run_ecostudy("census", path, *options))
    census["x"] = np.log(census["snow"] + 1)
    expected = select_model(census[1:], covariates=["x", "winter"], candidates=["x + winter"])
    assert actual["selected"]["SRM"] == formula
    assert actual["years"][0] == 1997.5
    estimates = [row["estimate"] for row in actual["coefficients"]]
    assert_allclose(estimates, expected.coefficients["estimate"])


@pytest.mark.parametrize("fraction", [0.5, 0.33, 0.917])
def test_years_with_a_common_fraction_keep_it_in_the_outputs(census, input_factory, fraction):
    census = census.drop([8, 9])
    decimal = census.assign(year=(census["year"] + fraction).round(3))
    options = {"covariates": "snow", "first_year": 1997, "last_year": 2019, "quasi_extinction": 9}
    expected = select_model(census, **options)
    joined = select_model(decimal[["year", "N"]], join=census[["year", "snow"]], **options)
    assert_same_fit(joined, expected)
    actual = select_model(input_factory(decimal), **options)
    assert_same_fit(actual, expected)
    for table in (actual.chosen_model.leave_one_out, actual.influence.table):
        assert table["year"].isin(decimal["year"]).all()
    future_years = [round(year + fraction, 3) for year in range(2020, 2025)]
    assert actual.forecast["year"].tolist() == future_years
    assert actual.quasi_extinction["year"].tolist() == future_years
    gap_start, gap_end = (round(year + fraction, 3) for year in (2004, 2005))
    assert f"{gap_start}–{gap_end} (no count)" in " ".join(actual.summary().split())
    herds = select_models(input_factory(decimal.assign(herd="a")), "herd", **options)
    assert herds.table["forecast_year"].tolist() == future_years[-1:]


def test_decimal_dates_may_differ_by_a_leap_day_but_not_by_months(census):
    dates = pd.to_datetime([f"{year}-07-01" for year in census["year"]])
    years = (census["year"] + (dates.day_of_year - 1) / (365 + dates.is_leap_year)).round(4)
    selection = select_model(census.assign(year=years))
    assert_same_fit(selection, select_model(census))
    assert selection.chosen_model.leave_one_out["year_label"].astype(float).tolist() == list(
        years[1:]
    )
    years[5] = 2001.75
    with pytest.raises(InputError, match=r"year is 2001.75, which is not at 0.4959 of its year"):
        select_model(census.assign(year=years))


def test_winters_keep_their_labels(census, input_factory):
    winters = [f"{year}/{(year + 1) % 100:02}" for year in census["year"]]
    table = select_model(input_factory(census.assign(year=winters))).chosen_model.leave_one_out
    assert table["year_label"].tolist() == winters[1:]
    assert "year_label" not in select_model(input_factory(census)).chosen_model.leave_one_out


def test_outputs_for_many_populations_have_the_columns_that_identify_them(census, tmp_path):
    keys = pd.DataFrame({"plot": [7, 7, 12], "model": ["red deer", "roe", "roe"]})
    herds = select_models(keys.merge(census, how="cross"), ["plot", "model"])
    expected = keys.rename(columns={"model": "population_model"})
    pd.testing.assert_frame_equal(herds.table[list(expected)], expected, check_dtype=False)
    assert len(herds.table.merge(keys[["plot"]].drop_duplicates())) == 3
    herds.save(tmp_path)
    forecast = pd.read_csv(tmp_path / "forecast.csv")
    assert forecast["plot"].tolist() == [7] * 10 + [12] * 5


def test_the_series_column_is_named_despite_a_duplicate_row(census, input_factory):
    frame = pd.concat([census.assign(colony="reed"), census.assign(colony="willow")])
    frame = pd.concat([frame, frame[3:4]], ignore_index=True)
    with pytest.raises(InputError, match=r"colony tells .*by='colony'.. Row 5\d is also a dupl"):
        select_model(input_factory(frame))


def test_two_series_columns_are_named_together(census, input_factory):
    keys = pd.DataFrame({"site": list("aabb"), "species": list("xyxy")})
    with pytest.raises(InputError, match=r"site and species tell .*by=..site., .species...$"):
        select_model(input_factory(keys.merge(census, how="cross")))


def test_a_joined_table_may_name_its_years_differently(census, input_factory):
    counts = census[["year", "N"]]
    weather = input_factory(census[["year", "snow"]].rename(columns={"year": "Yr"})[::-1])
    actual = select_model(counts, year="year=Yr", covariates="snow", join=weather)
    assert_same_fit(actual, select_model(census, covariates="snow"))
    with pytest.raises(InputError, match=r"Yr holds years; .* give year='year=Yr'"):
        select_model(counts, covariates="snow", join=weather)
    with pytest.raises(InputError, match="`year` names 'season', a column of no joined file"):
        select_model(census, year="year=season")
