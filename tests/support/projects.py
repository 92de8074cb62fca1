"""Temporary projects that are run through the installed `ecostudy` command."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ecostudy.inputs.yaml_file import format_yaml

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
SHARED = ROOT.parent / "shared" / "data"
ECOSTUDY = str(Path(sys.executable).with_name("ecostudy"))
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the third-party data in ../shared/data is missing"
)


def run_ecostudy(*arguments, directory=None, expected_status=0, **options):
    """Run the command in `directory`, assert its exit status, and return stdout and stderr."""
    process = subprocess.run(
        [ECOSTUDY, *map(str, arguments)],
        cwd=directory,
        text=True,
        capture_output=True,
        timeout=900,
        **options,
    )
    assert process.returncode == expected_status, process.stdout + process.stderr
    return process.stdout + process.stderr


def build_ricker_study(**overrides):
    """Return the config of a small Ricker study; a `grid` override is merged in."""
    grid = {
        "model": "R",
        "initial_size": 100,
        "growth_rate": 1,
        "noise_sd": 0.1,
        "series_length": [10, 20],
    }
    return {
        "kind": "ricker",
        "replicates": 40,
        "figures": "none",
        **overrides,
        "grid": grid | overrides.get("grid", {}),
    }


def build_occupancy_study(**overrides):
    """Return the config of a small occupancy study; a `grid` override is merged in."""
    lambdas = {"lambda_occupancy": [0.1, 1], "lambda_detection": 0.1}
    grid = {"sites": 80, "covariates": 2, **overrides.get("grid", {})}
    return {
        "kind": "occupancy",
        "replicates": 6,
        "figures": "none",
        **lambdas,
        **overrides,
        "grid": grid,
    }


def build_sitecustomize_environment(directory, code):
    """Return an environment in which every Python process runs `code` at start-up."""
    directory.mkdir()
    (directory / "sitecustomize.py").write_text(code)
    python_path = filter(None, [str(directory), os.environ.get("PYTHONPATH")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(python_path)}


def wait_until(condition, timeout=120):
    """Poll `condition` and return its first truthy result, or fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.05)
    return result


class Project:
    """A working directory with the config mine.yaml, whose run is therefore named `mine`."""

    def __init__(self, directory):
        self.directory, self.results_directory = directory, directory / "results" / "mine"
        directory.mkdir(parents=True, exist_ok=True)

    def write_file(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def configure(self, studies, **run_options):
        self.write_file("mine.yaml", format_yaml({**run_options, "studies": studies}))
        return self

    def run_subcommand(self, name, *options, expected_status=0, **process_options):
        """Run the subcommand `name` on this project's config, and return its output."""
        return run_ecostudy(
            name,
            *options,
            "--configfile",
            "mine.yaml",
            directory=self.directory,
            expected_status=expected_status,
            **process_options,
        )

    def run(self, *options, cores=2, expected_status=0, **process_options):
        return self.run_subcommand(
            "run", *options, "--cores", cores, expected_status=expected_status, **process_options
        )

    def start_run(self, *options, **process_options):
        """Start a run in a new process group, with its output in output.log."""
        command = [ECOSTUDY, "run", "--configfile", "mine.yaml", *(options or ("--cores", "2"))]
        with (self.directory / "output.log").open("w") as log:
            return subprocess.Popen(
                command,
                cwd=self.directory,
                stdout=log,
                stderr=log,
                process_group=0,
                **process_options,
            )

    def get_shard_mtimes(self):
        """Return each shard's modification time, which changes if it is recomputed."""
        paths = self.results_directory.glob("shards/*/*.parquet")
        return {
            os.fspath(path.relative_to(self.results_directory / "shards")): path.stat().st_mtime_ns
            for path in paths
        }

    def read_output(self):
        """Return the output so far of the run that `start_run` started."""
        return (self.directory / "output.log").read_text(encoding="utf-8")

    def read_files(self):
        """Return the bytes of every file in results/ and figures/, by path."""
        paths = [
            path for top in ("results", "figures") for path in (self.directory / top).rglob("*")
        ]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    def read_tables(self):
        """Return the bytes of every CSV, Markdown and LaTeX result, by relative path."""
        paths = [
            path
            for suffix in ("csv", "md", "tex")
            for path in self.results_directory.rglob(f"*.{suffix}")
        ]
        assert paths
        return {
            os.fspath(path.relative_to(self.results_directory)): path.read_bytes() for path in paths
        }


def build_mock_command_environment(directory, scripts):
    """Return an environment whose PATH starts with `scripts`, a dict of shell code by command."""
    directory.mkdir()
    for name, script in scripts.items():
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)
    return {**os.environ, "PATH": f"{directory}{os.pathsep}{os.environ['PATH']}"}
