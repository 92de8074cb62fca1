"""Scheduler commands for the cluster profiles: `python -m ecostudy.engine.schedulers COMMAND`.

`status SCHEDULER JOB` prints the status that Snakemake's cluster-generic executor expects. A job
that the scheduler has purged counts as a success: outputs are written atomically, and Snakemake
fails a job whose output is missing.

`bsub [OPTION ...] SCRIPT` submits a job to LSF, and prints its id.
"""

import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ecostudy.errors import InputError, exit_on_input_error

RUNNING, SUCCESS, FAILED = "running", "success", "failed"
_SLURM_FAILURES = {
    *("BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"),
}


class CommandResult(NamedTuple):
    """The outcome of a scheduler command."""

    is_success: bool
    stdout: str
    stderr: str

    def has_match(self, pattern: str) -> bool:
        """Whether the regular expression `pattern` matches stdout or stderr, ignoring case."""
        return bool(re.search(pattern, self.stdout + self.stderr, re.IGNORECASE | re.MULTILINE))

    def get_field(self, name: str) -> str | None:
        """Return the word after `name` or `name =` in the last stdout line that starts with it."""
        values = re.findall(rf"^\s*{name}[\s=]+(\S+)", self.stdout, re.IGNORECASE | re.MULTILINE)
        return values[-1] if values else None


def _run_command(*command: str) -> CommandResult:
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return CommandResult(process.returncode == 0, process.stdout, process.stderr)


def _handle_query_failure(result: CommandResult) -> str:
    """Print a failed query's stderr and return `RUNNING`, so that Snakemake polls again."""
    print(f"ecostudy: no status from the scheduler: {result.stderr.strip()}", file=sys.stderr)
    return RUNNING


def query_slurm_statuses(job_ids: Sequence[str], clusters: str = "") -> dict[str, str] | None:
    """Map each of `job_ids` to its status in squeue. Returns None if squeue fails.

    `clusters` is the comma-separated list of the clusters that hold the jobs, if not the default.
    """
    if not job_ids:
        return {}
    options = ["--noheader", "--all", "--array", "--states=all", "--format=%i|%T"]
    if clusters:
        options.append(f"--clusters={clusters}")
    result = _run_command("squeue", *options, f"--jobs={','.join(job_ids)}")
    if not result.is_success and not result.has_match("Invalid job id"):
        _handle_query_failure(result)
        return None
    states = dict(re.findall(r"^\s*(\S+)\|(\S+)", result.stdout, re.MULTILINE))
    statuses = {"COMPLETED": SUCCESS, **dict.fromkeys(_SLURM_FAILURES, FAILED)}
    return {job_id: statuses.get(states.get(job_id, "COMPLETED"), RUNNING) for job_id in job_ids}


def query_slurm_status(qualified_id: str) -> str:
    """Query squeue. `qualified_id` is `ID` or `ID;CLUSTER`, as `sbatch --parsable` prints it."""
    job_id, _, cluster = qualified_id.partition(";")
    statuses = query_slurm_statuses([job_id], cluster)
    return RUNNING if statuses is None else statuses[job_id]


def query_pbs_status(job_id: str) -> str:
    """Query `qstat -f`, and the job history (`-x`) once the job has finished."""
    result = _run_command("qstat", "-f", job_id)
    if result.has_match("Job has finished"):
        result = _run_command("qstat", "-f", "-x", job_id)
    if result.has_match("Unknown Job Id"):
        return SUCCESS
    state = result.get_field("job_state")
    if state is None:
        return _handle_query_failure(result)
    if state not in ("F", "C"):
        return RUNNING
    # A job that was deleted while queued has no exit status.
    return SUCCESS if result.get_field("exit_status") == "0" else FAILED


def query_sge_status(job_id: str) -> str:
    """Query `qstat -j`, and `qacct -j` once the job has left the queue."""
    result = _run_command("qstat", "-j", job_id)
    if result.has_match("^error reason"):
        _run_command("qdel", job_id)  # it would stay in the error state Eqw indefinitely
        return FAILED
    if not result.has_match("jobs do not exist"):
        return RUNNING if result.is_success else _handle_query_failure(result)
    accounting = _run_command("qacct", "-j", job_id)
    codes = {accounting.get_field("failed"), accounting.get_field("exit_status")}
    return SUCCESS if codes <= {"0", None} else FAILED


def query_lsf_status(job_id: str) -> str:
    """Query `bjobs`."""
    result = _run_command("bjobs", "-noheader", "-o", "stat", job_id)
    if result.has_match("is not found"):
        return SUCCESS
    if not result.is_success:
        return _handle_query_failure(result)
    return {"DONE": SUCCESS, "EXIT": FAILED, "ZOMBI": FAILED}.get(result.stdout.strip(), RUNNING)


def query_status(scheduler: str, job_id: str) -> str:
    """Return `RUNNING`, `SUCCESS` or `FAILED`. `scheduler` is slurm, pbs, sge or lsf."""
    return {
        "slurm": query_slurm_status,
        "pbs": query_pbs_status,
        "sge": query_sge_status,
        "lsf": query_lsf_status,
    }[scheduler](job_id)


def submit_lsf_job(*arguments: str) -> str:
    """Submit the script in the last of `arguments`, and parse the job id from bsub's output."""
    *options, script = arguments
    with Path(script).open("rb") as file:
        process = subprocess.run(["bsub", *options], stdin=file, stdout=subprocess.PIPE, text=True)
    match = re.search(r"Job <(\d+)> is submitted", process.stdout)
    if match is None:
        raise InputError(f"bsub rejected the job. {process.stdout}".strip())
    return match[1]


if __name__ == "__main__":
    commands: dict[str, Callable[..., str]] = {"status": query_status, "bsub": submit_lsf_job}
    with exit_on_input_error():
        print(commands[sys.argv[1]](*sys.argv[2:]))
