"""The simulated brain has the properties that its documentation promises."""

import numpy as np
import pytest

from neuromvica.errors import InputError
from neuromvica.simulate import Settings, simulate_brain
from neuromvica.simulate.nuisance import MOTION_COLUMNS, framewise_displacement
from neuromvica.simulate.timecourses import STEP_S, bold_response, distort

SMALL = {"subjects": 2, "volumes": 60, "sources": 2, "voxel_size": 14}


@pytest.fixture(scope="module")
def brain():
    return simulate_brain(voxel_size=8)


@pytest.fixture(scope="module")
def scans(brain):
    return [brain.scan(i) for i in range(8)]


def residual(data, regressors):
    design = np.column_stack([np.ones(len(data)), regressors])
    return data - design @ np.linalg.lstsq(design, data, rcond=None)[0]


def zscore(data):
    return (data - data.mean(axis=0)) / data.std(axis=0)


def cleaned(scan):
    names = [*MOTION_COLUMNS, "csf", "white_matter", *scan.confounds.filter(like="cosine")]
    return zscore(residual(scan.bold, scan.confounds[names]))


def percent(brain, subject):
    bold = brain.scan(subject, artefacts=False).bold
    return 100 * (bold / bold.mean(axis=0) - 1)


def test_masks_are_brain_sized_and_differ_a_little(scans):
    for scan in scans:
        assert 1.6 < scan.mask.sum() * 8**3 / 1e6 < 2.1  # litres
    first, second = scans[0].mask, scans[1].mask
    assert 0.9 < (first & second).sum() / (first | second).sum() < 0.995


def test_voxel_isc_peaks_where_film_data_do(scans):
    data = np.array([cleaned(scan) for scan in scans])
    total = data.sum(axis=0)
    isc = np.mean([(own * zscore(total - own)).mean(axis=0) for own in data], axis=0)
    assert 0.3 < isc.max() < 0.5
    assert abs(np.median(isc)) < 0.04


def test_networks_lie_where_their_names_say(brain):
    truth, positions = brain.truth, brain.truth.layout.positions
    maps = dict(zip(truth.names, truth.group_maps, strict=True))
    assert positions[maps["visual"].argmax(), 1] < -70
    assert abs(positions[maps["auditory"].argmax(), 0]) > 45
    for values in maps.values():
        assert 0.35 < values[positions[:, 0] < 0].sum() / values.sum() < 0.65
        assert values[brain.anatomy.white > 0.9].max() < 0.15 * values.max()


def test_subjects_resemble_each_other_without_being_equal(brain):
    truth = brain.truth
    for k in range(6):
        assert 0.6 < np.corrcoef(truth.maps[0, k], truth.maps[1, k])[0, 1] < 0.97
        assert 0.6 < np.corrcoef(truth.responses[0, :, k], truth.sources[:, k])[0, 1] < 0.95


def test_scans_hold_the_true_maps_in_per_cent(brain):
    slopes = [
        (np.linalg.pinv(brain.truth.responses[i]) @ percent(brain, i) * own).sum() / (own**2).sum()
        for i, own in enumerate(brain.truth.maps)
    ]
    assert np.mean(slopes) == pytest.approx(1, abs=0.07)


def test_private_networks_are_stronger_than_shared_ones(brain):
    responses, maps = brain.truth.responses[0], brain.truth.maps[0]
    private = np.linalg.svd(percent(brain, 0) - responses @ maps, compute_uv=False)
    strongest = (np.linalg.norm(responses, axis=0) * np.linalg.norm(maps, axis=1)).max()
    assert private[2] > strongest


def test_noise_is_autocorrelated(brain):
    noise = zscore(percent(brain, 0)[:, brain.anatomy.white > 0.9])
    assert (noise[1:] * noise[:-1]).mean() == pytest.approx(0.7 * np.exp(-1), abs=0.03)


def test_noise_fields_have_the_asked_smoothness(brain):
    fields = brain.anatomy.smooth_noise(np.random.default_rng(0), 100, fwhm=20)
    left = np.flatnonzero(np.diff(brain.truth.layout.ids) == 1)
    assert fields.var() == pytest.approx(1, abs=0.03)
    expected = np.exp(-(8**2) / (4 * (20 / 2.355) ** 2))
    assert (fields[:, left] * fields[:, left + 1]).mean() == pytest.approx(expected, abs=0.03)


