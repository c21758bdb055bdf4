"""What ``neuromvica inspect`` prints."""

from typing import TYPE_CHECKING

from neuromvica.report.console import say

if TYPE_CHECKING:
    from pandas import DataFrame

    from neuromvica.bids import Inspection

_METHODS = {
    "run": "the runs' labels, volume for volume",
    "stim_file": "the events' stim_file",
    "event": "the named event",
    "table": "the table of segments",
}
_COLUMNS = 5


def print_inspection(found: "Inspection") -> None:
    """Subjects by segments, or the runs alone if they cannot be aligned, and then what is amiss."""
    runs = found.runs
    widths, trs = (
        " or ".join(f"{x:g}" for x in sorted(set(runs[key]))[:4]) for key in ("features", "tr")
    )
    say(f"{runs.subject.nunique()} subject(s), {len(runs)} run(s), {widths} features, TR {trs} s")
    if found.method is None or "paired" in runs:
        say(runs.drop(columns=["subject", "features"]).to_string(index=False))
    if found.method is not None and len(found.segments):
        say(f"Aligned by {_METHODS[found.method]}.")
        say("Each cell has the samples present, @ the onset in seconds, and ~ if interpolated.")
        _print_grid(found.segments)
    for left in found.exclusions:
        what = " ".join(str(value) for key, value in left.items() if key != "reason" and value)
        say(f"Left out {what}: {left['reason']}")
    for notice in found.notices:
        say(f"Note: {notice}")
    if found.problem:
        say(f"Ambiguous: {found.problem}")


def _print_grid(segments: "DataFrame") -> None:
    rows = segments.to_dict("records")
    cells = segments.assign(
        cell=[f"{x['samples']} @{x['onset'] + x['start']:g}{'~' * x['resampled']}" for x in rows],
        title=[f"{x['segment']} ({x['length']})" for x in rows],
    )
    grid = cells.groupby(["subject", "title"]).cell.agg(" + ".join).unstack(fill_value="missing")
    grid = grid[cells.title.unique()].rename_axis(index=None, columns=None)
    for first in range(0, grid.shape[1], _COLUMNS):
        say(f"\n{grid.iloc[:, first : first + _COLUMNS].to_string()}")
