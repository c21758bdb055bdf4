"""Run jobs through joblib: in threads, or on a Dask cluster while one is in use."""

import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from neuromvica.errors import InputError
from neuromvica.runtime.resources import free_memory, release_memory

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECTING = 20  # seconds
_client: ContextVar[Any] = ContextVar("client", default=None)


def run_jobs(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int,
    portable: bool = False,
    footprint: int = 0,
    meanwhile: Callable[[], None] = lambda: None,
) -> Generator[Result, None, None]:
    """Yield a function of each item, in order.

    `portable` jobs go to the cluster, if there is one. They may hold no voxels, and must give the
    same result if they are run again, as when a worker is lost. Fewer threads are used if their
    `footprint`, in bytes each, would fill half of the free memory. `meanwhile` is called once, in
    this thread, which would otherwise only wait.
    """
    if footprint and threads > 1:
        threads = int(min(threads, free_memory() / 2 / footprint))
    if portable and items and (client := _client.get()) is not None:
        meanwhile()
        yield from _on_cluster(client, function, items)
    elif min(threads, len(items)) <= 1:
        meanwhile()
        yield from map(function, items)
    else:
        release_memory()
        # The threads fill the cores already; BLAS must not add its own to each.
        with threadpool_limits(1, "blas"):
            parallel = Parallel(min(threads, len(items)), "threading", return_as="generator")
            results = parallel(map(delayed(function), items))
            try:
                with _quick_turns():
                    meanwhile()
                yield from results
            finally:
                with warnings.catch_warnings(action="ignore"):  # joblib's, about the jobs left
                    results.close()
                release_memory()


@contextmanager
def _quick_turns() -> Iterator[None]:
    """While Python code runs, a reading thread would wait 5 ms for the interpreter at each read."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(5e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send participant work and refits to a running Dask cluster, unless `address` is None.

    Parameters
    ----------
    address
        The scheduler's, such as ``"tcp://10.0.0.1:8786"``. The workers need neuromvica, and the
        dataset and the work folder at the same paths as here.
    """
    if address is None:
        yield
        return
    if not find_spec("distributed"):
        raise InputError("--dask-scheduler needs Dask. Install neuromvica with the extra [dask].")
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECTING, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Start it, or correct "
            "dask_scheduler= (--dask-scheduler)."
        ) from error
    token = _client.set(client)
    try:
        yield
    finally:
        _client.reset(token)
        client.close()


def _on_cluster(client: Any, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    # As a task, the function and its data are sent once, and can be had again if a worker is lost.
    # Data that joblib scattered would be lost with it, so each item is hidden in a partial.
    shared = client.submit(partial(_identity, function), pure=False)
    jobs = (delayed(partial(_apply, item))(shared) for item in items)
    try:
        with parallel_config("dask", client=client) as config:
            # joblib would work here if the cluster has one thread, and fail while it has none.
            config["backend"].effective_n_jobs = lambda _: 2
            yield from Parallel(-1, return_as="generator", batch_size=1, pre_dispatch="all")(jobs)
    except (KilledWorker, CancelledError) as error:
        raise InputError(
            f"The Dask cluster gave up a job ({type(error).__name__}). Check that it runs and that "
            "its workers have enough memory. The same command goes on from where it was."
        ) from error


def _identity(value: Item) -> Item:
    return value


def _apply(item: Item, function: Callable[[Item], Result]) -> Result:
    return function(item)
