import gzip

import nibabel as nib
import numpy as np
import pytest

from neuromvica.errors import InputError
from neuromvica.spaces.grid import Grid
from neuromvica.spaces.nifti import open_nifti
from neuromvica.spaces.volume import VolumeSpace, read_mask

AFFINE = np.array([[-2.0, 0, 0, 10], [0, 2, 0, -8], [0, 0, 3, 1], [0, 0, 0, 1]])
GRID = Grid((6, 7, 8), AFFINE)
DATA = np.random.default_rng(0).integers(-32000, 32000, (*GRID.shape, 5)).astype(np.int16)


def write(path, data=DATA, order="<", **fields):
    """Write a file byte by byte, since nibabel would correct the header."""
    header = nib.Nifti1Header(endianness=order)
    header.set_data_shape(data.shape)
    header.set_data_dtype(data.dtype)
    header.set_sform(AFFINE, 2)
    for name, value in ({"vox_offset": 352} | fields).items():
        header[name] = value
    content = header.binaryblock + bytes(4) + data.astype(header.get_data_dtype()).tobytes("F")
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def read(path, space):
    bold = open_nifti(path)
    out = np.empty((bold.n_volumes, len(space.ids)), np.float32)
    space.read(bold, None, None, out, np.arange(bold.n_volumes))
    return out


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("order", "<>")
def test_scaled_integers_keep_their_values(tmp_path, name, order):
    path = write(tmp_path / name, order=order, scl_slope=-0.25, scl_inter=9000)
    ids = np.array([0, 5, 77, 335])
    values = nib.load(path).get_fdata()[np.unravel_index(ids, GRID.shape, order="F")].T
    np.testing.assert_array_equal(read(path, VolumeSpace("x", GRID, ids, {})), values - values[0])


@pytest.mark.parametrize("order", "<>")
def test_resampling_agrees_with_nilearn(tmp_path, order):
    from nilearn.image import resample_img

    path = write(tmp_path / "a.nii", DATA.astype(np.float32), order)
    target = Grid((3, 4, 5), nib.affines.from_matvec(np.diag([2.7, 2.7, 3.3]), [1.1, -7.2, 2]))
    image = resample_img(path, target.affine, target.shape, interpolation="linear")
    values = image.get_fdata().reshape(-1, 5, order="F").T
    found = read(path, VolumeSpace("x", target, np.arange(60), {}))
    np.testing.assert_allclose(found, values - values[0], atol=0.1)


def test_nothing_outside_the_mask_leaks_into_resampled_voxels():
    source, mask = Grid((3, 1, 1), np.eye(4)), np.array([True, True, False])
    target = Grid((2, 1, 1), nib.affines.from_matvec(np.eye(3), [0.25, 0, 0]))
    sample = source.sampler(mask, target, np.arange(2))
    assert sample(np.array([4, 8, np.nan])).tolist() == [5, 8]


@pytest.mark.parametrize("shape", [GRID.shape, (*GRID.shape, 1)])
def test_an_inexact_mask_with_nan_slope_works(tmp_path, shape):
    data = np.full(shape, 1e-7, np.float32)
    data[1, 0, 0], data[0, 1, 0], data[0, 0, 1] = 0.99999, 1, np.nan
    mask = read_mask(write(tmp_path / "m.nii", data, scl_slope=np.nan), GRID)
    assert np.flatnonzero(mask).tolist() == [1, 6]


@pytest.mark.parametrize(
    ("data", "fields", "message"),
    [
        (np.zeros(GRID.shape, np.uint8), {}, "empty mask"),
        (np.ones(GRID.shape, np.uint8), {"srow_x": [2, 0, 0, 500]}, "outside the images"),
        (DATA, {}, "has 5 volumes"),
    ],
)
def test_bad_masks_are_named(tmp_path, data, fields, message):
    with pytest.raises(InputError, match=f"m.nii .*{message}"):
        read_mask(write(tmp_path / "m.nii", data, **fields), GRID)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dim": [4, 30000, 30000, 30000, 5, 1, 1, 1]}, "The limits are"),
        ({"dim": [4, 200, 200, 200, 3000, 1, 1, 1]}, "header claims 48,000,000,352 bytes"),
        ({"dim": [4, 6, 7, -8, 5, 1, 1, 1]}, "has shape"),
        ({"dim": [2, 6, 7, 1, 1, 1, 1, 1]}, "has shape"),
        ({"sform_code": 0}, "orientation is unknown"),
        ({"srow_x": [0, 0, 0, 0]}, "orientation is unknown"),
        ({"datatype": 32, "bitpix": 64}, "complex64"),
        ({"vox_offset": 0}, "voxels at byte 0"),
    ],
)
def test_bad_headers_are_refused_before_any_voxel_is_read(tmp_path, fields, message):
    with pytest.raises(InputError, match=f"a.nii.gz .*{message}"):
        open_nifti(write(tmp_path / "a.nii.gz", **fields))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: b"<html>Not found</html>",
        lambda content: content[:100],
        lambda content: content[:-900],
        lambda content: content[:-8] + bytes(4) + content[-4:],
        lambda content: gzip.compress(gzip.decompress(content)[:-10]),
    ],
    ids=["empty", "not-nifti", "cut-header", "cut-voxels", "checksum", "short-content"],
)
def test_damaged_files_are_named(tmp_path, damage):
    path = write(tmp_path / "a.nii.gz")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"a\.nii\.gz is .*download it again"):
        list(open_nifti(path).volumes())


@pytest.mark.parametrize(("name", "code"), [("MNI152NLin6Asym", 4), ("T1w", 2)])
def test_maps_reload_as_float32_estimates_in_place(tmp_path, name, code):
    space = VolumeSpace(name, GRID, np.array([1, 6, 42]), {"space": name})
    maps = np.array([[0.125, np.nan, -3.5], [1, 2, 3]], np.float32)
    space.to_image(maps).to_filename(tmp_path / "maps.nii.gz")
    image = nib.load(tmp_path / "maps.nii.gz")
    expected = np.zeros((*GRID.shape, 2))
    expected[1, 0, 0], expected[0, 1, 0], expected[0, 0, 1] = [0.125, 1], [0, 2], [-3.5, 3]
    np.testing.assert_array_equal(image.dataobj, expected)
    np.testing.assert_array_equal(space.to_image(maps[1]).dataobj, expected[..., 1])
    np.testing.assert_array_equal([image.get_sform(), image.get_qform()], [AFFINE, AFFINE])
    header = image.header
    assert (header["sform_code"], header["qform_code"]) == (code, code)
    assert (header.get_intent()[0], header.get_xyzt_units()[0]) == ("estimate", "mm")
    assert image.get_data_dtype() == np.float32
