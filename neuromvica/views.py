"""Recordings on one clock: the only thing that passes from loaders to models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any, Protocol, overload

import numpy as np
from numpy.typing import ArrayLike

from neuromvica.errors import InputError
from neuromvica.runtime.matrix import StoredView

AFFINE_TOLERANCE_MM = 1e-3


@dataclass(frozen=True, eq=False)
class Layout:
    """What a view's columns are, as plain data that a saved model can hold.

    Attributes
    ----------
    name
        The coordinate system, such as a template or an atlas. Columns can be matched between
        two layouts only if they have the same name and grid.
    ids
        (features,) unique identifiers: parcel names, or voxels' positions in the grid as
        ``np.ravel_multi_index(ijk, shape, order="F")``, the order in which NIfTI stores them.
    shape, affine
        The voxel grid and its (4, 4) map to millimetres; None where there is no grid.
    """

    name: str
    ids: np.ndarray
    shape: tuple[int, ...] | None = None
    affine: np.ndarray | None = None

    def matches(self, other: "Layout") -> bool:
        """Whether an identifier means the same feature in both layouts."""
        if (self.name, self.shape) != (other.name, other.shape):
            return False
        if self.affine is None or other.affine is None:
            return self.affine is other.affine
        return np.allclose(self.affine, other.affine, rtol=0, atol=AFFINE_TOLERANCE_MM)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Layout)
            and self.matches(other)
            and np.array_equal(self.ids, other.ids)
        )

    def take(self, values: np.ndarray, source: "Layout") -> np.ndarray:
        """Move (..., features) values from a matching layout to this one, with NaN for the rest."""
        _, ours, theirs = np.intersect1d(self.ids, source.ids, return_indices=True)
        moved = np.full((*values.shape[:-1], len(self.ids)), np.nan, values.dtype)
        moved[..., ours] = values[..., theirs]
        return moved

    @property
    def positions(self) -> np.ndarray | None:
        """(features, 3) coordinates in millimetres, where there is a grid."""
        if self.shape is None or self.affine is None:
            return None
        ijk = np.column_stack(np.unravel_index(self.ids, self.shape, order="F"))
        return ijk @ self.affine[:3, :3].T + self.affine[:3, 3]


class Space(Protocol):
    """A file format's way back from columns to an image. `neuromvica.spaces` has one per format."""

    @property
    def layout(self) -> Layout:
        """What the columns are."""

    @property
    def entities(self) -> Mapping[str, str]:
        """The BIDS entities that name this space in outputs, such as ``space`` and ``seg``."""

    @property
    def feature_names(self) -> Sequence[str] | None:
        """Column names, where a table of weights makes sense."""

    @property
    def has_image(self) -> bool:
        """Whether `to_image` works; it does not for parcels without an atlas."""

    @property
    def extension(self) -> str:
        """That of the images' files."""

    @property
    def hemispheres(self) -> Sequence[str]:
        """The hemispheres that have an image each, in formats that keep them apart."""

    def to_image(self, maps: np.ndarray) -> Any:
        """Turn (features,) or (maps, features) values into a float32 image, or a dict of them."""


@dataclass(frozen=True, eq=False)
class Joined:
    """What the rows are where the views are modalities, and subjects follow each other in time.

    Attributes
    ----------
    subjects
        (time,) each row's subject.
    moments
        (time,) a number that is the same for the same moment of all subjects' runs or stimulus.
    phases
        (time,) how far through its stimulus each row is, from 0 to 1. None at rest.
    """

    subjects: np.ndarray
    moments: np.ndarray
    phases: np.ndarray | None


