"""What the page reports on, in the form that its templates ask for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from neuromvica.bids.assemble import LOW_COVERAGE
from neuromvica.bids.strategies import COMPCOR, COSINES, MOTION, STRATEGIES, TISSUE
from neuromvica.report.names import Kind
from neuromvica.report.statistics import Statistics
from neuromvica.views import Views

if TYPE_CHECKING:
    from neuromvica.estimators import MultiViewICA

_MODALITIES = {
    "physio": "physiology",
    "eyetrack": "eye tracking",
    "stim": "stimulus",
    "ieeg": "iEEG",
}
_EXPANDED = "with their derivatives, and the squares of both"
_CONFOUNDS = {
    f"six motion parameters ({_EXPANDED})": STRATEGIES["simple"][: 4 * len(MOTION)],
    "six motion parameters": MOTION,
    f"the CSF and white matter signals ({_EXPANDED})": [
        name for name in STRATEGIES["scrubbing"] if name.startswith(tuple(TISSUE))
    ],
    "the CSF and white matter signals": TISSUE,
    "the global signal": ["global_signal"],
    "anatomical CompCor components": [COMPCOR],
    "cosine drifts": [COSINES],
}


@dataclass(frozen=True, eq=False)
class Result:
    """An analysis. `record` is its decomposition.json."""

    model: "MultiViewICA"
    views: Views
    statistics: Statistics
    record: Mapping[str, Any]

    @property
    def k(self) -> int:
        """The number of components."""
        return self.model.n_components_

    @property
    def fit(self) -> Mapping[str, Any]:
        """The record of the fit."""
        return self.model.fit_summary_

    @property
    def tests(self) -> Mapping[str, Any]:
        """The record of the tests, which is empty if there were none."""
        found = self.statistics.evaluation
        return found.record if found and self.k else {}

    @property
    def confounds(self) -> list[str]:
        """What was regressed, in words or by the names of its columns."""
        chosen = self.views.cleaning["confounds"]
        left = STRATEGIES[chosen] if isinstance(chosen, str) else chosen
        words = []
        for text, columns in _CONFOUNDS.items():
            if {*columns} <= {*left}:
                words.append(text)
                left = [name for name in left if name not in columns]
        return [*words, *left]

    @property
    def modality(self) -> str | None:
        """What fMRI is paired with, in words."""
        kind = self.views.labels[1]
        return _MODALITIES.get(kind, kind.upper()) if self.views.joined else None

    def table(self, kind: str) -> pd.DataFrame:
        """One of the statistics' tables, which is empty if it was not made."""
        return self.statistics.tables.get(Kind[kind.upper()], pd.DataFrame())

    @cached_property
    def rows(self) -> list[dict[Any, Any]]:
        """Each component's statistics, with any annotation that it significantly follows."""
        rows, pairs = self.table("metrics").to_dict("records"), self.table("annotations")
        if not len(pairs):
            return rows
        ordered = pairs[pairs.significant].sort_values("z", key=abs).to_dict("records")
        best = {pair["component"]: pair for pair in ordered}
        return [row | {"follows": best.get(row["component"])} for row in rows]

    @cached_property
    def coverage(self) -> Mapping[str, float]:
        """The share of the features that each subject has, unless subjects are joined."""
        return self.views.provenance.get("coverage", {})

    @cached_property
    def suspects(self) -> dict[str, str]:
        """The subjects to look into, and why."""
        found, shares = self.statistics.evaluation, self.coverage.items()
        sparse = {
            name: f"has only {x:.0%} of the features" for name, x in shares if x < LOW_COVERAGE
        }
        return sparse | (found.suspects if found else {})
