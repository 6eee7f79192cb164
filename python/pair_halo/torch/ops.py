"""The halo operations. Here they act for one rank that owns every row; in LAMMPS they communicate.

The energy that is differentiated is the sum over all ranks, so each operator's gradient is its
transpose over all ranks: `gather` and `collect` are each other's, as are `slice_owned` and
`pad_owned`, `gather_all` and `collect_all`, and `keep_owned` and `place_owned`; `mask_owned` and
`all_reduce` are their own.
"""

from collections.abc import Callable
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


def gather_all(x: Tensor) -> Tensor:
    """Returns the owned rows of `x` [rows, ...] from all ranks, as [atoms, ...], rank by rank."""
    return torch.ops.pair_halo.gather_all(x)


def keep_owned(x: Tensor, like: Tensor) -> Tensor:
    """Cuts `x` [atoms, ...], in the order of `gather_all`, back to the rows of `like` [rows, ...].

    The halo rows are zero.
    """
    return torch.ops.pair_halo.keep_owned(x, like)


def _copy(x: Tensor, like: Tensor | None = None) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def _same_rows(x: Tensor, like: Tensor | None = None) -> Tensor:
    return x.new_empty(((x if like is None else like).shape[0], *x.shape[1:]))


def _same_shape(x: Tensor) -> Tensor:
    return x.new_empty(x.shape)


def _any_rows(x: Tensor) -> Tensor:
    return x.new_empty((torch.library.get_ctx().new_dynamic_size(), *x.shape[1:]))


#: These take a second tensor, which only gives the result its number of rows.
TAKE_LIKE = ("pad_owned", "collect_all", "keep_owned", "place_owned")


def _define_linear(name: str, transpose: str, fake: Callable[..., Tensor]) -> None:
    def keep_input(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[: transpose in TAKE_LIKE])

    def backward(ctx: Any, gradient: Tensor) -> Any:
        by_x = getattr(torch.ops.pair_halo, transpose)(gradient, *ctx.saved_tensors)
        return (by_x, None) if name in TAKE_LIKE else by_x

    like = ", Tensor like" if name in TAKE_LIKE else ""
    define(f"{name}(Tensor x{like}) -> Tensor", _copy, fake, backward, keep_input)


_define_linear("gather", "collect", _same_shape)
_define_linear("collect", "gather", _same_shape)
_define_linear("mask_owned", "mask_owned", _same_shape)
_define_linear("all_reduce", "all_reduce", _same_shape)
_define_linear("slice_owned", "pad_owned", _any_rows)
_define_linear("pad_owned", "slice_owned", _same_rows)
_define_linear("gather_all", "collect_all", _any_rows)
_define_linear("collect_all", "gather_all", _same_rows)
_define_linear("keep_owned", "place_owned", _same_rows)
_define_linear("place_owned", "keep_owned", _same_rows)
