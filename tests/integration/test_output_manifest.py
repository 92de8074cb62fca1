"""Only unmodified files in the output manifest are removed or replaced, and never an input."""

import json
import os
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest

from ecostudy import InputError, load_results
from ecostudy.provenance import InputFile, Provenance
from ecostudy.report.analysis_files import AnalysisFiles, save_analysis
from tests.support.plugin_sources import BLOCKING_PLUGIN
from tests.support.projects import Project, build_ricker_study, run_ecostudy, wait_until

BLOCKING_STUDY = build_ricker_study(criteria=["SRM", "blocking.py:blocking_score"])


@pytest.fixture(scope="module")
def original_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("original")).configure({"r": build_ricker_study()})
    project.run()
    return project


@pytest.fixture
def finished_project(original_project, tmp_path):
    shutil.copytree(original_project.directory, tmp_path / "copy")
    return Project(tmp_path / "copy")


def test_a_first_run_rejects_conflicting_files_and_modifies_nothing(project):
    project.configure({"r": build_ricker_study()})
    project.write_file("results/mine/report.html", "my report")
    project.write_file("results/mine/outputs.txt", "results/mine/r/field.csv\n")
    project.write_file("results/mine/r/field.csv", "my data")
    before = project.read_files()
    error_output = project.run(expected_status=2)
    for name in ("report.html", "outputs.txt"):
        assert f"results/mine/{name} is not from an earlier run" in error_output
    assert "move them, or give this run another `name`" in error_output
    assert "A run would be rejected" in project.run_subcommand("plan")
    assert project.read_files() == before


def test_clean_removes_only_unreferenced_shards(finished_project):
    (shard,) = finished_project.results_directory.glob("shards/r/*")
    finished_project.run("--config", "seed=2")
    pd.read_parquet(shard).head().to_parquet(shard.with_name("my_subset.parquet"))
    shutil.copytree(shard.parent, shard.parent.with_name("backup"))
    for name in (f"{shard.stem} notes.parquet", "notes.damaged", ".notes.partial"):
        (shard.parent / name).write_text("mine")
    partial_file = finished_project.write_file(f"results/mine/shards/r/.{'0' * 32}.partial", "")
    before = finished_project.read_files()
    finished_project.run_subcommand("clean", "--config", "seed=2")
    removed = before.keys() - finished_project.read_files().keys()
    assert {path for path in removed if ".state" not in path.parts} == {shard, partial_file}


def test_two_configs_cannot_share_a_directory_by_accident(finished_project):
    finished_project.write_file(
        "fish/mine.yaml", "studies: {fish: {kind: ricker, replicates: 2, figures: none}}"
    )
    before, config_options = finished_project.read_files(), ["--configfile", "fish/mine.yaml"]
    for command in ("run", "clean"):
        error_output = run_ecostudy(
            command, *config_options, directory=finished_project.directory, expected_status=2
        )
        assert "results/mine contains the run of mine.yaml" in error_output
    assert finished_project.read_files() == before
    (finished_project.directory / "mine.yaml").rename(finished_project.directory / "fish/mine.yaml")
    assert "rejected" not in run_ecostudy(
        "plan", *config_options, directory=finished_project.directory
    )
    finished_project.write_file("fish/mine.yaml", "studies: {fish: {kind: ricker}}")
    assert "rejected" in run_ecostudy("plan", *config_options, directory=finished_project.directory)
    assert "rejected" not in run_ecostudy(
        "plan", *config_options, "--config", "name=mine", directory=finished_project.directory
    )


def test_clean_after_an_interrupted_run_keeps_the_last_finished_one(finished_project):
    shards = finished_project.get_shard_mtimes()
    finished_project.write_file("blocking.py", BLOCKING_PLUGIN)
    finished_project.configure({"r": BLOCKING_STUDY}).write_file("block", "")
    process = finished_project.start_run()
    try:
        wait_until((finished_project.directory / "reached").exists, 60)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    finished_project.run_subcommand("clean")
    assert finished_project.get_shard_mtimes() == shards


def test_a_file_saved_during_a_run_is_kept(project):
    project.write_file("blocking.py", BLOCKING_PLUGIN)
    project.configure({"r": BLOCKING_STUDY}).write_file("block", "")
    process = project.start_run()
    try:
        wait_until((project.directory / "reached").exists, 60)
        saved = project.write_file("results/mine/r/risk.csv", "from my spreadsheet")
    finally:
        (project.directory / "block").unlink()
    assert process.wait(60) == 1
    assert "results/mine/r/risk.csv is not from an earlier run" in project.read_output()
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_text() == "from my spreadsheet"


