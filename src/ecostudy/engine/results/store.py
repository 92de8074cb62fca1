"""Write and read shards as Parquet files, with their schema and metadata."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
lazy import pandas as pd

from ecostudy.engine.design.study import ColumnTypes, Experiment
from ecostudy.engine.results.arrow import build_array, build_dictionary_array
from ecostudy.engine.results.shards import Shard, ShardSegment, compute_coverage
from ecostudy.errors import InputError
from ecostudy.filesystem.atomic import write_atomically
from ecostudy.numerics.batching import split_batches
from ecostudy.typing import Array

FORMAT_VERSION = 1
INDEX_COLUMNS: ColumnTypes = {"setting": "int32", "replicate": "int32"}
SHARD_NAME_PATTERN = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}")
METADATA_ERRORS = (OSError, ValueError, KeyError, TypeError)  # what damaged metadata may raise
_ROW_GROUP_BYTES = 4_000_000
_ARROW_TYPES = {float: pa.float64(), int: pa.int64(), bool: pa.bool_(), str: pa.string()}


def build_schema(columns: ColumnTypes) -> pa.Schema:
    """Return the Arrow schema of `INDEX_COLUMNS` followed by `columns`."""

    def get_arrow_type(column_type: Any) -> pa.DataType:
        if isinstance(column_type, tuple):
            return pa.dictionary(pa.int8(), pa.string())
        if column_type == "vector":
            return pa.list_(pa.float64())
        return _ARROW_TYPES.get(column_type) or pa.type_for_alias(column_type)

    return pa.schema(
        {
            name: get_arrow_type(column_type)
            for name, column_type in {**INDEX_COLUMNS, **columns}.items()
        }
    )


def to_table(columns: ColumnTypes, values: Mapping[str, Any]) -> pa.Table:
    """Build a table with the schema of `columns` from `values`, which also has the index columns.

    A categorical column is given as integer codes, with −1 for null. A vector column is given as a
    list of arrays of shape (rows, width).
    """
    table_schema, arrays = build_schema(columns), []
    for field in table_schema:
        column_type, data = columns.get(field.name), values[field.name]
        if isinstance(column_type, tuple):
            codes = np.asarray(data, dtype=np.int8)
            arrays.append(build_dictionary_array(codes, column_type))
        elif column_type == "vector":
            widths = np.concatenate([[0], *(np.full(len(part), part.shape[1]) for part in data)])
            flat = np.concatenate([part.ravel() for part in data])
            arrays.append(
                pa.ListArray.from_arrays(
                    build_array(widths.cumsum(), pa.int32()),
                    build_array(flat, field.type.value_type),
                )
            )
        else:
            arrays.append(build_array(data, field.type))
    return pa.Table.from_arrays(arrays, schema=table_schema)


def write_shard(
    path: Path, columns: ColumnTypes, tables: Iterable[pa.Table], metadata: dict[str, Any]
) -> None:
    """Write `tables` atomically to the Parquet file `path`, with `metadata` in its footer."""
    table_schema = build_schema(columns)
    with (
        write_atomically(path) as temporary,
        pq.ParquetWriter(
            temporary,
            table_schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=[
                name for name, column_type in columns.items() if isinstance(column_type, tuple)
            ],
            column_encoding=dict.fromkeys(INDEX_COLUMNS, "DELTA_BINARY_PACKED"),
            write_statistics=list(INDEX_COLUMNS),
            write_page_checksum=True,
        ) as writer,
    ):
        buffer: list[pa.Table] = []
        buffer_bytes = 0
        for table in tables:
            buffer.append(table)
            buffer_bytes += table.nbytes
            if buffer_bytes >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(buffer))
                buffer, buffer_bytes = [], 0
        if buffer:
            writer.write_table(pa.concat_tables(buffer))
        metadata_json = json.dumps({"format": FORMAT_VERSION, **metadata})
        writer.add_key_value_metadata({"ecostudy": metadata_json})


def get_shard_path(directory: Path, name: str) -> Path:
    return directory / f"{name}.parquet"


def read_metadata(path: Path) -> dict[str, Any]:
    """Return the JSON metadata that `write_shard` stored in the file at `path`."""
    return json.loads(pq.read_metadata(path).metadata[b"ecostudy"])


def list_stored_shards(directory: Path, simulation_digest: str) -> list[Shard]:
    """List the readable shards in `directory` that have `simulation_digest`.

    A corrupt file is renamed to `.damaged`, so that the run rebuilds it.
    """
    shards = []
    for path in sorted(directory.glob(f"{simulation_digest}-*.parquet")):
        if not SHARD_NAME_PATTERN.fullmatch(path.stem):
            continue
        try:
            shard = read_shard_identity(path)
        except FileNotFoundError:
            continue
        except METADATA_ERRORS as error:
            _quarantine_shard(path, error)
        else:
            if shard is None:
                raise InputError(f"{path} has a shard's name but other contents; move it")
            shards.append(shard)
    return shards


def read_shard_identity(path: Path) -> Shard | None:
    """Return the `Shard` in a file's metadata, or None if absent or not matching the file name."""
    metadata = pq.read_metadata(path).metadata or {}
    if b"ecostudy" not in metadata:
        return None
    shard = Shard.from_json(json.loads(metadata[b"ecostudy"])["shard"])
    return shard if shard.name == path.stem else None


def _quarantine_shard(path: Path, error: Exception) -> None:
    """Rename a corrupt shard to `.damaged`. Re-raise `error` if it came from the file system."""
    if isinstance(error, OSError) and error.errno:  # an I/O error, not a corrupt file
        raise error
    path.replace(path.with_suffix(".damaged"))


