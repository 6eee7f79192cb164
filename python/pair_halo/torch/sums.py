"""HIP-NN's three sums over a list of pairs, with the arguments of hippynn's functions.

They are the three partial derivatives of one trilinear form,

    sum over p, n, f of  env[first[p], n, f] * sense[p, n] * features[second[p], f]

so the gradients of each are the other two, to any order.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pair_halo.torch.registry import define, load_native_kernels


def envsum(sense: Tensor, features: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """env[i, n, f] = sum over pairs with first[p] == i of sense[p, n] * features[second[p], f]"""
    return torch.ops.pair_halo.envsum(sense, features, first, second)


def sensesum(env: Tensor, features: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """sense[p, n] = sum over f of env[first[p], n, f] * features[second[p], f]"""
    return torch.ops.pair_halo.sensesum(env, features, first, second)


def featsum(env: Tensor, sense: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """features[j, f] = sum over n and p with second[p] == j of env[first[p], n, f] sense[p, n]"""
    return torch.ops.pair_halo.featsum(env, sense, first, second)


def _plain_envsum(sense: Tensor, features: Tensor, first: Tensor, second: Tensor) -> Tensor:
    terms = torch.einsum("pn,pf->pnf", sense, features[second])
    return terms.new_zeros(len(features), *terms.shape[1:]).index_add_(0, first, terms)


def _plain_sensesum(env: Tensor, features: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return torch.einsum("pnf,pf->pn", env[first], features[second]).contiguous()


def _plain_featsum(env: Tensor, sense: Tensor, first: Tensor, second: Tensor) -> Tensor:
    terms = torch.einsum("pnf,pn->pf", env[first], sense)
    return terms.new_zeros(len(env), env.shape[2]).index_add_(0, second, terms)


def _derivative(wanted: str, known: dict[str, Tensor], first: Tensor, second: Tensor) -> Tensor:
    if wanted == "env":
        return envsum(known["sense"], known["features"], first, second)
    if wanted == "sense":
        return sensesum(known["env"], known["features"], first, second)
    return featsum(known["env"], known["sense"], first, second)


def _define_sum(
    name: str,
    factors: tuple[str, str],
    result: str,
    kernel: Callable[..., Tensor],
    shape: Callable[[Tensor, Tensor, Tensor], tuple[int, ...]],
) -> None:
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        left, right, first, second = ctx.saved_tensors
        known = {factors[0]: left, factors[1]: right, result: gradient}
        gradients = [
            _derivative(factor, known, first, second) if needed else None
            for factor, needed in zip(factors, ctx.needs_input_grad[:2], strict=True)
        ]
        return (*gradients, None, None)

    define(
        f"{name}(Tensor {factors[0]}, Tensor {factors[1]}, Tensor first, Tensor second) -> Tensor",
        kernel,
        lambda left, right, first, _: left.new_empty(shape(left, right, first)),
        backward,
        lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )


_define_sum(
    "envsum",
    ("sense", "features"),
    "env",
    _plain_envsum,
    lambda sense, features, _: (features.shape[0], sense.shape[1], features.shape[1]),
)
_define_sum(
    "sensesum",
    ("env", "features"),
    "sense",
    _plain_sensesum,
    lambda env, _, first: (first.shape[0], env.shape[1]),
)
_define_sum(
    "featsum",
    ("env", "sense"),
    "features",
    _plain_featsum,
    lambda env, _, __: (env.shape[0], env.shape[2]),
)

HAS_NATIVE_KERNELS = load_native_kernels()
