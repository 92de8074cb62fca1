"""The Python API for running a study and for loading a finished run."""

import shutil
import sys
import tempfile
import warnings
import weakref
from collections.abc import Iterator, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
import pyarrow as pa
from tqdm.auto import tqdm

from ecostudy.engine.design.config import check_config, load_config, rebuild_experiment
from ecostudy.engine.design.study import Experiment
from ecostudy.engine.plugins.calls import collect_tracebacks
from ecostudy.engine.plugins.global_generators import preserve_globals
from ecostudy.engine.plugins.loading import load_code
from ecostudy.engine.results.execute import compute_chunks, compute_tasks, split_chunks
from ecostudy.engine.results.shards import Shard, estimate_replicate_seconds
from ecostudy.engine.results.store import (
    FORMAT_VERSION,
    Rows,
    get_shard_path,
    read_metadata,
    write_shard,
)
from ecostudy.engine.results.summaries import summarise_study
from ecostudy.engine.workflow.plan import build_study_provenance, compute_simulation_digest
from ecostudy.errors import InputError, format_suggestion
from ecostudy.filesystem.atomic import read_frames, read_json
from ecostudy.numerics.random_streams import Task
from ecostudy.report.frames import build_settings_frame
from ecostudy.validation import check_integer

_MIN_PARALLEL_SECONDS = 3.0  # less work than this finishes before the workers have started


class StudyResults(Mapping[str, pd.DataFrame]):
    """The results of one study: a read-only mapping from summary name to DataFrame.

    `run_study` and `load_results` create instances. Summaries are held in memory, and the
    simulated rows are read from their Parquet shards on demand.

    Attributes
    ----------
    provenance : dict
        The contents of provenance.json, which include the study's "config", the "seed" and the
        library "versions".
    settings : pandas.DataFrame
        The grid, with one row for each setting and one column for each factor.

    Examples
    --------
    >>> import ecostudy
    >>> results = ecostudy.load_results("tests/data/stored/format_1")["ricker"]
    >>> "recognition" in results
    True
    >>> results["overall"][["model", "criterion"]].head(1)
      model criterion
    0     R       FPE
    >>> results.provenance["config"]["kind"]
    'ricker'
    """

    def __init__(
        self, summaries: dict[str, pd.DataFrame], provenance: dict[str, Any], shard_directory: Path
    ) -> None:
        self.provenance: dict[str, Any] = provenance
        self._summaries = summaries
        self._shard_directory = shard_directory

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._summaries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._summaries)

    def __len__(self) -> int:
        return len(self._summaries)

    def __repr__(self) -> str:
        return f"<results of a {self.provenance['config']['kind']} study: {', '.join(self)}>"

    @cached_property
    def _rows(self) -> Rows:
        # Settings come from the shard metadata, without validation, so that old results still load.
        provenance = self.provenance
        rows = Rows(
            self._shard_directory,
            provenance["shards"],
            [],
            provenance["settings"],
            range(provenance["config"].get("replicates", 0)),
            provenance["seed"],
        )
        settings_by_key: dict[str, Any] = {}
        for name in provenance["shards"]:
            metadata = read_metadata(get_shard_path(self._shard_directory, name))
            settings_by_key.update(
                zip(metadata["shard"]["keys"], metadata["settings"], strict=True)
            )
        rows.settings = [settings_by_key[key] for key in provenance["settings"]]
        return rows

    @cached_property
    def settings(self) -> pd.DataFrame:
        """The grid. Its index is the `setting` argument of `rows` and `replay`."""
        return build_settings_frame(self._rows.settings).rename_axis("setting")

    def rows(self, setting: int | None = None) -> pd.DataFrame:
        """Read the stored rows, joined to the factors of their settings.

        Parameters
        ----------
        setting : int, optional
            An index into `settings`. By default the rows of all settings are read.

        Returns
        -------
        pandas.DataFrame
            The columns are `setting`, the factors, `replicate` and the study's own columns.

        Raises
        ------
        InputError
            If `setting` is out of range, a shard is missing, or the study simulates nothing.

        Examples
        --------
        >>> import ecostudy
        >>> results = ecostudy.load_results("tests/data/stored/format_1")["ricker"]
        >>> results.rows(setting=0)["criterion"].head(3).tolist()
        ['FPE', 'SIC', 'SRM']
        """
        setting_count = len(self.settings)
        if not setting_count:
            raise InputError("this study simulates nothing, so it has summaries only")
        indices = (
            range(setting_count)
            if setting is None
            else [check_integer("setting", setting, 0, setting_count - 1)]
        )
        tables = [self._rows.table(index) for index in indices]
        factors = self.settings.loc[
            pd.Index(indices, name="setting").repeat([len(table) for table in tables])
        ]
        return pd.concat([factors.reset_index(), pa.concat_tables(tables).to_pandas()], axis=1)

    @preserve_globals()
    def replay(self, setting: int, replicate: int) -> dict[str, Any]:
        """Simulate and fit one replicate again, with its original random numbers.

        Warns if the code or libraries have changed since the results were stored.

        Parameters
        ----------
        setting : int
            An index into `settings`.
        replicate : int
            The index of the replicate, from 0.

        Returns
        -------
        dict
            The simulated data by name, or the replicate's generator under "rng" if the study has
            no `data` function. "rows" holds the recomputed rows as a DataFrame. "tracebacks" lists
            the traceback of each exception that a plug-in raised; these are also printed to stderr.

        Examples
        --------
        >>> import ecostudy
        >>> study = {"kind": "ricker", "replicates": 5, "grid": {"model": "M"}}
        >>> results = ecostudy.run_study(study, progress=False)
        >>> results.replay(setting=0, replicate=3)["rows"]["replicate"].tolist()
        [3, 3, 3]
        """
        provenance = self.provenance
        factor_values = self._rows.settings[
            check_integer("setting", setting, 0, len(self.settings) - 1)
        ]
        experiment = rebuild_experiment(
            "replay", provenance["config"], provenance["seed"], [factor_values]
        )
        if compute_simulation_digest(experiment) != provenance["design"]:
            warnings.warn(
                "the code or libraries have changed since these results were stored", stacklevel=3
            )
        replicate = check_integer("replicate", replicate, 0, provenance["config"]["replicates"] - 1)
        replicates = range(replicate, replicate + 1)
        study, task = experiment.study, Task(experiment.settings[0], replicates, experiment.seed)
        data = (
            load_code(study.data)(experiment.config, task)
            if study.data
            else {"rng": task.stream(replicate)}
        )
        with collect_tracebacks() as tracebacks:
            rows = compute_tasks(experiment, [task]).to_pandas()
        rows["setting"] += int(setting)
        tracebacks = list(dict.fromkeys(tracebacks))  # one error may recur for each λ pair
        sys.stderr.writelines(tracebacks)
        return {**data, "rows": rows, "tracebacks": tracebacks}


