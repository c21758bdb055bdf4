"""The statistics of one analysis: its evaluation, its annotations, and the other tasks."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from neuromvica.bids.load import load
from neuromvica.bids.regressors import is_path, load_regressors
from neuromvica.bids.request import Request
from neuromvica.bids.survey import selected_task
from neuromvica.errors import FitWarning, InputError
from neuromvica.estimators import MultiViewICA
from neuromvica.estimators.arguments import check_count
from neuromvica.report.names import Kind
from neuromvica.report.statistics import Statistics
from neuromvica.stats import compare, evaluate, lag_curves
from neuromvica.stats.annotations import LAGS, best_lags, check_regressors, lag_steps
from neuromvica.stats.evaluation import LEAST_PERMUTATIONS, MOST_PERMUTATIONS
from neuromvica.stats.findings import evaluation_warnings
from neuromvica.stats.stability import STABLE
from neuromvica.views import Views


@dataclass(frozen=True)
class Inference:
    """The statistics that were asked for. See `analyze`."""

    request: Request
    permutations: int
    annotations: str | Path | Sequence[str | Path] | None
    replicate: str | None
    negative_control: str | None

    def __post_init__(self) -> None:
        if self.request.pair and self.annotations is not None:
            raise InputError("--annotations needs subjects on one clock, so drop it or --pair.")
        if self.request.lags is not None and not self.request.pair and self.annotations is None:
            raise InputError("--lags is for --pair or --annotations. Add one, or drop it.")
        if self.permutations != 0:
            limits = LEAST_PERMUTATIONS, MOST_PERMUTATIONS
            check_count("--permutations", self.permutations, *limits, "0 or ")
        elif self.annotations is not None or self._tasks:
            raise InputError(
                "--annotations, --replicate and --negative-control are tests, and --permutations 0 "
                "turns all tests off. Drop one or the other."
            )

    @property
    def settings(self) -> dict[str, Any]:
        """The request, with absolute paths."""
        words = [self.annotations] if isinstance(self.annotations, str | Path) else self.annotations
        if words is not None:
            words = [
                Path(word).expanduser().absolute() if is_path(word) else word for word in words
            ]
        tasks = {"replicate": self.replicate, "negative_control": self.negative_control}
        return {"permutations": self.permutations, "annotations": words, **tasks}

    @property
    def _lags(self) -> Any:
        return LAGS if self.request.lags is None else self.request.lags

    @property
    def _tasks(self) -> dict[Kind, str]:
        tasks = {Kind.REPLICATION: self.replicate, Kind.CONTROL: self.negative_control}
        return {kind: task for kind, task in tasks.items() if task is not None}

    def check_tasks(self) -> None:
        """Raise now, before any scan is read, if another task cannot be loaded."""
        if not self._tasks:
            return
        others = [other_task(self.request, task) for task in self._tasks.values()]
        found = [*map(selected_task, [self.request, *others])]
        if len(set(found)) < len(found):
            raise InputError(
                "--task, --replicate and --negative-control must name different tasks, and they "
                f"name {', '.join(found)}."
            )

    def regressors(self, views: Views) -> pd.DataFrame | None:
        """Read and check the annotations, so that a mistake in them does not wait for the fit."""
        if self.annotations is None:
            return None
        lag_steps(self._lags, views.tr, views.runs)
        return check_regressors(load_regressors(views, self.annotations), len(views.times))

    def run(
        self,
        model: MultiViewICA,
        views: Views,
        regressors: pd.DataFrame | None,
    ) -> Statistics:
        """Test a fitted model."""
        if not self.permutations:
            return Statistics()
        found = evaluate(model, views, permutations=self.permutations)
        for category, message in evaluation_warnings(found):
            warnings.warn(message, category, stacklevel=2)
        metrics, record = found.table.copy(), {"Statistics": found.record}
        tables = {Kind.METRICS: metrics, Kind.SUBJECTS: found.subjects, Kind.ORDER: found.order}
        if regressors is not None:
            curves = lag_curves(model, regressors, lags=self._lags, permutations=self.permutations)
            tables[Kind.ANNOTATIONS], found = best_lags(curves), replace(found, lag_curves=curves)
        for kind, task in self._tasks.items():
            other, table, summary = self._other_task(model, task)
            tables[kind], record[kind.name.title()] = table, summary
            matches = compare(model, other)
            if kind is Kind.REPLICATION:
                _add_replication(metrics, matches, table)
                continue
            metrics["control_r"] = matches.map_r.where(matches.match >= 0)
            if count := table.significant.sum():
                warnings.warn(
                    f"The negative control, task {task}, has {count} significant component(s). Its "
                    "views share something, such as a response to the start of the scan or an "
                    "artefact, which may be among this task's components too.",
                    FitWarning,
                    stacklevel=2,
                )
        return Statistics(tables, record, found)

    def _other_task(
        self, model: MultiViewICA, task: str
    ) -> tuple[MultiViewICA, pd.DataFrame, dict[str, Any]]:
        """Fit and test another task afresh, with as many components if its length allows."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            views = load(other_task(self.request, task))
            k = min(model.n_components_, len(views.times) // 8) or "auto"
            other = fit_distinct(clone(model).set_params(n_components=k), views)
            found = evaluate(other, views, permutations=self.permutations)
        for warning in caught:
            if warning.category is not FitWarning:
                warnings.warn(f"Task {task}: {warning.message}", warning.category, stacklevel=2)
        summary = {
            "task": task,
            "subjects": views.subjects,
            "components": other.n_components_,
            "significant": int(found.table.significant.sum()),
            "warnings": [str(warning.message) for warning in caught],
            **{key: views.provenance[key] for key in ("sources", "exclusions")},
        }
        return other, found.table, summary


def other_task(request: Request, task: str) -> Request:
    """Another task has other onsets, so only its own events can align it."""
    return replace(request, task=task, segments=None, align_event=None)


def fit_distinct(model: MultiViewICA, views: Views) -> MultiViewICA:
    """Fit, and refuse a recording that is there twice: it passes its own noise off as shared."""
    for first, second in model.fit(views).fit_summary_["cautions"].get("duplicates", ()):
        raise InputError(
            f"{views.labels[first]} and {views.labels[second]} have the same recording, so nothing "
            "was written. Correct the files, or leave one out with --participant-label."
        )
    return model


def _add_replication(metrics: pd.DataFrame, matches: pd.DataFrame, theirs: pd.DataFrame) -> None:
    partners = theirs.reindex(matches.match)
    metrics["replication_component"] = matches.match
    metrics["replication_r"] = matches.map_r.where(matches.match >= 0)
    metrics["replication_p"] = partners.p_corrected.to_numpy(float)
    both = metrics.significant & np.array(partners.significant.eq(True))
    metrics["replicated"] = both & (matches.map_r >= STABLE)
