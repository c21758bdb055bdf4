"""What the report says, and that its command repeats the run."""

import html
import re
import shlex
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuromvica import Options
from neuromvica.cli import main
from neuromvica.plotting.chart import Axis
from neuromvica.report.page.command import reproduction
from neuromvica.report.page.drawing import data_url, ticks
from neuromvica.report.page.wording import p_value, stability

pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.NeuromvicaWarning")
QUICK = settings(max_examples=50, deadline=None, derandomize=True, database=None)


def source(analysis):
    return analysis.group_files["report"].read_text("utf-8")


def words(analysis):
    body = re.sub(r"<script.*?</script>|<[^>]*>", " ", source(analysis), flags=re.S)
    return " ".join(html.unescape(body).split())


def command(analysis):
    return html.unescape(re.search(r'<pre id="command".*?>(.*?)</pre>', source(analysis), re.S)[1])


def split(code):
    return shlex.split(code.replace(" \\\n", " "))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("parcels", ["Yes", "2 shared, 2 stable", "Not tried", ".*above.*", "1 of 8"]),
        ("nothing", ["No", "None", "No", "Nothing to compare", "Cannot tell"]),
        ("noise", ["No", "None", "Not tried", "No component .*; the control fails", "Cannot tell"]),
        ("untested", ["Not tested", "Not tested", "Not tried", "Not tested", "Cannot tell"]),
        ("own", ["Yes", "2 shared, 2 with stable filters", ".*", "No baseline applies", "No"]),
        ("eeg", ["Yes", "2 shared, . with stable filters", ".*", "Above the baselines", "No"]),
        ("nonlinear", [".*", ".*", "Yes, but only as asked", ".*", ".*"]),
    ],
)
def test_the_first_screen_answers_truthfully(analysed, name, expected):
    verdicts = re.findall("<strong>(.*?)</strong>", source(analysed(name)))
    assert re.fullmatch("\n".join(expected), "\n".join(verdicts), re.I)


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        (
            "parcels",
            ["sub-8 shares nothing", "with 0 of 2", "no atlas", "from -4 to 8 s"],
            ["Holm,"],
        ),
        ("ras", ["dark line", "No negative control", "40 random", "Nichols"], ["stimulus regr"]),
        ("las", ["at least 6 subjects", "No confounds were"], ["dark line", "Nichols"]),
        ("own", ["these are sub-1's own", "no template"], ["fsaverage", "common to all"]),
        ("untested", ["No statistical test", "not held out", "first event types"], ["Westfall"]),
        ("bad events", ["Time course"], ["event types"]),
        ("nothing", ["no component was extracted", "Model order."], ["Viewer", "Haufe"]),
        (
            "eeg",
            ["wrong person", "Holm, S.", "Weights, EEG", "from 0 to 12 s"],
            ["Nastase", "Topog"],
        ),
        ("scalp", ["Topographies.", "alpha, 4 s"], []),
        ("nonlinear", ["Jacobian", "were kept", "Training."], ["linear model was kept"]),
        ("dense", ["fsLR 32k mesh", "ICBM 152"], ["fsaverage"]),
        ("unknown mesh", ["no standard mesh"], ["inflated"]),
    ],
)
def test_the_text_follows_the_settings_and_the_data(analysed, name, said, unsaid):
    text = words(analysed(name))
    assert [phrase for phrase in [*said, *unsaid] if phrase in text] == said
    assert not re.search(r"\b(nan|inf)\b", text)


def test_the_command_gives_the_same_result_and_page(analysed, tmp_path, monkeypatch):
    first = analysed("parcels")
    program, *arguments = split(command(first))
    monkeypatch.chdir(tmp_path)
    assert program == "neuromvica" and main(arguments) == 0
    for kind in ("metrics", "annotations", "control", "timeseries", "report"):
        path = first.group_files[kind]
        again = tmp_path / "reproduced" / path.relative_to(first.output_dir)
        assert again.read_bytes() == path.read_bytes()


def test_settings_that_the_command_lacks_give_a_python_call(monkeypatch, hostile):
    options, calls = Options(max_steps=50), []
    asked = {"pooling": "none", "bids_filters": {"bold": {"acq": hostile}}}
    language, code = reproduction({"bids_dir": "in", "options": asdict(options), **asked})
    monkeypatch.setattr("neuromvica.analyze", lambda *a, **k: calls.append((a, k)))
    exec(code, {})
    assert language == "python" and calls == [(("in", "reproduced"), asked | {"options": options})]


def test_even_pictures_of_noise_leave_room_for_twenty_components():
    noise = np.random.default_rng(0).integers(256, size=(480, 700, 3), dtype=np.uint8)
    assert 2 * 20 * len(data_url(noise, smooth=True)) < 12e6


@QUICK
@given(st.text(st.characters(exclude_characters="\n"), min_size=1))
def test_any_text_stays_one_word_of_the_command(text):
    found = split(reproduction({"bids_dir": f"/{text}", "align_event": text}).code)
    option = [f"--align-event={text}"] if text[0] == "-" else ["--align-event", text]
    assert found == ["neuromvica", f"/{text}", "reproduced", *option]


@QUICK
@given(st.floats(0, 1))
def test_rounding_never_changes_a_verdict(value):
    assert (float(stability(value)) >= 0.7) == (value >= 0.7)
    assert (float(p_value(value).split()[-1]) <= 0.05) == (value <= 0.05)


@QUICK
@given(st.floats(-100, 100), st.floats(0.01, 1e4))
def test_ticks_say_where_they_are(low, span):
    found = ticks(Axis("", low, low + span))
    values = [float(text.replace("\N{MINUS SIGN}", "-")) for _, text in found]
    assert 2 <= len(found) <= 7
    assert values == pytest.approx([low + span * at / 100 for at, _ in found], abs=span / 1000)
