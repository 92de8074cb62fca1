"""Random sequences of edit, run, kill and clean, in directories that also hold a user's files.

The environment variable SEQUENCES sets the number of sequences; the default is 1.
"""

import os
import random
import signal
import time
from contextlib import suppress

import pytest

from tests.support.plugin_sources import read_parquet_summaries
from tests.support.projects import Project, build_ricker_study, wait_until

STUDY = """
from ecostudy import Setting, Study
from helper import SCALE

class Normal(Setting):
    mean: float = 0

def draw(config, setting, rng):
    return {"x": setting.mean + SCALE * rng.normal()}

study = Study(Normal, {"x": float}, draw, block_size=lambda config: 50)
"""
CHOICES = {
    "label": "ab",
    "replicate_count": (20, 30, 60),
    "seed": (1, 2),
    "scale": (1, 2),
    "has_ricker": (0, 1),
}
UNRELATED_PATHS = [
    "results/mine/notes.md",
    "results/mine/a/field.csv",
    "results/mine/b/tables/mine.tex",
    "results/mine/r/parquet/mine.parquet",
    "results/mine/shards/a/my_subset.parquet",
    "results/mine/logs/report.log",
    "figures/mine/a/sketch.png",
]
# A run may write to these paths.
CONFLICTING_PATHS = [
    "results/mine/report.html",
    "results/mine/outputs.txt",
    "results/mine/a/summary.csv",
    "results/mine/b/tables/summary.md",
    "results/mine/r/differences.csv",
]


def configure_project(project, label, replicate_count, seed, scale, has_ricker):
    project.write_file("study.py", STUDY)
    project.write_file("helper.py", f"SCALE = {scale}")
    studies = {label: {"kind": "study.py:study", "replicates": replicate_count, "figures": "none"}}
    if has_ricker:
        studies["r"] = build_ricker_study(replicates=replicate_count)
    return project.configure(studies, seed=seed)


class SimulatedUser:
    """Applies random actions to a project, and tracks the files that no run may change."""

    def __init__(self, directory, seed):
        self.rng, self.project = random.Random(seed), Project(directory / "used")
        self.directory, self.user_files, self.expected_outputs = directory, {}, {}
        self.choices = {key: self.rng.choice(values) for key, values in CHOICES.items()}
        configure_project(self.project, **self.choices)
        for name in UNRELATED_PATHS:
            self.save_user_file(name)

    def save_user_file(self, name):
        text = f"mine {self.rng.random()}\n{UNRELATED_PATHS[0]}\n"
        self.user_files[self.project.write_file(name, text)] = text

    def save_conflicting_file(self):
        self.save_user_file(self.rng.choice(CONFLICTING_PATHS))

    def edit_config(self):
        for key in self.rng.sample(list(CHOICES), 2):
            self.choices[key] = self.rng.choice(
                [value for value in CHOICES[key] if value != self.choices[key]]
            )
        configure_project(self.project, **self.choices)

    def interrupt_run(self):
        process = self.project.start_run()
        wait_until(lambda: "jobs" in self.project.read_output() or process.poll() is not None)
        time.sleep(self.rng.uniform(0, 4))
        with suppress(ProcessLookupError):
            os.killpg(process.pid, self.rng.choice([signal.SIGKILL, signal.SIGINT]))
        process.wait(60)
        assert "Traceback" not in self.project.read_output()

    def clean_project(self):
        self.project.run_subcommand("clean")

    def complete_run(self):
        """Run until success, and compare the tables with those of a fresh project.

        Each rejected run must name a user's file, which is then moved as the message says.
        """
        while self.project.start_run().wait(300):
            self.assert_user_files_unchanged()
            output = self.project.read_output()
            conflicts = [
                path
                for path in self.user_files
                if f"{path.relative_to(self.project.directory)} " in output
            ]
            assert conflicts, output
            for path in conflicts:
                moved = path.rename(path.with_name(f"moved {self.rng.random()}"))
                self.user_files[moved] = self.user_files.pop(path)
        self.assert_user_files_unchanged()
        key = tuple(self.choices.values())
        if key not in self.expected_outputs:
            fresh_project = configure_project(
                Project(self.directory / f"fresh {key}"), **self.choices
            )
            fresh_project.run()
            self.expected_outputs[key] = fresh_project.read_tables() | read_parquet_summaries(
                fresh_project
            )
        outputs = self.project.read_tables() | read_parquet_summaries(self.project)
        actual = {
            name: data
            for name, data in outputs.items()
            if self.project.results_directory / name not in self.user_files
        }
        assert actual == self.expected_outputs[key]

    def assert_user_files_unchanged(self):
        # A file saved over an output is an edit of it, which a run renames as a backup.
        for path, text in list(self.user_files.items()):
            for backup in path.parent.glob(f"{path.name}.edited-*"):
                if backup.read_text() == text:
                    self.user_files[backup] = self.user_files.pop(path)
        assert {path: path.read_text() for path in self.user_files} == self.user_files


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEQUENCES", "1"))))
def test_tables_equal_a_fresh_runs_and_user_files_never_change(tmp_path, seed):
    user = SimulatedUser(tmp_path, seed)
    actions = [user.edit_config, user.interrupt_run] * 3
    actions += [user.clean_project, user.save_conflicting_file, user.complete_run] * 2
    user.rng.shuffle(actions)
    for action in [*actions, user.complete_run]:
        print(action.__name__, user.choices)
        action()
        user.assert_user_files_unchanged()
