"""The frames as the networks take them, in batches. They stay in the host's memory."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pair_halo.errors import HaloError
from pair_halo.training.frames import Frames
from pair_halo.training.model.coulomb import Sites
from pair_halo.training.model.graphs import Graph, Pairs, Rows, best_width, find_pairs
from pair_halo.training.model.network import Member
from pair_halo.training.outliers import TOLERANCE
from pair_halo.training.repulsion import Squeeze, Wall

_SAMPLE_ATOMS = 2048
_STRESS_WEIGHT = 0.05
_COLD = 0.02  # of the mean squared force; see `Examples`
_HOT = 10  # times the mean squared force
_UNLIKE = 1.5  # a factor in the number of neighbours
_SQUEEZED_FRAMES = 300


class Results(NamedTuple):
    """Labels or predictions for some frames, in eV and angstrom."""

    energy: np.ndarray  # per atom
    forces: np.ndarray
    stress: np.ndarray


def rms(values: np.ndarray) -> float:
    """NaN if there is no label."""
    known = values[~np.isnan(values)]
    return math.sqrt(np.square(known).mean()) if known.size else math.nan


class Examples:
    """All `members` share them. No onset of the wall exceeds `widest`.

    The stress of a frame weighs the more, the smaller its forces are. Cold, strained crystals have
    little else to teach, and their small stresses decide the elastic constants. The tolerance of
    the energy grows with the forces, which vouch for a high one. There is no limit to it in
    frames much sparser or denser than most, such as dimers and clusters among crystals.
    """

    def __init__(
        self,
        frames: Frames,
        training: np.ndarray,
        members: Sequence[Member],
        widest: np.ndarray | None,
        seed: int,
    ) -> None:
        self.frames, self.training = frames, training
        self.sizes, self.compositions = frames.structures.sizes, frames.compositions()
        self.mean_size = self.sizes[training].mean()
        self.volumes = frames.structures.volumes()
        self.cutoff = cutoff = max(member.cutoff for member in members)
        self._has_charges = any(member.coulomb_constant is not None for member in members)
        wires = frames.used[frames.structures.pbc[frames.used].sum(1) == 1]
        if self._has_charges and len(wires):
            raise HaloError(
                f"{frames.names[wires[0]]} is periodic in one direction, which long-range Coulomb "
                "cannot sum; give it vacuum in another direction, and make that periodic"
            )
        elements = len(frames.elements)
        is_deep = any(len(member.description["blocks"]) > 1 for member in members)
        width = best_width([frames.pairs(k, cutoff) for k in frames.sample()], elements)
        self.rows: dict[int, Rows] = {}
        crowds = np.zeros(len(self.sizes))  # neighbours of an atom

        def visit() -> Iterator[tuple[Pairs, np.ndarray]]:
            for frame in frames.used:
                pairs = frames.pairs(frame, cutoff)
                self.rows[frame] = Rows.of(pairs, elements, width, is_deep)
                crowds[frame] = len(pairs.distances) / self.sizes[frame]
                yield pairs, frames.forces_of(frame)

        self.wall = Wall.below(visit(), frames.numbers, cutoff if widest is None else widest)
        rng = np.random.default_rng(seed)
        self.squeezed: list[tuple[Rows, Squeeze]] = []
        for frame in rng.choice(training, min(_SQUEEZED_FRAMES, 2 * len(training))):
            moves, squeeze = self.wall.squeeze(frames.pairs(frame, cutoff), rng)
            pairs = find_pairs(frames.structures, frame, cutoff, moves)
            if len(squeeze.first) and pairs.distances.min() > 0.3 * self.wall.onsets.min():
                self.squeezed.append((Rows.of(pairs, elements, width, is_deep), squeeze))

        typical = rms(self.labels(training).forces) or 1.0
        heat = np.array([rms(frames.forces_of(k)) / typical for k in range(len(self.sizes))]) ** 2
        self.stress_weights = _STRESS_WEIGHT / (_COLD + np.nan_to_num(heat, nan=1))
        usual = np.median(crowds[training].repeat(self.sizes[training]))
        is_alike = (usual < _UNLIKE * crowds) & (crowds < _UNLIKE * usual)
        self.tolerances = np.where(is_alike, TOLERANCE * np.fmax(heat / _HOT, 1), np.inf)
        self.has_stress = bool(np.isfinite(frames.stress[training]).any())

    def labels(self, chosen: np.ndarray) -> Results:
        forces = np.concatenate([self.frames.forces_of(frame) for frame in chosen])
        energy = self.frames.energy[chosen] / self.sizes[chosen]
        return Results(energy, forces, self.frames.stress[chosen])

    def inputs(self, chosen: np.ndarray, *further: Rows) -> list[Any]:
        """The `Graph`, and for charges the `Sites` of its open and of its periodic frames."""
        frames = [*(self.rows[frame] for frame in chosen), *further]
        kinds = (False, True) if self._has_charges else ()
        return [Graph.joined(frames), *(Sites.of(frames, kind, self.cutoff) for kind in kinds)]

    def batches(self, order: np.ndarray, atoms: int) -> list[np.ndarray]:
        """Runs of frames with about `atoms` atoms."""
        ends = self.sizes[order].cumsum()
        share = ends[-1] / max(1, round(ends[-1] / atoms))
        places = (ends - self.sizes[order] / 2) // share
        return np.split(order, np.flatnonzero(np.diff(places)) + 1)

    def sample_graph(self) -> Graph:
        stride = -(-self.sizes[self.training].sum() // _SAMPLE_ATOMS)
        return Graph.joined([self.rows[frame] for frame in self.training[::stride]])
