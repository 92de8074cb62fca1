"""After any edit, the workflow's outputs correspond to the current config and code."""

import os
import shutil
import subprocess
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from ecostudy import load_results, run_study
from ecostudy.engine.design.config import load_config
from ecostudy.engine.design.fields import check_name
from tests.support.projects import (
    ROOT,
    Project,
    build_occupancy_study,
    build_ricker_study,
    run_ecostudy,
)

UP_TO_DATE_MESSAGE = "Nothing to be done"


def test_the_smoke_config_runs_with_plain_snakemake(project):
    run_ecostudy("init", project.directory)
    snakemake = [
        sys.executable,
        "-m",
        "snakemake",
        "-s",
        ROOT / "Snakefile",
        "--configfile",
        "config/smoke.yaml",
        "-c2",
    ]
    subprocess.run(snakemake, cwd=project.directory, check=True)
    results = project.directory / "results/smoke"
    assert [path.name for path in results.parent.iterdir()] == ["smoke"]
    recognition = pd.read_csv(results / "ricker/recognition.csv")
    assert list(recognition)[:5] == ["model", "series_length", "criterion", "rate", "mcse"]
    assert len(recognition) == 12
    assert len(pd.read_csv(results / "occupancy/summary.csv")) == 8
    assert pd.read_csv(results / "scorecard.csv").empty
    listed = (results / "outputs.txt").read_text().splitlines()
    assert {
        "figures/smoke/ricker/risk.png",
        "figures/smoke/occupancy/parameter_error.pdf",
        "results/smoke/occupancy/tables/table_1_parameter_error.tex",
    } <= set(listed)
    assert all((project.directory / name).stat().st_size for name in listed)
    assert (
        b'"format": 1'
        in pq.read_metadata(next(results.glob("shards/ricker/*"))).metadata[b"ecostudy"]
    )

    loaded = load_results(results)["ricker"]
    in_memory = run_study(project.directory / "config/smoke.yaml", "ricker", progress=False)
    assert_frame_equal(loaded["summary"], in_memory["summary"], check_exact=True)
    assert_frame_equal(loaded.rows(), in_memory.rows(), check_exact=True)

    subprocess.run([*snakemake, "--report", "snakemake.html"], cwd=project.directory, check=True)
    assert "risk.png" in (project.directory / "snakemake.html").read_text()
    assert "exists already" in run_ecostudy("init", project.directory, expected_status=2)


def test_tables_are_independent_of_cores_and_shard_size(tmp_path):
    studies = {"r": build_ricker_study(replicates=700), "o": build_occupancy_study()}
    serial_project, parallel_project = (
        Project(tmp_path / "1").configure(studies),
        Project(tmp_path / "2"),
    )
    serial_project.run(cores=1)
    parallel_project.configure(studies, shard_seconds=0.002)
    parallel_project.configure({"r": studies["r"]}, shard_seconds=0.002).run()
    parallel_project.configure(studies, shard_seconds=0.025).run("--set-threads", "simulate=2")
    assert len(parallel_project.get_shard_mtimes()) > len(serial_project.get_shard_mtimes()) + 3
    assert serial_project.read_tables() == parallel_project.read_tables()


def test_edits_compute_only_new_work_and_leave_nothing_stale(project, tmp_path):
    project.configure({"r": build_ricker_study(), "dropped study": build_occupancy_study()}).run()
    initial_shards, tables = project.get_shard_mtimes(), project.read_tables()
    (project.results_directory / "dropped study" / "my notes.txt").write_text("mine")
    shutil.rmtree(project.directory / ".snakemake")
    assert UP_TO_DATE_MESSAGE in project.run()

    larger = {"r": build_ricker_study(replicates=70, grid={"series_length": [30, 10]})}
    assert "Jobs to run: 5" in project.configure(larger).run_subcommand("plan")
    project.run()
    assert initial_shards.items() <= project.get_shard_mtimes().items()
    new_row_counts = [
        pq.read_metadata(project.results_directory / "shards" / name).num_rows
        for name in project.get_shard_mtimes()
        if name not in initial_shards
    ]
    assert sorted(new_row_counts) == [30 * 3, 70 * 3]
    assert [path.name for path in (project.results_directory / "dropped study").iterdir()] == [
        "my notes.txt"
    ]
    fresh = Project(tmp_path / "fresh").configure(larger)
    fresh.run()
    assert project.read_tables() == fresh.read_tables()

    shards = project.get_shard_mtimes()
    shutil.rmtree(project.directory / ".snakemake")
    project.configure({"r": build_ricker_study(), "dropped study": build_occupancy_study()}).run()
    assert (project.read_tables(), project.get_shard_mtimes()) == (tables, shards)

    assert "Would remove 2 files" in project.run_subcommand("clean", "--dry-run")
    assert project.get_shard_mtimes() == shards
    project.run_subcommand("clean")
    assert project.get_shard_mtimes() == initial_shards
    assert UP_TO_DATE_MESSAGE in project.run()

    assert "Jobs to run: 7" in project.run_subcommand("plan", "--config", "seed=2")
    project.run("--config", "seed=2")
    assert project.read_tables()["r/summary.csv"] != tables["r/summary.csv"]
    assert "Removed 2 files" in project.run_subcommand("clean", "--config", "seed=2")
    assert not project.get_shard_mtimes().keys() & initial_shards.keys()


