"""Virtual ranks: one process plays several, each with unfolded ghosts as in LAMMPS.

The ranks take turns, and so need no threads and cannot deadlock. Each round runs every rank from
the start with the messages known so far, which makes one more exchange known.
"""

import dataclasses
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from pair_halo.errors import HaloError
from pair_halo.torch.graph import Graph, Inputs, Results

#: Compiled code assumes sizes of at least 2, so every rank has this many spare rows and edges.
PADDING = 2
#: The length of the spare edges over the cutoff: inside it, where a smooth model has vanished.
PADDING_LENGTH = 1 - 1e-6

Program = Callable[[Inputs], Results]


class RanksDiverge(HaloError):
    """The ranks do not make the same exchanges: LAMMPS would hang."""


@dataclasses.dataclass(frozen=True)
class Domain:
    """One rank's share of a graph."""

    inputs: Inputs
    owned: int
    atoms: Tensor  #: the atom of each owned and halo row
    edges: Tensor  #: the graph's edge for each of this rank's


@dataclasses.dataclass(frozen=True)
class Call:
    op: str
    inputs: dict[str, Tensor]
    outputs: dict[int, Tensor]
    source: str  #: file and line in the model's code, where there is Python code


def whole(graph: Graph) -> Domain:
    atoms, edges = (
        torch.arange(len(x), device=graph.species.device) for x in (graph.species, graph.vectors)
    )
    return Domain(graph.inputs(), len(atoms), atoms, edges)


def decompose(graph: Graph, rank_of_atom: Tensor, ranks: int, cutoff: float) -> list[Domain]:
    return [_domain(graph, rank_of_atom == rank, cutoff) for rank in range(ranks)]


def _domain(graph: Graph, is_owned: Tensor, cutoff: float) -> Domain:
    owned = is_owned.nonzero().flatten()
    edges = is_owned[graph.edges[0]].nonzero().flatten()
    centre, neighbour = graph.edges[:, edges]
    images = torch.cat([neighbour[:, None], graph.shifts[edges]], dim=1)
    is_ghost = ~is_owned[neighbour] | graph.shifts[edges].any(dim=1)
    ghosts, ghost_of_edge = images[is_ghost].unique(dim=0, return_inverse=True)
    rows = (is_owned.cumsum(0) - 1)[torch.stack([centre, neighbour])]
    rows[1, is_ghost] = len(owned) + ghost_of_edge
    atoms = torch.cat([owned, ghosts[:, 0]])
    spare_edges = rows.new_tensor([[len(atoms)] * PADDING, [len(atoms) + 1] * PADDING])
    spare_vectors = graph.vectors.new_tensor([[PADDING_LENGTH * cutoff, 0, 0]] * PADDING)
    inputs = Inputs(
        torch.cat([graph.species[atoms], graph.species.new_zeros(PADDING)]),
        torch.cat([rows, spare_edges], dim=1),
        torch.cat([graph.vectors[edges], spare_vectors]),
        graph.species.new_tensor(len(owned)),
    )
    return Domain(inputs, len(owned), atoms, edges)


def _assemble(indices: Sequence[Tensor], values: Sequence[Tensor], size: int) -> Tensor:
    total = values[0].new_zeros(size, *values[0].shape[1:])
    for index, value in zip(indices, values, strict=True):
        total.index_add_(0, index, value[: len(index)])
    return total


def join_rows(domains: Sequence[Domain], values: Sequence[Tensor], ghosts: bool = False) -> Tensor:
    """Each atom's row from its owner; with `ghosts`, plus all the halo rows that stand for it."""
    atoms = [d.atoms if ghosts else d.atoms[: d.owned] for d in domains]
    return _assemble(atoms, values, sum(d.owned for d in domains))


def join_edges(domains: Sequence[Domain], values: Sequence[Tensor]) -> Tensor:
    return _assemble([d.edges for d in domains], values, sum(len(d.edges) for d in domains))


def _pad(x: Tensor, rows: int) -> Tensor:
    return torch.cat([x, x.new_zeros(rows - len(x), *x.shape[1:])])


