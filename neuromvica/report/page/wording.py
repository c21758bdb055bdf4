"""Numbers and lists as the page writes them."""

import math
from collections.abc import Iterable
from typing import Any

from neuromvica.stats.stability import STABLE


def number(value: float, digits: int = 2) -> str:
    """To a fixed number of decimals, with a true minus sign, and a dash for an unknown."""
    if not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def p_value(value: float) -> str:
    """Never rounded down, so that none seems to pass that does not."""
    return (
        "\N{LESS-THAN OR EQUAL TO} 0.001"
        if value <= 0.001
        else number(math.ceil(1000 * value - 1e-9) / 1000, 3)
    )


def stability(value: float) -> str:
    """Never rounded up to the level that counts as stable."""
    return number(min(value, STABLE - 0.01) if value < STABLE else value)


def count(n: int, noun: str) -> str:
    """Such as "1 subject" or "1,200 samples"."""
    return f"{n:,} {noun}{'s' * (n != 1)}"


def series(items: Iterable[Any], most: int = 1000) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    words = [*map(str, items)]
    if len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


FILTERS: dict[str, Any] = {
    "number": number,
    "p": p_value,
    "stability": stability,
    "counted": count,
    "series": series,
}
