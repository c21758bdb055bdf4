"""Faster forms of a training step on CUDA, each used only once it has matched the plain form."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor

from neuromvica.core.stream import side_stream

Step = Callable[[], None]
Loss = Callable[..., Tensor]
# Relative errors. A graph repeats the very same kernels, while compiled ones round differently.
REPLAY_TOLERANCE, COMPILED_TOLERANCE = 1e-5, 1e-3
_TRIALS = 3  # steps
_failed: set[str] = set()  # what has gone wrong in this process, and is not tried again


def captured(step: Step, state: Sequence[Tensor]) -> Step:
    """`step` as a CUDA graph, if some trial steps change `state` alike in both forms.

    `state` is all that a step changes, and is left as it was.
    """
    # A capture forbids some calls to the whole process, which fits in other threads would make.
    if "CUDA graph" in _failed or threading.current_thread() is not threading.main_thread():
        return step

    def outcome(form: Step) -> list[Tensor]:
        with _restored(state):
            for _ in range(_TRIALS):
                form()
            return [part.detach().clone() for part in state]

    device = state[0].device
    with _aside(device):
        expected = outcome(step)  # also lets libraries set up, which they cannot do in a capture
    if not all(part.isfinite().all() for part in expected):
        return step  # training has diverged, which says nothing about graphs
    with _attempt("CUDA graph"):
        with _restored(state), _aside(device):
            graph = _record(step, device)
        for found, wanted in zip(outcome(graph.replay), expected, strict=True):
            _check([found], [wanted], REPLAY_TOLERANCE)
        return graph.replay
    return step


def compiled(
    loss: Loss, gradients: Callable[[Loss], list[Tensor]], step: Step, state: Sequence[Tensor]
) -> Loss:
    """`loss` with fused kernels, if its gradients are the same after some steps off the start."""
    if "compiler" in _failed:
        return loss
    with _restored(state):
        for _ in range(_TRIALS):
            step()
        expected = gradients(loss)
        with _attempt("compiler"):
            fused = torch.compile(loss, fullgraph=True, dynamic=False)
            _check(gradients(fused), expected, COMPILED_TOLERANCE)
            return fused
    return loss


def _check(found: Sequence[Tensor], wanted: Sequence[Tensor], tolerance: float) -> None:
    a, b = (torch.cat([part.flatten() for part in parts]).double() for parts in (found, wanted))
    if not (a - b).norm() <= tolerance * b.norm():
        raise ArithmeticError("its result differs from the plain step's")


@contextmanager
def _attempt(name: str) -> Iterator[None]:
    """Turn a failure into a warning, so that the caller goes on to its fallback."""
    try:
        yield
    except Exception as error:
        _failed.add(name)
        warnings.warn(
            f"Training goes on without the {name}, more slowly but to the same result: {error}",
            RuntimeWarning,
            stacklevel=1,
        )


@contextmanager
def _restored(state: Sequence[Tensor]) -> Iterator[None]:
    saved = [part.detach().clone() for part in state]
    try:
        yield
    finally:
        for part, original in zip(state, saved, strict=True):
            part.detach().copy_(original)


@contextmanager
def _aside(device: torch.device) -> Iterator[None]:
    """Work off the default stream, which cannot be captured, and finish before going back."""
    torch.cuda.synchronize(device)
    try:
        with torch.cuda.device(device), torch.cuda.stream(side_stream(device)):
            yield
    finally:
        torch.cuda.synchronize(device)


def _record(step: Step, device: torch.device) -> torch.cuda.CUDAGraph:
    def capture(work: Callable[[], object], pool: Any) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool, side_stream(device), capture_error_mode="thread_local"):
            work()
        return graph

    pool = torch.cuda.graph_pool_handle()
    try:
        return capture(step, pool)
    except Exception:
        # Some releases leave the allocator and the random generator thinking that a broken capture
        # goes on. The first can be told, and the second is reset by a capture that ends well.
        with suppress(Exception):
            torch._C._cuda_endAllocateToPool(device.index, pool)
        with suppress(Exception):
            capture(lambda: torch.ones(1, device=device), None)
        raise
