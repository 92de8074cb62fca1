"""Unusual but valid inputs are accepted, and ambiguous ones are rejected or need an option."""

import gzip
import zipfile

import numpy as np
import openpyxl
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

ELEV = {"occupancy": "elev"}
LONG_SURVEY = pd.wide_to_long(SURVEY, ["y", "date"], "site", "visit").reset_index()
BY_VISIT = {"site": "site", "visit": "visit"}
COMPACT_DATE_SURVEY = build_dated_survey("%Y%m%d").astype(dict.fromkeys(DATE_COLUMNS, int))
TWO_YEAR_SURVEY = pd.concat(
    [LONG_SURVEY.assign(year=2021), LONG_SURVEY.assign(year=2022)], ignore_index=True
)


def tile_values(values):
    return np.resize(values, len(SURVEY))


def rename_visit_columns(*names):
    return SURVEY.rename(columns=dict(zip(DETECTION_COLUMNS, names, strict=True)))


def save_csv(tmp_path, frame):
    frame.to_csv(tmp_path / "s.csv", index=False)
    return tmp_path / "s.csv"


ACCEPTED_CASES = {
    "compact dates": (COMPACT_DATE_SURVEY, {}),
    "eBird's X": (LONG_SURVEY.assign(y=LONG_SURVEY["y"].map({0: "0", 1: "X"})), BY_VISIT),
    "padded counts": (LONG_SURVEY.assign(y=LONG_SURVEY["y"].map({0: "00", 1: "01"})), BY_VISIT),
    "numbered columns": (rename_visit_columns("1", "2", "3"), {"observed": "1,2,3"}),
    "Y as a coordinate": (SURVEY.rename(columns={"elev": "Y"}), {"occupancy": "Y"}),
    "an unused coordinate": (SURVEY.assign(Y=SURVEY["elev"] + 0.5), {}),
    "Total Bay": (replace_cell(SURVEY.assign(y1=3 * SURVEY["y1"]), "site", "Total Bay"), {}),
    "one large count": (SURVEY.assign(y1=SURVEY["y1"] * tile_values([1, 2, 5, 1, 30, 250])), {}),
    "a visit numbered like a code": (
        LONG_SURVEY.assign(visit=3 * LONG_SURVEY["visit"]),
        BY_VISIT | {"missing": 9},
    ),
    "shuffled visits": (LONG_SURVEY.sample(frac=1, random_state=1), BY_VISIT),
    "one species of two": (
        rename_visit_columns("sp1_1", "sp1_2", "sp1_3").assign(sp2_1=1, sp2_2=0, sp2_3=0),
        {"observed": "sp1"},
    ),
    "one year of both files": (
        TWO_YEAR_SURVEY.drop(columns="elev"),
        BY_VISIT
        | {
            "where": "year=2022",
            "join": TWO_YEAR_SURVEY[["site", "year", "elev"]].drop_duplicates(),
        },
    ),
}


@pytest.mark.parametrize("case", ACCEPTED_CASES)
def test_valid_input_matches_clean_fit(case, tmp_path):
    frame, options = ACCEPTED_CASES[case]
    assert has_same_estimates(frame, options)
    assert has_same_estimates(save_csv(tmp_path, frame), options)


@pytest.mark.parametrize(
    ("frame", "options", "expected"),
    [
        (
            replace_cell(COMPACT_DATE_SURVEY, "date2", 20210631),
            MODEL,
            "row 3: date2 is 20210631, which is not a",
        ),
        (
            replace_cell(build_dated_survey("%F"), "date1", "1900-01-01"),
            MODEL,
            "row 3: .*missing='1900-01-01'",
        ),
        (build_dated_survey("%d/%m"), MODEL, "without a year"),
        (replace_cell(SURVEY, "elev", -9), MODEL, "row 3: elev is -9, .*code"),
        (replace_cell(SURVEY, "habitat", -9999), {"occupancy": "habitat"}, "row 3: .*code"),
        (SURVEY.assign(k=tile_values([1, 2, 1, -99])), {"occupancy": "C(k)"}, "row 3: .*code"),
        (replace_cell(replace_cell(SURVEY, "site", "North total"), "y1", 7), {}, "row 3: .*totals"),
        (SURVEY, {"missing": "elve=9"}, "no column 'elve'; did you mean 'elev'"),
        (
            rename_visit_columns("X2021.05.01", "X2021.05.02", "X2021.06.01"),
            {"observed": "X2021.05"},
            "but not",
        ),
        (
            rename_visit_columns("May1", "May8", "Jun5"),
            {"observed": "May"},
            "observed='May1,May8,Jun5'",
        ),
        (rename_visit_columns("May1", "May8", "Jun5"), {}, "May1,May8,Jun5"),
        (rename_visit_columns("y1", "y2", "y2b"), {}, "observed='y1,y2,y2b'"),
        (rename_visit_columns("a", "b", "c"), {"observed": "a", "site": "site"}, "list them all"),
        (TWO_YEAR_SURVEY, BY_VISIT, "has visit 1 twice. year tells such rows apart"),
    ],
)
def test_ambiguous_input_is_rejected(frame, options, expected):
    with pytest.raises(InputError, match=expected):
        fit_single_start(frame, **options)


