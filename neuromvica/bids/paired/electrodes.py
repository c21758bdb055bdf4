"""EEG, MEG, iEEG and NIRS through MNE: band power or haemoglobin, and the recording's markers."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.signal.windows import hann

from neuromvica.bids.names import BidsFile
from neuromvica.bids.paired.traces import Trace
from neuromvica.errors import InputError
from neuromvica.spaces.files import content_size

EXTENSIONS = {
    "eeg": (".vhdr", ".edf", ".bdf", ".set"),
    "ieeg": (".vhdr", ".edf", ".set", ".mefd", ".nwb"),
    "meg": (".fif", ".ds", ".con", ".sqd"),
    "nirs": (".snirf",),
}
BANDS = {
    "delta": (1, 4),
    "theta": (4, 8),
    "alpha": (8, 13),
    "beta": (13, 30),
    "gamma": (30, 45),
    "high_gamma": (70, 150),  # only electrodes on the brain pick this up
}
_TYPES = {"eeg": ("eeg",), "meg": ("mag", "grad"), "ieeg": ("ecog", "seeg", "dbs")}
_HOPS = 4  # to a window, which lasts a second
_CHUNK = 1 << 23
_HEAD_CENTRE = (0, 0.015, 0.04)  # metres from midway between the ears


@dataclass(frozen=True, eq=False)
class Electrodes:
    """An opened recording, with the seconds from its first sample of each marker, by name."""

    path: Path
    kind: str
    raw: Any
    markers: dict[str, np.ndarray]
    bad: list[tuple[float, float]]  # the onset and duration of each span that is annotated as bad

    @classmethod
    def open(cls, path: Path, kind: str) -> "Electrodes":
        """Read the header, the BIDS channels and events, and the file's own markers."""
        if not path.is_dir():
            content_size(path)
        with _reading(path):
            import mne
            import mne_bids

            raw = mne_bids.read_raw_bids(mne_bids.get_bids_path_from_fname(path, check=False))
            own = mne.io.read_raw(path)
            # An inherited events file is also the scan's, so it cannot be on this clock too.
            name, tables = (
                BidsFile.parse(path),
                map(BidsFile.parse, path.parent.glob("*_events.tsv")),
            )
            listed = any(table.agrees(name, tuple(table.entities)) for table in tables)
            # Events files replace a file's own markers, and often leave the scanner's out.
            markers = _annotations(own) | (_annotations(raw) if listed else {})
            bad = [*_bad_spans(own), *(_bad_spans(raw) if listed else ())]
            if "stim" in raw:
                events = mne.find_events(raw, shortest_event=1, initial_event=True)
                seconds = (events[:, 0] - raw.first_samp) / raw.info["sfreq"]
                coded = {str(code): seconds[events[:, 2] == code] for code in set(events[:, 2])}
                markers = coded | markers
        return cls(path, kind, raw, markers, bad)

    def trace(self) -> Trace:
        """Features of the good channels, unknown where the recording is annotated as bad."""
        with _reading(self.path):
            trace = self._haemoglobin() if self.kind == "nirs" else self._band_power()
        seconds = trace.start + np.arange(len(trace.values)) / trace.rate
        for onset, length in self.bad:  # a window reaches as far as its start is late
            trace.values[abs(seconds - onset - length / 2) <= length / 2 + trace.start] = np.nan
        return trace

    def positions(self) -> dict[str, np.ndarray]:
        """See `ChannelSpace`. EEG that has none takes the 10-05 system's, by name."""
        import mne

        info = self.raw.info.copy()
        if self.kind == "eeg" and not _placed(info):
            name = next(x for x in mne.channels.get_builtin_montages() if x.endswith("_1005"))
            with suppress(InputError), _reading(self.path):  # only a picture depends on it
                info.set_montage(name, match_case=False, on_missing="ignore")
        centre = 0 if self.kind == "meg" else np.array(_HEAD_CENTRE)
        return {
            name.rpartition(" ")[0] if self.kind == "nirs" else name: place - centre
            for name, place in _placed(info).items()
            if self.kind != "ieeg"
        }

    def _good(self, raw: Any, types: tuple[str, ...]) -> list[str]:
        kinds, bad = raw.get_channel_types(), raw.info["bads"]
        if good := [
            n for n, kind in zip(raw.ch_names, kinds, strict=True) if kind in types and n not in bad
        ]:
            return good
        raise InputError(f"{self.path} has no good {self.kind} channel. Check its channels.tsv.")

    def _band_power(self) -> Trace:
        """The logarithm of each band's power, in overlapping windows."""
        channels, rate = self._good(self.raw, _TYPES[self.kind]), self.raw.info["sfreq"]
        size, hop = round(rate), max(round(rate / _HOPS), 1)
        hertz = fft.rfftfreq(size, 1 / rate)
        bands = {
            name: (hertz >= low) & (hertz < high)
            for name, (low, high) in BANDS.items()
            if low < 0.4 * rate and (name != "high_gamma" or self.kind == "ieeg")
        }
        sums, taper, powers = np.array([*bands.values()], "f").T, hann(size).astype("f"), []
        step = hop * max(_CHUNK // (len(channels) * size), 1)
        for first in range(0, self.raw.n_times - size + 1, step):
            data = self.raw.get_data(channels, first, first + step + size - hop)
            # Volts and teslas are so small that their squares would underflow.
            windows = sliding_window_view((1e9 * data).astype(np.float32), size, 1)[:, ::hop]
            spectra = fft.rfft((windows - windows.mean(-1, keepdims=True)) * taper)
            powers.append(((spectra.real**2 + spectra.imag**2) @ sums).transpose(1, 0, 2))
        power = np.concatenate(powers).reshape(-1, len(channels) * len(bands))
        values = np.log(np.where(power > 0, power, np.nan))
        names = [(channel, band) for channel in channels for band in bands]
        return Trace(names, values, rate / hop, (size - 1) / rate / 2)

    def _haemoglobin(self) -> Trace:
        from mne.preprocessing import nirs

        raw = self.raw.copy().load_data()
        # A pair of optodes gives both kinds of haemoglobin from both of its wavelengths.
        bad = {name.split()[0] for name in raw.info["bads"]}
        raw.info["bads"] = []
        if "fnirs_cw_amplitude" in raw:
            raw = nirs.optical_density(raw)
        if "fnirs_od" in raw:
            raw = nirs.beer_lambert_law(raw)
        raw.info["bads"] = [name for name in raw.ch_names if name.split()[0] in bad]
        channels = self._good(raw, ("hbo", "hbr"))
        names = [(name.rpartition(" ")[0], name.rpartition(" ")[2]) for name in channels]
        return Trace(names, 1e6 * raw.get_data(channels).T, raw.info["sfreq"], 0.0)


def _placed(info: Any) -> dict[str, np.ndarray]:
    places = {channel["ch_name"]: channel["loc"][:3] for channel in info["chs"]}
    return {name: x for name, x in places.items() if np.isfinite(x).all() and x.any()}


def _annotations(raw: Any) -> dict[str, np.ndarray]:
    notes = raw.annotations
    return {
        str(x): notes.onset[notes.description == x] - raw.first_time for x in set(notes.description)
    }


def _bad_spans(raw: Any) -> list[tuple[float, float]]:
    notes = raw.annotations
    spans = zip(notes.onset - raw.first_time, notes.duration, notes.description, strict=True)
    return [(at, length) for at, length, text in spans if text.lower().startswith("bad")]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        import mne
        import mne_bids  # noqa: F401
    except ImportError as error:
        raise InputError(
            f"Reading {path.name} needs MNE. Install it with: pip install 'neuromvica[mne]'"
        ) from error
    try:
        with mne.use_log_level("error"), warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each of MNE's readers fails in its own way
        raise InputError(
            f"MNE cannot read {path} ({error}). Check that it and the files beside it are whole "
            "and fetched (`datalad get`)."
        ) from error
