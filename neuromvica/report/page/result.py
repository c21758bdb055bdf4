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
from neuromvica.stats.subjects import suspect_subjects
from neuromvica.views import Views

if TYPE_CHECKING:
    from neuromvica.estimators import MultiViewICA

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
        reasons = suspect_subjects(self.table("subjects")) if self.tests else []
        reasons += [
            (name, f"has only {share:.0%} of the features")
            for name, share in self.coverage.items()
            if share < LOW_COVERAGE
        ]
        return {
            name: " and ".join(why for who, why in reasons if who == name) for name, _ in reasons
        }
