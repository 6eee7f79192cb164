"""Exports Stillinger-Weber as a trainable PyTorch module, from a LAMMPS .sw file."""

import argparse
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

import pair_halo.torch as halo


class StillingerWeber(nn.Module):
    """It lists no triplets. With w = (u, 1) and a = (u, -cos0) for the unit vector u of an edge,

        sum over k of h_k (cos(j, k) - cos0)^2  =  a_j . M a_j,   M = sum over k of h_k w_k w_k^T

    so each centre needs one 4 x 4 matrix for each element of its neighbours.
    """

    def __init__(self, entries: Tensor) -> None:
        """`entries` is [centre, second, third, 10]: a .sw file's numbers from epsilon to q."""
        super().__init__()
        epsilon, sigma, a, _, gamma, _, big_a, big_b, p, q = entries.diagonal(0, 1, 2).unbind(1)
        self.pair_strength = nn.Parameter(big_a * epsilon)
        self.repulsion = nn.Parameter(big_b.clone())
        self.sigma = nn.Parameter(sigma.clone())
        self.decay = nn.Parameter(gamma * sigma)
        self.angle_strength = nn.Parameter(entries[..., 0] * entries[..., 3])
        self.cos0 = nn.Parameter(entries[..., 5].clone())
        self.register_buffer("reach", a * sigma)
        self.register_buffer("p", p.clone())
        self.register_buffer("q", q.clone())
        self.cutoff = float(self.reach.max())

    def forward(self, species: Tensor, edges: Tensor, vectors: Tensor, owned: Tensor) -> Tensor:
        centre, neighbour = edges[0], edges[1]
        i, j = species[centre], species[neighbour]
        r = torch.linalg.vector_norm(vectors, dim=1)
        inside = r < self.reach[i, j]
        gap = torch.where(inside, r - self.reach[i, j], -1.0)  # keeps the pole out of the gradient
        x = self.sigma[i, j] / r
        pair = self.repulsion[i, j] * x ** self.p[i, j] - x ** self.q[i, j]
        pair = inside * self.pair_strength[i, j] * pair * torch.exp(self.sigma[i, j] / gap)
        h = inside * torch.exp(self.decay[i, j] / gap)

        kinds = self.reach.shape[0]
        u = vectors / r[:, None]
        w = torch.cat([u, torch.ones_like(u[:, :1])], dim=1)
        terms = h[:, None, None] * w[:, :, None] * w[:, None, :]
        moments = terms.new_zeros(species.shape[0], kinds, 4, 4).index_put((centre, j), terms, True)
        a = torch.cat([u[:, None, :].expand(-1, kinds, -1), -self.cos0[i, j][:, :, None]], dim=2)
        squares = (a[..., :, None] * moments[centre] * a[..., None, :]).sum((2, 3))
        with_itself = self.angle_strength[i, j, j] * h * (1 - self.cos0[i, j, j]) ** 2
        angles = h * ((self.angle_strength[i, j] * squares).sum(1) - with_itself)

        # LAMMPS's shares: half of a pair to each end, and a third of a triplet to each atom. Each
        # pair and each triplet is met on two edges.
        energy = r.new_zeros(species.shape[0]).index_add(0, centre, pair / 2 + angles / 6)
        return halo.scatter(energy.index_add(0, neighbour, angles / 3))


def read_model(path: Path, elements: Sequence[str]) -> StillingerWeber:
    words = re.sub("#.*", "", path.read_text(encoding="utf-8-sig")).split()
    table = {tuple(words[k : k + 3]): words[k + 3 : k + 14] for k in range(0, len(words), 14)}
    rows = []
    for names in itertools.product(elements, repeat=3):
        if len(table.get(names, ())) != 11 or float(table[names][10]) != 0:
            raise SystemExit(f"{path} needs an entry {' '.join(names)} with tol = 0")
        rows.append([float(word) for word in table[names][:10]])
    entries = torch.tensor(rows, dtype=torch.float64)
    return StillingerWeber(entries.reshape(*[len(elements)] * 3, 10))


if __name__ == "__main__":
    silicon = Path(__file__).resolve().parents[2] / "potentials" / "Si.sw"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="OUT.pt2 to compile, OUT.pt for TorchScript")
    parser.add_argument("--parameters", type=Path, default=silicon, help="in eV and angstrom")
    parser.add_argument("--elements", nargs="+", default=["Si"])
    arguments = parser.parse_args()
    model = read_model(arguments.parameters, arguments.elements)
    print(halo.export(model, arguments.output, cutoff=model.cutoff, elements=arguments.elements))
