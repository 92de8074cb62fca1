"""Run the random-label trials, and estimate each setting's VC dimension from them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ecostudy.engine.design.study import RowDiagnosis
from ecostudy.engine.plugins.calls import CallContext, format_messages
from ecostudy.engine.results.store import Rows, to_numpy
from ecostudy.numerics.batching import split_batches
from ecostudy.numerics.random_streams import Task, index_columns
from ecostudy.population.study.dimensions import DimensionConfig, DimensionSetting
from ecostudy.population.study.vc_dimension import (
    BATCH_NORMALS,
    MAX_FAILURE_RATE,
    build_curve_table,
)


def simulate_tasks(config: DimensionConfig, tasks: list[Task]) -> dict[str, Any]:
    """Run one trial for each replicate, and return its flattened agreement matrix as a row."""
    chunks, all_contexts = [], []
    for task in tasks:
        setting: DimensionSetting = task.setting
        target, design = setting.target, setting.trial_design
        for row_slice in split_batches(len(task.replicates), BATCH_NORMALS // design.normal_count):
            replicates = task.replicates[row_slice]
            normals = np.array(
                [
                    task.stream(replicate).standard_normal(design.normal_count)
                    for replicate in replicates
                ]
            )
            contexts = [
                CallContext(task.seed, setting, replicate, config.on_error)
                for replicate in replicates
            ]
            fitter = partial(target.fit_growth, contexts=contexts)
            chunks.append(design.run_trials(fitter, normals).reshape(len(replicates), -1))
            all_contexts += contexts
    return {**index_columns(tasks, 1), "agreement": chunks, **format_messages(all_contexts)}


def diagnose_trials(config: DimensionConfig, table: pa.Table) -> Iterator[RowDiagnosis]:
    """Report a trial as failed if its agreement is NaN at any sample size."""
    has_nan = np.isnan(to_numpy(table["agreement"], "vector")).any(axis=1)
    yield RowDiagnosis(has_nan, "failure", "the fit failed at one or more sample sizes")


def summarise_trials(config: DimensionConfig, rows: Rows) -> dict[str, pd.DataFrame]:
    """Compute the tables `summary` and `curves`.

    An estimate is NaN if the failure rate at any sample size exceeds `MAX_FAILURE_RATE`.
    """
    records, curves = [], []
    settings: list[DimensionSetting] = rows.settings
    for setting_index, setting in enumerate(settings):
        target, design = setting.target, setting.trial_design
        block = next(
            rows.iter_batches(setting_index, rows.replicate_count, {"agreement": "vector"})
        )
        agreement = block["agreement"].reshape(
            rows.replicate_count, -1, len(design.half_sample_sizes)
        )
        measurement = design.estimate_dimension(agreement)
        if measurement.failure_proportion.max() > MAX_FAILURE_RATE:
            measurement = measurement._replace(estimate=np.nan, mcse=np.nan, raw=np.nan)
        labels = {"candidate": target.name, "size_ratio": setting.size_ratio}
        records.append(
            {
                **labels,
                "parameters": target.parameter_count,
                "estimate": measurement.estimate,
                "estimate_mcse": measurement.mcse,
                "raw": measurement.raw,
                "failed": measurement.failure_count,
            }
        )
        curves.append(
            pd.DataFrame([labels]).merge(build_curve_table(design, measurement), how="cross")
        )
    return {"summary": pd.DataFrame(records), "curves": pd.concat(curves, ignore_index=True)}
