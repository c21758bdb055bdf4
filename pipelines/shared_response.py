"""The response that subjects share: which components hold up, and where each is strongest.

python pipelines/shared_response.py bids_examples/volumes results
"""

from pathlib import Path

import numpy as np
from command_line import DEFAULTS, Options, run

from neuromvica import analyze


def main(
    bids_dir: Path,
    output_dir: Path,
    *,
    n_components: int | None = None,
    confounds: str = "default",
    smoothing_fwhm: float | None = None,
    options: Options = DEFAULTS,
) -> None:
    """Analyse one task, and list each component's statistics and peak."""
    result = analyze(
        bids_dir,
        output_dir,
        n_components=n_components or "auto",
        confounds=confounds,
        smoothing_fwhm=smoothing_fwhm,
        **options.arguments(),
    )
    table = result.evaluation.table[["isc_heldout", "p_corrected", "stability", "verdict"]]
    if (maps := result.model.group_maps_) is not None and len(maps):
        layout, peaks = result.views.spaces[0].layout, np.nanargmax(maps, axis=1)
        # Millimetres for voxels, a name for parcels, and a number for vertices.
        places = layout.ids if layout.positions is None else layout.positions.round()
        table = table.assign(peak=places[peaks].tolist())
    print(table.round(3).to_string() if len(table) else "No shared component was found.")
    print(f"Report: {result.group_files['report']}")


if __name__ == "__main__":
    run(main)
