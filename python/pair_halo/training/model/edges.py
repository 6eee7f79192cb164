"""The radial and angular functions of the edges, with their derivatives.

The angular functions are the 6 quadratic and 10 cubic monomials of the unit vector u. On the sphere
they span all harmonics up to l = 3.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_LINEAR, _QUADRATIC, _CUBIC = (
    list(itertools.combinations_with_replacement(range(3), degree)) for degree in (1, 2, 3)
)
_MONOMIALS = _QUADRATIC + _CUBIC


def monomial(*axes: int) -> np.ndarray:
    """The product of these components of u, as a sum of the 16 monomials."""
    if len(axes) < 2:
        return np.sum([monomial(*axes, k, k) for k in range(3)], axis=0)
    return np.eye(len(_MONOMIALS))[_MONOMIALS.index(tuple(sorted(axes)))]


def monomial_derivatives() -> np.ndarray:
    """[3 x 9, 16]: each monomial's gradient, in the linear and quadratic monomials."""
    lower = _LINEAR + _QUADRATIC
    table = np.zeros((3, len(lower), len(_MONOMIALS)), np.float32)
    for column, axes in enumerate(_MONOMIALS):
        for k, axis in enumerate(axes):
            table[axis, lower.index(axes[:k] + axes[k + 1 :]), column] += 1
    return table.reshape(-1, len(_MONOMIALS))


class Edges(NamedTuple):
    """Each is [..., rows, W]. Padding lies beyond every cutoff, and has u = 0."""

    distances: Tensor
    units: Tensor
    lower: Tensor  # the linear and quadratic monomials
    monomials: Tensor

    @classmethod
    def of(cls, vectors: Tensor) -> "Edges":
        r = vectors.square().sum(0).sqrt_()
        r.masked_fill_(r == 0, 1e4)
        powers = r.new_empty(19, *r.shape)
        u = torch.div(vectors, r, out=powers[:3])
        for start, axis, lower in (
            *((3, 0, powers[0:3]), (6, 1, powers[1:3]), (8, 2, powers[2:3])),
            *((9, 0, powers[3:9]), (15, 1, powers[6:9]), (18, 2, powers[8:9])),
        ):
            torch.mul(lower, u[axis], out=powers[start : start + len(lower)])
        return cls(r, u, powers[:9], powers[3:])

    def gradients(self, by_distances: Tensor, by_monomials: Tensor, derivatives: Tensor) -> Tensor:
        """[3, rows, W], from the slopes by r [rows, W] and by the monomials [rows, W, 16]."""
        by_lower = (derivatives @ by_monomials.flatten(0, 1).T).view(3, *self.lower.shape)
        angular = (by_lower * self.lower).sum(1) / self.distances
        return angular + self.units * (by_distances - (angular * self.units).sum(0))


class Basis(NamedTuple):
    """The sensitivities, exp(-t^2 / 2) cos^2(pi r / 2 cutoff), as in docs/reference/hipnn.md."""

    cutoff: float
    is_inverse: bool
    peaks: Tensor  # [N, 1, 1]
    sharpness: Tensor

    def at(self, r: Tensor) -> tuple[Tensor, Tensor]:
        """Their values and slopes, [N, rows, W]."""
        angle = r.clamp(max=self.cutoff) * (math.pi / 2 / self.cutoff)
        envelope = angle.cos().square_().masked_fill_(r >= self.cutoff, 0)
        envelope_slope = (2 * angle).sin_().mul_(-math.pi / 2 / self.cutoff)
        t = ((1 / r if self.is_inverse else r) - self.peaks).mul_(self.sharpness)
        bells = t.square().mul_(-0.5).clamp_(min=-30).exp_()  # denormal tails would be slow
        t.mul_(self.sharpness).mul_(envelope / r.square() if self.is_inverse else -envelope)
        slopes = t.add_(envelope_slope).mul_(bells)
        return bells.mul_(envelope), slopes