def test_numbers_resembling_sentinels_or_dates_stay_numeric():
    for values in ([310, 640, 999, 1420], [-4, 0, 7, -9], [19_876_543, 20_210_522, 20_999_999]):
        fit = fit_single_start(SURVEY.assign(elev=tile_values(values)), **ELEV)
        assert fit.survey.site_covariates["elev"].tolist() == tile_values(values).tolist()
    predictions = fit.predict(pd.DataFrame({"elev": [20_210_522, 20_999_999]}))
    pd.testing.assert_frame_equal(
        fit.predict(pd.DataFrame({"elev": [20_210_522]})), predictions[:1]
    )


def test_single_visit_survey_accepts_binary_covariates():
    frame = SURVEY[["site", "elev"]].assign(y=SURVEY["y1"], forest=tile_values([0, 1]))
    assert has_same_estimates(frame, {"site": "site"}, SURVEY[["elev", "y1"]], ELEV)


def test_missing_code_can_apply_to_one_column():
    coded_survey = replace_cell(replace_cell(replace_cell(SURVEY, "y1", 9), "y2", 9), "elev", 9)
    assert has_same_estimates(
        coded_survey, {"missing": "y1=9"}, replace_cell(coded_survey, "y1", None)
    )
    assert has_same_estimates(
        coded_survey,
        {"missing": "y=9"},
        replace_cell(replace_cell(coded_survey, "y1", None), "y2", None),
    )
    assert has_same_estimates(
        coded_survey, {"missing": "elev=9"}, replace_cell(coded_survey, "elev", None)
    )
    sentinel_survey = build_dated_survey().assign(
        date1=build_dated_survey()["date1"].mask(SURVEY.index == 3, "1900-01-01")
    )
    assert has_same_estimates(
        sentinel_survey, {"missing": "1900-01-01"}, replace_cell(SURVEY, "date1", None)
    )


@pytest.mark.parametrize(
    ("order", "days"), [("dmy", [32, 62, 93]), ("mdy", [2, 62, 63]), ("ymd", [52, 80, 111])]
)
def test_date_order_applies_to_fit_and_prediction(order, days):
    frame = SURVEY.assign(when=tile_values(["01-02-21", "03-03-21", "03-04-21"]))
    fit = fit_single_start(frame, occupancy="doy(when)", date_order=order)
    reference_fit = fit_single_start(SURVEY.assign(when=tile_values(days)), occupancy="when")
    actual, expected = fit.predict(frame[:3]), reference_fit.predict(pd.DataFrame({"when": days}))
    assert fit.log_likelihood == pytest.approx(reference_fit.log_likelihood)
    assert actual["probability"].tolist() == pytest.approx(expected["probability"].tolist())


@pytest.mark.parametrize("last_cell", ["2,5", "1.250,5", "1.250"])
def test_decimal_comma_applies_beyond_probed_rows(tmp_path, last_cell):
    (tmp_path / "s.csv").write_text(
        "y1;y2;x\n" + "1;0;0,5\n0;0;\n0;0;3\n" * 50 + f"1;1;{last_cell}\n"
    )
    values = fit_single_start(tmp_path / "s.csv", occupancy="x").survey.site_covariates["x"]
    assert values.tolist() == [0.5, 3] * 50 + [float(last_cell.replace(".", "").replace(",", "."))]


def test_am_pm_times_are_converted_to_hours():
    frame = SURVEY.assign(start=tile_values(["6 am", "12 pm", "7:30 PM"]))
    hours = fit_single_start(frame, occupancy="start").survey.site_covariates["start"]
    assert hours[:3].tolist() == [6, 12, 19.5]


