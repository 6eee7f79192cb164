"""The Coulomb energy of periodic frames, for training. hippynn itself sums only over clusters."""

import math

import numpy as np
import torch
from batches import Batch
from torch import Tensor

COULOMB_CONSTANT = 14.399645  # eV angstrom
REACH = 3.0  # both halves of the sum end where their terms have fallen by exp(-REACH^2)


def wave_vectors(cell: np.ndarray, longest: float) -> Tensor:
    """One of each pair k and -k."""
    most = (longest * np.linalg.norm(cell, axis=1) / (2 * math.pi)).astype(int)
    counts = np.indices(2 * most + 1).reshape(3, -1).T - most
    k = 2 * math.pi * counts[len(counts) // 2 + 1 :] @ np.linalg.inv(cell).T
    return torch.from_numpy(k[np.linalg.norm(k, axis=1) < longest]).float()


def coulomb_energies(
    batch: Batch, positions: Tensor, distances: Tensor, charges: Tensor, neighbor_charges: Tensor
) -> Tensor:
    """Of each frame, with a uniform background that cancels its net charge, as in LAMMPS."""
    splitting = REACH / batch.cutoff
    near = (neighbor_charges * torch.erfc(splitting * distances) / distances).sum(1) / 2
    energies = batch.sum_by_frame(charges * (near - splitting / math.sqrt(math.pi) * charges))
    sizes, far = batch.sizes.tolist(), []
    for frame, x, q in zip(batch.frames, positions.split(sizes), charges.split(sizes), strict=True):
        k = wave_vectors(frame.atoms.cell.array, 2 * splitting * REACH)
        phases, squares = x @ k.T, k.square().sum(1)
        strengths = (q @ phases.cos()).square() + (q @ phases.sin()).square()
        waves = 4 * (strengths * (-squares / (4 * splitting**2)).exp() / squares).sum()
        background = q.sum().square() / (2 * splitting**2)
        far.append(math.pi / frame.atoms.get_volume() * (waves - background))
    return COULOMB_CONSTANT * (energies + torch.stack(far))
