"""Format option names for the current interface: command-line flags or Python arguments."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_command_line: ContextVar[Sequence[str] | None] = ContextVar("command_line", default=None)
# Flags whose Python equivalent is a call rather than an argument.
_PYTHON_CALLS = {"out": "save()", "json": "as_dict()", "check": "check()"}


@contextmanager
def use_command_line(arguments: Sequence[str]) -> Iterator[None]:
    """Mark the caller, within the block, as the `ecostudy` command with `arguments`."""
    token = _command_line.set(arguments)
    try:
        yield
    finally:
        _command_line.reset(token)


def get_command_line() -> str | None:
    """Return the shell-quoted command, or None if the caller is a Python program."""
    arguments = _command_line.get()
    return None if arguments is None else shlex.join(["ecostudy", *arguments])


def select_wording(*, command_line: str, python: str) -> str:
    """Return the text for the current interface, where `format_option` is not enough."""
    return python if _command_line.get() is None else command_line


def format_option(name: str, *values: str | float) -> str:
    """Format the option `name`, with any `values`, in the syntax of the current interface.

    `format_option("site", "valley", "plot")` gives `--site valley plot` on the command line, and
    `site=['valley', 'plot']` in Python.
    """
    if _command_line.get() is None:
        if not values:
            return _PYTHON_CALLS.get(name, f"`{name}`")
        return f"{name}={values[0] if len(values) == 1 else list(values)!r}"
    flag = name.replace("_", "-")
    match values:
        case (bool(is_enabled),):
            return f"--{flag}" if is_enabled else f"--no-{flag}"
        case _:
            return shlex.join([f"--{flag}", *map(str, values)])