@dataclass(frozen=True)
class _RowGroup:
    """A decoded Parquet row group, with keys for binary search."""

    table: pa.Table  # without the `setting` column
    sort_keys: Array  # (setting << 32) + replicate, in ascending order


class Rows:
    """The stored rows of a study or of one block, read one setting at a time.

    A `setting` argument is an index into `settings`, whose keys are `keys`. `span` is the range of
    replicate indices.
    """

    def __init__(
        self,
        directory: Path,
        shard_names: Iterable[str],
        settings: list[Any],
        keys: list[str],
        span: range,
        seed: int,
    ) -> None:
        self.directory, self.settings, self.span, self.seed = directory, settings, span, seed
        self.replicate_count = len(span)
        self._bounds: dict[str, list[tuple[int, int, int, int]]] = {}
        coverage = compute_coverage(keys, span, [self._read_footer(name) for name in shard_names])
        if coverage.missing_ranges:
            raise InputError(f"{directory} lacks some replicates; run the workflow again")
        self._segments: list[list[ShardSegment]] = list(coverage.segments.values())
        self._get_row_group = lru_cache(maxsize=6)(self._read_row_group)

    def _read_footer(self, name: str) -> Shard:
        """Return the shard's identity, and record the index bounds of its row groups."""
        path = get_shard_path(self.directory, name)
        try:
            footer = pq.read_metadata(path)
        except OSError, ValueError:
            raise InputError(f"{path} is missing or damaged; run the workflow again") from None
        groups = (footer.row_group(index) for index in range(footer.num_row_groups))
        statistics = ([group.column(0).statistics, group.column(1).statistics] for group in groups)
        self._bounds[name] = [
            (setting.min, setting.max, replicate.min, replicate.max)
            for setting, replicate in statistics
        ]
        return Shard.from_json(json.loads(footer.metadata[b"ecostudy"])["shard"])

    def _read_row_group(self, name: str, index: int) -> _RowGroup:
        """Read row group `index` of the shard `name`, and verify its checksums."""
        path = get_shard_path(self.directory, name)
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                table = file.read_row_group(index, use_threads=False)
        except (OSError, ValueError) as error:
            _quarantine_shard(path, error)
            raise InputError(f"{path} was damaged; run the workflow again to rebuild it") from None
        setting, replicate = (table[column_name].to_numpy() for column_name in INDEX_COLUMNS)
        return _RowGroup(table.remove_column(0), (setting.astype(np.int64) << 32) + replicate)

    def get_read_order(self) -> list[int]:
        """Return the setting indices in storage order, so that each file is read once."""
        locations = [(segments[0].shard.name, segments[0].position) for segments in self._segments]
        return sorted(range(len(locations)), key=locations.__getitem__)

    def table(self, setting: int, replicates: range | None = None) -> pa.Table:
        """Read one setting's rows in replicate order, without the `setting` column.

        By default, all replicates in `span` are read.
        """
        requested = replicates or self.span
        parts = []
        for shard, position, start, stop in self._segments[setting]:
            start, stop = max(start, requested.start), min(stop, requested.stop)
            if start >= stop:
                continue
            for index, (min_position, max_position, min_replicate, max_replicate) in enumerate(
                self._bounds[shard.name]
            ):
                if (
                    min_position <= position <= max_position
                    and min_replicate < stop
                    and max_replicate >= start
                ):
                    group, offset = self._get_row_group(shard.name, index), position << 32
                    begin, end = group.sort_keys.searchsorted(
                        (offset + start, offset + stop)
                    ).tolist()
                    parts.append(group.table.slice(begin, end - begin))
        return parts[0] if len(parts) == 1 else pa.concat_tables(parts)

    def iter_batches(
        self, setting: int, batch_size: int, columns: ColumnTypes
    ) -> Iterator[dict[str, Array]]:
        """Yield one setting's `columns` as arrays, `batch_size` replicates at a time.

        The batches do not depend on how the rows were sharded.
        """
        for batch in split_batches(self.replicate_count, batch_size):
            table = self.table(setting, self.span[batch])
            yield {
                name: to_numpy(table[name], column_type) for name, column_type in columns.items()
            }

    def frame(self, setting: int) -> pd.DataFrame:
        """Read one setting's rows as a pandas DataFrame."""
        return self.table(setting).to_pandas()


def open_rows(experiment: Experiment, directory: Path, shard_names: Iterable[str]) -> Rows:
    """Open all rows of `experiment`. A study that simulates nothing has none."""
    settings, replicate_count = experiment.settings, getattr(experiment.config, "replicates", 0)
    keys = [setting.key for setting in settings]
    return Rows(directory, shard_names, settings, keys, range(replicate_count), experiment.seed)


def to_numpy(column: pa.ChunkedArray, column_type: Any) -> Array:
    """Convert a stored column to a NumPy array.

    A categorical column gives indices into `column_type`, with −1 for null. A vector column gives
    shape (rows, width).
    """
    if isinstance(column_type, tuple):
        parts = []
        for chunk in column.chunks:
            codes = np.array(
                [*map(column_type.index, chunk.dictionary.to_pylist()), -1], dtype=np.int8
            )
            indices = chunk.indices.fill_null(-1) if chunk.null_count else chunk.indices
            has_same_codes = (codes[:-1] == np.arange(len(codes) - 1)).all()
            parts.append(indices.to_numpy() if has_same_codes else codes[indices.to_numpy()])
        return np.concatenate(parts)
    if column_type == "vector":
        return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)
    return column.to_numpy()
