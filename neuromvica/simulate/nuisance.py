"""Head motion, physiology and drift: what they do to a scan, and the table that records them."""

import numpy as np
import pandas as pd

from neuromvica.simulate.anatomy import Anatomy
from neuromvica.simulate.timecourses import autocorrelate

MOTION_COLUMNS = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
HEAD_RADIUS_MM = 50.0
HIGH_PASS_S = 128.0
OUTLIER_MM = 0.5


def head_motion(rng: np.random.Generator, volumes: int) -> np.ndarray:
    """(volumes, 6) millimetres, then radians: a slow wander, and jerks that only half return."""
    steps = rng.normal(0, 0.015 * rng.lognormal(0, 0.3), (volumes, 6))
    for moment in rng.choice(np.arange(1, volumes - 1), 1 + rng.poisson(volumes / 100)):
        jerk = rng.standard_normal(6)
        jerk *= rng.uniform(0.8, 2.0) / np.abs(jerk).sum()
        steps[moment] += jerk
        steps[moment + 1] -= jerk / 2
    steps[0] = 0
    return steps.cumsum(axis=0) / np.repeat([1, HEAD_RADIUS_MM], 3)


def framewise_displacement(motion: np.ndarray) -> np.ndarray:
    """(volumes,) millimetres moved since the previous volume; NaN for the first."""
    steps = np.diff(motion, axis=0, prepend=np.nan)
    return np.abs(steps) @ np.repeat([1, HEAD_RADIUS_MM], 3)


def artefacts(
    anatomy: Anatomy, motion: np.ndarray, tr: float, rng: np.random.Generator
) -> np.ndarray:
    """(volumes, voxels) changes of intensity that are not neural."""
    parts = [
        _motion_artefacts(anatomy, motion),
        _physiology(anatomy, len(motion), tr, rng),
        _drift(anatomy, len(motion), rng),
    ]
    courses = np.hstack([course for course, _ in parts], dtype=np.float32)
    return courses @ np.vstack([maps for _, maps in parts], dtype=np.float32)


def confounds_table(
    anatomy: Anatomy, bold: np.ndarray, mask: np.ndarray, motion: np.ndarray, tr: float
) -> pd.DataFrame:
    """The columns that fMRIPrep would measure on a (volumes, voxels) scan."""
    ventricles = anatomy.fluid * (np.linalg.norm(anatomy.positions - [0, -15, 15], axis=1) < 35)
    signals = {
        "global_signal": bold[:, mask].mean(axis=1),
        "csf": _purest_mean(bold, ventricles, 0.003),
        "white_matter": _purest_mean(bold, anatomy.white, 0.03),
        **dict(zip(MOTION_COLUMNS, motion.T, strict=True)),
    }
    columns: dict[str, np.ndarray] = {}
    for name, values in signals.items():
        change = np.diff(values, prepend=np.nan)
        columns |= {name: values, f"{name}_derivative1": change}
        columns |= {f"{name}_power2": values**2, f"{name}_derivative1_power2": change**2}
    columns["dvars"] = np.r_[np.nan, np.sqrt((np.diff(bold[:, mask], axis=0) ** 2).mean(axis=1))]
    columns["framewise_displacement"] = moved = framewise_displacement(motion)
    columns |= _cosines(len(bold), tr)
    for index, moment in enumerate(np.flatnonzero(moved > OUTLIER_MM)):
        columns[f"motion_outlier{index:02d}"] = (np.arange(len(bold)) == moment).astype(float)
    return pd.DataFrame(columns)


def _motion_artefacts(anatomy: Anatomy, motion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # A shift d changes a voxel by -gradient . d, of which realignment leaves a part.
    shifts = -0.4 * np.hstack([anatomy.gradient, np.cross(anatomy.positions, anatomy.gradient)]).T
    # A jerk also darkens the edges for one volume, which no motion parameter explains.
    darkening = -0.2 * np.linalg.norm(anatomy.gradient, axis=1) - 0.003 * anatomy.baseline
    jerks = np.nan_to_num(framewise_displacement(motion))
    return np.column_stack([motion, jerks]), np.vstack([shifts, darkening])


def _physiology(
    anatomy: Anatomy, volumes: int, tr: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pulsation in the fluid, and slow changes of breathing that reach all tissue."""
    courses = [autocorrelate(rng.standard_normal(volumes), tr, memory) for memory in (1, 10)]
    percent = np.array([2.0 * anatomy.fluid, 0.4 * anatomy.grey + 0.25 * anatomy.white])
    return np.column_stack(courses), percent * anatomy.baseline / 100


def _drift(
    anatomy: Anatomy, volumes: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    time = np.linspace(-1, 1, volumes)
    percent = (rng.normal(0, 0.6, (2, 1)) + 0.5 * anatomy.smooth_noise(rng, 2, 40)) * [[1], [0.5]]
    return np.column_stack([time, time**2 - 1 / 3]), percent * anatomy.baseline / 100


def _purest_mean(bold: np.ndarray, tissue: np.ndarray, share: float) -> np.ndarray:
    purest = np.argsort(tissue, kind="stable")[-max(3, round(share * len(tissue))) :]
    return bold[:, purest].mean(axis=1)


def _cosines(volumes: int, tr: float) -> dict[str, np.ndarray]:
    phase = np.pi * (np.arange(volumes) + 0.5) / volumes
    orders = range(1, int(2 * volumes * tr / HIGH_PASS_S) + 1)
    return {f"cosine{k - 1:02d}": np.sqrt(2 / volumes) * np.cos(k * phase) for k in orders}
