"""Split work into batches that are large enough to vectorise and small enough to fit in memory."""

from collections.abc import Iterator, Sequence

lazy from tqdm.auto import tqdm


def split_batches(item_count: int, batch_size: int) -> list[slice]:
    """Split `range(item_count)` into consecutive slices of at most `max(1, batch_size)` items."""
    step = max(1, batch_size)
    return [slice(start, min(start + step, item_count)) for start in range(0, item_count, step)]


def track_batches(batches: Sequence[slice], description: str | None) -> Iterator[slice]:
    """Yield `batches`, with a progress bar on stderr unless `description` is None."""
    if description is None:
        yield from batches
        return
    total = sum(batch.stop - batch.start for batch in batches)
    with tqdm(total=total, desc=description, unit=" data sets") as bar:
        for batch in batches:
            yield batch
            bar.update(batch.stop - batch.start)
