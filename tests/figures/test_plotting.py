"""The plotting functions: what they draw, on which side, and what they refuse."""

import subprocess
import sys
from dataclasses import replace
from io import BytesIO

import matplotlib
import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.figure import Figure

from neuromvica import load_regressors, plotting
from neuromvica.bids.paired.electrodes import Electrodes
from neuromvica.errors import InputError
from neuromvica.plotting.anatomy import Anatomy
from neuromvica.plotting.brain import slices, surface
from neuromvica.plotting.modality import Modality
from neuromvica.plotting.series import Courses, spectrum, time_course
from neuromvica.plotting.templates import fsaverage
from neuromvica.spaces.channels import ChannelSpace


@pytest.fixture
def ax():
    return Figure().add_subplot()


def redness(image):
    image = np.asarray(image, int)
    return image[..., 0] - image[..., 2] > 80


def place(ax, text):
    return next(note.get_position()[0] for note in ax.texts if note.get_text() == text)


@pytest.mark.parametrize("name", ["ras", "las", "other"])
def test_slices_have_the_left_on_the_side_labelled_l(analysed, ax, name):
    found = analysed(name)
    left = found.views.spaces[0].layout.positions[:, 0] < -20
    assert plotting.plot_slices(left, found.views, ax=ax) is ax
    red = redness(ax.images[0].get_array())
    columns = np.nonzero(red)[1] % (red.shape[1] // 4)
    assert place(ax, "L") < place(ax, "R")
    assert len(columns) and columns.max() < (place(ax, "L") + place(ax, "R")) / 2


@pytest.mark.parametrize("name", ["ras", "las", "dense", "parcellated", "gifti"])
def test_the_left_source_is_on_the_left_hemisphere(analysed, ax, name):
    found = analysed(name)
    strongest = np.abs(found.model.group_maps_)[:, : found.model.group_maps_.shape[1] // 2]
    positions = found.views.spaces[0].layout.positions
    if positions is not None:
        strongest = np.abs(found.model.group_maps_)[:, positions[:, 0] < 0]
    plotting.plot_surface(found.model, found.views, int(strongest.sum(1).argmax()), ax=ax)
    left, right = (half.sum() for half in np.split(redness(ax.images[0].get_array()), 2, 1))
    assert left > 100 + 20 * right and place(ax, "L") < place(ax, "R")


def test_surfaces_show_the_outside_above_with_the_nose_outwards(analysed):
    sheet = surface(Anatomy.of(analysed("gifti").views.spaces[0]))
    points = np.vstack([[[np.nan] * 3], *(fsaverage("pial", side)[0] for side in "LR")])
    (outer, _), (inner, _) = (np.split(row, 2, 1) for row in np.split(points[sheet.numbers], 2))
    assert np.nanmean(outer[..., 0]) < -35 < np.nanmean(inner[..., 0]) < 0
    assert np.nanmean(outer[:, :100, 1]) > 20 and np.nanmean(outer[:60, :, 2]) > 30


def test_standard_anatomy_is_used_only_where_it_fits(analysed, ax):
    for name in ("other", "own", "unknown mesh"):
        found = analysed(name)
        assert len(np.unique(slices(Anatomy.of(found.views.spaces[0])).shade)) == 2
        with pytest.raises(InputError, match="Use plot_weights"):
            plotting.plot_surface(found.model, found.views, view=0, ax=ax)


def test_all_components_share_one_scale_and_outlines_darken(analysed):
    found, drawn = analysed("ras"), [Figure().add_subplot() for _ in range(3)]
    outlines = [None, None, found.evaluation.p_maps <= 0.05]
    for ax, component, outline in zip(drawn, (1, 0, 0), outlines, strict=True):
        plotting.plot_slices(found.model, found.views, component, outline=outline, ax=ax)
    assert drawn[0].child_axes[0].get_ylim() == drawn[1].child_axes[0].get_ylim()
    change = drawn[2].images[0].get_array().astype(int) - drawn[1].images[0].get_array()
    assert change.max() == 0 and 0 < (change < 0).mean() < 0.05


def test_every_figure_draws_with_hostile_names_and_changes_no_setting(analysed, hostile):
    found, eeg, trained = analysed("parcels"), analysed("eeg"), analysed("nonlinear").model
    model, views, tests = found.model, found.views, found.evaluation
    before, texts = dict.copy(matplotlib.rcParams), []
    for plot, *arguments in [
        (plotting.plot_weights, model, views),
        (lambda *a, ax: plotting.plot_time_course(*a, events=load_regressors(views), ax=ax), tests),
        (plotting.plot_time_course, model, views),
        (plotting.plot_spectrum, tests, views),
        (plotting.plot_lags, tests),
        (plotting.plot_sharing, tests),
        (plotting.plot_subjects, tests),
        (plotting.plot_alignment, tests, views),
        (plotting.plot_alignment, eeg.evaluation, eeg.views),
        (plotting.plot_modality, eeg.model, eeg.views),
        (plotting.plot_segments, views),
        (plotting.plot_coverage, views),
        (plotting.plot_order, model),
        (plotting.plot_training, trained),
    ]:
        ax = Figure(figsize=(3, 2), dpi=40).add_subplot()
        assert plot(*arguments, ax=ax) is ax and ax.has_data()
        ax.figure.savefig(BytesIO(), format="raw")  # the name is not valid as mathtext
        texts += [text.get_text() for text in ax.findobj(matplotlib.text.Text)]
    assert texts.count(hostile) >= 3 and dict.copy(matplotlib.rcParams) == before


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(arrays(float, (5, 6, 1), elements=st.floats(-9, 9) | st.just(np.nan)))
def test_the_spread_is_the_quartiles_of_the_subjects_present(values):
    band, mean = time_course(Courses(values, None), 0).marks
    frame = pd.DataFrame(values[..., 0])
    expected = [frame.quantile(0.25), frame.quantile(0.75), frame.mean()]
    np.testing.assert_allclose([band.base, band.y, mean.y], expected, atol=1e-9)


def test_the_spectrum_leaves_its_null_only_at_a_shared_rhythm():
    noise = np.random.default_rng(0).normal(size=(40, 2000, 1))
    mean, null = spectrum(
        Courses(noise + np.sin(np.arange(2000) * np.pi / 4)[:, None], None), 0
    ).marks
    assert mean.x[mean.y.argmax()] == 1 / 8 and abs(np.median(mean.y - null.y)) < 0.5


def test_segments_lie_where_each_subject_saw_them(analysed, ax):
    views = analysed("las").views[:2]
    shown = {"file": "run", "run_length": 100.0, "start": 0.0, "stop": 50.0}
    onsets = [{"subject": f"sub-{n}", "onset": at, **shown} for n, at in [(1, 0), (2, 30), (3, 9)]]
    plotting.plot_segments(replace(views, provenance={"segments": {"clip": onsets}}), ax=ax)
    image = np.asarray(ax.images[0].get_array())
    spans = [np.flatnonzero((row == image[0, 0]).all(1))[[0, -1]] / len(row) for row in image]
    np.testing.assert_allclose(spans, [[0, 0.5], [0.3, 0.8]], atol=0.002)


def test_topographies_put_named_electrodes_in_their_places(tmp_path):
    names = ["Fp1", "FP2", "F7", "F8", "C3", "Cz", "C4", "P7", "P8", "O1", "O2", "mine"]
    raw = mne.io.RawArray(np.zeros((12, 9)), mne.create_info(names, 100, "eeg"), verbose="error")
    positions = Electrodes(tmp_path, "eeg", raw, {}, []).positions()
    assert list(positions) == names[:-1]
    space = ChannelSpace("eeg", [(name, "alpha") for name in names], np.arange(2), positions)
    maps = np.zeros((1, 12, 2))
    maps[0, names.index("F7"), 1] = 1
    picture = Modality(space, maps.reshape(1, -1)).topographies(0)
    row, column = np.argwhere(redness(picture.image)).mean(0) / picture.image.shape[1]
    assert column < 0.3 and row < 0.42 and picture.notes[0][2] == "alpha, 1 s"


def test_mistakes_name_their_remedy(analysed, ax):
    found, own, eeg, ras = map(analysed, ["parcels", "own", "eeg", "ras"])
    for message, plot, *arguments in [
        ("component is 2", plotting.plot_time_course, found.model, found.views, 2),
        ("nothing was shared", plotting.plot_sharing, analysed("nothing").evaluation),
        ("Pass what evaluate", plotting.plot_subjects, found.model),
        ("views that it came from", plotting.plot_spectrum, found.evaluation, eeg.views),
        ("Pass view=", plotting.plot_slices, own.model, own.views),
        ("Pass its own views", plotting.plot_slices, found.model, ras.views),
        (r"\(components, 24\)", plotting.plot_weights, np.ones(3), found.views),
        ("Use plot_weights", plotting.plot_slices, found.model, found.views),
        ("with pair=", plotting.plot_modality, found.model, found.views),
        ("Use plot_modality", plotting.plot_topography, eeg.model, eeg.views),
        ("no lag curves", plotting.plot_lags, ras.evaluation),
        ("no nonlinear encoders", plotting.plot_training, found.model),
    ]:
        with pytest.raises(InputError, match=message):
            plot(*arguments, ax=ax)


def test_notebook_displays_are_escaped_and_read_no_data(analysed, hostile):
    found = analysed("parcels")
    labels = [*found.views.labels[:-1], hostile]
    views = replace(found.views, arrays=None, labels=labels, entities={"task": hostile})
    evaluation = replace(
        found.evaluation, subjects=found.evaluation.subjects.assign(subject=labels)
    )
    for shown, fact in [(views, "120 samples"), (evaluation, "shares nothing")]:
        html = shown._repr_html_()
        assert "<table" in html and fact in html and "&lt;img" in html and "<img" not in html


def test_the_page_imports_neither_matplotlib_nor_nilearn():
    code = (
        "import sys, neuromvica, neuromvica.report.page; neuromvica.plotting.plot_slices;"
        "sys.exit(bool({'matplotlib', 'nilearn'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
