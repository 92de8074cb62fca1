"""Source code of plug-ins that several integration tests run."""

from tests.support.projects import build_ricker_study

# Blocks a job in the middle of a shard while the file `block` exists.
BLOCKING_PLUGIN = """
import time
from pathlib import Path

def blocking_score(empirical_risk, parameters, observations):
    while observations == 20 and Path("block").exists():
        Path("reached").touch()
        time.sleep(0.05)
    return empirical_risk * parameters
"""


# The built-in studies and a plug-in, with blocks small enough for a test.
SPLIT_PLUGIN = """
import dataclasses
import pandas as pd
from ecostudy import Setting, Study
from ecostudy.occupancy.study import STUDY as OCCUPANCY
from ecostudy.population.study import STUDY as RICKER

class Die(Setting):
    sides: int = 3

def roll_die(config, setting, rng):
    face = int(rng.integers(setting.sides))
    rows = [{"method": "inverse", "x": 1 / face, "y": None}]
    if rng.random() < 0.1:
        rows.append({"method": "rare", "x": rng.normal(), "y": 1.0 if face > 1 else float("nan")})
    return rows

def count_rows(config, rows):
    return {s.sides: len(rows.frame(i)) for i, s in enumerate(rows.settings)}

def combine_counts(config, settings, states):
    return {"summary": pd.DataFrame({"rows": pd.DataFrame(list(states)).sum().astype(int)})}

def summarise_rows(config, rows):
    return combine_counts(config, rows.settings, [count_rows(config, rows)])

plugin = Study(Die, {"method": str, "x": float, "y": float}, roll_die)
custom_stages = dataclasses.replace(
    plugin, partial=count_rows, combine=combine_counts, block_size=lambda c: 20
)
custom_summary = dataclasses.replace(plugin, summarise=summarise_rows, block_size=lambda c: 20)
partial_only = dataclasses.replace(plugin, partial=count_rows)
series, surveys = RICKER, OCCUPANCY
split_plugin, split_series, split_surveys = (
    dataclasses.replace(study, block_size=lambda config: 60) for study in (plugin, series, surveys)
)
"""

SPLIT_STUDIES = {
    "series": build_ricker_study(kind="split.py:split_series", replicates=300),
    "plugin": {"kind": "split.py:split_plugin", "replicates": 200, "grid": {"sides": [3, 6]}},
}

SPLIT_STUDIES["plugin"]["figures"] = "none"


def read_parquet_summaries(project):
    """Return the bytes of each Parquet summary, which has full precision, by relative path."""
    paths = project.results_directory.glob("*/parquet/*.parquet")
    return {path.relative_to(project.results_directory): path.read_bytes() for path in paths}
