"""`make test-install`: the installed package works outside its checkout."""

import subprocess
import sys

import pytest

from tests.support.projects import EXAMPLES, ROOT

pytestmark = pytest.mark.install


def test_a_wheel_and_a_git_url_install_into_a_clean_environment(tmp_path):
    def run_command(*command, directory=tmp_path):
        return subprocess.run(
            command, cwd=directory, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    run_command(
        sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, directory=ROOT
    )
    run_command(sys.executable, "-m", "venv", "venv")
    pip, ecostudy = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/ecostudy"
    run_command(
        pip,
        "install",
        "--quiet",
        "--constraint",
        ROOT / "constraints.txt",
        next(tmp_path.glob("*.whl")),
    )
    working_directory = tmp_path / "mon étude"
    run_command(ecostudy, "init", working_directory)
    assert (working_directory / "profiles/slurm/config.yaml").is_file()
    assert "456,000" in run_command(ecostudy, "plan", directory=working_directory)
    run_command(ecostudy, "run", directory=working_directory)
    assert (working_directory / "results/paper/report.html").is_file()
    assert "Status: converged" in run_command(
        ecostudy, "occupancy", EXAMPLES / "simulated_survey.csv"
    )
    python = pip.with_name("python")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", python]
    run_command(*mypy, ROOT / "tests/data/typed_script.py")

    run_command(pip, "install", "--quiet", "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}")
    run_command(ecostudy, "run", "--config", "name=git", directory=working_directory)
    tables = [working_directory / f"results/{name}/scorecard.csv" for name in ("paper", "git")]
    assert tables[0].read_bytes() == tables[1].read_bytes()
