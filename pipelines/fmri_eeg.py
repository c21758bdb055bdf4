"""Networks that follow the power of EEG rhythms. The EEG must be free of scanner artefacts.

python pipelines/fmri_eeg.py bids_examples/eeg results
"""

from pathlib import Path

import pandas as pd
from command_line import DEFAULTS, Options, run

from neuromvica import analyze


def main(
    bids_dir: Path,
    output_dir: Path,
    *,
    lags: tuple[float, float] = (0, 12),
    options: Options = DEFAULTS,
) -> None:
    """Pair fMRI with EEG, and list the band, channel and delay that weigh most in each component.

    Parameters
    ----------
    lags
        The brain's first and last delay behind the EEG, in seconds.
    """
    result = analyze(bids_dir, output_dir, pair="eeg", lags=lags, **options.arguments())
    if result.model.n_components_:
        # What remains with another person's EEG is explained by the stimulus alone.
        table = result.evaluation.table[["isc_heldout", "wrong_person_r", "p_corrected"]]
        features = result.views.spaces[1].table
        power = pd.DataFrame(result.model.maps_[1].T ** 2)
        leading = {name: power.groupby(features[name]).sum().idxmax() for name in features}
        print(table.assign(**leading).round(3).to_string())
    else:
        print("No shared component was found.")
    print(f"Report: {result.group_files['report']}")


if __name__ == "__main__":
    run(main)
