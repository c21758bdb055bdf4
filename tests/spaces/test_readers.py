"""The fast readers give what nibabel and scipy give."""

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from neuromvica.errors import InputError
from neuromvica.spaces.cifti import open_series
from neuromvica.spaces.files import copy_rows
from neuromvica.spaces.gifti import GiftiSpace
from neuromvica.spaces.grid import Grid

QUICK = settings(max_examples=30, deadline=None, derandomize=True)
VALUES = np.random.default_rng(0).normal(1000, 10, (6, 1100)).astype(np.float32)


@QUICK
@given(st.permutations(range(6)), st.sets(st.integers(0, 5), max_size=5))
def test_rows_go_where_they_are_told(order, skipped):
    rows = np.array([-1 if i in skipped else row for i, row in enumerate(order)])
    out, expected = np.zeros((2, *VALUES.shape), np.float32)
    copy_rows(VALUES, out, rows)
    expected[rows[rows >= 0]] = VALUES[rows >= 0] - VALUES[rows >= 0][0]
    np.testing.assert_array_equal(out, expected)


@QUICK
@given(st.floats(0.1, 30), st.sets(st.integers(0, 1099), min_size=1, max_size=4))
def test_smoothing_is_scipys_at_any_voxels(fwhm, voxels):
    grid, ids, volume = Grid((5, 11, 20), np.diag([2, 3, 4, 1])), np.array([*voxels]), VALUES[0] * 1
    volume[7] = np.nan
    sigmas = fwhm / np.sqrt(8 * np.log(2)) / np.array([4, 3, 2])
    expected = gaussian_filter(np.nan_to_num(volume).reshape(20, 11, 5), sigmas).ravel()
    np.testing.assert_allclose(grid.smoother(fwhm, ids)(volume)[ids], expected[ids], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_cifti_series_of_any_length_share_one_parsed_axis(tmp_path, dtype):
    axis, opened = nib.cifti2.BrainModelAxis.from_surface(np.arange(1100), 1200, "CortexLeft"), []
    for length in (6, 4):
        path, out = tmp_path / f"{length}.dtseries.nii", np.zeros((length, 1100), np.float32)
        axes = nib.cifti2.SeriesAxis(0, 2, length), axis
        nib.Cifti2Image(VALUES[:length], axes).to_filename(path, dtype=dtype)
        opened.append(series := open_series(path))
        series.read(out, np.arange(length))
        stored = nib.load(path).get_fdata()
        np.testing.assert_allclose(out, stored - stored[0], atol=1e-4)
    assert opened[0].axis is opened[1].axis and opened[0].axis == axis
    path.write_bytes(path.read_bytes().replace(b"</Matrix>", b"</Broken>"))
    with pytest.raises(InputError, match="unreadable"):
        open_series(path)


@pytest.mark.parametrize("encoding", ["GZipBase64Binary", "Base64Binary"])
@pytest.mark.parametrize("arrays", [VALUES, [VALUES.T]], ids=["a volume each", "one array"])
def test_gifti_in_any_encoding(tmp_path, encoding, arrays):
    darrays = [nib.gifti.GiftiDataArray(array, encoding=encoding) for array in arrays]
    nib.GiftiImage(darrays=darrays).to_filename(path := tmp_path / "a.func.gii")
    GiftiSpace("x", {"L": 1100}, {}).read([path], out := np.zeros_like(VALUES), np.arange(6))
    np.testing.assert_array_equal(out, VALUES - VALUES[0])
