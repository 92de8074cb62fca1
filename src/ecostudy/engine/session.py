"""The Snakefile's interface to the engine: the plan of a run, and its hooks."""

import atexit
import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ecostudy.engine.snakemake_adapter.workflow import WorkflowAdapter
from ecostudy.engine.workflow import interrupt, latency
from ecostudy.engine.workflow.completion_markers import read_recorded_hashes
from ecostudy.engine.workflow.progress import Progress
from ecostudy.engine.workflow.publishing import RunOutputs
from ecostudy.engine.workflow.run_paths import DEFAULT_CONFIG
from ecostudy.engine.workflow.saved_plan import SavedPlan, Step, build_saved_plan, read_plan
from ecostudy.engine.workflow.supervisor import has_crashed
from ecostudy.engine.workflow.usage import merge_usage
from ecostudy.errors import InputError, exit_on_input_error
from ecostudy.filesystem.atomic import write_json, write_text
lazy from ecostudy.engine.design.config import load_config
lazy from ecostudy.engine.results.store import get_shard_path, read_metadata
lazy from ecostudy.engine.workflow import results_directory
lazy from ecostudy.engine.workflow.plan import build_run_plan
lazy from ecostudy.engine.workflow.results_directory import check_run, check_writable

_PYTHON_VARIABLE = "ECOSTUDY_PYTHON"  # for the profiles' status commands
# One BLAS thread for each process, since Snakemake and joblib already use every core.
_THREAD_LIMITS = "OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 MKL_NUM_THREADS=1"