@dataclass(frozen=True, eq=False, repr=False)
class Views(Sequence[np.ndarray]):
    """A sequence of (time, features) float32 arrays whose rows are the same moments.

    A row of NaN is a missing sample and a column of NaN is an absent feature. An integer or a
    label gives one array; a slice, or a list of either, gives a smaller `Views`.

    Attributes
    ----------
    arrays, labels, spaces
        One array, one unique label (``"sub-01"``) and one feature space per view. In a large
        study the arrays are on disk, and indexing the `Views` reads one, as a read-only array.
    runs
        (time,) the name of each sample's segment, such as ``"run-1"``.
    times
        (time,) each sample's time in its segment, in seconds.
    tr
        Seconds between samples.
    entities
        The BIDS entities that all views have in common apart from their space, such as ``task``.
    cleaning
        The cleaning settings, as JSON values. A model fitted on these views stores them.
    provenance
        Source files, exclusions, coverage and notices, as JSON values.
    joined
        For paired modalities, whose row is whose. Otherwise None.
    """

    arrays: Sequence[np.ndarray | StoredView]
    labels: Sequence[str]
    spaces: Sequence[Space]
    runs: np.ndarray
    times: np.ndarray
    tr: float
    entities: Mapping[str, str] = field(default_factory=dict)
    cleaning: Mapping[str, Any] = field(default_factory=dict)
    provenance: Mapping[str, Any] = field(default_factory=dict)
    joined: Joined | None = None

    @property
    def subjects(self) -> list[str]:
        """The subjects' labels: those of the views, or of the rows where subjects are joined."""
        return list(
            self.labels if self.joined is None else dict.fromkeys(self.joined.subjects.tolist())
        )

    def __len__(self) -> int:
        return len(self.labels)

    @overload
    def __getitem__(self, key: int | str) -> np.ndarray: ...
    @overload
    def __getitem__(self, key: slice | list[int] | list[str]) -> "Views": ...
    def __getitem__(self, key: Any) -> "np.ndarray | Views":
        if isinstance(key, int | np.integer | str):
            array = self.arrays[self._position(key)]
            if isinstance(array, StoredView):
                array = np.asarray(array)
                array.flags.writeable = False  # a change would be lost
            return array
        chosen = range(len(self))[key] if isinstance(key, slice) else [*map(self._position, key)]
        return replace(
            self,
            arrays=[self.arrays[i] for i in chosen],
            labels=[self.labels[i] for i in chosen],
            spaces=[self.spaces[i] for i in chosen],
        )

    def __repr__(self) -> str:
        widths = sorted({len(space.layout.ids) for space in self.spaces})
        return (
            f"Views({len(self)} views, {len(self.runs)} samples in {len(set(self.runs))} "
            f"segment(s), {' or '.join(map(str, widths))} features, TR {self.tr:g} s)"
        )

    def _repr_html_(self) -> str:
        import pandas as pd

        columns = {
            "space": [space.layout.name for space in self.spaces],
            "features": [len(space.layout.ids) for space in self.spaces],
        }
        segments = ", ".join(map(str, dict.fromkeys(self.runs)))
        facts = {**self.entities, "segments": segments, **self.cleaning}
        listed = "; ".join(f"{key}: {value}" for key, value in facts.items() if value is not None)
        table = pd.DataFrame(columns, list(self.labels)).to_html(max_rows=12, border=0)
        return f"<p><b>{escape(repr(self))}</b><br>{escape(listed)}</p>{table}"

    def to_image(self, maps: ArrayLike, view: int | str = 0) -> Any:
        """Turn maps into an image in one view's space.

        Parameters
        ----------
        maps
            (features,) or (components, features) values.
        view
            The view's position or label.

        Returns
        -------
        A float32 nibabel image in the input's format, with one map per component. Absent features
        are zero. For GIFTI it is a dict of images, with the keys ``"L"`` and ``"R"``.
        """
        space = self.spaces[self._position(view)]
        values, width = np.asarray(maps, dtype=np.float32), len(space.layout.ids)
        if values.ndim not in (1, 2) or values.shape[-1] != width:
            raise InputError(
                f"maps has shape {values.shape}, but the view has {width} features. "
                f"Pass one view's maps, of shape (components, {width})."
            )
        return space.to_image(values)

    def _position(self, key: int | np.integer | str) -> int:
        if not isinstance(key, str):
            return range(len(self))[key]
        if key not in self.labels:
            raise InputError(f"No view is labelled {key!r}. Choose from {', '.join(self.labels)}.")
        return self.labels.index(key)
