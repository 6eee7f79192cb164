"""Evaluates a hippynn HipnnQuad on a `Batch`, with the interaction sums taken weights first.

The modules and parameters are hippynn's. Only the order of summation differs, which makes training
on one core several times faster.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from batches import Batch
from ewald import coulomb_energies
from torch import Tensor


class SwapEnds(torch.autograd.Function):
    """Hands each pair its reverse's row. The map is its own transpose, so no scatter is needed."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, reverse: Tensor) -> Tensor:
        ctx.reverse = reverse
        return rows.index_select(0, reverse)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return swap_ends(gradients[0], ctx.reverse), None


def swap_ends(rows: Tensor, reverse: Tensor) -> Tensor:
    swapped: Tensor = SwapEnds.apply(rows, reverse)  # type: ignore[no-untyped-call]
    return swapped


def sensitivities(module: Any, distances: Tensor) -> Tensor:
    t = torch.addmm(-module.sigma / module.mu, distances.reciprocal().unsqueeze(1), module.sigma)
    # exp is many times slower where it underflows.
    bells = (-0.5 * t * t).clamp_min(-30).exp()
    sense: Tensor = bells * module.cutoff(distances).unsqueeze(1)
    return sense


def interact(
    layer: Any, features: Tensor, reverse: Tensor, _: None, distances: Tensor, harmonics: Tensor
) -> Tensor:
    atoms, _components, slots = harmonics.shape
    sense = sensitivities(layer.sensitivity, distances).view(atoms, slots, -1)
    weighted = features @ layer.int_weights.flatten(0, 1).T
    sent = torch.bmm(sense, weighted.view(atoms, layer.n_dist, -1))
    received = swap_ends(sent.flatten(0, 1), reverse).view(atoms, slots, -1)
    scalar, vector, quad = torch.bmm(harmonics, received).split([1, 3, 5], dim=1)
    total: Tensor = layer.selfint(features) + scalar.squeeze(1)
    for scales, tensor in ((layer.vecscales, vector), (layer.quadscales, quad)):
        total = total + scales * ((tensor * tensor).sum(1) + layer.cusp_reg).sqrt()
    return total


@contextmanager
def weights_first(network: Any) -> Iterator[None]:
    for layer in network.interaction_layers:
        layer.forward = partial(interact, layer)
    try:
        yield
    finally:
        for layer in network.interaction_layers:
            del layer.forward


def orthonormal_harmonics(unit: Tensor) -> Tensor:
    """[atoms, 9, slots], in a basis where plain sums of squares are hippynn's norms."""
    x, y, z = unit.unbind(2)
    root2 = 2**0.5
    off_diagonal = (root2 * x * y, root2 * x * z, root2 * y * z)
    diagonal = ((x * x - y * y) / root2, (3 * z * z - 1) / 6**0.5)
    return torch.stack((torch.ones_like(x), x, y, z, *off_diagonal, *diagonal), dim=1)


class Prediction(NamedTuple):
    energies: Tensor  # without the per-element offsets
    forces: Tensor
    virials: Tensor  # stresses times volume, without the far part of a Coulomb term
    net_charges: Tensor


def predict(network: Any, head: Any, charge_head: Any, batch: Batch) -> Prediction:
    """`charge_head` may be None."""
    vectors = batch.vectors.requires_grad_()
    distances = (vectors * vectors).sum(2).sqrt()
    harmonics = orthonormal_harmonics(vectors / distances.unsqueeze(2))
    one_hot = batch.numbers.unsqueeze(1) == network.species_set[1:]
    features = network(one_hot, batch.reverse, None, distances.flatten(), harmonics)
    terms = [layer(z) for layer, z in zip(head.layers[1:], features[1:], strict=True)]
    energies = batch.sum_by_frame(torch.cat(terms, dim=1).sum(1))
    positions = torch.cat([torch.tensor(frame.atoms.positions).float() for frame in batch.frames])
    positions.requires_grad_()
    charges = torch.zeros(len(positions))
    if charge_head is not None:
        charges = charge_head(features)[0].squeeze(1)
        of_neighbors = swap_ends(charges.repeat_interleave(distances.shape[1]), batch.reverse)
        energies = energies + coulomb_energies(
            batch, positions, distances, charges, of_neighbors.view_as(distances)
        )
    slopes, far_slopes = torch.autograd.grad(
        energies.sum(), (vectors, positions), create_graph=True, materialize_grads=True
    )
    forces = (slopes - swap_ends(slopes.flatten(0, 1), batch.reverse).view_as(slopes)).sum(1)
    virials = batch.sum_by_frame(vectors.detach().transpose(1, 2) @ slopes)
    return Prediction(energies, forces - far_slopes, virials, batch.sum_by_frame(charges))
