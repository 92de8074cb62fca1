"""Field types and validators shared by the config models."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError, ValidationError

from ecostudy.engine.plugins.loading import is_reference, resolve_reference
from ecostudy.errors import format_suggestion
from ecostudy.inputs.yaml_file import ConfigProblem

MAX_SETTINGS = 250_000


class StrictModel(BaseModel):
    """A frozen model that rejects an unknown key, and suggests the closest valid one."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        validate_default=True,
        defer_build=True,
    )

    @model_validator(mode="wrap")
    @classmethod
    def _collect_problems(cls, data: Any, handler: Callable[[Any], Any]) -> Any:
        """Report unknown keys and booleans in numeric fields together with pydantic's errors."""
        problems: list[ConfigProblem] = []
        if isinstance(data, dict):
            fields = cls.__pydantic_fields__
            for key, value in data.items():
                if key not in fields:
                    problems.append(
                        ((str(key),), f"unknown key; {format_suggestion(str(key), fields)}")
                    )
                elif isinstance(value, bool) and fields[key].annotation in (int, float):
                    problems.append(((key,), "must be a number, not true or false"))
            if problems:
                data = {key: value for key, value in data.items() if key in fields}
        try:
            model = handler(data)
        except ValidationError as error:
            problems += list_problems(error)
        if problems:
            raise build_validation_error(problems)
        return model


def list_problems(error: ValidationError) -> list[ConfigProblem]:
    """Convert `error` to (key path, message) pairs, rewording pydantic's messages."""
    problems = []
    for item in error.errors(include_url=False):
        message = item["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if item["type"] == "missing":
            message = "this key is required"
        elif item["type"] in ("model_type", "dict_type"):
            message = "must be a mapping of keys to values"
        elif item["msg"].startswith("Input should") and not isinstance(item["input"], dict | list):
            message += f", not {str(item['input'])[:60]!r}"
        problems.append((item["loc"], message))
    return problems


def build_validation_error(problems: Iterable[ConfigProblem]) -> ValidationError:
    """Convert (key path, message) pairs to a pydantic `ValidationError`."""
    return ValidationError.from_exception_data(
        "config",
        [
            InitErrorDetails(
                type=PydanticCustomError("config", "{text}", {"text": text}),
                loc=key_path,
                input=None,
            )
            for key_path, text in problems
        ],
    )


def check_name(name: str) -> str:
    """Return `name` if it is safe as a file or directory name, or raise `ValueError`."""
    if not re.fullmatch(r"[^\W_]([\w .+-]{0,58}[\w+-])?", name):
        raise ValueError(
            f"{name[:70]!r} is not a usable name: start with a letter or digit, then use letters,"
            " digits, spaces and _ . + - (60 at most)"
        )
    return name


Name = Annotated[str, AfterValidator(check_name)]


def resolve_name_or_reference(text: str, names: Sequence[str], info: ValidationInfo) -> str:
    """Return the entry of `names` that matches `text` in any case, or a resolved reference."""
    if is_reference(text):
        return resolve_reference(text, (info.context or {}).get("config_directory", Path()))
    for name in names:
        if name.casefold() == text.casefold():
            return name
    raise ValueError(
        f"{text!r} is not known; {format_suggestion(text, names)} (or give file.py:name)"
    )


def _resolve_required_reference(text: str, info: ValidationInfo) -> str:
    if not is_reference(text):
        raise ValueError(f"must be file.py:name, not {text!r}")
    return resolve_name_or_reference(text, [], info)


Reference = Annotated[str, AfterValidator(_resolve_required_reference)]


def _locate_file(text: str, info: ValidationInfo) -> str:
    """Find the file `text` in the working directory, then in the config's directory."""
    for path in (Path(text), (info.context or {}).get("config_directory", Path()) / text):
        if path.is_file():
            return str(path)
        if path.is_dir():
            raise ValueError(f"{text!r} is a directory; list its files")
    raise ValueError(f"there is no file {text!r}")


ExistingFile = Annotated[str, AfterValidator(_locate_file)]


def reject_duplicates(values: Iterable[Hashable]) -> None:
    """Raise `ValueError` at the first value that occurs twice in `values`."""
    seen = set()
    for value in values:
        if value in seen:
            raise ValueError(f"{value!r} is listed twice")
        seen.add(value)


class Range(StrictModel):
    """Evenly spaced levels, both ends included."""

    first: float
    last: float
    step: float = Field(1, gt=0)


def wrap_in_list(value: Any) -> Any:
    """Convert a list, tuple or range to a list, and wrap any other `value` in one."""
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _parse_levels(value: Any) -> list[Any]:
    """Convert a scalar, a sequence, an array or the mapping of a `Range` to a list of levels."""
    if isinstance(value, dict):
        # Decimal arithmetic, so that 0.3 in a range is the same level as 0.3 in a list.
        level_range = Range.model_validate(value)
        first, last, step = (
            Decimal(str(number))
            for number in (level_range.first, level_range.last, level_range.step)
        )
        if not 0 <= (last - first) / step < MAX_SETTINGS:
            raise ValueError(f"a range must contain between 1 and {MAX_SETTINGS:,} values")
        return [float(first + index * step) for index in range(int((last - first) / step) + 1)]
    return wrap_in_list(value.tolist() if hasattr(value, "tolist") else value)


def _check_distinct(values: list[Any]) -> list[Any]:
    if not values:
        raise ValueError("needs at least one value")
    reject_duplicates(values)
    return values


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("cannot be true or false")
    return value


def build_levels_type(level_type: Any, allow_boolean: bool = False) -> Any:
    """Return the field type that accepts one `level_type`, a list of distinct ones or a range."""
    list_type = list.__class_getitem__(
        level_type if allow_boolean else Annotated[level_type, BeforeValidator(_reject_boolean)]
    )
    parser = BeforeValidator(_parse_levels, json_schema_input_type=level_type | list_type | Range)
    return Annotated[list_type, parser, AfterValidator(_check_distinct)]
