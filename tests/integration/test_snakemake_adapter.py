"""The workflow rejects what it cannot honour, and fails loudly if Snakemake's internals change."""

import re
import subprocess
import sys

import pytest

from tests.support.projects import ROOT, build_ricker_study

# Each of these imitates a change in a later Snakemake.
RENAME_ENTRY_FUNCTION = """
function = snakemake.cli.args_to_api
function.__code__ = function.__code__.replace(co_name="dispatch")
"""
RENAME_OPTION = """
def parse_args(arguments, parse=snakemake.cli.parse_args):
    parser, options = parse(arguments)
    options.__class__ = type("Options", (type(options),), {"no_hooks": property()})
    return parser, options
snakemake.cli.parse_args = parse_args
"""
REPLACE_NAMESPACE = """
def parse_args(arguments, parse=snakemake.cli.parse_args):
    parser, options = parse(arguments)
    return parser, types.SimpleNamespace(**vars(options))
snakemake.cli.parse_args = parse_args
"""
RENAME_TERMINAL_HANDLER = """
snakemake.logging.ColorizingTextHandler.name = property(lambda _: "terminal", lambda *_: None)
"""
REMOVE_START_EVENT = """
snakemake.logging.logger.addFilter(lambda record: vars(record).get("event") != "workflow_started")
"""
REWORD_MESSAGES = """
snakemake.logging.logger.addFilter(lambda record: setattr(record, "msg", "reworded") or True)
"""


def run_python(project, *arguments, expected_status):
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, cwd=project.directory, capture_output=True, text=True)
    assert process.returncode == expected_status, process.stdout + process.stderr
    return process.stdout + process.stderr


def run_with_changed_snakemake(project, change, *options, expected_status):
    script = f"import types, snakemake.cli\n{change}\nimport ecostudy.cli\necostudy.cli.main()"
    arguments = ["run", "--configfile", "mine.yaml", *options]
    return run_python(project, "-c", script, *arguments, expected_status=expected_status)


@pytest.mark.slow
def test_a_module_import_is_rejected(project):
    project.write_file("config/config.yaml", "studies: {default: {kind: ricker}}")
    project.write_file(
        "Snakefile",
        f"module study:\n    snakefile: {str(ROOT / 'Snakefile')!r}\n"
        "    config: {'studies': {'given': {'kind': 'ricker'}}}\n\nuse rule * from study\n",
    )
    output = run_python(project, "-m", "snakemake", "--dry-run", expected_status=2)
    assert "cannot be imported as a Snakemake `module`" in output
    assert "ecostudy run --configfile" in output
    assert "Traceback" not in output


@pytest.mark.slow
def test_guards_do_not_depend_on_the_name_of_a_function(project):
    project.configure({"r": build_ricker_study()})
    output = run_with_changed_snakemake(
        project, RENAME_ENTRY_FUNCTION, "--no-hooks", expected_status=2
    )
    assert "--no-hooks is rejected" in output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "missing"),
    [
        (RENAME_OPTION, "Options.no_hooks"),
        (REPLACE_NAMESPACE, "the parsed command line"),
        (RENAME_TERMINAL_HANDLER, "the log handler DefaultStreamHandler"),
        (REMOVE_START_EVENT, "the log event workflow_started"),
    ],
    ids=["option", "namespace", "handler", "event"],
)
def test_a_changed_internal_stops_the_run(project, change, missing):
    output = run_with_changed_snakemake(
        project.configure({"r": build_ricker_study()}), change, expected_status=2
    )
    assert f"as installed: {missing} was not found" in output
    assert "Traceback" not in output
    assert not project.get_shard_mtimes()


@pytest.mark.slow
def test_the_console_does_not_depend_on_the_text_of_log_messages(project):
    project.configure({"r": build_ricker_study()})
    arguments = (project, REWORD_MESSAGES)
    output = run_with_changed_snakemake(*arguments, expected_status=0)
    assert "4 of 4 jobs" in output
    assert "reworded" not in output
    output = run_with_changed_snakemake(*arguments, expected_status=0)
    assert output == "Nothing to be done.\nReport: results/mine/report.html\n"


@pytest.mark.slow
def test_a_program_can_plan_a_run_through_snakemakes_api(project):
    script = f"""
from pathlib import Path
from snakemake.api import ConfigSettings, ResourceSettings, SnakemakeApi
with SnakemakeApi() as api:
    api.workflow(
        ResourceSettings(cores=1),
        ConfigSettings(configfiles=[Path("mine.yaml")]),
        snakefile=Path({str(ROOT / "Snakefile")!r}),
    ).dag().execute_workflow("dryrun")
"""
    assert "summarise_r" in run_python(
        project.configure({"r": build_ricker_study()}), "-c", script, expected_status=0
    )


def test_the_rules_use_no_internals():
    """import-linter does not read Snakefiles."""
    paths = [ROOT / "Snakefile", *ROOT.glob("workflow/rules/*.smk")]
    pattern = re.compile(r"^[^#]*((from|import) snakemake|\bworkflow\.)")
    lines = [line for path in paths for line in path.read_text().splitlines()]
    assert [line for line in lines if pattern.match(line)] == []
