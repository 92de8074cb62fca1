"""Commit a step's staged files, and remove outdated outputs.

A file is replaced or removed only if it still has a recorded hash, and is not an input; see
`ecostudy.filesystem.manifest`.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import count, filterfalse
from pathlib import Path

from ecostudy.engine.workflow.completion_markers import read_recorded_hashes
from ecostudy.engine.workflow.run_manifest import RunManifest
from ecostudy.engine.workflow.run_paths import RunPaths
from ecostudy.engine.workflow.saved_plan import SavedPlan, read_plan
from ecostudy.errors import InputError
from ecostudy.filesystem.atomic import write_json
from ecostudy.filesystem.manifest import FileHashes, OutputManifest, StagingDirectory


def list_step_records(run_paths: RunPaths) -> list[Path]:
    """Return the paths of all completion markers and intent records."""
    return [*run_paths.completion_markers.glob("*.json"), *run_paths.intent_records.glob("*.json")]


class RunOutputs:
    """A run's tables, figures and report, with their hashes as recorded at construction.

    `inputs` are files that must never be replaced, in addition to the plan's data files.
    """

    def __init__(self, plan: SavedPlan, inputs: Iterable[Path] = ()) -> None:
        self._plan, self._run_paths = plan, plan.run_paths
        self._run_manifest = RunManifest(self._run_paths)
        hash_lists = [
            self._run_manifest.read_output_hashes(),
            self._run_manifest.hash_manifest_files(),
        ]
        hash_lists += map(read_recorded_hashes, list_step_records(self._run_paths))
        # The records in a copied directory still name the files of the original.
        own_hash_lists = [
            {
                name: sha256
                for name, sha256 in hashes.items()
                if self._run_paths.contains_path(Path(name))
            }
            for hashes in hash_lists
        ]
        self._output_manifest = OutputManifest(own_hash_lists, [*plan.data_files, *inputs])

    def check_run(self) -> None:
        """Reject the run if a file that it may not replace has the path of a known output."""
        self._check_replaceable(
            path for path in self._list_known_files() if not self._output_manifest.is_modified(path)
        )

    def back_up_edited_files(self) -> list[Path]:
        """Add `.edited-N` to the edited outputs that this run rewrites. Returns the new paths."""
        backup_paths = []
        for path in filter(
            self._output_manifest.is_modified, sorted(set(self._list_known_files()))
        ):
            candidates = (path.with_name(f"{path.name}.edited-{number}") for number in count(1))
            backup_paths.append(path.rename(next(filterfalse(os.path.lexists, candidates))))
        return backup_paths

    def _list_known_files(self) -> list[Path]:
        """Return the output paths that are known before any step runs."""
        paths = [*self._run_paths.report_files, *self._run_manifest.files]
        for label, study in self._plan.studies.items():
            study_directory = self._run_paths.get_study_directory(label)
            paths += [study_directory / "provenance.json", *map(Path, study.tables)]
            paths += [
                study_directory / "parquet" / f"{Path(name).stem}.parquet" for name in study.tables
            ]
        paths += [
            path
            for path in self._output_manifest.hashes
            if self._run_paths.get_study_label(path) in self._plan.included_studies
        ]
        return paths

    def _check_replaceable(self, paths: Iterable[Path]) -> None:
        self._output_manifest.check_replaceable(paths, "run", "give this run another `name`")

    def _remove_files(self, names: Iterable[str]) -> None:
        """Remove the unmodified outputs among `names`, and any directories left empty."""
        for path in self._output_manifest.remove_unmodified(map(Path, names)):
            with suppress(OSError):
                os.removedirs(path.parent)

    def remove_outdated(self) -> None:
        """Remove the outputs, logs and records of the steps that are not in the plan."""
        current_markers = {path.name for path in self._plan.completion_markers}
        records = list_step_records(self._run_paths)
        outdated = [path for path in records if path.name not in current_markers]
        current_files = {
            name
            for path in records
            if path.name in current_markers
            for name in read_recorded_hashes(path)
        }
        current_files.update(map(str, self._run_manifest.files))
        self._remove_files(
            {name for path in outdated for name in read_recorded_hashes(path)} - current_files
        )
        for path in outdated:
            for log in self._run_paths.logs.glob(f"**/{path.stem}.log"):
                log.unlink()
            path.unlink(missing_ok=True)

    def publish_step(self, marker: Path, staging: StagingDirectory, **contents: object) -> None:
        """Commit the files in `staging`, then write `marker` with their hashes and `contents`."""
        write_json(marker, {"files": self._commit_files(marker, staging), **contents})

    def _commit_files(self, marker: Path, staging: StagingDirectory) -> FileHashes:
        """Write the intent record, copy the files from `staging`, and return their hashes."""
        if marker not in read_plan(self._run_paths.plan).completion_markers:
            raise InputError("this job has outlived its run, and another run has started")
        hashes, intent_record = (
            staging.compute_hashes(),
            self._run_paths.intent_records / marker.name,
        )
        self._check_replaceable(map(Path, hashes))
        # In this order, every file has a recorded hash at whatever point the process is killed.
        self._output_manifest.remove_unmodified(
            map(Path, {*hashes, *read_recorded_hashes(intent_record)})
        )
        write_json(intent_record, {"files": hashes})
        staging.commit_files(hashes, Path())
        return hashes

    def publish_report(self, staging: StagingDirectory) -> None:
        """Commit the report, remove outputs that only the old manifest lists, and rewrite it."""
        plan, manifest = self._plan, self._run_manifest
        self._check_replaceable(manifest.files)
        report_hashes = self._commit_files(Path(plan.report.path), staging)
        # A skipped study cannot be rebuilt, so its files stay.
        skipped = plan.studies.keys() - plan.included_studies.keys()
        previous_hashes, previous_names = manifest.read_output_hashes(), manifest.read_names() or []
        hashes = {
            name: sha256
            for name, sha256 in previous_hashes.items()
            if self._run_paths.get_study_label(Path(name)) in skipped
        }
        names = [
            name
            for name in previous_names
            if self._run_paths.get_study_label(Path(name)) in skipped
        ]
        for marker in plan.completion_markers:
            hashes.update(read_recorded_hashes(marker))
        hashes.update(report_hashes)
        self._remove_files(previous_hashes.keys() - hashes.keys())
        manifest.write_files(hashes, [*hashes, *names])
        shards = {label: list(study.shards) for label, study in plan.studies.items()}
        write_json(self._run_paths.finished_shards, shards)
        write_json(
            Path(plan.report.path), {"files": {**report_hashes, **manifest.hash_manifest_files()}}
        )
