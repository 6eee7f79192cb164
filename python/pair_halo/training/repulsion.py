"""Keeps atoms apart at distances that the frames do not have, where a network may have holes.

The model gets a wall, strength (onset - r)^3 for each pair of elements, which meets ZBL at half the
onset. It starts a little inside the shortest distance of the frames, so it changes no prediction
for them, nor for slightly hotter ones. A wall alone can lose against the network. So copies of
frames get some pairs squeezed below the shortest distance, and the network is penalised unless it
pushes them apart harder than the labels do at that distance.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from ase.data import covalent_radii

from pair_halo.training.model.graphs import Pairs

POWER = 3
_CONTACT = 1.0  # angstrom beyond a covalent bond; elements that never met get no wider a wall
_NO_BOND = 0.65  # of the covalent radii's sum; even U=O and N≡N are longer
_CLOSEST = 15  # pairs whose labels give the push at the shortest distance
# In units of the shortest distance:
_ONSET = 0.93
_NEAR = 1.1  # how far out the closest pairs may lie
_SQUEEZABLE = 1.4
_DEEPEST = 0.65  # there the wall has a fifth of its energy at half the onset
_SEPARATION = 1.6  # between squeezed pairs


def _zbl(first: np.ndarray, second: np.ndarray, r: np.ndarray) -> np.ndarray:
    x = r * (first**0.23 + second**0.23) / 0.46850
    terms = (0.18175, 3.19980), (0.50986, 0.94229), (0.28022, 0.40290), (0.02817, 0.20162)
    return np.asarray(14.399645 * first * second / r * sum(a * np.exp(-b * x) for a, b in terms))


def _pushes(forces: np.ndarray, pairs: Pairs, chosen: np.ndarray) -> np.ndarray:
    apart = forces[pairs.neighbours[chosen]] - forces[pairs.centres[chosen]]
    return np.asarray((apart * pairs.vectors[chosen]).sum(1) / pairs.distances[chosen] / 2)


def inside_any_bond(numbers: Sequence[int]) -> np.ndarray:
    """Onsets that leave a model the bonds that it learnt from other frames."""
    radii = covalent_radii[list(numbers)]
    return np.asarray(_NO_BOND * (radii[:, None] + radii))


class Squeeze(NamedTuple):
    """Pairs of one frame, each of which should be pushed apart with at least `least`."""

    first: np.ndarray
    second: np.ndarray
    directions: np.ndarray
    least: np.ndarray


@dataclass
class Wall:
    """Each table is [elements, elements]."""

    shortest: np.ndarray
    onsets: np.ndarray
    strengths: np.ndarray  # for each end of a pair
    pushes: np.ndarray  # of the labels near the shortest distance, in eV/A

    @classmethod
    def below(
        cls,
        frames: Iterable[tuple[Pairs, np.ndarray]],
        numbers: Sequence[int],
        widest: np.ndarray | float,
    ) -> "Wall":
        """`frames` gives the pairs and the forces of each. No onset exceeds `widest`."""
        z, count = np.array(numbers), len(numbers)
        closest: dict[int, list[tuple[float, float]]] = {}
        for pairs, forces in frames:
            kinds = np.ravel_multi_index(pairs.kinds, (count, count))
            order = np.argsort(pairs.distances, kind="stable")
            chosen = order[np.unique(kinds[order], return_index=True)[1]]
            found = zip(pairs.distances[chosen], _pushes(forces, pairs, chosen), strict=True)
            for kind, entry in zip(kinds[chosen], found, strict=True):
                closest[kind] = sorted([*closest.get(kind, ()), entry])[:_CLOSEST]
        shortest = np.minimum(
            covalent_radii[z, None] + covalent_radii[z] + _CONTACT, widest / _ONSET
        )
        pushes = np.zeros_like(shortest)
        for kind, entries in closest.items():
            shortest.flat[kind] = least = min(shortest.flat[kind], entries[0][0])
            near = [push for r, push in entries if r < _NEAR * least and np.isfinite(push)]
            pushes.flat[kind] = max(0, np.median(near or [0]))
        onsets = np.minimum(_ONSET * shortest, widest)
        strengths = _zbl(z[:, None], z, onsets / 2) / (onsets / 2) ** POWER / 2
        return cls(shortest, onsets, strengths, pushes)

    def squeeze(self, pairs: Pairs, rng: np.random.Generator) -> tuple[np.ndarray, Squeeze]:
        """Moves of the atoms that shorten some pairs, which lie well apart."""
        shortest = self.shortest[pairs.kinds]
        is_short = (pairs.distances < _SQUEEZABLE * shortest) & (pairs.centres < pairs.neighbours)
        candidates = np.flatnonzero(is_short)
        kinds = np.ravel_multi_index(pairs.kinds, self.onsets.shape)[candidates]
        # Rare kinds of pair come first as often as common ones.
        order = np.argsort(rng.exponential(np.bincount(kinds)[kinds]))
        is_free, is_near = np.ones(len(pairs.species), bool), self.shortest.max() * _SEPARATION
        starts = np.searchsorted(pairs.centres, np.arange(len(is_free) + 1))
        taken = []
        for pair in candidates[order]:
            ends = [pairs.centres[pair], pairs.neighbours[pair]]
            if is_free[ends].all():
                taken.append(pair)
                for around in (slice(*starts[end : end + 2]) for end in ends):
                    is_free[pairs.neighbours[around][pairs.distances[around] < is_near]] = False
        chosen = np.array(taken, int)
        first, second, r = pairs.centres[chosen], pairs.neighbours[chosen], pairs.distances[chosen]
        directions = pairs.vectors[chosen] / r[:, None]
        depths = rng.uniform(_DEEPEST, 1, len(chosen))
        shortening = r - shortest[chosen] * depths
        moves = np.zeros((len(is_free), 3))
        moves[first] = directions * shortening[:, None] / 2
        moves[second] = -moves[first]
        least = self.pushes[pairs.kinds][chosen] / depths**2
        return moves, Squeeze(first, second, directions, least)
