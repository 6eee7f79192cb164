"""One member of a HIP-NN model (docs/reference/hipnn.md), arranged for training.

The sensitivities are not trained. So autograd sees only the way from the edges' radial and angular
functions to the energy, and one linear map takes its slopes by them to the forces.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import linear

from pair_halo.model_file import Json, Tensors
from pair_halo.training.model.coulomb import Sites, coulomb_of
from pair_halo.training.model.edges import Basis, Edges, monomial_derivatives
from pair_halo.training.model.graphs import Graph
from pair_halo.training.model.invariants import Invariants

_VOIGT = [0, 4, 8, 5, 2, 1]
_DECAY = 0.1  # of the weights between features
_CHARGE_STEP = 0.1  # the charges' weights take steps this much shorter

Weights = dict[str, Tensor]


@dataclass
class Member:
    """As in the file, in eV. The names of `tensors` begin with `blocks`, `energy` or `charge`."""

    description: Json  # of its network
    tensors: Tensors
    offsets: np.ndarray  # the energy of each element
    coulomb_constant: float | None = None

    @property
    def cutoff(self) -> float:
        return float(max(block["cutoff"] for block in self.description["blocks"]))


class Prediction(NamedTuple):
    """Without the offsets and the repulsion."""

    energies: Tensor  # [frames]
    forces: Tensor  # [atoms, 3]
    strain_slopes: Tensor  # [frames, 6]: stress times volume
    net_charges: Tensor  # [frames]


def _activation(kind: str, parameter: float, threshold: float) -> Callable[[Tensor], Tensor]:
    special: dict[str, Callable[[Tensor], Tensor]] = {
        "softplus": partial(functional.softplus, beta=parameter, threshold=threshold),
        "leaky_relu": partial(functional.leaky_relu, negative_slope=parameter),
        "elu": partial(functional.elu, alpha=parameter),
        "celu": partial(functional.celu, alpha=parameter),
        "gelu_tanh": partial(functional.gelu, approximate="tanh"),
        "identity": torch.clone,
    }
    return special.get(kind) or getattr(functional, kind)


def _as_matrix(name: str, values: np.ndarray) -> np.ndarray:
    """V becomes [inputs x sensitivities, features]; `mixing` [features x invariants, features]."""
    if name.endswith("interaction.weights"):
        values = values.transpose(2, 0, 1)
    return values.reshape(-1, values.shape[-1]) if values.ndim == 3 else values


def _role(name: str) -> str | None:
    """Weights of one role and shape are trained as one stack. None is for those not trained."""
    if name.endswith((".mu", ".sigma")):
        return None
    if name.startswith(("energy", "charge")):
        return "head" if name.endswith("weight") else None
    is_own = name.startswith(("blocks.0.interaction.self", "blocks.0.interaction.adjust"))
    return (
        "free" if is_own or "group_norm" in name or name.endswith(("bias", "scales")) else "decays"
    )


class Network:
    """`stacks` are what an optimiser changes. The file's weights are theirs times `_scales`."""

    def __init__(self, member: Member, device: torch.device) -> None:
        self.member, self.device = member, device
        self._blocks = member.description["blocks"]
        self._phi = _activation(**member.description["activation"])
        self._inputs = torch.tensor(member.description["element_inputs"], device=device)
        self._voigt = torch.tensor(_VOIGT, device=device)
        self._derivatives = self._constant(monomial_derivatives())
        self._one_hot = self._constant(
            np.eye(member.tensors["blocks.0.interaction.weights"].shape[2])
        )
        self._scales: Weights = {}
        self._fixed: Weights = {}
        groups: dict[tuple[str, tuple[int, ...]], Weights] = {}
        for name, values in sorted(member.tensors.items()):
            weight = self._constant(_as_matrix(name, values))
            if (role := _role(name)) is None:
                self._fixed[name] = weight
                continue
            if name.startswith("charge"):
                self._scales[name] = self._constant(np.array(_CHARGE_STEP))
                weight /= _CHARGE_STEP
            groups.setdefault((role, weight.shape), {})[name] = weight
        self._names = [list(group) for group in groups.values()]
        self.stacks = [torch.stack([*group.values()]).requires_grad_() for group in groups.values()]
        self.decays = [_DECAY * (role == "decays") for role, _ in groups]

        self._invariants = [
            Invariants(block["l_max"], block.get("n_max", 2), device) for block in self._blocks
        ]
        self._bases: dict[str, Basis] = {}  # blocks with the same sensitivities share them
        self._basis_of = []
        for b, block in enumerate(self._blocks):
            mu, sigma = (member.tensors[f"blocks.{b}.interaction.{n}"] for n in ("mu", "sigma"))
            is_inverse = block["radial"] == "inverse"
            bells = np.array((1 / mu, sigma) if is_inverse else (mu, 1 / sigma))
            self._basis_of.append(key := repr((block["cutoff"], is_inverse, bells.tolist())))
            peaks, sharpness = self._constant(bells[..., None, None])
            self._bases[key] = Basis(block["cutoff"], is_inverse, peaks, sharpness)

    def _constant(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def _unscaled(self) -> Weights:
        groups = zip(self._names, self.stacks, strict=True)
        return {n: w for names, stack in groups for n, w in zip(names, stack.unbind(), strict=True)}

    def _weights(self) -> Weights:
        weights = self._unscaled()
        return self._fixed | weights | {n: weights[n] * s for n, s in self._scales.items()}

    @torch.no_grad()
    def trained(self, offsets: np.ndarray) -> Member:
        tensors = dict(self.member.tensors)
        for name, weight in self._weights().items():
            values, shape = weight.cpu().numpy(), tensors[name].shape
            if name.endswith("interaction.weights"):
                values = values.reshape(shape[2], *shape[:2]).transpose(1, 2, 0)
            tensors[name] = values.reshape(shape)
        return Member(self.member.description, tensors, offsets, self.member.coulomb_constant)

    def _sums(
        self, b: int, v: Tensor, z: Tensor, graph: Graph, radial: Tensor, angular: Tensor
    ) -> Tensor:
        """`out`, [16, atoms x features], from the edges' [rows, N, W] and [rows, W, 16]."""
        atoms, inputs = z.shape
        if b == 0:  # z is one-hot, so the sum over edges can come first, and holds no weight
            places = graph.centres * inputs + self._inputs.index_select(0, graph.neighbour_species)
            moments = z.new_zeros(atoms * inputs, radial.shape[1], 16)
            moments = moments.index_add(0, places, radial @ angular)
            return (moments.permute(2, 0, 1).reshape(-1, len(v)) @ v).view(16, -1)
        # A row's centre makes the messages to its neighbours, which the reverse edges receive.
        features = v.shape[1]
        offered = (z @ v.view(inputs, -1)).view(atoms, -1, features).index_select(0, graph.centres)
        sent = radial.mT @ offered
        received = sent.flatten(0, 1).index_select(0, graph.reverse.flatten()).view_as(sent)
        sums = z.new_zeros(atoms, features, 16).index_add(0, graph.centres, received.mT @ angular)
        return sums.view(-1, 16).T

    def _reduced(self, b: int, w: Weights, sums: Tensor) -> Tensor:
        """[atoms, features]"""
        block, features = self._blocks[b], len(w["interaction.self.bias"])
        invariants = self._invariants[b](sums)
        count = invariants.shape[1]
        invariants = invariants.view(-1, features, count)
        if block["reduction"] == "norms":
            scalars, squares = invariants.split([1, count - 1], 2)
            if count == 1:
                return scalars.squeeze(2)
            scales = [w[f"interaction.{n}scales"] for n in ("vec", "quad")[: count - 1]]
            norms = (squares + max(block["cusp_reg"], 1e-12)).sqrt()
            return scalars.squeeze(2) + (norms * torch.stack(scales, 1)).sum(2)
        if (eps := block["group_norm_eps"]) is not None:
            variance, mean = torch.var_mean(invariants, 1, correction=0, keepdim=True)
            g, h = (w[f"interaction.group_norm.{n}"].view(count, -1).T for n in ("weight", "bias"))
            invariants = torch.addcmul(h, (invariants - mean) * (variance + eps).rsqrt(), g)
        return invariants.flatten(1) @ w["interaction.mixing"]

    def _features(
        self,
        weights: Weights,
        graph: Graph,
        radial: dict[str, Tensor],
        angular: Tensor,
        adapt: Callable[[int, Weights, Tensor], None] | None = None,
    ) -> list[Tensor]:
        """The output of each block. `adapt` may change a block's weights, given its sums."""
        z = self._one_hot.index_select(0, self._inputs.index_select(0, graph.species))
        outputs = []
        for b, block in enumerate(self._blocks):
            prefix = f"blocks.{b}."
            w = {n.removeprefix(prefix): v for n, v in weights.items() if n.startswith(prefix)}

            def layer(name: str, x: Tensor, w: Weights = w) -> Tensor:
                return linear(x, w[f"{name}.weight"], w.get(f"{name}.bias"))

            values = radial[self._basis_of[b]]
            sums = self._sums(b, w["interaction.weights"], z, graph, values, angular)
            if adapt:
                adapt(b, w, sums)
            y = layer("interaction.self", z) + self._reduced(b, w, sums)
            if "interaction.adjust.weight" in w:
                z = layer("interaction.adjust", z)
            for name in ("interaction", *(f"atom_layers.{k}" for k in range(block["atom_layers"]))):
                y = self._phi(y if name == "interaction" else layer(f"{name}.base", z))
                z = z + layer(f"{name}.res", y) if block["resnet"] else y
            outputs.append(z)
        return outputs

    @torch.no_grad()
    def fit_scales(self, graph: Graph, is_new: bool) -> None:
        """From a sample, once. New weights are also centred; trained ones keep their energy."""
        own = self._unscaled()

        def adapt(b: int, w: Weights, sums: Tensor) -> None:
            block, bias = self._blocks[b], w["interaction.self.bias"]
            if block["reduction"] == "invariants" and block["group_norm_eps"] is None:
                name = f"blocks.{b}.interaction.mixing"
                scales = self._invariants[b].scales(sums, len(bias)).repeat(len(bias))[:, None]
                self._scales[name] = scales
                if not is_new:
                    own[name] /= scales
                w["interaction.mixing"] = own[name] * scales
            if is_new:
                bias -= self._reduced(b, w, sums).mean(0)

        edges = Edges.of(graph.vectors)
        radial = {k: s.at(edges.distances)[0].transpose(0, 1) for k, s in self._bases.items()}
        self._features(self._weights(), graph, radial, edges.monomials.permute(1, 2, 0), adapt)

    @staticmethod
    def _head(name: str, w: Weights, features: Sequence[Tensor]) -> Tensor:
        terms = (
            linear(z, w[f"{name}.blocks.{b}.weight"][None], w[f"{name}.blocks.{b}.bias"])
            for b, z in enumerate(features)
        )
        return sum(terms, start=next(terms)).squeeze(1)

    def __call__(self, graph: Graph, sites: Sequence[Sites], cutoff: float) -> Prediction:
        """`cutoff` is the graph's. Unless gradients are off, the result has them, by `stacks`."""
        edges, is_training = Edges.of(graph.vectors), torch.is_grad_enabled()
        radial, slopes = {}, []
        for key, basis in self._bases.items():
            values, slope = basis.at(edges.distances)
            radial[key] = values.transpose(0, 1).detach().requires_grad_()
            slopes.append(slope.transpose(0, 1))
        angular = edges.monomials.permute(1, 2, 0).detach().requires_grad_()
        zeros, constant = angular.new_zeros(len(graph.sizes)), self.member.coulomb_constant
        with torch.enable_grad():
            weights = self._weights()
            features = self._features(weights, graph, radial, angular)
            atom_energies = self._head("energy", weights, features) * graph.present
            energies, net_charges = zeros.index_add(0, graph.owners, atom_energies), zeros
            if constant is not None:
                inputs = self._inputs.index_select(0, graph.species)
                charges = weights["charge.offset"].index_select(0, inputs)
                charges = (charges + self._head("charge", weights, features)) * graph.present
                coulomb = coulomb_of(charges, graph, edges.distances, sites, cutoff)
                energies = energies.add(coulomb.energies, alpha=constant)
                net_charges = zeros.index_add(0, graph.owners, charges)
            by_angular, *by_radial = torch.autograd.grad(
                energies.sum(), [angular, *radial.values()], create_graph=is_training
            )
        terms = ((by * slope).sum(1) for by, slope in zip(by_radial, slopes, strict=True))
        by_distances = sum(terms, start=next(terms))
        forces, strain = zeros.new_zeros(3, len(graph.species)), zeros.new_zeros(9, len(zeros))
        if constant is not None:
            by_distances = by_distances.add(coulomb.by_distances, alpha=constant)
            forces, strain = constant * coulomb.forces.T, constant * coulomb.strain_slopes.T
        gradients = edges.gradients(by_distances, by_angular, self._derivatives)
        forces = forces.index_add(1, graph.centres, gradients.sum(2))
        forces = forces.index_add(1, graph.neighbours.flatten(), gradients.flatten(1), alpha=-1)
        outer = (gradients[:, None] * graph.vectors).sum(3).flatten(0, 1)
        strain = strain.index_add(1, graph.owners.index_select(0, graph.centres), outer)
        return Prediction(energies, forces.T, strain.index_select(0, self._voigt).T, net_charges)
