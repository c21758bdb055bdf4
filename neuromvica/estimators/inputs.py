"""What a model remembers of its views, and how other views are matched with them."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from neuromvica.errors import DataWarning, InputError
from neuromvica.estimators.recording import Recording, run_numbers
from neuromvica.runtime.lazy import Lazy
from neuromvica.views import Joined, Layout, Views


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
    keys
        Each fitted view's `Recording.key`. They are not saved.
    """

    labels: list[str] | None
    layouts: list[Layout] | None
    cleaning: Mapping[str, Any] | None
    means: Lazy[np.ndarray]
    signatures: list[np.ndarray]
    timeline: Timeline
    n_added: int = 0
    keys: list[str | None] | None = None

    @cached_property
    def original(self) -> "Inputs":
        """The views of the fit, which define the group."""
        return self.select(range(len(self.means) - self.n_added))

    def select(self, views: Sequence[int]) -> "Inputs":
        """Some of the views."""
        lists = {key: getattr(self, key) for key in ("labels", "layouts", "signatures")}
        chosen: dict[str, Any] = {key: x and [x[i] for i in views] for key, x in lists.items()}
        return replace(self, **chosen, means=self.means.pick(views), n_added=0)

    @cached_property
    def share_a_space(self) -> bool:
        """See `one_space`."""
        return one_space(self.layouts, [means.shape[0] for means in self.means.sources])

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

    def seen(self, view: int, recording: Recording) -> np.ndarray:
        """Whether each of a recording's present rows was among a view's training samples."""
        return np.isin(recording.signatures(~np.isnan(self.means[view])), self.signatures[view])

    def match(self, views: Any) -> Iterator[tuple[int, Recording]]:
        """Each given view's position in the model, and its data in the model's columns."""
        if isinstance(views, Views) and self.layouts is not None:
            self.check_cleaning(views)
            for label, array, space in zip(views.labels, views.arrays, views.spaces, strict=True):
                view = self.position(label, "A view's label")
                yield view, self.in_own_columns(view, Recording.check(label, array), space.layout)
            return
        if count_views(views) not in (len(self.means), len(self.means) - self.n_added):
            raise InputError(
                f"{len(views)} views were passed to a model of {len(self.means)}. Arrays are "
                "matched by position, so pass them all, with NaN for those that you lack."
            )
        for view, recording in enumerate(checked_views(views)):
            if recording.shape[1] != len(self.means[view]):
                raise InputError(
                    f"{recording.name} has shape {recording.shape}, but was fitted with "
                    f"{len(self.means[view])} features. Pass (time, features) arrays, in order."
                )
            yield view, recording

    def in_own_columns(self, view: int, recording: Recording, layout: Layout) -> Recording:
        """A view in `layout`, moved to the columns of a fitted view."""
        own = (self.layouts or [])[view]
        if layout == own:
            return recording
        if not own.matches(layout):
            raise InputError(
                f"{self.name(view)} is in {layout.name}, and was fitted in {own.name}. They differ "
                "in space, atlas, grid or affine. Load it as before."
            )
        return recording.moved(own, layout)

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


def one_space(layouts: Sequence[Layout] | None, widths: Sequence[int]) -> bool:
    """Whether a column means the same in every view. Arrays of one width are taken to."""
    return len(set(widths)) == 1 if layouts is None else all(x == layouts[0] for x in layouts)


def count_views(views: Any) -> int:
    """The number of views, or an error if `views` is no collection of them."""
    if not isinstance(views, Views | list | tuple) and getattr(views, "ndim", 0) != 3:
        raise InputError(
            f"The views are a {type(views).__name__}{getattr(views, 'shape', '')}. Pass Views, a "
            "list of (time, features) arrays, or one (views, time, features) array."
        )
    return len(views)


def checked_views(views: Sequence[Any]) -> Iterator[Recording]:
    """Each view in turn, once it is known to be numeric and as long as the first."""
    names = views.labels if isinstance(views, Views) else [f"view {i}" for i in range(len(views))]
    first = None
    for name, array in zip(names, views.arrays if isinstance(views, Views) else views, strict=True):
        recording = Recording.check(name, array)
        shape = recording.shape
        first = first or shape
        if shape[0] != first[0]:
            remedy = "Rows must be the same moments in every view: fill missing ones with NaN."
            if shape[1] == first[1]:
                remedy = (
                    f"If these are (features, time), transpose them: [x.T for x in views]. {remedy}"
                )
            raise InputError(f"{name} has shape {shape}, but {names[0]} has {first}. {remedy}")
        yield recording