def test_an_output_that_has_become_an_input_is_not_replaced(finished_project):
    ibex = {"kind": "ibex", "data": "results/mine/r/overall.csv"}
    before = finished_project.configure(
        {"r": build_ricker_study(replicates=9), "ibex": ibex}
    ).read_files()
    assert "results/mine/r/overall.csv is an input" in finished_project.run(expected_status=2)
    assert finished_project.read_files() == before
    finished_project.configure({"r": build_ricker_study(depends=["results/mine/r/risk.csv"])})
    assert "results/mine/r/risk.csv is an input" in finished_project.run(expected_status=2)
    assert finished_project.read_files() == before


@pytest.mark.parametrize(
    "option",
    [
        "--touch",
        "--executor=touch",
        "--delete-all-output",
        "--no-hooks",
        "--all-temp",
        "--immediate-submit",
        "--shared-fs-usage=none",
    ],
)
def test_unsupported_snakemake_options_are_rejected(finished_project, option):
    before = finished_project.configure({"r": build_ricker_study(replicates=9)}).read_files()
    (line,) = finished_project.run(option, expected_status=2).splitlines()
    assert line.startswith(f"ecostudy: {option.partition('=')[0]} ")
    assert "is rejected" in line
    assert finished_project.read_files() == before


def test_an_unsupported_option_in_a_profile_is_rejected(finished_project):
    finished_project.write_file("profile/config.yaml", "no-hooks: true")
    assert "--no-hooks is rejected" in finished_project.run(
        "--profile", "profile", expected_status=2
    )


def test_a_directory_without_hashes_opens_but_rejects_a_run(finished_project):
    """Release 0.1.0 listed outputs by name only."""
    for path in finished_project.results_directory.glob("*.sha256"):
        path.unlink()
    shutil.rmtree(finished_project.results_directory / ".state")
    finished_project.write_file("results/mine/r/tables/risk.md", "with my notes")
    before = finished_project.read_files()
    (line,) = finished_project.run(expected_status=2).splitlines()
    assert "results/mine has no outputs.sha256" in line
    assert "another `name`, or move results/mine and figures/mine" in line
    assert finished_project.read_files() == before
    moved = finished_project.results_directory.rename(finished_project.directory / "old results")
    assert len(load_results(moved)["r"].rows()) == 2 * 40 * 3
    assert "rejected" not in finished_project.run_subcommand("plan")


def test_a_run_in_a_copied_directory_does_not_modify_the_original(finished_project):
    for name in (".state", "shards"):
        shutil.copytree(
            finished_project.results_directory / name,
            finished_project.results_directory.with_name("copy") / name,
        )
    before = finished_project.read_tables()
    finished_project.run("--config", "name=copy")
    assert (
        finished_project.results_directory.with_name("copy") / "r/risk.csv"
    ).read_bytes() == before["r/risk.csv"]
    assert finished_project.read_tables() == before


def save_example_analysis(directory, *names, inputs=()):
    """Save an analysis with a one-cell table for each of `names`, and `inputs` as provenance."""
    frames = {name: pd.DataFrame({"x": [1.5]}) for name in names}
    provenance = Provenance(tuple(InputFile(str(path), str(path), "") for path in inputs))
    files = AnalysisFiles(provenance, frames)
    save_analysis(directory, "Summary", {"answer": 0.1, "name": "é"}, files, {})


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_an_analysis_never_replaces_or_removes_an_input(tmp_path, monkeypatch):
    save_example_analysis(tmp_path, "forecast", "predictions", "check")
    before = read_directory(tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"predictions\.csv is an input"):
        save_example_analysis(tmp_path, "predictions", inputs=[Path("predictions.csv")])
    assert read_directory(tmp_path) == before
    save_example_analysis(tmp_path, "predictions", inputs=[Path("forecast.csv")])
    assert before.keys() - read_directory(tmp_path).keys() == {"check.csv"}


@pytest.mark.parametrize("name", ["forecast.csv", "summary.txt", "result.json"])
def test_an_analysis_does_not_replace_an_edited_file(tmp_path, name):
    save_example_analysis(tmp_path, "forecast")
    path = tmp_path / name
    path.write_text(path.read_text().replace("0.1", "0.2").replace("x", "y").replace("Su", "My su"))
    before = read_directory(tmp_path)
    with pytest.raises(InputError, match=f"{name} has been changed"):
        save_example_analysis(tmp_path, "forecast")
    assert read_directory(tmp_path) == before


def test_an_analysis_leaves_an_edited_file_that_it_no_longer_writes(tmp_path):
    save_example_analysis(tmp_path, "check")
    (tmp_path / "check.csv").write_text("with my notes")
    save_example_analysis(tmp_path)
    assert (tmp_path / "check.csv").read_text() == "with my notes"


def test_an_analysis_does_not_replace_files_listed_without_hashes(tmp_path):
    save_example_analysis(tmp_path, "check")
    names = ["result.json", "summary.txt", "check.csv"]
    (tmp_path / "result.json").write_text(json.dumps({"ecostudy_files": names}))
    before = read_directory(tmp_path)
    with pytest.raises(InputError, match=r"summary\.txt"):
        save_example_analysis(tmp_path, "forecast")
    assert read_directory(tmp_path) == before
