"""Threads and memory."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TypeVar

import joblib
from threadpoolctl import threadpool_limits

from neuromvica.bids.messages import FILTERS, MASK, PARTICIPANTS
from neuromvica.errors import InputError
from neuromvica.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)
MEMORY_SHARE = 0.8


@dataclass(frozen=True)
class Workers:
    """How many threads to use (None for one per core), and whether to show progress."""

    nprocs: int | None
    verbose: bool

    def __post_init__(self) -> None:
        if self.nprocs is not None and not (isinstance(self.nprocs, Integral) and self.nprocs > 0):
            raise InputError(f"nprocs= (--nprocs) is {self.nprocs!r}. Give a whole number above 0.")

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], description: str
    ) -> list[Result]:
        """Apply a function to each item in threads, and return the results in order."""
        n_jobs = min(self.nprocs or joblib.cpu_count(), len(items))
        # The threads fill the cores already; BLAS must not add its own to each.
        with threadpool_limits(1, "blas"):
            parallel = joblib.Parallel(n_jobs, backend="threading", return_as="generator")
            results = parallel(map(joblib.delayed(function), items))
            return list(track(results, description, len(items), self.verbose))


def memory_limit() -> float:
    """Return the bytes of memory of the machine or container, or infinity if unknown."""
    texts = [path.read_text().strip() for path in CONTAINER_LIMITS if path.exists()]
    limits = [int(text) for text in texts if text.isdecimal()]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits, default=float("inf"))


def require_memory(size: int, what: str) -> None:
    """Refuse to hold `size` bytes if they would leave no room for the analysis."""
    if size > MEMORY_SHARE * (limit := memory_limit()):
        raise InputError(
            f"{what} need {size / 2**30:.1f} GiB, and at most {MEMORY_SHARE:.0%} of this machine's "
            f"{limit / 2**30:.1f} GiB of memory can hold them. Load fewer subjects with "
            f"{PARTICIPANTS}, fewer runs with {FILTERS} or fewer voxels with {MASK}."
        )
