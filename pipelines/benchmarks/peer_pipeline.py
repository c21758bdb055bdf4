"""Today's way from files to maps: nilearn's masker on two workers, FastSRM and MultiViewICA."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from fastsrm.identifiable_srm import IdentifiableFastSRM
from joblib import Parallel, delayed
from multiviewica import multiviewica
from nilearn.maskers import NiftiMasker
from nilearn.masking import intersect_masks

CONFOUNDS = r"^((trans|rot)_[xyz]|csf|white_matter|cosine\d+)$"
K = 20


def read(masker: NiftiMasker, folder: Path) -> np.ndarray:
    table = pd.read_csv(next(folder.glob("*confounds*.tsv")), sep="\t").filter(regex=CONFOUNDS)
    return masker.transform(next(folder.glob("*bold.nii.gz")), confounds=table).T


if __name__ == "__main__":
    root, output = map(Path, sys.argv[1:])
    folders = sorted(root.glob("sub-*/func"))
    mask = intersect_masks([next(folder.glob("*mask.nii.gz")) for folder in folders], 0.5)
    masker = NiftiMasker(mask, standardize="zscore_sample", dtype="float32", reports=False).fit()
    # Threads, and ten iterations, are the settings with which it is fastest.
    threads = Parallel(2, prefer="threads")
    data = threads(delayed(read)(masker, folder) for folder in folders)
    with redirect_stdout(None):
        srm = IdentifiableFastSRM(n_components=K, n_iter=10, tol=1e-5, verbose=False).fit(data)
    reduced = np.array([basis.T @ x for basis, x in zip(srm.basis_list, data, strict=True)], float)
    _, unmixing, shared = multiviewica(reduced, random_state=0)
    maps = [
        (b @ np.linalg.inv(w)).T.astype("f4") for b, w in zip(srm.basis_list, unmixing, strict=True)
    ]
    output.mkdir()
    np.savetxt(output / "shared.tsv", shared.T, delimiter="\t")
    threads(
        delayed(masker.inverse_transform(own).to_filename)(output / f"{index}.nii.gz")
        for index, own in enumerate([np.mean(maps, 0), *maps])
    )
