"""Exports a HIP-NN written with envsum, with the weights of a .hipnn file: a start for variants."""

import argparse
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import pair_halo.torch as halo
from pair_halo import model_file

Weights = dict[str, Tensor]


def below(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): x for name, x in weights.items() if name.startswith(prefix)}


def linear(weights: Weights, name: str) -> nn.Linear:
    matrix = torch.atleast_2d(weights[f"{name}.weight"])
    layer = nn.Linear(*reversed(matrix.shape), bias=f"{name}.bias" in weights, dtype=matrix.dtype)
    layer.load_state_dict(below(weights, f"{name}.") | {"weight": matrix})
    return layer


class AtomLayer(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.base, self.res = linear(weights, "base"), linear(weights, "res")

    def forward(self, z: Tensor) -> Tensor:
        return z + self.res(nn.functional.softplus(self.base(z)))


class Interaction(nn.Module):
    def __init__(self, weights: Weights, block: dict[str, Any]) -> None:
        super().__init__()
        self.cutoff, self.cusp_reg, self.l_max = block["cutoff"], block["cusp_reg"], block["l_max"]
        self.mu, self.sigma = nn.Parameter(weights["mu"]), nn.Parameter(weights["sigma"])
        self.mix = nn.Parameter(weights["weights"].transpose(1, 2).flatten(0, 1))
        unused = torch.zeros_like(weights["self.bias"])
        self.vecscales = nn.Parameter(weights.get("vecscales", unused))
        self.quadscales = nn.Parameter(weights.get("quadscales", unused))
        self.own, self.res = linear(weights, "self"), linear(weights, "res")
        self.adjust = linear(weights, "adjust") if "adjust.weight" in weights else nn.Identity()

    def forward(self, z: Tensor, edges: Tensor, r: Tensor, angular: Tensor) -> Tensor:
        envelope = torch.cos(math.pi / 2 * r / self.cutoff) ** 2
        radial = envelope * torch.exp(-0.5 * (self.sigma * (1 / r - 1 / self.mu)) ** 2)
        components = (self.l_max + 1) * (self.l_max + 1)
        sense = (angular[:, :components, None] * radial[:, None, :]).flatten(1)
        env = halo.envsum(sense, z, edges[0], edges[1])
        moments = env.reshape(-1, components, self.mix.shape[0]) @ self.mix
        y = self.own(z) + moments[:, 0]
        if self.l_max >= 1:
            y = y + self.vecscales * torch.sqrt(moments[:, 1:4].square().sum(1) + self.cusp_reg)
        if self.l_max >= 2:
            y = y + self.quadscales * torch.sqrt(moments[:, 4:].square().sum(1) + self.cusp_reg)
        return self.adjust(z) + self.res(nn.functional.softplus(y))


class Block(nn.Module):
    def __init__(self, weights: Weights, block: dict[str, Any], head: nn.Linear) -> None:
        super().__init__()
        self.interaction = Interaction(below(weights, "interaction."), block)
        layers = (below(weights, f"atom_layers.{m}.") for m in range(block["atom_layers"]))
        self.atom_layers = nn.Sequential(*map(AtomLayer, layers))
        self.head = head


class Hipnn(nn.Module):
    """Hipnn, HipnnVec or HipnnQuad, with resnet, softplus and inverse sensitivities."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        file = model_file.read(path)
        network, *others = file.model["networks"]
        kinds = {(b["radial"], b["reduction"], b["resnet"]) for b in network["blocks"]}
        activation = network["activation"]["kind"], network["activation"]["parameter"]
        extras = others or file.model["coulombs"] or file.model["repulsions"]
        extras = extras or file.model["energy_heads"][1:] or any("match" in n for n in file.tensors)
        if extras or kinds != {("inverse", "norms", True)} or activation != ("softplus", 1):
            raise SystemExit(f"{path}: this example takes one network with hippynn's defaults")
        self.cutoff = file.model["cutoff"]
        self.elements = [element["name"] for element in file.model["elements"]]
        self.energy_unit = file.model["units"]["energy"]["label"]
        self.distance_unit = file.model["units"]["distance"]["label"]

        weights = {name: torch.tensor(x) for name, x in file.tensors.items()}
        head = below(weights, "energy_heads.0.")
        self.blocks = nn.ModuleList(
            Block(below(weights, f"networks.0.blocks.{b}."), block, linear(head, f"blocks.{b}"))
            for b, block in enumerate(network["blocks"])
        )
        one_hot = torch.eye(len(head["offset"]), dtype=self.blocks[0].head.weight.dtype)
        self.register_buffer("one_hot", one_hot[network["element_inputs"]])
        self.register_buffer("offset", head["offset"].double()[network["element_inputs"]])

    def forward(self, species: Tensor, edges: Tensor, vectors: Tensor, owned: Tensor) -> Tensor:
        r = torch.linalg.vector_norm(vectors, dim=1, keepdim=True)
        x, y, z = (vectors / r).unbind(1)
        # An orthonormal basis of the traceless tensors: squares add up to the Cartesian norm.
        s = math.sqrt(2)
        quadrupole = [s * x * y, s * x * z, s * y * z, (x * x - y * y) / s]
        quadrupole.append((3 * z * z - 1) / math.sqrt(6))
        angular = torch.stack([torch.ones_like(x), x, y, z] + quadrupole, dim=1)  # noqa: RUF005
        features, energy = self.one_hot[species], self.offset[species]
        for depth, block in enumerate(self.blocks):
            if depth > 0:
                features = halo.gather(features)
            features = block.atom_layers(block.interaction(features, edges, r, angular))
            energy = energy + block.head(features)[:, 0]
        return energy


def export(model: Hipnn, output: Path, **options: Any) -> halo.Report | None:
    units = {"energy_unit": model.energy_unit, "distance_unit": model.distance_unit}
    return halo.export(
        model, output, cutoff=model.cutoff, elements=model.elements, **units, **options
    )


if __name__ == "__main__":
    silicon = Path(__file__).resolve().parents[2] / "potentials" / "Si.hipnn"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="OUT.pt2 to compile, OUT.pt for TorchScript")
    parser.add_argument("--weights", type=Path, default=silicon, metavar="FILE.hipnn")
    arguments = parser.parse_args()
    print(export(Hipnn(arguments.weights), arguments.output))
