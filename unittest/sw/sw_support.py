"""What the Stillinger-Weber tests share."""

import os
from pathlib import Path

import numpy as np

POTENTIALS = Path(__file__).resolve().parents[2] / "potentials"
QUANTITIES = ("energy", "forces", "virial", "atom_energies", "atom_virials")


def lammps_files(pattern):
    """Files of LAMMPS's source tree; none if it is not at hand."""
    if not os.environ.get("LAMMPS_SOURCE_DIR"):
        return []
    tree = Path(os.environ["LAMMPS_SOURCE_DIR"])
    return sorted((tree.parent if tree.name == "src" else tree).glob(pattern))


def assert_relative(state, expected, tolerance):
    """Each quantity must match to `tolerance` times its largest expected component."""
    for name in QUANTITIES:
        values = np.array(getattr(expected, name))
        largest = np.abs(values).max()
        assert largest > 0, name
        np.testing.assert_allclose(
            getattr(state, name), values, rtol=0, atol=tolerance * largest, err_msg=name
        )
