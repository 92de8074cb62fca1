"""Track the jobs of the SLURM and cluster-generic executors, so that none is lost or left running.

Written against snakemake-executor-plugin-slurm 2.8 and -cluster-generic 1.0. Both cancel only the
jobs whose status is not being polled at that moment, and report a failed cancellation only to the
log. cluster-generic kills its cancel command after 2 seconds. The SLURM executor treats an unlisted
job as running, and stops polling all its jobs if the status command fails repeatedly.
"""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Any

from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo

from ecostudy.engine.schedulers import FAILED, RUNNING, SUCCESS, query_slurm_statuses
from ecostudy.engine.snakemake_adapter.internals import get_internal, replace_method

type CrashCheck = Callable[[Path], bool]  # whether a job's log reports a crash

# Deadlines in seconds from the start of `ClusterJobs.cancel`.
_SUBMISSION_DEADLINE = 5
_CANCEL_DEADLINE = 22
_STATUS_DEADLINE = 27
_SCANCEL_BATCH_SIZE = 500


def track_cluster_jobs(workflow: object, has_crashed: CrashCheck) -> ClusterJobs | None:
    """Attach to the executor of `workflow`. Returns None unless it is SLURM or cluster-generic."""
    classes = {"slurm": _SlurmJobs, "cluster-generic": _GenericJobs}
    tracker_class = classes.get(get_internal(workflow, "executor_plugin.name"))
    if tracker_class is None:
        return None
    executor = get_internal(workflow, "scheduler._executor")
    return tracker_class(executor, get_internal(workflow, "executor_settings"), has_crashed)


class ClusterJobs:
    """The jobs that an executor has submitted and has not yet reported as ended."""

    def __init__(self, executor: Any, settings: object, has_crashed: CrashCheck) -> None:
        self._executor, self._has_crashed = executor, has_crashed
        self._active_ids: dict[object, str] = {}  # Snakemake's job → the scheduler's id
        self._submitting: set[object] = set()
        self._unconfirmed: set[object] = set()  # submission started, and gave no id
        self._is_cancelling = False
        self._cancel_errors: dict[str, str] = {}  # by the scheduler's id
        self._run_job = replace_method(executor, "run_job", self._submit_job)
        self._report_submission = replace_method(executor, "report_job_submission", self._add_job)
        self._report_success = replace_method(executor, "report_job_success", self._finish_job)
        self._report_error = replace_method(executor, "report_job_error", self._fail_job)
        replace_method(executor, "cancel_jobs", lambda active_jobs: self.cancel_jobs())

    def _submit_job(self, job: object) -> None:
        if self._is_cancelling:
            return
        self._submitting.add(job)
        self._unconfirmed.add(job)
        try:
            self._run_job(job)
        finally:
            if not self._is_cancelling:
                self._unconfirmed.discard(job)
            self._submitting.discard(job)

    def _add_job(self, job_info: SubmittedJobInfo, **keywords: Any) -> None:
        if job_info.external_jobid:
            self._active_ids[job_info.job] = job_info.external_jobid
            self._unconfirmed.discard(job_info.job)
        self._report_submission(job_info, **keywords)

    def _finish_job(self, job_info: SubmittedJobInfo) -> None:
        job: Any = job_info.job
        # A job that the scheduler has purged arrives here too. Snakemake would attribute the
        # missing output of one that crashed to file-system latency.
        if not all(map(os.path.exists, job.output)) and any(
            self._has_crashed(Path(log)) for log in job.log
        ):
            self._fail_job(job_info)
        else:
            self._active_ids.pop(job, None)
            self._report_success(job_info)

    def _fail_job(self, job_info: SubmittedJobInfo, *arguments: Any, **keywords: Any) -> None:
        self._active_ids.pop(job_info.job, None)
        self._report_error(job_info, *arguments, **keywords)

    def cancel_jobs(self) -> None:
        """Stop submitting, cancel every active job, and name those that may still run."""
        if self._is_cancelling:
            return
        self._is_cancelling = True
        start = time.monotonic()
        while self._submitting and time.monotonic() < start + _SUBMISSION_DEADLINE:
            time.sleep(0.05)
        job_ids = list(self._active_ids.values())
        try:
            self._run_cancel_commands(job_ids, start + _CANCEL_DEADLINE)
            # A cancel command also fails if one of its jobs has just ended.
            for job_id in list(self._active_ids.values()):
                if self._has_ended(job_id, start + _STATUS_DEADLINE):
                    self._remove_ids({job_id})
        except OSError as error:
            self._record_error(job_ids, f"{error.filename}: {error.strerror}")
        self.report_uncancelled()

    def _run_cancel_commands(self, job_ids: list[str], deadline: float) -> None:
        command, batch_size = self._get_cancel_command()
        if not command:
            self._record_error(job_ids, "the profile has no cancel command")
            return
        batches = batched(job_ids, batch_size or len(job_ids) or 1, strict=False)
        processes = {batch: self._start_command([*command, *batch]) for batch in batches}
        for batch, process in processes.items():
            output = _wait_for_output(process, deadline)
            if output is None:
                self._record_error(batch, f"{command[0]} timed out")
            elif process.returncode:
                message = f"{command[0]} exited with status {process.returncode}"
                self._record_error(batch, f"{message}: {''.join(output).strip()}")
            else:
                self._remove_ids(set(batch))

    def _record_error(self, job_ids: Iterable[str], message: str) -> None:
        self._cancel_errors.update(dict.fromkeys(job_ids, message))

    def _remove_ids(self, job_ids: set[str]) -> None:
        for job, job_id in list(self._active_ids.items()):
            if job_id in job_ids:
                self._active_ids.pop(job, None)

    def report_uncancelled(self) -> None:
        """Print the jobs that are not known to be cancelled. A second call prints nothing."""
        job_ids, unconfirmed_count = sorted(self._active_ids.values()), len(self._unconfirmed)
        self._active_ids.clear()
        self._unconfirmed.clear()
        lines = []
        if job_ids:
            lines.append(
                f"ecostudy: these cluster jobs were not cancelled, and may still be running:"
                f" {' '.join(job_ids)}"
            )
            errors = dict.fromkeys(map(self._cancel_errors.get, job_ids))
            lines += [f"  {error}" for error in errors if error]
        if unconfirmed_count:
            lines.append(
                f"ecostudy: {unconfirmed_count} job submission(s) were interrupted before the"
                " scheduler returned an id; check its queue"
            )
        with suppress(OSError):  # stderr may be a pipe whose reader has exited
            os.write(sys.stderr.fileno(), "".join(f"{line}\n" for line in lines).encode())

    def _start_command(self, command: list[str]) -> subprocess.Popen[str]:
        """Start `command` in a new session, where signals to the run's group do not reach it."""
        return subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env={**os.environ, **self._get_extra_environment()},
            start_new_session=True,
        )

    def _get_extra_environment(self) -> dict[str, str]:
        return {}

    def _get_cancel_command(self) -> tuple[list[str], int | None]:
        """Return the command, empty if there is none, and the most job ids that it takes."""
        raise NotImplementedError

    def _has_ended(self, job_id: str, deadline: float) -> bool:
        """Whether the scheduler confirms, before `deadline`, that the job has ended."""
        return False