def test_an_edited_output_is_kept_and_it_or_a_missing_one_restored(project):
    project.configure({"r": build_ricker_study()}).run()
    tables, shards = project.read_tables(), project.get_shard_mtimes()
    edited = project.write_file("results/mine/r/tables/confusion.md", "with my notes")
    (project.results_directory / "r/tables/risk.md").unlink()
    assert "is now results/mine/r/tables/confusion.md.edited-1" in project.run()
    edited.write_text("with more notes")
    project.run("results/mine/report.html")
    assert (project.read_tables(), project.get_shard_mtimes()) == (tables, shards)
    copies = sorted(edited.parent.glob("*.edited-*"))
    assert [path.read_text() for path in copies] == ["with my notes", "with more notes"]
    project.configure({"r": build_ricker_study(replicates=30)}).run("results/mine/r/risk.csv")
    assert project.read_tables()["r/risk.csv"] != tables["r/risk.csv"]
    project.configure({"r": build_ricker_study()}).run("--forceall")
    assert project.read_tables() == tables
    assert project.get_shard_mtimes() != shards


def test_a_clone_recomputes_and_removes_stale_committed_tables(project):
    project.configure({"r": build_ricker_study(), "old": build_ricker_study()}).run()
    for ignored in (".snakemake", "results/mine/.state", "results/mine/shards"):
        shutil.rmtree(project.directory / ignored)
    project.configure({"r": build_ricker_study()}).run()
    assert project.get_shard_mtimes()
    assert not (project.results_directory / "old").exists()


def test_git_tracks_no_file_that_a_run_could_write():
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")

    def run_git(*arguments):
        command = ["git", "-c", f"safe.directory={ROOT}", *arguments]
        return subprocess.run(command, cwd=ROOT, text=True, capture_output=True).stdout.splitlines()

    assert {path.split("/")[1] for path in run_git("ls-files", "results", "figures")} == {
        "_snapshot"
    }
    with pytest.raises(ValueError, match="not a usable name"):
        check_name("_snapshot")
    written = ["results/paper/scorecard.md", "figures/paper/ricker/risk.png", "data/ibex.txt"]
    assert run_git("check-ignore", *written) == written


def test_source_changes_rerun_what_they_affect(project):
    package = project.directory / "copy" / "src" / "ecostudy"
    shutil.copytree(ROOT / "src/ecostudy", package)
    for name in ("Snakefile", "environment.yml"):
        shutil.copy(ROOT / name, package.parents[1])
    for directory in ("workflow", "profiles"):
        shutil.copytree(ROOT / directory, package.parents[1] / directory)
    environment = {**os.environ, "PYTHONPATH": str(package.parent)}

    def edit_and_run(name, old, new):
        text = (package / name).read_text(encoding="utf-8")
        assert old in text
        (package / name).write_text(text.replace(old, new), encoding="utf-8")
        shutil.rmtree(project.directory / ".snakemake")
        return project.run(env=environment)

    project.configure({"r": build_ricker_study(figures="main"), "o": build_occupancy_study()}).run(
        env=environment
    )
    figure = project.directory / "figures/mine/r/risk.png"
    shards, tables, figure_bytes = (
        project.get_shard_mtimes(),
        project.read_tables(),
        figure.read_bytes(),
    )
    assert UP_TO_DATE_MESSAGE in edit_and_run(
        "errors.py", 'that report it."""', 'for it."""  # a comment'
    )
    edit_and_run("report/figures/style.py", "#0072B2", "#000033")
    assert (project.get_shard_mtimes(), project.read_tables()) == (shards, tables)
    assert figure.read_bytes() != figure_bytes
    edit_and_run("population/model/criteria.py", "(1 + p, 1 - p)", "(1 + 9 * p, 1 - p)")
    assert [name[0] for name in project.get_shard_mtimes().keys() - shards.keys()] == ["r"]
    assert project.read_tables()["r/recognition.csv"] != tables["r/recognition.csv"]


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "config/studies").iterdir()))
def test_each_shipped_study_runs_with_few_replicates(project, name):
    studies = load_config(ROOT / f"config/studies/{name}.yaml").dump_resolved()["studies"]
    for study in studies.values():
        study["replicates"] = 2 if study["kind"] == "occupancy" else 30
        study["grid"] = [
            block | ({"truth": [1, 2]} if "truth" in block else {}) for block in study["grid"]
        ]
    project.configure(studies).run()
    expected = {
        "why_em": "figures/mine/path/stopping_path.png",
        "hard_occupancy": "results/mine/hard/tables/difference_by_distribution.md",
        "penalties": "figures/mine/penalties/difference_by_relevant_share.png",
        "small_surveys": "figures/mine/constant/by_sites.png",
        "budget": "figures/mine/budget/by_visits.png",
        "horizon": "figures/mine/horizon/difference_by_horizon.png",
        "false_density_dependence": "figures/mine/random_walk/by_count_sd.png",
        "vc_dimension": "figures/mine/families/fitted_curves.png",
        "measured_srm": "figures/mine/nonlinear/by_series_length.png",
        "local_models": "figures/mine/tuning/local_risk.png",
        "trees": "figures/mine/trees/by_sites.png",
        "selection_or_penalty": "figures/mine/selection_or_penalty/by_sites.png",
    }
    assert (project.directory / expected[name]).is_file()
