"""Runs the exported Warp model in LAMMPS, and the same trajectory with the eager module."""

import argparse
from pathlib import Path

import numpy as np
from gaussian_warp import CUTOFF, Gaussian  # before pair_coeff, which needs the operators
from lammps import lammps

import pair_halo.torch as halo

SCRIPT = Path(__file__).resolve().parents[1] / "gaussian/in.gaussian"


def gather(lmp: lammps, name: str) -> np.ndarray:
    return np.array(lmp.gather_atoms(name, 1, 3)).reshape(-1, 3)


def eager_run(
    x: np.ndarray, v: np.ndarray, cell: np.ndarray, dt: float, kick: float, steps: int
) -> tuple[np.ndarray, float]:
    """Velocity Verlet. Returns the last velocities and potential energy."""

    def predict(x: np.ndarray) -> halo.Prediction:
        return halo.predict(Gaussian(), halo.build_graph([0] * len(x), x, CUTOFF, cell))

    now = predict(x)
    for _ in range(steps):
        v = v + kick * now.forces.numpy()
        x = x + dt * v
        now = predict(x)
        v = v + kick * now.forces.numpy()
    return v, float(now.energy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--cells", default="5")
    parser.add_argument("--steps", type=int, default=500)
    arguments, flags = parser.parse_known_args()
    for name, value in {"model": arguments.model, "cells": arguments.cells, "steps": "0"}.items():
        flags += ["-var", name, value]

    lmp = lammps(cmdargs=["-log", "none", "-screen", "none", *flags])
    lmp.file(str(SCRIPT))
    x, v = gather(lmp, "x"), gather(lmp, "v")
    lmp.command(f"run {arguments.steps}")
    last_v, last_energy = gather(lmp, "v"), lmp.get_thermo("pe")

    if lmp.extract_setting("world_rank") == 0:
        low, high = lmp.extract_box()[:2]
        dt = lmp.extract_global("dt")
        kick = dt / 2 * lmp.extract_global("ftm2v") / lmp.extract_atom("mass")[1]
        v, energy = eager_run(x, v, np.diag(np.subtract(high, low)), dt, kick, arguments.steps)
        print(f"LAMMPS: potential energy {last_energy:.12f} eV")
        print(f"eager:  potential energy {energy:.12f} eV")
        print(f"the velocities differ by {np.abs(v - last_v).max():.1e} A/ps")
    lmp.close()
    lmp.finalize()


if __name__ == "__main__":
    main()
