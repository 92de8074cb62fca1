"""Jobs wait for their input files, as a shared file system with high latency requires."""

import pytest

from tests.support.projects import build_ricker_study, build_sitecustomize_environment

pytestmark = pytest.mark.slow

# For a second after a job's process first reads it, the plan is an earlier run's, and a job
# specification or a summary does not exist.
SLOW_FILE_SYSTEM = """
import io, os, re, sys, time

first_reads = {}

def redirect(path):
    pattern = r"results/mine/(.state/plan.json|.state/orders/.*|r/provenance.json|r/parquet/.*)"
    if not re.fullmatch(pattern, str(path)):
        return path
    if time.monotonic() > first_reads.setdefault(os.path.dirname(path), time.monotonic()) + 1:
        return path
    return "stale_plan.json" if str(path).endswith("plan.json") else "missing"

def open_file(path, mode="r", *arguments, real_open=io.open, **keywords):
    return real_open(redirect(path) if mode == "rb" else path, mode, *arguments, **keywords)

if {"--target-jobs", "ecostudy.engine.jobs"} & set(sys.orig_argv):
    io.open = open_file
    os.path.isfile = lambda path, isfile=os.path.isfile: isfile(redirect(path))
"""
CLUSTER_OPTIONS = (
    *("--executor", "cluster-generic", "--jobs", "1", "--seconds-between-status-checks", "1"),
    *("--cluster-generic-submit-cmd", """sh -c 'sh "$0" >&2; echo 1'"""),
)


def test_latency_wait_covers_the_plan_and_the_summaries(project, tmp_path):
    environment = build_sitecustomize_environment(tmp_path / "site", SLOW_FILE_SYSTEM)
    project.configure({"r": build_ricker_study()}).write_file("stale_plan.json", "{}")
    output = project.run("--latency-wait", "0", expected_status=1, env=environment)
    assert "plan.json is not the version that this run wrote after 0 s" in output
    assert "raise --latency-wait" in output
    output = project.run_subcommand(
        "run", *CLUSTER_OPTIONS, "--latency-wait", "60", env=environment
    )
    assert "Report: results/mine/report.html" in output
