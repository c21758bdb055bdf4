"""One view, brought to the device some features at a time, so that it need not fit there."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuromvica.core.products import product

WIDEST = 4096  # columns of a block on the CPU
_CACHED, _CPU_VALUES = 2**21, 2**25  # values of a block that suit its cache, and the most
_GPU_VALUES = 2**26
_GPU_COPIES = 16  # of a block that must fit in free memory: those in flight, and temporaries


class Block(NamedTuple):
    """(n,) `columns` of a view, their (time, n) standardised values, and what that took off.

    Values are zero in missing rows and flat columns. A flat column's deviation is zero.
    """

    columns: Tensor
    values: Tensor
    means: Tensor
    deviations: Tensor


@dataclass(frozen=True, eq=False)
class Stream:
    """A (time, features) view that has the `rows` and `columns` of two masks.

    `take` gives the (time, n) values of some rising columns, with anything in the missing rows.
    Blocks are no narrower than `narrowest`, memory allowing.
    """

    take: Callable[[np.ndarray], np.ndarray | Tensor]
    rows: np.ndarray
    columns: np.ndarray
    device: torch.device
    dtype: torch.dtype = torch.float32
    narrowest: int = 512

    @classmethod
    def of(cls, values: Tensor, present: Tensor) -> "Stream":
        """A view that is on the device already, given the (time, 1) mask of its samples."""
        rows, columns = present[:, 0].cpu().numpy() > 0, np.ones(values.shape[1], bool)
        return cls(lambda chosen: values[:, chosen], rows, columns, values.device)

    def __iter__(self) -> Iterator[Block]:
        count, first = int(self.rows.sum()), int(self.rows.argmax())
        missing = self._tensor(np.flatnonzero(~self.rows))
        for columns, raw in self._raw():
            # Taken from one sample, at the data's own precision, a large mean costs no digits.
            values = (raw - raw[first]).to(self.dtype).index_fill_(0, missing, 0)
            rest = values.sum(0) / count
            values.sub_(rest).index_fill_(0, missing, 0)
            means, deviations = raw[first].double() + rest, (values.square().sum(0) / count).sqrt()
            flat = deviations <= max(2 * torch.finfo(raw.dtype).eps, 1e-11) * means.abs()
            values *= deviations.reciprocal().masked_fill_(flat, 0)
            yield Block(columns, values, means, deviations.masked_fill_(flat, 0))

    def whole(self, step: int = 1) -> Block:
        """Every `step`th feature at once. Absent ones are flat, and their means are NaN."""
        chosen = self.columns[::step]
        thinned = replace(self, take=lambda own: self.take(own * step), columns=chosen)
        values, deviations = self._zeros(len(self.rows), len(chosen)), self._zeros(len(chosen))
        means = torch.full_like(deviations, torch.nan, dtype=torch.float64)
        for block in thinned:
            values.index_copy_(1, block.columns, block.values)
            means[block.columns], deviations[block.columns] = block.means, block.deviations
        return Block(torch.arange(len(chosen), device=self.device), values, means, deviations)

    def spread(self, own: Any) -> np.ndarray:
        """(features,) float64 from a value for each column that the view has, and else NaN."""
        values = np.full(len(self.columns), np.nan)
        values[self.columns] = own.cpu().numpy() if isinstance(own, Tensor) else own
        return values

    def gather(self, height: int, function: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """A (height, features) function of each standardised column, and (features,) deviations."""
        results, deviations = self._zeros(len(self.columns), height), self._zeros(len(self.columns))
        for block in self:
            results.index_copy_(0, block.columns, function(block.values).T)
            deviations.index_copy_(0, block.columns, block.deviations)
        return results.T, deviations

    def project(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """`gather` the products with (time, m) weights."""
        return self.gather(weights.shape[1], lambda values: product(values.T, weights).T)

    def filtered(self, means: np.ndarray, filters: Tensor) -> Tensor:
        """(time, m) ``(view - means) @ filters``. Features without a mean must have no weight."""
        origin, filters = self._tensor(np.nan_to_num(means)), filters.to(self.device)
        total = self._zeros(len(self.rows), filters.shape[1])
        for columns, raw in self._raw():
            total += product((raw - origin[columns].to(raw.dtype)).to(total), filters[columns])
        return total.index_fill_(0, self._tensor(np.flatnonzero(~self.rows)), 0)

    def _raw(self) -> Iterator[tuple[Tensor, Tensor]]:
        present = np.flatnonzero(self.columns)
        on_device, width = self._tensor(present), self._width()
        parts = [slice(start, start + width) for start in range(0, len(present), width)]
        blocks = (_as_tensor(self.take(present[part])) for part in parts)
        upload = _overlapped if self.device.type == "cuda" else _plainly
        return zip((on_device[part] for part in parts), upload(blocks, self.device), strict=True)

    def _width(self) -> int:
        if self.device.type != "cuda":
            wanted = min(max(_CACHED // len(self.rows), self.narrowest), WIDEST)
            return max(min(wanted, _CPU_VALUES // len(self.rows)), 64)
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        room = (torch.cuda.mem_get_info(self.device)[0] + cached) // (4 * _GPU_COPIES)
        return max(min(_GPU_VALUES, room) // len(self.rows), 64)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, dtype=self.dtype, device=self.device)


@cache
def side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for each device, as torch keeps memory and workspaces for every stream it has seen."""
    return torch.cuda.Stream(device)


def _as_tensor(values: np.ndarray | Tensor) -> Tensor:
    if isinstance(values, Tensor):
        return values
    shareable = values.flags.writeable and values.flags.aligned and min(values.strides) >= 0
    return torch.from_numpy(values if shareable else values.copy("K"))


def _plainly(blocks: Iterable[Tensor], device: torch.device) -> Iterator[Tensor]:
    return (block.to(device) for block in blocks)


def _overlapped(blocks: Iterable[Tensor], device: torch.device) -> Iterator[Tensor]:
    """Copy through pinned memory on a stream of its own, while the last block is worked on."""
    copying, working = side_stream(device), torch.cuda.current_stream(device)
    unfinished: deque[torch.cuda.Event] = deque()
    for block in blocks:
        if block.device.type == "cpu":
            # torch lends the pinned buffer to no one else until the copy from it has ended.
            pinned = torch.empty_like(block, pin_memory=True).copy_(block)
            with torch.cuda.stream(copying):
                block = pinned.to(device, non_blocking=True)
            working.wait_stream(copying)
            block.record_stream(working)
        yield block
        unfinished.append(working.record_event())
        if len(unfinished) > 1:  # or the host would run ahead, and fill the card
            unfinished.popleft().synchronize()
