"""A stand-in for a CUDA card. It computes on the CPU, and refuses what the real one refuses.

A tensor is on the card if its storage is marked, so views and gradients need no special care.
"""

from contextlib import contextmanager, nullcontext
from unittest.mock import MagicMock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

CARD = torch.device("cuda", 0)
MEMORY = 8 << 30
_PROPERTIES = {"device": CARD, "is_cuda": True, "is_cpu": False}
_MAY_MIX = {"copy_", "expand_as", "view_as", "reshape_as"}


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in tensors_in(part)]
    return []


def _on_card(tensor):
    return getattr(tensor.untyped_storage(), "on_card", False)


def _placed(result, on_card):
    for tensor in tensors_in(result):
        tensor.untyped_storage().on_card = on_card
    return result


def _is_card(place):
    return _on_card(place) if isinstance(place, Tensor) else torch.device(place).type == "cuda"


class Card(TorchFunctionMode):
    """Keeps track of where each tensor is, and raises where the two places meet."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        kwargs.pop("pin_memory", None)
        if name == "__get__":
            asked = func.__self__.__name__
            if asked == "grad":
                return _placed(func(*args), _on_card(*args))
            return _PROPERTIES[asked] if asked in _PROPERTIES and _on_card(*args) else func(*args)
        if name in ("to", "cpu", "cuda"):
            return _move(args[0], [*args[1:], *kwargs.values(), *[name] * (name != "to")])
        given = tensors_in([args, *kwargs.values()])
        if kwargs.get("device") is not None and func is not torch.device:
            wanted, made = _is_card(kwargs["device"]), func(*args, **kwargs | {"device": "cpu"})
            if wanted and kwargs.get("generator"):
                raise RuntimeError(f"{name}: a CPU generator cannot draw on the card")
            return _placed(made.clone() if name.startswith("as") else made, wanted)
        if not any(map(_on_card, given)):
            return func(*args, **kwargs)
        _check(name, args, kwargs, given)
        result = func(*args, **kwargs)
        return result if name in _MAY_MIX else _placed(result, True)


def _move(tensor, options):
    """`Tensor.to`, whose options may come in any order."""
    places = [x for x in options if isinstance(x, Tensor | str | torch.device)]
    kinds = [getattr(x, "dtype", x) for x in options if isinstance(x, Tensor | torch.dtype)]
    wanted = _is_card(places[0]) if places else _on_card(tensor)
    return _placed(tensor.to(*kinds[:1] or [tensor.dtype], copy=wanted != _on_card(tensor)), wanted)


def _check(name, args, kwargs, given):
    if name in ("numpy", "__array__"):
        raise TypeError("A tensor on the card is no numpy array. Call .cpu() first.")
    if kwargs.get("generator"):
        raise RuntimeError(f"{name}: a CPU generator cannot draw on the card")
    if name in ("__getitem__", "__setitem__"):
        index = args[1] if isinstance(args[1], tuple) else (args[1],)
        picks = any(isinstance(x, list | range) or getattr(x, "ndim", 0) for x in index)
        # Indices may come from the CPU, and a slice is copied from anywhere.
        given = [args[0], *filter(_on_card, tensors_in(index)), *tensors_in(args[2:])] * picks
    strays = [tensor for tensor in given if tensor.ndim and not _on_card(tensor)]
    if name.endswith("_") and not name.endswith("__") and not _on_card(given[0]):
        strays.append(given[0])
    if strays and any(map(_on_card, given)) and name not in _MAY_MIX:
        raise RuntimeError(f"{name}: found tensors on two devices, cuda:0 and cpu")


class Graph(TorchDispatchMode):
    """Like a CUDA graph, repeats the recorded kernels on the same memory, without any Python."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if torch.Tag.data_dependent_output in func.tags or "nonzero" in func.name():
            raise RuntimeError(f"{func} is not permitted when a stream is capturing")
        result = func(*args, **kwargs or {})
        if not (func.is_view or torch.Tag.inplace_view in func.tags):
            self.calls.append((func, *tree_map_only(Tensor, Tensor.detach, (args, kwargs, result))))
        return result

    def replay(self):
        Graph.replays += 1
        with torch._C.DisableTorchFunction(), torch.no_grad():
            for func, args, kwargs, result in self.calls:
                fresh = tensors_in(func(*args, **kwargs or {}))
                for old, new in zip(tensors_in(result), fresh, strict=True):
                    old.copy_(new)


@contextmanager
def plugged_in(monkeypatch):
    """Make ``device="cuda"`` and ``"auto"`` work, on one card of 8 GB."""
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": "Mock",
        "mem_get_info": (MEMORY, MEMORY),
        "memory_allocated": 0,
        "memory_reserved": 0,
        "max_memory_allocated": 0,
        "device": nullcontext(),
        "stream": nullcontext(),
    }
    idle = "Stream Event current_stream synchronize empty_cache graph_pool_handle"
    for name, answer in (dict.fromkeys(idle.split(), MagicMock()) | answers).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, *_, **__: graph)
    monkeypatch.setattr(Graph, "replays", 0)
    monkeypatch.setattr(Tensor, "record_stream", MagicMock())
    with Card():
        yield
