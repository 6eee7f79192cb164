"""HIP-HOP's invariants (docs/reference/hipnn.md), in a few matrix products.

Written out, they and their second derivatives take hundreds of small operations. But each is a dot
product of two factors that are at most quadratic in the 16 sums x, and a product is a difference of
squares. So with squares taken entry by entry, and constant matrices,

    y = linear x + wide narrow (pairs x)^2,        invariants = first x + signs y^2
"""

import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pair_halo.training.model.edges import monomial

# How often S, v, Q and T are a factor of each invariant, in the order of the file.
_FACTORS = np.array(
    [
        [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
        [0, 2, 0, 0, 0, 0, 2, 2, 3, 2, 0, 0, 0],
        [0, 0, 2, 3, 0, 0, 1, 2, 0, 0, 1, 2, 2],
        [0, 0, 0, 0, 2, 4, 0, 0, 1, 2, 2, 2, 2],
    ]
).T
_TENSOR_SIZE = 0.55  # the norm that S, v, Q and T are scaled to at the start
_ZERO = 1e-9


def kept_invariants(l_max: int, n_max: int) -> np.ndarray:
    orders = np.array([np.flatnonzero(row).max() for row in _FACTORS])
    return np.flatnonzero((_FACTORS.sum(1) <= n_max) & (orders <= l_max))


def _span(matrix: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span those of `matrix`."""
    columns, values, _ = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(columns[:, values > _ZERO])


def _cartesian(*axes: int) -> np.ndarray:
    """An entry of S, v, Q or T, as a sum of the monomials."""
    value = monomial(*axes)
    for i, j in itertools.combinations(range(len(axes)), 2):
        rest = (axis for k, axis in enumerate(axes) if k not in (i, j))
        value = value - (axes[i] == axes[j]) * monomial(*rest) / (2 * len(axes) - 1)
    return value


def _squares(kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The matrix from x to orthonormal components h of S, v, Q and T; the coefficients of each y,
    16 of h and then 256 of h h; and `signs`."""
    tensors = [
        np.array([_cartesian(*axes) for axes in itertools.product(range(3), repeat=order)])
        for order in range(4)
    ]
    harmonics = np.concatenate([_span(tensor).T @ tensor for tensor in tensors])
    harmonics[0] = tensors[0]  # with its sign
    v, q, t = (
        (tensors[order] @ np.linalg.inv(harmonics)).reshape(*[3] * order, 16) for order in (1, 2, 3)
    )

    def product(indices: str, *factors: np.ndarray) -> np.ndarray:
        return np.pad(np.einsum(indices, *factors).reshape(-1, 256), ((0, 0), (16, 0)))

    a, b = product("aci,cbj->abij", q, q), product("cdai,cdbj->abij", t, t)
    w, e = product("abi,bj->aij", q, v), product("abci,bcj->aij", t, q)
    tv, vv = product("abci,cj->abij", t, v), product("ai,bj->abij", v, v)
    v, q, t = (np.pad(tensor.reshape(-1, 16), ((0, 0), (0, 256))) for tensor in (v, q, t))
    factors = [(v, v), (q, q), (q, a), (t, t), (b, b), (v, w), (w, w), (tv, vv), (tv, tv)]
    factors += [(q, b), (b, a), (e, e)]
    forms, signs = [np.zeros((0, 272))], [np.zeros((0, len(kept)))]
    for unit, row in zip(np.eye(len(kept))[1:], kept[1:], strict=True):
        f, g = factors[row - 1]
        for sign, form in [(1, f)] if f is g else [(1, (f + g) / 2), (-1, (f - g) / 2)]:
            forms.append(_span(f).T @ form)
            signs.append(np.tile(sign * unit, (len(forms[-1]), 1)))
    return harmonics, np.concatenate(forms), np.concatenate(signs)


class _HalfSquare(torch.autograd.Function):
    """The derivatives of Torch's own square take three times as many passes over the memory."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        return torch.addcmul(x.new_zeros(()), x, x, value=0.5)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return gradient * context.saved_tensors[0]


class Invariants:
    def __init__(self, l_max: int, n_max: int, device: torch.device) -> None:
        self.kept = kept_invariants(l_max, n_max)
        harmonics, forms, signs = _squares(self.kept)
        # 2 h_i h_j = (h_i + h_j)^2 - h_i^2 - h_j^2
        quadratic = forms[:, 16:].reshape(-1, 16, 16)
        quadratic = (quadratic + quadratic.swapaxes(1, 2)) / 2
        quadratic[:, range(16), range(16)] = 2 * np.einsum("yii->yi", quadratic) - quadratic.sum(2)
        i, j = np.nonzero(np.triu(abs(quadratic).max(0, initial=0) > _ZERO))
        wide = _span(quadratic[:, i, j])

        def constant(values: np.ndarray) -> Tensor:
            return torch.tensor(values * (abs(values) > _ZERO), dtype=torch.float32, device=device)

        self._harmonics, self._linear = constant(harmonics), constant(forms[:, :16] @ harmonics)
        self._pairs = constant(harmonics[i] + (i != j)[:, None] * harmonics[j])
        self._wide, self._narrow = constant(2 * wide), constant(wide.T @ quadratic[:, i, j])
        self._first = constant(np.outer(harmonics[0], self.kept == 0))
        self._signs = constant(2 * signs)

    def __call__(self, x: Tensor) -> Tensor:
        """[16, n] to [n, invariants]."""
        y = self._linear @ x
        if len(self._pairs):
            y = torch.addmm(y, self._wide, self._narrow @ _HalfSquare.apply(self._pairs @ x))
        return torch.addmm(x.T @ self._first, _HalfSquare.apply(y).T, self._signs)

    def scales(self, x: Tensor, features: int) -> Tensor:
        """Factors that give every invariant a like size, and so a like share of a step."""
        s, *others = (self._harmonics @ x).split([1, 3, 5, 7])
        squares = [s.view(-1, features).var(0, correction=0), *(h.square().sum(0) for h in others)]
        norms = np.array([max(0.05, square.mean().item() ** 0.5) for square in squares])
        return x.new_tensor(((_TENSOR_SIZE / norms) ** _FACTORS[self.kept]).prod(1))
