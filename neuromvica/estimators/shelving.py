"""Keep the views' coders out of memory. A whole brain's filters and maps are large."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from neuromvica.core.encoder import Encoder
from neuromvica.core.model import Coder
from neuromvica.estimators.jobs import spread
from neuromvica.runtime.lazy import Lazy
from neuromvica.runtime.store import Kept, Scratch

ARRAYS = ("filters", "patterns", "deviations", "points")


@dataclass(frozen=True, eq=False)
class Shelved:
    """A coder whose `ARRAYS` are in a store."""

    arrays: dict[str, Kept]
    encoder: Encoder

    @classmethod
    def of(cls, coder: Coder, scratch: Scratch) -> "Shelved":
        """Put a coder away."""
        arrays = {name: scratch.keep(getattr(coder, name).contiguous().numpy()) for name in ARRAYS}
        return cls(arrays, coder.encoder)

    def coder(self) -> Coder:
        """Read it."""
        tensors: dict[str, Tensor] = {
            name: torch.from_numpy(np.asarray(array)) for name, array in self.arrays.items()
        }
        return Coder(encoder=self.encoder, **tensors)


def collect(
    device: torch.device, size: int, make: Callable[[int], Coder], count: int
) -> Lazy[Coder]:
    """Make and shelve each view's coder. `size` is the number of values in a view."""
    scratch = Scratch()
    shelved = spread(lambda view: Shelved.of(make(view), scratch), range(count), device, size)
    return Lazy(Shelved.coder, shelved)
