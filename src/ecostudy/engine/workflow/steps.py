"""The steps that jobs run.

Heavy libraries are imported lazily, so that a simulation job never imports matplotlib.
"""

import errno
import re
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

lazy import pooch
lazy from joblib.externals.loky.process_executor import TerminatedWorkerError

from ecostudy.engine.design.config import rebuild_experiment
from ecostudy.engine.design.fields import check_name
from ecostudy.engine.design.study import Experiment
from ecostudy.engine.plugins.code_digest import SYNTAX_CACHE
from ecostudy.engine.plugins.loading import load_code
from ecostudy.engine.results import summaries
from ecostudy.engine.results.execute import compute_chunks, split_chunks
from ecostudy.engine.results.store import FORMAT_VERSION, get_shard_path, write_shard
from ecostudy.engine.workflow.completion_markers import read_recorded_hashes
from ecostudy.engine.workflow.latency import wait_for_file, wait_for_files, wait_for_plan
from ecostudy.engine.workflow.plan import (
    build_study_provenance,
    compute_postprocessing_digest,
    compute_simulation_digest,
    get_software_versions,
)
from ecostudy.engine.workflow.publishing import RunOutputs
from ecostudy.engine.workflow.run_paths import RunPaths
from ecostudy.engine.workflow.saved_plan import SavedPlan, read_plan
from ecostudy.engine.workflow.supervisor import CRASH_PREFIX
from ecostudy.errors import InputError, exit_on_input_error
from ecostudy.filesystem.atomic import (
    read_frames,
    read_json,
    write_atomically,
    write_csv,
    write_json,
)
from ecostudy.filesystem.manifest import create_staging_directory
lazy from ecostudy.engine.workflow.reporting import write_report, write_section


def _load_experiment(plan: SavedPlan, label: str, settings: list[Any] | None = None) -> Experiment:
    """Rebuild the experiment `label` on `settings` (None for all), and check its digest."""
    experiment = rebuild_experiment(
        label, plan.config["studies"][label], plan.config["seed"], settings
    )
    _check_code(plan, experiment)
    return experiment


def _check_code(
    plan: SavedPlan, experiment: Experiment, include_postprocessing: bool = False
) -> None:
    """Raise `InputError` if the digests of `experiment` differ from those in `plan`."""
    label, planned = experiment.label, plan.studies[experiment.label]
    has_changed = compute_simulation_digest(experiment) != planned.simulation_digest
    if has_changed or (
        include_postprocessing
        and compute_postprocessing_digest(experiment.study) != planned.postprocessing_digest
    ):
        raise InputError(f"the code or data of study {label} changed during the run; run it again")


def _yield_then_check[T](items: Iterable[T], check: Callable[[], None]) -> Iterator[T]:
    """Yield `items`, then call `check`, before the consumer commits its output.

    A plug-in that is edited during a job is imported again, so the job must check its code again.
    """
    yield from items
    check()


def simulate_shard(plan: SavedPlan, label: str, shard_name: str, threads: str) -> None:
    """Compute and write the shard `shard_name` of the study `label`, with `threads` processes."""
    job_spec = read_json(wait_for_file(plan.run_paths.get_job_spec_path(shard_name)))
    experiment = _load_experiment(plan, label, job_spec["settings"])
    chunk_list = split_chunks(
        experiment, range(job_spec["shard"]["start"], job_spec["shard"]["stop"])
    )
    tables = compute_chunks(experiment, chunk_list, int(threads), rebuild_experiment)
    metadata = {
        "label": label,
        "config": experiment.config.dump_resolved(),
        "seed": experiment.seed,
    }
    write_shard(
        get_shard_path(plan.run_paths.get_shard_directory(label), shard_name),
        experiment.study.get_column_types(experiment.config),
        _yield_then_check(tables, lambda: _check_code(plan, experiment)),
        {**job_spec, **metadata, "versions": get_software_versions()},
    )


def download_source(plan: SavedPlan, label: str) -> None:
    """Download the data file of the study `label`, and verify its SHA-256."""
    source = plan.studies[label].source
    assert source is not None
    url, path = source.url, Path(source.path)
    try:
        pooch.retrieve(url, f"sha256:{source.sha256}", path.name, path.parent)
    except OSError as error:
        raise InputError(
            f"could not download {url} ({type(error).__name__}); save it as {path}, or point the"
            " study's `data` key at a copy"
        ) from None
    except ValueError:
        raise InputError(
            f"{url} does not have the expected SHA-256; the download was discarded"
        ) from None


