"""Means of another space's columns over the parcels of an atlas."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from neuromvica.views import Layout, Space


@dataclass(frozen=True, eq=False)
class ParcellatedSpace:
    """`parcels` holds the column here of each column of `inner`, or -1 for one in no parcel."""

    name: str
    feature_names: Sequence[str]
    inner: Space
    parcels: np.ndarray

    has_image = True
    hemispheres = ()

    @property
    def entities(self) -> Mapping[str, str]:
        """The inner space's, and the atlas."""
        return {**self.inner.entities, "seg": self.name}

    @property
    def extension(self) -> str:
        """That of the images."""
        return self.inner.extension

    @cached_property
    def layout(self) -> Layout:
        """What the columns are."""
        return Layout(self.name, np.array(self.feature_names))

    def to_image(self, maps: np.ndarray) -> Any:
        """Paint (features,) or (maps, features) values into the inner space."""
        return self.inner.to_image(np.where(self.parcels < 0, np.nan, maps[..., self.parcels]))

    def read(
        self, inner: Callable[[np.ndarray, np.ndarray], None], out: np.ndarray, rows: np.ndarray
    ) -> None:
        """Average a run's finite columns. A parcel with none comes out flat."""
        values = np.zeros((len(out), len(self.parcels)), np.float32)
        inner(values, rows)
        usable = (self.parcels >= 0) & np.isfinite(values.sum(0))
        (members,) = np.nonzero(usable)
        parcels = self.parcels[members]
        weights = (1 / np.bincount(parcels)[parcels]).astype(np.float32)
        means = sparse.csr_array((weights, (parcels, members)), (out.shape[1], len(usable)))
        for row, volume in zip(out, values, strict=True):
            row[:] = means @ volume
