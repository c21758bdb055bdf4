"""Which figures a result has. Each is None where it does not apply."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from neuromvica.bids.regressors import load_regressors
from neuromvica.errors import InputError
from neuromvica.plotting import brain, checks, series
from neuromvica.plotting.anatomy import Anatomy
from neuromvica.plotting.chart import SEQUENTIAL, Picture, Scale
from neuromvica.plotting.modality import Modality
from neuromvica.report.contents import Components
from neuromvica.report.page.result import Result
from neuromvica.spaces.channels import ChannelSpace

_EVENT_SUBJECTS, _NAMED = 5, 4


class Figures:
    """The maps shown are the group's, or where there are none those of one `example` subject."""

    def __init__(self, result: Result, found: Sequence[Components]) -> None:
        self.result, views, evaluation = result, result.views, result.statistics.evaluation
        group = found[0]
        self.example = views.subjects[0] if group.maps is None else None
        self.shown = found[1] if self.example else group
        self.maps = np.asarray(self.shown.maps)
        self.anatomy, self.scale = Anatomy.of(self.shown.space), brain.map_scale(self.maps)
        self.slices = brain.slices(self.anatomy) if result.k else None
        self.surface = brain.surface(self.anatomy) if result.k else None
        heldout = evaluation.heldout_components if evaluation else None
        self.courses = series.Courses(group.series[None] if heldout is None else heldout, views)
        self.curves = evaluation.lag_curves if evaluation else None
        self.passed, tests = None, result.tests
        if evaluation and tests and tests.get("least_map_p", 1) <= tests["alpha"]:
            self.passed = np.nan_to_num(np.asarray(evaluation.thresholded_maps)) != 0
        self.modality = None
        if result.k and isinstance(space := views.spaces[-1], ChannelSpace):
            self.modality = Modality(space, result.model.maps_[-1])

    def component(self, index: int) -> dict[str, Any]:
        """One component's figures, and a few words on where it is strongest."""
        values, curves, events = self.maps[index], self.curves, self.events
        passed = None if self.passed is None else self.passed[index]
        if curves is not None and events is not None:
            events = events[series.strongest(curves, index).regressor.head(series.CURVES)]
        names, bars = self.shown.space.feature_names, None
        if not self.surface and (self.anatomy.vertices or not self.slices):
            bars = brain.weights(values, names, np.nanmax(np.abs(self.maps)))
        top = np.argsort(-np.abs(np.nan_to_num(values)), kind="stable")[:_NAMED]
        return {
            "surface": self.surface and self.surface.picture(values, self.scale, passed),
            "slices": self.slices and self.slices.picture(values, self.scale, passed),
            "bars": bars,
            "strongest": [(names[i], values[i]) for i in top] if names and not bars else [],
            "passed": None if passed is None else int(passed.sum()),
            "course": series.time_course(self.courses, index, events),
            "spectrum": series.spectrum(self.courses, index),
            "lags": None if curves is None else series.lag_curves(curves, index),
            "modality": self.modality and self.modality.weights(index),
            "topographies": self.modality and self.modality.topographies(index),
        }

    def checks(self) -> dict[str, Any]:
        """The figures of the whole result."""
        result, views, fit = self.result, self.result.views, self.result.fit
        tested, order, stage = result.tests, fit["reduction"].get("held_out"), fit.get("nonlinear")
        return {
            "sharing": tested and checks.sharing(result.table("metrics"), result.table("control")),
            "alignment": tested and checks.alignment(self.courses, 0),
            "segments": "segments" in views.provenance and checks.segments(views),
            "subjects": tested
            and checks.subject_quality(result.table("subjects"), result.suspects),
            "coverage": result.coverage and checks.subject_coverage(result.coverage),
            "coverage_map": self._coverage_map(),
            "order": order and checks.model_order(order, result.k),
            "training": stage and checks.training(stage),
        }

    def _coverage_map(self) -> Picture | None:
        sheet = self.surface if self.anatomy.mesh else self.slices
        if sheet is None or self.example or self.shown.coverage is None or self.result.views.joined:
            return None
        scale = Scale(0, 100, "Subjects (%)", SEQUENTIAL)
        return sheet.picture(100 * self.shown.coverage, scale)

    @cached_property
    def events(self) -> pd.DataFrame | None:
        """The annotations, or else any events of the first few subjects."""
        views, asked = self.result.views, self.result.record["Settings"]["annotations"]
        with suppress(InputError, OSError), warnings.catch_warnings(action="ignore"):
            if asked is not None:
                return load_regressors(views, asked)
            return load_regressors(views[:_EVENT_SUBJECTS], "events")
        return None
