"""Check one view's array, and find its missing samples and absent features."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from neuromvica.core.stream import Stream
from neuromvica.errors import InputError
from neuromvica.runtime.matrix import StoredView, as_slice
from neuromvica.views import Layout

_SIGNED = 16  # features that a row's signature is made from


@dataclass(frozen=True, eq=False)
class Recording:
    """A (time, features) view, with masks of the `rows` and `columns` that are not NaN.

    `places` has each feature's column in `source`, if they differ.
    """

    name: str
    source: np.ndarray | StoredView
    rows: np.ndarray
    columns: np.ndarray
    places: np.ndarray | None = None

    @classmethod
    def check(cls, name: str, array: Any) -> "Recording":
        """Raise unless `array` is numeric, and finite apart from whole rows and columns of NaN."""
        if isinstance(array, Recording):
            return array
        if isinstance(array, StoredView):
            return cls(name, array, array.rows, array.columns)
        values = as_matrix(name, array)
        with np.errstate(invalid="ignore", over="ignore"):
            columns = np.isfinite(values.sum(0))
        if columns.all():
            return cls(name, values, np.ones(len(values), bool), columns)
        missing = np.isnan(values)
        rows, columns = ~missing.all(1), ~missing.all(0)
        if np.count_nonzero(np.isfinite(values)) != rows.sum() * columns.sum():
            row, column = np.argwhere(~np.isfinite(values) & rows[:, None] & columns)[0]
            raise InputError(
                f"{name} has {values[row, column]} at row {row}, column {column}. Only whole rows "
                "(missing samples) or whole columns (absent features) may be NaN, and nothing may "
                "be infinite. Fill in that value, or set its row or column to NaN."
            )
        return cls(name, values, rows, columns)

    @property
    def shape(self) -> tuple[int, int]:
        """(time, features)."""
        return len(self.rows), len(self.columns)

    @property
    def stored(self) -> StoredView | None:
        """The source, if it is a stored view in these very columns."""
        return self.source if isinstance(self.source, StoredView) and self.places is None else None

    @property
    def key(self) -> str | None:
        """That of a stored view."""
        return self.stored.key if self.stored else None

    def moved(self, target: Layout, layout: Layout) -> "Recording":
        """The view, which is in `layout`, in the columns of one that matches it."""
        places = target.take(np.arange(len(self.columns), dtype=float), layout)
        known, places = ~np.isnan(places), np.nan_to_num(places).astype(int)
        return replace(self, columns=known & self.columns[places], places=places)

    def take(self, columns: np.ndarray) -> np.ndarray:
        """(time, n) some rising columns that the view has."""
        columns = columns if self.places is None else self.places[columns]
        if not isinstance(self.source, StoredView):
            chosen = as_slice(columns)
            if isinstance(chosen, slice) or self.source.flags.f_contiguous:
                return self.source[:, chosen]
            return self.source.take(chosen, axis=1)  # several times faster than indexing
        order = columns.argsort()
        return self.source.take(columns[order])[:, as_slice(order.argsort())]

    def stream(self, device: torch.device) -> Stream:
        """The view as the core reads it."""
        return Stream(self.take, self.rows, self.columns, device)

    def check_deviations(self, deviations: np.ndarray) -> None:
        """Raise unless some feature varies, and none overflows."""
        if not (np.isfinite(deviations).all() and deviations.any()):
            raise InputError(
                f"{self.name} is constant, or its values are beyond 1e-18 to 1e16 in size. "
                "Leave it out, or rescale it."
            )

    def signatures(self, fitted: np.ndarray) -> np.ndarray:
        """A hash of each present row, by which training samples are recognised later.

        `fitted` marks the (features,) that the view had in training.
        """
        known = np.flatnonzero(fitted)
        known = known[:: -(-len(known) // _SIGNED)]
        chosen = np.full((len(self.rows), len(known)), np.nan, np.float32)
        if (has := self.columns[known]).any():
            chosen[:, has] = self.take(known[has])
        bits = chosen[self.rows].view(np.uint32).astype(np.int64)
        return bits @ np.int64(1_000_003) ** np.arange(bits.shape[1])


def as_matrix(name: str, array: Any) -> np.ndarray:
    """`array` as a 2-D array of float32 or float64, without a copy if it is one already."""
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(float), np.nan)
    try:
        values = np.asarray(array)
        if values.dtype.kind not in "biufO":
            raise TypeError(f"it holds {values.dtype} values")
        values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of real numbers: {error}.") from error
    if values.ndim != 2 or not values.size:
        raise InputError(f"{name} has shape {values.shape}. Pass a (time, features) array.")
    return values


def run_numbers(runs: Any, n_samples: int) -> np.ndarray:
    """Number the stretches of equal labels in (time,) `runs`. None is one run."""
    if runs is None:
        return np.zeros(n_samples, np.int64)
    labels = np.asarray(runs)
    if labels.shape != (n_samples,):
        raise InputError(
            f"runs has shape {labels.shape}. Pass one label for each of the {n_samples} samples."
        )
    return np.concatenate([[0], np.cumsum(labels[1:] != labels[:-1])])


def as_components(components: Any, k: int, n_views: int) -> torch.Tensor:
    """(views, time, k) float32, from that shape or from one (time, k) array for all views."""
    values = np.asarray(components)
    if (
        values.dtype.kind not in "iuf"
        or values.shape[:-2] not in ((), (n_views,))
        or values.ndim < 2
        or values.shape[-1] != k
    ):
        raise InputError(
            f"The components have shape {values.shape} and type {values.dtype}. Pass numbers of "
            f"shape (time, {k})" + (f" or ({n_views}, time, {k})." if n_views > 1 else ".")
        )
    return torch.from_numpy(values.astype(np.float32)).expand(n_views, -1, -1)
