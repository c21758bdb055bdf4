"""The ``neuromvica`` command. Heavy imports wait inside functions, so that help is instant."""

import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, CycloptsError, Group, Parameter

import neuromvica
from neuromvica.errors import InputError, NeuromvicaWarning
from neuromvica.report.console import (
    print_applied,
    print_files,
    print_notices,
    print_recovery,
    print_statistics,
    print_summary,
    say,
    tell,
)
from neuromvica.simulate.settings import Settings

if TYPE_CHECKING:
    from neuromvica.workflow import Analysis

FAILED, MISUSED, INTERRUPTED = 1, 2, 130

app = App(
    name="neuromvica",
    usage="neuromvica BIDS_DIR OUTPUT_DIR [group] [OPTIONS]\n       neuromvica COMMAND ...",
    version=lambda: neuromvica.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=""),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)

_SELECTION, _CLEANING, _MODEL, _TESTS, _OUTPUT, _RUNNING = (
    Parameter(group=Group.create_ordered(name))
    for name in ("Selection", "Cleaning", "Model", "Statistics", "Output", "Running")
)
_LIST = Parameter(consume_multiple=True)
_SIMULATION = Settings()


@app.default
def run(
    bids_dir: Path,
    output_dir: Path,
    analysis_level: Literal["group", "participant"] = "group",
    /,
    *,
    task: Annotated[str | None, _SELECTION] = None,
    space: Annotated[str | None, _SELECTION] = None,
    participant_label: Annotated[
        list[str] | None, _SELECTION, _LIST, Parameter(alias="--participant_label")
    ] = None,
    bids_filter_file: Annotated[Path | None, _SELECTION] = None,
    confounds: Annotated[list[str] | None, _CLEANING, _LIST] = None,
    mask: Annotated[Path | None, _CLEANING] = None,
    tr: Annotated[float | None, _CLEANING] = None,
    n_components: Annotated[str, _MODEL] = "auto",
    mixing: Annotated[Literal["auto", "linear", "nonlinear"], _MODEL] = "auto",
    random_seed: Annotated[int, _MODEL] = 0,
    permutations: Annotated[int, _TESTS] = 1000,
    annotations: Annotated[list[str] | None, _TESTS, _LIST] = None,
    lags: Annotated[str, _TESTS, Parameter(allow_leading_hyphen=True)] = "-6:16",
    replicate: Annotated[str | None, _TESTS] = None,
    negative_control: Annotated[str | None, _TESTS] = None,
    atlas: Annotated[Path | None, _OUTPUT] = None,
    output_label: Annotated[str | None, _OUTPUT] = None,
    overwrite: Annotated[bool, _OUTPUT] = False,
    device: Annotated[str, _RUNNING] = "auto",
    nprocs: Annotated[int | None, _RUNNING] = None,
    quiet: Annotated[bool, _RUNNING] = False,
) -> None:
    """Find the independent components that subjects share in a preprocessed BIDS dataset.

    Parameters
    ----------
    bids_dir
        fMRIPrep volumes or parcel time series of subjects who had the same stimulus.
    output_dir
        Where the BIDS derivative goes.
    analysis_level
        The group level does all the work.
    task
        The task, if the dataset has several.
    space
        The output space of the preprocessing, if there are several.
    participant_label
        Subjects to include, separated by spaces, with or without "sub-". Default: all.
    bids_filter_file
        JSON that narrows the choice of scans by BIDS entities, as for fMRIPrep.
    confounds
        "default" (motion, CSF, white matter, cosines), "none", or column names.
    mask
        A NIfTI mask of the voxels to analyse.
    tr
        Seconds between volumes, where the dataset does not say.
    n_components
        A number, or "auto" to let the data choose.
    mixing
        With auto, a nonlinear model is kept only if it does better on held-out time.
    random_seed
        The same data and seed give the same result.
    permutations
        Draws for each null distribution. With 0 there are no statistics.
    annotations
        Test stimulus regressors: "all", their names, events or _stim files, or a raw BIDS folder.
    lags
        The first and last delay of the components behind the regressors, in seconds.
    replicate
        Another task to fit independently, whose components are matched with these.
    negative_control
        A task, such as rest, in which nothing should be shared.
    atlas
        A NIfTI atlas through which to paint parcel weights. Default: the dataset's own.
    output_label
        Letters and digits to add to every name, to keep several analyses in one folder.
    overwrite
        Replace a result that other settings made.
    device
        auto, cpu, cuda or cuda:N.
    nprocs
        The most CPU threads to use. Default: all.
    quiet
        Print only warnings and errors.
    """
    if analysis_level == "participant":
        raise InputError(
            "There is no participant level: components are defined by what subjects share, so the "
            "group level does all the work, each subject's maps included. Run it with 'group'."
        )
    if not bids_dir.is_dir():
        raise InputError(f"{bids_dir} is not a folder. Pass the root of a BIDS dataset.")
    count = _parse_count(n_components)
    analysis = neuromvica.analyze(
        bids_dir,
        output_dir,
        task=task,
        space=space,
        participant_label=participant_label,
        bids_filters=bids_filter_file,
        confounds=_parse_confounds(confounds),
        mask=mask,
        atlas=atlas,
        tr=tr,
        n_components=count,
        mixing=mixing,
        permutations=permutations,
        annotations=annotations,
        lags=_parse_lags(lags),
        replicate=replicate,
        negative_control=negative_control,
        output_label=output_label,
        overwrite=overwrite,
        device=device,
        nprocs=nprocs,
        random_seed=random_seed,
        verbose=not quiet,
    )
    if not quiet:
        _summarize(analysis)


