"""Progress bars, drawn on standard error when it is a terminal or a notebook."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console

Item = TypeVar("Item")


def track(
    items: Iterable[Item], description: str, total: int | None = None, show: bool = True
) -> Iterable[Item]:
    """Yield `items` under a progress bar that disappears when they end."""
    if not (show and (console := _screen())):
        return items
    from rich import progress

    return progress.track(items, description, total, console=console, transient=True)


@contextmanager
def stages(show: bool) -> Iterator[Callable[[str | None, float], None]]:
    """One bar for work in stages. Call it with a new description, or None, and a fraction."""
    if not (show and (console := _screen())):
        yield lambda description, fraction: None
        return
    from rich import progress

    columns = (progress.TextColumn("{task.description}"), progress.BarColumn())
    with progress.Progress(
        *columns, progress.TimeElapsedColumn(), console=console, transient=True
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda text, fraction: bar.update(
            task, description=text, completed=min(fraction, 0.99)
        )


def _screen() -> "Console | None":
    from rich.console import Console  # A silent fit works without rich.

    console = Console(stderr=True)
    return console if console.is_terminal or console.is_jupyter else None
