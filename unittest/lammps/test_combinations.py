"""The style beside other styles, with other element mappings, and with bonds."""

from dataclasses import replace

import numpy as np
import pytest
from suite import CHARGES, HIPNN, SW, fast_backends, on_models

from support.backends import CPU, REFERENCE
from support.lammps import measure
from support.systems import System

ADDITIVE = ("energy", "virial", "forces", "atom_energies", "atom_virials")


def weighted_sum(*terms):
    """Of (weight, state) pairs."""
    sums = {name: sum(w * getattr(state, name) for w, state in terms) for name in ADDITIVE}
    return replace(terms[0][1], **sums)


@pytest.mark.parametrize("newton", ["", "newton off"])
@pytest.mark.parametrize("halo_first", [True, False])
@on_models()
@fast_backends
def test_overlay_with_zbl_is_the_sum(lmp, backend, model, halo_first, newton):
    styles = [model.style(backend), "zbl 2.5 3.2"][:: 1 if halo_first else -1]
    read = model.system.read_commands(lmp.folder)
    overlay = f"""{newton}
        {read}
        pair_style hybrid/overlay {" ".join(styles)}
        {model.coeff(substyle="halo")}
        pair_coeff * * zbl 3 3"""
    state = lmp.run(overlay + measure(), backend, ranks=2).state()
    zbl = lmp.run(read + "pair_style zbl 2.5 3.2\npair_coeff * * 3 3" + measure()).state()
    model.assert_same(state, weighted_sum((1, model.expected(lmp)), (1, zbl)))


@pytest.mark.parametrize("ranks", [1, 2])
@on_models()
@fast_backends
def test_null_atoms_are_neither_centres_nor_neighbours(lmp, backend, model, ranks):
    own = model.system
    guests = own.positions[:5] + 0.9
    both = replace(
        own, symbols=(*own.symbols, *"XXXXX"), positions=np.vstack([own.positions, guests])
    )
    script = f"""{both.read_commands(lmp.folder)}
        pair_style hybrid {model.style(backend)} zbl 0.1 0.2
        {model.coeff(*model.elements, "NULL", substyle="halo")}
        pair_coeff * 3 zbl 1 1"""
    state = lmp.run(script + measure(), backend, ranks).state()
    assert not state.forces[-5:].any()
    assert not state.atom_energies[-5:].any()
    per_atom = ("ids", *ADDITIVE[2:])
    without = replace(state, **{name: getattr(state, name)[:-5] for name in per_atom})
    model.assert_same(without, model.expected(lmp))


@pytest.mark.parametrize("newton", ["", "newton off"])
@fast_backends
def test_two_instances_with_different_widths(lmp, backend, newton):
    first, second = HIPNN.style(backend), CHARGES.style(backend)
    # This LAMMPS has no hybrid/scaled under Kokkos.
    weights = (1, 1) if backend.kokkos else (0.25, 0.75)
    styles = f"overlay {first} {second}" if backend.kokkos else f"scaled 0.25 {first} 0.75 {second}"
    script = f"""{newton}
        {HIPNN.system.read_commands(lmp.folder)}
        pair_style hybrid/{styles}
        {HIPNN.coeff(substyle="halo 1")}
        {CHARGES.coeff(substyle="halo 2")}"""
    state = lmp.run(script + measure(), backend, ranks=2).state()
    parts = zip(weights, (HIPNN.expected(lmp), CHARGES.expected(lmp)), strict=True)
    HIPNN.assert_same(state, weighted_sum(*parts))


@on_models()
@fast_backends
def test_element_mappings_give_the_same_result(lmp, backend, model):
    first, second = model.elements

    def state(system, types, names):
        script = system.read_commands(lmp.folder, types) + f"pair_style {model.style(backend)}\n"
        return lmp.run(script + model.coeff(*names) + measure(), backend).state()

    expected = model.expected(lmp)
    model.assert_same(state(model.system, (second, first), (second, first)), expected)
    split = replace(model.system, symbols=("X", *model.system.symbols[1:]))
    model.assert_same(state(split, ("X", second, first), (first, second, first)), expected)
    pure = replace(model.system, symbols=(second,) * len(model.system.symbols))
    model.assert_same(state(pure, (second,), (second,)), model.expected(lmp, pure))


