"""Runs are mutually exclusive, even if the file system or Python has no `flock`."""

import os
import signal
import socket

import pytest

from tests.support.plugin_sources import BLOCKING_PLUGIN
from tests.support.projects import (
    build_ricker_study,
    build_sitecustomize_environment,
    run_ecostudy,
    wait_until,
)

NO_FLOCK = """
import errno, fcntl

def flock(*arguments):
    raise OSError(errno.{error_name}, "flock is not available")

fcntl.flock = flock
"""


def build_environment_without_flock(tmp_path, error_name):
    return build_sitecustomize_environment(
        tmp_path / error_name, NO_FLOCK.format(error_name=error_name)
    )


@pytest.mark.slow
def test_without_flock_a_run_excludes_others_and_recovers_from_a_kill(project, tmp_path):
    environment = build_environment_without_flock(tmp_path, "ENOLCK")
    project.write_file("blocking.py", BLOCKING_PLUGIN)
    project.configure(
        {"r": build_ricker_study(criteria=["blocking.py:blocking_score"])}
    ).write_file("block", "")
    process = project.start_run(env=environment)
    try:
        wait_until(lambda: (project.directory / "reached").exists() or process.poll() is not None)
        assert process.poll() is None, project.read_output()
        for error_name in ("ENOSYS", "EOPNOTSUPP"):
            other_environment = build_environment_without_flock(tmp_path, error_name)
            output = project.run_subcommand("clean", expected_status=2, env=other_environment)
            assert "another run is writing" in output
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    (project.directory / "block").unlink()
    lock = project.results_directory / ".state/run.lock"
    remote_lock_text = lock.read_text().replace(socket.gethostname(), "another-computer")
    assert "Warning" not in project.run(env=environment)
    assert not lock.exists()
    lock.write_text(remote_lock_text)
    assert "--unlock" in project.run_subcommand("clean", expected_status=2, env=environment)
    project.run("--unlock", env=environment)
    assert not lock.exists()


def test_init_plan_and_schema_need_no_fcntl(tmp_path):
    environment = build_sitecustomize_environment(
        tmp_path / "site", "import sys; sys.modules['fcntl'] = None"
    )
    run_ecostudy("init", tmp_path, env=environment)
    output = run_ecostudy("plan", "--config", "seed=2", directory=tmp_path, env=environment)
    assert "456,000" in output
    assert "Warning" not in output
    assert "shard_seconds" in run_ecostudy("schema", env=environment)
