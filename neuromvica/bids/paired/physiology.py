"""Physiological and stimulus recordings as features."""

import re

import numpy as np
from scipy import ndimage, signal, stats

from neuromvica.bids.continuous import Continuous
from neuromvica.bids.messages import Log
from neuromvica.bids.paired.traces import Trace, bridge

CLOCKS = re.compile(r"trig|timestamp|^time$|^sample$|frame", re.IGNORECASE)
_CARDIAC = re.compile(r"cardiac|ecg|ekg|ppg|pulse", re.IGNORECASE)
_BREATHING = re.compile(r"respiratory|respiration|resp", re.IGNORECASE)
_RAW_CARDIAC_HZ, _RAW_BREATHING_HZ = 8.0, 1.5  # a slower column cannot be the trace itself
_BEATS_SECONDS = (0.3, 2.0)
_BREATH_WINDOW_SECONDS = 6.0


def stim_trace(recording: Continuous, log: Log) -> Trace:
    """Every column as it is."""
    names = [(name, "") for name in recording.columns]
    return Trace(names, recording.read(), recording.rate, recording.start)


def physio_trace(recording: Continuous, log: Log) -> Trace:
    """Heart rate and respiratory variation from raw traces, and other columns as they are."""
    features, rate = {}, recording.rate
    for name, values in zip(recording.columns, recording.read().T, strict=True):
        if _CARDIAC.fullmatch(name) and rate >= _RAW_CARDIAC_HZ:
            features["heart_rate", name] = found = heart_rate(values, rate)
            if np.isnan(found).mean() > 0.5:
                log.warn(f"Few heartbeats were found in {name} of {recording.path}. Check it.")
        elif _BREATHING.fullmatch(name) and rate >= _RAW_BREATHING_HZ:
            features["respiratory_variation", name] = respiratory_variation(values, rate)
        elif not CLOCKS.search(name):
            features[name, name] = values
    titles = [title for title, _ in features]
    names = [(title, name * (titles.count(title) > 1)) for title, name in features]
    values = np.reshape(list(features.values()), (len(names), -1 if names else 2)).T
    return Trace(names, values, rate, recording.start)


def heart_rate(trace: np.ndarray, rate: float) -> np.ndarray:
    """Beats a minute at each sample of a pulse or ECG trace, NaN where beats were not found."""
    band = signal.butter(2, [0.6, min(15, 0.45 * rate)], "bandpass", fs=rate, output="sos")
    wave = signal.sosfiltfilt(band, bridge(trace[:, None])[:, 0], padlen=min(len(trace) - 1, 50))
    if not wave.std() > 1e-9 * np.abs(np.nan_to_num(trace)).max():
        return np.full(len(trace), np.nan)
    wave *= np.copysign(1, stats.skew(wave))
    peaks, found = signal.find_peaks(
        wave, distance=max(_BEATS_SECONDS[0] * rate, 1), prominence=0, wlen=max(int(2 * rate), 3)
    )
    # A pulse has a second, smaller wave, and a trace's size drifts.
    usual = ndimage.percentile_filter(found["prominences"], 75, 15)
    peaks = peaks[found["prominences"] > usual / 2]
    if len(peaks) < 4:
        return np.full(len(trace), np.nan)
    low, top, high = wave[peaks - 1], wave[peaks], wave[peaks + 1]
    beats = (peaks + (high - low) / np.maximum(2 * (2 * top - low - high), 1e-30)) / rate
    gaps, middles = np.diff(beats), (beats[1:] + beats[:-1]) / 2
    # A missed or an extra beat would double or halve the rate.
    good = (abs(gaps / ndimage.median_filter(gaps, 9) - 1) < 0.3) & (gaps <= _BEATS_SECONDS[1])
    if not good.any():
        return np.full(len(trace), np.nan)
    times, middles = np.arange(len(trace)) / rate, middles[good]
    nearest = middles[np.interp(times, middles, np.arange(len(middles))).round().astype(int)]
    return np.where(abs(times - nearest) < 3, np.interp(times, middles, 60 / gaps[good]), np.nan)


def respiratory_variation(trace: np.ndarray, rate: float) -> np.ndarray:
    """The standard deviation of a belt's trace in a window around each sample."""
    values, size = bridge(trace[:, None])[:, 0], round(_BREATH_WINDOW_SECONDS * rate)
    values -= values.mean()
    mean, power = (ndimage.uniform_filter1d(x, size) for x in (values, values**2))
    return np.where(np.isnan(trace), np.nan, np.sqrt((power - mean**2).clip(0)))
