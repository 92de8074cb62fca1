"""Common survey and census layouts give the clean table's result, or a specific error."""

import numpy as np
import pandas as pd
import pytest

from ecostudy import InputError, select_model
from tests.support.example_data import (
    CENSUS,
    DATE_COLUMNS,
    DETECTION_COLUMNS,
    HISTORIES,
    MODEL,
    SURVEY,
    build_dated_survey,
    compute_empirical_risks,
    fit_single_start,
    has_same_estimates,
    replace_cell,
)
from tests.support.projects import EXAMPLES, run_ecostudy

SURVEY_LAYOUTS = {
    "typed dates": (build_dated_survey(), {}),
    "day first": (build_dated_survey("%d/%m/%Y"), {}),
    "month first": (build_dated_survey("%m/%d/%y"), {"detection": "doy(date)"}),
    "named months": (build_dated_survey("%d %b %Y"), {}),
    "percentages": (SURVEY.assign(elev=SURVEY["elev"].astype(str) + "%"), {}),
    "yes and no": (SURVEY.assign(**SURVEY[DETECTION_COLUMNS].map(lambda y: "Y" if y else "N")), {}),
    "histories": (SURVEY.drop(columns=DETECTION_COLUMNS).assign(ch=HISTORIES), {"observed": "ch"}),
    "a list": (
        SURVEY.rename(columns=dict(zip(DETECTION_COLUMNS, "abc", strict=True))),
        {"observed": "a,b,c"},
    ),
    "repeats": (SURVEY.rename(columns={"y1": "y", "y2": "y.1", "y3": "y.2"}), {}),
    "a site's own date": (SURVEY.assign(date=SURVEY["date1"]), {}),
    "a join": (
        SURVEY.drop(columns="elev"),
        {"site": "site", "join": SURVEY[["site", "elev"]][::-1]},
    ),
    "row for row": (SURVEY.drop(columns=DATE_COLUMNS), {"join": [SURVEY[DATE_COLUMNS]]}),
    "where": (pd.concat([SURVEY.assign(sp="a"), SURVEY[:9].assign(sp="b")]), {"where": "sp=a"}),
    "stacked": (SURVEY.assign(site=SURVEY.index // 2, t=SURVEY.index % 2), {"site": ["site", "t"]}),
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", SURVEY_LAYOUTS)
def test_survey_layout_matches_clean_fit(layout, tmp_path):
    frame, options = SURVEY_LAYOUTS[layout]
    frame.to_csv(tmp_path / "s.csv", index=False)
    frame.to_excel(tmp_path / "s.xlsx", index=False)
    for data in (frame, tmp_path / "s.csv", tmp_path / "s.xlsx"):
        assert has_same_estimates(data, options)


def test_times_are_hours_and_new_dates_keep_the_origin():
    timed_survey = SURVEY.assign(
        **SURVEY[DATE_COLUMNS].map(lambda minutes: f"{minutes // 60}:{minutes % 60:02}")
    )
    assert has_same_estimates(timed_survey, {}, SURVEY.assign(**SURVEY[DATE_COLUMNS] / 60))
    actual = fit_single_start(build_dated_survey(), **MODEL).predict(
        pd.DataFrame({"date": ["2022-01-01"]}), "detection"
    )
    expected = fit_single_start(SURVEY, **MODEL).predict(pd.DataFrame({"date": [366]}), "detection")
    pd.testing.assert_frame_equal(actual.drop(columns="date"), expected.drop(columns="date"))


def test_levels_use_declared_order_or_r_order():
    observers = {
        f"who{visit}": pd.Categorical(np.resize([3, 7, 12, 7][visit:], len(SURVEY)), [7, 12, 3])
        for visit in (1, 2, 3)
    }
    frame = SURVEY.assign(**observers, habitat=np.resize(["Wood", "bog"], len(SURVEY)))
    terms = (
        fit_single_start(frame, occupancy="habitat", detection="who").coefficients["term"].tolist()
    )
    assert terms == ["Intercept", "habitat[T.Wood]", "Intercept", "who[T.12]"]


def test_declared_codes_and_valid_values_are_accepted():
    coded = replace_cell(SURVEY, "elev", -9999)
    assert has_same_estimates(coded, {"missing": -9999}, replace_cell(SURVEY, "elev", None))
    assert fit_single_start(coded, **MODEL, real=-9999).site_count == len(SURVEY)
    for cover in ([5, 40, 80, 99], [1, 2, 3, 4, 8, 30, 99]):
        frame = SURVEY.assign(elev=np.resize(cover, len(SURVEY)))
        assert fit_single_start(frame, **MODEL).site_count == len(SURVEY)
    assert "Counts above 1" in fit_single_start(replace_cell(SURVEY, "y1", 40)).summary()


@pytest.mark.parametrize(
    ("frame", "options", "expected"),
    [
        (replace_cell(SURVEY, "elev", -99), MODEL, "row 3: elev is -99.*missing="),
        (replace_cell(SURVEY, "y2", 99), {}, "row 3: y2 is 99"),
        (replace_cell(SURVEY, "site", "Total"), {}, "row 3: .*row of totals"),
        (
            pd.concat([SURVEY[DETECTION_COLUMNS], SURVEY[DETECTION_COLUMNS].sum().to_frame("z").T]),
            {},
            "row z: .*row of totals",
        ),
        (replace_cell(SURVEY, "habitat", "SCRUB"), {"occupancy": "habitat"}, "letter case"),
        (SURVEY.assign(id="s" + SURVEY["site"]), {"occupancy": "id"}, "nearly one for each"),
        (SURVEY.assign(**dict.fromkeys(DATE_COLUMNS, "01/02/2021")), MODEL, "date_order="),
        (SURVEY[DETECTION_COLUMNS].replace(0, np.nan), {}, "hold no 0"),
        (
            SURVEY[DETECTION_COLUMNS].set_axis(["d5.1", "d5.8", "d6.1"], axis=1),
            {},
            "d5.1,d5.8,d6.1",
        ),
        (SURVEY.assign(ch=HISTORIES.astype(int)), {"observed": "ch"}, "leading zeros"),
        (SURVEY, {"join": SURVEY[["site"]][::-1]}, "`site`"),
        (SURVEY, {"site": "site", "join": replace_cell(SURVEY, "site", "x")}, r"x \(row 3\)"),
        (SURVEY, {"occupancy": "elev + (1 | site)"}, "not supported"),
        (SURVEY, {"occupancy": "cube(elev)"}, "no function cube"),
        (SURVEY[:0], {}, "no sites"),
        (SURVEY, {"occupancy": 3}, "must be a string"),
        (SURVEY, {"observed": None}, "observed must name"),
    ],
)
def test_invalid_or_ambiguous_survey_is_rejected(frame, options, expected):
    with pytest.raises(InputError, match=expected):
        fit_single_start(frame, **options)


@pytest.mark.parametrize(
    ("formula", "equivalent"),
    [
        ("poly(elev, 2, raw=TRUE)", "elev + I(elev^2)"),
        ("log(elev, 10)", "log10(elev)"),
        ("I(elev * pi)", "I(elev * 3.14159265359)"),
        ("I(elev > 800 & elev < 1500)", "I((elev > 800) * (elev < 1500))"),
        ("relevel(factor(habitat), ref='scrub')", "C(habitat, contr.treatment(base='scrub'))"),
    ],
)
def test_equivalent_formulas_give_same_fit(formula, equivalent):
    assert has_same_estimates(SURVEY, {"occupancy": formula}, model={"occupancy": equivalent})
    actual, expected = (
        fit_single_start(SURVEY, occupancy=text).predict(SURVEY[:2])
        for text in (formula, equivalent)
    )
    pd.testing.assert_frame_equal(actual, expected)


def test_files_from_other_programs_are_read_or_identified(tmp_path):
    labelled_detections = SURVEY[DETECTION_COLUMNS].set_axis("s" + SURVEY["site"])
    texts = {
        "m.inp": "/* a; b */\n"
        + "".join(f"{h} {n};\n" for h, n in HISTORIES.value_counts().items()),
        "r.txt": labelled_detections.to_csv(sep=" ", index_label=False),
        "bare.csv": labelled_detections.to_csv(header=False),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
        assert has_same_estimates(tmp_path / name, {}, model={})
    (tmp_path / "s.pao").write_text("2\t2\n1\t0\n0\t0\n")
    replace_cell(SURVEY, "y1", "=1+0").to_excel(tmp_path / "s.xlsx", index=False)
    for name, cause in {"s.pao": "PRESENCE", "s.xlsx": "row 5: y1 is a formula"}.items():
        with pytest.raises(InputError, match=cause):
            fit_single_start(tmp_path / name)


@pytest.mark.parametrize("note", ["plain", '"two\nlines"'])
def test_error_reports_line_number_beyond_head_rows(tmp_path, note):
    text = f"Title\n\ny1,y2,note\n1,0,{note}\n\n \n,,\n" + "1,0,a\n" * 300 + "1,?,a\n"
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(InputError, match=f"row {len(text.splitlines())}: y2 is"):
        fit_single_start(tmp_path / "s.csv")


def test_census_layouts_match_clean_result_or_are_rejected(tmp_path):
    expected = compute_empirical_risks(CENSUS)
    winters = CENSUS["year"].map(lambda year: f"{year}/{(year + 1) % 100:02}")
    assert compute_empirical_risks(CENSUS.assign(year=winters)) == expected
    CENSUS.set_index("year").T.to_csv(tmp_path / "wide.csv")
    assert compute_empirical_risks(tmp_path / "wide.csv") == expected
    assert (
        compute_empirical_risks(CENSUS[["year", "N"]], join=CENSUS[["year", "snow"]][::-1])
        == expected
    )
    two_species = pd.concat([CENSUS.assign(species="a"), CENSUS.assign(species="b", N=1)])
    assert compute_empirical_risks(two_species, where={"species": "a"}) == expected
    for frame, cause in (
        (two_species, "species tells the series apart"),
        (CENSUS.assign(year=CENSUS["year"] % 100), "wrap round a century"),
        (replace_cell(CENSUS, "snow", -999), "row 3: snow is -999"),
    ):
        with pytest.raises(InputError, match=cause):
            compute_empirical_risks(frame)
    invalid_census = replace_cell(replace_cell(CENSUS, "N", "?"), "snow", "?")
    for year_options in ({"first_year": 1990}, {"first_year": 1985, "lag": 2}):
        assert compute_empirical_risks(invalid_census, **year_options) == compute_empirical_risks(
            replace_cell(CENSUS, "snow", None), **year_options
        )


@pytest.mark.slow
def test_no_input_is_replaced(tmp_path):
    survey = ["occupancy", EXAMPLES / "simulated_survey.csv", "--fit-test", 0]
    select_model(CENSUS).save(tmp_path / "o")
    fit = fit_single_start(SURVEY)
    fit.save(tmp_path / "p", predictions=fit.predict(SURVEY))

    def read_contents():
        return {path: path.read_bytes() for path in tmp_path.glob("*/*")}

    original_contents = read_contents()
    for command in (
        ["census", "o/forecast.csv", "--count", "median", "--out", "o"],
        [*survey, "--predict", "p/predictions.csv", "--out", "p"],
    ):
        assert "input" in run_ecostudy(*command, directory=tmp_path, expected_status=2)
    joined_fit = fit_single_start(SURVEY, join=tmp_path / "p/predictions.csv")
    with pytest.raises(InputError, match="input"):
        joined_fit.save(tmp_path / "p", predictions=joined_fit.predict(SURVEY))
    assert read_contents() == original_contents
