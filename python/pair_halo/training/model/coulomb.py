"""The Coulomb energy of the charges, as docs/guides/long-range.md defines it, by a plain Ewald sum.

The short-range half takes the network's edges. The smooth half is a sum over waves in crystals and
slabs, and over all pairs in molecules. Its memory is that of one step.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pair_halo.training.model.graphs import Array, Graph, Rows

CONSTANT = 14.399645  # eV angstrom
_REACH = 3.1  # both halves end where their terms have fallen by exp(-_REACH^2)


@lru_cache(256)
def _waves(cell: tuple[float, ...], length: float, splitting: float) -> np.ndarray:
    """[waves, 4]: k, and the energy of a unit |sum q exp(i k x)|^2. One stands for k and -k.

    A slab gets a third vector of `length`, and its interaction is cut off at half of that.
    """
    vectors = np.reshape(cell, (-1, 3))
    if is_slab := len(vectors) == 2:
        normal = np.cross(*vectors) / np.linalg.norm(np.cross(*vectors))
        vectors = np.vstack([vectors, length * normal])
    longest = 2 * splitting * _REACH
    most = (longest * np.linalg.norm(vectors, axis=1) / (2 * math.pi)).astype(int)
    counts = np.indices(2 * most + 1).reshape(3, -1).T - most
    k = 2 * math.pi * counts[len(counts) // 2 + 1 :] @ np.linalg.inv(vectors).T
    k = k[np.linalg.norm(k, axis=1) < longest]
    squares = np.square(k).sum(1)
    weights = 4 * math.pi * np.exp(-squares / (4 * splitting**2)) / squares
    uniform = -math.pi / (2 * splitting**2)  # the background that cancels a net charge
    if is_slab:
        across, along = k @ normal, np.linalg.norm(np.cross(k, normal), axis=1)
        weights *= 1 - np.exp(-along * length / 2) * np.cos(across * length / 2)
        uniform = -math.pi * length**2 / 4
    weights = np.r_[uniform, weights] / abs(np.linalg.det(vectors))
    return np.c_[np.vstack([np.zeros(3), k]), weights].astype(np.float32)


def _stacked(arrays: Sequence[np.ndarray], dtype: type, *columns: int) -> np.ndarray:
    table: np.ndarray = np.zeros((len(arrays), max(map(len, arrays), default=0), *columns), dtype)
    for row, values in zip(table, arrays, strict=True):
        row[: len(values)] = values
    return table


class Sites(NamedTuple):
    """The atoms of a graph's open frames, or of its periodic ones, in one row for each."""

    frames: Array
    atoms: Array  # [frames, N]
    present: Array  # [frames, N]: 1
    positions: Array  # [frames, N, 3]
    waves: Array  # [frames, waves, 4]

    @classmethod
    def of(cls, frames: Sequence[Rows], is_periodic: bool, cutoff: float) -> "Sites":
        starts = np.cumsum([0, *(len(frame.species) for frame in frames)])
        chosen = [k for k, frame in enumerate(frames) if bool(len(frame.cell)) == is_periodic]
        atoms, waves = [np.arange(*starts[k : k + 2]) for k in chosen], []
        for frame in (frames[k] for k in chosen if is_periodic):
            length = 0
            if len(frame.cell) == 2:
                normal = np.cross(*frame.cell)
                thickness = np.ptp(frame.positions @ normal) / np.linalg.norm(normal)
                length = math.ceil(2 * (thickness + cutoff))
            waves.append(_waves(tuple(frame.cell.flat), length, _REACH / cutoff))
        return cls(
            np.array(chosen, np.int64),
            _stacked(atoms, np.int64),
            _stacked([np.ones(len(row)) for row in atoms], np.float32),
            _stacked([frames[k].positions for k in chosen], np.float32, 3),
            _stacked(waves, np.float32, 4),
        )


class Coulomb(NamedTuple):
    """In units of `CONSTANT`. The derivatives are at fixed charges."""

    energies: Tensor  # [frames]
    by_distances: Tensor  # [rows, W]
    forces: Tensor  # [atoms, 3], of the smooth half
    strain_slopes: Tensor  # [frames, 9], likewise; right for crystals only


def _over_pairs(q: Tensor, sites: Sites, splitting: float) -> tuple[Tensor, Tensor, Tensor]:
    """Energies, fields and strain slopes. An atom meets its own Gaussian too, as among waves."""
    vectors = sites.positions[:, :, None] - sites.positions[:, None]
    r = vectors.square().sum(3).sqrt_().clamp_(min=1e-3)
    kernel = torch.erf(splitting * r) / r
    slopes = (2 * splitting / math.sqrt(math.pi) * (-(splitting * r).square()).exp() - kernel) / r
    fields = -(q[:, None] @ (vectors * (slopes / r)[..., None]).transpose(1, 2).flatten(2))
    energies = (q * (q[:, None] @ kernel)[:, 0]).sum(1) / 2
    return energies, fields.view(len(q), -1, 3), q.new_zeros(len(q), 9)


def _over_waves(q: Tensor, sites: Sites, splitting: float) -> tuple[Tensor, Tensor, Tensor]:
    k, weights = sites.waves[..., :3], sites.waves[..., 3:]
    phases = k @ sites.positions.mT
    cos, sin = phases.cos(), phases.sin()
    real, imaginary = cos @ q[..., None], sin @ q[..., None]
    terms, pulls = weights * (real.square() + imaginary.square()), 2 * weights * k
    fields = sin.mT @ (real * pulls) - cos.mT @ (imaginary * pulls)
    stretch = 2 / k.square().sum(2, keepdim=True).clamp(min=1e-9) + 0.5 / splitting**2
    energies, identity = terms.sum((1, 2)), torch.eye(3, device=q.device)
    slopes = (terms * stretch * k).mT @ k - energies[:, None, None] * identity
    return energies, fields, slopes.flatten(1)


def coulomb_of(
    charges: Tensor, graph: Graph, r: Tensor, sites: Sequence[Sites], cutoff: float
) -> Coulomb:
    """`r` are the lengths of the graph's edges. `sites` are the open and the periodic ones."""
    splitting, root = _REACH / cutoff, math.sqrt(math.pi)
    kernel = torch.erfc(splitting * r) / r / 2
    slopes = -(splitting / root * (-(splitting * r).square()).exp() + kernel) / r
    products = charges.index_select(0, graph.neighbours.flatten()).view_as(r)
    products = products * charges.index_select(0, graph.centres)[:, None]
    own = (-splitting / root * charges.square()).index_add(
        0, graph.centres, (products * kernel).sum(1)
    )
    energies = r.new_zeros(len(graph.sizes)).index_add(0, graph.owners, own)
    forces, strain_slopes = r.new_zeros(len(charges), 3), r.new_zeros(len(energies), 9)
    for part, smooth in zip(sites, (_over_pairs, _over_waves), strict=True):
        if len(part.frames):
            q = charges.index_select(0, part.atoms.flatten()).view_as(part.atoms) * part.present
            energy, fields, strain = smooth(q, part, splitting)
            energies = energies.index_add(0, part.frames, energy)
            forces = forces.index_add(
                0, part.atoms.flatten(), (q[..., None] * fields).flatten(0, 1)
            )
            strain_slopes = strain_slopes.index_add(0, part.frames, strain)
    return Coulomb(energies, products * slopes, forces, strain_slopes)
