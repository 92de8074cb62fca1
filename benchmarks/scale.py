"""Benchmark the workflow at 10 to 100 times the papers' size, which takes about ten minutes.

Times are CPU seconds, which are insensitive to other load on the machine.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from benchmarks.commands import ECOSTUDY
from ecostudy.engine.workflow.saved_plan import read_plan
from ecostudy.inputs.yaml_file import format_yaml

METHODS = ["direct", "em", "direct_reconstructed", "em_reconstructed"]
PLUGIN = Path(__file__).parents[1] / "examples/study.py"
PARALLEL_STEPS = ("simulate", "partial")
# Every Python process of a run appends its usage to the file that USAGE_FILE names.
USAGE_RECORDER = """
import atexit, json, os, sys, time

@atexit.register
def _record_usage():
    arguments = sys.orig_argv
    module = "ecostudy.engine.jobs"
    step = arguments[arguments.index(module) + 1] if module in arguments else "snakemake"
    # Unlike ru_maxrss, VmHWM is not inherited from the parent process.
    (peak,) = (line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
    with open(os.environ["USAGE_FILE"], "a") as file:
        print(json.dumps([step, time.process_time(), int(peak) * 1024 / 1e6]), file=file)
"""


class ProcessUsage(NamedTuple):
    """The CPU time and peak memory of one process, and the workflow step that it ran."""

    step: str
    seconds: float
    megabytes: float


class RunUsage(NamedTuple):
    """The resource usage of all processes of one run."""

    processes: list[ProcessUsage]

    def sum_seconds(self, *steps):
        """Return the total CPU time of `steps`, or of all steps if none is given."""
        return sum(
            process.seconds for process in self.processes if not steps or process.step in steps
        )

    @property
    def serial_seconds(self):
        """The CPU time of Snakemake itself and of every study's summary, tables and figures."""
        return self.sum_seconds() - self.sum_seconds(*PARALLEL_STEPS)

    def count_jobs(self, step):
        return sum(process.step == step for process in self.processes)


def measure_run(directory, name, studies, *options):
    """Run `studies` in `directory` under the run name `name`, and return the resource usage."""
    Path(directory, f"{name}.yaml").write_text(format_yaml({"studies": studies}))
    with tempfile.TemporaryDirectory() as site_directory:
        Path(site_directory, "sitecustomize.py").write_text(USAGE_RECORDER)
        usage_path = Path(site_directory, "usage")
        python_path = os.pathsep.join(filter(None, [site_directory, os.environ.get("PYTHONPATH")]))
        process = subprocess.run(
            [ECOSTUDY, "run", "--configfile", f"{name}.yaml", "--cores", "2", *options],
            cwd=directory,
            env={**os.environ, "PYTHONPATH": python_path, "USAGE_FILE": str(usage_path)},
            capture_output=True,
            text=True,
        )
        if process.returncode:
            raise SystemExit(process.stdout + process.stderr)
        return RunUsage(
            [ProcessUsage(*json.loads(line)) for line in usage_path.read_text().splitlines()]
        )


def build_paper_studies(multiplier):
    return {
        "occupancy": {"kind": "occupancy", "replicates": 30 * multiplier, "methods": METHODS},
        "ricker": {"kind": "ricker", "replicates": 500 * multiplier, "figures": "main"},
    }


def build_plugin_studies(multiplier):
    return {"recapture": {"kind": f"{PLUGIN}:mark_recapture", "replicates": 20_000 * multiplier}}


def print_row(label, usage, note=""):
    """Print the table row for `usage`, and return `usage`."""
    peak_mb = max(process.megabytes for process in usage.processes)
    cells = [
        label,
        f"{usage.sum_seconds():.1f}",
        f"{usage.serial_seconds:.1f}",
        f"{peak_mb:.0f}",
        note,
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return usage


def describe_scaling(large, small):
    """Describe how the serial steps grow from the run `small` to the run `large`."""
    steps = ", ".join(
        f"{step} {small.sum_seconds(step):.1f} → {large.sum_seconds(step):.1f}"
        for step in ("snakemake", "summarise", "present", "report")
    )
    jobs = "; ".join(
        f"{large.count_jobs(step)} {step} jobs, {large.sum_seconds(step):.0f} s"
        for step in PARALLEL_STEPS
    )
    return (
        f"Serial steps {large.serial_seconds / small.serial_seconds:.2f} times 1× ({steps}); {jobs}"
    )


def main(directory):
    print("| Run | CPU seconds | Of which serial | Largest process, MB | Note |")
    print("|---|--:|--:|--:|---|")
    baseline = print_row("1×", measure_run(directory, "one", build_paper_studies(1)))
    up_to_date = print_row("Nothing to do", measure_run(directory, "one", build_paper_studies(1)))
    tenfold = print_row("10×", measure_run(directory, "ten", build_paper_studies(10)))
    extension = measure_run(directory, "ten", build_paper_studies(20))
    print_row(
        "From 10× to 20×",
        extension,
        f"{extension.sum_seconds() / tenfold.sum_seconds():.2f} of the 10× run",
    )
    hundredfold = measure_run(directory, "hundred", build_paper_studies(100))
    shards = list(Path(directory).glob("results/hundred/shards/ricker/*.parquet"))
    series_count = sum(pq.read_metadata(path).num_rows for path in shards) // 3
    bytes_per_series = sum(path.stat().st_size for path in shards) / series_count
    print_row(
        "100×",
        hundredfold,
        f"{describe_scaling(hundredfold, baseline)};"
        f" {series_count:,} series at {bytes_per_series:.1f} bytes each",
    )
    small = print_row(
        "Plug-in study, 1×", measure_run(directory, "plugin", build_plugin_studies(1))
    )
    large = measure_run(directory, "plugin100", build_plugin_studies(100))
    print_row("Plug-in study, 100×", large, describe_scaling(large, small))

    grid = {"model": "R", "initial_size": 100, "series_length": {"first": 11, "last": 110}}
    grid |= {"growth_rate": {"first": 0.1, "last": 2, "step": 0.1}}
    grid |= {"noise_sd": {"first": 0.01, "last": 0.5, "step": 0.01}}
    dry_run = measure_run(
        directory, "wide", {"ricker": {"kind": "ricker", "grid": grid}}, "--dry-run"
    )
    print_row(
        "Dry run of 100,000 settings",
        dry_run,
        f"{dry_run.sum_seconds() / up_to_date.sum_seconds():.1f} times nothing to do",
    )

    surveys = {"kind": "occupancy", "replicates": 2, "methods": METHODS, "grid": {"sites": 100_000}}
    measured = measure_run(directory, "large", {"large": surveys})
    steps = read_plan(Path(directory, "results/large/.state/plan.json")).studies["large"].shards
    declared_mb = min(step.mem_mb for step in steps.values())
    print_row("Surveys of 100,000 sites", measured, f"the rule declares {declared_mb} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
