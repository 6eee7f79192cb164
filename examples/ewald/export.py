"""Exports NaCl as point charges, by Ewald's sum, with a Born-Mayer repulsion."""

import argparse
import math
from pathlib import Path

import torch
from torch import Tensor

import pair_halo.torch as halo

ELEMENTS = ["Na", "Cl"]
CUTOFF = 8.0
SPLITTING = 0.45  # 1/Å; erfc(SPLITTING * CUTOFF) is 4e-7
COULOMB = 14.399645  # eV Å

# The operator knows nothing of ranks, so it gets all atoms, and each rank keeps its own results.
DECLARATIONS = [
    halo.Declaration(
        "ewald::potential", gather_all_inputs=["positions", "charges"], owned_outputs=[0]
    )
]

torch.library.define(
    "ewald::potential", "(Tensor positions, Tensor charges, Tensor cell, Tensor waves) -> Tensor"
)


# Torch differentiates and compiles the body of a composite operator, so LAMMPS needs no Python.
@torch.library.impl("ewald::potential", "CompositeImplicitAutograd")
def potential(positions: Tensor, charges: Tensor, cell: Tensor, waves: Tensor) -> Tensor:
    """At each atom, from Gaussian clouds around all others and a neutralising background."""
    normals = torch.linalg.cross(cell.roll(-1, 0), cell.roll(-2, 0))
    volume = (cell[0] * normals[0]).sum()
    k = waves @ normals * (2 * math.pi / volume)
    k_squared = k.square().sum(1)
    weights = 8 * math.pi * torch.exp(-k_squared / (4 * SPLITTING**2)) / k_squared
    phases = positions @ k.T
    parts = torch.cat([phases.cos(), phases.sin()], dim=1)
    structure_factor = (charges[:, None] * parts).sum(0)
    of_waves = (parts * (weights.repeat(2) * structure_factor)).sum(1)
    of_background = -math.pi / SPLITTING**2 * charges.sum()
    of_own_cloud = 2 * SPLITTING / math.sqrt(math.pi) * charges
    return (of_waves + of_background) / volume.abs() - of_own_cloud


def half_sphere(radius: int) -> Tensor:
    """One of each pair of opposite integer vectors."""
    steps = torch.arange(-radius, radius + 1, dtype=torch.float64)
    grid = torch.cartesian_prod(steps, steps, steps)
    half = grid[len(grid) // 2 + 1 :]
    return half[half.norm(dim=1) <= radius]


class Salt(torch.nn.Module):
    charges: Tensor
    waves: Tensor

    def __init__(self, longest_cell: float = 18.0, repulsion: float = 1200.0) -> None:
        super().__init__()
        self.repulsion, self.softness = repulsion, 0.32
        self.register_buffer("charges", torch.tensor([1.0, -1.0], dtype=torch.float64))
        # The waves left out are then as weak as the pairs beyond the cutoff.
        radius = math.ceil(SPLITTING**2 * CUTOFF * longest_cell / math.pi)
        self.register_buffer("waves", half_sphere(radius))

    def forward(
        self,
        species: Tensor,
        edges: Tensor,
        vectors: Tensor,
        owned: Tensor,
        positions: Tensor,
        cell: Tensor,
    ) -> Tensor:
        q, r = self.charges[species], vectors.norm(dim=1)
        screened = COULOMB * q[edges[0]] * q[edges[1]] * torch.erfc(SPLITTING * r) / r
        pairs = screened + self.repulsion * torch.exp(-r / self.softness)
        far = COULOMB * q * torch.ops.ewald.potential(positions, q, cell, self.waves)
        return far.index_add(0, edges[0], pairs) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, metavar="OUT.pt2")
    parser.add_argument("--longest-cell", type=float, default=18.0, metavar="ANGSTROM")
    parser.add_argument("--undeclared", action="store_true", help="see validation fail")
    arguments = parser.parse_args()
    try:
        report = halo.export(
            Salt(arguments.longest_cell),
            arguments.output,
            cutoff=CUTOFF,
            elements=ELEMENTS,
            declarations=[] if arguments.undeclared else DECLARATIONS,
        )
    except halo.ValidationError as error:
        raise SystemExit(error) from None
    print(report)


if __name__ == "__main__":
    main()
