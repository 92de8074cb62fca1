"""Options and output handling shared by `ecostudy census` and `ecostudy occupancy`."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ecostudy.errors import InputError
lazy from ecostudy.report.analysis_files import format_json
lazy from ecostudy.report.result import AnalysisResult


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    """Add the data file, and the options for reading it and for writing the result."""
    parser.add_argument(
        "file",
        type=Path,
        nargs="?",
        default=None,
        metavar="FILE",
        help="the data: CSV, TSV, xlsx, Parquet, or MARK's .inp",
    )
    parser.add_argument(
        "--join",
        action="append",
        metavar="FILE",
        help="take covariates from this file, or from book.xlsx:sheet; repeatable. In a survey,"
        " NAME=FILE takes one covariate that has a column for each visit",
    )
    parser.add_argument(
        "--where", action="append", metavar="COLUMN=VALUE", help="use only these rows; repeatable"
    )
    parser.add_argument(
        "--missing",
        nargs="+",
        action="extend",
        metavar="CODE",
        help="codes for a missing value, such as -9999, or elev=99 for one column",
    )
    parser.add_argument(
        "--real",
        nargs="+",
        action="extend",
        metavar="VALUE",
        help="values that resemble missing-value codes or totals, but are valid data",
    )
    parser.add_argument(
        "--date-order", metavar="ORDER", help="dmy, mdy or ymd, if the dates are ambiguous"
    )
    parser.add_argument(
        "--check", type=int, metavar="N", help="repeat the analysis on N simulated data sets"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="write tables, figures and JSON to this directory"
    )
    parser.add_argument(
        "--label",
        action="append",
        metavar="NAME=TEXT",
        help="in the figures of --out, write TEXT for the axis or category NAME; repeatable",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of the summary")
    parser.add_argument("--seed", type=int, help="the random seed (default: 1)")
    parser.add_argument(
        "--decimal", choices=".,", metavar="MARK", help="the decimal mark, if it is ambiguous"
    )
    parser.add_argument(
        "--sheet", metavar="NAME", help="the sheet of a workbook, if it is ambiguous"
    )


def resolve_data_file(
    file: Path | None, options: dict[str, Any], list_options: Sequence[str]
) -> Path:
    """Return `file`, or if it is None, pop the data file from a list-valued entry of `options`.

    argparse assigns a FILE that follows an option with `nargs="+"` to that option. `list_options`
    names the subcommand's own options of that kind.
    """
    if file is not None:
        return file
    for name in (*list_options, "missing", "real"):
        values = options.get(name, [])
        with suppress(OSError):  # a formula can exceed the maximum length of a file name
            if len(values) > 1 and Path(values[-1]).exists():
                return Path(values.pop())
    raise InputError("FILE is required; give an existing file directly after the command")


class Destination(NamedTuple):
    """The output options `--json`, `--out` and `--label`."""

    is_json: bool
    directory: Path | None
    labels: dict[str, str]


def pop_destination(options: dict[str, Any]) -> Destination:
    """Remove the output options from the parsed `options`, and validate them."""
    directory, labels = options.pop("out", None), {}
    for pair in options.pop("label", ()):
        name, separator, text = pair.partition("=")
        if not separator:
            raise InputError(f"--label takes NAME=TEXT, not {pair!r}")
        if directory is None:
            raise InputError("--label changes the figures that --out writes; give --out DIR")
        labels[name.strip()] = text
    return Destination(options.pop("json", False), directory, labels)


def write_result(result: AnalysisResult, destination: Destination, **extras: object) -> None:
    """Print `result`, and save it if `destination` has a directory."""
    if destination.directory is not None:
        result.save(destination.directory, labels=destination.labels, **extras)
    print(
        format_json(result.as_dict(**extras)) if destination.is_json else result.summary(**extras)
    )
