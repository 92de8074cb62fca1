"""The definition of a study: its functions, its config model and its estimands."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import BeforeValidator, Field, create_model

from ecostudy.engine.design.fields import ExistingFile, StrictModel, wrap_in_list
from ecostudy.engine.design.grid import GridBlock, Setting, build_grid_type
from ecostudy.engine.plugins.calls import MESSAGE_COLUMNS, OnError
from ecostudy.engine.plugins.loading import Code, is_built_in, is_reference
from ecostudy.typing import Array

# A column is float, int, bool, str, a NumPy type name, "vector", or a tuple of category labels.
ColumnTypes = Mapping[str, Any]
Severity = Literal["failure", "excluded", "warning"]

FAILURES = "failures"  # the summary that every simulation gets
_DEFAULT_PRESENT = "ecostudy.engine.defaults.present:present_summaries"


def compute_json_digest(*values: Any) -> str:
    """Return the first 16 hex digits of the SHA-256 of `values` serialised as JSON."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


class DataSource(NamedTuple):
    """A data file that a study reads, and the URL to download it from if it is missing."""

    path: str
    url: str
    sha256: str
    skip_message: str  # printed when a run skips the study because the file is missing


class RowDiagnosis(NamedTuple):
    """One reason for failures.csv, which a study derives from its stored columns."""

    mask: Array  # the rows to which it applies
    severity: Severity
    message: str


@dataclass(frozen=True)
class Estimand:
    """Declares that a column of a plug-in study estimates a known quantity.

    The default summary then gains the column's bias, empirical SE, RMSE and coverage, with Monte
    Carlo standard errors, and paired differences between methods.

    Parameters
    ----------
    estimate : str
        The numeric column that holds the estimates.
    truth : str or float
        The true value: the name of a column, the name of a factor, or a constant.
    standard_error : str, optional
        The column of standard errors, from which 95% Wald intervals are computed.
    interval : tuple of (str, str), optional
        The columns of the lower and upper limits. It takes precedence over `standard_error`. A
        failed or missing interval counts as not covering the true value.

    Examples
    --------
    >>> import ecostudy
    >>> ecostudy.Estimand("estimate", truth="population", standard_error="se")
    Estimand(estimate='estimate', truth='population', standard_error='se', interval=None)
    """

    estimate: str
    truth: str | float
    standard_error: str | None = None
    interval: tuple[str, str] | None = None


