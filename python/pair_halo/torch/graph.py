"""Structures as a model's inputs, and a model's energies and forces in plain Python."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import vesin
from torch import Tensor

from pair_halo.errors import HaloError


class Inputs(NamedTuple):
    """The arguments of a model's `forward`."""

    species: Tensor
    edges: Tensor
    vectors: Tensor
    owned: Tensor


class Results(NamedTuple):
    energies: Tensor  #: [rows]
    gradient: Tensor  #: [edges, 3]: of the owned rows' energies, by the edge vectors
    outputs: dict[str, Tensor]  #: each [rows, width]


@dataclasses.dataclass(frozen=True)
class Graph:
    """One or more whole structures: every row is owned, and an edge to an image names its atom."""

    species: Tensor  #: [atoms]
    edges: Tensor  #: [2, edges]: centre and neighbour, sorted by centre
    vectors: Tensor  #: [edges, 3]: from the centre to the neighbour
    shifts: Tensor  #: [edges, 3]: the neighbour's image, in cell vectors
    structure: Tensor  #: [atoms]: the structure that each atom belongs to
    structures: int = 1

    def to(self, device: Any = None, dtype: torch.dtype | None = None) -> "Graph":
        return Graph(
            self.species.to(device),
            self.edges.to(device),
            self.vectors.to(device, dtype),
            self.shifts.to(device),
            self.structure.to(device),
            self.structures,
        )

    def inputs(self) -> Inputs:
        owned = self.species.new_tensor(len(self.species))
        return Inputs(self.species, self.edges, self.vectors, owned)


@dataclasses.dataclass(frozen=True)
class Prediction:
    energy: Tensor  #: [structures]
    atom_energies: Tensor  #: [atoms]
    forces: Tensor  #: [atoms, 3]
    virial: Tensor  #: [structures, 3, 3]; the pressure is +virial / volume
    outputs: dict[str, Tensor]  #: each [atoms, width]


def build_graph(species: Any, positions: Any, cutoff: float, cell: Any, pbc: Any = True) -> Graph:
    """Finds the edges of one structure. `species` are indices into the model's elements."""
    finder = vesin.NeighborList(cutoff=cutoff, full_list=True, sorted=True)
    centre, neighbour, vectors, shifts = finder.compute(
        np.asarray(positions, float), np.asarray(cell, float), pbc, "ijDS"
    )
    atom_species = torch.as_tensor(species, dtype=torch.int64)
    return Graph(
        atom_species,
        torch.as_tensor(np.stack([centre, neighbour]).astype(np.int64)),
        torch.as_tensor(vectors, dtype=torch.float64),
        torch.as_tensor(shifts, dtype=torch.int64),
        torch.zeros_like(atom_species),
    )


def batch(graphs: Sequence[Graph]) -> Graph:
    """Joins structures into one graph with no edges between them."""
    edges, structure, atoms, structures = [], [], 0, 0
    for graph in graphs:
        edges.append(graph.edges + atoms)
        structure.append(graph.structure + structures)
        atoms += len(graph.species)
        structures += graph.structures
    return Graph(
        torch.cat([graph.species for graph in graphs]),
        torch.cat(edges, dim=1),
        torch.cat([graph.vectors for graph in graphs]),
        torch.cat([graph.shifts for graph in graphs]),
        torch.cat(structure),
        structures,
    )


def _per_row(name: str, value: Any, rows: int) -> Tensor:
    if not isinstance(value, Tensor) or value.dim() == 0 or value.shape[0] != rows:
        found = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
        raise HaloError(f"the model's {name} must have one row for each of {rows} atoms: {found}")
    return value.unsqueeze(1) if value.dim() == 1 else value.flatten(1)


def differentiate(model: Any, inputs: Inputs, create_graph: bool = False) -> Results:
    """Calls a model, checks what it returns against the contract, and takes the gradient."""
    rows = inputs.species.shape[0]
    with torch.enable_grad():
        vectors = inputs.vectors.detach().requires_grad_()
        returned = model(inputs.species, inputs.edges, vectors, inputs.owned)
        has_outputs = isinstance(returned, tuple) and len(returned) == 2
        energies, named = returned if has_outputs else (returned, {})
        if not isinstance(energies, Tensor) or not isinstance(named, dict):
            raise HaloError("a model must return energies, or (energies, dict of named outputs)")
        energies = _per_row("energies", energies, rows)
        if energies.shape[1] != 1:
            raise HaloError(f"the model gives {energies.shape[1]} energies for each atom, not one")
        if not energies.requires_grad:
            raise HaloError("the model's energies have no gradient by the edge vectors")
        energies = energies.squeeze(1)
        is_owned = torch.arange(rows, device=vectors.device) < inputs.owned
        (gradient,) = torch.autograd.grad(
            energies, vectors, is_owned.to(energies.dtype), create_graph=create_graph
        )
    outputs = {name: _per_row(f"output '{name}'", named[name], rows) for name in named}
    if create_graph:
        return Results(energies, gradient, outputs)
    return Results(energies.detach(), gradient, {name: x.detach() for name, x in outputs.items()})


def predict(model: torch.nn.Module, graph: Graph, training: bool = False) -> Prediction:
    """Evaluates a model. With `training`, the results can be differentiated by its parameters."""
    energies, gradient, outputs = differentiate(model, graph.inputs(), create_graph=training)
    centre, neighbour = graph.edges
    forces = gradient.new_zeros(len(graph.species), 3)
    edge_virials = -graph.vectors[:, :, None] * gradient[:, None, :]
    virial = gradient.new_zeros(graph.structures, 3, 3)
    return Prediction(
        energy=energies.new_zeros(graph.structures).index_add(0, graph.structure, energies),
        atom_energies=energies,
        forces=forces.index_add(0, centre, gradient).index_add(0, neighbour, -gradient),
        virial=virial.index_add(0, graph.structure[centre], edge_virials),
        outputs=outputs,
    )
