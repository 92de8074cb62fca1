"""Read and validate a config. All problems are reported at once, with their keys and lines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from ecostudy.engine.design.fields import Name, StrictModel, check_name, list_problems
from ecostudy.engine.design.grid import expand_grid
from ecostudy.engine.design.kinds import KINDS
from ecostudy.engine.design.study import ColumnTypes, Estimand, Experiment, Study
from ecostudy.engine.plugins.calls import MESSAGE_COLUMNS
from ecostudy.engine.plugins.directory_packages import expire_modules
from ecostudy.engine.plugins.loading import is_reference, load_code, resolve_reference
from ecostudy.errors import InputError, format_suggestion
from ecostudy.inputs.yaml_file import ConfigProblem, KeyPath, read_yaml

MAX_STUDIES = 100
_RESERVED_LABELS = {"shards", "logs", "report.html", "run.json"}
_RESERVED_LABELS |= {"outputs.txt", "outputs.sha256", "local.sha256"}
_RESERVED_LABELS |= {f"scorecard.{suffix}" for suffix in ("csv", "md", "tex")}


class RunConfig(StrictModel):
    """The top level of a config file."""

    name: Name = Field(
        "run",
        description="Names the directories in results/ and figures/. Default: the file's name.",
    )
    title: str | None = Field(None, max_length=300, description="The report's heading.")
    seed: int = Field(1, ge=0, lt=2**63, description="Determines all simulated data.")
    shard_seconds: float | None = Field(
        None,
        gt=0,
        description="Estimated work in one job. It never changes results. Default: half the square"
        " root of the study's seconds, kept between 4 and 900.",
    )
    studies: dict[Any, Any] = Field(
        min_length=1,
        max_length=MAX_STUDIES,
        description="Label → study. A label names a directory.",
    )


@dataclass(frozen=True)
class ValidatedConfig:
    """A config that passed validation, with one experiment for each study label."""

    run: RunConfig
    experiments: dict[str, Experiment]

    def dump_resolved(self) -> dict[str, Any]:
        """Return the config as JSON-compatible data, with the defaults filled in."""
        studies = {
            label: experiment.config.dump_resolved()
            for label, experiment in self.experiments.items()
        }
        return {**self.run.model_dump(exclude={"studies"}, exclude_none=True), "studies": studies}


def load_config(path: Path, overrides: Mapping[str, Any] | None = None) -> ValidatedConfig:
    """Read and validate the YAML file at `path`.

    `overrides` are those of Snakemake's `--config`, and are merged into the file's keys.
    """
    document = read_yaml(path)
    data = document.data
    if isinstance(data, dict):
        data = merge_overrides({"name": path.stem, **data}, overrides or {})
    config_directory = path.absolute().parent
    if config_directory.is_relative_to(Path.cwd()):
        config_directory = config_directory.relative_to(Path.cwd())
    source = f"{path} with its overrides" if overrides else str(path)
    return check_config(data, source, config_directory, document.lines, document.problems)


def merge_overrides(data: Any, overrides: Any) -> Any:
    """Merge mappings recursively and replace other values, like Snakemake's `update_config`.

    `data` is not modified, because YAML aliases may share one mapping between studies.
    """
    if not isinstance(overrides, Mapping):
        return overrides
    merged = dict(data) if isinstance(data, Mapping) else {}
    keys = {str(key): key for key in merged}  # `--config` gives a numeric label as a string
    for name, value in overrides.items():
        key = keys.get(str(name), name)
        merged[key] = merge_overrides(merged.get(key), value)
    return merged


def check_config(
    data: Any,
    source: str = "the config",
    config_directory: Path = Path(),
    lines: Mapping[KeyPath, int] | None = None,
    parse_problems: list[ConfigProblem] | None = None,
) -> ValidatedConfig:
    """Validate the parsed config `data`, or raise an `InputError` that lists every problem.

    `source` names the config in that message, and `lines` maps key paths to line numbers.
    `parse_problems` are the problems that the YAML reader has already found. Relative paths are
    searched in the working directory, then in `config_directory`.
    """
    problems, experiments = list(parse_problems or []), {}
    run = None
    try:
        run = RunConfig.model_validate(data)
    except ValidationError as error:
        problems += list_problems(error)
    studies = data.get("studies") if isinstance(data, dict) else None
    if isinstance(studies, dict) and len(studies) <= MAX_STUDIES:
        used_labels = set(_RESERVED_LABELS)
        for key, entry in studies.items():
            label = str(key)
            try:
                if check_name(label).casefold() in used_labels:
                    raise ValueError("this label is taken by another study or by the run's files")
                used_labels.add(label.casefold())
            except ValueError as error:
                problems.append((("studies", label), str(error)))
            study_problems: list[ConfigProblem] = []
            if experiment := _check_study(
                label, entry, run.seed if run else 0, config_directory, study_problems
            ):
                experiments[label] = experiment
            problems += [(("studies", label, *key_path), text) for key_path, text in study_problems]
    if problems or run is None:
        raise InputError(_format_problems(source, problems, lines or {}))
    return ValidatedConfig(run, experiments)


def _check_study(
    label: str, entry: Any, seed: int, config_directory: Path, problems: list[ConfigProblem]
) -> Experiment | None:
    """Validate one study's `entry`. If it is invalid, append to `problems` and return None."""
    key_path: KeyPath = ("kind",)
    try:
        if not isinstance(entry, dict) or not isinstance(entry.get("kind"), str):
            raise ValueError(f"each study needs a kind: {', '.join(KINDS)} or file.py:name")
        kind = entry["kind"]
        if is_reference(kind):
            kind = resolve_reference(kind, config_directory)
        study = find_study(kind)
        config = study.config_model.model_validate(
            {**entry, "kind": kind}, context={"config_directory": config_directory}
        )
        key_path = ("grid",)
        settings = expand_grid(study.setting, config.get_grid_blocks()) if study.setting else []
    except ValidationError as error:
        problems += list_problems(error)
    except ValueError as error:
        problems.append((key_path, str(error)))
    else:
        return Experiment(label, study, config, seed, settings)
    return None


