"""Summarise a study block by block, in one job or in many.

A block is a range of complete settings, or a range of one setting's replicates. The blocks depend
only on the study and its config, and their states are combined in order, so the results are
identical for any number of cores, shards or jobs.
"""

import math
import pickle
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

lazy import pandas as pd

from ecostudy.engine.design.study import FAILURES, Experiment
from ecostudy.engine.plugins.global_generators import preserve_globals
from ecostudy.engine.plugins.loading import load_code
from ecostudy.engine.results.failures import FailureCounts, count_failures, tabulate_failures
from ecostudy.engine.results.shards import Shard, compute_coverage
from ecostudy.engine.results.store import Rows, open_rows
from ecostudy.errors import InputError
from ecostudy.filesystem.atomic import write_atomically
from ecostudy.numerics.batching import split_batches

_MAX_SETTINGS = 2_000  # in a block, since each setting has a fixed cost
_SHARDS_PER_JOB = 4  # reading rows is far quicker than computing them


class SummaryBlock(NamedTuple):
    """Replicates `start` to `stop` − 1 of the settings `first_setting` to `last_setting`."""

    first_setting: int
    last_setting: int
    start: int
    stop: int


class PartialJob(NamedTuple):
    """The consecutive blocks that one partial summary job reduces."""

    blocks: list[SummaryBlock]
    shards: list[str]  # the names of the shards that contain its rows

    @property
    def setting_slice(self) -> slice:
        """The part of the grid that the blocks cover."""
        return slice(self.blocks[0].first_setting, self.blocks[-1].last_setting + 1)


class BlockState(NamedTuple):
    """The partial summary and the failure counts of one block."""

    summary: Any  # what the study's `partial` returned
    failures: FailureCounts


def split_summary_blocks(experiment: Experiment) -> list[SummaryBlock]:
    """Split the rows of `experiment` into blocks, in grid order and then replicate order."""
    setting_count, replicate_count = len(experiment.settings), experiment.config.replicates
    block_size = max(1, experiment.study.block_size(experiment.config))
    settings_per_block = min(max(1, block_size // replicate_count), _MAX_SETTINGS)
    # One job merges all blocks of a setting, so their number grows only as √replicate_count.
    replicates_per_block = math.ceil(
        replicate_count / math.ceil(math.sqrt(replicate_count / block_size))
    )
    return [
        SummaryBlock(settings.start, settings.stop - 1, replicates.start, replicates.stop)
        for settings in split_batches(setting_count, settings_per_block)
        for replicates in split_batches(replicate_count, replicates_per_block)
    ]


def plan_partial_jobs(experiment: Experiment, shards: Sequence[Shard]) -> list[PartialJob]:
    """Divide the blocks among jobs. Returns none for a study with one block or a `summarise`."""
    if (
        experiment.study.summarise
        or not shards
        or len(all_blocks := split_summary_blocks(experiment)) == 1
    ):
        return []
    keys = [setting.key for setting in experiment.settings]
    segments = compute_coverage(keys, range(experiment.config.replicates), shards).segments

    def iter_shard_names(block: SummaryBlock) -> Iterator[str]:
        for key in keys[block.first_setting : block.last_setting + 1]:
            begin = bisect_right(segments[key], block.start, key=lambda segment: segment.stop)
            end = bisect_left(segments[key], block.stop, key=lambda segment: segment.start)
            yield from (segment.shard.name for segment in segments[key][begin:end])

    job_count = min(len(all_blocks), max(2, len(shards) // _SHARDS_PER_JOB))
    edges = [len(all_blocks) * index // job_count for index in range(job_count + 1)]
    block_groups = [all_blocks[begin:end] for begin, end in pairwise(edges)]
    return [
        PartialJob(group, sorted({*chain(*map(iter_shard_names, group))})) for group in block_groups
    ]


def compute_block_states(
    experiment: Experiment, shard_directory: Path, job: PartialJob
) -> Iterator[BlockState]:
    """Yield the state of each block of `job`.

    `experiment.settings` must start at the first setting of the job's first block.
    """
    partial, offset = load_code(experiment.study.partial), job.blocks[0].first_setting
    for block in job.blocks:
        settings = experiment.settings[
            block.first_setting - offset : block.last_setting + 1 - offset
        ]
        keys, span = [setting.key for setting in settings], range(block.start, block.stop)
        rows = Rows(shard_directory, job.shards, settings, keys, span, experiment.seed)
        with preserve_globals(experiment.seed, "partial", keys[0], block.start):
            state = partial(experiment.config, rows)
        yield BlockState(state, count_failures(experiment, rows))


def write_states(path: Path, block_states: Iterable[Any]) -> None:
    """Write one pickle for each state to a ZIP file, whose checksums detect corruption."""
    with write_atomically(path) as temporary, ZipFile(temporary, "w") as archive:
        for index, state in enumerate(block_states):
            archive.writestr(str(index), pickle.dumps(state))


def read_states(paths: Iterable[Path]) -> Iterator[Any]:
    """Yield the states in `paths`. A corrupt file is deleted, so that the next run rebuilds it."""
    for path in paths:
        try:
            with ZipFile(path) as archive:
                yield from (pickle.loads(archive.read(name)) for name in archive.namelist())
        except BadZipFile:
            path.unlink()
            raise InputError(f"{path} was damaged; run the workflow again to rebuild it") from None


def combine_block_states(
    experiment: Experiment, block_states: Iterable[BlockState]
) -> dict[str, pd.DataFrame]:
    """Call the study's `combine` on `block_states`, and add the table of failures."""
    failures = FailureCounts()

    def extract_states() -> Iterator[Any]:
        for block_state in block_states:
            failures.merge(block_state.failures)
            yield block_state.summary

    remaining = extract_states()
    with preserve_globals(experiment.seed, "combine"):
        frames = load_code(experiment.study.combine)(
            experiment.config, experiment.settings, remaining
        )
    deque(remaining, maxlen=0)  # a plug-in may not have read every state
    return _add_defaults(frames, {FAILURES: tabulate_failures(experiment, failures)})


def summarise_study(
    experiment: Experiment, shard_directory: Path, shard_names: list[str]
) -> dict[str, pd.DataFrame]:
    """Compute all summaries of `experiment` from its shards, in this process."""
    study, frames, defaults = experiment.study, {}, {}
    if study.summarise:
        rows = open_rows(experiment, shard_directory, shard_names)
        with preserve_globals(experiment.seed, "summarise"):
            frames = load_code(study.summarise)(experiment.config, rows)
        if study.setting and not study.has_block_summary:
            defaults = {FAILURES: tabulate_failures(experiment, count_failures(experiment, rows))}
    if study.has_block_summary:
        job = PartialJob(split_summary_blocks(experiment), shard_names)
        defaults = combine_block_states(
            experiment, compute_block_states(experiment, shard_directory, job)
        )
    return _add_defaults(frames, defaults)


def _add_defaults(
    frames: dict[str, pd.DataFrame], defaults: dict[str, pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    """Add `defaults` to `frames`, with the prefix `default_` on a name that is in both."""
    return frames | {
        f"default_{name}" if name in frames else name: defaults[name] for name in defaults
    }
