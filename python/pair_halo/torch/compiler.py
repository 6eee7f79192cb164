"""Turns a model and its gradient into AOTInductor code for any number of rows and edges."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pair_halo.errors import HaloError
from pair_halo.torch.graph import Inputs
from pair_halo.torch.ranks import PADDING, Program

#: With no upper bound, Inductor takes 32-bit indices because they suit the traced sizes.
_LARGEST = 2**31 - 1


def _require_any_size(traced: Any) -> None:
    """A branch on a size leaves only one of its sides in the trace, and a guard to say so."""
    species, edges = (node.meta["val"] for node in list(traced.graph.nodes)[:2])
    sizes = (species.shape[0].node, edges.shape[1].node)
    shapes = sizes[0].shape_env
    for trial in ((5, 7), (1_000_003, 100_000_007)):
        values = {size._expr: value for size, value in zip(sizes, trial, strict=True)}
        for guard in shapes.guards:
            if guard.expr.subs(values).subs(shapes.backed_var_to_val) == False:  # noqa: E712
                raise HaloError(
                    "the model's code depends on the number of atoms or edges, so that no one "
                    f"compiled graph serves a trajectory: {guard.sloc}. Use x.shape[0] in place of "
                    "len(x), and do not branch or loop on it; or export it as TorchScript"
                )


def trace(program: Program, example: Inputs, outputs: Sequence[str]) -> Any:
    """Returns an exported program that gives energies, edge gradients, then the named outputs."""
    from torch.fx.experimental.proxy_tensor import make_fx

    def flat(species: Tensor, edges: Tensor, vectors: Tensor, owned: Tensor) -> tuple[Tensor, ...]:
        results = program(Inputs(species, edges, vectors, owned))
        named = [results.outputs[name].double() for name in outputs]
        return (results.energies.double(), results.gradient, *named)

    traced = make_fx(flat, tracing_mode="symbolic", _allow_non_fake_inputs=True)(*example)
    _require_any_size(traced)
    rows = torch.export.Dim("rows", min=PADDING, max=_LARGEST)
    edges = torch.export.Dim("edges", min=PADDING, max=_LARGEST)
    return torch.export.export(
        traced, tuple(example), dynamic_shapes=({0: rows}, {1: edges}, {0: edges}, None)
    )


def operators_of(exported: Any) -> set[str]:
    targets = [node.target for node in exported.graph.nodes]
    return {t._schema.name for t in targets if isinstance(t, torch._ops.OpOverload)}


def compile_program(exported: Any, threaded: bool) -> list[Any]:
    """Returns the files that make up one program of a package."""
    from torch._inductor import aot_compile

    options = {
        "aot_inductor.package": True,
        # Serial code needs no atomic adds. Otherwise the thread count is read at run time.
        "cpp.threads": 1,
        "cpp.dynamic_threads": threaded,
    }
    arguments, _ = exported.example_inputs
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # Torch's, about its own code
        return aot_compile(exported.module(check_guards=False), arguments, options=options)
