"""Exports a three-layer message-passing network with seeded, untrained weights."""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn

import pair_halo.torch as halo

ELEMENTS = ["Si", "C"]
CUTOFF = 5.0


class Layer(nn.Module):
    def __init__(self, width: int, basis: int) -> None:
        super().__init__()
        self.send = nn.Linear(width, width)
        self.filter = nn.Linear(basis, width, bias=False)
        self.update = nn.Sequential(nn.Linear(width, width), nn.SiLU())

    def forward(self, features: Tensor, edges: Tensor, radial: Tensor) -> Tensor:
        messages = self.send(features).index_select(0, edges[1]) * self.filter(radial)
        return features + self.update(torch.zeros_like(features).index_add(0, edges[0], messages))


class MessagePassing(nn.Module):
    def __init__(self, width: int = 32, basis: int = 8) -> None:
        super().__init__()
        self.cutoff = CUTOFF
        self.register_buffer("peaks", torch.linspace(1, CUTOFF, basis))
        self.embedding = nn.Embedding(len(ELEMENTS), width)
        self.layers = nn.ModuleList(Layer(width, basis) for _ in range(3))
        self.head = nn.Linear(width, 2)

    def forward(
        self, species: Tensor, edges: Tensor, vectors: Tensor, owned: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        r = torch.linalg.vector_norm(vectors, dim=1, keepdim=True)
        radial = torch.exp(-((r - self.peaks) ** 2)) * (1 - (r / self.cutoff) ** 2) ** 2
        features = self.embedding(species)
        for depth, layer in enumerate(self.layers):
            if depth > 0:  # A halo row has no edges here, so only its owner knows its features.
                features = halo.gather(features)
            features = layer(features, edges, radial)
        energy, charge = self.head(features).unbind(1)
        # A sum over all atoms, on whatever rank, makes the system neutral.
        total = halo.sum_owned(torch.stack([charge, torch.ones_like(charge)], dim=1))
        charge = charge - total[0] / total[1].clamp(min=1)
        return energy + charge**2, {"charge": charge, "features": features}


def make_model(width: int = 32) -> MessagePassing:
    torch.manual_seed(0)
    return MessagePassing(width)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="OUT.pt2 to compile, OUT.pt for TorchScript")
    print(halo.export(make_model(), parser.parse_args().output, cutoff=CUTOFF, elements=ELEMENTS))
