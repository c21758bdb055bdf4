"""The loader's jobs: how many run at once, and where their results are kept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import cpu_count

from neuromvica.progress import track
from neuromvica.runtime.parallel import run_jobs
from neuromvica.runtime.store import Store

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """How many threads to use (None for one per core), and whether to show progress."""

    nprocs: int | None
    verbose: bool
    store: Store

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        description: str,
        portable: bool = False,
        **more: Any,
    ) -> list[Result]:
        """Apply a function to each item, and return the results in order. See `run_jobs`."""
        threads = self.nprocs or cpu_count()
        results = run_jobs(function, items, threads, portable and self.store.shared, **more)
        return list(track(results, description, len(items), self.verbose))
