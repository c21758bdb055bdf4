"""Figures as plain data. Each is defined once; matplotlib and the report's page both draw it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

INK, GREY, PALE = "#1c2733", "#79838e", "#c9cfd6"
BLUE, SKY, ORANGE, RED, GREEN = "#1f63a8", "#b9d4ee", "#d97a0b", "#c22f3a", "#2b8a62"
PALETTE = (BLUE, ORANGE, GREEN, "#9b59b6", RED, "#3aa7c4", "#8c6d31", "#d670a8")
DIVERGING = ("#0b3c8c", "#2678d4", "#8fc3f0", "#ffffff", "#fcb273", "#e8492a", "#99001f")
SEQUENTIAL = ("#ffffff", "#8fc3f0", "#2678d4")
_MOST_LABELS = 16


def rgb(colours: Sequence[str]) -> np.ndarray:
    """(colours, 3) bytes."""
    return np.array([[*bytes.fromhex(colour[1:])] for colour in colours], np.uint8)


@dataclass(frozen=True)
class Scale:
    """Evenly spaced `colours` from `low` to `high`. Values beyond take the colours of the ends."""

    low: float
    high: float
    label: str
    colours: Sequence[str] = DIVERGING

    @classmethod
    def around_zero(cls, size: float, label: str) -> "Scale":
        """A diverging scale that reaches `size`, to two digits."""
        size = float(f"{size:.2g}") if size > 0 else 1.0
        return cls(-size, size, label)

    @cached_property
    def table(self) -> np.ndarray:
        """(255, 3) bytes."""
        places, stops = np.linspace(0, len(self.colours) - 1, 255), np.arange(len(self.colours))
        channels = [np.interp(places, stops, channel) for channel in rgb(self.colours).T]
        return np.column_stack(channels).round().astype(np.uint8)

    def paint(self, values: np.ndarray, missing: str = "#ffffff") -> np.ndarray:
        """(..., 3) bytes for (...) values."""
        shares = ((values - self.low) / (self.high - self.low)).clip(0, 1)
        rows = np.nan_to_num(np.rint(254 * shares), nan=255).astype(np.uint8)
        return np.vstack([self.table, rgb([missing])]).take(rows, 0)


@dataclass(frozen=True)
class Axis:
    """From `low`, at the left or bottom, to `high`. Without `ticks` it has round numbers."""

    label: str
    low: float
    high: float
    ticks: Mapping[float, str] | None = None

    @classmethod
    def over(cls, label: str, *values: Any, margin: float = 0.06) -> "Axis":
        """One that holds all finite values."""
        known = np.concatenate([np.ravel(np.asarray(part, float)) for part in values])
        known = known[np.isfinite(known)]
        low, high = (known.min(), known.max()) if len(known) else (0, 0)
        room = margin * (high - low) if high > low else 1
        return cls(label, float(low - room), float(high + room))

    @classmethod
    def of_names(cls, label: str, names: Sequence[Any], most: int = _MOST_LABELS) -> "Axis":
        """Places 0, 1, ... for some names, of which `most` are shown."""
        shown = range(0, len(names), max(-(-len(names) // most), 1))
        return cls(label, -0.5, len(names) - 0.5, {place: str(names[place]) for place in shown})

    def reversed(self) -> "Axis":
        """The same, running the other way, as rows of a table do."""
        return Axis(self.label, self.high, self.low, self.ticks)


@dataclass(frozen=True, eq=False)
class Mark:
    """Points, which a NaN interrupts. A band fills from `base` to `y`."""

    kind: Literal["line", "dashes", "dots", "band"]
    x: Any
    y: Any
    colour: str
    label: str = ""
    base: Any = 0.0


def strokes(starts: Any, ends: Any) -> np.ndarray:
    """One coordinate of separate straight lines, for a `Mark`."""
    return np.column_stack(np.broadcast_arrays(starts, ends, np.nan)).ravel()


def rule(across: Axis, levels: Any, label: str = "", colour: str = GREY) -> Mark:
    """Dashed horizontal lines."""
    ends = np.full(np.size(levels), across.high)
    return Mark("dashes", strokes(across.low, ends), strokes(levels, levels), colour, label)


def uprights(places: Any, low: Any, high: Any, colour: str, label: str = "") -> Mark:
    """Vertical lines."""
    places, low, high = np.broadcast_arrays(places, low, high)
    return Mark("line", strokes(places, places), strokes(low, high), colour, label)


@dataclass(frozen=True, eq=False)
class Chart:
    """Marks on two axes, over any (rows, columns, 3) `image` that fills them from the top left."""

    x: Axis
    y: Axis
    marks: Sequence[Mark] = ()
    image: np.ndarray | None = None
    scale: Scale | None = None


@dataclass(frozen=True, eq=False)
class Picture:
    """A (rows, columns, 3) image of square pixels, and `notes` centred at a column and row."""

    image: np.ndarray
    notes: Sequence[tuple[float, float, str]]
    scale: Scale