class StudyConfig(StrictModel):
    """The config keys that every study accepts.

    This is a frozen pydantic model that rejects unknown keys. To give a study its own keys, declare
    them as fields of a subclass, and pass that as `Study(config=...)`. The study's functions
    receive the validated instance as `config`.

    Attributes
    ----------
    kind : str
        A built-in kind, or the `file.py:name` or `module:name` reference of a `Study`.
    title : str or None
        The study's heading in the report.
    figures : {"all", "main", "none"}
        The figures to draw. Only "all" adds a table and plot of the measures by each factor.
    depends : list of str
        Data files or scripts that plug-ins read. Editing one reruns the study.
    on_error : {"stop", "record"}
        "record" counts any exception in a plug-in as a failure; "stop", only numerical ones.
    replicates : int
        The number of data sets for each setting. The engine adds this field, and `grid`, to the
        config of a study that has a `setting`.

    Examples
    --------
    >>> import ecostudy
    >>> class TrappingConfig(ecostudy.StudyConfig):
    ...     occasions: int = 2
    >>> config = TrappingConfig(kind="study.py:mark_recapture", occasions=3)
    >>> config.occasions, config.on_error
    (3, 'stop')
    """

    kind: str = Field(description="`occupancy`, `ricker`, `ibex`, or `file.py:name` of a `Study`.")
    title: str | None = Field(
        default=None, max_length=300, description="The heading in the report."
    )
    figures: Literal["all", "main", "none"] = Field(
        default="all",
        description="Only `all` adds a table and plot of the measures by each factor.",
    )
    depends: Annotated[
        list[ExistingFile], BeforeValidator(wrap_in_list, json_schema_input_type=str | list[str])
    ] = Field(
        default=[],
        max_length=10_000,
        description="Data files or scripts that plug-ins read. Editing one reruns the study.",
    )
    on_error: OnError = Field(
        default="stop",
        description="`record` counts any exception in a plug-in as a failure. `stop` counts only"
        " numerical ones.",
    )

    if TYPE_CHECKING:  # `Study.config_model` adds it, with the study's own default
        replicates: int = 0

    # Keys that do not affect the stored rows of a replicate, so the simulation digest omits them.
    not_simulated: ClassVar[frozenset[str]] = frozenset(
        {"kind", "title", "figures", "grid", "replicates"}
    )

    # The model of each key's entries, if they are mappings, for the reference tables.
    entries: ClassVar[dict[str, type[StrictModel]]] = {}

    def list_plugin_references(self) -> list[str]:
        """Return the plug-in references in this config's keys. Subclasses override it."""
        return []

    def list_all_plugins(self) -> list[str]:
        """Return the plug-in references in the keys, and `kind` if the study is a plug-in."""
        is_plugin = is_reference(self.kind) and not is_built_in(self.kind)
        return list(dict.fromkeys([self.kind] * is_plugin + self.list_plugin_references()))

    def get_data_source(self) -> DataSource | None:
        """Return the data file that the study reads, if any. Subclasses override it."""
        return None

    def get_grid_blocks(self) -> list[GridBlock]:
        """Return the grid's blocks. An override may apply other keys, and raise `ValueError`."""
        return self.dump_resolved()["grid"]

    def dump_resolved(self) -> dict[str, Any]:
        """Return every key and value as JSON-compatible data that validates to this config."""
        return self.model_dump(mode="json", exclude_none=True, warnings=False)


