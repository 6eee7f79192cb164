"""The halo operations. Here they act for one rank that owns every row; in LAMMPS they communicate.

The energy that is differentiated is the sum over all ranks, so each operator's gradient is its
transpose over all ranks: `gather` and `collect` are each other's, as are `slice_owned` and
`pad_owned`; `mask_owned` and `all_reduce` are their own.
"""

from typing import Any

import torch
from torch import Tensor

from pair_halo.torch.registry import define


def gather(x: Tensor) -> Tensor:
    """Returns `x` [rows, ...] with its halo rows filled from their owners."""
    return torch.ops.pair_halo.gather(x)


def scatter(x: Tensor) -> Tensor:
    """Adds the halo rows of `x` [rows, ...] to their owners, then refreshes the halo rows."""
    return torch.ops.pair_halo.gather(torch.ops.pair_halo.collect(x))


def sum_owned(x: Tensor) -> Tensor:
    """Sums `x` [rows, ...] over all atoms of the system, counting each once."""
    return torch.ops.pair_halo.all_reduce(torch.ops.pair_halo.mask_owned(x).sum(0))


def _copy(x: Tensor, like: Tensor | None = None) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def _same_shape(x: Tensor) -> Tensor:
    return x.new_empty(x.shape)


def _define_linear(name: str, transpose: str) -> None:
    def backward(_: Any, gradient: Tensor) -> Tensor:
        return getattr(torch.ops.pair_halo, transpose)(gradient)

    define(f"{name}(Tensor x) -> Tensor", _copy, _same_shape, backward)


def _keep_input(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


_define_linear("gather", transpose="collect")
_define_linear("collect", transpose="gather")
_define_linear("mask_owned", transpose="mask_owned")
_define_linear("all_reduce", transpose="all_reduce")
define(
    "slice_owned(Tensor x) -> Tensor",
    _copy,
    lambda x: x.new_empty((torch.library.get_ctx().new_dynamic_size(), *x.shape[1:])),
    lambda ctx, gradient: torch.ops.pair_halo.pad_owned(gradient, ctx.saved_tensors[0]),
    _keep_input,
)
define(
    "pad_owned(Tensor x, Tensor like) -> Tensor",
    _copy,
    lambda x, like: x.new_empty(like.shape),
    lambda _, gradient: (torch.ops.pair_halo.slice_owned(gradient), None),
)
