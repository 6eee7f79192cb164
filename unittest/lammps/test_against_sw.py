"""The whole path from script to forces, against LAMMPS's own pair_style sw."""

import pytest

from support.lammps import assert_same, measure
from support.systems import diamond


@pytest.mark.parametrize("ranks", [1, 2])
def test_silicon_equals_pair_style_sw(lmp, backend, ranks):
    system = diamond().repeated(2, 1, 1).rattled()
    state = lmp.evaluate(system, "Si.sw", backend, ranks)
    script = system.read_commands(lmp.folder) + "pair_style sw\npair_coeff * * Si.sw Si" + measure()
    assert_same(state, lmp.run(script).state())
