"""Write the example datasets beside this script, or into the folder given as its argument."""

import sys
from pathlib import Path

from neuromvica.simulate import simulate_dataset

EXAMPLES = {
    "volumes": {"subjects": 8, "runs": 2, "volumes": 100, "sources": 3, "voxel_size": 16},
    "parcels": {"subjects": 6, "volumes": 200, "sources": 4, "voxel_size": 8, "parcels": 60},
    "nonlinear": {
        "subjects": 4,
        "volumes": 600,
        "sources": 3,
        "voxel_size": 10,
        "parcels": 40,
        "mixing": "nonlinear",
    },
    "eeg": {
        "subjects": 3,
        "volumes": 130,
        "sources": 2,
        "voxel_size": 12,
        "parcels": 30,
        "pair": "eeg",
    },
}

if __name__ == "__main__":
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for name, settings in EXAMPLES.items():
        simulate_dataset(root / name, **settings)
