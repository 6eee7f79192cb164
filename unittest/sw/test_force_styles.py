"""The cases of LAMMPS's unittest/force-styles for `sw` and `sw/mod`, with `halo` in their place.

The steps and the tolerances are those of LAMMPS's own tester: every number is compared on its own,
relative to the smaller of the two.
"""

import re

import numpy as np
import pytest
import yaml
from sw_support import lammps_files

from support.lammps import measure

CASES = lammps_files("unittest/force-styles/tests/manybody-pair-sw*.yaml")


def with_halo(style, backend):
    style = "sw/mod maxdelcs 0.25 0.35" if style == "sw/mod" else style
    return re.sub(r"\bsw(/mod)?\b", backend.style(), style)


def assert_each_close(found, expected, epsilon):
    difference = np.abs(found - expected)
    smaller = np.minimum(np.abs(found), np.abs(expected))
    assert np.max(difference / np.where(smaller == 0, 1, smaller)) <= epsilon


@pytest.mark.parametrize("ranks", [1, 4])
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem.removeprefix("manybody-pair-"))
def test_case(lmp, backend, path, ranks):
    case = yaml.load(path.read_text(), yaml.BaseLoader)
    # LAMMPS's own files, which ours of the same name must not stand in for.
    coefficients = re.sub(r"\S+\.sw", rf'"{path.parents[3]}/potentials/\g<0>"', case["pair_coeff"])
    coefficients = re.sub(r" sw (?=\d)", " halo ", coefficients)
    newton = "off" if backend.kokkos else "on"  # Kokkos on a GPU refuses on by default
    script = [
        f'variable input_dir index "{path.parent}"',
        *(f"variable {name} index {newton}" for name in ("newton_pair", "newton_bond")),
        f'include "{path.parent / case["input_file"]}"',
        f"pair_style {with_halo(case['pair_style'], backend)}",
        *(f"pair_coeff {line}" for line in coefficients.splitlines()),
        measure("init"),
        "fix 1 all nve\nthermo 2\nrun 4 post no",
        measure("run"),
    ]
    run = lmp.run("\n".join(script), backend, ranks)

    epsilon = float(case["epsilon"])
    for stage, force_factor in (("init", 1), ("run", 5)):
        state = run.state(stage)
        forces = np.array(case[f"{stage}_forces"].split(), float).reshape(-1, 4)[:, 1:]
        virial = np.array(case[f"{stage}_stress"].split(), float)
        assert_each_close(state.forces, forces, force_factor * epsilon)
        assert_each_close(state.virial[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]], virial, epsilon)
        assert_each_close(state.energy, float(case[f"{stage}_vdwl"]), epsilon)
        assert_each_close(state.atom_energies.sum(), state.energy, epsilon)
