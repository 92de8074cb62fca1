"""The paths of a run's files, relative to the working directory."""

from dataclasses import dataclass
from pathlib import Path

DEFAULT_CONFIG = Path("config/config.yaml")


@dataclass(frozen=True)
class RunPaths:
    """The directories and files of the run called `name`."""

    name: str

    @property
    def results(self) -> Path:
        return Path("results", self.name)

    @property
    def figures(self) -> Path:
        return Path("figures", self.name)

    @property
    def state(self) -> Path:
        return self.results / ".state"

    @property
    def completion_markers(self) -> Path:
        return self.state / "receipts"

    @property
    def intent_records(self) -> Path:
        """The write-ahead records of steps. Snakemake deletes markers, but never these."""
        return self.state / "claims"

    @property
    def staging(self) -> Path:
        return self.state / "drafts"

    @property
    def job_specs(self) -> Path:
        return self.state / "orders"

    @property
    def partials(self) -> Path:
        return self.state / "partials"

    @property
    def usage_rows(self) -> Path:
        """Each job's time and memory, until the run merges them into one table."""
        return self.state / "usage"

    @property
    def lock(self) -> Path:
        return self.state / "run.lock"

    @property
    def plan(self) -> Path:
        return self.state / "plan.json"

    @property
    def owner(self) -> Path:
        """The record of the config file that owns the results directory."""
        return self.state / "owner.json"

    @property
    def finished_shards(self) -> Path:
        """The list of the shards of the last finished run."""
        return self.state / "finished.json"

    @property
    def logs(self) -> Path:
        return self.results / "logs"

    @property
    def report(self) -> Path:
        return self.results / "report.html"

    @property
    def report_files(self) -> list[Path]:
        names = ("scorecard.csv", "scorecard.md", "scorecard.tex", "run.json")
        return [self.report, *(self.results / name for name in names)]

    def get_study_directory(self, label: str) -> Path:
        return self.results / label

    def get_table_directory(self, label: str) -> Path:
        return self.get_study_directory(label) / "tables"

    def get_shard_directory(self, label: str) -> Path:
        return self.results / "shards" / label

    def get_job_spec_path(self, name: str) -> Path:
        """Return the JSON file with the settings and replicates of a shard or partial summary."""
        return self.job_specs / f"{name}.json"

    def contains_path(self, path: Path) -> bool:
        """Whether the relative `path` is inside the run's results or figures directory."""
        is_inside = path.is_relative_to(self.results) or path.is_relative_to(self.figures)
        return is_inside and ".." not in path.parts

    @staticmethod
    def get_study_label(path: Path) -> str | None:
        """Return the label of the study that the output `path` belongs to; None for the report."""
        return path.parts[2] if len(path.parts) > 3 else None
