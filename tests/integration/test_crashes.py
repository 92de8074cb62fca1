"""A job that crashes is reported as a crash, with its cause."""

import pandas as pd
import pytest

from tests.support.projects import build_ricker_study

pytestmark = pytest.mark.slow

PLUGINS = """
import ctypes, os, resource, signal, sys

def read_null_pointer(*arguments):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)

def exit_process(*arguments):
    os._exit(0)

def exit_python(*arguments):
    sys.exit()

def kill_process(*arguments):
    os.kill(os.getpid(), signal.SIGKILL)
"""
# Plug-in → the cause in the message, and the exit status on record.
EXPECTED = {
    "read_null_pointer": ("its process was terminated by signal 11", 139),
    "exit_process": ("its process exited with status 0 before the step had finished", 1),
    "exit_python": ("a plug-in called sys.exit(None)", 2),
    "kill_process": ("its process was terminated by signal 9", 137),
}


def configure_plugins(project, names):
    project.write_file("crashes.py", PLUGINS)
    return project.configure(
        {name: build_ricker_study(criteria=[f"crashes.py:{name}"]) for name in names}
    )


def assert_no_other_cause(output):
    assert "memory" not in output
    assert "latency" not in output


def test_each_crash_is_reported_with_its_cause(project):
    output = configure_plugins(project, EXPECTED).run("--keep-going", expected_status=1)
    assert_no_other_cause(output)
    assert 'crashes.py", line 6 in read_null_pointer' in output
    (usage_path,) = project.results_directory.glob("logs/usage-*.tsv")
    exit_statuses = pd.read_csv(usage_path, sep="\t", index_col="study")["exit_status"]
    for name, (cause, exit_status) in EXPECTED.items():
        assert output.count(f"ecostudy: the job crashed: {cause}") == 1
        assert exit_statuses[name] == exit_status


def test_a_killed_worker_is_reported_as_a_crash(project):
    configure_plugins(project, ["kill_process"])
    output = project.run("--set-threads", "simulate=2", expected_status=1)
    assert_no_other_cause(output)
    assert "the job crashed: a worker process terminated: SIGKILL(-9)" in output
    assert "Traceback" not in output


def test_a_crash_is_reported_when_the_scheduler_has_purged_the_job(project):
    output = configure_plugins(project, ["exit_process"]).run_subcommand(
        "run",
        *("--executor", "cluster-generic", "--jobs", "1", "--seconds-between-status-checks", "1"),
        *("--cluster-generic-submit-cmd", """sh -c 'sh "$0" >/dev/null 2>&1; echo 1'"""),
        *("--cluster-generic-status-cmd", "sh -c 'echo success'"),
        expected_status=1,
    )
    assert "the job crashed: its process exited with status 0" in output
    assert "latency" not in output
