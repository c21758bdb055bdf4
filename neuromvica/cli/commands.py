"""The commands: their options in, and what they print."""

from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

import neuromvica
from neuromvica.cli.options import (
    FLAT,
    LIST,
    MODEL,
    OUTPUT,
    SELECTION,
    TESTS,
    Preparation,
    Running,
    Selection,
)
from neuromvica.errors import InputError
from neuromvica.report.console import (
    print_applied,
    print_files,
    print_notices,
    print_recovery,
    print_statistics,
    print_summary,
    say,
)
from neuromvica.report.inspection import print_inspection
from neuromvica.simulate.settings import Settings

if TYPE_CHECKING:
    from neuromvica.workflow.result import Analysis

app = App(
    name="neuromvica",
    usage="neuromvica BIDS_DIR OUTPUT_DIR [participant|group] [OPTIONS]\n"
    "       neuromvica COMMAND ...",
    version=lambda: neuromvica.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=""),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)

_SELECTION, _PREPARATION, _RUNNING, _SIMULATION = Selection(), Preparation(), Running(), Settings()


@app.default
def run(
    bids_dir: Path,
    output_dir: Path,
    analysis_level: Literal["group", "participant"] = "group",
    /,
    *,
    selection: Annotated[Selection, FLAT] = _SELECTION,
    preparation: Annotated[Preparation, FLAT] = _PREPARATION,
    n_components: Annotated[str, MODEL] = "auto",
    mixing: Annotated[Literal["auto", "linear", "nonlinear"], MODEL] = "auto",
    random_seed: Annotated[int, MODEL] = 0,
    permutations: Annotated[int, TESTS] = 1000,
    annotations: Annotated[list[str] | None, TESTS, LIST] = None,
    replicate: Annotated[str | None, TESTS] = None,
    negative_control: Annotated[str | None, TESTS] = None,
    no_report: Annotated[bool, OUTPUT] = False,
    running: Annotated[Running, FLAT] = _RUNNING,
) -> None:
    """Find the independent components that subjects, or two modalities, share in a BIDS dataset.

    Parameters
    ----------
    bids_dir
        Volumes, surfaces or parcel series of subjects who had one stimulus or another modality.
    output_dir
        Where the BIDS derivative goes.
    analysis_level
        participant cleans and reduces runs into the work folder. group does the rest, and any
        participant work that is missing.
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
    replicate
        Another task to fit independently, whose components are matched with these.
    negative_control
        A task, such as rest, in which nothing should be shared.
    no_report
        Write no HTML report.
    """
    if not bids_dir.is_dir():
        raise InputError(f"{bids_dir} is not a folder. Pass the root of a BIDS dataset.")
    count = _parse_count(n_components)
    options = {**selection.arguments(), **preparation.arguments(), **running.arguments()}
    if analysis_level == "participant":
        del options["output_label"], options["overwrite"]
        tasks = [task for task in (replicate, negative_control) if task is not None]
        folder = neuromvica.prepare_participants(bids_dir, output_dir, other_tasks=tasks, **options)
        if not running.quiet:
            say(f"The cleaned runs are in {folder}. Delete it once the group level is final.")
        return
    analysis = neuromvica.analyze(
        bids_dir,
        output_dir,
        n_components=count,
        mixing=mixing,
        random_seed=random_seed,
        permutations=permutations,
        annotations=annotations,
        replicate=replicate,
        negative_control=negative_control,
        report=not no_report,
        **options,
    )
    if not running.quiet:
        _summarize(analysis)


@app.command(usage="neuromvica inspect BIDS_DIR [OPTIONS]")
def inspect(
    bids_dir: Path,
    /,
    *,
    selection: Annotated[Selection, FLAT] = _SELECTION,
    preparation: Annotated[Preparation, FLAT] = _PREPARATION,
) -> None:
    """Show what would be loaded and how it would be aligned, without reading a series of images.

    Parameters
    ----------
    bids_dir
        A BIDS dataset.
    """
    found = neuromvica.inspect_bids(bids_dir, **selection.arguments(), **preparation.arguments())
    print_inspection(found)


@app.command(usage="neuromvica apply MODEL BIDS_DIR OUTPUT_DIR [OPTIONS]")
def apply(
    model: Path,
    bids_dir: Path,
    output_dir: Path,
    /,
    *,
    selection: Annotated[Selection, FLAT] = _SELECTION,
    new_subjects: Annotated[bool, SELECTION] = False,
    running: Annotated[Running, FLAT] = _RUNNING,
) -> None:
    """Extract a saved model's components from new runs or new subjects, cleaned as its own were.

    Parameters
    ----------
    model
        The *_model.safetensors file of an analysis. It is never changed.
    bids_dir
        A BIDS dataset.
    output_dir
        Where the time courses, the maps, and a model with any new subjects go.
    new_subjects
        Take every subject to be a new person, even if the model has the label.
    """
    options = {**selection.arguments(), **running.arguments()}
    analysis = neuromvica.apply_model(
        model, bids_dir, output_dir, new_subjects=new_subjects, **options
    )
    if not running.quiet:
        print_notices(analysis.views, analysis.warnings)
        print_applied(analysis.model.n_components_, analysis.tables["subjects"])
        print_files(analysis.group_files, analysis.output_dir)


@app.command(usage="neuromvica simulate OUTPUT_DIR [OPTIONS]")
def simulate(
    output_dir: Path,
    /,
    *,
    settings: Annotated[Settings, FLAT] = _SIMULATION,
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


def _summarize(analysis: "Analysis") -> None:
    print_notices(analysis.views, analysis.warnings)
    print_summary(analysis.model, analysis.views, "maps" in analysis.group_files)
    print_statistics(analysis.tables)
    print_files(analysis.group_files, analysis.output_dir)


def _parse_count(text: str) -> int | Literal["auto"]:
    if text == "auto":
        return "auto"
    if not (text.isdecimal() and int(text) >= 1):
        raise InputError(f"--n-components is {text!r}. Use 'auto' or a whole number, 1 or more.")
    return int(text)
