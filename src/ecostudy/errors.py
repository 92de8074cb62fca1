"""The exception for invalid user input, and helpers that report it."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Raised for an invalid input file, config or argument.

    The message names the file, row or key and the cause. The `ecostudy` command prints it without a
    traceback and exits with status 2. This is a subclass of `ValueError`.

    Examples
    --------
    >>> import ecostudy
    >>> try:
    ...     ecostudy.fit_occupancy("no_such_survey.csv")
    ... except ecostudy.InputError as error:
    ...     print(error)
    cannot read no_such_survey.csv: No such file or directory
    """


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """Print an `InputError` or `OSError` to stderr without a traceback, and exit with status 2.

    A `KeyboardInterrupt` exits with status 130 and no message.
    """
    try:
        yield
    except (InputError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        print(f"ecostudy: {message}", file=sys.stderr, flush=True)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Format an error hint: the closest match to `name`, or else the first 30 `choices`."""
    choices_by_key = {choice.casefold(): choice for choice in choices}
    close_matches = get_close_matches(name.casefold(), choices_by_key, n=1)
    if close_matches:
        return f"did you mean '{choices_by_key[close_matches[0]]}'?"
    unique_choices = list(choices_by_key.values())
    return (
        f"choose from {', '.join(unique_choices[:30])}{', ...' if len(unique_choices) > 30 else ''}"
    )
