"""A frame's edges, laid out so that sums over neighbours are batched matrix products.

What goes to the device is named tuples of arrays, in float32 or int64. Any axis that counts frames,
atoms, rows or waves may be lengthened with zeros, which changes no result; see `replay`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import vesin

from pair_halo.batch import Structures

Array = Any  # of NumPy on the host, and of Torch on the device

_ROW_COST = 8  # what a row costs beside its edges, counted in edges


class Pairs(NamedTuple):
    """The ordered pairs of one frame. A vector points from the centre to the neighbour."""

    species: np.ndarray  # of each atom
    centres: np.ndarray
    neighbours: np.ndarray
    vectors: np.ndarray
    distances: np.ndarray
    reverse: np.ndarray  # the pair with the same ends that points back
    positions: np.ndarray
    cell: np.ndarray  # its periodic vectors only

    @property
    def kinds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.species[self.centres], self.species[self.neighbours]


def atoms_of(structures: Structures, frame: int) -> slice:
    return slice(*structures.first_atom[frame : frame + 2])


def subset(whole: Structures, chosen: np.ndarray) -> Structures:
    atoms = np.concatenate([np.r_[atoms_of(whole, frame)] for frame in chosen])
    geometry = whole.positions[atoms], whole.cells[chosen], whole.pbc[chosen]
    return Structures(whole.sizes[chosen], whole.numbers[atoms], *geometry, whole.symbols)


def find_pairs(
    structures: Structures, frame: int, cutoff: float, moves: np.ndarray | float = 0.0
) -> Pairs:
    atoms, cell, pbc = atoms_of(structures, frame), structures.cells[frame], structures.pbc[frame]
    positions = structures.positions[atoms] + moves
    finder = vesin.NeighborList(cutoff=cutoff, full_list=False)
    first, second, shifts, half = finder.compute(positions, cell, pbc, "ijSD")
    centres, neighbours = np.array([np.r_[first, second], np.r_[second, first]], np.int64)
    # The order of a threaded search varies, and with it the rounding of every sum.
    shifts = np.concatenate([shifts, -shifts]).astype(np.int16)
    order = np.lexsort((*shifts.T, centres * len(positions) + neighbours))
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    vectors = np.concatenate([half, -half])[order]
    ends, reverse = (centres[order], neighbours[order]), np.roll(places, len(half))[order]
    distances = np.sqrt(np.einsum("ek,ek->e", vectors, vectors))
    return Pairs(
        structures.numbers[atoms], *ends, vectors, distances, reverse, positions, cell[pbc]
    )


def _groups(pairs: Pairs, elements: int) -> np.ndarray:
    return np.asarray(pairs.centres * elements + pairs.species[pairs.neighbours])


def best_width(sample: Sequence[Pairs], elements: int) -> int:
    """The width of rows that wastes least on padding and on the rows themselves."""
    counts = np.concatenate([np.bincount(_groups(pairs, elements)) for pairs in sample])
    return min(range(4, 68, 4), key=lambda w: np.ceil(counts / w).sum() * (w + _ROW_COST))


class Rows(NamedTuple):
    """One frame. The W edges of a row share their centre and their neighbours' element.

    Rows are padded with edges of no length, from the centre to itself.
    """

    species: np.ndarray  # [atoms]
    centres: np.ndarray  # [rows]
    neighbour_species: np.ndarray  # [rows]
    neighbours: np.ndarray  # [rows, W]
    reverse: np.ndarray  # [rows, W], into all edges; [rows, 0] for a network of one block
    vectors: np.ndarray  # [3, rows, W]
    positions: np.ndarray
    cell: np.ndarray

    @classmethod
    def of(cls, pairs: Pairs, elements: int, width: int, is_deep: bool) -> "Rows":
        groups = _groups(pairs, elements)
        order = np.argsort(groups, kind="stable")
        names, starts, counts = np.unique(groups[order], return_index=True, return_counts=True)
        rows, slots = -(-counts // width), np.arange(len(order))
        slots[order] = slots + np.repeat((rows.cumsum() - rows) * width - starts, counts)
        centres, neighbour_species = np.divmod(names.repeat(rows), elements)
        neighbours = centres.repeat(width).astype(np.int32).reshape(-1, width)
        neighbours.flat[slots] = pairs.neighbours
        reverse = np.zeros((len(centres), width * is_deep), np.int32)
        if is_deep:
            reverse.flat[slots] = slots[pairs.reverse]
        vectors = np.zeros((3, neighbours.size), np.float32)
        vectors[:, slots] = pairs.vectors.T
        tables = neighbours, reverse, vectors.reshape(3, *neighbours.shape)
        positions = (pairs.positions - pairs.positions.mean(0)).astype(np.float32)
        return cls(pairs.species, centres, neighbour_species, *tables, positions, pairs.cell)


class Graph(NamedTuple):
    """The `Rows` of some frames."""

    sizes: Array  # [frames]
    owners: Array  # [atoms]: the frame
    present: Array  # [atoms]: 1
    species: Array
    centres: Array
    neighbour_species: Array
    neighbours: Array
    reverse: Array
    vectors: Array

    @classmethod
    def joined(cls, frames: Sequence[Rows]) -> "Graph":
        species, centres, kinds, neighbours, reverse, vectors, *_ = zip(*frames, strict=True)
        sizes, rows = np.array([list(map(len, species)), list(map(len, centres))])
        atom_shifts, row_shifts = ((n.cumsum() - n).repeat(rows) for n in (sizes, rows))
        return cls(
            sizes,
            np.arange(len(sizes)).repeat(sizes),
            np.ones(sizes.sum(), np.float32),
            np.concatenate(species),
            np.concatenate(centres) + atom_shifts,
            np.concatenate(kinds),
            np.concatenate(neighbours) + atom_shifts[:, None],
            np.concatenate(reverse) + row_shifts[:, None] * reverse[0].shape[1],
            np.concatenate(vectors, 1),
        )
