"""The PBS, Grid Engine and LSF profiles, against mocks of the schedulers' commands."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.plugin_sources import BLOCKING_PLUGIN
from tests.support.projects import (
    ROOT,
    build_mock_command_environment,
    build_ricker_study,
    wait_until,
)

COMMANDS = {
    "pbs": ("qsub", "qstat", "qdel"),
    "sge": ("qsub", "qstat", "qacct", "qdel"),
    "lsf": ("bsub", "bjobs", "bkill"),
}


@pytest.mark.parametrize("scheduler", COMMANDS)
def test_a_killed_job_is_retried_and_ctrl_c_cancels_it(project, tmp_path, scheduler):
    jobs_directory = tmp_path / "jobs"
    jobs_directory.mkdir()
    mock_command = shlex.join(
        [
            sys.executable,
            str(ROOT / "tests/support/mock_scheduler.py"),
            scheduler,
            str(jobs_directory),
        ]
    )
    scripts = {name: f'exec {mock_command} {name} "$@"' for name in COMMANDS[scheduler]}
    environment = build_mock_command_environment(tmp_path / "bin", scripts)
    options = ["--profile", ROOT / "profiles" / scheduler, "--seconds-between-status-checks", "1"]
    project.write_file("blocking.py", BLOCKING_PLUGIN)
    project.configure(
        {"r": build_ricker_study(criteria=["blocking.py:blocking_score"])}
    ).write_file("block", "")
    process = project.start_run(*options, env=environment)

    def wait_for_file(path):
        wait_until(lambda: path.exists() or process.poll() is not None)
        assert path.exists(), project.read_output()

    try:
        wait_for_file(project.directory / "reached")
        job_id = "101.server" if scheduler == "pbs" else "101"
        subprocess.run([COMMANDS[scheduler][-1], job_id], env=environment, check=True)
        wait_for_file(jobs_directory / "102/pid")
        # The worst case for Ctrl-C: the executor is waiting for a status command.
        (tmp_path / "slow").touch()
        wait_for_file(jobs_directory / "102/queried")
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
        assert (jobs_directory / "102/exit").read_text() == "137"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        (project.directory / "block").unlink()
    assert "Traceback" not in project.read_output()
    first_arguments, retry_arguments = (
        (jobs_directory / name / "arguments").read_text() for name in ("101", "102")
    )
    assert "400" in first_arguments
    assert "800" in retry_arguments
    (tmp_path / "slow").unlink()
    assert "Report: " in project.run_subcommand("run", *options, env=environment)
    assert sorted(path.name for path in jobs_directory.iterdir()) == ["101", "102", "103"]
    assert not list(jobs_directory.glob("*/mail"))


@pytest.mark.slow
def test_sigterm_waits_for_slow_commands_and_names_the_job_left_running(project, tmp_path):
    """Job 1 is slow to cancel, 2 cannot be, 3 has just ended, and 4 is still being submitted."""
    scripts = {
        "submit": "echo >>jobs; id=$(wc -l <jobs); [ $id -lt 4 ] || { touch reached; sleep 2; }\n"
        "echo job$id",
        "status": "[ $1 = job3 -a -e job3.ended ] && echo success || echo running",
        "cancel": "case $1 in\n job1) sleep 3;;\n job2) echo permission denied >&2; exit 1;;\n"
        " job3) touch job3.ended; exit 1;;\nesac\ntouch $1.cancelled",
    }
    options = [
        "--executor",
        "cluster-generic",
        "--jobs",
        "9",
        "--cluster-generic-cancel-nargs",
        "1",
    ]
    for name in scripts:
        options += [f"--cluster-generic-{name}-cmd", name]
    project.configure({label: build_ricker_study() for label in "abcde"})
    process = project.start_run(
        *options, env=build_mock_command_environment(tmp_path / "bin", scripts)
    )
    try:
        wait_until(lambda: (project.directory / "reached").exists() or process.poll() is not None)
        process.terminate()
        wait_until(lambda: "interrupted" in project.read_output(), 30)
        process.terminate()  # as from `timeout`, which signals the process and then its group
        assert process.wait(60) == 143
    finally:
        process.kill()
        process.wait()
    assert {path.stem for path in project.directory.glob("*.cancelled")} == {"job1", "job4"}
    assert (project.directory / "jobs").read_text().count("\n") == 4
    assert project.read_output().splitlines()[-2:] == [
        "ecostudy: these cluster jobs were not cancelled, and may still be running: job2",
        "  cancel exited with status 1: permission denied",
    ]


def build_failing_script(message, status=1):
    return f"echo {shlex.quote(message)} >&2; exit {status}"


UNKNOWN_JOB_SCRIPT = build_failing_script("Following jobs do not exist: \n7")


@pytest.mark.parametrize(
    ("scheduler", "scripts", "expected"),
    [
        ("slurm", {"squeue": "echo '7|PENDING'"}, "running"),
        ("slurm", {"squeue": "echo '7|OUT_OF_MEMORY'"}, "failed"),
        (
            "slurm",
            {"squeue": build_failing_script("slurm_load_jobs error: Invalid job id specified")},
            "success",
        ),
        (
            "slurm",
            {"squeue": build_failing_script("slurm_load_jobs error: Socket timed out")},
            "running",
        ),
        ("pbs", {"qstat": "echo '    job_state = H'"}, "running"),
        ("pbs", {"qstat": "echo '    job_state = F'"}, "failed"),
        ("pbs", {"qstat": "echo '  job_state = C'; echo '  exit_status = 0'"}, "success"),
        ("pbs", {"qstat": build_failing_script("qstat: Unknown Job Id 7", 153)}, "success"),
        ("pbs", {"qstat": build_failing_script("qstat: cannot connect to server")}, "running"),
        ("sge", {"qstat": "echo 'error reason    1: no shell'", "qdel": "touch gone"}, "failed"),
        (
            "sge",
            {"qstat": UNKNOWN_JOB_SCRIPT, "qacct": "echo 'failed  37 : h_rt'; echo exit_status 0"},
            "failed",
        ),
        (
            "sge",
            {
                "qstat": UNKNOWN_JOB_SCRIPT,
                "qacct": build_failing_script("error: job id 7 not found"),
            },
            "success",
        ),
        ("sge", {"qstat": build_failing_script("error: unable to contact qmaster")}, "running"),
        ("lsf", {"bjobs": "echo SSUSP"}, "running"),
        ("lsf", {"bjobs": "echo UNKWN"}, "running"),
        ("lsf", {"bjobs": build_failing_script("Job <7> is not found", 255)}, "success"),
        ("lsf", {"bjobs": build_failing_script("LSF is down. Please wait ...", 255)}, "running"),
    ],
)
def test_scheduler_output_maps_to_a_job_status(tmp_path, scheduler, scripts, expected):
    command = [sys.executable, "-m", "ecostudy.engine.schedulers", "status", scheduler, "7"]
    environment = build_mock_command_environment(tmp_path / "bin", scripts)
    actual = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert actual == f"{expected}\n"
    assert (tmp_path / "gone").exists() == ("qdel" in scripts)
