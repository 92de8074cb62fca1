"""The samples in ../shared/cases, with the options and results that their README gives."""

import json

import pytest

from ecostudy import InputError
from ecostudy.cli import build_parser, census, occupancy
from tests.support.projects import SHARED

CASES_DIRECTORY = SHARED.with_name("cases")
pytestmark = pytest.mark.skipif(not CASES_DIRECTORY.is_dir(), reason="../shared/cases is not here")

CENSUS_CASES = {"census-covariate-999", "split-years", "years-as-columns", "several-series"}
# The options for the original file, and for its clean equivalent.
ACCEPTED_CASES = {
    "dates-as-levels": ("--detection date", "--detection day"),
    "xlsx-dates-as-levels": ("--site site --detection date", "--site site --detection day"),
    "percent-as-levels": ("--occupancy cover", "--occupancy cover"),
    "covariate-9999": ("--occupancy elev --missing -9999", "--occupancy elev"),
    "census-covariate-999": ("--covariates snow --missing -999", "--covariates snow"),
    "first-visit-unnumbered": ("", ""),
    "site-column-hides-visit-columns": ("--detection day", "--detection day"),
    "stacked-years": ("--site site year --visit visit", "--site site --visit visit"),
    "history-strings": ("--observed ch", ""),
    "columns-named-by-date": ("--observed X2021.05.24,X2021.05.31,X2021.06.07,X2021.06.14", ""),
    "separate-files": ("--observed V --occupancy elev --join sites.csv", "--occupancy elev"),
    "mark-inp": ("", ""),
    "numbered-columns": ("--observed 1,2,3,4", ""),
    "yes-no-detections": ("", ""),
    "ebird-x": ("--site site", "--site site"),
    "write-table-row-names": ("--observed o", ""),
    "y-coordinate": ("--occupancy X+Y", "--occupancy X+north"),
    "bare-with-ids": ("", ""),
    "split-years": ("", ""),
    "years-as-columns": ("", ""),
    "several-series": ("--where species=aa", ""),
}
# The options, and a regex for the expected error message.
REJECTED_CASES = {
    "levels-differ-in-case": ("--occupancy hab", "'Wood'.*'wood'|'wood'.*'Wood'"),
    "covariate-9999": ("--occupancy elev", r"row \d+: elev is -9999.*missing="),
    "census-covariate-999": ("--covariates snow", r"row \d+: snow is -999.*missing="),
    "totals-row": ("--site site", "row 42: .*totals"),
    "uncalculated-formulas": ("", "formula with no stored value"),
    "stacked-years": ("--site site --visit visit", "has visit 1 twice"),
    "blank-for-absence": ("", "no 0, so the blanks may be non-detections"),
    "columns-named-by-date": ("--observed X2021.05", "but not X2021.06.07"),
    "presence-pao": ("", "PRESENCE file.*export"),
    "several-series": ("", "species tells the series apart"),
}


def build_arguments(case, pattern, options):
    (file,) = (CASES_DIRECTORY / case).glob(pattern)
    if case in CENSUS_CASES:
        return ["census", str(file), "--json", "--bootstrap", "19", *options.split()]
    return ["occupancy", str(file), "--json", "--fit-test", "0", *options.split()]


def run_command(arguments):
    """Run the command in this process, to avoid the interpreter's start-up time."""
    options = vars(build_parser().parse_args(arguments))
    {"census": census.run_census_command, "occupancy": occupancy.run_occupancy_command}[
        options.pop("command")
    ](**options)


def test_every_case_is_covered():
    assert {path.name for path in CASES_DIRECTORY.iterdir() if path.is_dir()} == {
        *ACCEPTED_CASES,
        *REJECTED_CASES,
    }


@pytest.mark.slow
@pytest.mark.parametrize("case", ACCEPTED_CASES)
def test_result_matches_clean_file(case, capsys, monkeypatch):
    monkeypatch.chdir(CASES_DIRECTORY / case)
    results = []
    for pattern, options in zip(("input.*", "clean.csv"), ACCEPTED_CASES[case], strict=True):
        run_command(build_arguments(case, pattern, options))
        results.append(json.loads(capsys.readouterr().out))
    actual, expected = results
    if case in CENSUS_CASES:
        assert actual["candidates"] == expected["candidates"]
    else:
        assert actual["log_likelihood"] == pytest.approx(expected["log_likelihood"], abs=1e-6)


@pytest.mark.parametrize("case", REJECTED_CASES)
def test_error_names_cause(case):
    options, cause = REJECTED_CASES[case]
    with pytest.raises(InputError, match=cause):
        run_command(build_arguments(case, "input.*", options))
