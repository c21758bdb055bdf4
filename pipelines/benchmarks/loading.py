"""Seconds to read, mask and clean fMRIPrep runs, beside nilearn's masker and plain inflation."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from common import options, timed
from isal import igzip
from nilearn.maskers import NiftiMasker

from neuromvica import load_bids
from neuromvica.bids.strategies import MOTION, TISSUE
from neuromvica.simulate import simulate_dataset

STUDY = {"subjects": 4, "volumes": 300, "voxel_size": 3}


def with_nilearn(root: Path) -> None:
    for folder in root.glob("sub-*/func"):
        table = pd.read_csv(next(folder.glob("*confounds*.tsv")), sep="\t")
        confounds = table[[*MOTION, *TISSUE, *table.filter(like="cosine")]]
        masker = NiftiMasker(next(folder.glob("*mask.nii.gz")), standardize="zscore_sample").fit()
        masker.transform(next(folder.glob("*bold.nii.gz")), confounds=confounds)


def inflate(root: Path) -> None:
    for path in root.rglob("*bold.nii.gz"):
        with igzip.open(path) as file:
            while file.read(1 << 20):
                pass


if __name__ == "__main__":
    repeats = options(__doc__, seeds=3).seeds
    with TemporaryDirectory() as folder:
        simulate_dataset(root := Path(folder), verbose=False, **STUDY)
        print(load_bids(root))
        readers = {
            "load_bids": lambda root: load_bids(root, nprocs=1, verbose=False),
            "nilearn": with_nilearn,
            "inflating alone": inflate,
        }
        for name, read in readers.items():
            seconds = min(timed(read, root)[1] for _ in range(repeats))
            print(f"{name}: {seconds / STUDY['subjects']:.2f} s a run")
