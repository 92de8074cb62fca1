"""Read Program MARK's .inp files.

Each record has a detection history, a frequency for each group, any covariates and a semicolon.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from ecostudy.inputs.table.source import TableSource, format_truncated_list
from ecostudy.interface import format_option
from ecostudy.typing import Array

MAX_CELLS = 50_000_000  # after repeating each history by its frequency
_COMMENT = re.compile(r"/\*(.*?)\*/", re.DOTALL)
_GROUP_LABEL = re.compile(r"glabel\s*\(\s*(\d{1,3})\s*\)\s*=([^;\n]*);", re.IGNORECASE)
_STATEMENT = re.compile(rf"{_GROUP_LABEL.pattern}|\bproc\s[^;\n]*;", re.IGNORECASE)
_RECORD = r"[01.]{2,}(?:[ \t]+[-+.\deE]+)+"


class _MarkRecord(NamedTuple):
    line: int
    history: str
    numbers: list[float]  # group frequencies, then covariates


def is_mark_file(content: bytes) -> bool:
    """Whether `content` starts with MARK records, with or without their semicolons."""
    first_block = _remove_annotations(content[:20_000].decode(errors="replace"))
    return bool(re.match(rf"\s*{_RECORD}\s*;\s*$", first_block, re.MULTILINE)) or _is_unterminated(
        first_block
    )


def _remove_annotations(text: str) -> str:
    """Replace comments and statements such as glabel with spaces, preserving line numbers."""
    uncommented = _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)
    return _STATEMENT.sub(" ", uncommented)


def _is_unterminated(text: str) -> bool:
    """Whether the lines are records without semicolons, rather than a headerless table."""
    # The last line may be truncated.
    lines = [line.strip() for line in text.splitlines() if line.strip()][:-1]
    if not all(re.fullmatch(_RECORD, line) for line in lines):
        return False
    histories = [line.split()[0] for line in lines]
    return len(set(map(len, histories))) == 1 and any(
        re.match(r"0\d", history) for history in histories
    )


def read_mark(source: TableSource, text: str) -> pd.DataFrame:
    """Expand the records in `text` to one row per site, indexed by line number.

    The columns are y1, y2, … and, where present, group, cov1, cov2, … and site.
    """
    text = "\n".join(text.splitlines())
    statements = _GROUP_LABEL.findall(_COMMENT.sub("", text))
    labels = {int(number): label.strip() for number, label in statements}
    record_text = _remove_annotations(text)
    is_unterminated = _is_unterminated(record_text)
    records = _parse_records(
        source, record_text.replace("\n", ";\n") if is_unterminated else record_text
    )
    numbers = np.array([record.numbers for record in records])
    group_count = source.options.group_count or max(labels, default=0)
    if is_unterminated and not group_count and (numbers[:, 0] != 1).any():
        raise source.build_error(
            "these look like MARK histories without their semicolons; if the numbers after each"
            " history start with its frequencies, give the number of groups with"
            f" {format_option('groups')}, and otherwise add a header row"
        )
    group_count = group_count or _infer_group_count(
        source, numbers, [record.history for record in records]
    )
    if group_count > numbers.shape[1]:
        raise source.build_error(
            f"it has too few numbers after each history for {group_count} groups"
        )
    frequencies = numbers[:, :group_count]
    if not (is_valid := _is_frequency(frequencies).all(axis=1)).all():
        raise source.build_error(
            "a frequency must be a non-negative integer", records[is_valid.argmin()].line
        )
    visit_count = len(records[0].history)
    if frequencies.sum() * (visit_count + numbers.shape[1]) > MAX_CELLS:
        raise source.build_error(
            f"expanded by its frequencies, it exceeds the limit of {MAX_CELLS:,} cells"
        )
    frequency_indices = np.arange(frequencies.size).repeat(frequencies.ravel().astype(int))
    record_indices, group_indices = np.divmod(frequency_indices, group_count)
    histories = np.array([list(record.history) for record in records])
    detections = np.where(histories == ".", "nan", histories).astype(float)
    columns = {
        f"y{visit_index + 1}": detections[record_indices, visit_index]
        for visit_index in range(visit_count)
    }
    extra_columns = (
        {"group": _label_groups(group_indices, labels, group_count)} if group_count > 1 else {}
    )
    extra_columns |= {
        f"cov{index + 1}": values[record_indices]
        for index, values in enumerate(numbers[:, group_count:].T)
    }
    lines = np.array([record.line for record in records])
    comments = [_COMMENT.search(line) for line in np.array(text.split("\n"), object)[lines - 1]]
    if all(comments):
        site_ids = np.array([match[1] for match in comments if match], object)
        extra_columns["site"] = site_ids[record_indices]
    extra_names = ", ".join(extra_columns) or "none"
    source.add_note(f"Read as a MARK file. Groups: {group_count}. Other columns: {extra_names}.")
    if len(empty_lines := lines[frequencies.sum(axis=1) == 0]):
        source.add_note(
            f"A frequency of 0 gives no site, in row {format_truncated_list(empty_lines)}."
        )
    return pd.DataFrame(columns | extra_columns, index=lines[record_indices])


def _label_groups(indices: Array, labels: dict[int, str], group_count: int) -> pd.Categorical:
    """Label the 0-based group `indices` by `labels` if all are distinct, or else from 1."""
    names = [labels.get(number, "") for number in range(1, group_count + 1)]
    if all(names) and len(set(names)) == group_count:
        return pd.Categorical.from_codes(indices, names)
    return pd.Categorical(indices + 1)


def _parse_records(source: TableSource, text: str) -> list[_MarkRecord]:
    """Split `text` at semicolons into records, which must all have the same shape."""
    records: list[_MarkRecord] = []
    line = 1
    for record_text in text.split(";"):
        start_line = line + record_text[: len(record_text) - len(record_text.lstrip())].count("\n")
        line += record_text.count("\n")
        if not record_text.strip():
            continue
        history, *fields = record_text.split()
        try:
            numbers = [np.nan if field == "." else float(field) for field in fields]
        except ValueError:
            numbers = []
        record = _MarkRecord(start_line, history, numbers)
        first_record = records[0] if records else record
        if not numbers or not re.fullmatch(r"[0-9.]+", history):
            raise source.build_error(
                f"{' '.join(record_text.split())[:60]!r} is not a MARK record such as '0110 1;'",
                start_line,
            )
        if (len(history), len(numbers)) != (len(first_record.history), len(first_record.numbers)):
            raise source.build_error(
                f"this record has {len(history)} visits and {len(numbers)} numbers, but the first"
                f" has {len(first_record.history)} and {len(first_record.numbers)};"
                " each ends with a semicolon",
                start_line,
            )
        records.append(record)
    if not records:
        raise source.build_error("it contains no MARK record")
    return records


def _is_frequency(numbers: Array) -> Array:
    """Return a mask of the non-negative integers in `numbers`."""
    return (numbers >= 0) & (numbers == np.floor(numbers))


def _infer_group_count(source: TableSource, numbers: Array, histories: list[str]) -> int:
    """Infer how many leading columns of `numbers` are frequencies rather than covariates.

    `numbers` has shape (records, fields). The format does not store the count, so an ambiguous file
    raises an `InputError`.
    """
    max_group_count = int(np.cumprod(_is_frequency(numbers).all(axis=0)).sum())
    if max_group_count <= 1:
        return 1
    cumulative_counts = numbers[:, :max_group_count].cumsum(axis=1)
    is_single_site = (cumulative_counts == 1).all(axis=0)
    if is_single_site.any():
        return int(is_single_site.argmax()) + 1
    # A zero may be a disabled record, so it alone does not imply a further group.
    is_single_group = (np.count_nonzero(numbers[:, :max_group_count], axis=1) <= 1).all()
    is_frequency_table = len(set(histories)) == len(histories) and numbers[:, 0].max() > 1
    if (is_single_group or is_frequency_table) and not (cumulative_counts[:, -2] > 0).all():
        return max_group_count
    raise source.build_error(
        f"up to {max_group_count} of the numbers after each history could be the frequencies of"
        f" groups, or else covariates; give the number of groups with {format_option('groups')}"
    )