def test_joined_worksheet_is_read_with_percent_format(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as workbook:
        SURVEY.drop(columns="elev").to_excel(workbook, sheet_name="visits", index=False)
        proportions = SURVEY[["site"]].assign(elev=SURVEY["elev"] / 100)
        proportions[::-1].to_excel(workbook, sheet_name="sites", index=False)
        proportions.assign(elev=0).to_excel(workbook, sheet_name="old", index=False)
    workbook = openpyxl.load_workbook(path)
    for cell in workbook["sites"]["B"]:
        cell.number_format = "0%"
    workbook.save(path)
    assert has_same_estimates(path, {"site": "site", "join": f"{path}:sites"})
    with pytest.raises(InputError, match="join='FILE:SHEET': sites, old"):
        fit_single_start(path, **MODEL, site="site", join=path)


@pytest.mark.parametrize(
    ("levels", "terms"),
    [(["w", "b", "h"], ["who[T.b]", "who[T.h]"]), ([7, 12, 3], ["who[T.7]", "who[T.12]"])],
)
def test_parquet_categories_stay_categories(tmp_path, levels, terms):
    observers = {
        f"who{visit}": pd.Categorical(tile_values(np.roll(levels, visit)), levels)
        for visit in (1, 2, 3)
    }
    SURVEY.assign(**observers).to_parquet(tmp_path / "s.parquet")
    assert (
        fit_single_start(tmp_path / "s.parquet", detection="who").coefficients["term"].tolist()[2:]
        == terms
    )


def test_mark_groups_frequencies_comments_and_covariates_are_parsed(tmp_path):
    path, group = tmp_path / "m.inp", tile_values([1, 2, 2])
    clean_survey = SURVEY.assign(group=group)
    records = zip(SURVEY["site"], HISTORIES, group, SURVEY["elev"], strict=True)
    path.write_text(
        "/* Two groups;\n   one covariate */\n"
        + "".join(f"/* {s} */ {h} {2 - g} {g - 1} {elev};\n" for s, h, g, elev in records)
    )
    assert has_same_estimates(
        path, {"occupancy": "group + cov1"}, clean_survey, {"occupancy": "C(group) + elev"}
    )

    table = pd.crosstab(HISTORIES, group) + 1
    path.write_text("".join(f"{h} {a} {b};\n" for h, a, b in table.itertuples()))
    with pytest.raises(InputError, match="`groups`"):
        fit_single_start(path)
    extra_sites = pd.DataFrame([[*map(int, h), g] for h in table.index for g in (1, 2)])
    clean_survey = pd.concat(
        [clean_survey, extra_sites.set_axis([*DETECTION_COLUMNS, "group"], axis=1)],
        ignore_index=True,
    )
    assert has_same_estimates(
        path, {"groups": 2, "occupancy": "group"}, clean_survey, {"occupancy": "C(group)"}
    )
    assert fit_single_start(path, groups=1, occupancy="cov1").site_count == table[1].sum()
    with pytest.raises(InputError, match="too few numbers"):
        fit_single_start(path, groups=3)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("s.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "old or encrypted Excel"),
        ("s.rds", gzip.compress(b"X\n"), "compressed"),
        ("s.RData", b"RDX3\nX\n", "R data file"),
        ("s.csv", b"%PDF-1.7\n", "a PDF"),
        ("s.gpkg", b"SQLite format 3\0", "SQLite"),
        ("s.xls", b"<html><table>", "web page"),
        ("s.json", b'[{"y1": 1}]', "JSON"),
        ("s.csv", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("s.dbf", b"\x03abc", "dBase"),
        ("s.csv", "y1,y2\n1,0\n".encode("utf-32"), "encoding is the cause"),
        ("s.csv", "y1,y2,標高\n1,0,3\n0,0,4\n".encode("shift_jis"), "encoding is the cause"),
        ("s.csv", "y1,y2,высота\n1,0,3\n0,0,4\n".encode("cp1251"), "encoding is the cause"),
    ],
)
def test_unsupported_format_is_named_in_error(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=expected):
        fit_single_start(tmp_path / name, occupancy="высота")


@pytest.mark.parametrize(
    ("member_name", "expected"), [("content.xml", "OpenDocument"), ("s.csv", "zip")]
)
def test_unsupported_archive_is_named_in_error(tmp_path, member_name, expected):
    with zipfile.ZipFile(tmp_path / "s.ods", "w") as archive:
        archive.writestr(member_name, "")
    with pytest.raises(InputError, match=expected):
        fit_single_start(tmp_path / "s.ods")


def test_census_covariate_accepts_day_of_year():
    days = np.resize([95, 130, 101, 118, 99], len(CENSUS))
    melt = pd.to_datetime((CENSUS["year"] * 1000 + days).astype(str), format="%Y%j")
    for melt_dates in (melt, melt.dt.strftime("%d.%m.%Y"), melt.dt.strftime("%Y%m%d")):
        actual = select_model(
            CENSUS.assign(melt=melt_dates), covariates="doy(melt)", date_order="dmy"
        )
        assert actual.candidates["empirical_risk"].tolist() == compute_empirical_risks(
            CENSUS.assign(snow=days)
        )
    with pytest.raises(InputError, match="takes a column of dates"):
        select_model(CENSUS, covariates="doy(snow)")
    with pytest.raises(InputError, match="row 3: year is 9999"):
        compute_empirical_risks(replace_cell(CENSUS, "year", 9999))


@pytest.mark.parametrize(
    "malformed_row", ["x,1,2,3,4,5", "Survey moved", "c. 1983,5,6,a", ",5,6,a"]
)
@pytest.mark.parametrize("step", [1, -1])
def test_malformed_row_is_rejected_only_within_year_range(tmp_path, malformed_row, step):
    frame = CENSUS[["year", "N", "snow"]].assign(sp="a")
    header, *rows = frame.to_csv(index=False).splitlines()
    rows[3] = malformed_row
    (tmp_path / "c.csv").write_text("\n".join([header, *rows[::step]]))
    next_year, line = int(frame["year"][4]), rows[::step].index(malformed_row) + 2
    for where in (None, "sp=a"):
        assert compute_empirical_risks(
            tmp_path / "c.csv", first_year=next_year, where=where
        ) == compute_empirical_risks(frame[4:])
        with pytest.raises(InputError, match=f"row {line}: "):
            compute_empirical_risks(tmp_path / "c.csv", first_year=next_year - 1, where=where)
