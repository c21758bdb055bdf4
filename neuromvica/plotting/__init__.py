"""The report's figures, as functions that draw on matplotlib axes and return them."""

from neuromvica.plotting.maps import (
    plot_coverage,
    plot_modality,
    plot_slices,
    plot_surface,
    plot_topography,
    plot_weights,
)
from neuromvica.plotting.results import (
    plot_alignment,
    plot_lags,
    plot_order,
    plot_segments,
    plot_sharing,
    plot_spectrum,
    plot_subjects,
    plot_time_course,
    plot_training,
)

__all__ = [
    "plot_alignment",
    "plot_coverage",
    "plot_lags",
    "plot_modality",
    "plot_order",
    "plot_segments",
    "plot_sharing",
    "plot_slices",
    "plot_spectrum",
    "plot_subjects",
    "plot_surface",
    "plot_time_course",
    "plot_topography",
    "plot_training",
    "plot_weights",
]
