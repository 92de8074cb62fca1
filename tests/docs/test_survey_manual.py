"""The worked example in docs/survey.md writes the files that it lists."""

import re
import shlex

import pandas as pd
import pytest

from tests.support.projects import EXAMPLES, ROOT, run_ecostudy

PAGE = (ROOT / "docs/survey.md").read_text(encoding="utf-8")


@pytest.fixture
def project_directory(tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    return tmp_path


def test_worked_example_writes_the_listed_files(project_directory):
    command = re.search(r"```sh\necostudy ([^`]*)```", PAGE)[1]
    run_ecostudy(*shlex.split(command.replace("\\\n", "")), directory=project_directory)
    expected_names = re.findall(r"`(\w+\.\w+)`", PAGE[PAGE.index("| File |") : PAGE.index("![")])
    assert sorted(expected_names) == sorted(
        path.name for path in (project_directory / "paper").iterdir()
    )
    best_model = pd.read_csv(project_directory / "paper/models.csv").iloc[0]
    latex = (project_directory / "paper/models.tex").read_text()
    assert (
        f"elev + habitat & date & 6 & {best_model.log_likelihood:.2f} & {best_model.AICc:.2f} &"
        in latex
    )
    assert latex.isascii()


def test_python_example_flags_extrapolated_predictions(project_directory, monkeypatch):
    monkeypatch.chdir(project_directory)
    exec(re.search(r"```python\n([^`]*)```", PAGE)[1], {})
    predictions = pd.read_csv("paper/predictions.csv")
    assert predictions[["plot", "extrapolated"]].to_numpy().tolist() == [["A", False], ["B", True]]
