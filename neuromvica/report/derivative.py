"""Write a fitted model's results as a BIDS derivative."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuromvica.progress import track
from neuromvica.report import contents
from neuromvica.report.files import write_json, write_text
from neuromvica.report.folder import check_folder, describe
from neuromvica.report.names import SUBJECT_KINDS, Kind, Names
from neuromvica.report.record import make_record, replaceable_files
from neuromvica.report.sidecars import Sources
from neuromvica.report.staging import exclusive, list_files, staged
from neuromvica.report.statistics import Statistics
from neuromvica.report.writer import Writer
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
        with exclusive(self.root):
            return self._replaceable()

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
        self.check()
        statistics, record = statistics or Statistics(), self.names().path(Kind.RECORD)
        with staged(self.root, record, self._settle) as stage:
            found = found or self._own_components(model)
            group = self._write_components(stage, found, workers, verbose)
            statistics.write(group, self.views.spaces[0])
            if self.views.joined:
                group.matrix(Kind.CHANNELS, *contents.channel_weights(model, self.views))
            model.save(stage / self.names().path(Kind.MODEL))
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
        return [self.root / name for name in written]

    @property
    def _dataset(self) -> Path:
        return Path(self.views.provenance.get("dataset", self.settings["bids_dir"]))

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self.views, self._dataset, self.settings.get("model"))

    @cached_property
    def _all_names(self) -> list[Names]:
        return [self.names(view) for view in (None, *range(len(self.views.subjects)))]

    def _replaceable(self) -> list[str]:
        group, *subjects = self._all_names
        kinds = [*((group, kind) for kind in Kind), *product(subjects, SUBJECT_KINDS)]
        planned = [path for x, kind in kinds for path in (*x.paths(kind), *x.sidecars(kind))]
        record = group.path(Kind.RECORD)
        return replaceable_files(self.root, record, planned, self.settings, self.overwrite)

    def _settle(self, stage: Path) -> list[str]:
        """Look at the folder again, since another job may have written to it meanwhile."""
        describe(stage, self.root, self._dataset, self._sources.links)
        return self._replaceable()

    def _own_components(self, model: "MultiViewICA") -> Sequence[contents.Components]:
        build = contents.paired_components if self.views.joined else contents.fitted_components
        return build(model, self.views)

    def _write_components(
        self, stage: Path, found: Sequence[contents.Components], workers: int, verbose: bool
    ) -> Writer:
        """Write the group's and the subjects', one for each worker at a time."""
        writers = [
            Writer(stage, names, self._sources.uris(subject))
            for names, subject in zip(self._all_names, [None, *self.views.subjects], strict=True)
        ]
        pool = ThreadPoolExecutor(workers)  # Compression releases the GIL.
        try:
            jobs = pool.map(
                lambda n: writers[n].components(found[n], self.views), range(len(found))
            )
            list(track(jobs, "Writing results", len(found), show=verbose))
        finally:
            pool.shutdown(cancel_futures=True)
        return writers[0]
