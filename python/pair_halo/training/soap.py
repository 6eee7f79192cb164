"""SOAP (Vyas et al., arXiv 2409.11321): Adam in the eigenbasis of Shampoo's preconditioner."""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_REFRESH = 20  # steps between new bases
_LONGEST_AXIS = 1024  # a longer one is not rotated, as its basis would cost more than it gains


def step_factors(count: int, rate: float) -> list[float]:
    """What `Soap.step` needs of the rate, after `count` steps."""
    return [rate, rate * (1 - _MEMORY ** (count + 1)) ** 0.5 / (1 - _MOMENTUM ** (count + 1))]


def is_refresh_due(count: int) -> bool:
    return count % _REFRESH == 0 or count in (1, 2, 3, 5, 9)


class Soap:
    """Each weight is a matrix or a stack of them. `state` is all that there is to save.

    Every tensor changes in place, and `step` never waits for a GPU, so it can be replayed.
    """

    def __init__(self, weights: Sequence[Tensor], decays: Sequence[float]) -> None:
        self._weights = [weight.detach().view(-1, *weight.shape[-2:]) for weight in weights]
        self._decays = decays
        self.state: list[dict[str, Tensor]] = []
        for weight in self._weights:
            state = {"mean": torch.zeros_like(weight), "square": torch.zeros_like(weight)}
            for side, size in zip(("left", "right"), weight.shape[1:], strict=True):
                if 1 < size <= _LONGEST_AXIS:
                    state[side] = weight.new_zeros(len(weight), size, size)
                    state[f"{side} basis"] = state[side] + torch.eye(size, device=weight.device)
            self.state.append(state)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], factors: Tensor) -> None:
        rate, size = factors
        entries = zip(self._weights, self._decays, gradients, self.state, strict=True)
        for weight, decay, whole, state in entries:
            gradient = whole.view_as(weight)
            state["mean"].lerp_(gradient, 1 - _MOMENTUM)
            state["square"].lerp_(_rotated(gradient, state).square(), 1 - _MEMORY)
            direction = _rotated(state["mean"], state) / state["square"].sqrt().add_(1e-12)
            if decay:
                weight.addcmul_(weight, rate, value=-decay)
            weight.addcmul_(_rotated_back(direction, state), size, value=-1)
            for side, factor in (("left", gradient), ("right", gradient.mT)):
                if side in state:
                    state[side].baddbmm_(factor, factor.mT, beta=_MEMORY, alpha=1 - _MEMORY)

    def refresh(self) -> None:
        """Adam's variances follow into the new bases, as if they were uncorrelated in the old."""
        for state in self.state:
            for side in ("left", "right"):
                if side in state:
                    basis = torch.linalg.eigh(state[side].double()).eigenvectors.float()
                    shares, square = (basis.mT @ state[f"{side} basis"]).square(), state["square"]
                    square.copy_(shares @ square if side == "left" else square @ shares.mT)
                    state[f"{side} basis"].copy_(basis)


def _rotated(matrix: Tensor, state: dict[str, Tensor]) -> Tensor:
    matrix = state["left basis"].mT @ matrix if "left" in state else matrix
    return matrix @ state["right basis"] if "right" in state else matrix


def _rotated_back(matrix: Tensor, state: dict[str, Tensor]) -> Tensor:
    matrix = state["left basis"] @ matrix if "left" in state else matrix
    return matrix @ state["right basis"].mT if "right" in state else matrix
