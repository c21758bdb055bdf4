"""Spread work on views, or refits, over the cores that torch may use."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from neuromvica.runtime.parallel import run_jobs

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_A_THREAD = 2**21  # values in a job


@contextmanager
def thread_limit(nprocs: int | None) -> Iterator[None]:
    """Use at most `nprocs` threads, or with None as many as torch would."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(nprocs or before, cpu_count()))
    try:
        with threadpool_limits(nprocs and min(nprocs, cpu_count())):
            yield
    finally:
        torch.set_num_threads(before)


def spread(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    device: torch.device,
    size: int,
    portable: bool = False,
    footprint: int = 0,
) -> Iterator[Result]:
    """Yield a function of each item, whose work is on about `size` values. See `run_jobs`.

    A GPU takes its jobs in turn, and keeps them all: the cluster may have none.
    """
    before, on_cpu = torch.get_num_threads(), device.type == "cpu"
    threads = before if on_cpu and size >= _WORTH_A_THREAD and len(items) > 2 else 1
    torch.set_num_threads(before // threads)
    try:
        yield from run_jobs(function, items, threads, portable and on_cpu, footprint)
    finally:
        torch.set_num_threads(before)
