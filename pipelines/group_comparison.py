"""Whether two groups in participants.tsv differ in how strongly they express each component.

python pipelines/group_comparison.py study/derivatives/fmriprep results group --raw-dir study

A subject's strength is the Fisher z of its held-out correlation with all the other subjects. These
values depend on each other, so Student's distribution does not apply. But neither they nor the
model use the labels, so if the groups do not differ, relabelling subjects gives the exact null.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from command_line import DEFAULTS, Options, run
from scipy.stats import ttest_ind

from neuromvica import analyze, inspect_bids
from neuromvica.errors import InputError
from neuromvica.report.files import write_table
from neuromvica.report.names import component_names
from neuromvica.spaces.tables import read_table


def read_groups(path: Path, column: str, subjects: list[str]) -> pd.Series:
    """Each subject's group, checked to be one of two. Those with n/a are left out."""
    table = read_table(path, timed=False)
    labels = [f"sub-{x.lower().removeprefix('sub-')}" for x in table.strings("participant_id")]
    listed = pd.Series(table.spellings(column), labels)
    if wrong := [name for name in subjects if labels.count(name.lower()) != 1]:
        raise InputError(f"{path} must list each subject once, and does not for {wrong}.")
    groups = pd.Series({name: listed[name.lower()] for name in subjects if listed[name.lower()]})
    if len(sizes := groups.value_counts()) != 2 or sizes.min() < 3:
        raise InputError(
            f"Column {column!r} of {path} must make two groups of 3 or more, and makes "
            f"{sizes.to_dict()}. Correct it, or choose subjects with --participant-label."
        )
    return groups


def strengths(heldout: np.ndarray) -> np.ndarray:
    """(subjects, k) from (subjects, time, k) held-out components, which are NaN where missing."""
    total, counts = np.nansum(heldout, axis=0), np.isfinite(heldout).sum(axis=0)
    others = (pd.DataFrame(total - own) / (counts - 1) for own in heldout)
    return np.arctanh(
        [x.corrwith(pd.DataFrame(own)) for x, own in zip(others, heldout, strict=True)]
    )


def permutation_test(values: np.ndarray, first: np.ndarray, draws: int = 9999) -> pd.DataFrame:
    """Welch's t of the `first` subjects against the rest, and p corrected over the columns."""
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(len(first)), (draws, 1)), axis=1)
    largest = []
    for some in np.array_split(orders, 1 + draws // 500):
        null = ttest_ind(values[some[:, first]], values[some[:, ~first]], axis=1, equal_var=False)
        largest.extend(abs(null.statistic).max(axis=1))
    t = ttest_ind(values[first], values[~first], equal_var=False).statistic
    # A draw that repeats the true groups must count, whatever its rounding.
    beaten = (np.array(largest)[:, None] >= abs(t) * (1 - 1e-9)).sum(axis=0)
    return pd.DataFrame({"t": t, "p_corrected": (1 + beaten) / (1 + draws)})


def main(
    bids_dir: Path,
    output_dir: Path,
    column: str,
    *,
    participants: Path | None = None,
    n_components: int | None = None,
    confounds: str = "default",
    censor_fd: float | None = None,
    save: Path | None = None,
    options: Options = DEFAULTS,
) -> None:
    """Fit both groups together, and compare their strength in each component.

    Parameters
    ----------
    column
        The column that holds the two groups. Subjects with n/a are fitted but not compared.
    participants
        The table. By default it is participants.tsv in --raw-dir, or else in the dataset.
    save
        A TSV file for the comparison.
    """
    cleaning = {"confounds": confounds, "censor_fd": censor_fd}
    runs = inspect_bids(bids_dir, **cleaning, **options.selection.arguments()).runs
    path = participants or (options.selection.raw_dir or bids_dir) / "participants.tsv"
    groups = read_groups(path, column, list(runs.subject.unique()))
    k = n_components or "auto"
    result = analyze(bids_dir, output_dir, n_components=k, **cleaning, **options.arguments())
    if not (names := component_names(result.model.n_components_)):
        return print("No shared component was found.")
    values = strengths(result.evaluation.heldout_components)
    own = pd.DataFrame(values, result.views.labels, names).reindex(groups.index)
    if len(absent := own.index[own.isna().any(axis=1)]):
        raise InputError(f"{[*absent]} have too few samples. Give them n/a in {path}.")
    means = np.tanh(own.groupby(groups).mean()).T
    test = permutation_test(own.to_numpy(), (groups == means.columns[0]).to_numpy())
    table = means.add_prefix("isc_").join(test.set_axis(names)).reset_index(names="component")
    print(f"Compared {groups.value_counts().to_dict()}. A positive t favours {means.columns[0]}.")
    print(table.assign(verdict=result.evaluation.table.verdict).round(4).to_string(index=False))
    if save:
        write_table(save, table)


if __name__ == "__main__":
    run(main)
