"""The handlers of `ecostudy init`, `plan`, `clean` and `schema`."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from ecostudy.engine.snakemake_adapter.command_line import parse_overrides
from ecostudy.engine.workflow.run_paths import DEFAULT_CONFIG, RunPaths
from ecostudy.errors import InputError
lazy from ecostudy.engine.design.config import load_config
lazy from ecostudy.engine.schema import build_json_schema, format_reference_tables
lazy from ecostudy.engine.workflow.plan import build_run_plan
lazy from ecostudy.engine.workflow.results_directory import (
    acquire_run_lock,
    check_owner,
    check_run,
    find_unreferenced_files,
    remove_unreferenced_file,
)
lazy from ecostudy.engine.workflow.saved_plan import build_saved_plan
lazy from ecostudy.report.formatting import format_level, format_number
lazy from ecostudy.report.tables.table import Table, format_text


def find_pipeline_directory() -> Path:
    """Return the directory of the Snakefile: the source checkout, or else the wheel's copy."""
    package = Path(__file__).parents[1]
    checkout = package.parents[1]
    return (
        checkout
        if package.parent.name == "src" and (checkout / "Snakefile").is_file()
        else package / "pipeline"
    )


def initialise_project(directory: Path) -> None:
    """Copy the default config and profiles into `directory`, unless any of them exists there."""
    pipeline_directory = find_pipeline_directory()
    files = [
        path.relative_to(pipeline_directory)
        for subdirectory in ("config", "profiles")
        for path in (pipeline_directory / subdirectory).rglob("*")
        if path.is_file()
    ]
    if existing_files := [file for file in files if (directory / file).exists()]:
        raise InputError(f"{directory / existing_files[0]} exists already; nothing was written")
    for file in files:
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(pipeline_directory / file, directory / file)
    print(f"Edit {directory / DEFAULT_CONFIG}; then, in {directory}: ecostudy run --cores 2")


def print_plan(
    configfile: Path = DEFAULT_CONFIG, config: Sequence[str] = (), settings: bool = False
) -> None:
    """Print each study's counts of settings, fits and shards, and its estimated run time.

    `config` holds KEY=VALUE overrides of `configfile`. `settings` also lists every setting.
    """
    overrides = parse_overrides(config)
    plan = build_run_plan(load_config(configfile, overrides))
    rows, notes = [], []
    try:
        check_run(build_saved_plan(plan), configfile, overrides)
    except InputError as error:
        notes.append(f"A run would be rejected: {error}")
    for label, study in plan.studies.items():
        experiment = study.experiment
        # A study of real data has no settings, and its config has no `replicates`.
        replicate_count = experiment.config.replicates if experiment.study.setting else 0
        data_set_count = len(experiment.settings) * replicate_count
        pending_jobs = [job for job in study.jobs if not job.is_stored]
        counts = (
            len(experiment.settings),
            data_set_count,
            data_set_count * experiment.study.fits(experiment.config),
            len(study.jobs),
            len(pending_jobs),
        )
        rows.append(
            [
                label,
                *(f"{count:,}" for count in counts),
                format_number(sum(job.seconds for job in pending_jobs), 2),
            ]
        )
        if study.skip_reason:
            notes.append(f"Study {label} would not run: {study.skip_reason}")
        if settings and experiment.settings:
            setting_rows = [
                list(map(format_level, setting.model_dump().values()))
                for setting in experiment.settings
            ]
            print("\t".join(["study", *type(experiment.settings[0]).model_fields]))
            print("".join("\t".join([label, *setting]) + "\n" for setting in setting_rows))
    header = [
        "study",
        "settings",
        "data sets",
        "fits",
        "shards",
        "to compute",
        "core-seconds, roughly",
    ]
    print(format_text(Table("plan", f"{configfile} → {plan.run_paths.results}", header, rows)))
    print(f"Jobs to run: {plan.pending_job_count:,}", *notes, sep="\n")


def clean_results(
    configfile: Path = DEFAULT_CONFIG, config: Sequence[str] = (), dry_run: bool = False
) -> None:
    """List the unreferenced shards and temporary files, and remove them unless `dry_run`."""
    overrides = parse_overrides(config)
    validated_config = load_config(configfile, overrides)
    layout, file_sizes = RunPaths(validated_config.run.name), []
    if layout.results.is_dir():
        with acquire_run_lock(layout):
            saved_plan = build_saved_plan(build_run_plan(validated_config))
            check_owner(saved_plan, configfile, overrides)
            for path in find_unreferenced_files(saved_plan):
                print(path)
                file_sizes.append(path.stat().st_size)
                if not dry_run:
                    remove_unreferenced_file(layout, path)
    verb = "Would remove" if dry_run else "Removed"
    print(f"{verb} {len(file_sizes)} files, {sum(file_sizes) / 1e6:.1f} MB.")


def print_schema(markdown: bool = False) -> None:
    """Print the config's JSON Schema, or with `markdown` its reference tables."""
    print(
        format_reference_tables()
        if markdown
        else json.dumps(build_json_schema(), indent=1, ensure_ascii=False)
    )
