"""Progress bars, drawn on standard error when it is a terminal or a notebook."""

from collections.abc import Iterable
from typing import TypeVar

from rich import progress
from rich.console import Console

Item = TypeVar("Item")


def track(
    items: Iterable[Item], description: str, total: int | None = None, show: bool = True
) -> Iterable[Item]:
    """Yield `items` under a progress bar that disappears when they end."""
    console = Console(stderr=True)
    if not (show and (console.is_terminal or console.is_jupyter)):
        return items
    return progress.track(items, description, total, console=console, transient=True)
