"""Keeps a network repulsive at distances where the data are sparse or absent.

There a network is free to have holes. So copies of training frames get a few pairs squeezed
together, and are penalised unless those pairs repel each other. They have no other label.
"""

from dataclasses import dataclass

import numpy as np
import torch
from ase import Atoms
from batches import Frame, find_pairs
from torch import Tensor

WEIGHT = 1e-3
SEPARATION = 3.5  # angstrom, between squeezed pairs


@dataclass(frozen=True)
class Wall:
    """The least repulsion, against the distance as a fraction of the shortest in the data."""

    fractions: tuple[float, ...]
    repulsions: tuple[float, ...]  # eV/A
    frames: int


def squeeze(atoms: Atoms, closest: np.ndarray, wall: Wall, rng: np.random.Generator) -> Atoms:
    """`closest[Z1, Z2]` is the shortest distance in the data."""
    squeezed = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True)
    distances = squeezed.get_all_distances(mic=True)
    np.fill_diagonal(distances, np.inf)
    free = np.ones(len(atoms), dtype=bool)
    pairs, fractions = [], []
    for i in rng.permutation(len(atoms)):
        shortest = closest[atoms.numbers[i], atoms.numbers]
        j = rng.choice(np.argsort(distances[i] / shortest)[:4])
        if free[i] and free[j]:
            fractions.append(rng.uniform(wall.fractions[0], wall.fractions[-1]))
            squeezed.set_distance(i, j, fractions[-1] * shortest[j], mic=True)
            pairs.append((i, j))
            free &= np.minimum(distances[i], distances[j]) > SEPARATION
    axes = np.array([squeezed.get_distance(i, j, mic=True, vector=True) for i, j in pairs])
    squeezed.info = {
        "squeezed": np.array(pairs),
        "axes": torch.tensor(axes / np.linalg.norm(axes, axis=1, keepdims=True)),
        "least": torch.tensor(np.interp(fractions, wall.fractions, wall.repulsions)),
    }
    return squeezed


def squeezed_frames(
    frames: list[Frame], cutoff: float, wall: Wall, rng: np.random.Generator
) -> list[Frame]:
    closest = np.full((119, 119), np.inf)
    for frame in frames:
        ends = frame.atoms.numbers[frame.centre], frame.atoms.numbers[frame.neighbor]
        np.minimum.at(closest, ends, frame.vectors.norm(dim=1).numpy())
    bulk = [frame.atoms for frame in frames if len(frame.atoms) >= 60]
    chosen = rng.choice(len(bulk), wall.frames)
    return [find_pairs(squeeze(bulk[k], closest, wall, rng), cutoff) for k in chosen]


def repulsion_penalty(atoms: Atoms, forces: Tensor) -> Tensor:
    first, second = atoms.info["squeezed"].T
    push = ((forces[second] - forces[first]) * atoms.info["axes"]).sum(1) / 2
    return WEIGHT * torch.relu(atoms.info["least"] - push).square().mean()
