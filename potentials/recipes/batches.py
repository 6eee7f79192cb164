"""Frames with their pairs found once, padded so that training is all dense matrix products."""

from dataclasses import dataclass

import numpy as np
import torch
from ase import Atoms
from torch import Tensor
from vesin import ase_neighbor_list


@dataclass
class Frame:
    """A structure and its ordered pairs, sorted by centre."""

    atoms: Atoms
    centre: Tensor  # [pairs]
    neighbor: Tensor  # [pairs]
    slot: Tensor  # [pairs]: the pair's place among those of its centre
    reverse: Tensor  # [pairs]: the pair that points the other way
    vectors: Tensor  # [pairs, 3]


def find_pairs(atoms: Atoms, cutoff: float) -> Frame:
    i, j, shift, vectors = ase_neighbor_list("ijSD", atoms, cutoff)
    i, j = i.astype(np.int64), j.astype(np.int64)
    order = np.lexsort((*shift.T, j, i))
    i, j, shift, vectors = i[order], j[order], shift[order], vectors[order]
    return Frame(
        atoms,
        centre=torch.from_numpy(i),
        neighbor=torch.from_numpy(j),
        slot=torch.from_numpy(np.arange(len(i)) - np.searchsorted(i, i)),
        reverse=torch.from_numpy(np.lexsort((*(-shift).T, i, j))),
        vectors=torch.from_numpy(vectors).float(),
    )


class Batch:
    """Frames side by side, with K slots an atom. Empty slots hold a pair beyond the cutoff."""

    def __init__(self, frames: list[Frame], cutoff: float) -> None:
        self.frames, self.cutoff = frames, cutoff
        self.sizes = torch.tensor([len(frame.atoms) for frame in frames])
        self.frame_of_atom = torch.repeat_interleave(self.sizes)
        self.numbers = torch.from_numpy(np.concatenate([frame.atoms.numbers for frame in frames]))
        atoms, slots = len(self.numbers), 1 + max(int(frame.slot.max()) for frame in frames)
        vectors = torch.full((atoms * slots, 3), cutoff)
        self.reverse = torch.arange(atoms * slots)
        for frame, first in zip(frames, self.sizes.cumsum(0) - self.sizes, strict=True):
            place = (frame.centre + first) * slots + frame.slot
            vectors[place] = frame.vectors
            self.reverse[place] = place[frame.reverse]
        self.vectors = vectors.view(atoms, slots, 3)

    def sum_by_frame(self, values: Tensor) -> Tensor:
        sums = values.new_zeros((len(self.sizes), *values.shape[1:]))
        return sums.index_add(0, self.frame_of_atom, values)
