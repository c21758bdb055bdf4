"""Turn what the user passes into checked views, for a fit or for a fitted model."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuromvica.core.coarse import neighbourhoods
from neuromvica.core.fit import Data
from neuromvica.core.splits import People
from neuromvica.core.summary import MAX_BLOCKS, summary_width
from neuromvica.errors import DataWarning, InputError
from neuromvica.estimators.recording import Recording, as_matrix, run_numbers
from neuromvica.views import Joined, Layout, Views

MIN_SAMPLES = 24
SAMPLES_PER_COMPONENT = 4
MAX_VIEWS = 1000
MAX_SIDE = 20_000  # the smaller of a view's samples and features
MAX_SUMMARY = 4 * 10**9  # views times samples times that side


@dataclass(frozen=True, eq=False)
class Timeline:
    """The training clock, as `Views` describe it. Plain arrays count samples, and have no `tr`."""

    runs: np.ndarray
    times: np.ndarray
    tr: float | None
    entities: Mapping[str, str]
    joined: Joined | None = None

    @classmethod
    def of(cls, views: Any, runs: Any, n_samples: int) -> "Timeline":
        """The clock of some views. `runs` are labels that the user gave, or None."""
        numbers = run_numbers(runs, n_samples)
        if not isinstance(views, Views):
            return cls(numbers.astype(str), np.arange(n_samples, dtype=float), None, {})
        names = np.asarray(views.runs if runs is None else numbers).astype(str)
        return cls(
            names, np.asarray(views.times, float), views.tr, dict(views.entities), views.joined
        )


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a model remembers of its training views.

    Attributes
    ----------
    labels, layouts, cleaning
        From `Views`; None for plain arrays.
    means
        Each view's (features,) means, NaN for absent features.
    signatures
        Each view's `Recording.signatures`.
    timeline
        What the rows of the shared response are.
    n_added
        How many views, the last ones, were added after the fit.
    """

    labels: list[str] | None
    layouts: list[Layout] | None
    cleaning: Mapping[str, Any] | None
    means: list[np.ndarray]
    signatures: list[np.ndarray]
    timeline: Timeline
    n_added: int = 0

    @property
    def original(self) -> "Inputs":
        """The views of the fit, which define the group."""
        return self.select(range(len(self.means) - self.n_added))

    def select(self, views: Sequence[int]) -> "Inputs":
        """Some of the views."""
        lists = {key: getattr(self, key) for key in ("labels", "layouts", "means", "signatures")}
        chosen: dict[str, Any] = {key: x and [x[i] for i in views] for key, x in lists.items()}
        return replace(self, **chosen, n_added=0)

    @property
    def share_a_space(self) -> bool:
        """Whether a column means the same in every view. Arrays of one width are taken to."""
        if self.layouts is None:
            return len({len(means) for means in self.means}) == 1
        return all(layout == self.layouts[0] for layout in self.layouts)

    def name(self, view: int) -> str:
        """What messages call a view."""
        return self.labels[view] if self.labels else f"view {view}"

    def position(self, view: Any, argument: str = "view") -> int:
        """The position of a view that is given by position or by label."""
        count = len(self.means)
        if isinstance(view, str) and view in (self.labels or ()):
            return (self.labels or []).index(view)
        if (
            isinstance(view, int | np.integer)
            and not isinstance(view, bool)
            and -count <= view < count
        ):
            return int(view) % count
        labels = f", or one of {', '.join(self.labels)}" if self.labels else ""
        raise InputError(f"{argument} is {view!r}. Use a position from 0 to {count - 1}{labels}.")

    def match(self, views: Any) -> Iterator[tuple[int, Recording]]:
        """Each given view's position in the model, and its data in the model's columns."""
        if isinstance(views, Views) and self.layouts is not None:
            self.check_cleaning(views)
            for label, array, space in zip(views.labels, views.arrays, views.spaces, strict=True):
                view = self.position(label, "A view's label")
                yield view, Recording.check(label, self.in_own_columns(view, array, space.layout))
            return
        if _count(views) not in (len(self.means), len(self.means) - self.n_added):
            raise InputError(
                f"{len(views)} views were passed to a model of {len(self.means)}. Arrays are "
                "matched by position, so pass them all, with NaN for those that you lack."
            )
        for view, recording in enumerate(_checked(views)):
            if recording.values.shape[1] != len(self.means[view]):
                raise InputError(
                    f"{recording.name} has shape {recording.values.shape}, but was fitted with "
                    f"{len(self.means[view])} features. Pass (time, features) arrays, in order."
                )
            yield view, recording

    def in_own_columns(self, view: int, array: np.ndarray, layout: Layout) -> np.ndarray:
        """An array in `layout`, moved to the columns of a fitted view."""
        own = (self.layouts or [])[view]
        if layout == own:
            return array
        if not own.matches(layout):
            raise InputError(
                f"{self.name(view)} is in {layout.name}, and was fitted in {own.name}. They differ "
                "in space, atlas, grid or affine. Load it as before."
            )
        return own.take(array, layout)

    def check_cleaning(self, views: Views) -> None:
        """Warn if views were not cleaned as the training views were."""
        fitted = self.cleaning or {}
        changed = [key for key in fitted if views.cleaning.get(key) != fitted[key]]
        if changed:
            warnings.warn(
                f"These views were cleaned differently from the model's: {', '.join(changed)}. "
                "Load them with the same settings, which are in model.cleaning_.",
                DataWarning,
                stacklevel=5,
            )