@preserve_globals()
def run_study(
    study: Mapping[str, Any] | str | PathLike[str],
    label: str | None = None,
    *,
    seed: int | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> StudyResults:
    """Run one study without Snakemake. The numbers are the same as the workflow's.

    Rows are stored in a temporary directory, which is deleted with the returned object.

    Parameters
    ----------
    study : mapping, str or path-like
        One study's keys, such as `{"kind": "ricker", "replicates": 50}`; a whole config, which has
        the key "studies"; or the path of a config file.
    label : str, optional
        The study to run. Required if the config has more than one.
    seed : int, optional
        Overrides the config's seed, whose default is 1.
    cores : int, optional
        The number of worker processes. By default, every core is used if the estimated work
        exceeds 3 seconds, and otherwise one. It does not affect the results.
    progress : bool, default True
        Whether to show a progress bar on stderr.

    Returns
    -------
    StudyResults
        The study's summaries by name, with access to its rows.

    Raises
    ------
    InputError
        If the config or an argument is invalid.

    Examples
    --------
    >>> import ecostudy
    >>> grid = {"model": "M", "growth_rate": 1, "noise_sd": 0.1, "series_length": [10, 20]}
    >>> study = {"kind": "ricker", "replicates": 20, "criteria": ["SIC", "SRM"], "grid": grid}
    >>> results = ecostudy.run_study(study, seed=1, progress=False)
    >>> results["summary"][["series_length", "criterion"]]
       series_length criterion
    0             10       SIC
    1             10       SRM
    2             20       SIC
    3             20       SRM
    >>> len(results.rows())
    80
    """
    experiment = _select_experiment(study, label, seed)
    simulation_digest = compute_simulation_digest(experiment)
    shard_directory, shard_names = Path(tempfile.mkdtemp(prefix="ecostudy-")), []
    try:
        if experiment.settings:
            keys = [setting.key for setting in experiment.settings]
            shard = Shard(simulation_digest, keys, 0, experiment.config.replicates)
            _simulate_shard(experiment, shard, shard_directory, cores, progress)
            shard_names.append(shard.name)
        summaries = summarise_study(experiment, shard_directory, shard_names)
    except BaseException:
        shutil.rmtree(shard_directory)
        raise
    provenance = build_study_provenance(experiment, simulation_digest, shard_names, list(summaries))
    results = StudyResults(summaries, provenance, shard_directory)
    weakref.finalize(results, shutil.rmtree, shard_directory, ignore_errors=True)
    return results


def _select_experiment(
    study: Mapping[str, Any] | str | PathLike[str], label: str | None, seed: int | None
) -> Experiment:
    """Validate the config `study`, with `seed` as an override, and return its study `label`."""
    overrides = {} if seed is None else {"seed": seed}
    if isinstance(study, Mapping):
        data = study if "studies" in study else {"studies": {label or "study": dict(study)}}
        config = check_config({**data, **overrides})
    else:
        config = load_config(Path(study), overrides)
    labels = list(config.experiments)
    if label not in labels and (label is not None or len(labels) > 1):
        hint = format_suggestion(label or "", labels)
        raise InputError(f"label must name one study of the config, not {label!r}; {hint}")
    experiment = config.experiments[label or labels[0]]
    if experiment.config.depends:  # imports the plug-ins again if those files have changed
        experiment = rebuild_experiment(
            experiment.label, experiment.config.dump_resolved(), experiment.seed
        )
    return experiment


def _simulate_shard(
    experiment: Experiment, shard: Shard, directory: Path, cores: int | None, progress: bool
) -> None:
    """Compute `shard`, which covers every setting of `experiment`, and write it to `directory`."""
    replicates = range(shard.start, shard.stop)
    if cores is None:
        total_seconds = sum(estimate_replicate_seconds(experiment).values()) * len(replicates)
        cores = joblib.cpu_count() if total_seconds > _MIN_PARALLEL_SECONDS else 1
    chunk_list = list(split_chunks(experiment, replicates))
    tables = compute_chunks(
        experiment, chunk_list, check_integer("cores", cores, 1, 4096), rebuild_experiment
    )
    settings = [setting.model_dump(mode="json") for setting in experiment.settings]
    write_shard(
        get_shard_path(directory, shard.name),
        experiment.study.get_column_types(experiment.config),
        tqdm(tables, experiment.label, len(chunk_list), unit=" batches", disable=not progress),
        {"shard": shard.to_json(), "settings": settings},
    )


def _read_study_labels(run_directory: Path) -> list[str]:
    """Return the study labels in the run.json of `run_directory`, after checking its format."""
    try:
        run = read_json(run_directory / "run.json")
        if run["format"] <= FORMAT_VERSION:
            return list(run["studies"])
    except ValueError, KeyError, TypeError:
        raise InputError(f"{run_directory / 'run.json'} is damaged, or is not ecostudy's") from None
    raise InputError(
        f"{run_directory} has format {run['format']}, from a newer ecostudy; upgrade to open it"
    )


def load_results(folder: str | PathLike[str] = "results/paper") -> dict[str, StudyResults]:
    """Load the studies of a finished run, including one stored by an earlier release.

    Parameters
    ----------
    folder : str or path-like, default "results/paper"
        The run's directory, `results/<name>`, or just its name.

    Returns
    -------
    dict of str to StudyResults
        The results of each study, by label.

    Raises
    ------
    InputError
        If the run is missing, incomplete or damaged, or was stored in a newer format.

    Examples
    --------
    >>> import ecostudy
    >>> studies = ecostudy.load_results("tests/data/stored/format_1")
    >>> sorted(studies)
    ['occupancy', 'ricker']
    >>> len(studies["ricker"].rows())
    12
    """
    run_directory = Path(folder) if Path(folder).is_dir() else Path("results", folder)
    if not (run_directory / "run.json").is_file():
        raise InputError(f"{folder} contains no finished run: there is no run.json")
    results = {}
    for label in _read_study_labels(run_directory):
        try:
            provenance = read_json(run_directory / label / "provenance.json")
            summaries = read_frames(run_directory / label / "parquet", provenance["summaries"])
        except OSError, ValueError:
            raise InputError(
                f"{run_directory / label} is incomplete; run the workflow again"
            ) from None
        results[label] = StudyResults(
            summaries, provenance, run_directory.absolute() / "shards" / label
        )
    return results
