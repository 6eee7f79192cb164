"""Scripts after which LAMMPS's neighbour list is not the one that the model needs."""

import numpy as np
import pytest
from suite import HIPNN, NVE, SW, fast_backends, on_models

from support.backends import CPU, on_backends
from support.lammps import measure
from support.systems import System

MOLECULE = System(
    ("O", "H", "H"), np.array([[4.4, 4, 4], [5.2, 4.6, 4], [3.7, 4.6, 4.1]]), np.eye(3) * 14
)
TEMPLATE = """water

3 atoms
2 bonds

Coords

1 4.4 4 4
2 5.2 4.6 4
3 3.7 4.6 4.1

Types

1 1
2 2
3 2

Bonds

1 1 1 2
2 1 1 3

Special Bond Counts

1 2 0 0
2 1 1 0
3 1 1 0

Special Bonds

1 2 3
2 1 3
3 1 2
"""


def bonded_molecule(lmp, backend, atom_style, special_bonds="lj/coul 0 0 0"):
    (lmp.folder / "water.mol").write_text(TEMPLATE)
    argument = "water" if atom_style == "template" else ""
    return f"""
        units metal
        molecule water water.mol
        atom_style {atom_style} {argument}
        special_bonds {special_bonds}
        region box block 0 14 0 14 0 14
        create_box 2 box bond/types 1 extra/bond/per/atom 2 extra/special/per/atom 4
        mass * 10
        create_atoms 0 single 7 7 7 mol water 1 rotate 0 0 0 1
        bond_style zero
        bond_coeff 1
        {HIPNN.commands(backend)}
        """


def assert_whole_molecule(lmp, state):
    expected = HIPNN.expected(lmp, MOLECULE)
    assert state.energy == pytest.approx(expected.energy, abs=1e-9)
    np.testing.assert_allclose(state.forces, expected.forces, atol=1e-9)


@pytest.mark.parametrize("ranks", [1, 2])
@fast_backends
def test_pairs_of_deleted_bonds_are_still_missed(lmp, backend, ranks):
    script = bonded_molecule(lmp, backend, "bond") + "delete_bonds all multi remove"
    message = lmp.error(script + "\nrun 0", backend, ranks)
    assert "special_bonds keeps the 1-2 pair" in message
    assert "add its keyword special" in message


def test_deleting_bonds_with_the_keyword_special_brings_the_pairs_back(lmp):
    script = bonded_molecule(lmp, CPU, "bond") + "delete_bonds all multi remove special"
    assert_whole_molecule(lmp, lmp.run(script + measure()).state())


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("special_bonds", ["lj/coul 0 0 0", "lj/coul 1 0 1"])
@on_backends("cpu", "cuda")  # Kokkos has no atom_style template
def test_omitted_pairs_of_a_template_are_an_error(lmp, backend, special_bonds, ranks):
    script = bonded_molecule(lmp, backend, "template", special_bonds)
    assert "special_bonds keeps the pair of atoms" in lmp.error(script + "run 0", backend, ranks)


@pytest.mark.parametrize("ranks", [1, 2])
def test_template_that_omits_nothing_runs(lmp, ranks):
    script = bonded_molecule(lmp, CPU, "template", "lj/coul 1 1 0")  # water has no 1-4 pair
    assert_whole_molecule(lmp, lmp.run(script + measure(), ranks=ranks).state())


@pytest.mark.parametrize("rule", ["type 2 2", "molecule/intra all", "group all all"])
@pytest.mark.parametrize("atom_style", ["template", "bond"])
def test_special_bonds_may_omit_the_pairs_that_the_user_excludes(lmp, atom_style, rule):
    def energy(atom_style, special_bonds):
        script = bonded_molecule(lmp, CPU, atom_style, special_bonds)
        return lmp.run(f"{script}neigh_modify exclude {rule}{measure()}", ranks=2).state().energy

    assert energy(atom_style, "lj/coul 1 0 0") == pytest.approx(energy("bond", "lj/coul 1 1 1"))


@pytest.mark.parametrize("atom_style", ["template", "bond"])
def test_excluding_other_pairs_excuses_nothing(lmp, atom_style):
    script = bonded_molecule(lmp, CPU, atom_style) + "neigh_modify exclude type 2 2\nrun 0"
    assert "special_bonds keeps the" in lmp.error(script)


@pytest.mark.parametrize("ranks", [1, 2])
@on_models()
@fast_backends
def test_pair_coeff_none_parts_two_types(lmp, backend, model, ranks):
    def state(parting):
        script = f"""{model.system.read_commands(lmp.folder)}
            pair_style hybrid {model.style(backend)}
            {model.coeff(substyle="halo")}
            {parting}
            {NVE}
            neigh_modify every 2 delay 0 check no"""
        return lmp.run(script + measure(steps=5), backend, ranks).state()

    model.assert_same(state("pair_coeff 1 2 none"), state("neigh_modify exclude type 1 2"))


@fast_backends
def test_swapping_a_type_into_the_model_needs_a_new_list(lmp, backend):
    script = f"""{SW.system.repeated(3, 5, 5).read_commands(lmp.folder)}
        pair_style hybrid/overlay {SW.style(backend)} zbl 1 2
        {SW.coeff("Cd", "NULL", substyle="halo")}
        pair_coeff * * zbl 1 1
        fix mc all sgcmc 1 0.05 300 0 randseed 7
        run 1"""
    assert "changed atom types without a new neighbor list" in lmp.error(script, backend)


@fast_backends
def test_types_that_a_fix_settles_after_its_last_trial_are_parted(lmp, backend):
    script = f"""units metal
        lattice diamond 5.431
        region box block 0 4 0 4 0 4
        create_box 2 box
        create_atoms 1 box
        mass * 28
        set group all type/fraction 2 0.5 11
        pair_style hybrid {backend.style()}
        pair_coeff * * halo Si.sw Si Si
        pair_coeff 1 2 none
        fix mc all sgcmc 10 0.05 1e7 0.0 randseed 3
        run 12 post no
        print "energy $(pe:%.17g)"
        unfix mc
        run 0 post no
        print "energy $(pe:%.17g)"
        """
    kept_list, new_list = lmp.run(script, backend).values("energy")[:, 0]
    assert kept_list == pytest.approx(new_list, abs=1e-8)


@on_models(SW, HIPNN)
@fast_backends
def test_atoms_outside_the_included_group_are_no_neighbours(lmp, backend, model):
    def forces(backend, rule):
        script = f"""{model.script(lmp, backend)}
            group inside id 1:9
            group outside subtract all inside
            atom_modify first inside
            neigh_modify {rule}"""
        # LAMMPS never clears the forces of the other atoms.
        return lmp.run(script + measure(), backend).state().forces[:9]

    expected = forces(CPU, "exclude group outside all")
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(forces(backend, "include inside"), expected, rtol=0, atol=1e-8)
