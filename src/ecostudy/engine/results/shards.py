"""Divide a study's replicates into shards, reusing the stored shards that cover some of them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from ecostudy.engine.design.study import Experiment, compute_json_digest
from ecostudy.errors import InputError

MAX_SHARDS = 100_000


@dataclass(frozen=True)
class Shard:
    """The identity of a shard: replicates `start` to `stop` − 1 of the settings with `keys`."""

    simulation_digest: str  # of the seed, the config and the code
    keys: Sequence[str]
    start: int
    stop: int

    @cached_property
    def name(self) -> str:
        """The content-addressed file name, without its suffix."""
        content_digest = compute_json_digest(list(self.keys), self.start, self.stop)
        return f"{self.simulation_digest}-{content_digest}"

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Shard:
        """The inverse of `to_json`."""
        return cls(data["design"], data["keys"], data["start"], data["stop"])

    def to_json(self) -> dict[str, Any]:
        """Return the representation that shard metadata and job specs store."""
        return {
            "design": self.simulation_digest,
            "keys": self.keys,
            "start": self.start,
            "stop": self.stop,
        }


class ShardSegment(NamedTuple):
    """The replicates `start` to `stop` − 1 of one setting that are read from `shard`."""

    shard: Shard
    position: int  # of the setting in the shard
    start: int
    stop: int


class ShardCoverage(NamedTuple):
    """The stored and the missing replicates of each setting."""

    segments: dict[str, list[ShardSegment]]  # by setting key, in replicate order
    missing_ranges: dict[tuple[int, int], list[str]]  # (start, stop) → setting keys

    def list_shards(self) -> list[Shard]:
        """Return the distinct shards that the segments refer to."""
        segments = chain.from_iterable(self.segments.values())
        return list({segment.shard.name: segment.shard for segment in segments}.values())


def compute_coverage(
    keys: Iterable[str], replicates: range, stored_shards: Iterable[Shard]
) -> ShardCoverage:
    """Assign each replicate of each setting to one stored shard, and list the missing ranges."""
    segments: dict[str, list[ShardSegment]] = {key: [] for key in keys}
    for shard in sorted(
        stored_shards, key=lambda shard: (shard.start, -shard.stop, -len(shard.keys), shard.name)
    ):
        stop = min(shard.stop, replicates.stop)
        for position, key in enumerate(shard.keys):
            if (setting_segments := segments.get(key)) is not None:
                start = max(
                    shard.start, setting_segments[-1].stop if setting_segments else replicates.start
                )
                if start < stop:
                    setting_segments.append(ShardSegment(shard, position, start, stop))
    missing_ranges = defaultdict(list)
    for key, setting_segments in segments.items():
        covered_stop = replicates.start
        bounds = [(segment.start, segment.stop) for segment in setting_segments]
        for start, stop in [*bounds, (replicates.stop, replicates.stop)]:
            if covered_stop < start:
                missing_ranges[covered_stop, start].append(key)
            covered_stop = stop
    return ShardCoverage(segments, dict(missing_ranges))


def estimate_replicate_seconds(experiment: Experiment) -> dict[str, float]:
    """Map each setting's key to the estimated, strictly positive duration of one replicate."""
    study, config = experiment.study, experiment.config
    return {
        setting.key: max(study.seconds(config, setting), 1e-7) for setting in experiment.settings
    }


def choose_shard_seconds(total_seconds: float, requested_seconds: float | None) -> float:
    """Return the target duration of a shard: `requested_seconds`, if it is given.

    By default, both the duration and the number of shards grow as the square root of
    `total_seconds`. Raises `InputError` if there would be more than `MAX_SHARDS`.
    """
    target_seconds = requested_seconds or min(max(4.0, math.sqrt(total_seconds) / 2), 900.0)
    if total_seconds / target_seconds > MAX_SHARDS:
        raise InputError(
            f"{total_seconds / 3600:,.0f} core-hours in shards of {target_seconds:g} s would need"
            f" more than {MAX_SHARDS:,} jobs; raise shard_seconds, or lower replicates"
        )
    return target_seconds


def pack_shards(
    simulation_digest: str,
    missing_ranges: dict[tuple[int, int], list[str]],
    seconds: dict[str, float],
    target_seconds: float,
) -> Iterator[Shard]:
    """Yield new shards of about `target_seconds` that cover `missing_ranges`.

    `seconds` is the duration of one replicate by setting key. Settings that take at most
    `target_seconds` are grouped, and the others are split by replicate.
    """
    for (start, stop), keys in missing_ranges.items():
        replicate_count = stop - start
        small_keys = [key for key in keys if seconds[key] * replicate_count <= target_seconds]
        total_seconds = sum(seconds[key] for key in small_keys) * replicate_count
        seconds_per_shard = total_seconds / max(1, round(total_seconds / target_seconds))
        groups, elapsed_seconds = defaultdict(list), 0.0
        for key in small_keys:  # assigned by the midpoint of its cumulative duration
            midpoint = elapsed_seconds + seconds[key] * replicate_count / 2
            groups[int(midpoint / seconds_per_shard)].append(key)
            elapsed_seconds += seconds[key] * replicate_count
        yield from (Shard(simulation_digest, group, start, stop) for group in groups.values())
        for key in keys:
            if seconds[key] * replicate_count > target_seconds:
                part_count = min(
                    replicate_count, math.ceil(seconds[key] * replicate_count / target_seconds)
                )
                for part_index in range(part_count):
                    bounds = (
                        start + replicate_count * edge // part_count
                        for edge in (part_index, part_index + 1)
                    )
                    yield Shard(simulation_digest, [key], *bounds)