@app.command(usage="neuromvica apply MODEL BIDS_DIR OUTPUT_DIR [OPTIONS]")
def apply(
    model: Path,
    bids_dir: Path,
    output_dir: Path,
    /,
    *,
    task: str | None = None,
    space: str | None = None,
    participant_label: Annotated[
        list[str] | None, _LIST, Parameter(alias="--participant_label")
    ] = None,
    bids_filter_file: Path | None = None,
    mask: Path | None = None,
    tr: float | None = None,
    new_subjects: bool = False,
    atlas: Path | None = None,
    output_label: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
    nprocs: int | None = None,
    quiet: bool = False,
) -> None:
    """Extract a saved model's components from new runs or new subjects.

    The data are cleaned as the model's were. Options without a description are the main command's.

    Parameters
    ----------
    model
        The *_model.safetensors file of an analysis. It is never changed.
    bids_dir
        A preprocessed BIDS dataset.
    output_dir
        Where the time courses, the maps, and a model with any new subjects go.
    new_subjects
        Take every subject to be a new person, even if the model has the label.
    """
    analysis = neuromvica.apply_model(
        model,
        bids_dir,
        output_dir,
        task=task,
        space=space,
        participant_label=participant_label,
        bids_filters=bids_filter_file,
        mask=mask,
        atlas=atlas,
        tr=tr,
        new_subjects=new_subjects,
        output_label=output_label,
        overwrite=overwrite,
        device=device,
        nprocs=nprocs,
        verbose=not quiet,
    )
    if not quiet:
        print_notices(analysis.views, analysis.warnings)
        print_applied(analysis.model.n_components_, analysis.tables["subjects"])
        print_files(analysis.group_files, analysis.output_dir)


@app.command(usage="neuromvica simulate OUTPUT_DIR [OPTIONS]")
def simulate(
    output_dir: Path,
    /,
    *,
    settings: Annotated[Settings, Parameter(name="*")] = _SIMULATION,
    quiet: bool = False,
) -> None:
    """Write a preprocessed BIDS dataset with known sources.

    Parameters
    ----------
    output_dir
        A new or empty folder, or an earlier simulation to replace.
    quiet
        Print only errors.
    """
    from neuromvica.simulate import simulate_dataset, truth

    simulate_dataset(output_dir, verbose=not quiet, **asdict(settings))
    if not quiet:
        say(f"Wrote {settings.subjects} subjects with {settings.sources} sources to {output_dir}")
        say(f"The true time courses and maps are in {output_dir / truth.FOLDER}")


@app.command(usage="neuromvica demo OUTPUT_DIR [OPTIONS]")
def demo(output_dir: Path, /, *, seed: int = 0) -> None:
    """Simulate a study, analyse it, and print how well its sources were recovered.

    Parameters
    ----------
    output_dir
        A new folder, or an earlier demo to replace.
    seed
        Chooses the simulated study.
    """
    design = Settings(seed=seed)
    say(
        f"Simulating {design.subjects} subjects, {design.volumes} volumes and {design.sources} "
        "shared sources, then analysing them with default settings."
    )
    from neuromvica.demo import run_demo

    analysis, recovery = run_demo(output_dir, seed=seed)
    _summarize(analysis)
    print_recovery([astuple(row) for row in recovery], analysis.model.n_components_)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command on `arguments`, by default the process's own, and return its exit status."""
    try:
        with _plain_warnings(), _terminate_as_interrupt():
            app(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        return _fail(f"{error}\nSee neuromvica --help.", MISUSED)
    except InputError as error:
        return _fail(str(error))
    except OSError as error:
        named = error.filename and error.strerror
        return _fail(f"{error.filename}: {error.strerror}." if named else str(error))
    except (MemoryError, RuntimeError) as error:
        if not _is_out_of_memory(error):
            raise
        return _fail(
            "Out of memory. Use fewer voxels (--mask), subjects (--participant-label) or threads "
            "(--nprocs); if a GPU ran out, try --device cpu."
        )
    except KeyboardInterrupt:
        return _fail("Interrupted. No partial result was left.", INTERRUPTED)
    return 0


def _summarize(analysis: "Analysis") -> None:
    print_notices(analysis.views, analysis.warnings)
    print_summary(analysis.model, analysis.views, "maps" in analysis.group_files)
    print_statistics(analysis.tables)
    print_files(analysis.group_files, analysis.output_dir)


def _parse_lags(text: str) -> tuple[float, float]:
    try:
        first, last = map(float, text.split(":"))
    except ValueError:
        raise InputError(f"--lags is {text!r}. Give two numbers of seconds, as in 0:12.") from None
    return first, last


def _parse_count(text: str) -> int | Literal["auto"]:
    if text == "auto":
        return "auto"
    if not (text.isdecimal() and int(text) >= 1):
        raise InputError(f"--n-components is {text!r}. Use 'auto' or a whole number, 1 or more.")
    return int(text)


def _parse_confounds(words: list[str] | None) -> str | list[str]:
    if words is None:
        return "default"
    return words[0] if words in (["default"], ["none"]) else words


def _is_out_of_memory(error: Exception) -> bool:
    # torch reports a failed allocation as a RuntimeError.
    phrases = ("out of memory", "can't allocate memory")
    return isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases)


def _fail(message: str, status: int = FAILED) -> int:
    tell("Error", message, "red")
    return status


@contextmanager
def _plain_warnings() -> Iterator[None]:
    original = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if issubclass(category, NeuromvicaWarning):
            tell("Warning", str(message), "yellow")
        else:
            original(message, category, *place, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("always", NeuromvicaWarning)
        warnings.showwarning = show
        yield


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """Clean up when a scheduler ends the job, as after Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    original = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, original)