@on_models()
@fast_backends
def test_second_pair_coeff_replaces_the_first(lmp, backend, model):
    other = SW if model is not SW else HIPNN
    script = f"""{model.system.read_commands(lmp.folder)}
        pair_style {model.style(backend)}
        {other.coeff()}
        run 0 post no
        {model.coeff()}"""
    model.assert_same(lmp.run(script + measure(), backend, ranks=2).state(), model.expected(lmp))


@pytest.mark.parametrize("ranks", [1, 2])
@on_models(HIPNN, CHARGES)
@fast_backends
def test_gcmc_counts_the_one_body_energy(lmp, backend, model, ranks):
    gas = System(("O",) * 4, np.array(list(np.ndindex(2, 2, 1))) * 20.0 + 3, np.eye(3) * 40)
    lone = model.expected(lmp, gas).energy / 4
    kelvin = abs(lone) / 300 * 11604.5  # cold enough to decide, and exp() does not overflow

    def survivors(chemical_potential):
        script = f"""{model.script(lmp, backend, gas)}
            group first id 1:4
            fix mc all gcmc 1 40 0 1 3 {kelvin} {chemical_potential} 0 full_energy max 5
            run 1 post no
            print "left $(count(first))" """
        return lmp.run(script, backend, ranks).values("left")

    assert survivors(lone + abs(lone) / 3) == 4
    assert survivors(lone - abs(lone) / 3) == 0


def bonded_water(special_bonds):
    return f"""
        atom_style full
        units metal
        region box block 0 9 0 9 0 9
        create_box 3 box bond/types 1 extra/bond/per/atom 2 extra/special/per/atom 4
        mass * 10
        create_atoms 1 single 4.4 4 4
        create_atoms 2 single 5.2 4.6 4
        create_atoms 2 single 3.7 4.6 4.1
        create_atoms 3 single 1 1 1
        create_atoms 3 single 2 1 1
        set type 1 charge -2e-9
        set type 2 charge 1e-9
        special_bonds {special_bonds}
        bond_style zero
        bond_coeff 1
        create_bonds single/bond 1 4 5
        """


WATER_BONDS = "create_bonds single/bond 1 1 2\ncreate_bonds single/bond 1 1 3\n"


def bonded_styles(backend, other):
    return f"""
        pair_style hybrid/overlay {HIPNN.style(backend)} {other}
        {HIPNN.coeff("O", "H", "NULL", substyle="halo")}
        pair_coeff * * {other.split()[0]}
        """


@pytest.mark.parametrize(
    ("special_bonds", "bonds", "other", "kspace"),
    [
        ("lj/coul 1 1 1", WATER_BONDS, "zero 3", ""),
        ("lj/coul 1e-20 1e-20 0.5", WATER_BONDS, "zero 3", ""),
        ("lj/coul 0 0 0.5", WATER_BONDS, "coul/long 4", "kspace_style ewald 1e-4\n"),
        ("lj/coul 0 0 0", "", "zero 3", ""),
    ],
    ids=["unflagged", "flagged", "kspace", "only-null-atoms-bonded"],
)
@fast_backends
def test_bonded_neighbours_count_in_full(lmp, backend, special_bonds, bonds, other, kspace):
    kspace = kspace and kspace + "kspace_modify gewald 0.5\n"
    script = bonded_water(special_bonds) + bonds + bonded_styles(backend, other) + kspace
    state = lmp.run(script + measure(), backend, ranks=2).state()
    free = bonded_water("lj/coul 1 1 1") + bonded_styles(REFERENCE, "zero 3")
    HIPNN.assert_same(state, lmp.run(free + measure()).state())


@pytest.mark.parametrize(("special_bonds", "pair"), [("lj/coul 0 0 0", "1-2"), ("lj 1 0 1", "1-3")])
def test_omitted_neighbours_are_an_error(lmp, special_bonds, pair):
    script = bonded_water(special_bonds) + WATER_BONDS + bonded_styles(CPU, "zero 3")
    assert f"special_bonds keeps the {pair} pair" in lmp.error(script + "run 0", ranks=2)
