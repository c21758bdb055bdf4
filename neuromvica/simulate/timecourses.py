"""Haemodynamic responses, autocorrelated noise and nonlinear mixing."""

import numpy as np
from scipy.special import gamma

STEP_S = 0.1
RESPONSE_LENGTH_S = 32.0
MEAN_EVENT_GAP_S = 16.0


def neural_events(rng: np.random.Generator, count: int, seconds: float) -> np.ndarray:
    """(steps, count) independent trains of events 1 to 6 s long, of varied strength.

    They begin `RESPONSE_LENGTH_S` before the scan, so that its first volumes are not quiet.
    """
    steps = round((seconds + RESPONSE_LENGTH_S) / STEP_S) + 1
    activity = np.zeros((count, steps))
    events = round(steps * STEP_S / MEAN_EVENT_GAP_S)
    for train in activity:
        onsets = rng.integers(0, steps, events)
        onsets[0] = round((RESPONSE_LENGTH_S + seconds / 2 * rng.random()) / STEP_S)  # Never flat.
        lengths = (rng.uniform(1, 6, events) / STEP_S).astype(int)
        for onset, length, size in zip(onsets, lengths, rng.gamma(3, size=events), strict=True):
            train[onset : onset + length] += size
    return activity.T


def bold_response(activity: np.ndarray, volumes: int, tr: float, delay: float = 0.0) -> np.ndarray:
    """(volumes, count) standardised responses to `neural_events`, peaking 5 + `delay` s later."""
    lags = np.arange(0, RESPONSE_LENGTH_S, STEP_S)
    peak, undershoot = (lags ** (a - 1) * np.exp(-lags) / gamma(a) for a in (6 + delay, 16))
    moments = np.round((RESPONSE_LENGTH_S + tr * np.arange(volumes)) / STEP_S).astype(int)
    kernel = peak - undershoot / 6
    return standardize(np.array([kernel @ activity[m - np.arange(len(lags))] for m in moments]))


def spontaneous(rng: np.random.Generator, count: int, volumes: int, tr: float) -> np.ndarray:
    """(volumes, count) standardised responses to events that nobody else has."""
    return bold_response(neural_events(rng, count, volumes * tr), volumes, tr)


def autocorrelate(white: np.ndarray, tr: float, memory: float) -> np.ndarray:
    """Give unit-variance (time, ...) noise, in place, a correlation of exp(-lag / `memory`)."""
    rho = float(np.exp(-tr / memory))
    white[1:] *= (1 - rho**2) ** 0.5
    for t in range(1, len(white)):
        white[t] += rho * white[t - 1]
    return white


def distort(responses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mix (time, sources) responses by two layers of: rotate, bend each axis, rotate back."""
    count = responses.shape[1]
    for _ in range(2):
        rotation = np.linalg.qr(rng.standard_normal((count, count))).Q
        turned = responses @ rotation
        # The slope runs from 0.3 to 1.7, so the map is smooth and invertible.
        responses = (turned + 0.7 * np.hypot(turned, 0.3)) @ rotation.T
        responses -= responses.mean(axis=0)
    return standardize(responses)


def standardize(series: np.ndarray) -> np.ndarray:
    """Give each column zero mean and unit variance."""
    return (series - series.mean(axis=0)) / series.std(axis=0)