class Session:
    """One run, as the Snakefile's rules and hooks see it.

    The main Snakemake process builds the plan from the config. The Snakemake process of a cluster
    job reads the saved plan instead.
    """

    job_variables = (latency.PLAN_PATH_VARIABLE, latency.PLAN_HASH_VARIABLE)

    def __init__(self, workflow: object) -> None:
        self._progress: Progress | None = None
        with exit_on_input_error():
            self._snakemake = WorkflowAdapter(workflow)
            self.deploys_conda = self._snakemake.deploys_conda
            os.environ[latency.LATENCY_VARIABLE] = str(self._snakemake.latency_seconds)
            os.environ[_PYTHON_VARIABLE] = sys.executable
            if self._snakemake.is_main_process:
                self._prepare_run()
            else:  # a cluster job reads the saved plan, and ignores later edits of the config
                plan_path = Path(os.environ[latency.PLAN_PATH_VARIABLE])
                self._saved_plan = read_plan(latency.wait_for_plan(plan_path))
        self.run_paths, self.studies = self._saved_plan.run_paths, self._saved_plan.studies
        self.report = self._saved_plan.report
        self._partial_labels = {
            name: label for label, study in self.studies.items() for name in study.partials
        }

    def _prepare_run(self) -> None:
        """Check the invocation, build the plan and set up progress output, in the main process."""
        self._install_signal_handlers()
        self._snakemake.check_invocation()
        self._saved_plan = self._create_plan()
        self._plan_json = self._saved_plan.model_dump_json()
        latency.export_plan(self._saved_plan.run_paths.plan, self._plan_json)
        self._snakemake.add_targets(set(self._find_target_markers(self._snakemake.targets)))
        progress = Progress(self._saved_plan.run_paths.report)
        if self._snakemake.show_progress(progress):
            self._progress = progress

    def _install_signal_handlers(self) -> None:
        if self._snakemake.has_command_line:  # a caller of the Python API keeps its own handlers
            interrupt.install_signal_handlers()

    def _create_plan(self) -> SavedPlan:
        """Load the config with its overrides, and plan the run."""
        config_files = self._snakemake.config_files
        if len(config_files) > 1:
            raise InputError("give one --configfile: configs replace each other, and never merge")
        self._config_file = next(iter(config_files), DEFAULT_CONFIG)
        self._overrides = self._snakemake.config_overrides
        config = load_config(self._config_file, self._overrides)
        check_writable([Path(".snakemake")])
        self._run_plan = build_run_plan(config)
        if self._snakemake.is_unlocking:
            self._run_plan.run_paths.lock.unlink(missing_ok=True)
        return build_saved_plan(self._run_plan)

    def _find_target_markers(self, targets: Iterable[str]) -> Iterator[str]:
        """Yield the completion markers of the outputs in `targets`, which may be stale."""
        plan, run_paths = self._saved_plan, self._saved_plan.run_paths
        for path in (Path(os.path.relpath(target)) for target in targets):
            label = run_paths.get_study_label(path)
            if path in run_paths.report_files:
                yield plan.report.path
            elif (
                run_paths.contains_path(path)
                and label is not None
                and label in plan.included_studies
            ):
                yield plan.studies[label].presentation.path

    @property
    def shard_paths(self) -> list[str]:
        """The path of every shard that the run uses, whether stored or still to be computed."""
        return [shard.path for study in self.studies.values() for shard in study.shards.values()]

    @property
    def downloads(self) -> dict[str, str]:
        """Map the path of each missing data file to the label of a study that needs it."""
        return {
            study.source.path: label
            for label, study in self.studies.items()
            if study.source and study.skip_reason
        }

    def get_shard_step(self, wildcards: Any) -> Step:
        return self.studies[wildcards.label].shards[wildcards.shard]

    def get_partial_step(self, wildcards: Any) -> Step:
        return self.studies[self.get_partial_label(wildcards)].partials[wildcards.part]

    def get_partial_label(self, wildcards: Any) -> str:
        return self._partial_labels[wildcards.part]

    def build_command(self, step: str, *arguments: str) -> str:
        """Return the shell command that runs `step` with `arguments` in `ecostudy.engine.jobs`."""
        # -P stops the working directory's modules from shadowing a library's or a plug-in's.
        command = [
            sys.executable,
            "-P",
            "-m",
            "ecostudy.engine.jobs",
            step,
            self.run_paths.name,
            *arguments,
        ]
        # exec leaves no shell that SIGTERM could kill, which would orphan the job.
        return f"{_THREAD_LIMITS} exec {shlex.join(command)}"

    def get_log_path(self, step: Step, label: str = "") -> str:
        """Return the log path of `step`, named after its marker to avoid a user's file names."""
        return str(self.run_paths.logs / label / f"{Path(step.path).stem}.log")

    def select_declared_outputs(self, step: Step, paths: Iterable[str]) -> list[str]:
        """Return those `paths` of `step` that its rule declares as outputs.

        Snakemake deletes a job's declared outputs without checking them, even a file that a user
        saved while the job was queued. So the outputs of a pending step are declared only if the
        command line requests them.
        """
        snakemake = self._snakemake
        if Path(step.path).exists():
            return list(paths)
        if not snakemake.is_main_process:
            return []
        if not snakemake.has_command_line or snakemake.is_writing_report:
            return list(paths)
        requested_paths = snakemake.requested_paths
        return [path for path in paths if path in requested_paths]

    def list_case_study_markers(self) -> list[str]:
        """Return the presentation markers of the studies that read a data file."""
        markers = [study.presentation.path for study in self.studies.values() if study.source]
        with exit_on_input_error():
            if not markers:
                raise InputError("this config has no study of kind ibex")
        return markers

    def start_run(self) -> None:
        """The start hook: lock the run, save the plan and job specs, and remove stale outputs."""
        run_paths, plan = self.run_paths, self._saved_plan
        self._install_signal_handlers()  # Snakemake's scheduler has replaced the SIGTERM handler
        with exit_on_input_error():
            results_directory.check_directories(plan)
            if not run_paths.state.is_dir():  # a rejected run must not create even the lock file
                self._check_run()
            atexit.register(results_directory.acquire_run_lock(run_paths).lock.release)
            outputs = self._check_run()
            results_directory.record_owner(plan, self._config_file)
            write_json(run_paths.finished_shards, results_directory.read_finished_shards(run_paths))
            self._write_job_specs()
            write_text(run_paths.plan, self._plan_json)
            for path in outputs.back_up_edited_files():
                print(f"Your edited copy of an output is now {path}", file=sys.stderr)
            outputs.remove_outdated()
            self._remove_stale_files()
            if cluster_jobs := self._snakemake.start_jobs(has_crashed):
                interrupt.cancel_callbacks.append(cluster_jobs.cancel_jobs)
                interrupt.forced_exit_callbacks.append(cluster_jobs.report_uncancelled)
            if self._progress:
                self._progress.start_jobs(self._estimate_job_seconds())

    def _check_run(self) -> RunOutputs:
        return check_run(self._saved_plan, self._config_file, self._overrides)

    def finish_run(self) -> None:
        """The success hook: record the jobs, and print the report's path and skipped studies."""
        with exit_on_input_error():
            self._record_jobs()
        if Path(self.report.path).exists():
            print(f"Report: {self.run_paths.report}", file=sys.stderr)
        for label, study in self.studies.items():
            if study.skip_reason and study.source and not Path(study.source.path).exists():
                print(f"Study {label} was not run: {study.skip_reason}.", file=sys.stderr)

    def fail_run(self, log_paths: list[str]) -> None:
        """The error hook, which also follows an interrupt. `log_paths` are Snakemake's logs."""
        with exit_on_input_error(), suppress(OSError):  # on a full disk, the next run records them
            self._record_jobs()
        interrupt.exit_if_interrupted()
        self._snakemake.mark_run_failed()
        if self._progress:
            self._progress.show_log_paths(log_paths)

    def _record_jobs(self) -> None:
        """Save the jobs' time and memory, and metadata for the files that later runs declare."""
        merge_usage(self.run_paths)
        self._snakemake.copy_metadata(
            {
                str(marker): read_recorded_hashes(marker)
                for marker in self._saved_plan.completion_markers
            }
        )

    def _estimate_job_seconds(self) -> dict[int, float]:
        """Map the id of each pending job that has outputs to its estimated duration."""
        seconds = {
            step.path: step.seconds for study in self.studies.values() for step in study.steps
        }
        return {
            job_id: sum(seconds.get(path, 0.0) for path in outputs)
            for job_id, outputs in self._snakemake.list_pending_outputs().items()
            if outputs
        }

    def _remove_stale_files(self) -> None:
        """Remove the staging files of killed steps, and partial summaries not in the plan."""
        shutil.rmtree(self.run_paths.staging, ignore_errors=True)
        for spec_path in self.run_paths.job_specs.glob("partial-*.json"):
            name = spec_path.stem.removeprefix("partial-")
            if name not in self._partial_labels:
                (self.run_paths.partials / name).unlink(missing_ok=True)
                (self.run_paths.logs / f"{spec_path.stem}.log").unlink(missing_ok=True)
                spec_path.unlink()

    def _write_job_specs(self) -> None:
        """Write the JSON input of each simulation job and each partial summary job."""
        for label, study in self._run_plan.studies.items():
            grid = study.experiment.settings
            settings_by_key = {setting.key: setting for setting in grid}
            for job in study.jobs:
                shard, spec_path = job.shard, self.run_paths.get_job_spec_path(job.shard.name)
                if not job.is_stored:
                    values = [settings_by_key[key].model_dump(mode="json") for key in shard.keys]
                    write_json(spec_path, {"shard": shard.to_json(), "settings": values})
                elif not spec_path.is_file():  # --forceall computes stored shards again
                    metadata = read_metadata(
                        get_shard_path(self.run_paths.get_shard_directory(label), shard.name)
                    )
                    write_json(spec_path, {key: metadata[key] for key in ("shard", "settings")})
            for name, partial_job in study.partials.items():
                job_settings = grid[partial_job.setting_slice]
                values = [setting.model_dump(mode="json") for setting in job_settings]
                job_spec = {"settings": values, **partial_job._asdict()}
                write_json(self.run_paths.get_job_spec_path(f"partial-{name}"), job_spec)
