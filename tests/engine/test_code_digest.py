"""Each plug-in has isolated modules, and an edit to any code that it imports changes its digest."""

import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from ecostudy.engine.plugins.code_digest import compute_code_digest
from ecostudy.engine.plugins.loading import load_code
from tests.support.projects import ROOT, wait_until

STUDY = """
from ecostudy import Setting, Study
import helper

class One(Setting):
    n: int = 1

def constant(config, setting, rng):
    from helper import VALUE
    return {"early": helper.VALUE, "late": VALUE}

study = Study(One, {"early": float, "late": float}, constant)
"""


def build_plugin_study(directory):
    return {"kind": f"{directory}/study.py:study", "replicates": 2, "figures": "none"}


@pytest.mark.slow
def test_each_plugin_imports_its_adjacent_module(project):
    for directory, value in (("a", 1), ("b", 2)):
        project.write_file(f"{directory}/study.py", STUDY)
        project.write_file(f"{directory}/helper.py", f"VALUE = {value}")
    project.write_file("helper.py", "VALUE = 3")
    project.write_file("pandas.py", "raise SystemExit('not the library')")
    project.configure({"a": build_plugin_study("a"), "b": build_plugin_study("b")}).run()
    for label, value in (("a", 1), ("b", 2)):
        summary = pd.read_csv(project.results_directory / label / "summary.csv")
        assert (summary["early"].item(), summary["late"].item()) == (value, value)
    project.write_file("helper.py", "VALUE = 4")
    project.write_file("a/helper.py", '"""Mine."""\n\nVALUE = (1)  # one\n')
    assert "Jobs to run: 0" in project.run_subcommand("plan")
    project.write_file("b/helper.py", "VALUE = 5")
    assert "Jobs to run: 4" in project.run_subcommand("plan")


@pytest.mark.slow
def test_an_edit_during_a_job_saves_no_shard(project):
    project.write_file("a/study.py", STUDY.replace("    return", "    helper.wait()\n    return"))
    helper = (
        "import os, time\nVALUE = 1\ndef wait():\n    open('reached', 'w').close()\n"
        "    while os.path.exists('block'):\n        time.sleep(0.05)\n"
    )
    project.write_file("a/helper.py", helper)
    project.configure({"a": build_plugin_study("a")}).write_file("block", "")
    process = project.start_run()
    try:
        wait_until((project.directory / "reached").exists, 60)
        project.write_file("a/helper.py", helper.replace("VALUE = 1", "VALUE = 2"))
    finally:
        (project.directory / "block").unlink()
    assert process.wait(60) == 1
    assert "changed during the run" in project.read_output()
    assert not project.get_shard_mtimes()


@pytest.mark.parametrize(
    ("reference", "statement", "edited"),
    [
        ("p/main.py", "import y", "p/y.py"),
        ("p/main.py", "from . import y", "p/y.py"),
        ("p/main.py", "import lib.y; y = lib.y", "p/lib/y.py"),
        ("p/main.py", "import lib.y as y", "p/lib/y.py"),
        ("p/main.py", "import y", "y.py"),
        ("p/main.v2.py", "import y", "p/y.py"),
        ("p.main", "from . import y", "p/y.py"),
        ("p.main", "from p import y", "p/y.py"),
        ("p.main", "import p as y", "p/__init__.py"),
        ("p.q.main", "from .. import y", "p/y.py"),
    ],
)
def test_imports_are_followed_and_edits_loaded(project, monkeypatch, reference, statement, edited):
    monkeypatch.chdir(project.directory)
    file = reference if reference.endswith(".py") else f"{reference.replace('.', '/')}.py"
    project.write_file(file, f"def value():\n    {statement}\n    return y.VALUE\n")
    digests = []
    for value, comment in ((1, ""), (1, "# again"), (2, "")):
        project.write_file(edited, f"VALUE = {value}  {comment}")
        digests.append(compute_code_digest(f"{reference}:value"))
        assert load_code(f"{reference}:value")() == value
    assert digests[0] == digests[1] != digests[2]
    assert "y" not in sys.modules


@pytest.mark.parametrize(
    ("statement", "expression", "edited"),
    [
        ("lazy import helper", "helper.VALUE", "helper.py"),
        ("lazy from helper import VALUE", "VALUE", "helper.py"),
        ("lazy from . import helper", "helper.VALUE", "helper.py"),
        ("lazy import lib.helper", "lib.helper.VALUE", "lib/helper.py"),
    ],
)
def test_lazy_imports_are_followed_and_load_the_adjacent_module(
    project, monkeypatch, statement, expression, edited
):
    monkeypatch.chdir(project.directory)
    project.write_file(edited, "VALUE = 'working directory'")
    for directory in "ab":
        project.write_file(
            f"{directory}/main.py", f"{statement}\ndef get_value(): return {expression}"
        )
        project.write_file(f"{directory}/{edited}", f"VALUE = '{directory}'")
    references = ["a/main.py:get_value", "b/main.py:get_value"]
    functions = [load_code(reference) for reference in references]
    assert [function() for function in functions] == ["a", "b"]
    digests = list(map(compute_code_digest, references))
    project.write_file(f"b/{edited}", "VALUE = 'edited'")
    assert compute_code_digest(references[0]) == digests[0]
    assert compute_code_digest(references[1]) != digests[1]
    assert [load_code(reference)() for reference in references] == ["a", "edited"]


def test_every_form_of_import_from_ecostudy_is_followed(project):
    package = project.directory / "copy/ecostudy"
    shutil.copytree(ROOT / "src/ecostudy", package)
    (package / "population/census/extra.py").write_text("VALUE = 1")
    (package / "population/census/relative.py").write_text("from . import extra")
    with (package / "population/census/api.py").open("a") as file:
        file.write("import ecostudy.population.census.extra\n")
    statements = [
        "import ecostudy.population.census.extra",
        "from ecostudy.population.census import relative",
        "from ecostudy import select_model",
        "import ecostudy as e; e.select_model",
        "from ecostudy import Setting",
    ]
    for index, statement in enumerate(statements):
        project.write_file(f"p{index}.py", statement)
    script = (
        "from ecostudy.engine.plugins.code_digest import compute_code_digest\n"
        f"print(*(compute_code_digest(f'p{{n}}.py:x') for n in range({len(statements)})))"
    )

    def compute_digests():
        environment = {**os.environ, "PYTHONPATH": str(package.parent)}
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, cwd=project.directory, env=environment).split()

    before = compute_digests()
    (package / "population/census/extra.py").write_text("VALUE = 2")
    assert [a != b for a, b in zip(before, compute_digests(), strict=True)] == [True] * 4 + [False]
