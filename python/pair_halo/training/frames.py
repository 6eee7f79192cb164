"""The labelled frames of all files as one set, with what can be found wrong before training."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ase.data import atomic_numbers, covalent_radii, vdw_radii

from pair_halo.batch import Structures
from pair_halo.datasets.labels import Labelled
from pair_halo.errors import HaloError
from pair_halo.training.model.graphs import Pairs, atoms_of, find_pairs

FEWEST_FRAMES = 10
_SAMPLE = 100  # frames that stand for all
_SURVEY_CUTOFF = 6.0
_OVERLAP = 0.1  # angstrom
_DENSEST = 1.0  # atoms in a cubic angstrom; diamond has 0.18
_NOBLE_GASES = (2, 10, 18, 36, 54, 86)


@dataclass
class Frames:
    """`structures.numbers` index `elements`. A label that a frame lacks is NaN."""

    structures: Structures
    energy: np.ndarray
    forces: np.ndarray
    stress: np.ndarray
    names: list[str]  # of the frames, for messages
    used: np.ndarray  # the frames that have a label and are no isolated atom

    @classmethod
    def joined(
        cls, files: Sequence[tuple[Path, Labelled]], elements: Sequence[str] | None
    ) -> "Frames":
        """`elements` are those of the model to go on from."""
        parts = [part for _, part in files]

        def joined(name: str, holders: Sequence[object] = parts) -> np.ndarray:
            return np.concatenate([getattr(holder, name) for holder in holders])

        pieces = [part.structures for part in parts]
        symbols = np.concatenate([np.array(p.symbols, str)[p.numbers] for p in pieces])
        found, numbers = np.unique(symbols, return_inverse=True)
        for symbol in found:
            if not atomic_numbers.get(symbol):
                raise HaloError(f"{symbol} is no chemical element; give --names {symbol}=ELEMENT")
            if elements and symbol not in elements:
                raise HaloError(
                    f"the frames have {symbol}, and the model of --init only {' '.join(elements)}"
                )
        order = list(elements or sorted(found.tolist(), key=atomic_numbers.__getitem__))
        numbers = np.array([order.index(symbol) for symbol in found], int)[numbers]
        fields = "sizes", "positions", "cells", "pbc"
        sizes, positions, cells, pbc = (joined(field, pieces) for field in fields)
        structures = Structures(sizes, numbers, positions, cells, pbc, order)
        energy, forces, stress = map(joined, ("energy", "forces", "stress"))
        # The volume of an open cell is arbitrary, and six zeros stand for a stress not computed.
        stress[~structures.pbc.all(axis=1) | ~stress.any(axis=1)] = np.nan
        owners = np.repeat(np.arange(len(sizes)), sizes)
        has_label = np.isfinite(energy) | np.isfinite(stress[:, 0])
        has_label[owners[np.isfinite(forces[:, 0])]] = True
        names = [f"{path}, frame {k}" for path, part in files for k in range(len(part.energy))]
        used = np.flatnonzero(has_label & (sizes > 0) & ~joined("isolated"))
        return cls(structures, energy, forces, stress, names, used)

    @property
    def elements(self) -> list[str]:
        return list(self.structures.symbols)

    @property
    def numbers(self) -> list[int]:
        return [atomic_numbers[symbol] for symbol in self.elements]

    def forces_of(self, frame: int) -> np.ndarray:
        return self.forces[atoms_of(self.structures, frame)]

    def compositions(self) -> np.ndarray:
        """[frames, elements]"""
        sizes = self.structures.sizes
        counts = np.zeros((len(sizes), len(self.elements)))
        np.add.at(counts, (np.repeat(np.arange(len(sizes)), sizes), self.structures.numbers), 1)
        return counts

    def pairs(self, frame: int, cutoff: float) -> Pairs:
        pbc = self.structures.pbc[frame]
        vectors = self.structures.cells[frame][pbc]
        # A length, an area or a volume. The search would take for ever in a cell that has none.
        measure = abs(np.linalg.det(vectors @ vectors.T)) ** 0.5
        if measure * _DENSEST < (self.structures.sizes[frame] if pbc.all() else 1):
            raise HaloError(
                f"{self.names[frame]}: the cell is too small for its atoms; if lengths are not "
                "in angstrom, give --distance-unit"
            )
        pairs = find_pairs(self.structures, frame, cutoff)
        if pairs.distances.min(initial=np.inf) < _OVERLAP:
            k = pairs.distances.argmin()
            raise HaloError(
                f"{self.names[frame]}: the atoms {pairs.centres[k]} and {pairs.neighbours[k]} are "
                f"{pairs.distances[k]:.2g} Å apart; remove the frame, or give --distance-unit"
            )
        return pairs

    def sample(self) -> np.ndarray:
        return self.used[:: -(-len(self.used) // _SAMPLE)]

    def require_enough(self, is_new_model: bool) -> None:
        if len(self.used) < FEWEST_FRAMES:
            raise HaloError(
                f"too few frames: training needs {FEWEST_FRAMES} with labels, isolated atoms "
                f"aside, and there are {len(self.used)}"
            )
        forces = np.concatenate([self.forces_of(frame) for frame in self.used])
        for name, labels in (("an energy", self.energy[self.used]), ("forces", forces)):
            if np.isnan(labels).all():
                raise HaloError(f"no frame has {name}; training needs energies and forces")
        if not np.nan_to_num(forces).any():
            raise HaloError("all forces are zero; name the true labels with --forces-key")
        for symbol, counts in zip(self.elements, self.compositions()[self.used].T, strict=True):
            having = self.used[counts > 0]
            if len(having) < 2 and is_new_model:
                where = (
                    f"in one frame ({self.names[having[0]]})"
                    if len(having)
                    else "unlabelled or alone"
                )
                raise HaloError(
                    f"{symbol} occurs only {where}, which is too little to learn it from; "
                    f"add frames with {symbol}, or remove those that have it"
                )

    def nearest_distances(self, trust_units: bool) -> np.ndarray:
        """From the atoms of a sample to their nearest neighbours."""
        z = np.array(self.numbers)
        radii = np.where(np.isin(z, _NOBLE_GASES), vdw_radii[z.clip(max=86)], covalent_radii[z])
        distances, ratios = [], []
        for frame in self.sample():
            pairs = self.pairs(frame, _SURVEY_CUTOFF)
            order = np.argsort(pairs.distances, kind="stable")
            nearest = order[np.unique(pairs.centres[order], return_index=True)[1]]
            distances.append(pairs.distances[nearest])
            ratios.append(distances[-1] / sum(radii[kind[nearest]] for kind in pairs.kinds))
        if not sum(map(len, distances)):
            raise HaloError(
                f"no atom has a neighbour within {_SURVEY_CUTOFF:g} Å; if lengths are not in "
                "angstrom, give --distance-unit"
            )
        ratio = np.median(np.concatenate(ratios))
        if not (trust_units or 0.5 < ratio < 1.55):
            raise HaloError(
                f"nearest neighbours are {ratio:.2g} times as far apart as these elements' bonds "
                f"are long; give --distance-unit {'bohr' if ratio > 1 else 'nm'}, or "
                "--trust-units if the lengths are right"
            )
        return np.concatenate(distances)

    def split(self, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Frames for training and for validation. Training keeps half of each element's frames."""
        has = self.compositions() > 0
        spare, wanted = has[self.used].sum(0) // 2, max(1, round(share * len(self.used)))
        held: list[int] = []
        for frame in rng.permutation(self.used):
            if len(held) < wanted and spare[has[frame]].all():
                held.append(frame)
                spare -= has[frame]
        if not held:
            raise HaloError("too few frames: each has an element that training cannot spare")
        return np.setdiff1d(self.used, held), np.sort(held)
