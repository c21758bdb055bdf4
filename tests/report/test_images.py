"""Written maps equal `to_image`'s, and say what they hold, in every format."""

import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

from neuromvica.report.images import Meaning, write_maps
from neuromvica.report.sidecars import describe_space
from neuromvica.spaces import ParcelSpace, VolumeSpace
from neuromvica.spaces.atlas import Atlas
from neuromvica.spaces.cifti import CiftiSpace
from neuromvica.spaces.gifti import GiftiSpace
from neuromvica.spaces.grid import Grid
from neuromvica.spaces.parcellated import ParcellatedSpace

GRID = Grid((2, 3, 4), np.diag([-2.0, 2, 2, 1]), code=1)
VOXELS = VolumeSpace("MNI", GRID, np.array([1, 4, 23]), {"space": "MNI152NLin6Asym"})
PARCELS = ParcelSpace("A", [*"abc"], {}, Atlas(GRID, np.arange(5), np.array([2, 0, 0, 1, 2])))
MAPS, NAMES = np.float32([[0.5, np.nan, 0], [-1, 2, 3]]), ["first", "second"]
T = Meaning("t test", (7,))


def dense(n):
    axis = nib.cifti2.BrainModelAxis.from_surface(np.arange(n), 9, "CortexLeft")
    return CiftiSpace("fsLR", axis, {})


def written(folder, space, meaning, maps=MAPS):
    paths = [folder / f"{side}{space.extension}" for side in space.hemispheres or "x"]
    write_maps(paths, space, maps, NAMES, meaning)
    return [nib.load(path) for path in paths]


@pytest.mark.parametrize(("space", "code"), [(VOXELS, 4), (PARCELS, 1)])
@pytest.mark.parametrize("maps", [MAPS, MAPS[0]])
def test_nifti(tmp_path, space, code, maps):
    (image,) = written(tmp_path, space, T, maps)
    np.testing.assert_array_equal(image.dataobj, space.to_image(maps).dataobj, strict=True)
    np.testing.assert_array_equal(image.affine, GRID.affine)
    assert image.header.get_intent()[:2] == ("t test", (7,))
    assert image.header["sform_code"] == image.header["qform_code"] == code


@pytest.mark.parametrize(
    "space", [dense(3), ParcellatedSpace("A", [*"abc"], dense(5), np.array([2, -1, 0, 1, 1]))]
)
def test_cifti(tmp_path, space):
    (image,), expected = written(tmp_path, space, T), space.to_image(MAPS)
    np.testing.assert_array_equal(image.dataobj, expected.dataobj, strict=True)
    assert image.header.get_axis(0).name.tolist() == NAMES
    assert image.header.get_axis(1) == expected.header.get_axis(1)
    assert image.nifti_header.get_intent() == ("ConnDenseScalar", (), "ConnDenseScalar")


def test_gifti(tmp_path):
    left, right = written(tmp_path, GiftiSpace("fsaverage", {"L": 2, "R": 1}, {}), T)
    assert [array.data.tolist() for array in left.darrays] == [[0.5, 0], [-1, 2]]
    assert right.meta["AnatomicalStructurePrimary"] == "CortexRight"
    assert [(x.meta["Name"], x.intent, x.meta["intent_p1"]) for x in right.darrays] == [
        (name, 3, "7") for name in NAMES
    ]


@pytest.mark.parametrize("space", [VOXELS, dense(3)])
def test_a_p_map_is_one_wherever_there_is_no_estimate(tmp_path, space):
    (image,) = written(tmp_path, space, Meaning("p value", blank=1))
    assert sorted(x for x in image.get_fdata().ravel() if x != 1) == [-1, 0, 0.5, 2, 3]


def test_a_surface_sidecar_has_a_density_and_a_reference():
    space = CiftiSpace("fsLR", dense(3).axis, {"space": "fsLR", "res": "2", "den": "91k"})
    fields = describe_space(space, ["bids:a:confounds.tsv", "bids:a:bold.dtseries.nii"])
    assert "91k" in fields["Density"] and "res-2" in fields["Resolution"]
    assert fields["SpatialReference"] == "bids:a:bold.dtseries.nii"


def test_writers_and_readers_import_nothing_heavy():
    script = (
        "import sys, neuromvica.report.derivative, neuromvica.spaces.cifti;"
        "print({'matplotlib', 'nilearn', 'torch'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
