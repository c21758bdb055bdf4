"""A view that stays in the store, and is put together from its runs a few columns at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from neuromvica.runtime.store import Kept, Store, make_key


@dataclass(frozen=True, eq=False)
class Part:
    """One run's share of a view.

    Attributes
    ----------
    key, values
        A cleaned run: (own features, volumes), so that some features are one stretch of a file.
    columns
        (features,) which of the view's features the run has.
    rows, weights
        The rising rows that it adds to, and their sparse (rows, volumes) weights.
    """

    key: str
    values: Kept
    columns: np.ndarray
    rows: np.ndarray
    weights: Any

    @cached_property
    def stretches(self) -> list[tuple[slice, slice]]:
        """Each stretch of successive rows: where it is in the view, and among `rows`."""
        ends = [*np.flatnonzero(np.diff(self.rows) != 1) + 1, len(self.rows)]
        return [
            (slice(self.rows[start], self.rows[end - 1] + 1), slice(start, end))
            for start, end in pairwise([0, *ends])
        ]

    def take(self, columns: np.ndarray) -> np.ndarray:
        """(columns, rows) for rising features that the run has."""
        first, span = columns[0], self.columns[columns[0] : columns[-1] + 1]
        places = np.count_nonzero(self.columns[:first]) + span.cumsum()[columns - first] - 1
        values = self.values[as_slice(places)]
        if self.weights.nnz == len(self.rows) and (self.weights.data == 1).all():
            return values[:, as_slice(self.weights.indices)]
        return (self.weights @ values.T).T


@dataclass(frozen=True, eq=False)
class StoredView:
    """The sum of some `parts`, which has the (features,) `columns` and `length` rows."""

    label: str
    store: Store
    parts: Sequence[Part]
    length: int
    columns: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """(time, features)."""
        return self.length, len(self.columns)

    @cached_property
    def rows(self) -> np.ndarray:
        """(time,) which rows are not missing."""
        return np.isin(np.arange(self.length), np.concatenate([x.rows for x in self.parts]))

    @cached_property
    def key(self) -> str:
        """What decides the values. Columns that the view lacks, for others' sake, do not count."""
        own = [
            [x.key, x.columns[self.columns], self.columns[x.columns], x.rows, x.weights.data]
            for x in self.parts
        ]
        volumes = [[x.weights.indptr, x.weights.indices] for x in self.parts]
        return make_key(self.label, self.length, own, volumes)

    def take(self, columns: np.ndarray) -> np.ndarray:
        """(time, columns) for rising features that the view has, with zeros in missing rows."""
        first = self.parts[0]
        if len(self.parts) == 1 and len(first.rows) == self.length:
            return np.ascontiguousarray(first.take(columns)).T
        total = np.zeros((len(columns), self.length), np.float32)
        for part in self.parts:
            (has,) = np.nonzero(part.columns[columns])
            if len(has):
                values, places = part.take(columns[has]), as_slice(has)
                for rows, own in part.stretches:
                    total[places, rows] += values[:, own]
        return total.T

    def filled(self, columns: np.ndarray) -> np.ndarray:
        """(time, columns) for any rising features, with NaN for all that is missing."""
        values = np.full((len(columns), self.length), np.nan, np.float32)
        (places,) = np.nonzero(self.columns[columns])
        for start in range(0, len(places), 4096):
            some = places[start : start + 4096]
            values[some] = self.take(columns[some]).T
        values[:, ~self.rows] = np.nan
        return values.T

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.filled(np.arange(len(self.columns))), dtype)


def as_slice(positions: np.ndarray) -> np.ndarray | slice:
    """Successive positions as a slice, which indexes without a copy, and others as they are."""
    successive = len(positions) and (np.diff(positions) == 1).all()
    return slice(positions[0], positions[-1] + 1) if successive else positions
