"""Results stored by any release load completely. Never regenerate tests/data/stored."""

import json
import shutil

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ecostudy import InputError, load_results
from tests.support.projects import ROOT

STORED = ROOT / "tests/data/stored/format_1"


@pytest.mark.parametrize(
    ("name", "label", "measure", "row_count"),
    [
        ("format_1", "ricker", "risk", 12),
        ("format_1", "occupancy", "mse", 8),
        ("format_1_c2126ea", "ricker", "risk", 18),
        ("format_1_c2126ea", "occupancy", "mse", 8),
    ],
)
def test_stored_results_open_with_every_row_and_summary(name, label, measure, row_count):
    directory = STORED.with_name(name)
    results = load_results(directory)[label]
    assert list(results) == results.provenance["summaries"]
    for summary_name in results:
        expected = pd.read_parquet(directory / label / "parquet" / f"{summary_name}.parquet")
        pd.testing.assert_frame_equal(results[summary_name], expected)
    rows = results.rows()
    (shard,) = (directory / "shards" / label).iterdir()
    assert set(pd.read_parquet(shard)) <= set(rows)
    assert len(rows) == row_count
    written = pd.read_csv(directory / label / "summary.csv")[measure]
    assert_allclose(results["summary"][measure], written)
    assert rows[measure].mean() == pytest.approx(written.mean())


def test_a_newer_format_is_rejected(tmp_path):
    shutil.copytree(STORED, tmp_path / "run")
    (tmp_path / "run/run.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="from a newer ecostudy"):
        load_results(tmp_path / "run")


@pytest.mark.parametrize("text", ['{"format": 1, "stu', '{"tool": "another"}', "[]"])
def test_a_corrupt_or_foreign_run_file_is_rejected(text, tmp_path):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(InputError, match="damaged, or is not ecostudy's"):
        load_results(tmp_path)
