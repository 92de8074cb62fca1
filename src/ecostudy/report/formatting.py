"""Format numbers and lists for tables and sentences."""

import math
from collections.abc import Iterable

MISSING = "–"


def format_number(value: float, digits: int = 3) -> str:
    """Format `value` to `digits` significant figures, with an exponent outside [1e-4, 1e7)."""
    if math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e7:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def format_estimate(mean: float, mcse: float, decimals: int | None = None) -> str:
    """Format `mean` with its Monte Carlo standard error `mcse` in brackets.

    With `decimals=None`, they have three and two significant figures.
    """
    if not math.isfinite(mean):
        return format_number(mean)
    if decimals is None:
        return f"{format_number(mean)} ({format_number(mcse, 2)})"
    mcse_text = MISSING if math.isnan(mcse) else f"{mcse:.{decimals}f}"
    return f"{mean:z.{decimals}f} ({mcse_text})"


def format_percent(mean: float, mcse: float, decimals: int = 1) -> str:
    """Format a proportion and its Monte Carlo standard error as percentages.

    One decimal is added if the standard error would otherwise round to zero.
    """
    return format_estimate(
        100 * mean, 100 * mcse, decimals + bool(0 < 100 * mcse < 0.5 / 10**decimals)
    )


def format_level(value: object) -> str:
    """Format a factor level as it is written in a config. None and NaN give `MISSING`."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return MISSING
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def format_identifier(name: str) -> str:
    """Format an identifier for display, with spaces for underscores."""
    return name.replace("_", " ")


def format_list(items: Iterable[object], max_items: int = 8) -> str:
    """Join `items` as "a, b and c". Above `max_items`, give the ends and the item count."""
    texts = [format_level(item) for item in items]
    if len(texts) > max_items:
        return f"{texts[0]}, {texts[1]}, …, {texts[-1]} ({len(texts):,} in all)"
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Format `count` with `noun` in the singular or plural, as in "1,200 sites"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
