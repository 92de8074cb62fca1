"""The serialised plan that rules and jobs read.

It is saved at the start of every run, so later edits to the config do not affect the jobs.
"""

import math
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ecostudy.engine.plugins.code_digest import SYNTAX_CACHE, SyntaxSummary
from ecostudy.engine.workflow.completion_markers import read_recorded_hashes
from ecostudy.engine.workflow.run_paths import RunPaths
lazy from ecostudy.engine.results.store import get_shard_path
lazy from ecostudy.engine.workflow.plan import RunPlan, ShardJob, StudyPlan

_MAX_LOCAL_SECONDS = 1000  # summarising a smaller study is faster than queueing for it
_MAX_LOCAL_BLOCKS = 1000
_MAX_LOCAL_ROWS = 100_000


class Step(BaseModel):
    """One job: the output that marks it complete, its inputs and its cluster resources."""

    path: str
    inputs: list[str] = []
    seconds: float = 0.0  # estimated, for the progress bar
    threads: int = 1
    mem_mb: int = 1000
    runtime: int = 10  # minutes


class Download(BaseModel):
    """The destination, URL and expected hash of a study's data file."""

    path: str
    url: str
    sha256: str


class SavedStudy(BaseModel):
    """The digests, steps and outputs of one study."""

    rule_suffix: str  # the label, escaped for use in a rule's name
    simulation_digest: str
    postprocessing_digest: str
    skip_reason: str | None
    source: Download | None
    shards: dict[str, Step]
    partials: dict[str, Step]
    summary: Step
    is_summary_local: bool  # whether the summary runs on the submitting node
    presentation: Step
    tables: list[str]
    figures: list[str]  # known once they have been drawn

    @property
    def steps(self) -> list[Step]:
        return [*self.shards.values(), *self.partials.values(), self.summary, self.presentation]


class SavedPlan(BaseModel):
    """The resolved config, every step of the run, and the syntax cache of the code digest."""

    config: dict[str, Any]
    studies: dict[str, SavedStudy]
    report: Step
    syntax: dict[str, SyntaxSummary]

    @property
    def run_paths(self) -> RunPaths:
        return RunPaths(self.config["name"])

    @property
    def included_studies(self) -> dict[str, SavedStudy]:
        """The studies that are not skipped, by label."""
        return {label: study for label, study in self.studies.items() if not study.skip_reason}

    @property
    def completion_markers(self) -> list[Path]:
        """The marker paths of every summary, every presentation and the report."""
        steps = [
            step for study in self.studies.values() for step in (study.summary, study.presentation)
        ]
        return [Path(step.path) for step in [*steps, self.report]]

    @property
    def data_files(self) -> list[Path]:
        """The files that studies read: downloaded data, and those listed in `depends`."""
        names = [study.source.path for study in self.studies.values() if study.source]
        names += [
            name for study in self.config["studies"].values() for name in study.get("depends", ())
        ]
        return list(map(Path, names))


def read_plan(path: Path) -> SavedPlan:
    return SavedPlan.model_validate_json(path.read_bytes())


def build_saved_plan(plan: RunPlan) -> SavedPlan:
    """Convert `plan` to its serialisable form, with the resources of every job."""
    studies = {
        label: _build_saved_study(plan.run_paths, label, study)
        for label, study in plan.studies.items()
    }
    presentation_markers = [
        study.presentation.path for study in studies.values() if not study.skip_reason
    ]
    report = Step(path=str(plan.report_marker), inputs=presentation_markers)
    return SavedPlan(
        config=plan.config.dump_resolved(), studies=studies, report=report, syntax=SYNTAX_CACHE
    )


def _build_shard_step(run_paths: RunPaths, label: str, job: ShardJob) -> Step:
    """Return a simulation step, whose time limit is 5 minutes plus 4 times the estimate."""
    process_count = job.thread_count + 1 if job.thread_count > 1 else 1
    return Step(
        path=str(get_shard_path(run_paths.get_shard_directory(label), job.shard.name)),
        seconds=job.seconds / job.thread_count,
        threads=job.thread_count,
        mem_mb=math.ceil((300 + job.megabytes) * process_count),
        runtime=math.ceil(5 + 4 * job.seconds / job.thread_count / 60),
    )


def _build_saved_study(run_paths: RunPaths, label: str, plan: StudyPlan) -> SavedStudy:
    """Return the steps of one study, with resources estimated from the size of its simulation."""
    study, config = plan.experiment.study, plan.experiment.config
    source, row_count = config.get_data_source(), len(plan.experiment.settings) * study.fits(config)
    shards = {job.shard.name: _build_shard_step(run_paths, label, job) for job in plan.jobs}
    total_seconds = sum(job.seconds for job in plan.jobs)
    megabytes = 900 + max((job.megabytes for job in plan.jobs), default=0)
    partials = {
        name: Step(
            path=str(run_paths.partials / name),
            inputs=[shards[shard_name].path for shard_name in job.shards],
            seconds=total_seconds / 30 / len(plan.partials),
            mem_mb=math.ceil(megabytes),
            runtime=math.ceil(10 + total_seconds / 300 / len(plan.partials)),
        )
        for name, job in plan.partials.items()
    }
    if partials:
        block_count = sum(len(job.blocks) for job in plan.partials.values())
        inputs, is_local, minutes = partials, block_count < _MAX_LOCAL_BLOCKS, block_count / 1000
    else:
        inputs, is_local, minutes = shards, total_seconds < _MAX_LOCAL_SECONDS, total_seconds / 300
    summary = Step(
        path=str(plan.summary_marker),
        inputs=[step.path for step in inputs.values()] + ([source.path] if source else []),
        mem_mb=math.ceil(megabytes + 0.003 * row_count),
        runtime=math.ceil(10 + minutes + row_count / 1e5),
    )
    return SavedStudy(
        # A cluster job names its rule on a command line, where a space would split it.
        rule_suffix=re.sub(r"\W", lambda match: f"_{ord(match[0]):x}", label, flags=re.ASCII),
        simulation_digest=plan.simulation_digest,
        postprocessing_digest=plan.postprocessing_digest,
        skip_reason=plan.skip_reason,
        source=source and Download(path=source.path, url=source.url, sha256=source.sha256),
        shards=shards,
        partials=partials,
        summary=summary,
        is_summary_local=is_local and row_count < _MAX_LOCAL_ROWS,
        presentation=Step(
            path=str(plan.presentation_marker),
            inputs=[summary.path],
            seconds=0.0 if config.figures == "none" else 2.0,
        ),
        tables=[
            str(run_paths.get_study_directory(label) / f"{name}.csv") for name in study.summaries
        ],
        figures=[
            name for name in read_recorded_hashes(plan.presentation_marker) if name.endswith(".png")
        ],
    )
