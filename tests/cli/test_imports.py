"""The command line defers its heavy imports until a subcommand runs."""

import os

import pytest

from tests.support.projects import run_ecostudy


@pytest.mark.parametrize("command", [[], ["census"], ["occupancy"], ["plan"]], ids=str)
def test_help_imports_neither_numpy_nor_pandas(command):
    output = run_ecostudy(*command, "--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    log_lines = [line for line in output.splitlines() if line.startswith("import time:")]
    modules = {line.rpartition("|")[2].strip() for line in log_lines}
    assert "ecostudy.cli" in modules
    assert not modules & {"numpy", "pandas"}
