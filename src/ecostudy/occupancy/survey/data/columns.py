"""The validated arguments that name a survey's detection, site and visit columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ecostudy.errors import InputError
from ecostudy.interface import format_option
from ecostudy.occupancy.survey.data.headings import Observed
from ecostudy.validation import check_string, check_strings

SEASON = "season"  # the column that is derived from the dates in `Layout.season`


@dataclass(frozen=True)
class SurveyColumns:
    """The columns that define a survey's sites, visits and detections."""

    observed: Observed
    sites: Sequence[str]  # with `SEASON` last, if `season` is given
    visit: str | None
    season: str | None = None  # dates, by whose seasons each site is split
    pool: Sequence[str] = ()  # columns in which a site's visits may differ
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of keys, in joined tables

    @classmethod
    def from_arguments(
        cls, observed: Any, site: Any, visit: Any, season: Any = None, pool: Any = ()
    ) -> SurveyColumns:
        """Validate the arguments of a public call."""
        if not isinstance(observed, str):
            observed = check_strings("observed", observed)
        if not "".join(observed).strip(", "):
            raise InputError("observed must name the detections: a column, a stem or a list")
        aliases: dict[str, list[str]] = {}

        def parse_key(key: str) -> str:
            """Split `site=Station` into the key's name here and its aliases in joined tables."""
            name, *other_names = map(str.strip, key.split("="))
            aliases[name] = other_names
            return name

        sites = [parse_key(key) for key in check_strings("site", site)]
        if season is not None and not sites:
            raise InputError(
                f"{format_option('season')} splits the rows of each site, so it needs"
                f" {format_option('site')}"
            )
        survey_columns = cls(
            observed,
            sites if season is None else [*(name for name in sites if name != SEASON), SEASON],
            None if visit is None else parse_key(check_string("visit", visit)),
            None if season is None else check_string("season", season),
            check_strings("pool", pool),
            aliases,
        )
        if survey_columns.season in survey_columns.pool:
            raise InputError(
                f"{format_option('season', season)} splits the seasons that"
                f" {format_option('pool', season)} pools"
            )
        return survey_columns
