"""Ordinary layouts, joins and MARK files give the fit of the tidy table, within stated limits."""

import json
import resource
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ecostudy import InputError, fit_occupancy
from ecostudy.occupancy.survey.inference import goodness_of_fit
from tests.support import survey_inputs
from tests.support.projects import run_ecostudy
from tests.support.survey_inputs import (
    SITE_COUNT,
    Y,
    assert_same_fit,
    draw_wide,
    fit_once,
    save_csv,
)

as_input = survey_inputs.as_input
WIDE, NEXT_YEAR = draw_wide(), draw_wide(1)
EFFORT = pd.DataFrame(np.random.default_rng(2).integers(1, 8, (SITE_COUNT, 4)), columns=Y)
WITH_EFFORT = WIDE.join(EFFORT.set_axis([f"effort{n}" for n in range(1, 5)], axis=1))
HISTORIES = WIDE[Y].astype(str).sum(axis=1)


def build_two_years(headings):
    return pd.concat([WIDE[Y], NEXT_YEAR[Y]], axis=1).set_axis(headings, axis=1)


def save_lines(directory, name, lines):
    (directory / name).write_text("\n".join(lines) + "\n")
    return directory / name


def test_a_named_join_is_one_visit_covariate(as_input):
    expected = fit_once(WITH_EFFORT, detection="effort")
    matrices = [
        WIDE[["site"]].join(EFFORT[Y[::-1]])[::-1],
        EFFORT.set_axis(list("abcd"), axis=1),
        EFFORT.assign(y5=1),
    ]
    for matrix in matrices:
        join = {"effort": as_input(matrix, "effort.csv")}
        assert_same_fit(fit_once(as_input(WIDE), detection="effort", join=join), expected)
    with pytest.raises(InputError, match="must have the names of the detections"):
        fit_once(WIDE, detection="effort", join={"effort": EFFORT[Y[:3]]})
    with pytest.raises(InputError, match="join='effort=FILE'"):
        fit_once(WIDE, detection="effort", join=EFFORT)


def test_camtrapr_s_matrices_are_matched_by_their_row_names(tmp_path):
    ids = WIDE["site"].tolist()
    main = save_csv(tmp_path, WIDE[Y].set_axis(ids), index=True)
    effort = save_csv(tmp_path, EFFORT.set_axis(ids)[::-1], "effort.csv", index=True)
    for observed in ("y", "y3:y4"):
        fit = fit_once(main, observed=observed, detection="effort", join=f"effort={effort}")
        assert_same_fit(fit, fit_once(WITH_EFFORT, observed=observed, detection="effort"))


@pytest.mark.parametrize("site", [None, "camera"])
@pytest.mark.parametrize("northing", ["Y", "y", "y1"])
def test_a_joined_column_is_not_taken_for_the_detections(northing, site, tmp_path):
    sites = pd.DataFrame(
        {"camera": WIDE["site"], northing: 5_106_000 + WIDE.index, "x": WIDE["elev"]}
    )
    main = save_csv(tmp_path, WIDE[Y], header=False)
    fit = fit_once(main, occupancy="x", join=sites, site=site)
    assert_same_fit(fit, fit_once(WIDE, occupancy="elev"))
    with pytest.raises(InputError, match="no column 'y'"):
        fit_once(WIDE[Y].add_prefix("det_"), join=sites, site=site)


def test_joined_detections_can_be_named():
    for observed, detections in (("y1:y4", WIDE[Y]), ("det_y", WIDE[Y].add_prefix("det_"))):
        fit = fit_once(WIDE[["elev"]], observed=observed, join=detections)
        assert_same_fit(fit, fit_once(WIDE))


def test_a_table_s_own_northing_is_not_taken_for_the_detections():
    with pytest.raises(InputError, match="as a coordinate does"):
        fit_once(WIDE[["site"]].assign(Y=5_106_000 + WIDE.index), site="site")


def test_keys_may_have_different_names(as_input):
    expected = fit_once(WIDE, occupancy="elev")

    def fit_joined(frame, site, **columns):
        stations = frame[["site", "elev"]].rename(columns={"site": "Station"})[::-1]
        join = as_input(stations.assign(**columns), "sites.csv")
        return fit_once(
            as_input(frame.drop(columns="elev")), occupancy="elev", site=site, join=join
        )

    assert_same_fit(fit_joined(WIDE, "site"), expected)
    numbered = WIDE.assign(site=WIDE.index + 1)
    assert_same_fit(fit_joined(numbered, "site=Station", site_=0), expected)
    with pytest.raises(InputError, match="NAME=OTHER"):
        fit_joined(numbered, "site", OBJECTID=np.arange(SITE_COUNT) + 1)
    with pytest.raises(InputError, match="Station, nearest all hold site IDs"):
        fit_joined(WIDE, "site", nearest=WIDE["site"].tolist())
    with pytest.raises(InputError, match="has no row for site cam00"):
        fit_joined(WIDE, "site", Station=WIDE["site"].replace("cam00", "cam0"))