def _deliver(op: str, domains: Sequence[Domain], sent: Sequence[Tensor]) -> list[Tensor]:
    if op == "pair_halo::all_reduce":
        return [torch.stack(list(sent)).sum(0).to(sent[0].dtype)] * len(sent)
    ranks = list(zip(domains, sent, strict=True))
    if op == "pair_halo::gather":
        rows = join_rows(domains, sent)
        return [torch.cat([rows[d.atoms], x[len(d.atoms) :]]) for d, x in ranks]
    rows = join_rows(domains, sent, ghosts=True)
    return [_pad(rows[d.atoms[: d.owned]], len(x)) for d, x in ranks]


def _caller() -> str:
    ours = (str(Path(torch.__file__).parent), str(Path(__file__).parent), "<")
    frame: Any = sys._getframe()
    while frame is not None and frame.f_code.co_name != "differentiate":
        if not frame.f_code.co_filename.startswith(ours):
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


def _tensors(named: Any) -> dict[Any, Tensor]:
    return {key: x.clone() for key, x in named if isinstance(x, Tensor)}


class Rank(TorchDispatchMode):
    """Serves the halo operators below autograd, where eager and saved models all pass."""

    def __init__(self, domain: Domain, received: list[Tensor], record: bool) -> None:
        super().__init__()
        self.domain = domain
        self.received = received
        self.sent: list[tuple[str, Tensor]] = []
        self.calls: list[Call] = []
        self.record = record
        self.forward_gathers = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # spares the import of the compiler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        op = func._schema.name
        if not self.record:
            return self._call(op, func, args, kwargs or {})
        inputs = _tensors(zip((a.name for a in func._schema.arguments), args, strict=False))
        result = self._call(op, func, args, kwargs or {})
        outputs = _tensors(enumerate(result if isinstance(result, tuple) else (result,)))
        self.calls.append(Call(op, inputs, outputs, _caller()))
        return result

    def _call(self, op: str, func: Any, args: Any, kwargs: Any) -> Any:
        namespace, _, name = op.partition("::")
        if namespace != "pair_halo" or name in ("envsum", "sensesum", "featsum"):
            return func(*args, **kwargs)
        x, rows = args[0], len(self.domain.inputs.species)
        if name == "pad_owned":
            return _pad(x.contiguous(), rows)
        if name != "all_reduce" and x.shape[:1] != (rows,):
            raise HaloError(f"{op} needs one row for each of {rows} atoms: {list(x.shape)}")
        if name in ("slice_owned", "mask_owned"):
            owned = x[: self.domain.owned].clone(memory_format=torch.contiguous_format)
            return owned if name == "slice_owned" else _pad(owned, rows)
        self.forward_gathers += name == "gather" and torch._C._current_graph_task_id() < 0
        step = len(self.sent)
        self.sent.append((op, x.clone()))
        reply = self.received[step] if step < len(self.received) else x
        return reply.clone(memory_format=torch.contiguous_format)


def run_alone(program: Program, domain: Domain, record: bool = False) -> tuple[Results, Rank]:
    with Rank(domain, [], record) as rank:
        return program(domain.inputs), rank


def run_together(
    program: Program, domains: Sequence[Domain], record: bool = False
) -> tuple[Results, list[Rank]]:
    """Returns the results in the order of the whole graph, and what each rank did."""
    inboxes: list[list[Tensor]] = [[] for _ in domains]
    while True:
        ranks = [Rank(d, inbox, record) for d, inbox in zip(domains, inboxes, strict=True)]
        results = []
        for rank in ranks:
            with rank:
                results.append(program(rank.domain.inputs))
        step = len(inboxes[0])
        pending = [rank.sent[step] for rank in ranks if step < len(rank.sent)]
        if not pending:
            break
        kinds = {(op, x.shape if "all_reduce" in op else x.shape[1:]) for op, x in pending}
        if len(pending) < len(ranks) or len(kinds) > 1:
            raise RanksDiverge(
                f"the ranks disagree on exchange {step + 1} ({pending[0][0]}). Every rank must "
                "make the same exchanges, and a sum over the ranks needs one shape on all of them"
            )
        replies = _deliver(pending[0][0], domains, [x for _, x in pending])
        for inbox, reply in zip(inboxes, replies, strict=True):
            inbox.append(reply)
    joined = Results(
        join_rows(domains, [r.energies for r in results]),
        join_edges(domains, [r.gradient for r in results]),
        {n: join_rows(domains, [r.outputs[n] for r in results]) for n in results[0].outputs},
    )
    return joined, ranks
