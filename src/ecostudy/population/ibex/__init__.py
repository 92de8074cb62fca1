"""The Alpine ibex case study of Corani and Gatto's slides."""

from pathlib import Path

from pydantic import Field, ValidationInfo, field_validator

from ecostudy.engine.design.study import DataSource, Study, StudyConfig

_DOWNLOAD_PATH = "data/ibex.txt"


class IbexConfig(StudyConfig):
    """Threshold models of the Gran Paradiso ibex census."""

    data: str | None = Field(
        None,
        description=(
            f"A local file with columns year, N and snow. Default: {_DOWNLOAD_PATH}, which the"
            " `ibex` target downloads."
        ),
    )
    first_year: int = Field(1961, description="The first count to use.")
    last_year: int = Field(2000, description="The last count to use.")
    threshold: float | None = Field(
        None, description="Where high snow starts, in cm. Default: the mean + ½ sd."
    )
    url: str = Field(
        "https://raw.githubusercontent.com/1BartPeeters/HarvestClimate2021/"
        "377e16a04354b459650097e8dca081212d3b7b55/data_TMB/ibex.txt",
        pattern="^https?://",
        description="Where to download the file. Default: Peeters et al.'s repository.",
    )
    sha256: str = Field(
        "c5eb2cb87a82b66d9790aa39a90d3e20eff615511bedd0b4af90467adfed116f",
        pattern="^[0-9a-f]{64}$",
        description="The hash that the download must have. Default: that of their file.",
    )

    @field_validator("data")
    @classmethod
    def _resolve_data_path(cls, data: str | None, info: ValidationInfo) -> str | None:
        """Resolve `data` against the working directory, then against the config's directory."""
        if data is None:
            return None
        for path in (
            Path(data).expanduser(),
            (info.context or {}).get("config_directory", Path()) / data,
        ):
            if path.is_file():
                return str(path)
        raise ValueError(f"there is no file {data}")

    def get_data_source(self) -> DataSource:
        advice = (
            "it needs a data file; `snakemake --cores 1 ibex` or `ecostudy run ibex` downloads it"
        )
        return DataSource(self.data or _DOWNLOAD_PATH, self.url, self.sha256, advice)


STUDY = Study(
    config=IbexConfig,
    summarise="ecostudy.population.ibex.analyse:analyse_census",
    present="ecostudy.population.ibex.present:build_presentation",
    summaries=("models", "thresholds", "coefficients"),
)
