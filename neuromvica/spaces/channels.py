"""Another modality's channels, bands and lags as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from neuromvica.errors import InputError
from neuromvica.views import Layout


@dataclass(frozen=True, eq=False)
class ChannelSpace:
    """Each (channel, band) of `channels` at each of `lags` seconds, or once if those are None.

    `positions` has the sensors that are known to be on the scalp: metres to the right, front and
    top of the head's centre.
    """

    name: str
    channels: Sequence[tuple[str, str]]
    lags: np.ndarray | None
    positions: Mapping[str, np.ndarray] = field(default_factory=dict)

    has_image = False
    extension = ""
    hemispheres = ()

    @property
    def entities(self) -> Mapping[str, str]:
        """None: the modality is among the views' own."""
        return {}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each column: its ``channel``, ``band`` and ``lag``, where it has them."""
        lags = [np.nan] if self.lags is None else self.lags.round(6).tolist()
        rows = [(channel, band or None, lag) for channel, band in self.channels for lag in lags]
        return pd.DataFrame(rows, columns=["channel", "band", "lag"])

    @cached_property
    def feature_names(self) -> Sequence[str]:
        """Names such as ``Oz alpha 4 s``."""
        lags = [""] if self.lags is None else [f"{lag:g} s" for lag in self.lags]
        return [" ".join(filter(None, (*name, lag))) for name in self.channels for lag in lags]

    @cached_property
    def layout(self) -> Layout:
        """What the columns are."""
        return Layout(self.name, np.array(self.feature_names))

    def to_image(self, maps: np.ndarray) -> Any:
        """There is none."""
        raise InputError(f"{self.name} has no image. Its columns are listed in its space's table.")
