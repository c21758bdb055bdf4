"""The group level: check, fit, test, write."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

from neuromvica.bids.storing import Shapes
from neuromvica.estimators import MultiViewICA
from neuromvica.estimators.jobs import thread_limit
from neuromvica.estimators.preparation import check_size
from neuromvica.report.derivative import Derivative
from neuromvica.report.record import check_same_selection
from neuromvica.runtime.resources import require_disk
from neuromvica.views import Views
from neuromvica.workflow.inference import Inference, fit_distinct
from neuromvica.workflow.result import Analysis
from neuromvica.workflow.running import Job, noting_warnings

_COPIES = 3  # of a view's maps in the result: the model's maps and filters, and an image


@dataclass(frozen=True)
class Group:
    """An analysis whose views are still to come. See `analyze`."""

    job: Job
    model: MultiViewICA
    inference: Inference
    report: bool
    overwrite: bool

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that was asked for, as JSON values."""
        asked = self.model.get_params(deep=False)
        del asked["verbose"], asked["reference"]
        asked |= {"random_seed": asked.pop("random_state"), "options": asdict(asked["options"])}
        return self.job.on_record({**asked, **self.inference.settings, "report": self.report})

    def checked(self) -> Self:
        """Raise an `InputError` for any mistake that can be seen without reading a scan."""
        self.model.check_params()
        if not self.overwrite:
            check_same_selection(self.job.root, self.settings)
        self.inference.check_tasks()
        return self

    def check_room(self, shapes: Shapes) -> None:
        """Raise an `InputError` if views of some shapes need more memory or disk than is free."""
        check_size(shapes, joined=bool(self.job.request.pair))
        settings = self.model.check_params()
        k, features = settings.n_components or 1, sum(width for _, width in shapes)
        remedy = "Free some space there, or choose another output folder."
        require_disk(self.job.root, 4 * _COPIES * k * features, "The results", remedy)

    def run(self, views: Views, noted: list[str]) -> Analysis:
        """Analyse the views. `noted` has the warnings so far."""
        job, model = self.job, self.model
        with noting_warnings(noted):
            regressors = self.inference.regressors(views)
        derivative = Derivative(job.root, views, self.settings, self.overwrite)
        derivative.check()
        with thread_limit(job.request.nprocs):
            with noting_warnings(noted):
                statistics = self.inference.run(fit_distinct(model, views), views, regressors)
            files = derivative.write(model, noted, statistics, **job.writing)
        return Analysis.of(model, derivative, statistics, files, noted)