@dataclass(frozen=True)
class Study:
    """The definition of a simulation study, which a config names as `kind: file.py:name`.

    A plug-in needs only `setting`, `columns` and `replicate`; see docs/extending.md. A parameter of
    type "callable or str" also accepts a `file.py:name` or `module:name` reference, which is
    imported only when it is needed.

    Parameters
    ----------
    setting : subclass of Setting, optional
        Declares the factors. None means an analysis of real data, which needs `summarise`.
    columns : mapping or callable
        The type of each column of a row, or `(config)` → that mapping. `str` columns identify the
        method, and `float`, `int` and `bool` columns are measures.
    replicate : callable or str, optional
        `(config, setting, rng)` → one replicate's row as a dict, or a list of rows.
    batch : callable or str, optional
        A vectorised alternative to `replicate`: `(config, tasks)` → an array for each column.
    summarise : callable or str, optional
        `(config, rows)` → DataFrames by name. It runs in one job.
    present : callable or str, optional
        `(config, summaries)` → a `Presentation`. The default plots each measure by each factor.
    summaries : sequence of str, default ("summary",)
        The names of the summaries that are always returned. A simulation also gets "failures".
    config : subclass of StudyConfig, optional
        Declares the study's own config keys.
    replicates : int, default 100
        The default number of data sets for each setting.
    grid : mapping or sequence of mappings, optional
        The default grid. Each block maps factors to their levels.
    data : callable or str, optional
        `(config, task)` → the data of the task's one replicate by name, for `StudyResults.replay`.
    seconds, megabytes : callable, optional
        `(config, setting)` → the estimated time and memory of one replicate, which size shards and
        cluster requests. The defaults are 0.002 and 200.
    fits : callable, optional
        `(config)` → the number of fits in one replicate. The default is 1.
    partial, combine : callable or str, optional
        A two-stage alternative to `summarise`. `partial(config, rows)` reduces one block of rows
        to a picklable state, in parallel. `combine(config, settings, states)` → DataFrames by name.
    block_size : callable, optional
        `(config)` → the number of data sets in a block of `partial`. The default is 100,000.
    estimands : sequence of Estimand, optional
        The columns for which the default summary computes performance measures.
    diagnose : callable or str, optional
        `(config, table)` → `(mask, severity, message)` records for failures.csv, from an Arrow
        table of rows. By default, NaN and infinite values are failures.

    Examples
    --------
    >>> import ecostudy
    >>> class Sampling(ecostudy.Setting):
    ...     sample_size: int = 10
    >>> def replicate(config, setting, rng):
    ...     return {"mean": rng.normal(size=setting.sample_size).mean()}
    >>> study = ecostudy.Study(
    ...     Sampling, {"mean": float}, replicate, estimands=[ecostudy.Estimand("mean", truth=0)]
    ... )
    >>> study.summaries
    ('summary', 'failures')

    A study is run by reference:

    >>> keys = {"kind": "examples/study.py:mark_recapture", "replicates": 20}
    >>> ecostudy.run_study(keys, progress=False)["summary"]["method"].tolist()
    ['Petersen', 'Chapman']
    """

    setting: type[Setting] | None = None
    columns: ColumnTypes | Callable[[Any], ColumnTypes] = field(default_factory=dict)
    replicate: Code | None = None
    batch: Code | None = None
    summarise: Code | None = None
    present: Code = _DEFAULT_PRESENT
    summaries: Sequence[str] = ("summary",)
    config: type[StudyConfig] = StudyConfig
    replicates: int = 100
    grid: Mapping[str, Any] | Sequence[Mapping[str, Any]] = ({},)
    data: Code | None = None
    seconds: Callable[[Any, Any], float] = lambda config, setting: 0.002
    megabytes: Callable[[Any, Any], float] = lambda config, setting: 200.0
    fits: Callable[[Any], int] = lambda config: 1
    partial: Code = "ecostudy.engine.defaults.summarise:accumulate_block"
    combine: Code = "ecostudy.engine.defaults.summarise:combine_blocks"
    block_size: Callable[[Any], int] = lambda config: 100_000
    estimands: Sequence[Estimand] = ()
    diagnose: Code | None = None

    def __post_init__(self) -> None:
        if self.setting and FAILURES not in self.summaries:
            object.__setattr__(self, "summaries", (*self.summaries, FAILURES))

    @property
    def has_block_summary(self) -> bool:
        """Whether `partial` and `combine` run. The default tables and figures need them."""
        return not self.summarise or (self.setting is not None and self.present == _DEFAULT_PRESENT)

    @property
    def summary_code(self) -> list[Code]:
        """The functions that compute the summaries, for the code digest."""
        functions = [code for code in (self.summarise, self.diagnose) if code]
        return [*functions, self.partial, self.combine] if self.has_block_summary else functions

    def get_column_types(self, config: StudyConfig) -> ColumnTypes:
        """Return the stored columns: `columns`, plus any status and message columns."""
        columns = dict(self.columns(config) if callable(self.columns) else self.columns)
        if self.replicate:
            columns["status"] = ("ok", "failed")
        if config.list_all_plugins():
            columns |= dict.fromkeys(MESSAGE_COLUMNS, "string")
        return columns

    @cached_property
    def config_model(self) -> type[StudyConfig]:
        """A subclass of `config` that adds `replicates`, and a `grid` of this study's factors."""
        if self.setting is None:
            return self.config
        replicates = Field(self.replicates, ge=1, le=10**9, description="Data sets per setting.")
        blocks = [self.grid] if isinstance(self.grid, Mapping) else list(self.grid)
        grid = Field(blocks, description="A block of factor levels, or a list of blocks.")
        return create_model(
            self.config.__name__,
            __base__=self.config,
            __doc__=self.config.__doc__,
            replicates=(int, replicates),
            grid=(build_grid_type(self.setting), grid),
        )


@dataclass(frozen=True)
class Experiment:
    """A study with its config, seed and settings, which together determine its results."""

    label: str
    study: Study
    config: StudyConfig
    seed: int
    settings: list[Setting]