class _GenericJobs(ClusterJobs):
    """Jobs of the cluster-generic executor, which uses the profile's cancel and status commands."""

    def __init__(self, executor: Any, settings: object, has_crashed: CrashCheck) -> None:
        super().__init__(executor, settings, has_crashed)
        self._cancel_command = get_internal(settings, "cancel_cmd")
        self._batch_size = get_internal(settings, "cancel_nargs")
        self._status_command = get_internal(settings, "status_cmd")
        self._sidecar_variables = get_internal(executor, "sidecar_vars")
        self._submission_pool = ThreadPoolExecutor(max_workers=1)

    def _submit_job(self, job: object) -> None:
        # Off the main thread, so that a signal handler can wait for the job's id and cancel it.
        self._submission_pool.submit(super()._submit_job, job).result()

    def _get_extra_environment(self) -> dict[str, str]:
        variables = self._sidecar_variables
        return {"SNAKEMAKE_CLUSTER_SIDECAR_VARS": variables} if variables else {}

    def _get_cancel_command(self) -> tuple[list[str], int | None]:
        return [self._cancel_command] if self._cancel_command else [], self._batch_size

    def _has_ended(self, job_id: str, deadline: float) -> bool:
        if not self._status_command or time.monotonic() > deadline:
            return False
        command = ["/bin/sh", "-c", f"{self._status_command} {shlex.quote(job_id)}"]
        output = _wait_for_output(self._start_command(command), deadline)
        return output is not None and output[0].strip() in (SUCCESS, FAILED)


class _SlurmJobs(ClusterJobs):
    """Jobs of the SLURM executor, which are cancelled with scancel and polled with squeue."""

    def __init__(self, executor: Any, settings: object, has_crashed: CrashCheck) -> None:
        super().__init__(executor, settings, has_crashed)
        self._clusters: set[str] = get_internal(executor, "_submitted_job_clusters")
        self._poll_seconds = get_internal(settings, "init_seconds_before_status_checks")
        self._ended_ids: set[str] = set()  # those that squeue did not show running at the last poll
        self._check_jobs = replace_method(executor, "check_active_jobs", self._poll_jobs)

    def _get_cancel_command(self) -> tuple[list[str], int | None]:
        return ["scancel", *(["--clusters=all"] if self._clusters else [])], _SCANCEL_BATCH_SIZE

    async def _poll_jobs(self, polled: list[SubmittedJobInfo]) -> AsyncIterator[SubmittedJobInfo]:
        """Let the executor report the jobs that it can, and yield those still running.

        A job that it leaves unreported is reported here, once squeue has shown it ended or
        unlisted in two consecutive polls. One poll could race with a submission or a requeue.
        """
        async for _ in self._check_jobs(polled):
            pass
        unreported = {
            job_id: job_info
            for job_info in polled
            if (job_id := self._active_ids.get(job_info.job)) and job_id == job_info.external_jobid
        }
        statuses = query_slurm_statuses(list(unreported), ",".join(self._clusters)) or {}
        ended_ids = {job_id for job_id, status in statuses.items() if status != RUNNING}
        confirmed_ids, self._ended_ids = ended_ids & self._ended_ids, ended_ids
        if ended_ids:  # the executor's interval grows to 180 s while it sees no job end
            self._executor.next_seconds_between_status_checks = self._poll_seconds
        for job_id, job_info in unreported.items():
            if job_id not in confirmed_ids:
                yield job_info
            elif statuses[job_id] == SUCCESS:
                self._finish_job(job_info)  # Snakemake then checks that the outputs exist
            else:
                self._fail_job(job_info, msg=f"SLURM job {job_id} failed. ")


def _wait_for_output(process: subprocess.Popen[str], deadline: float) -> tuple[str, str] | None:
    """Return the stdout and stderr of `process`, or None if it is still running at `deadline`.

    It is not killed: a slow cancel command may yet succeed.
    """
    try:
        return process.communicate(timeout=max(deadline - time.monotonic(), 0.1))
    except subprocess.TimeoutExpired:
        return None
