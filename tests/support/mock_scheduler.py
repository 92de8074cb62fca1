"""Mock PBS, Grid Engine and LSF: `mock_scheduler.py SCHEDULER DIRECTORY COMMAND ARGUMENT ...`.

Each mock accepts only options from its scheduler's manual, and prints the scheduler's own messages.
Jobs start immediately on this machine. DIRECTORY stores their arguments, process IDs and exit
statuses.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

scheduler, jobs_directory, command, *arguments = sys.argv[1:]
jobs_directory = Path(jobs_directory)
OPTIONS = {
    "pbs": (["-V"], ["-S", "-m", "-j", "-o", "-l"]),
    "sge": (["-terse", "-V", "-cwd"], ["-S", "-m", "-j", "-o", "-l"]),
    "lsf": ([], ["-o", "-n", "-R", "-M", "-W"]),
}


def submit_job():
    """Mock `qsub` or `bsub`: start the script in the background and print its job ID."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    switches, value_options = OPTIONS[scheduler]
    for name in switches:
        parser.add_argument(name, action="store_true")
    for name in value_options:
        parser.add_argument(name, action="append")
    if scheduler == "sge":
        parser.add_argument("-pe", nargs=2)
    if scheduler != "lsf":
        parser.add_argument("script", type=Path)
    options = parser.parse_args(arguments)
    job_directory = jobs_directory / str(101 + len(list(jobs_directory.iterdir())))
    job_directory.mkdir()
    (job_directory / "arguments").write_text(json.dumps(arguments))
    (job_directory / "script").write_text(
        sys.stdin.read() if scheduler == "lsf" else options.script.read_text()
    )
    # Grid Engine ignores the #! line, and its queues' usual shell cannot read the script.
    shell = "/bin/sh" if scheduler != "sge" or options.S == ["/bin/sh"] else "/bin/false"
    if scheduler == "lsf" and not options.o:
        (job_directory / "mail").touch()
    with (job_directory / "output").open("w") as output:
        process = subprocess.Popen(
            [
                "/bin/sh",
                "-c",
                f'{shell} "$0/script"; echo $? >"$0/new"; mv "$0/new" "$0/exit"',
                job_directory,
            ],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    (job_directory / "pid").write_text(str(process.pid))
    if scheduler == "pbs":
        print(f"{job_directory.name}.server")
    elif scheduler == "sge":
        print(
            job_directory.name
            if options.terse
            else f'Your job {job_directory.name} ("script") has been submitted'
        )
    else:
        print(f"Job <{job_directory.name}> is submitted to default queue <normal>.")


def get_job_directory(job_id):
    match = re.fullmatch(r"(\d+)\.server" if scheduler == "pbs" else r"(\d+)", job_id)
    if not match:
        sys.exit(f"{job_id}: Illegal job ID.")
    return jobs_directory / match[1]


def cancel_jobs():
    """Mock `qdel` or `bkill`: kill each running job, and record exit status 137."""
    for job_directory in map(get_job_directory, arguments):
        if not (job_directory / "exit").exists():
            os.killpg(int((job_directory / "pid").read_text()), signal.SIGKILL)
            (job_directory / "exit").write_text("137")


def print_job_status():
    """Mock `qstat`, `qacct` or `bjobs`. The reply takes 2 s while the file `slow` exists."""
    job_directory = get_job_directory(arguments[-1])
    if (jobs_directory.parent / "slow").exists():
        (job_directory / "queried").touch()
        time.sleep(2)
    status = (
        int((job_directory / "exit").read_text()) if (job_directory / "exit").exists() else None
    )
    match command, arguments[:-1], status:
        case "bjobs", ["-noheader", "-o", "stat"], _:
            print({None: "RUN", 0: "DONE"}.get(status, "EXIT"))
        case "qstat", ["-f"], None:
            print(f"Job Id: {arguments[-1]}\n    job_state = R")
        case "qstat", ["-f"], _:
            advice = "Job has finished, use -x or -H to obtain historical job information"
            print(f"qstat: {arguments[-1]} {advice}", file=sys.stderr)
            sys.exit(35)
        case "qstat", ["-f", "-x"], _:
            print(f"Job Id: {arguments[-1]}\n    job_state = F\n    Exit_status = {status}")
        case "qstat", ["-j"], None:
            print(f"{'=' * 62}\njob_number:                 {job_directory.name}")
        case "qstat", ["-j"], _:
            sys.exit(f"Following jobs do not exist: \n{job_directory.name}")
        case "qacct", ["-j"], _:
            print(f"jobnumber    {job_directory.name}\nfailed       0\nexit_status  {status}")
        case _:
            sys.exit(f"{command}: invalid option")


{"qsub": submit_job, "bsub": submit_job, "qdel": cancel_jobs, "bkill": cancel_jobs}.get(
    command, print_job_status
)()
