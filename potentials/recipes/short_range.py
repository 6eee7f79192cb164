"""Teaches a network a repulsive wall at distances where the data are sparse or absent.

There a network is free to have holes, and hot atoms find them. So copies of training frames get a
few pairs squeezed together. A copy's labels are its frame's, plus the change in a Morse potential.
These labels are rough, and weigh little.
"""

from dataclasses import dataclass

import numpy as np
import torch
from ase import Atoms
from batches import Frame, find_pairs
from torch import Tensor

SEPARATION = 3.5  # angstrom, between squeezed pairs
FORCE_WEIGHT = 0.05
ENERGY_WEIGHT = 0.003


@dataclass(frozen=True)
class Wall:
    """A Morse potential for bonds of two elements, and the distances they are squeezed to."""

    numbers: tuple[int, int]
    depth: float
    stiffness: float
    bond: float
    longest_bond: float
    distances: tuple[float, float]
    frames: int

    def bonds(self, frame: Frame) -> np.ndarray:
        ends = np.sort(frame.atoms.numbers[np.column_stack([frame.centre, frame.neighbor])])
        is_short = frame.vectors.norm(dim=1).numpy() < self.longest_bond
        return np.flatnonzero(is_short & (ends == sorted(self.numbers)).all(axis=1))

    def energy(self, vectors: Tensor) -> Tensor:
        decay = torch.exp(self.stiffness * (self.bond - vectors.norm(dim=1)))
        return self.depth * (1 - decay).square().sum() / 2  # each pair is listed twice


def squeeze(frame: Frame, wall: Wall, rng: np.random.Generator) -> np.ndarray:
    """Displacements that shorten some bonds, which lie well apart."""
    lengths = frame.vectors.norm(dim=1).numpy()
    moves = np.zeros((len(frame.atoms), 3))
    free = np.ones(len(frame.atoms), dtype=bool)
    for pair in rng.permutation(wall.bonds(frame)):
        i, j = int(frame.centre[pair]), int(frame.neighbor[pair])
        if free[i] and free[j]:
            shrink = 1 - rng.uniform(*wall.distances) / lengths[pair]
            moves[i] = shrink / 2 * frame.vectors[pair].numpy()
            moves[j] = -moves[i]
            near = np.isin(frame.centre.numpy(), (i, j)) & (lengths < SEPARATION)
            free[frame.neighbor.numpy()[near]] = False
    return moves


def moved_frame(frame: Frame, steps: np.ndarray, cutoff: float, walls: tuple[Wall, ...]) -> Frame:
    moves = torch.tensor(steps, dtype=torch.float32, requires_grad=True)
    bonds = [(wall, wall.bonds(frame)) for wall in walls]

    def energy_and_forces(displacements: Tensor) -> tuple[float, Tensor]:
        vectors = frame.vectors + displacements[frame.neighbor] - displacements[frame.centre]
        energy = torch.stack([wall.energy(vectors[pairs]) for wall, pairs in bonds]).sum()
        return energy.item(), -torch.autograd.grad(energy, displacements)[0]

    (after, pushed), (before, at_rest) = energy_and_forces(moves), energy_and_forces(0 * moves)
    source = frame.atoms
    atoms = Atoms(
        source.numbers, source.positions + moves.detach().numpy(), cell=source.cell, pbc=True
    )
    atoms.info = {"labels": source.info["labels"], "change": (after - before, pushed - at_rest)}
    return find_pairs(atoms, cutoff)


def squeezed_frames(
    frames: list[Frame], cutoff: float, walls: tuple[Wall, ...], rng: np.random.Generator
) -> list[Frame]:
    return [
        moved_frame(frames[k], squeeze(frames[k], wall, rng), cutoff, walls)
        for wall in walls
        for k in rng.choice(len(frames), wall.frames)
    ]


def squeezed_loss(atoms: Atoms, energy: Tensor, forces: Tensor) -> Tensor:
    """The larger a Morse correction, the less it is trusted."""
    (true_energy, true_forces), (more_energy, more_forces) = (
        atoms.info["labels"],
        atoms.info["change"],
    )
    doubt = 1 + more_forces.square().sum(1, keepdim=True) / 25
    force_loss = ((forces - true_forces - more_forces).square() / doubt).mean()
    energy_loss = ((energy - true_energy - more_energy) / (1 + abs(more_energy) / 5)).square()
    return FORCE_WEIGHT * force_loss + ENERGY_WEIGHT * energy_loss
