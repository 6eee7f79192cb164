"""The trained models in potentials/, and the systems and dynamics that they are timed on."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workloads import SILICON, System

ROOT = Path(__file__).resolve().parents[2]


def liquid_water(atoms: int) -> System:
    text = (ROOT / "examples/water/water.data").read_text()
    length = float(re.findall(r"(\S+) xlo xhi", text)[0])
    table = np.loadtxt(text.split("Atoms # atomic")[1].splitlines())
    cube = System(("O", "H"), table[:, 1].astype(int) - 1, table[:, 2:5] % length, length)
    copies = max(1, round((atoms / cube.atoms) ** (1 / 3)))
    return cube.repeated(copies, copies, copies)


@dataclass(frozen=True)
class Shipped:
    name: str
    build: Callable[[int], System]
    kelvin: float  # of the first velocities
    picoseconds: float  # a step

    @property
    def path(self) -> Path:
        return ROOT / "potentials" / self.name

    @property
    def motion(self) -> str:
        return f"""
            neigh_modify every 1 delay 0 check yes
            velocity all create {self.kelvin} 2025 mom yes loop geom
            timestep {self.picoseconds}
            fix motion all nve
        """


SHIPPED = {
    model.name: model
    for model in [
        Shipped("Si.hipnn", SILICON.build, 1000, 0.001),
        Shipped("water.hipnn", liquid_water, 300, 0.0005),
    ]
}
