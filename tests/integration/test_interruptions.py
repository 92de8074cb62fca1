"""After any interruption, a rerun without extra options gives the same results."""

import os
import resource
import signal

import pytest

from tests.support.plugin_sources import BLOCKING_PLUGIN
from tests.support.projects import Project, build_ricker_study, wait_until


def configure_blocking_study(project):
    project.write_file("blocking.py", BLOCKING_PLUGIN)
    return project.configure(
        {"r": build_ricker_study(replicates=3000, criteria=["SRM", "blocking.py:blocking_score"])},
        shard_seconds=0.017,
    )


@pytest.fixture(scope="module")
def expected_tables(tmp_path_factory):
    project = configure_blocking_study(Project(tmp_path_factory.mktemp("undisturbed")))
    project.run()
    return project.read_tables()


@pytest.mark.parametrize("interruption", ["kill all", "kill the parent", "ctrl-c"])
def test_an_interrupted_run_resumes(project, expected_tables, interruption):
    configure_blocking_study(project).write_file("block", "")
    process = project.start_run()
    try:
        wait_until(
            lambda: (project.directory / "reached").exists() and project.get_shard_mtimes(), 60
        )
        if interruption == "kill all":
            error_output = project.run(expected_status=2)
            assert "another run is writing to results/mine" in error_output
            assert "Traceback" not in error_output
            assert "another run" in project.run_subcommand("clean", expected_status=2)
        send_signal = os.kill if interruption == "kill the parent" else os.killpg
        send_signal(process.pid, signal.SIGINT if interruption == "ctrl-c" else signal.SIGKILL)
        assert process.wait(60) == (130 if interruption == "ctrl-c" else -signal.SIGKILL)
    finally:
        process.kill()
        (project.directory / "block").unlink()
    assert not (project.results_directory / "report.html").exists()
    project.run()
    assert project.read_tables() == expected_tables


def test_a_failed_write_leaves_no_partial_file(project, expected_tables):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    output = project.configure({"r": build_ricker_study(replicates=30_000)}).run(
        expected_status=1, preexec_fn=limit_file_size
    )
    assert "File too large" in output
    assert not list(project.results_directory.glob("shards/r/*"))
    configure_blocking_study(project).run()
    assert project.read_tables() == expected_tables


def test_corrupt_shards_are_recomputed(project, expected_tables):
    configure_blocking_study(project).run()
    before = project.get_shard_mtimes()
    first, second = (project.results_directory / "shards" / name for name in sorted(before))
    first.write_bytes(first.read_bytes()[:5000])
    project.run()
    assert project.read_tables() == expected_tables
    assert len(project.get_shard_mtimes().items() - before.items()) == 1

    # A flipped byte is detected only when its Parquet page is read.
    content = bytearray(second.read_bytes())
    content[len(content) // 2] ^= 0xFF
    second.write_bytes(content)
    assert "was damaged; run the workflow again" in project.run(expected_status=1)
    project.run()
    assert project.read_tables() == expected_tables
