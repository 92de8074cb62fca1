"""The console output of a run, and its handling of signals and errors."""

import os
import pty
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.projects import (
    ECOSTUDY,
    ROOT,
    build_ricker_study,
    build_sitecustomize_environment,
    wait_until,
)

SIGNAL_IGNORING_PLUGIN = """
import signal, time
from pathlib import Path

def score(risk, parameters, observations):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Path("reached").touch()
    time.sleep(300)
"""


def test_a_terminal_shows_the_remaining_time_and_the_report_path(project):
    project.configure({"r": build_ricker_study()})
    master_fd, slave_fd = pty.openpty()
    command = [ECOSTUDY, "run", "--configfile", "mine.yaml"]
    subprocess.run(command, cwd=project.directory, stdout=slave_fd, stderr=slave_fd, check=True)
    os.close(slave_fd)
    bar, report = os.read(master_fd, 100_000).decode().removesuffix("\r\n").split("\r\n")
    os.close(master_fd)
    assert re.search(r"\r +\d+% \|#+ +\| 2 of 4 jobs, \d\d:\d\d elapsed, \d\d:\d\d left\r", bar)
    assert report == "Report: results/mine/report.html"
    (log,) = project.directory.glob(".snakemake/log/*")
    assert "rule simulate:" in log.read_text()
    assert project.run() == f"Nothing to be done.\n{report}\n"


def test_a_failure_prints_the_complete_job_log_once(project):
    project.write_file("p.py", "def score(*arguments):\n    return undefined_name\n")
    output = project.configure({"r": build_ricker_study(criteria=["p.py:score"])}).run(
        expected_status=1
    )
    (log,) = project.results_directory.glob("logs/r/simulate-*.log")
    assert output.count(log.read_text()) == 1
    assert "NameError" in output
    assert "Complete log" in output
    assert "CalledProcessError" not in output
    assert output.splitlines()[-1].endswith(".snakemake.log")


@pytest.mark.parametrize("delay", [0.3, 0.8, 1.5, "in a job that ignores it"])
def test_ctrl_c_stops_the_run_and_its_jobs_without_a_traceback(project, delay):
    project.write_file("p.py", SIGNAL_IGNORING_PLUGIN)
    process = project.configure({"r": build_ricker_study(criteria=["p.py:score"])}).start_run()
    try:
        if isinstance(delay, str):
            wait_until((project.directory / "reached").exists, 60)
        else:
            wait_until(lambda: psutil.Process(process.pid).cpu_times().user > 0.15)
            time.sleep(delay)
        jobs = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(25) == 130
        assert not psutil.wait_procs(jobs, 10)[1]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert project.read_output().endswith("interrupted; run the same command to resume\n")
    assert "Traceback" not in project.read_output()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "send_signal"),
    [
        ([ECOSTUDY, "run"], os.killpg),
        ([sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile"], os.kill),
    ],
    ids=["ecostudy, whole group", "snakemake, main process"],
)
def test_sigterm_stops_the_run_and_its_jobs(project, command, send_signal):
    project.write_file("p.py", SIGNAL_IGNORING_PLUGIN)
    project.configure({"r": build_ricker_study(criteria=["p.py:score"])})
    with (project.directory / "output.log").open("w") as log:
        process = subprocess.Popen(
            [*command, "--configfile", "mine.yaml", "--cores", "2"],
            cwd=project.directory,
            stdout=log,
            stderr=log,
            process_group=0,
        )
    try:
        wait_until((project.directory / "reached").exists)
        jobs = psutil.Process(process.pid).children(recursive=True)
        send_signal(process.pid, signal.SIGTERM)
        assert process.wait(25) == 143
        assert not psutil.wait_procs(jobs, 10)[1]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    assert project.read_output().endswith("interrupted; run the same command to resume\n")


@pytest.mark.parametrize("directory", [".", "results", "results/mine/r", "figures"])
def test_a_read_only_directory_gets_one_message(project, directory):
    read_only_directory = (
        project.configure({"r": build_ricker_study(figures="main")}).directory / directory
    )
    read_only_directory.mkdir(parents=True, exist_ok=True)
    read_only_directory.chmod(0o555)
    command = [ECOSTUDY, "run", "--configfile", "mine.yaml"]
    if os.geteuid() == 0:  # root ignores permissions unless it drops CAP_DAC_OVERRIDE
        command = ["setpriv", "--bounding-set=-dac_override", *command]
    process = subprocess.run(command, cwd=project.directory, capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr.startswith(f"ecostudy: the directory {read_only_directory} is read-only;")
    assert process.stderr.count("\n") == 1


TIMER_RECORDER = """
import threading
threading.Timer.start = lambda timer: open("timer", "w").close()
"""


def test_snakemake_starts_no_timers_unless_a_rate_limit_is_set(project, tmp_path):
    """The timer count grows with the job count, which makes Snakemake's CPU time quadratic."""
    environment = build_sitecustomize_environment(tmp_path / "site", TIMER_RECORDER)
    project.configure({"r": build_ricker_study()}).run("--until", "simulate", env=environment)
    assert project.get_shard_mtimes()
    assert not (project.directory / "timer").exists()
    project.run("--until", "summarise_r", "--max-jobs-per-timespan", "50/1s", env=environment)
    assert (project.directory / "timer").exists()


def test_the_workflow_passes_snakemakes_lint(project):
    project.configure({"r": build_ricker_study(), "ibex": {"kind": "ibex"}})
    assert "good condition" in project.run("--lint")


def test_a_misspelt_option_gets_one_line(project):
    project.configure({"r": build_ricker_study()})
    assert project.run("--fast", expected_status=2) == "ecostudy: unrecognized arguments: --fast\n"
    assert "KEY=VALUE" in project.run_subcommand("plan", "--config", "seed", expected_status=2)
