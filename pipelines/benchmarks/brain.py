"""Simulated studies, from files to files: the number of sources, their time courses and maps."""

from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from common import measure, options, show

from neuromvica.demo import run_demo

PARCELS = {"parcels": 200, "voxel_size": 7}
STUDIES: dict[str, dict[str, Any]] = {
    "6 sources, 8 subjects, 240 volumes": {},
    "0 sources, 8 subjects, 240 volumes": {"sources": 0},
    "3 sources, 5 subjects, 300 x 200 parcels": {
        "sources": 3,
        "subjects": 5,
        "volumes": 300,
        **PARCELS,
    },
    "12 sources, 12 subjects, 400 x 200 parcels": {
        "sources": 12,
        "subjects": 12,
        "volumes": 400,
        **PARCELS,
    },
    "25 sources, 20 subjects, 800 x 200 parcels": {
        "sources": 25,
        "subjects": 20,
        "volumes": 800,
        **PARCELS,
    },
}


def trial(name: str, seed: int) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        analysis, recovery = run_demo(folder, verbose=False, seed=seed, **STUDIES[name])
    scores = np.mean([(row.time_course, row.spatial_map) for row in recovery] or [(0, 0)], 0)
    significant = analysis.tables["metrics"].significant.sum()
    found = {"k": analysis.model.n_components_, "significant": significant}
    return found | {"time": scores[0], "map": scores[1]}


if __name__ == "__main__":
    rows = measure(trial, STUDIES, options(__doc__))
    counts = {"least_k": ("k", "min"), "most_k": ("k", "max"), "tested": ("significant", "min")}
    scores = {f"{how}_{x}": (x, how) for x in ("time", "map") for how in ("median", "min")}
    show(rows, **counts, **scores)
