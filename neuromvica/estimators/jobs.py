"""Spread work on views, or refits, over the cores that torch may use."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import TypeVar

import torch
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from neuromvica.core.settings import Progress, silent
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
    progress: Progress = silent,
    *,
    repeatable: bool = False,
    portable: bool = False,
    footprint: int = 0,
) -> list[Result]:
    """A function of each item, whose work is on about `size` values. See `run_jobs`.

    A `repeatable` job has one thread to itself, and so rounds alike wherever it is run. A GPU
    takes its jobs in turn, and keeps them all: the cluster may have none.
    """
    threads, large, results = torch.get_num_threads(), size >= _WORTH_A_THREAD, []
    with ExitStack() as stack:
        jobs: Iterator[Result] = map(function, items)
        if device.type == "cpu" and (repeatable or (large and len(items) > 2)):
            stack.enter_context(thread_limit(1))
            job = partial(_on_one_thread, function)
            running = run_jobs(job, items, threads if large else 1, portable, footprint)
            jobs = stack.enter_context(closing(running))
        for result in jobs:
            results.append(result)
            progress(None, len(results) / len(items))
    return results


def _on_one_thread(function: Callable[[Item], Result], item: Item) -> Result:
    if torch.get_num_threads() > 1:  # a cluster's worker
        torch.set_num_threads(1)
        threadpool_limits(1, "blas")
    return function(item)
