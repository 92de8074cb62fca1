"""Every supported file format gives the same numbers, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from ecostudy import InputError
from ecostudy.inputs.formats.readers import read_table
from ecostudy.inputs.table.source import ReadOptions

CLEAN_CSV = "year,N,névé\n2001,1250,0.5\n2002,NA,-1.25\n2003,980,2\n"
TEXT_VARIANTS = {
    "tabs and CRLF": CLEAN_CSV.replace(",", "\t").replace("\n", "\r\n").encode(),
    "semicolons and decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ",").encode("cp1252"),
    "aligned with spaces": CLEAN_CSV.replace(",", "   ").replace("2002", " 2002").encode(),
    "BOM": CLEAN_CSV.encode("utf-8-sig"),
    "UTF-16": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "title and empty rows": (
        (
            "Counts, park A, all years\n\n,,\n" + CLEAN_CSV.replace("\n2003", "\n,,\n\n2003") + "\n"
        ).encode()
    ),
    "separator hint": ("sep=;\n" + CLEAN_CSV.replace(",", ";")).encode(),
    "upper case and padding": CLEAN_CSV.upper().replace(",", " , ").encode(),
    "a dash for missing": CLEAN_CSV.replace("NA", "-").encode(),
    "a dot for missing": CLEAN_CSV.replace("NA", ".").encode(),
    "quoted thousands": CLEAN_CSV.replace("1250", '"1,250"').encode(),
    "points for thousands": (
        CLEAN_CSV.replace(",", ";").replace(".", ",").replace("1250", "1.250").encode()
    ),
    "trailing separators": CLEAN_CSV.replace("\n", ",,\n").encode(),
    "R's row numbers": (
        b'"year" "N" "n\xc3\xa9v\xc3\xa9"\n"1" 2001 1250 0.5\n"2" 2002 NA -1.25\n"3" 2003 980 2\n'
    ),
}
EXPECTED = [[2001, 2002, 2003], [1250, np.nan, 980], [0.5, -1.25, 2]]


def read_numbers(path, names=("year", "N", "névé"), **options):
    sheet = read_table(path, lambda cells: "n" in map(str.casefold, cells), ReadOptions(**options))
    return [sheet.get_column(name).to_numbers() for name in names]


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_text_variants_give_same_numbers(tmp_path, variant):
    (tmp_path / "f.csv").write_bytes(TEXT_VARIANTS[variant])
    assert_array_equal(read_numbers(tmp_path / "f.csv"), EXPECTED)


def test_workbook_and_parquet_give_same_numbers(tmp_path):
    frame = pd.DataFrame(np.transpose(EXPECTED), columns=["Year", "n", "névé"])
    frame.set_index("Year").to_parquet(tmp_path / "f.parquet")
    assert_array_equal(read_numbers(tmp_path / "f.parquet"), EXPECTED)
    with pd.ExcelWriter(tmp_path / "f.xlsx") as writer:
        pd.DataFrame({"Read me": ["notes"]}).to_excel(writer, sheet_name="about")
        frame.to_excel(writer, sheet_name="counts", index=False, startrow=2, startcol=1)
        writer.sheets["counts"]["A1"] = "A title"
    assert_array_equal(read_numbers(tmp_path / "f.xlsx"), EXPECTED)
    with pd.ExcelWriter(tmp_path / "f.xlsx", mode="a") as writer:
        (frame + 1).to_excel(writer, sheet_name="other")
    with pytest.raises(InputError, match="choose a sheet with `sheet`: counts, other"):
        read_numbers(tmp_path / "f.xlsx")
    assert_array_equal(read_numbers(tmp_path / "f.xlsx", sheet="counts"), EXPECTED)


@pytest.mark.parametrize(
    ("text", "mark"), [("year;N\n1;1.250\n2;980\n", ","), ('year,N\n1,"1,250"\n2,980\n', ".")]
)
def test_ambiguous_decimal_mark_requires_option(tmp_path, text, mark):
    (tmp_path / "f.csv").write_text(text)
    with pytest.raises(InputError, match=r"row 2: N is .*`decimal`"):
        read_numbers(tmp_path / "f.csv", ["N"])
    assert_array_equal(read_numbers(tmp_path / "f.csv", ["N"], decimal=mark), [[1250, 980]])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "is empty"),
        (b"year,N\n", "no rows below its header"),
        (b"year,N\n1,2\n2,3,5\n", "row 3: 3 cells under a header of 2"),
        (b"year,x,N\n1,2,3\n2,3\n", "row 3: 2 cells under a header of 3"),
        (b'year,N\n1,"2\n2,3\n', "row 2: invalid quoting"),
        (b"year,N,N\n1,2,3\n", "2 columns are named 'N'"),
        (b"year,count\n1,2\n", "there is no column 'N'; choose from year, count"),
        (b"1,2\n2,3\n", "add a header row"),
        (b"year,N\n1,1e999\n", "row 2: N is infinite"),
        (b"PK\x03\x04broken", "not a readable .xlsx"),
        (b"PAR1broken", "not a readable Parquet"),
        (bytes(range(256)), "is not a CSV"),
    ],
)
def test_unreadable_file_error_names_cause(tmp_path, content, expected):
    (tmp_path / "f.csv").write_bytes(content)
    with pytest.raises(InputError, match=expected):
        read_numbers(tmp_path / "f.csv", ["year", "N"])
