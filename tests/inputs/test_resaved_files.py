"""Analyses of real data sets give the same result in every file format."""

import pandas as pd
import pytest

from ecostudy import InputError, fit_occupancy, select_model
from tests.support.projects import SHARED, needs_shared

pytestmark = needs_shared
OPTIONS_BY_FILE = {
    "census/ibex.txt": {"covariates": "snow"},
    "census/soay_sheep.txt": {"covariates": "NAO_djfm"},
    "census/muskox.txt": {"covariates": "snowdepth_may"},
    "census/bison.csv": {"count": "count.mean", "covariates": "wint.removal"},
    "surveys/willow_tit.csv": {"occupancy": "elev + forest", "detection": "date + ivel"},
    "surveys/crossbill.csv": {"observed": "det", "occupancy": "ele", "detection": "date"},
    "surveys/weta.csv": {"observed": "D", "occupancy": "Browsed", "detection": "ObsD"},
    "surveys/frog.csv": {"observed": "Pfer", "site": "RouteNumStopNum", "detection": "Temperature"},
    "surveys/salamander.csv": {},
}


def analyse_file(name, path):
    if name.startswith("census"):
        return select_model(path, **OPTIONS_BY_FILE[name]).candidates["empirical_risk"].tolist()
    fit = fit_occupancy(path, **OPTIONS_BY_FILE[name])
    return [fit.site_count, fit.log_likelihood]


@pytest.mark.slow
@pytest.mark.parametrize("name", OPTIONS_BY_FILE)
def test_resaved_file_gives_same_result(name, tmp_path):
    has_header = "salamander" not in name
    read_options = {
        "sep": "\t" if name.endswith("txt") else ",",
        "header": 0 if has_header else None,
    }
    frame = pd.read_csv(SHARED / name, **read_options, dtype={"RouteNumStopNum": str})
    uppercase_frame = frame.rename(columns=lambda column: str(column).upper())
    write_options = {"index": False, "header": has_header}
    contents = {
        "european.csv": frame.to_csv(**write_options, sep=";", decimal=",", na_rep="-").encode(
            "cp1252"
        ),
        "titled.csv": (
            "Relevés\n\n" + uppercase_frame.to_csv(**write_options, na_rep=".") + "\n"
        ).encode("utf-8-sig"),
        "unicode.txt": frame.to_csv(**write_options, sep="\t", na_rep="NA").encode("utf-16"),
    }
    for file_name, content in contents.items():
        (tmp_path / file_name).write_bytes(content)
    frame.to_excel(tmp_path / "book.xlsx", **write_options, startrow=2)
    expected = analyse_file(name, SHARED / name)
    for path in tmp_path.iterdir():
        assert analyse_file(name, path) == pytest.approx(expected), path.name

    uppercase_frame.to_parquet(tmp_path / "table.parquet")
    if has_header:
        assert analyse_file(name, tmp_path / "table.parquet") == pytest.approx(expected)
    else:  # Parquet requires column names, and 0, 1, 2 do not identify the detections
        with pytest.raises(InputError, match="there is no column 'y'"):
            analyse_file(name, tmp_path / "table.parquet")
