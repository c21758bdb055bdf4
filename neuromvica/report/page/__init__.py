"""The report: one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from hashlib import sha256
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from neuromvica.report.contents import Components
from neuromvica.report.names import component_name
from neuromvica.report.page import drawing, wording
from neuromvica.report.page.answers import answers
from neuromvica.report.page.command import reproduction
from neuromvica.report.page.figures import Figures
from neuromvica.report.page.result import Result
from neuromvica.report.page.viewer import viewer_data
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
    result = Result(model, views, statistics, record)
    figures, script = Figures(result, found), _asset("table.js") + _asset("viewer.js")
    environment = Environment(
        loader=PackageLoader(__name__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= drawing.FILTERS | wording.FILTERS | {"component": component_name}
    return environment.get_template("page.html").render(
        result=result,
        views=views,
        settings=record["Settings"],
        figures=figures,
        answers=answers(result),
        viewer=viewer_data(figures),
        reproduction=reproduction(record["Settings"] | {"task": views.entities["task"]}),
        style=_asset("page.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return (files(__name__) / "assets" / name).read_text("utf-8")