def test_jerks_show_in_the_table_and_at_the_edges(brain, scans):
    scan = scans[0]
    moved = scan.confounds["framewise_displacement"]
    assert moved.max() > 0.5 > 0.2 > moved.median()
    assert scan.confounds.filter(like="motion_outlier").shape[1] == (moved > 0.5).sum()
    assert moved[scan.confounds["dvars"].idxmax()] > 0.4
    jump = np.abs(np.diff(scan.bold, axis=0)[moved.idxmax() - 1])
    steepness = np.linalg.norm(brain.anatomy.gradient, axis=1)
    assert jump[steepness > 50].mean() > 1.3 * jump[steepness < 10].mean()


def test_confounds_follow_fmriprep(scans):
    table = scans[0].confounds
    blank = {name for name in table if "derivative1" in name} | {"dvars", "framewise_displacement"}
    assert set(table.columns[table.iloc[0].isna()]) == blank
    assert table.iloc[1:].notna().all(axis=None)
    cosines = table.filter(like="cosine").to_numpy()
    np.testing.assert_allclose(cosines.T @ cosines, np.eye(7), atol=1e-12)


def test_framewise_displacement_counts_rotation_on_a_50_mm_sphere():
    motion = np.array([[0, 0, 0, 0, 0, 0], [0.1, -0.2, 0, 0.01, 0, 0]])
    np.testing.assert_allclose(framewise_displacement(motion), [np.nan, 0.8])


@pytest.mark.parametrize(("delay", "peak"), [(0, 15), (1, 16)])
def test_the_response_peaks_five_seconds_after_an_event(delay, peak):
    activity = np.zeros((1000, 1))
    activity[round((32 + 10) / STEP_S)] = 1
    assert bold_response(activity, 60, 1.0, delay).argmax() == peak


def test_nonlinear_mixing_cannot_be_undone_linearly():
    rng = np.random.default_rng(0)
    sources = rng.standard_normal((2000, 4))
    assert 0.1 < residual(sources, distort(sources, rng)).var() < 0.6


def test_nonlinear_mixing_changes_the_networks_only():
    linear, bent = (simulate_brain(**SMALL, mixing=kind) for kind in ("linear", "nonlinear"))
    np.testing.assert_array_equal(linear.truth.sources, bent.truth.sources)
    changed = (linear.scan(0).bold != bent.scan(0).bold).any(axis=0)
    np.testing.assert_array_equal(changed, linear.truth.maps[0].any(axis=0))


def test_scans_depend_on_the_seed_and_not_on_their_order():
    first, again, other = (simulate_brain(**SMALL, runs=2, seed=seed) for seed in (1, 1, 2))
    first.scan(0, 0)
    np.testing.assert_array_equal(first.scan(1, 1).bold, again.scan(1, 1).bold)
    assert not np.allclose(first.truth.sources, other.truth.sources, atol=0.5)
    assert not np.allclose(*np.split(first.truth.sources, 2), atol=0.5)


@pytest.mark.parametrize(
    "settings",
    [{"volumes": 40, "tr": 0.3, "sources": 40}, {"sources": 0, "tr": 4}, {"voxel_size": 16}],
)
def test_settings_at_their_limits_give_finite_data(settings):
    brain = simulate_brain(**{**SMALL, **settings})
    scan = brain.scan(1)
    assert scan.bold.dtype == np.float32
    assert np.isfinite(scan.bold).all() and np.isfinite(brain.truth.sources).all()
    assert brain.truth.maps.any(axis=2).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"subjects": 1}, "subjects is 1. Use a whole number from 2 to 500"),
        ({"volumes": 100.5}, "volumes is 100.5"),
        ({"runs": True}, "runs is True"),
        ({"tr": float("nan")}, "tr is nan"),
        ({"voxel_size": "3"}, "voxel_size is '3'"),
        ({"seed": -1}, "seed is -1"),
        ({"parcels": 0}, "parcels is 0"),
        ({"mixing": "auto"}, "Use 'linear' or 'nonlinear'"),
        ({"voxel_size": 2, "volumes": 5000}, "Use larger voxels"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        Settings(**settings)
