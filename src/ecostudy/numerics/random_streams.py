"""Random streams keyed by seed, setting and replicate, and independent of execution order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ecostudy.typing import Array


def create_rng(*key: int) -> Generator:
    """Create an SFC64 generator seeded by `key`, whose integers are from 0 to 2⁶⁴ − 1.

    Distinct keys of the same length give independent streams.
    """
    entropy = np.array(key, dtype="<u8").view("<u4")
    return Generator(np.random.SFC64(np.random.SeedSequence(entropy)))


class Task(NamedTuple):
    """A range of consecutive replicates of one setting, with the study's seed."""

    setting: Any
    replicates: range
    seed: int

    def stream(self, index: int, purpose: int = 0) -> Generator:
        """Create this setting's generator for `index`, a replicate or a block of replicates.

        Each value of `purpose` gives an independent stream for the same `index`.
        """
        return create_rng(self.seed, int(self.setting.key, 16), purpose, index)

    def fill_normals(self, out: Array, block_size: int) -> None:
        """Fill `out`, of shape (replicates, draws), with standard normal draws.

        Creating a generator costs as much as thousands of draws, so `block_size` consecutive
        replicates share a stream. Draws for the block's replicates before this task are discarded,
        so that the values do not depend on how replicates are split into tasks.
        """
        start, stop = self.replicates.start, self.replicates.stop
        for block_index in range(start // block_size, (stop - 1) // block_size + 1):
            first_replicate = max(start, block_index * block_size)
            rng = self.stream(block_index)
            if first_replicate > block_index * block_size:
                rng.standard_normal((first_replicate - block_index * block_size, out.shape[1]))
            rng.standard_normal(
                out=out[first_replicate - start : (block_index + 1) * block_size - start]
            )


def index_columns(tasks: list[Task], rows_each: Array | int) -> dict[str, Array]:
    """Build the `setting` and `replicate` columns that a study's `batch` function returns.

    Parameters
    ----------
    tasks : list of Task
        The tasks passed to `batch`. Each has a `setting` and a range of `replicates`.
    rows_each : int or ndarray of shape (replicate_count,)
        The number of rows per replicate: one integer for all replicates, or one for each
        replicate of each task, in order.

    Returns
    -------
    dict of str to ndarray
        Two int32 arrays of shape (row_count,). `setting` is the index in `tasks` of the row's task,
        and `replicate` is the row's replicate number.

    Examples
    --------
    >>> from ecostudy import index_columns
    >>> from ecostudy.numerics.random_streams import Task
    >>> tasks = [Task(None, range(0, 2), seed=1), Task(None, range(5, 6), seed=1)]
    >>> columns = index_columns(tasks, 2)
    >>> columns["setting"].tolist()
    [0, 0, 0, 0, 1, 1]
    >>> columns["replicate"].tolist()
    [0, 0, 1, 1, 5, 5]
    """
    replicate_counts = [len(task.replicates) for task in tasks]
    setting = np.repeat(np.arange(len(tasks), dtype=np.int32), replicate_counts)
    offsets = np.array([task.replicates.start for task in tasks]) - (
        np.cumsum(replicate_counts) - replicate_counts
    )
    replicate = (np.arange(len(setting)) + offsets[setting]).astype(np.int32)
    return {"setting": setting.repeat(rows_each), "replicate": replicate.repeat(rows_each)}