@pytest.mark.parametrize("ids", [[], ["site"]])
def test_counts_without_a_header_are_detections(ids, tmp_path):
    counts = WIDE[ids].join(WIDE[Y] * EFFORT)
    assert_same_fit(fit_once(save_csv(tmp_path, counts, header=False)), fit_once(WIDE))


@pytest.mark.parametrize(
    "extra", [WIDE.index, WIDE.index + 1, WIDE.index % 5, WIDE[Y].sum(axis=1), WIDE["elev"].abs()]
)
def test_other_numbers_without_a_header_are_not_visits(extra, tmp_path):
    path = save_csv(tmp_path, WIDE.assign(extra=extra)[["extra", *Y]], header=False)
    with pytest.raises(InputError, match=r"column 1 is .*observed='2:5'"):
        fit_once(path)
    assert_same_fit(fit_once(path, observed="2:5"), fit_once(WIDE))


@pytest.mark.parametrize("headings", [[0, 1, 2, 3], [1, 2, 3, 4], [1, 2, 1, 2], [150, 140, 9, 30]])
def test_numbered_headings_are_not_a_site_s_counts(headings, tmp_path):
    with pytest.raises(InputError, match="row 1: these numbers could be headings"):
        fit_once(save_csv(tmp_path, WIDE[Y].set_axis(headings, axis=1)))


@pytest.mark.parametrize(
    ("headings", "first", "second"),
    [
        ([f"V{n}" for n in range(1, 9)], "V1:V4", ["v5:V6", "V7", "V8"]),
        ([f"{year}_Crew{c}" for year in (2018, 2019) for c in "ABCD"], "2018_Crew", "2019_Crew"),
        (["mar", "apr", "may", "jun", "jul", "aug", "sep", "oct"], "mar:jun", "jul:sep,oct"),
        (list(range(1, 9)), "1:4", "5:8"),
    ],
)
def test_ranges_and_lettered_stems_select_their_visits(headings, first, second, as_input):
    data = as_input(build_two_years(headings))
    assert_same_fit(fit_once(data, observed=first), fit_once(WIDE))
    assert_same_fit(fit_once(data, observed=second), fit_once(NEXT_YEAR))


def test_a_range_of_one_stem_skips_other_columns_and_cannot_run_backwards():
    frame = WITH_EFFORT[[f"{stem}{n}" for n in range(1, 5) for stem in ("y", "effort")]]
    assert fit_once(frame, observed="y2:y4").survey.detection_columns == Y[1:]
    with pytest.raises(InputError, match="y4:y2 is empty"):
        fit_once(frame, observed="y4:y2")


def test_lettered_visits_take_only_their_own_covariates():
    frame = WITH_EFFORT.rename(columns=lambda name: name.translate(str.maketrans("1234", "ABCD")))
    assert_same_fit(fit_once(frame, detection="effort"), fit_once(WITH_EFFORT, detection="effort"))
    with pytest.raises(InputError, match="effort has 4 columns for 2 visits"):
        fit_once(frame, observed="yC:yD", detection="effort")
    with pytest.raises(InputError, match="but not yE"):
        fit_once(frame.rename(columns={"yD": "yE"}))


@pytest.mark.parametrize("pattern", ["{}_Crew{}", "X{}.0{}.15", "{}_May{}"])
@pytest.mark.parametrize("observed", ["y", "X2018.01"])
def test_no_hint_crosses_years(pattern, observed):
    visits = "ABCD" if "Crew" in pattern else "1234"
    frame = build_two_years([pattern.format(year, v) for year in (2018, 2019) for v in visits])
    with pytest.raises(InputError) as error:
        fit_once(frame, observed=observed)
    assert not [word for word in str(error.value).split() if "2018" in word and "2019" in word]


@pytest.mark.parametrize(
    "upper", [",2018,,,,2019,,,,", ",2018,2018,2018,2018,2019,2019,2019,2019,"]
)
def test_a_header_of_two_rows_is_combined(upper, tmp_path):
    body = pd.concat([WIDE[["site", *Y]], NEXT_YEAR[[*Y, "elev"]]], axis=1)
    lines = [
        "Newts",
        upper,
        "Pond,1,2,3,4,1,2,3,4,elev",
        *body.to_csv(header=False, index=False).split(),
    ]
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append([cell or None for cell in line.split(",")])
    book.save(tmp_path / "s.xlsx")
    for path in (save_lines(tmp_path, "s.csv", lines), tmp_path / "s.xlsx"):
        assert_same_fit(fit_once(path, observed="2018"), fit_once(WIDE))
        fit = fit_once(path, observed="2019", occupancy="elev")
        assert_same_fit(fit, fit_once(NEXT_YEAR, occupancy="elev"))
        assert fit.posterior.loc[0, ["Pond", "row"]].tolist() == ["cam00", 4]


@pytest.mark.parametrize(
    ("header", "rows"),
    [(["y1,y2,y3,y4"], ["Y,Y,N,N", "Y,N,Y,N"]), ([], ["3,3,1,1", "1,2,1,2"])],
)
def test_rows_of_detections_are_not_a_header_of_two_rows(header, rows, tmp_path):
    path = save_lines(tmp_path, "s.csv", [*header, "0,0,0,0", *rows, *["2,0,0,2", "0,2,2,0"] * 5])
    assert fit_once(path).site_count == 13


