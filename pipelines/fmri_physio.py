"""What fMRI shares with heart rate and breathing, beside what the global signal alone gives.

python pipelines/fmri_physio.py study/derivatives/fmriprep results --raw-dir study --task rest
"""

from pathlib import Path

from command_line import DEFAULTS, Options, run

from neuromvica import analyze


def main(
    bids_dir: Path,
    output_dir: Path,
    *,
    confounds: str = "default",
    options: Options = DEFAULTS,
) -> None:
    """Pair fMRI with its _physio files, and list the measure and delay behind each component.

    Parameters
    ----------
    confounds
        The default removes CSF and white matter, which follow breathing too. "motion" keeps them.
    """
    result = analyze(
        bids_dir, output_dir, pair="physio", confounds=confounds, **options.arguments()
    )
    if result.model.n_components_:
        table = result.evaluation.table[["isc_heldout", "global_signal_r", "p_corrected"]]
        features = result.views.spaces[1].table[["channel", "lag"]]
        strongest = features.iloc[abs(result.model.maps_[1]).argmax(axis=1)]
        print(table.join(strongest.reset_index(drop=True)).round(3).to_string())
    else:
        print("No shared component was found.")
    print(f"Report: {result.group_files['report']}")


if __name__ == "__main__":
    run(main)
