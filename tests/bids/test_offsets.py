import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from neuromvica.bids import load_bids
from neuromvica.bids.offsets import clear_offsets, coarsen
from neuromvica.errors import DataWarning, InputError

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def film(delays, seed=0, width=20, length=200):
    rng = np.random.default_rng(seed)
    shared = gaussian_filter1d(rng.standard_normal((length + 100, width)), 1.5, axis=0)
    noise = 0.2 * rng.standard_normal((len(delays), length, width))
    return np.array([shared[50 - delay :][:length] for delay in delays]) + noise


def offsets(arrays):
    columns = np.arange(arrays.shape[2])[:, None]
    return clear_offsets([coarsen(array, columns) for array in arrays], 1e-3 / len(arrays))


@quick
@given(st.integers(0, 999), st.integers(3, 40), st.sampled_from([-1, 1]))
def test_any_offset_is_measured_despite_gaps(seed, size, sign):
    arrays = film([sign * size, 0, 0, 0, 0, 0], seed)
    arrays[0, :4] = arrays[1, 150:] = arrays[2, :, 0] = np.nan
    assert offsets(arrays) == [sign * size, 0, 0, 0, 0, 0]


@quick
@given(st.integers(0, 999), st.integers(2, 6), st.integers(20, 300), st.floats(0.1, 6))
def test_noise_with_head_jerks_has_no_offset(seed, views, length, smoothness):
    rng = np.random.default_rng(seed)
    noise = gaussian_filter1d(rng.standard_normal((views, length, 60)), smoothness, axis=1)
    jerks = 20 * (rng.random((views, length, 1)) < 0.02) * rng.standard_normal(60)
    assert not any(offsets(noise + jerks))


def test_a_periodic_design_has_no_offset():
    blocks = np.sin(np.arange(200) * np.pi / 10)[:, None]
    assert not any(offsets(blocks + np.random.default_rng(0).standard_normal((8, 200, 20))))


def test_two_cohorts_of_equal_size_are_noticed():
    assert 12 in np.abs(offsets(film([0, 0, 0, 12, 12, 12])))


def test_a_late_subject_stops_the_load_until_left_out(study):
    shape = (9, 9, 8)
    for n, values in enumerate(film([0, 0, 0, 3], width=1, length=400)):
        data = study.noise(400, shape) + 30 * values[:, 0].astype(np.float32)
        study.volumes(f"sub-{n}_task-film", data)
    with pytest.raises(InputError, match=r"others: sub-3 is 3 volume\(s\) \(6 s\) late in run-1\."):
        load_bids(study.root, confounds="none")
    assert len(load_bids(study.root, confounds="none", participant_label=["0", "1", "2"])) == 3


@pytest.mark.parametrize(("tr", "delay"), [(2, -2), (0.4, -4)])
def test_two_volumes_or_a_haemodynamic_delay_only_warn(study, tr, delay):
    study.json("task-film_bold.json", RepetitionTime=tr)
    for n, values in enumerate(film([delay, 0, 0, 0, 0, 0])):
        study.series(f"sub-{n}_task-film", values, [f"p{column}" for column in range(20)])
    with pytest.warns(DataWarning, match=f"sub-0 is {-delay} volume.* early"):
        load_bids(study.root)
