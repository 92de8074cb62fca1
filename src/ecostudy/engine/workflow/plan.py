"""Plan the jobs of a config, given the shards and completion markers of earlier runs.

Timestamps are never used. A shard's name holds a digest of its settings and of the code that
computes it, and every later step has a completion marker.
"""

import math
import platform
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ecostudy.engine.design.config import ValidatedConfig
from ecostudy.engine.design.study import Experiment, Study, compute_json_digest
from ecostudy.engine.plugins.code_digest import compute_code_digest
from ecostudy.engine.plugins.loading import Code, is_reference
from ecostudy.engine.results.shards import (
    Shard,
    choose_shard_seconds,
    compute_coverage,
    estimate_replicate_seconds,
    pack_shards,
)
from ecostudy.engine.results.store import FORMAT_VERSION, list_stored_shards
from ecostudy.engine.results.summaries import PartialJob, plan_partial_jobs
from ecostudy.engine.workflow.completion_markers import find_completion_marker
from ecostudy.engine.workflow.run_paths import RunPaths
from ecostudy.filesystem.manifest import compute_file_hash

_SECONDS_PER_THREAD = 600  # a longer shard requests more cores
_MAX_THREADS = 8


@dataclass(frozen=True)
class ShardJob:
    """One shard to compute or reuse, with its estimated time and memory."""

    shard: Shard
    is_stored: bool
    seconds: float
    megabytes: float

    @property
    def thread_count(self) -> int:
        return min(_MAX_THREADS, max(1, math.ceil(self.seconds / _SECONDS_PER_THREAD)))


@dataclass(frozen=True)
class StudyPlan:
    """The digests, jobs and completion markers of one study."""

    experiment: Experiment
    simulation_digest: str
    postprocessing_digest: str
    jobs: list[ShardJob]
    partials: dict[str, PartialJob]  # by name; none if the summary is one job
    skip_reason: str | None  # the reason, if the default target skips this study
    summary_marker: Path
    presentation_marker: Path


@dataclass(frozen=True)
class RunPlan:
    """The plan of every study in a config, and the report's completion marker."""

    config: ValidatedConfig
    run_paths: RunPaths
    studies: dict[str, StudyPlan]
    report_marker: Path

    @property
    def pending_job_count(self) -> int:
        """The number of jobs whose outputs do not exist yet."""
        studies = [study for study in self.studies.values() if not study.skip_reason]
        outputs = [
            marker
            for study in studies
            for marker in (study.summary_marker, study.presentation_marker)
        ]
        shard_count = sum(not job.is_stored for study in studies for job in study.jobs)
        outputs += [
            self.run_paths.partials / name
            for study in studies
            if not study.summary_marker.exists()
            for name in study.partials
        ]
        return shard_count + sum(not path.exists() for path in [*outputs, self.report_marker])


@cache
def get_library_versions(*names: str) -> dict[str, str]:
    return {name: version(name) for name in names}


def get_software_versions() -> dict[str, str]:
    """Return the versions of ecostudy, its main libraries and Python."""
    names = ("ecostudy", "numpy", "scipy", "pandas", "pyarrow", "matplotlib", "snakemake")
    return {**get_library_versions(*names), "python": platform.python_version()}


def build_study_provenance(
    experiment: Experiment,
    simulation_digest: str,
    shard_names: Iterable[str],
    summary_names: Iterable[str],
) -> dict[str, Any]:
    """Return the contents of a study's provenance.json: its inputs, summaries and shards."""
    return {
        "format": FORMAT_VERSION,
        "design": simulation_digest,
        "versions": get_software_versions(),
        "seed": experiment.seed,
        "config": experiment.config.dump_resolved(),
        "summaries": list(summary_names),
        "shards": sorted(shard_names),
        "settings": [setting.key for setting in experiment.settings],
    }


def _list_simulation_code(experiment: Experiment) -> list[Code]:
    """List the functions, classes and references whose code determines the stored rows."""
    study, config = experiment.study, experiment.config
    code: list[Code] = [part for part in (study.replicate, study.batch, study.setting) if part]
    if is_reference(config.kind):
        code.append(config.kind)
    return [
        *code,
        *config.list_plugin_references(),
        "ecostudy.engine.results.execute:compute_chunk",
    ]