@pytest.mark.parametrize("covariate", [WIDE.index + 30, WIDE.index % 2])
def test_a_mark_frequency_of_zero_creates_no_group(covariate, tmp_path):
    records = zip(HISTORIES, (WIDE.index != 7) * 1, covariate, strict=True)
    path = save_lines(tmp_path, "s.inp", ["{} {} {};".format(*record) for record in records])
    with pytest.raises(InputError, match="`groups`"):
        fit_once(path)
    fit = fit_once(path, groups=1)
    assert_same_fit(fit, fit_once(WIDE.drop(7)))
    assert "A frequency of 0 gives no site, in row 8." in fit.survey.notes


def test_mark_histories_are_read_without_semicolons(tmp_path):
    path = save_lines(tmp_path, "s.txt", HISTORIES + " 1 " + WIDE["elev"].astype(str))
    assert_same_fit(fit_once(path, occupancy="cov1"), fit_once(WIDE, occupancy="elev"))
    path = save_lines(tmp_path, "s.txt", [f"{h} {n}" for h, n in HISTORIES.value_counts().items()])
    with pytest.raises(InputError, match="look like MARK histories"):
        fit_once(path)
    assert_same_fit(fit_once(path, groups=1), fit_once(WIDE))


@pytest.mark.parametrize("name", ["s.inp", "s.txt"])
def test_mark_group_labels_name_and_count_the_groups(name, tmp_path):
    is_bog = WIDE.index % 2
    records = [f"{h} {1 - bog} {bog} 3;" for h, bog in zip(HISTORIES, is_bog, strict=True)]
    labels = ["proc title Newts;", "glabel(1)=Heath;", "GLABEL (2) = Wet bog;"]
    fit = fit_once(save_lines(tmp_path, name, [*labels, *records]), occupancy="group")
    assert_same_fit(fit, fit_once(WIDE.assign(bog=is_bog), occupancy="bog"))
    assert fit.coefficients["term"][1] == "group[T.Wet bog]"


def test_rmark_s_frequencies_are_not_ignored():
    tally = HISTORIES.value_counts().rename_axis("ch").reset_index(name="freq")
    with pytest.raises(InputError, match="freq is not 1"):
        fit_once(tally, observed="ch")


@pytest.mark.slow
def test_a_csv_of_19_999_columns_fits_in_4_gb_of_address_space(tmp_path):
    cells = np.random.default_rng(0).integers(0, 2, (200, 19_999))
    headings = [*Y, *(f"c{index}" for index in range(19_995))]
    path = tmp_path / "wide.csv"
    np.savetxt(path, cells, "%d", ",", header=",".join(headings), comments="")

    def limit_addresses():
        resource.setrlimit(resource.RLIMIT_AS, (4_000_000_000, 4_000_000_000))

    options = ["--occupancy", "c5", "--json", "--fit-test", 0]
    result = json.loads(run_ecostudy("occupancy", path, *options, preexec_fn=limit_addresses))
    expected = fit_occupancy(pd.DataFrame(cells[:, :10], columns=headings[:10]), occupancy="c5")
    assert result["log_likelihood"] == pytest.approx(expected.log_likelihood)


@pytest.mark.filterwarnings("error")
def test_a_workbook_leaks_no_warning(tmp_path):
    WIDE.to_excel(tmp_path / "plain.xlsx", index=False)
    validation = b'<extLst><ext uri="{CCE6A557-97BC-4b89-ADB6-D9C93CAAB3DF}"/></extLst></worksheet>'
    with (
        zipfile.ZipFile(tmp_path / "plain.xlsx") as plain,
        zipfile.ZipFile(tmp_path / "s.xlsx", "w") as extended,
    ):
        for name in plain.namelist():
            extended.writestr(name, plain.read(name).replace(b"</worksheet>", validation))
    with pytest.warns(UserWarning, match="extension"):
        openpyxl.load_workbook(tmp_path / "s.xlsx")
    assert_same_fit(fit_once(tmp_path / "s.xlsx"), fit_once(WIDE))


@pytest.mark.parametrize(
    "options",
    [{"occupancy": "elev"}, {"occupancy": "elev", "penalty": (1, "cv")}, {"penalty": "cv"}],
)
def test_folds_without_cross_validation_are_rejected(options):
    with pytest.raises(InputError, match="`folds` has no effect"):
        fit_once(WIDE, folds=5, **options)


@pytest.mark.parametrize("model", ["logistic", pytest.param("splines", marks=pytest.mark.slow)])
def test_only_a_slow_fit_test_shows_progress(model, monkeypatch, capsys):
    fit = fit_occupancy(WIDE, occupancy="elev", model=model)
    monkeypatch.setattr(goodness_of_fit, "PROGRESS_DELAY", np.inf)
    expected = fit.fit_test(600)
    monkeypatch.setattr(goodness_of_fit, "PROGRESS_DELAY", 0)
    fit.fit_test(600, progress=False)
    assert capsys.readouterr().err == ""
    assert fit.fit_test(600).p_value == expected.p_value
    assert "600/600" in capsys.readouterr().err
