"""The report: one HTML page that needs no other file."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from neuromvica.report.contents import Components
from neuromvica.report.statistics import Statistics
from neuromvica.views import Views

if TYPE_CHECKING:
    from neuromvica.estimators import MultiViewICA


def render(
    model: "MultiViewICA",
    views: Views,
    found: Sequence[Components],
    statistics: Statistics,
    record: Mapping[str, Any],
) -> str:
    """The page. `found` holds the group's components, then each subject's."""
    title = escape(f"Task {views.entities['task']}: {model.n_components_} components")
    return f"<!doctype html><title>{title}</title><h1>{title}</h1>"