def prepare(
    views: Any,
    runs: Any,
    k: int | None,
    pool: bool,
    device: torch.device,
    like: Inputs | None = None,
) -> tuple[Inputs, Data]:
    """Check views for a fit of k components. `pool` allows a filter common to all.

    Plain arrays take their labels, layouts and timeline from `like`.
    """
    if not 2 <= _count(views) <= MAX_VIEWS:
        raise InputError(
            f"There are {len(views)} views, and a fit takes 2 to {MAX_VIEWS}. Pass a list of "
            "(time, features) arrays. For one recording, use TemporalICA or ComonICA."
        )
    joined = like.timeline.joined if like else getattr(views, "joined", None)
    if joined is None:
        check_size([getattr(view, "shape", ()) for view in views])
    rows, means, signatures = [], [], []
    for recording in _checked(views):
        if not recording.rows.any():
            raise InputError(f"{recording.name} is all NaN. Leave it out.")
        rows.append(recording.rows)
        means.append(recording.means())
        signatures.append(recording.signatures(means[-1]))
    timeline = like.timeline if like else Timeline.of(views, runs, len(rows[0]))
    inputs = Inputs(None, None, None, means, signatures, timeline)
    if like:
        inputs = replace(inputs, labels=like.labels, layouts=like.layouts)
    if isinstance(views, Views):
        layouts = [space.layout for space in views.spaces]
        inputs = replace(
            inputs, labels=list(views.labels), layouts=layouts, cleaning=dict(views.cleaning)
        )
    present, widths = np.array(rows), [len(own) for own in means]
    _check_samples(inputs, present, k)

    def read(view: int) -> tuple[Tensor, Tensor]:
        values = as_matrix(inputs.name(view), views[view])
        recording = Recording(inputs.name(view), values, rows[view], ~np.isnan(means[view]))
        standardised, deviations = recording.standardised(means[view])
        return torch.from_numpy(standardised).to(device), torch.from_numpy(deviations).to(device)

    positions = None
    if pool and inputs.share_a_space:
        grid = inputs.layouts[0].positions if inputs.layouts else None
        positions = (
            torch.tensor(np.arange(widths[0])[:, None] if grid is None else grid).to(device).float()
        )
        if inputs.layouts and grid is None and widths[0] > MAX_BLOCKS:  # surfaces have no grid
            positions = neighbourhoods([read(view)[0] for view in range(min(len(widths), 3))])
    people = None
    if joined is not None:
        groups = torch.from_numpy(np.unique(joined.subjects, return_inverse=True)[1]).to(device)
        people = People(
            groups, None if joined.phases is None else torch.tensor(joined.phases).to(device)
        )
    numbers = torch.from_numpy(run_numbers(timeline.runs, present.shape[1])).to(device)
    return inputs, Data(
        read,
        torch.from_numpy(present).to(device)[..., None].float(),
        numbers,
        widths,
        positions,
        people,
    )


def _count(views: Any) -> int:
    if not isinstance(views, Views | list | tuple) and getattr(views, "ndim", 0) != 3:
        raise InputError(
            f"The views are a {type(views).__name__}{getattr(views, 'shape', '')}. Pass Views, a "
            "list of (time, features) arrays, or one (views, time, features) array."
        )
    return len(views)


def _checked(views: Sequence[Any]) -> Iterator[Recording]:
    names = views.labels if isinstance(views, Views) else [f"view {i}" for i in range(len(views))]
    first = None
    for name, array in zip(names, views, strict=True):
        recording = Recording.check(name, array)
        shape = recording.values.shape
        first = first or shape
        if shape[0] != first[0]:
            remedy = "Rows must be the same moments in every view: fill missing ones with NaN."
            if shape[1] == first[1]:
                remedy = (
                    f"If these are (features, time), transpose them: [x.T for x in views]. {remedy}"
                )
            raise InputError(f"{name} has shape {shape}, but {names[0]} has {first}. {remedy}")
        yield recording


def check_size(shapes: list[tuple[int, ...]]) -> None:
    """Refuse from the shapes alone, before any value is read."""
    if any(len(shape) != 2 for shape in shapes):
        return
    n_views, n_samples, widths = len(shapes), shapes[0][0], [shape[1] for shape in shapes]
    side = summary_width(n_samples, widths)
    if side > MAX_SIDE or n_views * n_samples * side > MAX_SUMMARY:
        raise InputError(
            f"{n_views} views of {n_samples} samples and {max(widths)} features are too large. The "
            f"smaller of samples and features may be {MAX_SIDE:,}, and views times samples times "
            f"that may be {MAX_SUMMARY:,}. Use parcels, a mask or fewer samples."
        )


def _check_samples(inputs: Inputs, present: np.ndarray, k: int | None) -> None:
    counts = (present & (present.sum(0) > 1)).sum(1)
    # A view that lacks runs leans on the others, so only the fullest needs the whole number.
    for view, each in ((counts.argmax(), SAMPLES_PER_COMPONENT), (counts.argmin(), 2)):
        if counts[view] < (needed := max(MIN_SAMPLES, each * (k or 1))):
            raise InputError(
                f"{inputs.name(int(view))} has {counts[view]} samples that another view has too, "
                f"and needs {needed}: {each} a component, and {MIN_SAMPLES} at least. Ask for "
                "fewer components or leave the view out. Arrays are (time, features)."
            )
