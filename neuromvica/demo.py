"""Simulate a study, analyse it, and compare the written results with the truth."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neuromvica.metrics import match_components
from neuromvica.report.console import say
from neuromvica.report.names import component_names
from neuromvica.simulate import Truth, simulate_dataset
from neuromvica.simulate.anatomy import grid_of, to_image
from neuromvica.workflow.analysis import analyze
from neuromvica.workflow.result import Analysis

DATASET, RESULTS, FIGURE = "dataset", "results", "recovery.png"
_SAMPLES_SHOWN = 80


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
    recovery = measure_recovery(truth, analysis.group_files)
    draw_recovery(truth, analysis, recovery).savefig(root / FIGURE)
    if verbose:
        say(f"The true sources and their components are drawn in {root / FIGURE}")
    return analysis, recovery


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


def draw_recovery(truth: Truth, analysis: Analysis, recovery: list[Recovery]) -> Figure:
    """A column for each source: its true map, its component's, and the start of both courses."""
    model, views, count = analysis.model, analysis.views, max(len(recovery), 1)
    figure = Figure((1.8 * count, 5), layout="constrained")
    grid = figure.subplots(3, count, squeeze=False, height_ratios=[3, 3, 1.6], sharey="row")
    (width, depth, _), _ = grid_of(truth.layout)
    names, times = component_names(model.n_components_), views.times[:_SAMPLES_SHOWN]
    for row, true_map, source, (top, middle, bottom) in zip(
        recovery, truth.group_maps, truth.sources.T, grid.T, strict=False
    ):
        level = truth.layout.ids[true_map.argmax()] // (width * depth)
        _draw_slice(top, truth, true_map, level, row.source)
        bottom.plot(times, source[: len(times)], color="0.65", linewidth=2.2)
        bottom.set(yticks=[], xlabel="Seconds")
        bottom.spines[["left", "right", "top"]].set_visible(False)
        if row.component is not None and model.group_maps_ is not None:
            column = names.index(row.component)
            found = truth.sample(views.to_image(model.group_maps_[column]))
            _draw_slice(middle, truth, found, level, f"{row.component}, r = {row.spatial_map:.2f}")
            bottom.plot(times, model.shared_response_[: len(times), column], "C3", linewidth=1)
            bottom.set_title(f"r = {row.time_course:.2f}", fontsize=10)
    for ax, label in zip(
        grid[:, 0], ("True map", "Found map", "True (grey)\nand found"), strict=True
    ):
        ax.set_ylabel(label)
    return figure


def _draw_slice(ax: Axes, truth: Truth, values: np.ndarray, level: int, title: str) -> None:
    planes = to_image(truth.layout, np.stack([values, np.ones_like(values)])).get_fdata()
    plane, inside = planes[:, :, level].T
    size = np.abs(values).max()
    ax.imshow(np.where(inside, plane, np.nan), "RdBu_r", vmin=-size, vmax=size, origin="lower")
    ax.contour(inside, [0.5], colors="0.6", linewidths=0.7)
    ax.set(xticks=[], yticks=[], frame_on=False)
    ax.set_title(title, fontsize=10)
