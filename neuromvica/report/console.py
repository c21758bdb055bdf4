"""What the command prints. Paths and labels are shown as they are, never read as markup."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from neuromvica.report.names import component_name

if TYPE_CHECKING:
    from pandas import DataFrame

    from neuromvica.estimators import MultiViewICA
    from neuromvica.views import Views

_ROWS = 10
_FILE_TITLES = {
    "report": "Report",
    "maps": "Group maps",
    "thresholded": "Thresholded maps",
    "weights": "Group weights",
    "channels": "Other modality",
    "timeseries": "Time courses",
    "metrics": "Statistics",
    "subjects": "Subject checks",
    "annotations": "Annotations",
    "record": "Settings and fit",
    "model": "Model",
}


def say(text: str) -> None:
    """Print a line of results on standard output."""
    _console().print(text)


def tell(heading: str, text: str, colour: str) -> None:
    """Print a notice or an error on standard error."""
    _console(stderr=True).print(Text.assemble((f"{heading}: ", f"bold {colour}"), text))


def print_notices(views: "Views", warned: Sequence[str]) -> None:
    """Pass on what the loader noted, apart from what has already been a warning."""
    for notice in views.provenance.get("notices", []):
        if notice not in warned:
            tell("Note", notice, "cyan")


def print_summary(model: "MultiViewICA", views: "Views", has_images: bool) -> None:
    """Say what was fitted."""
    k = model.n_components_
    data = f"{len(views.subjects)} subjects, {len(views.times)} time points"
    data += f", task {views.entities['task']}"
    data += f", paired with {views.labels[1]}" if views.joined else ""
    if k == 0:
        say(f"No shared component was found ({data}).")
        say("The tables are empty, and no maps were written.")
    else:
        # A number that the user fixed says nothing about how many components are real.
        verb, note = ("Found", "") if model.n_components == "auto" else ("Fitted", ", as asked,")
        say(f"{verb} {k} component{'s' * (k > 1)}{note} with {model.mixing_} mixing ({data}).")
        if k == model.fit_summary_["reduction"].get("most_components"):
            say("That is the most that auto looks for, so more may be shared: see --n-components.")
        if model.group_maps_ is None and not views.joined:
            say("The subjects share no space, so each has maps and the group has none.")
        elif not has_images:
            say("There is no atlas, so weights are in tables only. Pass --atlas for images.")


def print_statistics(tables: Mapping[str, "DataFrame"]) -> None:
    """Say how much of the result holds up."""
    metrics = tables.get("metrics")
    if metrics is None:
        say("No statistics were computed, so nothing here shows that a component is shared.")
    if metrics is None or not len(metrics):
        return
    verdicts = metrics.verdict.value_counts()
    say(
        f"{metrics.significant.sum()} of {len(metrics)} are significantly shared in held-out data "
        "(corrected p at most .05)."
    )
    stable, partly = (verdicts.get(verdict, 0) for verdict in ("stable", "subspace only"))
    if "global_signal_r" in metrics:
        best = metrics.iloc[0]
        say(
            "ISC is the correlation between the modalities. The global signal alone gives "
            f"{best.global_signal_r:.2f}."
        )
        if len(tables["subjects"]) > 1:
            say(f"With the wrong person's recording, mvica_00 gives {best.wrong_person_r:.2f}.")
    elif len(tables["subjects"]) < 4:
        say("Stability is that of filters from halves of time, as there are too few subjects.")
    elif metrics.significant.any():
        say(f"{stable} of those are stable, and {partly} stable only as part of a subspace.")
    table = Table("Component", "ISC (95% interval)", "p", "Stability", "", box=None, pad_edge=False)
    for row in metrics.head(_ROWS).to_dict("records"):
        isc = "{isc_heldout:.2f} ({isc_low:.2f} to {isc_high:.2f})".format_map(row)
        figures = f"{row['p_corrected']:.2g}", f"{row['stability']:.2f}"
        table.add_row(component_name(row["component"]), isc, *figures, row["verdict"])
    _console().print(table)
    if len(metrics) > _ROWS:
        say(f"... and {len(metrics) - _ROWS} more")
    if "annotations" in tables:
        _print_annotations(tables["annotations"])
    if "replication" in tables:
        say(f"{metrics.replicated.sum()} of {len(metrics)} components replicate in the other task.")
    if (control := tables.get("control")) is not None:
        say(f"The negative control has {control.significant.sum()} significant of {len(control)}.")


def _print_annotations(pairs: "DataFrame") -> None:
    found = pairs[pairs.significant].sort_values("z", key=abs, ascending=False)
    say(f"{len(found)} of {len(pairs)} pairs of a component and a regressor are significant.")
    for row in found.head(_ROWS // 2).to_dict("records"):
        name = component_name(row["component"])
        say(f"  {name} follows {row['regressor']} by {row['lag']:g} s (r = {row['r']:.2f})")


def print_applied(k: int, subjects: "DataFrame") -> None:
    """Say where the subjects' filters came from."""
    say(f"Extracted the model's {k} component(s) from {len(subjects)} subject(s).")
    for route, names in subjects.groupby("filter", sort=False).subject:
        how = "Known to the model" if route == "model" else f"Added through the {route}"
        say(f"  {how}: {', '.join(names)}")


def print_files(group_files: dict[str, Path], root: Path) -> None:
    """Say where the results are."""
    say(f"Results are in {root}")
    for kind, title in _FILE_TITLES.items():
        if kind in group_files:
            say(f"  {title:<18}{group_files[kind].relative_to(root)}")
    say(f"  {'Each subject':<18}sub-*/")


def print_recovery(rows: Sequence[tuple[str, str | None, float, float]], found: int) -> None:
    """Tabulate (source, component, time course r, map r) rows, given `found` components."""
    table = Table("True source", "Component", "Time course r", "Map r", box=None, pad_edge=False)
    for source, component, temporal, spatial in rows:
        table.add_row(source, component or "not found", f"{temporal:.3f}", f"{spatial:.3f}")
    means = [f"{fmean(values):.3f}" for values in ([r[2] for r in rows], [r[3] for r in rows])]
    table.add_row("mean", "", *means, style="bold")
    say("\nRecovery of the simulated sources (Pearson correlation with the truth; 1 is perfect)")
    _console().print(table)
    if found > len(rows):
        say(f"{found - len(rows)} of the {found} components matched no true source.")


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
