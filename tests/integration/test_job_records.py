"""File synchronisation, Snakemake's metadata, and the time and memory records of a run."""

import pandas as pd
import pytest

from tests.support.projects import Project, build_ricker_study, build_sitecustomize_environment

pytestmark = pytest.mark.slow

# Logs each rename of a temporary file, with whether all its bytes had been synced.
RENAME_LOGGER = """
import os, sys

synced_files, real_fsync = set(), os.fsync

def get_file_key(status):
    return status.st_ino, status.st_size, status.st_mtime_ns

def fsync(descriptor):
    real_fsync(descriptor)
    synced_files.add(get_file_key(os.fstat(descriptor)))

def log_rename(event, arguments):
    if event == "os.rename" and str(arguments[0]).endswith(".partial"):
        with open("renames.log", "a") as log:
            print(get_file_key(os.stat(arguments[0])) in synced_files, arguments[1], file=log)

os.fsync = fsync
sys.addaudithook(log_rename)
"""
# Takes 400 MB, a second of CPU time and then a second of idle time, once.
COSTLY_STUDY = """
import functools, time
from ecostudy import Setting, Study

class Size(Setting):
    n: int = 1

@functools.cache
def use_resources():
    block, start = b"x" * 400_000_000, time.process_time()
    while time.process_time() < start + 1:
        pass
    time.sleep(1)

def draw(config, setting, rng):
    use_resources()
    return {"x": rng.random()}

study = Study(Size, {"x": float}, draw, block_size=lambda config: 5)
"""


@pytest.fixture(scope="module")
def finished_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("records")
    project = Project(directory / "project")
    project.write_file("costly.py", COSTLY_STUDY)
    costly = {"kind": "costly.py:study", "replicates": 20, "figures": "none"}
    project.configure({"r": build_ricker_study(figures="main"), "costly study": costly})
    project.run(env=build_sitecustomize_environment(directory / "site", RENAME_LOGGER))
    return project


def test_files_are_synced_before_they_are_renamed(finished_project):
    renames = (finished_project.directory / "renames.log").read_text().splitlines()
    assert [line for line in renames if not line.startswith("True ")] == []
    for name in (
        *finished_project.get_shard_mtimes(),
        "plan.json",
        "r/risk.csv",
        "r/risk.png",
        "report.html",
    ):
        assert any(line.endswith(name) for line in renames)


def test_a_dry_run_after_a_clean_run_finds_all_metadata(finished_project):
    output = finished_project.run("--dry-run")
    assert "Nothing to be done" in output
    assert "metadata" not in output


def test_each_jobs_time_and_memory_are_recorded(finished_project):
    (usage_path,) = finished_project.results_directory.glob("logs/usage-*.tsv")
    usage = pd.read_csv(usage_path, sep="\t", keep_default_na=False)
    expected_steps = {
        "r": {"simulate", "summarise", "present"},
        "costly study": {"simulate", "partial", "summarise", "present"},
        "": {"report"},
    }
    assert usage.groupby("study")["step"].agg(set).to_dict() == expected_steps
    assert (usage["exit_status"] == 0).all()
    simulations = usage[usage["step"] == "simulate"].set_index("study")
    assert {f"{study}/{part}.parquet" for study, part in simulations["part"].items()} == set(
        finished_project.get_shard_mtimes()
    )
    costly, cheap = simulations.loc["costly study"], simulations.loc["r"]
    assert cheap["max_rss_mb"] < 400 < costly["max_rss_mb"] < 800
    assert 1 < costly["cpu_seconds"] < costly["wall_seconds"] - 0.5
