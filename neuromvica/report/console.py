"""What the command prints. Paths and labels are shown as they are, never read as markup."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from neuromvica.estimators import MultiViewICA
    from neuromvica.views import Views

_FILE_TITLES = {
    "maps": "Group maps",
    "weights": "Group weights",
    "timeseries": "Time courses",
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


def print_summary(
    model: "MultiViewICA", views: "Views", group_files: dict[str, Path], root: Path
) -> None:
    """Say what was found and where it is."""
    k = model.n_components_
    data = f"{len(views)} subjects, {len(views.times)} time points, task {views.entities['task']}"
    if k == 0:
        say(f"No shared component was found ({data}).")
        say("The tables are empty, and no maps were written.")
    else:
        # A number that the user fixed says nothing about how many components are real.
        verb, note = ("Found", "") if model.n_components == "auto" else ("Fitted", ", as asked,")
        say(f"{verb} {k} component{'s' * (k > 1)}{note} with {model.mixing_} mixing ({data}).")
        if k == model.fit_summary_["reduction"].get("most_components"):
            say("That is the most that auto looks for, so more may be shared: see --n-components.")
        if model.group_maps_ is None:
            say("The subjects share no space, so each has maps and the group has none.")
        elif "maps" not in group_files:
            say("There is no atlas, so weights are in tables only. Pass --atlas for images.")
    say(f"Results are in {root}")
    for kind, title in _FILE_TITLES.items():
        if kind in group_files:
            say(f"  {title:<17}{group_files[kind].relative_to(root)}")
    say(f"  {'Each subject':<17}sub-*/")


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