def find_study(kind: str) -> Study:
    """Load and validate the `Study` that `kind` names: a built-in kind, or a reference."""
    if not is_reference(kind) and kind not in KINDS:
        raise InputError(f"{kind!r} is not a kind of study; {format_suggestion(kind, KINDS)}")
    study = load_code(KINDS.get(kind, kind))
    if not isinstance(study, Study):
        raise InputError(f"{kind} is not an ecostudy.Study")
    if study.setting and not (study.replicate or study.batch):
        raise InputError(f"{kind} has no `replicate` function")
    if (study.partial == Study.partial) != (study.combine == Study.combine):
        raise InputError(f"{kind} must give both `partial` and `combine`, or neither")
    if not study.setting and not study.summarise:
        raise InputError(f"{kind} has no `setting`, so it needs a `summarise` function")
    if study.setting and isinstance(study.columns, Mapping):
        reserved_names = {"setting", "replicate", "rows", "failed", *MESSAGE_COLUMNS}
        reserved_names |= set(study.setting.model_fields)
        if conflicts := (reserved_names | ({"status"} if study.replicate else set())) & set(
            study.columns
        ):
            raise InputError(
                f"{kind}: the column name '{conflicts.pop()}' is taken by a factor or by ecostudy"
            )
        _check_estimands(kind, study.estimands, study.columns, list(study.setting.model_fields))
    return study


def _check_estimands(kind: str, estimands: Any, columns: ColumnTypes, factors: list[str]) -> None:
    """Check that every column that `estimands` refer to is one of the numeric `columns`."""
    if not isinstance(estimands, Sequence) or not all(
        isinstance(estimand, Estimand) for estimand in estimands
    ):
        raise InputError(f"{kind}: estimands must be a list of ecostudy.Estimand")
    numeric_columns = [
        name for name, column_type in columns.items() if column_type in (float, int, bool)
    ]
    for estimand in estimands:
        names = [estimand.estimate, estimand.standard_error, *(estimand.interval or ())]
        if isinstance(estimand.truth, str) and estimand.truth not in factors:
            names.append(estimand.truth)
        for name in filter(None, names):
            if name not in numeric_columns:
                hint = format_suggestion(name, [*numeric_columns, *factors])
                raise InputError(f"{kind}: an estimand needs a numeric column {name!r}; {hint}")


def rebuild_experiment(
    label: str,
    resolved_config: dict[str, Any],
    seed: int,
    settings: list[dict[str, Any]] | None = None,
) -> Experiment:
    """Rebuild an experiment from a study's validated `resolved_config`.

    `settings` gives the factor values of each setting; None expands the full grid. Plug-ins are
    imported again if a file in `depends` has changed.
    """
    expire_modules(resolved_config.get("depends", ()))
    study = find_study(resolved_config["kind"])
    config, experiment_settings = study.config_model.model_validate(resolved_config), []
    if study.setting and settings is None:
        experiment_settings = expand_grid(study.setting, config.get_grid_blocks())
    elif study.setting and settings:
        experiment_settings = [study.setting.model_validate(values) for values in settings]
    return Experiment(label, study, config, seed, experiment_settings)


def _format_problems(
    source: str, problems: list[ConfigProblem], lines: Mapping[KeyPath, int]
) -> str:
    """Format the first 50 of `problems` in line order, each with its line number and key path."""
    entries = set()
    for key_path, text in problems:
        # A scalar is validated as a list of one, so drop an index that is not in the file.
        file_path: KeyPath = ()
        for component in key_path:
            if not lines or (*file_path, component) in lines or not isinstance(component, int):
                file_path = (*file_path, component)
        line_numbers = [
            lines[file_path[:end]] for end in range(len(file_path) + 1) if file_path[:end] in lines
        ]
        key = "".join(
            f"[{component + 1}]" if isinstance(component, int) else f".{component}"
            for component in file_path
        ).lstrip(".")
        entries.add((line_numbers[-1] if line_numbers else 0, f"{key or 'the top level'}: {text}"))
    displayed_lines = [
        f"  line {line}: {text}" if line else f"  {text}" for line, text in sorted(entries)
    ]
    if len(displayed_lines) > 50:
        displayed_lines[50:] = [f"  and {len(displayed_lines) - 50} more"]
    count_text = f"{len(entries)} problems" if len(entries) > 1 else "1 problem"
    return "\n".join([f"{source} has {count_text}:", *displayed_lines])
