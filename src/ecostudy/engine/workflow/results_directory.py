"""Manage a run's results directory: its owner, its lock and its unreferenced files."""

import errno
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

lazy import filelock

from ecostudy.engine.design.study import compute_json_digest
from ecostudy.engine.results.store import (
    METADATA_ERRORS,
    SHARD_NAME_PATTERN,
    read_metadata,
    read_shard_identity,
)
from ecostudy.engine.workflow.publishing import RunOutputs
from ecostudy.engine.workflow.run_manifest import RunManifest
from ecostudy.engine.workflow.run_paths import RunPaths
from ecostudy.engine.workflow.saved_plan import SavedPlan
from ecostudy.errors import InputError
from ecostudy.filesystem.atomic import TEMPORARY_NAME_PATTERN, read_json, write_json

_LOCK_TIMEOUT_SECONDS = 1  # long enough to take over the lock file of a run that was killed
# NFS without its lock daemon gives ENOLCK. filelock itself falls back only on ENOSYS.
_FLOCK_UNSUPPORTED = {errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP}


def acquire_run_lock(run_paths: RunPaths) -> filelock.AcquireReturnProxy:
    """Acquire the run's lock. Without `flock`, the lock is a file that names the holder."""
    run_paths.state.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):  # filelock warns when it falls back
        lock_class = _select_lock_class(run_paths.state)
        try:
            return lock_class(run_paths.lock.absolute()).acquire(timeout=_LOCK_TIMEOUT_SECONDS)
        except filelock.Timeout:
            raise InputError(
                f"another run is writing to {run_paths.results}; wait for it, or give this one"
                " another name. If none is, on any computer, run once with --unlock"
            ) from None


def _select_lock_class(directory: Path) -> type[filelock.BaseFileLock]:
    """Choose the lock class by calling `flock` on a temporary file in `directory`.

    A failed call on the real lock file would leave it empty, which `SoftFileLock` reads as held.
    """
    with tempfile.TemporaryDirectory(dir=directory) as probe_directory:
        try:
            with filelock.FileLock(Path(probe_directory, "probe.lock")):
                return filelock.FileLock
        except OSError as error:
            if error.errno not in _FLOCK_UNSUPPORTED:
                raise
    return filelock.SoftFileLock


def check_writable(directories: Iterable[Path]) -> None:
    """Check that each of `directories`, or its nearest existing parent, is a writable directory."""
    for directory in directories:
        nearest = next(path for path in (directory, *directory.parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, where the run needs a directory; move it")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(
                f"the directory {nearest.absolute()} is read-only; make it writable, or work in"
                " another with --directory"
            )


def check_directories(plan: SavedPlan) -> None:
    """Check that every directory that `plan` writes to is writable."""
    run_paths = plan.run_paths
    directories = [run_paths.results, run_paths.state, run_paths.logs]
    for label, study in plan.included_studies.items():
        study_directory = run_paths.get_study_directory(label)
        directories += [
            study_directory,
            run_paths.get_table_directory(label),
            study_directory / "parquet",
            run_paths.figures / label,
        ]
        if not all(Path(shard.path).exists() for shard in study.shards.values()):
            directories.append(run_paths.get_shard_directory(label))
    check_writable(directories)


def check_run(plan: SavedPlan, config_file: Path, overrides: Mapping[str, object]) -> RunOutputs:
    """Reject a run that would replace another config's results, a user's file or an input."""
    _check_hashes_recorded(plan.run_paths)
    check_owner(plan, config_file, overrides)
    outputs = RunOutputs(plan, [config_file])
    outputs.check_run()
    return outputs


def _check_hashes_recorded(run_paths: RunPaths) -> None:
    """Reject a directory whose outputs are listed by name only, as release 0.1.0 listed them."""
    if not run_paths.owner.is_file() and RunManifest(run_paths).lacks_hashes():
        raise InputError(
            f"{run_paths.results} has no outputs.sha256 (release 0.1.0 wrote none), so its files"
            " cannot be checked for edits. Give this run another `name`, or move"
            f" {run_paths.results} and {run_paths.figures} elsewhere; load_results still opens them"
        )


def check_owner(plan: SavedPlan, config_file: Path, overrides: Mapping[str, object]) -> None:
    """Reject a directory that another config created, unless `overrides` sets `name`."""
    run_paths = plan.run_paths
    if "name" in overrides or not run_paths.owner.is_file():
        return
    owner = read_json(run_paths.owner)
    is_same_file = Path(owner["file"]).resolve() == config_file.resolve()
    if not is_same_file and owner["config"] != compute_json_digest(plan.config):
        raise InputError(
            f"{run_paths.results} contains the run of {owner['file']}; give {config_file} a `name`"
            f" of its own, or add --config name='{run_paths.name}' to replace that run"
        )


def record_owner(plan: SavedPlan, config_file: Path) -> None:
    """Record the path and digest of the config that owns the results directory."""
    write_json(
        plan.run_paths.owner, {"file": str(config_file), "config": compute_json_digest(plan.config)}
    )


def read_finished_shards(run_paths: RunPaths) -> dict[str, list[str]]:
    """Return the shard names of the last finished run, by study label."""
    if run_paths.finished_shards.is_file():
        return read_json(run_paths.finished_shards)
    shard_names = {}
    for path in run_paths.results.glob("*/provenance.json"):
        try:
            shard_names[path.parent.name] = list(read_json(path)["shards"])
        except ValueError, KeyError, TypeError:  # not written by ecostudy
            continue
    return shard_names


def find_unreferenced_files(plan: SavedPlan) -> Iterator[Path]:
    """Yield the shards that neither `plan` nor the last finished run uses, and temporary files."""
    run_paths = plan.run_paths
    referenced = {(label, name) for label, study in plan.studies.items() for name in study.shards}
    referenced |= {
        (label, name) for label, names in read_finished_shards(run_paths).items() for name in names
    }
    for path in sorted(
        [*run_paths.results.rglob(".*.partial"), *run_paths.figures.rglob(".*.partial")]
    ):
        if TEMPORARY_NAME_PATTERN.fullmatch(path.name):
            yield path
    for path in sorted(run_paths.results.glob("shards/*/*")):
        if path.is_symlink() or not path.is_file() or not SHARD_NAME_PATTERN.fullmatch(path.stem):
            continue
        if path.suffix == ".damaged" and run_paths.get_job_spec_path(path.stem).is_file():
            yield path
        is_unreferenced = (
            path.suffix == ".parquet" and (path.parent.name, path.stem) not in referenced
        )
        if is_unreferenced and _is_original_shard(path):
            yield path


def remove_unreferenced_file(run_paths: RunPaths, path: Path) -> None:
    """Delete `path` and, if it is a shard, its job spec."""
    path.unlink()
    if path.suffix == ".parquet":
        run_paths.get_job_spec_path(path.stem).unlink(missing_ok=True)


def _is_original_shard(path: Path) -> bool:
    """Whether a run wrote this shard at `path`, as opposed to a user's copy of one."""
    try:
        if read_shard_identity(path) is None:
            return False
    except METADATA_ERRORS:
        return False
    return read_metadata(path).get("label") == path.parent.name
