"""Simulate a study, analyse it, and compare the written results with the truth."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from neuromvica.metrics import match_components
from neuromvica.report.names import component_names
from neuromvica.simulate import Truth, simulate_dataset
from neuromvica.workflow.analysis import analyze
from neuromvica.workflow.result import Analysis

DATASET, RESULTS = "dataset", "results"


@dataclass(frozen=True)
class Recovery:
    """How well one true source was found.

    Attributes
    ----------
    source, component
        The source's name, and the component matched to it; None if there were too few.
    time_course, spatial_map
        Pearson correlations with the truth, 0 where there is no match.
    """

    source: str
    component: str | None
    time_course: float
    spatial_map: float


def run_demo(
    output_dir: str | Path, *, verbose: bool = True, **simulation: Any
) -> tuple[Analysis, list[Recovery]]:
    """Simulate into `output_dir`/dataset, and analyse with defaults into `output_dir`/results.

    Parameters
    ----------
    output_dir
        A new folder, or an earlier demo, which is replaced.
    verbose
        Whether to show progress.
    **simulation
        Passed to `simulate_dataset`. The analysis is told none of it.
    """
    root = Path(output_dir)
    truth = simulate_dataset(root / DATASET, verbose=verbose, **simulation)
    analysis = analyze(root / DATASET, root / RESULTS, verbose=verbose)
    return analysis, measure_recovery(truth, analysis.group_files)


def measure_recovery(truth: Truth, group_files: dict[str, Path]) -> list[Recovery]:
    """Score the group's files, as `Analysis.group_files` lists them, against each true source.

    The time courses alone choose each source's component and its sign. The maps are then
    compared under that choice, over every voxel that has an estimate.
    """
    if "maps" not in group_files:
        return [Recovery(name, None, 0.0, 0.0) for name in truth.names]
    maps = truth.sample(nib.Nifti1Image.from_filename(group_files["maps"]))
    names = component_names(len(maps))
    series = pd.read_csv(group_files["timeseries"], sep="\t")[names]
    columns, correlations = match_components(truth.sources, series, "pearson")
    estimated = maps.any(axis=0)
    found = []
    for name, true_map, column, r in zip(
        truth.names, truth.group_maps, columns, correlations, strict=True
    ):
        if column < 0:
            found.append(Recovery(name, None, 0.0, 0.0))
            continue
        spatial = np.sign(r) * np.corrcoef(true_map[estimated], maps[column, estimated])[0, 1]
        found.append(Recovery(name, names[column], float(abs(r)), float(spatial)))
    return found
