"""Finds the few frames that lie far beyond all others, as after a collapse or a failed calculation.

They would set the wall, the sensitivities and the scales, and no weight in the loss undoes that.
Size alone does not tell them from a dimer curve or hot frames, but those leave no gap.
"""

import math

import numpy as np
from ase.data import covalent_radii

from pair_halo.training.frames import Frames

TOLERANCE = 0.1  # eV/atom; a smaller error of an energy makes no outlier
VIOLENT = 50.0  # eV/A
_BOUNDS = [1] * 12 + [10] * 6  # times the median error; the first shake off many outliers
_COLLAPSED = 0.55  # of the covalent radii's sum; the bond of V2 has 0.58
_ABSURD_ENERGY = 10.0  # eV/atom, more than any cohesive energy
_ABSURD_FORCE = 300.0  # eV/A; the network cannot climb so far, even along a curve
_ABSURD_STRESS = 1.0  # eV/A^3
_GAP, _DISTANCE_GAP = 5.0, 1.4  # factors


def element_energies(shares: np.ndarray, energies: np.ndarray) -> np.ndarray:
    """By least squares in which outliers count little. `energies` are per atom."""
    weights = np.ones(len(energies))
    for factor in _BOUNDS:
        found = np.linalg.lstsq(shares * weights[:, None], energies * weights, rcond=1e-9)[0]
        errors = abs(energies - shares @ found)
        bound = max(TOLERANCE, factor * np.median(errors))
        weights = bound / errors.clip(min=bound)
    return found


def _top(values: np.ndarray) -> np.ndarray:
    """The largest ordinary value, and the root of N above it. More would be a part of the set."""
    known = np.sort(values[~np.isnan(values)])
    return known[-math.isqrt(len(known)) - 1 :]


def _beyond_a_gap(values: np.ndarray, least: float, gap: float = _GAP) -> np.ndarray:
    top = _top(values)
    far = top[1:][top[1:] > np.maximum(least, gap * top[:-1])]
    return np.asarray(values >= far.min(initial=np.inf))


def far_out(frames: Frames) -> dict[int, str]:
    """The frames, each with what is wrong."""
    used, radii = frames.used, covalent_radii[frames.numbers]
    closeness, distances = np.zeros((2, len(used)))
    for k, frame in enumerate(used):
        pairs = frames.pairs(frame, 2 * radii.max())
        if len(ratios := sum(radii[kind] for kind in pairs.kinds) / pairs.distances):
            closeness[k], distances[k] = ratios.max(), pairs.distances[ratios.argmax()]
    forces = np.array([np.linalg.norm(frames.forces_of(frame), axis=1).max() for frame in used])
    sizes = frames.structures.sizes[used]
    shares, energies = frames.compositions()[used] / sizes[:, None], frames.energy[used] / sizes
    known = np.isfinite(energies)
    energies = abs(energies - shares @ element_energies(shares[known], energies[known]))
    stresses = abs(frames.stress[used]).max(1)
    is_violent, usual = _beyond_a_gap(forces, VIOLENT), _top(forces)[0]
    # Wrong forces of many sizes leave no gap. But true ones come with closer pairs.
    is_roomy = (sizes > 2) & (closeness <= closeness[forces <= usual].max())
    is_violent |= is_roomy & (forces > max(VIOLENT, _GAP * usual))
    if np.nanmedian(forces) <= _ABSURD_FORCE:  # otherwise the unit is at fault
        is_violent |= forces > _ABSURD_FORCE
    is_collapsed = _beyond_a_gap(closeness, 1 / _COLLAPSED, _DISTANCE_GAP)
    found: dict[int, str] = {}
    for is_far, values, words in (
        (_beyond_a_gap(stresses, _ABSURD_STRESS), stresses, "a stress of {:.3g} eV/Å³"),
        (_beyond_a_gap(energies, _ABSURD_ENERGY), energies, "an energy off by {:.3g} eV/atom"),
        (is_violent, forces, "a force of {:.3g} eV/Å"),
        (is_collapsed, distances, "atoms {:.2f} Å apart"),
    ):
        found |= {int(used[k]): words.format(values[k]) for k in np.flatnonzero(is_far)}
    return dict(sorted(found.items()))