def compute_partial_summary(plan: SavedPlan, label: str, name: str) -> None:
    """Compute and write the block states of the partial summary job `name`."""
    run_paths = plan.run_paths
    job_spec = read_json(wait_for_file(run_paths.get_job_spec_path(f"partial-{name}")))
    experiment = _load_experiment(plan, label, job_spec["settings"])
    job = summaries.PartialJob(
        [summaries.SummaryBlock(*bounds) for bounds in job_spec["blocks"]], job_spec["shards"]
    )
    block_states = summaries.compute_block_states(
        experiment, run_paths.get_shard_directory(experiment.label), job
    )
    checked_states = _yield_then_check(
        block_states, lambda: _check_code(plan, experiment, include_postprocessing=True)
    )
    summaries.write_states(run_paths.partials / name, checked_states)


def write_summaries(plan: SavedPlan, label: str) -> None:
    """Write the summaries of the study `label` as CSV and Parquet, with its provenance.json."""
    run_paths, study = plan.run_paths, plan.studies[label]
    experiment = _load_experiment(plan, label)
    if study.partials:
        paths = [Path(step.path) for step in study.partials.values()]
        frames = summaries.combine_block_states(experiment, summaries.read_states(paths))
    else:
        frames = summaries.summarise_study(
            experiment, run_paths.get_shard_directory(label), list(study.shards)
        )
    _check_code(plan, experiment, include_postprocessing=True)
    with create_staging_directory(run_paths.staging) as staging:
        study_directory = staging.get_path(run_paths.get_study_directory(label))
        for name, frame in frames.items():
            write_csv(study_directory / f"{check_name(name)}.csv", frame)
            # Parquet preserves the dtypes and precision that CSV loses.
            with write_atomically(study_directory / "parquet" / f"{name}.parquet") as temporary:
                frame.to_parquet(temporary, index=False)
        study_provenance = build_study_provenance(
            experiment, study.simulation_digest, study.shards, frames
        )
        write_json(study_directory / "provenance.json", study_provenance)
        RunOutputs(plan).publish_step(Path(study.summary.path), staging)


def _wait_for_summaries(marker: Path) -> None:
    """Wait for the files listed in `marker`, which are not declared to Snakemake as inputs."""
    hashes = {Path(name): sha256 for name, sha256 in read_recorded_hashes(marker).items()}
    # No step reads a CSV, so an edit of one during the run is no error.
    wait_for_files({path: None if path.suffix == ".csv" else hashes[path] for path in hashes})


def write_presentation(plan: SavedPlan, label: str) -> None:
    """Write the tables and figures of the study `label`. Its marker stores its report section."""
    _wait_for_summaries(Path(plan.studies[label].summary.path))
    run_paths, experiment = plan.run_paths, _load_experiment(plan, label, [])
    study_directory = run_paths.get_study_directory(label)
    frames = read_frames(
        study_directory / "parquet", read_json(study_directory / "provenance.json")["summaries"]
    )
    presentation = load_code(experiment.study.present)(experiment.config, frames)
    with create_staging_directory(run_paths.staging) as staging:
        section = write_section(staging, run_paths, experiment, presentation, list(frames))
        _check_code(plan, experiment, include_postprocessing=True)
        marker = Path(plan.studies[label].presentation.path)
        RunOutputs(plan).publish_step(marker, staging, section=asdict(section))


def write_run_report(plan: SavedPlan) -> None:
    """Write the report, the scorecard, run.json and the manifest, which completes the run."""
    with create_staging_directory(plan.run_paths.staging) as staging:
        write_report(staging, plan)
        run = {
            "format": FORMAT_VERSION,
            "config": plan.config,
            "studies": list(plan.included_studies),
        }
        write_json(staging.get_path(plan.run_paths.results / "run.json"), run)
        RunOutputs(plan).publish_report(staging)


def run_step(step: str, run_paths: RunPaths, *arguments: str) -> None:
    """Run `step` with `arguments` on the saved plan. Exits with status 2 on a reported error."""
    steps: dict[str, Callable[..., None]] = {
        "simulate": simulate_shard,
        "download": download_source,
        "partial": compute_partial_summary,
        "summarise": write_summaries,
        "present": write_presentation,
        "report": write_run_report,
    }
    with exit_on_input_error():
        try:
            plan = read_plan(wait_for_plan(run_paths.plan))
            SYNTAX_CACHE.update(plan.syntax)
            steps[step](plan, *arguments)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                # To stdout, since stderr goes to a log on the full disk.
                print("ecostudy: the disk is full; free some space and run again", flush=True)
            raise
        except SystemExit as request:
            traceback.print_exc()
            raise InputError(f"{CRASH_PREFIX}a plug-in called sys.exit({request.code!r})") from None
        except BrokenExecutor as error:
            if not isinstance(error, TerminatedWorkerError):
                raise
            # joblib gives the exit codes only in its message, as in "{SIGSEGV(-11)}".
            exit_codes = "".join(f": {codes}" for codes in re.findall(r"\{(.+)\}", str(error)))
            raise InputError(f"{CRASH_PREFIX}a worker process terminated{exit_codes}") from None
