"""A simulated film-watching study, in memory."""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

import numpy as np
import pandas as pd

from neuromvica.simulate import networks, nuisance, timecourses
from neuromvica.simulate.anatomy import Anatomy, load_anatomy
from neuromvica.simulate.settings import Settings
from neuromvica.simulate.truth import Truth

# Per cent signal change, as standard deviations. Networks are given at their peaks.
SHARED_PERCENT = (0.85, 0.55)  # The first source and the last.
PRIVATE_PERCENT = 1.3
NOISE_PERCENT = 1.0

DEVIATION = (0.5, 0.9)  # A subject's own share of a response, in units of the shared one.
DELAY_SPREAD_S = 0.5
NOISE_FWHM_MM = 7.0
NOISE_MEMORY_S = 2.0


class _Stream(IntEnum):
    """Separate random streams, so that any scan can be made alone and in any order."""

    NETWORKS = auto()
    STIMULUS = auto()
    MAPS = auto()
    RESPONSES = auto()
    MIXING = auto()
    MASK = auto()
    PRIVATE = auto()
    SCAN = auto()


@dataclass(frozen=True, eq=False)
class Scan:
    """One run of one subject.

    Attributes
    ----------
    bold
        (volumes, voxels) float32 intensities, at the voxels of ``Truth.layout``.
    mask
        (voxels,) the subject's brain mask.
    confounds
        One row per volume, with fMRIPrep's column names.
    """

    bold: np.ndarray
    mask: np.ndarray
    confounds: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Brain:
    """A simulated study. It holds the `truth`, and makes each scan when asked."""

    settings: Settings
    anatomy: Anatomy
    truth: Truth

    def scan(self, subject: int, run: int = 0, *, artefacts: bool = True) -> Scan:
        """Make one scan. The same arguments always give the same one.

        Parameters
        ----------
        subject, run
            Positions, from 0.
        artefacts
            False leaves out motion, physiology and drift, as perfect denoising would.
        """
        settings, anatomy = self.settings, self.anatomy
        subject, run = range(settings.subjects)[subject], range(settings.runs)[run]
        rng = _rng(settings, _Stream.SCAN, subject, run)
        bold = self._neural(subject, run, rng) + self._noise(rng)
        bold *= anatomy.baseline / 100
        bold += anatomy.baseline
        gain, motion = rng.lognormal(0, 0.2), nuisance.head_motion(rng, settings.volumes)
        if artefacts:
            bold += nuisance.artefacts(anatomy, motion, settings.tr, rng)
        bold *= gain
        mask = self._mask(subject)
        return Scan(bold, mask, nuisance.confounds_table(anatomy, bold, mask, motion, settings.tr))

    def _neural(self, subject: int, run: int, rng: np.random.Generator) -> np.ndarray:
        """(volumes, voxels) per cent signal change from the shared and private networks."""
        settings, responses = self.settings, self.truth.responses[subject]
        if settings.mixing == "nonlinear":
            mixed = timecourses.distort(responses, _rng(settings, _Stream.MIXING, subject))
            responses = mixed * responses.std(axis=0)
        own = _rng(settings, _Stream.PRIVATE, subject)
        nodes = networks.private_networks(self.anatomy, own)
        private = PRIVATE_PERCENT * networks.subject_maps(self.anatomy, nodes, own)
        resting = timecourses.spontaneous(rng, len(private), settings.volumes, settings.tr)
        courses = np.hstack([np.split(responses, settings.runs)[run], resting], dtype=np.float32)
        return courses @ np.vstack([self.truth.maps[subject], private])

    def _noise(self, rng: np.random.Generator) -> np.ndarray:
        """(volumes, voxels) per cent signal change: 70% smooth and slow, 30% white."""
        noise = self.anatomy.smooth_noise(rng, self.settings.volumes, NOISE_FWHM_MM)
        noise = 0.7**0.5 * timecourses.autocorrelate(noise, self.settings.tr, NOISE_MEMORY_S)
        noise += 0.3**0.5 * rng.standard_normal(noise.shape, dtype=np.float32)
        return NOISE_PERCENT * noise

    def _mask(self, subject: int) -> np.ndarray:
        """The brain with an uneven edge, less some signal loss above the eyes."""
        rng = _rng(self.settings, _Stream.MASK, subject)
        edge = 0.5 + 0.3 * np.tanh(self.anatomy.smooth_noise(rng, 1, 30)[0])
        from_sinus = np.linalg.norm(self.anatomy.positions - [0, 30, -28], axis=1)
        return (self.anatomy.brain > edge) & (from_sinus > rng.uniform(10, 22))


def simulate_brain(**settings: Any) -> Brain:
    """Simulate subjects who watch the same film in a scanner.

    Parameters
    ----------
    **settings
        Any of ``subjects``, ``volumes``, ``sources``, ``runs``, ``voxel_size``, ``tr``,
        ``mixing`` and ``seed``: see `Settings`.

    Returns
    -------
    The study. ``brain.truth`` has the sources and maps, and ``brain.scan(i)`` subject i's data.
    """
    design = Settings(**settings)
    anatomy = load_anatomy(float(design.voxel_size))
    named = networks.shared_networks(anatomy, design.sources, _rng(design, _Stream.NETWORKS))
    rng = _rng(design, _Stream.STIMULUS)
    stimuli = [
        timecourses.neural_events(rng, design.sources, design.volumes * design.tr)
        for _ in range(design.runs)
    ]
    subjects = range(design.subjects)
    truth = Truth(
        names=list(named),
        labels=[f"sub-{i + 1:0{max(2, len(str(design.subjects)))}d}" for i in subjects],
        sources=_evoked(design, stimuli),
        responses=np.array([_responses(design, stimuli, i) for i in subjects], np.float32),
        maps=np.array([_maps(design, anatomy, list(named.values()), i) for i in subjects]),
        layout=anatomy.layout,
    )
    return Brain(design, anatomy, truth)


def _evoked(design: Settings, stimuli: list[np.ndarray], delay: float = 0.0) -> np.ndarray:
    runs = [timecourses.bold_response(s, design.volumes, design.tr, delay) for s in stimuli]
    return np.vstack(runs, dtype=np.float32)


def _responses(design: Settings, stimuli: list[np.ndarray], subject: int) -> np.ndarray:
    rng = _rng(design, _Stream.RESPONSES, subject)
    evoked = _evoked(design, stimuli, rng.normal(0, DELAY_SPREAD_S))
    own = [timecourses.spontaneous(rng, design.sources, design.volumes, design.tr) for _ in stimuli]
    return evoked + rng.uniform(*DEVIATION, design.sources) * np.vstack(own)


def _maps(design: Settings, anatomy: Anatomy, nodes: list[np.ndarray], subject: int) -> np.ndarray:
    rng = _rng(design, _Stream.MAPS, subject)
    peaks = np.linspace(*SHARED_PERCENT, design.sources) * rng.lognormal(0, 0.15)
    return peaks[:, None].astype(np.float32) * networks.subject_maps(anatomy, nodes, rng)


def _rng(design: Settings, stream: _Stream, subject: int = 0, run: int = 0) -> np.random.Generator:
    return np.random.default_rng([design.seed, stream, subject, run])
