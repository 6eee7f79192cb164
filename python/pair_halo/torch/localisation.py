"""Finds the line of an eager model at which its gradient first goes wrong."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pair_halo.torch.declarations import operator_name
from pair_halo.torch.user_code import caller

#: Runs the model's forward pass with one input replaced by the tensor given.
Forward = Callable[[Tensor], object]


def _is_in_custom_function() -> bool:
    """Torch turns forward-mode gradients off in `autograd.Function.forward`, and only there."""
    return not torch._C._is_fwd_grad_enabled()


class _Watcher(TorchFunctionMode):
    """Keeps every floating-point result, with the line that last wrote it."""

    def __init__(self) -> None:
        super().__init__()
        self.results: dict[int, tuple[Tensor, str, bool]] = {}
        self.hidden_exchange = ""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        hidden = _is_in_custom_function()
        if hidden and operator_name(func).startswith("pair_halo::"):
            self.hidden_exchange = self.hidden_exchange or caller()
        for x in result if isinstance(result, tuple) else (result,):
            if isinstance(x, Tensor) and x.is_floating_point():
                self.results.pop(id(x), None)
                self.results[id(x)] = x, caller(), hidden
        return result


def _watch(forward: Forward, x: Tensor) -> _Watcher:
    with torch.enable_grad(), _Watcher() as watcher:
        forward(x)
    return watcher


def hidden_exchange(forward: Forward, x: Tensor) -> str:
    """A halo operation in an `autograd.Function`, whose transpose is then never made."""
    return _watch(forward, x).hidden_exchange


def first_wrong_slope(forward: Forward, x: Tensor, move: Tensor, tolerance: float) -> str:
    """The first line whose result changes along `move` otherwise than its gradient says."""
    at = x.detach().requires_grad_()
    points = (at, (x + move).requires_grad_(), (x - move).requires_grad_())
    middle, ahead, behind = (list(_watch(forward, point).results.values()) for point in points)
    for k, ((y, line, hidden), (up, *_), (down, *_)) in enumerate(
        zip(middle, ahead, behind, strict=False)
    ):
        ends_line = k + 1 == len(middle) or middle[k + 1][1] != line
        if not (y.requires_grad if hidden else ends_line) or not y.shape == up.shape == down.shape:
            continue
        change = (up.detach() - down.detach()) / 2
        rounding = 100 * torch.finfo(y.dtype).eps * y.detach().norm()
        if not change.norm() > rounding:
            continue
        gradient = None
        if y.requires_grad:
            (gradient,) = torch.autograd.grad(y, at, change, retain_graph=True, allow_unused=True)
        claimed = 0 if gradient is None else (gradient * move).sum()
        if abs(claimed / change.square().sum() - 1) > tolerance + rounding / change.norm():
            return line
    return ""
