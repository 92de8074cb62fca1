"""`make test-cluster`: a run on a real SLURM produces the same tables as a local run."""

import os
import shutil
import subprocess

import pytest

from tests.support.plugin_sources import (
    BLOCKING_PLUGIN,
    SPLIT_PLUGIN,
    SPLIT_STUDIES,
    read_parquet_summaries,
)
from tests.support.projects import (
    ROOT,
    Project,
    build_mock_command_environment,
    build_occupancy_study,
    build_ricker_study,
    wait_until,
)

pytestmark = pytest.mark.cluster
FAST_POLLING = ("--seconds-between-status-checks", "1")
STUDIES = {
    "my series": build_ricker_study(replicates=300, criteria=["SRM", "blocking.py:blocking_score"]),
    "o": build_occupancy_study(),
}


def run_slurm_command(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def local_tables(tmp_path_factory):
    assert os.environ.get("ECOSTUDY_PRIVATE_SLURM"), "use `make test-cluster`, never a real cluster"
    project = Project(tmp_path_factory.mktemp("local"))
    project.write_file("blocking.py", BLOCKING_PLUGIN)
    project.configure(STUDIES).run()
    return project.read_tables()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    project.write_file("blocking.py", BLOCKING_PLUGIN)
    return project.configure(STUDIES)


def test_slurm_retries_a_cancelled_job_with_more_memory(local_tables, project):
    project.write_file("block", "")
    process = project.start_run(
        "--profile", ROOT / "profiles/slurm", "--default-resources", "slurm_partition=other"
    )
    try:
        wait_until(lambda: (project.directory / "reached").exists() or process.poll() is not None)
        # A config edited while jobs are queued must not reach them.
        project.configure(STUDIES, seed=99)
        jobs = run_slurm_command("squeue", "--noheader", "--format=%i|%m|%k").splitlines()
        job_id, memory, _ = next(job for job in jobs if "series" in job).split("|")
        run_slurm_command("scancel", job_id)
        wait_until(
            lambda: job_id not in run_slurm_command("squeue", "--noheader", "--format=%i").split()
        )
        (project.directory / "block").unlink()
        assert process.wait(400) == 0
    finally:
        process.kill()
        print(project.read_output())
    assert project.read_tables() == local_tables
    finished_jobs = run_slurm_command(
        "squeue", "--noheader", "--states=all", "--partition=other", "--format=%T %m"
    ).splitlines()
    assert {f"CANCELLED {memory}", f"COMPLETED {2 * int(memory[:-1])}M"} <= set(finished_jobs)


@pytest.mark.parametrize(
    "scripts",
    [
        # Ended jobs are purged between two polls.
        {"squeue": 'exec {squeue} "$@" --states=pending,running,completing'},
        # Below a MinJobAge of 30 s the executor switches to sacct, which fails without accounting.
        {"scontrol": "echo 'MinJobAge = 2 sec'", "sacct": "exit 1"},
    ],
    ids=["purged", "no accounting"],
)
def test_slurm_finishes_jobs_whose_status_the_executor_never_sees(
    local_tables, project, tmp_path, scripts
):
    scripts = {name: text.format(squeue=shutil.which("squeue")) for name, text in scripts.items()}
    options = ["--profile", ROOT / "profiles/slurm", "--slurm-init-seconds-before-status-checks=2"]
    process = project.start_run(
        *options, env=build_mock_command_environment(tmp_path / "bin", scripts)
    )
    try:
        assert process.wait(200) == 0
    finally:
        process.kill()
        process.wait()
        print(project.read_output())
    assert project.read_tables() == local_tables


def test_sigterm_cancels_slurm_jobs(local_tables, project):
    project.write_file("block", "")
    previous_jobs = list_jobs()
    process = project.start_run("--profile", ROOT / "profiles/slurm")
    try:
        wait_until(lambda: (project.directory / "reached").exists() or process.poll() is not None)
        process.terminate()
        assert process.wait(60) == 143
        wait_until(lambda: not run_slurm_command("squeue", "--noheader"))
    finally:
        process.kill()
        process.wait()
        (project.directory / "block").unlink()
    assert "CANCELLED" in [
        job[0] for job_id, job in list_jobs().items() if job_id not in previous_jobs
    ]
    assert project.read_output().endswith("interrupted; run the same command to resume\n")


def list_jobs():
    """Return each job's state and name, by job ID."""
    lines = run_slurm_command(
        "squeue", "--noheader", "--states=all", "--format=%i %T %j"
    ).splitlines()
    return {job_id: (state, name) for job_id, state, name in map(str.split, lines)}


def test_the_generic_profile_detects_a_killed_job(local_tables, project):
    project.configure(STUDIES, shard_seconds=0.02).write_file("block", "")
    previous_jobs = list_jobs()
    process = project.start_run("--profile", ROOT / "profiles/generic", *FAST_POLLING)
    try:
        wait_until(lambda: (project.directory / "reached").exists() or process.poll() is not None)
        wait_until(
            lambda: len(project.get_shard_mtimes()) == len(list_jobs()) - len(previous_jobs) - 1
        )
        (blocked_job_id,) = wait_until(
            lambda: get_if_singleton(
                run_slurm_command("squeue", "--noheader", "--format=%i").split()
            )
        )
        run_slurm_command("scancel", blocked_job_id)
        wait_until(lambda: list_jobs()[blocked_job_id][0] == "CANCELLED")
        (project.directory / "block").unlink()
        assert process.wait(200) == 0
    finally:
        process.kill()
        print(project.read_output())
    assert project.read_tables() == local_tables
    assert len(list_jobs()) - len(previous_jobs) == len(project.get_shard_mtimes()) + 1 > 3


def get_if_singleton(items):
    return items if len(items) == 1 else None


def test_partial_summaries_run_as_jobs_and_equal_a_local_run(project, tmp_path):
    local_project = Project(tmp_path / "here")
    for target_project in (local_project, project):
        target_project.write_file("split.py", SPLIT_PLUGIN)
    studies = {"series": SPLIT_STUDIES["series"], "plugin": SPLIT_STUDIES["plugin"]}
    local_project.configure(studies).run(cores=1)
    previous_jobs = list_jobs()
    project.configure(studies).run_subcommand(
        "run", "--profile", ROOT / "profiles/generic", *FAST_POLLING
    )
    new_jobs = [job for job_id, job in list_jobs().items() if job_id not in previous_jobs]
    assert [state for state, name in new_jobs if "partial_summary" in name] == ["COMPLETED"] * 4
    assert project.read_tables() == local_project.read_tables()
    assert read_parquet_summaries(project) == read_parquet_summaries(local_project)


def test_a_long_study_gets_threads_and_a_summary_job(local_tables, project):
    project.write_file(
        "long.py",
        "from ecostudy import Setting, Study\nclass S(Setting):\n    n: int = 1\nstudy = Study(S,"
        " dict(x=float), lambda c, s, rng: dict(x=rng.random()), seconds=lambda c, s: 550)\n",
    )
    project.configure({"my study": {"kind": "long.py:study", "replicates": 2}}, shard_seconds=2000)
    output = project.run_subcommand("run", "--printshellcmds", "--profile", ROOT / "profiles/slurm")
    assert output.count("has been submitted with SLURM jobid") == 2
    assert "threads: 2" in output
    assert b"1,2,0," in project.read_tables()["my study/summary.csv"]
