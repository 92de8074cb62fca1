"""Access Snakemake's undocumented attributes, and fail with one message if one has changed."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any
lazy from importlib.metadata import version

from ecostudy.errors import InputError


class IncompatibleSnakemakeError(InputError):
    """The installed Snakemake, or one of its plug-ins, lacks something that the adapter uses."""

    def __init__(self, missing: str) -> None:
        super().__init__(
            f"this ecostudy cannot use Snakemake {version('snakemake')} as installed: {missing} was"
            " not found. Upgrade ecostudy, or install the versions of Snakemake and its plug-ins"
            " that ecostudy's constraints.txt lists"
        )


def get_internal(owner: object, name: str) -> Any:
    """Return the attribute `name` of `owner`. `name` may be dotted."""
    try:
        return attrgetter(name)(owner)
    except AttributeError:
        raise IncompatibleSnakemakeError(f"{type(owner).__name__}.{name}") from None


def replace_method(owner: object, name: str, replacement: Callable[..., Any]) -> Any:
    """Override the existing method `name` on the instance `owner`, and return the original."""
    original = get_internal(owner, name)
    setattr(owner, name, replacement)
    return original
