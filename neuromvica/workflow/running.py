"""What every job needs around it: its folders, its cluster, its settings and its warnings."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joblib import cpu_count

from neuromvica.bids.request import PATHS, Request
from neuromvica.errors import NeuromvicaWarning
from neuromvica.report.files import as_json
from neuromvica.report.folder import check_folder
from neuromvica.report.names import check_output_label
from neuromvica.runtime.parallel import cluster
from neuromvica.runtime.store import scratch_in
from neuromvica.spaces.files import read_json

WORK = ".work"  # in the output folder, where a work folder is needed and none is named


@dataclass(frozen=True)
class Job:
    """What to load, where the results go, and where the work is done."""

    request: Request
    root: Path
    output_label: str | None
    dask_scheduler: str | None

    @classmethod
    def of(
        cls,
        bids_dir: str | Path,
        output_dir: str | Path,
        output_label: str | None,
        dask_scheduler: str | None,
        loading: Mapping[str, Any],
    ) -> "Job":
        """Check the arguments. `loading` has those of `load_bids`."""
        root = Path(output_dir).expanduser()
        check_output_label(output_label)
        check_folder(root, Path(bids_dir).expanduser())
        if loading.get("work_dir") is None and (dask_scheduler or (root / WORK).is_dir()):
            loading = {**loading, "work_dir": root / WORK}
        return cls(Request(bids_dir, **loading), root, output_label, dask_scheduler)

    @property
    def writing(self) -> dict[str, Any]:
        """The options of `Derivative.write`."""
        return {"workers": self.request.nprocs or cpu_count(), "verbose": self.request.verbose}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Use the cluster and the work folder."""
        with cluster(self.dask_scheduler), scratch_in(self.request.path("work_dir")):
            yield

    def on_record(self, more: Mapping[str, Any]) -> dict[str, Any]:
        """These and more settings as JSON values, alike however paths and labels were spelled."""
        settings = {**vars(self.request), **more, "device": str(more["device"])}
        settings |= {"output_label": self.output_label, "dask_scheduler": self.dask_scheduler}
        del settings["verbose"], settings["min_subjects"]
        for key in (*PATHS, "model"):
            if settings.get(key) is not None:
                settings[key] = Path(settings[key]).expanduser().resolve()
        if isinstance(filters := settings["bids_filters"], str | Path):
            settings["bids_filters"] = read_json(Path(filters))
        if (labels := settings["participant_label"]) is not None:
            labels = [labels] if isinstance(labels, str) else labels
            settings["participant_label"] = sorted({str(x).removeprefix("sub-") for x in labels})
        return as_json(settings)


@contextmanager
def noting_warnings(noted: list[str]) -> Iterator[None]:
    """Note our warnings whatever the caller's filters say, then pass all on to those filters."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", NeuromvicaWarning)
            yield
    finally:
        for warning in {str(w.message): w for w in caught}.values():
            if issubclass(warning.category, NeuromvicaWarning):
                noted.append(str(warning.message))
            warnings.warn(warning.message, stacklevel=4)
