"""Settings, and the expansion of a grid of factor levels into them."""

import hashlib
import itertools
import math
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from ecostudy.engine.design.fields import (
    MAX_SETTINGS,
    StrictModel,
    build_levels_type,
    list_problems,
    wrap_in_list,
)

GridBlock = dict[str, list[Any]]  # factor → levels


class Setting(BaseModel):
    """One combination of factor levels, which is one point of a study's grid.

    This is a frozen pydantic model. A subclass declares each factor as a field. A factor that a
    config's `grid` omits takes the field's default.

    Attributes
    ----------
    key : str
        A digest of the factor values, which identifies the setting's random streams and rows.

    Examples
    --------
    >>> import ecostudy
    >>> class Trapping(ecostudy.Setting):
    ...     population: int = 200
    ...     capture_probability: float = 0.2
    >>> Trapping(population=50)
    Trapping(population=50, capture_probability=0.2)
    >>> Trapping(population=200).key == Trapping().key
    True
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True
    )

    @classmethod
    def complete_block(cls, block: GridBlock) -> Iterator[GridBlock]:
        """Yield `block` with its defaults filled in. Override if they depend on other factors."""
        yield block

    @cached_property
    def key(self) -> str:
        """A digest of the factor values, which identifies the random streams and stored rows.

        Factors at their defaults are omitted, so adding a factor changes no existing result.
        """
        values = self.model_dump_json(exclude_defaults=True)
        return hashlib.blake2b(values.encode(), digest_size=8).hexdigest()


@cache
def build_grid_type(setting_class: type[Setting]) -> Any:
    """Return the field type of `grid`: one or several blocks of levels of `setting_class`."""
    factors: dict[str, Any] = {}
    for name, field in setting_class.model_fields.items():
        level_type = field.rebuild_annotation()
        levels_type = build_levels_type(level_type, allow_boolean=field.annotation is bool)
        default = Field(None, description=field.description, validate_default=False)
        factors[name] = (levels_type, Field() if field.is_required() else default)
    block_model = create_model(f"{setting_class.__name__}Levels", __base__=StrictModel, **factors)
    list_type = list.__class_getitem__(block_model)
    parser = BeforeValidator(wrap_in_list, json_schema_input_type=block_model | list_type)
    return Annotated[list_type, Field(min_length=1), parser]


def expand_grid(setting_class: type[Setting], grid: list[GridBlock]) -> list[Setting]:
    """Return the union of each block's Cartesian product of levels, without duplicates.

    Raises `ValueError` if a setting is invalid, or if there are more than `MAX_SETTINGS`.
    """
    blocks = [completed for block in grid for completed in setting_class.complete_block(block)]
    setting_count = sum(math.prod(map(len, block.values())) for block in blocks)
    if setting_count > MAX_SETTINGS:
        raise ValueError(
            f"expands to {setting_count:,} settings; the limit for one study is {MAX_SETTINGS:,}"
        )
    settings: dict[str, Setting] = {}
    for block in blocks:
        names = [name for name in setting_class.model_fields if name in block]
        for levels in itertools.product(*(block[name] for name in names)):
            try:
                setting = setting_class.model_validate(dict(zip(names, levels, strict=True)))
            except ValidationError as error:
                raise ValueError(list_problems(error)[0][1]) from None
            settings.setdefault(setting.key, setting)
    return list(settings.values())