def compute_simulation_digest(experiment: Experiment) -> str:
    """Digest every input of a stored row except its setting and replicate index.

    That is the seed, the config, the code, the NumPy and SciPy versions and the data files.
    """
    config = experiment.config
    source = config.get_data_source()
    return compute_json_digest(
        FORMAT_VERSION,
        experiment.seed,
        {
            key: value
            for key, value in config.dump_resolved().items()
            if key not in config.not_simulated
        },
        config.kind,
        compute_code_digest(*_list_simulation_code(experiment)),
        get_library_versions("numpy", "scipy"),
        source and (compute_file_hash(source.path) or source.sha256),
        [compute_file_hash(path) for path in config.depends],
    )


def compute_postprocessing_digest(study: Study) -> str:
    """Digest the code that summarises and presents `study`."""
    return compute_code_digest(*study.summary_code, study.present)


def _find_step_marker(run_paths: RunPaths, step: str, *inputs: Any) -> Path:
    return find_completion_marker(
        run_paths.completion_markers, f"{step}-{compute_json_digest(*inputs)}"
    )


def _plan_shard_jobs(
    experiment: Experiment,
    simulation_digest: str,
    stored: Iterable[Shard],
    requested_seconds: float | None,
) -> list[ShardJob]:
    """Return a job for each reusable stored shard, then for each new shard that is needed."""
    study, config = experiment.study, experiment.config
    seconds = estimate_replicate_seconds(experiment)
    target_seconds = choose_shard_seconds(
        sum(seconds.values()) * config.replicates, requested_seconds
    )
    coverage = compute_coverage(seconds, range(config.replicates), stored)
    megabytes = {setting.key: study.megabytes(config, setting) for setting in experiment.settings}

    def build_job(shard: Shard, is_stored: bool) -> ShardJob:
        keys = [key for key in shard.keys if key in seconds]
        total_seconds = sum(seconds[key] for key in keys) * (shard.stop - shard.start)
        return ShardJob(shard, is_stored, total_seconds, max(megabytes[key] for key in keys))

    new_shards = pack_shards(simulation_digest, coverage.missing_ranges, seconds, target_seconds)
    reused_jobs = [build_job(shard, is_stored=True) for shard in coverage.list_shards()]
    return reused_jobs + [build_job(shard, is_stored=False) for shard in new_shards]


def build_run_plan(config: ValidatedConfig) -> RunPlan:
    """Plan every study of `config`, reusing the shards and markers that are up to date."""
    run_paths, studies = RunPaths(config.run.name), {}
    runner_digest = compute_code_digest("ecostudy.engine.jobs:main")
    libraries = get_library_versions("pandas", "matplotlib")
    for label, experiment in config.experiments.items():
        study, simulation_digest = experiment.study, compute_simulation_digest(experiment)
        jobs = []
        if study.setting:
            stored = list_stored_shards(run_paths.get_shard_directory(label), simulation_digest)
            jobs = _plan_shard_jobs(experiment, simulation_digest, stored, config.run.shard_seconds)
        inputs = (
            run_paths.name,
            label,
            simulation_digest,
            experiment.config.dump_resolved(),
            runner_digest,
            libraries,
        )
        shard_names = sorted(job.shard.name for job in jobs)
        summary_digest = compute_json_digest(
            *inputs, shard_names, compute_code_digest(*study.summary_code)
        )
        summary_marker = _find_step_marker(run_paths, "summary", summary_digest)
        planned_partials = plan_partial_jobs(experiment, [job.shard for job in jobs])
        partials = {
            f"{summary_digest}-{index}": partial_job
            for index, partial_job in enumerate(planned_partials)
        }
        presentation_marker = _find_step_marker(
            run_paths, "presentation", summary_marker.name, compute_code_digest(study.present)
        )
        source = experiment.config.get_data_source()
        skip_reason = source.skip_message if source and not Path(source.path).is_file() else None
        studies[label] = StudyPlan(
            experiment,
            simulation_digest,
            compute_postprocessing_digest(study),
            jobs,
            partials,
            skip_reason,
            summary_marker,
            presentation_marker,
        )
    presentation_markers = [
        plan.presentation_marker.name for plan in studies.values() if not plan.skip_reason
    ]
    report_marker = _find_step_marker(
        run_paths, "report", presentation_markers, config.dump_resolved(), runner_digest
    )
    return RunPlan(config, run_paths, studies, report_marker)
