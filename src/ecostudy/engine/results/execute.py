"""Compute a shard's rows in chunks of bounded size, serially or in parallel."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits
lazy from joblib import Parallel, delayed

from ecostudy.engine.design.grid import Setting
from ecostudy.engine.design.study import Experiment
from ecostudy.engine.plugins.loading import is_built_in, load_code
from ecostudy.engine.results.arrow import build_array
from ecostudy.engine.results.plugin_study import compute_by_batch, compute_by_replicate
from ecostudy.engine.results.repeatability import check_repeatable
from ecostudy.engine.results.store import to_table
from ecostudy.numerics.batching import split_batches
from ecostudy.numerics.random_streams import Task

_CHUNK_SECONDS = 0.4
_CHUNK_ROWS = 100_000

Chunk = list[tuple[int, range]]  # (setting index, replicate indices) pairs


def split_chunks(experiment: Experiment, replicates: range) -> Iterator[Chunk]:
    """Split `replicates` of every setting into chunks of about `_CHUNK_SECONDS` of work.

    A chunk is large enough to vectorise, and about `_CHUNK_ROWS` rows at most, to fit in memory.
    """
    study, config = experiment.study, experiment.config
    min_seconds = _CHUNK_SECONDS * study.fits(config) / _CHUNK_ROWS
    chunk: Chunk = []
    chunk_seconds = 0.0
    for setting_index, setting in enumerate(experiment.settings):
        seconds = max(study.seconds(config, setting), min_seconds)
        for batch in split_batches(len(replicates), math.ceil(_CHUNK_SECONDS / seconds)):
            chunk.append((setting_index, replicates[batch]))
            chunk_seconds += seconds * len(chunk[-1][1])
            if chunk_seconds >= _CHUNK_SECONDS:
                yield chunk
                chunk, chunk_seconds = [], 0.0
    if chunk:
        yield chunk


def compute_chunk(experiment: Experiment, chunk: Chunk, settings: list[Setting]) -> pa.Table:
    """Compute the rows of `chunk`. `settings[i]` is the setting of its entry `i`.

    If the study uses plug-ins, some replicates are recomputed to check that they are repeatable.
    """
    tasks = [
        Task(setting, replicates, experiment.seed)
        for setting, (_, replicates) in zip(settings, chunk, strict=True)
    ]
    start_time = time.perf_counter()
    table = compute_tasks(experiment, tasks)
    if experiment.config.list_all_plugins():
        elapsed_seconds = time.perf_counter() - start_time
        recompute = partial(compute_tasks, experiment)
        check_repeatable(experiment.config, tasks, table, elapsed_seconds, recompute)
    setting_indices = np.array([setting_index for setting_index, _ in chunk], dtype=np.int32)
    task_indices = np.from_dlpack(table["setting"].chunk(0))  # `to_numpy` would import pandas
    return table.set_column(0, "setting", build_array(setting_indices[task_indices], pa.int32()))


def compute_tasks(experiment: Experiment, tasks: list[Task]) -> pa.Table:
    """Compute the rows of `tasks` as one Arrow chunk, whose `setting` column indexes `tasks`."""
    study, config = experiment.study, experiment.config
    with threadpool_limits(1):
        if study.replicate:
            return compute_by_replicate(study, config, tasks)
        if study.batch and is_built_in(study.batch):
            return to_table(study.get_column_types(config), load_code(study.batch)(config, tasks))
        return compute_by_batch(study, config, tasks)


def compute_chunks(
    experiment: Experiment,
    chunk_list: Iterable[Chunk],
    core_count: int,
    build_experiment: Callable[..., Experiment],
) -> Iterator[pa.Table]:
    """Yield the table of each chunk in `chunk_list`, in order, using `core_count` processes.

    A plug-in's classes cannot be pickled, so each worker receives the config and settings as plain
    data, and calls `build_experiment` on them.
    """
    chunks_with_settings = (
        (chunk, [experiment.settings[setting_index] for setting_index, _ in chunk])
        for chunk in chunk_list
    )
    if core_count == 1:
        return (
            compute_chunk(experiment, chunk, settings) for chunk, settings in chunks_with_settings
        )
    experiment_arguments = (experiment.label, experiment.config.dump_resolved(), experiment.seed)
    calls = (
        delayed(_compute_in_worker)(
            Path.cwd(),
            build_experiment,
            *experiment_arguments,
            [setting.model_dump() for setting in settings],
            chunk,
        )
        for chunk, settings in chunks_with_settings
    )
    return Parallel(n_jobs=core_count, return_as="generator")(calls)


def _compute_in_worker(
    working_directory: Path,
    build_experiment: Callable[..., Experiment],
    label: str,
    config: dict[str, Any],
    seed: int,
    settings: list[dict[str, Any]],
    chunk: Chunk,
) -> pa.Table:
    os.chdir(working_directory)
    experiment = build_experiment(label, config, seed, settings)
    return compute_chunk(experiment, chunk, experiment.settings)
