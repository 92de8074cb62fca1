"""Read and modify the `workflow` object of a Snakefile on behalf of `Session`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from snakemake.settings.types import DeploymentMethod

from ecostudy.engine.snakemake_adapter.executors import ClusterJobs, CrashCheck, track_cluster_jobs
from ecostudy.engine.snakemake_adapter.internals import get_internal
from ecostudy.engine.snakemake_adapter.log_events import ProgressDisplay, ProgressHandler
from ecostudy.engine.snakemake_adapter.options import (
    check_options,
    drop_default_rate_limit,
    find_options,
)
from ecostudy.errors import InputError

_DEFAULT_LATENCY_SECONDS = 5  # Snakemake's default for --latency-wait
_PATH_OPTIONS = ("targets", "forcerun", "until", "omit_from")


class WorkflowAdapter:
    """A typed view of Snakemake's `Workflow`, and of the options that it was started with."""

    def __init__(self, workflow: object) -> None:
        self._workflow = workflow
        self._options = find_options()
        self._handler: ProgressHandler | None = getattr(
            self._options, "ecostudy_progress_handler", None
        )

    def _get_attribute(self, name: str) -> Any:
        return get_internal(self._workflow, name)

    def _get_option(self, name: str, api_default: Any = None) -> Any:
        return api_default if self._options is None else get_internal(self._options, name)

    @property
    def is_main_process(self) -> bool:
        """False in the Snakemake process of a cluster job."""
        return self._get_attribute("is_main_process")

    @property
    def has_command_line(self) -> bool:
        """False if a program started Snakemake through its Python API."""
        return self._options is not None

    @property
    def config_files(self) -> list[Path]:
        return [
            Path(os.path.relpath(path))
            for path in self._get_attribute("config_settings.configfiles")
        ]

    @property
    def config_overrides(self) -> dict[str, Any]:
        return dict(self._get_attribute("config_settings.config") or {})

    @property
    def deploys_conda(self) -> bool:
        return DeploymentMethod.CONDA in self._get_attribute(
            "deployment_settings.deployment_method"
        )

    @property
    def latency_seconds(self) -> float:
        return self._get_option("latency_wait", _DEFAULT_LATENCY_SECONDS)

    @property
    def is_unlocking(self) -> bool:
        return bool(self._get_option("unlock"))

    @property
    def is_writing_report(self) -> bool:
        return bool(self._get_option("report"))

    @property
    def targets(self) -> list[str]:
        return list(self._get_option("targets") or ())

    @property
    def requested_paths(self) -> set[str]:
        """The relative paths that --forcerun, --until, --omit-from or a target names."""
        names = (name for option in _PATH_OPTIONS for name in self._get_option(option) or ())
        return set(map(os.path.relpath, names))

    def add_targets(self, paths: Iterable[str]) -> None:
        if targets := self._get_option("targets"):
            targets.extend(paths)  # in place: Snakemake's settings already refer to the list

    def check_invocation(self) -> None:
        """Reject a `module` import and unsupported options, and drop the default rate limit."""
        if not self._get_attribute("modifier.is_main_snakefile")():
            raise InputError(
                "the workflow cannot be imported as a Snakemake `module`: Snakemake skips a"
                " module's onstart hook, which takes the lock and saves the plan. Call"
                " `ecostudy run --configfile FILE` from the shell command of a rule instead"
            )
        if self._options is not None:
            check_options(self._options)
            drop_default_rate_limit(self._options)

    def show_progress(self, display: ProgressDisplay) -> bool:
        """Send job events to `display` if `run_snakemake` asked for it; return whether it did."""
        if self._handler:
            self._handler.attach_display(display)
        return self._handler is not None

    def start_jobs(self, has_crashed: CrashCheck) -> ClusterJobs | None:
        """Call from the start hook. Returns the tracker of cluster jobs, if there can be any."""
        if self._handler:
            self._handler.mark_jobs_started()
        return track_cluster_jobs(self._workflow, has_crashed)

    def mark_run_failed(self) -> None:
        """Call from the error hook."""
        if self._handler:
            self._handler.mark_run_failed()

    def list_pending_outputs(self) -> dict[int, list[str]]:
        """Map the id of each job that will run to its output paths."""
        get_job_id = self._get_attribute("dag.jobid")
        return {
            get_job_id(job): list(map(str, get_internal(job, "output")))
            for job in self._get_attribute("dag.needrun_jobs")()
        }

    def copy_metadata(self, paths_by_output: Mapping[str, Iterable[str]]) -> None:
        """Give undeclared files the Snakemake metadata of the declared output of their job."""
        read_record = self._get_attribute("persistence._read_record")
        write_record = self._get_attribute("persistence._write_record")
        for output, paths in paths_by_output.items():
            if (record := read_record(output)) is not None:
                for path in paths:
                    write_record(path, record)
