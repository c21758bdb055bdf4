"""Another modality, driven by a subject's own responses, written as a raw dataset would have it."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal
from scipy.interpolate import CubicSpline

from neuromvica.report import files

DELAY_S = 4.0  # by which the brain's response follows the other modality
DRIFT = 5e-4  # by which the EEG amplifier's clock runs fast
EEG_HZ, PHYSIO_HZ, EYE_HZ = 80, 25, 50
_MARGIN_S = 12.0  # recorded before and after the scan, at least
_BANDS = ((8.5, 12.5), (15, 28), (4.5, 7.5))


def write_modality(
    stem: Path, kind: str, responses: np.ndarray, tr: float, rng: np.random.Generator
) -> None:
    """Write the recording of one run, given its (volumes, sources) responses."""
    volumes, start = tr * np.arange(len(responses)), -_MARGIN_S - rng.uniform(0, 8)
    rate = {"eeg": EEG_HZ * (1 + DRIFT), "physio": PHYSIO_HZ, "eyetrack": EYE_HZ}.get(kind, 5)
    times = np.arange(start, volumes[-1] + _MARGIN_S, 1 / rate)
    drive = CubicSpline(volumes, responses)((times + DELAY_S).clip(0, volumes[-1]))
    if kind == "eeg":
        triggers = np.round((volumes - start) * rate).astype(int)
        _write_brainvision(stem.parent.with_name("eeg") / stem.name, _eeg(drive, rng), triggers)
        return
    # Columns that no source drives vary slowly of their own accord.
    spare = CubicSpline(volumes, rng.standard_normal((len(volumes), 3)))(times.clip(0, volumes[-1]))
    drives = np.hstack([drive, spare]).T
    sidecar: dict[str, object] = {"SamplingFrequency": rate, "StartTime": start}
    if kind == "physio":
        columns, ending = _physio(drives[: max(drive.shape[1], 2)], rng), "physio"
    elif kind == "eyetrack":
        columns, ending = _eyes(drives, rng), "recording-eye1_physio"
        sidecar |= {"PhysioType": "eyetrack", "RecordedEye": "left"}
    else:
        features = drives[: drive.shape[1] + 1]
        columns, ending = {f"feature{n}": x for n, x in enumerate(features, start=1)}, "stim"
    files.write_json(Path(f"{stem}_{ending}.json"), sidecar | {"Columns": list(columns)})
    pd.DataFrame(columns).to_csv(
        f"{stem}_{ending}.tsv.gz",
        sep="\t",
        na_rep="n/a",
        float_format="%.4g",
        header=False,
        index=False,
        compression={"method": "gzip", "mtime": 0},
    )


def _physio(drives: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The first source sets the heart rate, the second the breaths' depth, others a column."""
    beats = np.cumsum(70 + 5 * drives[0]) / 60 / PHYSIO_HZ
    pulse = np.exp(3 * np.cos(2 * np.pi * beats)) + 4 * np.exp(
        4 * np.cos(2 * np.pi * beats - 2.2) - 4
    )
    breaths = np.sin(2 * np.pi * 0.33 * np.arange(len(beats)) / PHYSIO_HZ)
    columns = {"cardiac": pulse, "respiratory": 10 * np.exp(0.2 * drives[1]) * breaths}
    columns |= {f"other{n}": x for n, x in enumerate(drives[2:], start=1)}
    return {name: x + 0.3 * rng.standard_normal(len(x)) for name, x in columns.items()}


def _eyes(drives: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Three sources set the pupil's size and the gaze. In a blink the tracker loses the eye."""
    pupil, x, y = drives[:3] + 0.2 * rng.standard_normal(drives[:3].shape)
    blinks = np.convolve(rng.random(len(x)) < 0.25 / EYE_HZ, np.ones(EYE_HZ // 5), "same") > 0
    return {
        "timestamp": np.arange(len(x)) * 1000 // EYE_HZ,
        "x_coordinate": np.where(blinks, np.nan, 960 + 100 * x),
        "y_coordinate": np.where(blinks, np.nan, 540 + 100 * y),
        "pupil_size": np.where(blinks, 0, 1000 + 60 * pupil),
    }


def _eeg(drive: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(samples, channels) microvolts. Each source sets the size of one rhythm at two channels."""
    length, count = drive.shape
    channels = np.arange(max(2 * count, 4))
    data = 2 * signal.lfilter([1], [1, -0.8], rng.standard_normal((length, len(channels))), axis=0)
    for source in range(count):
        band = signal.butter(3, _BANDS[source % len(_BANDS)], "bandpass", fs=EEG_HZ, output="sos")
        phase = np.angle(signal.hilbert(signal.sosfilt(band, rng.standard_normal(length))))
        rhythm = 15 * np.exp(0.4 * drive[:, source]) * np.cos(phase)
        data += rhythm[:, None] * np.exp(-((channels - 2 * source - 0.5) ** 2) / 1.5)
    return data


def _write_brainvision(stem: Path, data: np.ndarray, triggers: np.ndarray) -> None:
    name, channels = f"{stem.name}_eeg", [f"E{n + 1}" for n in range(data.shape[1])]
    common = f"[Common Infos]\nCodepage=UTF-8\nDataFile={name}.eeg\n"
    header = (
        f"Brain Vision Data Exchange Header File Version 1.0\n\n{common}MarkerFile={name}.vmrk\n"
        f"DataFormat=BINARY\nDataOrientation=MULTIPLEXED\nNumberOfChannels={len(channels)}\n"
        f"SamplingInterval={1e6 / EEG_HZ:g}\n\n[Binary Infos]\nBinaryFormat=INT_16\n\n"
        "[Channel Infos]\n"
    )
    header += "".join(f"Ch{n}={label},,0.1,µV\n" for n, label in enumerate(channels, start=1))
    markers = f"Brain Vision Data Exchange Marker File, Version 1.0\n\n{common}\n[Marker Infos]\n"
    markers += "".join(f"Mk{n}=Response,R128,{at + 1},1,0\n" for n, at in enumerate(triggers, 1))
    files.write_text(stem.with_name(f"{name}.vhdr"), header)
    files.write_text(stem.with_name(f"{name}.vmrk"), markers)
    (10 * data).round().clip(-32767, 32767).astype("<i2").tofile(stem.with_name(f"{name}.eeg"))
    table = pd.DataFrame({"name": channels, "type": "EEG", "units": "µV", "status": "good"})
    files.write_table(Path(f"{stem}_channels.tsv"), table)
    sidecar = {"TaskName": "movie", "SamplingFrequency": EEG_HZ, "EEGReference": "n/a"}
    unknown = {"PowerLineFrequency": "n/a", "SoftwareFilters": "n/a"}
    files.write_json(stem.with_name(f"{name}.json"), sidecar | unknown)
