"""The loss: squared errors, which grow only linearly beyond 1 eV/A, so that one bad label or one
violent frame cannot take over. Each error is first brought to the size of a force's.

Even a constant pull bends a network in the end, if it never lets go. So that of an energy fades
beyond the frame's tolerance, which narrows during the run so that unusual frames are learnt first.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from pair_halo.training.examples import Examples
from pair_halo.training.model.graphs import Array
from pair_halo.training.model.network import Prediction
from pair_halo.training.repulsion import Squeeze

_ENERGY_WEIGHT = 3.0
_ENERGY_ATOMS = 64  # an error per atom counts once for each atom of the mean frame, up to this
_NEUTRALITY_WEIGHT = 2.0  # of a frame's squared net charge, beside one atom's squared force error
_SQUEEZE_WEIGHT = 0.00075
_SPREADS = 5  # median errors of a batch's energies, within which none fades
NO_SQUEEZE = Squeeze(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 3)), np.zeros(0))


class Targets(NamedTuple):
    """What a step should predict. A weight is 0 where there is no label."""

    forces: Array  # [atoms, 3]
    force_weights: Array
    # [frames, 8]: the energy, the strain slopes and the net charge
    totals: Array
    total_scales: Array
    total_weights: Array
    strictness: Array  # [frames, 1]: 1 over the tolerance of the scaled energy error
    common: Array  # [frames, 1]: the share of the summed energy errors that each is forgiven
    directions: Array  # [squeezed pairs, 3]
    least: Array
    squeeze_weights: Array
    ends: Array  # [2, squeezed pairs]

    @classmethod
    def of(
        cls,
        examples: Examples,
        chosen: np.ndarray,
        offsets: np.ndarray,
        share: float,
        rigour: float,
        squeeze: Squeeze,
        squeezed_atoms: int,
        squeeze_share: float,
    ) -> "Targets":
        """`share` weighs energies and stresses, and `rigour` divides the tolerances. A squeezed
        frame follows the `chosen` ones."""
        labels, sizes = examples.labels(chosen), examples.sizes[chosen]
        atoms, forces = sizes.sum(), np.r_[labels.forces, np.full((squeezed_atoms, 3), np.nan)]
        totals, scales, weights = np.zeros((3, len(chosen) + (squeezed_atoms > 0), 8))
        own = slice(len(chosen))
        totals[own, 0] = labels.energy * sizes - examples.compositions[chosen] @ offsets
        energy_scale = math.sqrt(_ENERGY_WEIGHT * min(examples.mean_size, _ENERGY_ATOMS))
        scales[own, 0] = energy_scale / sizes
        weights[own, 0] = share * examples.mean_size
        totals[own, 1:7] = labels.stress * examples.volumes[chosen, None]
        scales[own, 1:7] = (np.sqrt(examples.stress_weights[chosen]) / sizes)[:, None]
        weights[own, 1:7] = share * sizes[:, None] / 6
        scales[own, 7], weights[own, 7] = 1, _NEUTRALITY_WEIGHT
        scales *= ~np.isnan(totals)
        # A frame has one energy, so its gradient is noisy. Most of that noise is an error common
        # to all frames, which the offsets take away.
        has_energy = scales[:, :1] > 0
        count = max(1, has_energy.sum())
        strictness = np.zeros(has_energy.shape)
        strictness[own, 0] = rigour / (examples.tolerances[chosen] * energy_scale)
        pairs = len(squeeze.least)
        values = (
            *(np.nan_to_num(forces), ~np.isnan(forces) * (2 / 3 / atoms)),
            *(np.nan_to_num(totals), scales, weights * (2 / atoms)),
            has_energy * strictness,
            has_energy * (1 - 1 / count) / count,
            *(squeeze.directions / 2, squeeze.least),
            np.full(pairs, _SQUEEZE_WEIGHT * squeeze_share / max(1, pairs)),
        )
        floats = [array.astype(np.float32) for array in values]
        return cls._make([*floats, atoms + np.array([squeeze.first, squeeze.second])])

    def _median(self, errors: Tensor) -> Tensor:
        """Of the energies. Two zeros outvote an outlier in a batch of one or two frames."""
        known = errors.detach().masked_fill(self.strictness == 0, math.nan)
        return torch.cat([known, known.new_zeros(2, 1)]).nanmedian(0).values

    def loss(self, found: Prediction, has_stress: bool) -> Tensor:
        slopes = found.strain_slopes if has_stress else found.strain_slopes.detach()
        totals = torch.cat([found.energies[:, None], slopes, found.net_charges[:, None]], 1)
        energy, others = ((totals - self.totals) * self.total_scales).split([1, 7], 1)
        drift = self._median(energy)
        apart = (energy.detach() - drift).abs()
        excess = torch.fmin(apart * self.strictness, apart / (_SPREADS * self._median(apart)))
        energy = drift.lerp(energy, excess.clamp(min=1) ** -2)
        totals = torch.cat([torch.addcmul(energy, self.common, energy.sum(), value=-1), others], 1)
        first, second = found.forces.index_select(0, self.ends.flatten()).view(2, -1, 3)
        lack = (self.least - ((second - first) * self.directions).sum(1)).relu()
        errors = torch.cat([(found.forces - self.forces).flatten(), totals.flatten(), lack])
        weights = self.force_weights.flatten(), self.total_weights.flatten(), self.squeeze_weights
        return huber_loss(errors, torch.zeros_like(errors), reduction="none") @ torch.cat(weights)
