"""What a job returns."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from neuromvica.estimators import MultiViewICA
from neuromvica.report.derivative import Derivative
from neuromvica.report.names import Kind
from neuromvica.report.statistics import Statistics
from neuromvica.stats import Evaluation
from neuromvica.views import Views


@dataclass(frozen=True, eq=False)
class Analysis:
    """What `analyze` or `apply_model` found and wrote.

    Attributes
    ----------
    model, views
        The fitted model and the data.
    evaluation
        The statistics, or None if none were asked for.
    tables
        The group's statistical tables, by kind: ``"metrics"``, ``"subjects"``, ``"order"``,
        ``"annotations"``, ``"replication"`` and ``"control"``.
    output_dir, files
        The output folder, and every file of the result.
    group_files
        The group's files, by those kinds and ``"maps"``, ``"coverage"``, ``"weights"``,
        ``"channels"``, ``"timeseries"``,
        ``"effect"``, ``"t"``, ``"p"``, ``"thresholded"``, ``"report"``, ``"model"`` and
        ``"record"``. A kind that does not apply is absent.
    warnings
        The text of each warning about the data or the fit.
    """

    model: MultiViewICA
    views: Views
    evaluation: Evaluation | None
    tables: dict[str, pd.DataFrame]
    output_dir: Path
    files: list[Path]
    group_files: dict[str, Path]
    warnings: list[str]

    @classmethod
    def of(
        cls,
        model: MultiViewICA,
        derivative: Derivative,
        statistics: Statistics,
        files: list[Path],
        warnings: list[str],
    ) -> "Analysis":
        """Describe a result that has been written."""
        root, names = derivative.root, derivative.names()
        group = {kind.name.lower(): root / names.path(kind) for kind in Kind}
        written = {kind: path for kind, path in group.items() if path in files}
        tables = {kind.name.lower(): table for kind, table in statistics.tables.items()}
        found = model, derivative.views, statistics.evaluation, tables
        return cls(*found, root, files, written, warnings)
