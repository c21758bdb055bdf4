"""Maps that look like brain networks: mirrored nodes in grey matter."""

import numpy as np

from neuromvica.simulate.anatomy import Anatomy

NODE_SHIFT_MM = 3.0
NODE_GAIN_SPREAD = 0.25

# Right-hemisphere nodes as (x, y, z, Gaussian radius) in MNI millimetres, then relative strength.
STIMULUS_NETWORKS = {
    "visual": [(10, -86, 4, 13, 1.0), (28, -90, 6, 11, 0.8)],
    "auditory": [(56, -20, 8, 11, 1.0), (58, -2, -4, 9, 0.7)],
    "default mode": [(6, -54, 30, 11, 1.0), (6, 52, 4, 11, 0.7), (48, -64, 32, 10, 0.8)],
    "dorsal attention": [(24, -60, 54, 12, 1.0), (28, -4, 54, 9, 0.7), (46, -68, 2, 9, 0.7)],
    "language": [(54, -42, 6, 10, 1.0), (50, 24, 12, 10, 0.7), (52, 8, -22, 9, 0.7)],
    "scene": [(28, -46, -10, 10, 1.0), (16, -56, 14, 9, 0.8), (36, -80, 24, 10, 0.8)],
}
RESTING_NETWORKS = {
    "somatomotor": [(40, -20, 54, 12, 1.0), (56, -8, 30, 10, 0.8), (5, -16, 56, 10, 0.8)],
    "frontoparietal": [(42, 30, 30, 12, 1.0), (46, -50, 46, 11, 0.9), (32, 54, 6, 9, 0.6)],
    "salience": [(38, 16, 0, 10, 1.0), (5, 22, 32, 10, 0.9), (60, -32, 30, 9, 0.7)],
    "medial parietal": [(8, -70, 38, 12, 1.0), (4, -28, 30, 8, 0.7)],
}


def shared_networks(
    anatomy: Anatomy, count: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The (nodes, 5) table of each network by name: the familiar ones, then random ones."""
    named = {name: _mirrored(np.array(nodes)) for name, nodes in STIMULUS_NETWORKS.items()}
    for index in range(len(named), count):
        named[f"network {index + 1}"] = _random_network(anatomy, rng)
    return dict(list(named.items())[:count])


def private_networks(anatomy: Anatomy, rng: np.random.Generator) -> list[np.ndarray]:
    """One subject's networks at rest: those that everyone has, and as many found in no other."""
    common = [_mirrored(np.array(nodes)) for nodes in RESTING_NETWORKS.values()]
    return common + [_random_network(anatomy, rng) for _ in common]


def subject_maps(
    anatomy: Anatomy, networks: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """(networks, voxels) maps that peak near 1, with each node moved and scaled at random."""
    maps = np.zeros((len(networks), len(anatomy.positions)), np.float32)
    for values, nodes in zip(maps, networks, strict=True):
        centres = nodes[:, :3] + rng.normal(0, NODE_SHIFT_MM, (len(nodes), 3))
        gains = nodes[:, 4] * rng.lognormal(0, NODE_GAIN_SPREAD, len(nodes))
        for centre, radius, gain in zip(centres, nodes[:, 3], gains, strict=True):
            squared = ((anatomy.positions - centre) ** 2).sum(axis=1)
            # The maximum, since a sum would double the peak where midline nodes meet.
            np.maximum(values, gain * np.exp(-squared / (2 * radius**2)), out=values)
    maps[maps < 0.005] = 0  # Far below the noise; exact zeros keep the saved truth small.
    return maps * np.minimum(anatomy.grey / 0.7, 1)


def _random_network(anatomy: Anatomy, rng: np.random.Generator) -> np.ndarray:
    x, _, z = anatomy.positions.T
    centres = rng.choice(anatomy.positions[(anatomy.grey > 0.5) & (x > 0) & (z > -20)], 3)
    return _mirrored(np.column_stack([centres, rng.uniform(9, 12, 3), [1.0, 0.8, 0.7]]))


def _mirrored(nodes: np.ndarray) -> np.ndarray:
    return np.vstack([nodes, nodes * [-1, 1, 1, 1, 1]])
