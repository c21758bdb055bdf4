"""The options that several commands have in common."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from neuromvica.errors import InputError

SELECTION, CLEANING, ALIGNMENT, PAIRING, MODEL, TESTS, OUTPUT, RUNNING = (
    Parameter(group=Group.create_ordered(name))
    for name in (
        *("Selection", "Cleaning", "Alignment", "Another modality"),
        *("Model", "Statistics", "Output", "Running"),
    )
)
LIST, FLAT = Parameter(consume_multiple=True), Parameter(name="*")
Modality = Literal["physio", "eyetrack", "stim", "eeg", "meg", "ieeg", "nirs"]


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which data to load, and how they line up.

    Parameters
    ----------
    task
        The task, if the dataset has several.
    space
        The output space of the preprocessing, if there are several.
    participant_label
        Subjects to include, separated by spaces, with or without "sub-". Default: all.
    bids_filter_file
        JSON that narrows the choice of scans by BIDS entities, as for fMRIPrep.
    raw_dir
        The raw dataset, for the events and other modalities that a derivative lacks.
    mask
        A NIfTI mask of the voxels to analyse.
    atlas
        A label image whose parcels to average over, or to paint parcel series' maps through.
    tr
        Seconds between volumes, where the dataset does not say.
    segments
        A table of subject, run, segment and onset, which overrides all other alignment.
    align_event
        The trial_type at which the stimulus starts. Default: go by stim_file, or else by run.
    trigger
        The marker of each volume in EEG, MEG, iEEG or NIRS. Default: the one that fits.
    """

    task: Annotated[str | None, SELECTION] = None
    space: Annotated[str | None, SELECTION] = None
    participant_label: Annotated[
        list[str] | None, SELECTION, LIST, Parameter(alias="--participant_label")
    ] = None
    bids_filter_file: Annotated[Path | None, SELECTION] = None
    raw_dir: Annotated[Path | None, SELECTION] = None
    mask: Annotated[Path | None, CLEANING] = None
    atlas: Annotated[Path | None, CLEANING] = None
    tr: Annotated[float | None, ALIGNMENT] = None
    segments: Annotated[Path | None, ALIGNMENT] = None
    align_event: Annotated[str | None, ALIGNMENT] = None
    trigger: Annotated[str | None, PAIRING] = None

    def arguments(self) -> dict[str, Any]:
        """As `load_bids` takes them."""
        chosen = asdict(self)
        return {"bids_filters": chosen.pop("bids_filter_file"), **chosen}


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """What is done to the data. A saved model has its own.

    Parameters
    ----------
    confounds
        default (motion, CSF, white matter, cosines), none, motion, gsr, simple, scrubbing,
        compcor, or column names.
    censor_fd
        Millimetres of framewise displacement above which a volume counts as missing.
    smoothing_fwhm
        Millimetres of Gaussian smoothing, for volumes.
    pair
        Find what fMRI shares with this modality, and not what subjects share.
    lags
        The brain's first and last delay behind that modality or the annotations, in seconds, as
        in 0:12. A modality may have "hrf" instead.
    """

    confounds: Annotated[list[str] | None, CLEANING, LIST] = None
    censor_fd: Annotated[float | None, CLEANING] = None
    smoothing_fwhm: Annotated[float | None, CLEANING] = None
    pair: Annotated[Modality | None, PAIRING] = None
    lags: Annotated[str | None, PAIRING, Parameter(allow_leading_hyphen=True)] = None

    def arguments(self) -> dict[str, Any]:
        """As `load_bids` takes them."""
        from neuromvica.bids.strategies import STRATEGIES

        words = ["default"] if self.confounds is None else self.confounds
        named = len(words) == 1 and words[0] in STRATEGIES
        return asdict(self) | {"confounds": words[0] if named else words, "lags": self._lags()}

    def _lags(self) -> str | tuple[float, float] | None:
        if self.lags is None or self.lags == "hrf":
            return self.lags
        try:
            first, last = map(float, self.lags.split(":"))
        except ValueError:
            raise InputError(
                f"--lags is {self.lags!r}. Give two numbers of seconds, as in 0:12."
            ) from None
        return first, last


@dataclass(frozen=True, kw_only=True)
class Running:
    """How results are written, and with what.

    Parameters
    ----------
    output_label
        Letters and digits to add to every name, to keep several analyses in one folder.
    overwrite
        Replace a result that other settings made.
    device
        auto, cpu, cuda or cuda:N.
    nprocs
        The most CPU threads to use. Default: all.
    work_dir
        A folder that keeps cleaned runs, so that reruns and interrupted runs read no scan twice.
    dask_scheduler
        The address of a running Dask cluster, for the participant work and the refits.
    quiet
        Print only warnings and errors.
    """

    output_label: Annotated[str | None, OUTPUT] = None
    overwrite: Annotated[bool, OUTPUT] = False
    device: Annotated[str, RUNNING] = "auto"
    nprocs: Annotated[int | None, RUNNING] = None
    work_dir: Annotated[Path | None, RUNNING, Parameter(alias="-w")] = None
    dask_scheduler: Annotated[str | None, RUNNING] = None
    quiet: Annotated[bool, RUNNING] = False

    def arguments(self) -> dict[str, Any]:
        """As `analyze` takes them."""
        chosen = asdict(self)
        return {"verbose": not chosen.pop("quiet"), **chosen}
