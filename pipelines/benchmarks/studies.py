"""The simulated datasets that the speed benchmark reads. Each is written once, and then kept."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel import cifti2

from neuromvica.report.files import write_image
from neuromvica.simulate import simulate_dataset

simulate = partial(simulate_dataset, volumes=300, voxel_size=3, sources=20, verbose=False)


def fmriprep(root: Path) -> None:
    """As fMRIPrep writes them: float32 on its grid, with noise around the head."""
    simulate(root, subjects=10)
    for seed, path in enumerate(sorted(root.glob("sub-*/func/*.nii.gz"))):
        image = nib.load(path)
        values = image.get_fdata(dtype=np.float32)
        margins = np.subtract((65, 77, 65, *values.shape[3:]), values.shape)
        values = np.pad(values, [(0, margin) for margin in margins])
        if values.ndim == 4:
            noise = np.random.default_rng(seed).random(values.shape[::-1], np.float32).T
            values += noise * np.where(values[..., :1] > 0, 1, 30).astype(np.float32)
        image = nib.Nifti1Image(values, image.affine, image.header, dtype=np.float32)
        write_image(path, image)


def cifti(root: Path) -> None:
    """91,282 grayordinates, which take their values from a finer volume's voxels."""
    simulate(root, subjects=10, voxel_size=2.7)
    sizes = {"CortexLeft": 29_696, "CortexRight": 29_716, "Cerebellum": 31_870}
    axes = [cifti2.BrainModelAxis.from_surface(np.arange(n), n, name) for name, n in sizes.items()]
    for path in root.rglob("*bold.nii.gz"):
        values = nib.load(path).get_fdata(dtype=np.float32)
        values = values[values[..., 0] > 0][: sum(sizes.values())].T
        image = nib.Cifti2Image(
            values, (cifti2.SeriesAxis(0, 2, len(values)), sum(axes[1:], axes[0]))
        )
        name = path.name.partition("_space")[0] + "_space-fsLR_den-91k_bold.dtseries.nii"
        image.to_filename(path.with_name(name))
        path.unlink()


STUDIES: dict[str, Callable[[Path], object]] = {
    "fmriprep": fmriprep,
    "cifti": cifti,
    "eeg": partial(simulate, subjects=10, sources=16, pair="eeg"),
    "parcels": partial(simulate, subjects=300, volumes=1000, voxel_size=10, parcels=200),
    "many": partial(simulate, subjects=100),
    "long": partial(simulate, subjects=6, volumes=1000, runs=7),
    "fine": partial(simulate, subjects=100, voxel_size=2, sources=12),
}


def study(folder: Path, name: str) -> Path:
    """The dataset's root."""
    if not (folder / name).exists():
        STUDIES[name](draft := folder / f"{name}.draft")
        draft.rename(folder / name)
    return folder / name
