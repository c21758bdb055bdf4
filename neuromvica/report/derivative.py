"""Write a fitted model's results as a BIDS derivative."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuromvica.progress import track
from neuromvica.report import contents
from neuromvica.report.files import write_json, write_table, write_text
from neuromvica.report.folder import check_folder, describe
from neuromvica.report.names import SUBJECT_KINDS, Kind, Names
from neuromvica.report.record import make_record, replaceable_files
from neuromvica.report.staging import list_files, staged
from neuromvica.report.statistics import Statistics
from neuromvica.views import Views

if TYPE_CHECKING:
    from neuromvica.estimators import MultiViewICA


@dataclass(frozen=True, eq=False)
class Derivative:
    """The place of one analysis in an output folder.

    Attributes
    ----------
    root
        The output folder.
    views
        The data, whose entities name the files.
    settings
        What was asked for, as JSON values. ``bids_dir`` and ``output_label`` are read here.
    overwrite
        Whether to replace a result that other settings made.
    """

    root: Path
    views: Views
    settings: Mapping[str, Any]
    overwrite: bool = False

    def names(self, view: int | None = None) -> Names:
        """The names of one subject's files, or by default the group's."""
        spaces = self.views.spaces[:1] if self.views.joined else self.views.spaces
        space = spaces[0 if view is None or self.views.joined else view]
        own = dict(space.entities)
        if view is None:
            own = {k: v for k, v in own.items() if all(x.entities.get(k) == v for x in spaces)}
        else:
            own["sub"] = self.views.subjects[view].removeprefix("sub-")
        label = self.settings.get("output_label")
        return Names({**self.views.entities, **own}, label, space.extension, space.hemispheres)

    def check(self) -> list[str]:
        """Raise an `InputError` if the result cannot go here; else list the files it replaces."""
        check_folder(self.root, self._dataset)
        group, *subjects = self._all_names()
        kinds = [*((group, kind) for kind in Kind), *product(subjects, SUBJECT_KINDS)]
        planned = [path for names, kind in kinds for path in names.paths(kind)]
        record = self.names().path(Kind.RECORD)
        return replaceable_files(self.root, record, planned, self.settings, self.overwrite)

    def write(
        self,
        model: "MultiViewICA",
        warnings: Sequence[str] = (),
        statistics: Statistics | None = None,
        found: Sequence[contents.Components] = (),
        *,
        workers: int = 1,
        verbose: bool = False,
    ) -> list[Path]:
        """Write all of the result or none of it, and return the paths of its files.

        `found` holds the group's components and then each view's, unless they are the model's own.
        """
        statistics = statistics or Statistics()
        with staged(self.root, self.check()) as stage:
            found = found or self._own_components(model)
            self._write_components(stage, found, workers, verbose)
            statistics.write(stage, self.names(), self.views.spaces[0])
            if self.views.joined:
                weights = contents.channel_weights(model, self.views)
                write_table(stage / self.names().path(Kind.CHANNELS), weights)
            model.save(stage / self.names().path(Kind.MODEL))
            record = self.names().path(Kind.RECORD)
            details = {
                **make_record(model, self.views, self.settings, warnings),
                **statistics.record,
            }
            if self.settings.get("report"):
                from neuromvica.report.page import render  # matplotlib is slow to import

                page = render(model, self.views, found, statistics, details)
                write_text(stage / self.names().path(Kind.REPORT), page)
            written = sorted([*list_files(stage), record])
            write_json(stage / record, {**details, "Files": written})
            describe(stage, self.root, self._dataset)
        return [self.root / name for name in written]

    @property
    def _dataset(self) -> Path:
        return Path(self.views.provenance.get("dataset", self.settings["bids_dir"]))

    def _all_names(self) -> list[Names]:
        return [self.names(view) for view in (None, *range(len(self.views.subjects)))]

    def _own_components(self, model: "MultiViewICA") -> list[contents.Components]:
        if self.views.joined:
            return contents.paired_components(model, self.views)
        group = contents.group_components(model, self.views)
        return [group, *contents.subject_components(model, self.views)]

    def _write_components(
        self, stage: Path, found: Sequence[contents.Components], workers: int, verbose: bool
    ) -> None:
        pool = ThreadPoolExecutor(workers)  # Compression releases the GIL.
        try:
            jobs = [
                pool.submit(contents.write_components, stage, names, components, self.views)
                for names, components in zip(self._all_names(), found, strict=True)
            ]
            for job in track(jobs, "Writing results", show=verbose):
                job.result()
        finally:
            pool.shutdown(cancel_futures=True)
