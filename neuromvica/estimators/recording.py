"""Check one view's array, and find its missing samples and absent features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from neuromvica.errors import InputError

_SIGNED = 16  # features that a row's signature is made from


@dataclass(frozen=True, eq=False)
class Recording:
    """A (time, features) float array, with masks of the `rows` and `columns` that are not NaN."""

    name: str
    values: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def check(cls, name: str, array: Any) -> "Recording":
        """Raise unless `array` is numeric, and finite apart from whole rows and columns of NaN."""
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

    def means(self) -> np.ndarray:
        """(features,) float64 means, NaN for absent features."""
        kept = self.values if self.rows.all() else self.values[self.rows]
        return kept.sum(0, dtype=np.float64) / len(kept)

    def centred(self, means: np.ndarray) -> np.ndarray:
        """A float32 copy less `means`, with zeros where either is NaN."""
        result = np.empty(self.values.shape, np.float32)
        np.subtract(self.values, means.astype(self.values.dtype), out=result, casting="same_kind")
        result[~self.rows] = 0
        result[:, ~self.columns | np.isnan(means)] = 0
        return result

    def standardised(self, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A float32 copy with unit variance, and the deviations, which are 0 for flat features."""
        result = self.centred(means)
        deviations = np.sqrt(np.einsum("tf,tf->f", result, result) / np.float32(self.rows.sum()))
        rounding = max(2 * float(np.finfo(self.values.dtype).eps), 1e-11)
        varies = deviations > rounding * np.abs(np.nan_to_num(means))
        if not (np.isfinite(deviations).all() and varies.any()):
            raise InputError(
                f"{self.name} is constant, or its values are beyond 1e-18 to 1e16 in size. "
                "Leave it out, or rescale it."
            )
        deviations[~varies] = 0
        result *= np.divide(1, deviations, out=np.zeros_like(deviations), where=varies)
        return result, deviations

    def signatures(self, means: np.ndarray) -> np.ndarray:
        """A hash of each present row, by which training samples are recognised later."""
        known = np.flatnonzero(~np.isnan(means))
        chosen = self.values[:, known[:: -(-len(known) // _SIGNED)]][self.rows]
        bits = np.ascontiguousarray(chosen, np.float32).view(np.uint32).astype(np.int64)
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
