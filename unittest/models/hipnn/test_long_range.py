"""Models with an unscreened Coulomb term: against hippynn, an Ewald sum, and physics."""

import functools
import re
from dataclasses import replace
from pathlib import Path

import ase.io
import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator
from comparison import assert_matches, placements, results_of, system_of
from ewald import evaluate_periodic, potentials
from hippynn.graphs import targets
from seeded import Builder, default_dtype
from structures import cluster, scatter, structures
from zoo import Case, Exported, mean_of

from pair_halo import batch, model_file
from pair_halo.calculator import HaloCalculator
from pair_halo.cli import main as cli
from pair_halo.errors import HaloError
from support.backends import BACKENDS, CPU, on_backends, require_style
from support.lammps import assert_same, measure

WATERS = np.resize([8, 1, 1], 18)


def slab():
    atoms = scatter(WATERS, [[6.5, 0, 0], [1.5, 6.25, 0], [0, 0, 7]], 3)
    atoms.wrap()
    atoms.pbc[2], atoms.cell[2, 2] = False, 35
    return atoms


CELLS = {
    "cubic": scatter(np.resize([8, 1, 1], 36), np.diag([8.25] * 3), 11),
    "sheared": scatter(WATERS, [[6.5, 0, 0], [3, 6.25, 0], [-2.5, 3, 7]], 5),
    "thin": scatter(WATERS, np.diag([2.5, 8.0, 15.0]), 7),
    "charged": scatter(np.resize([8], 18), np.diag([6.0, 6.5, 7.0]), 2),
    "slab": slab(),
    "tiny": structures()["tiny"],
}
EXACT = "coul_accuracy 1e-11"
TWO_CHARGES = 14.399645  # the accuracy is relative to their force at one angstrom


def rms(errors):
    """Of the vectors' lengths."""
    return np.sqrt(np.mean(np.sum(errors**2, axis=1)))


def long_range():
    builder = Builder()
    network = builder.network("HipnnVec")
    head, charges = targets.HEnergyNode("head", network), builder.charges(network)
    coulomb = builder.long_range(charges)
    return builder.model(
        head + coulomb,
        energies=head.atom_energies + coulomb.atom_energies,
        local=head.atom_energies,
        coulomb=coulomb.atom_energies,
        charge=charges.atom_charges,
    )


class Subject(Exported):
    def __init__(self, members, folder):
        super().__init__(f"long-range-{members}", folder, Case([long_range] * members))
        self.periodic = functools.cache(
            lambda cell: mean_of([evaluate_periodic(model, CELLS[cell]) for model in self.models])
        )

    def state(self, lmp, cell, backend=CPU, ranks=1, keywords=EXACT, **options):
        system = system_of(CELLS[cell])
        return lmp.evaluate(system, self.path, backend, ranks, keywords=keywords, **options)

    def script(self, lmp, keywords="", backend=CPU, cell="sheared", **changes):
        system = replace(system_of(CELLS[cell]), **changes)
        pair = f'pair_style {backend.style(keywords)}\npair_coeff * * "{self.path}" O H\n'
        return system.read_commands(lmp.folder, ["O", "H"]) + pair


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long-range")
    made = functools.cache(lambda members: Subject(members, folder))
    return lambda members=1: made(members)


def test_the_reference_gives_the_madelung_constant():
    salt = bulk("NaCl", "rocksalt", a=2.0)
    with default_dtype(torch.float64):
        arrays = (torch.tensor(a) for a in ([1.0, -1.0], salt.positions, salt.cell.array))
        assert potentials(*arrays)[0].item() == pytest.approx(-1.747564594633182, abs=1e-12)


@pytest.mark.parametrize("members", [1, 2])
@pytest.mark.parametrize(
    "backend,ranks", placements(reference=(1,), cpu=(1, 4), kkhost=(2,), cuda=(1, 4), kk=(1, 4))
)
def test_a_cluster_equals_hippynn(lmp, subjects, members, backend, ranks):
    backend.executable()  # skips before the model is built
    subject, atoms = subjects(members), cluster()
    atoms.center(vacuum=4)  # hippynn's network sees no image
    expected = mean_of([model.evaluate(atoms) for model in subject.models])
    state = lmp.evaluate(system_of(atoms), subject.path, backend, ranks)
    assert_matches(state, expected)
    assert "by a direct sum over all pairs" in state.log


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_python_sums_clusters_cells_and_slabs(subjects, device):
    BACKENDS[device].executable()
    subject, open_atoms = subjects(), cluster()
    open_atoms.center(vacuum=4)
    cases = [(open_atoms, subject.models[0].evaluate(open_atoms))]
    cases += [(CELLS[cell], subject.periodic(cell)) for cell in ("sheared", "slab", "tiny")]
    calculator = HaloCalculator(
        subject.path, device=device, precision="double", coul_accuracy=1e-11
    )
    results = batch.evaluate(calculator, [atoms for atoms, _ in cases])
    for (atoms, expected), result in zip(cases, results, strict=True):
        for forces in (result["forces"], calculator.get_forces(atoms)):
            np.testing.assert_allclose(forces, expected["forces"], rtol=0, atol=1e-8)
        assert result["energy"] == pytest.approx(expected["energy"], abs=1e-8)
        if atoms.pbc.all():
            stress = calculator.calculate_properties(atoms, ["stress"])["stress"]
            virial = -atoms.get_volume() * stress[[0, 1, 2, 5, 4, 3]]
            np.testing.assert_allclose(virial, expected["virial"], rtol=0, atol=1e-7)


def test_a_slab_may_lie_any_way_and_needs_no_third_vector(subjects):
    atoms, expected = CELLS["slab"].copy(), subjects().periodic("slab")
    atoms.rotate(40, (1, 2, 3), rotate_cell=True)
    turn = np.linalg.solve(CELLS["slab"].cell, atoms.cell)
    atoms.cell, atoms.pbc = [(0, 0, 0), atoms.cell[1], atoms.cell[0]], (False, True, True)
    atoms.positions += 300
    atoms.calc = HaloCalculator(subjects().path, precision="double", coul_accuracy=1e-11)
    np.testing.assert_allclose(atoms.get_forces(), expected["forces"] @ turn, rtol=0, atol=1e-8)
    assert atoms.get_potential_energy() == pytest.approx(expected["energy"], abs=1e-8)


def test_a_calculator_keeps_its_accuracy_from_one_structure_to_the_next(subjects):
    calculator = HaloCalculator(subjects().path)
    for cell in [*CELLS, "sheared"]:
        errors = calculator.get_forces(CELLS[cell]) - subjects().periodic(cell)["forces"]
        assert rms(errors) < 1e-5 * TWO_CHARGES, cell


def test_a_mesh_that_is_too_large_is_refused(subjects):
    atoms = Atoms("OH", [(0, 0, 0), (1, 0, 0)], cell=[1e4] * 3, pbc=True)
    with pytest.raises(HaloError, match=r"needs a mesh of .* less vacuum"):
        HaloCalculator(subjects().path).get_forces(atoms)


def test_compare_takes_periodic_frames(subjects, tmp_path, capsys):
    frames = []
    for cell in ("sheared", "slab"):
        atoms, expected = CELLS[cell].copy(), subjects().periodic(cell)
        atoms.calc = SinglePointCalculator(
            atoms, energy=expected["energy"], forces=expected["forces"]
        )
        frames.append(atoms)
    ase.io.write(tmp_path / "frames.xyz", frames)
    arguments = [str(subjects().path), str(tmp_path / "frames.xyz")]
    assert cli.main(["evaluate", *arguments, "-o", str(tmp_path / "out.xyz")]) == 0
    for atoms, found in zip(frames, ase.io.read(tmp_path / "out.xyz", ":"), strict=True):
        assert rms(found.get_forces() - atoms.get_forces()) < 1e-5 * TWO_CHARGES
    assert cli.main(["compare", *arguments]) == 0


def test_the_commands_validate_it_and_scan_hippynns_dimer(subjects, capsys):
    path = str(subjects().path)
    assert cli.main(["validate", path]) == cli.main(["info", path]) == 0
    capsys.readouterr()
    assert cli.main(["info", path, "--dimer", "O", "H"]) == 0
    distance, energy, _ = np.loadtxt(capsys.readouterr().out.splitlines())[40]

    def hippynn(r):
        return subjects().models[0].evaluate(Atoms("OH", [(0, 0, 0), (r, 0, 0)], cell=[1e3] * 3))

    # Beyond the cutoff the charges are fixed, so two distances give the limit of E + c / r.
    apart = 2 * hippynn(20)["energy"] - hippynn(10)["energy"]
    assert energy == pytest.approx(hippynn(distance)["energy"] - apart, rel=1e-6)


@pytest.mark.parametrize("cell,members", [("sheared", 2), ("slab", 2), ("tiny", 1)])
@pytest.mark.parametrize("backend,ranks", placements(cpu=(1, 4), cuda=(1, 4)))
def test_a_fine_mesh_equals_an_ewald_sum(lmp, subjects, members, cell, backend, ranks):
    backend.executable()
    expected = subjects(members).periodic(cell)
    assert abs(expected["charge"].sum()) > 0.01  # so the background counts
    assert_matches(subjects(members).state(lmp, cell, backend, ranks), expected)


@pytest.mark.parametrize("cell", ["cubic", "sheared", "thin", "charged", "slab"])
@pytest.mark.parametrize("backend,ranks", placements(cpu=(1, 3, 4), kkhost=(3,), kk=(1, 3, 4)))
def test_the_mesh_has_the_accuracy_asked(lmp, subjects, cell, backend, ranks):
    backend.executable()
    for accuracy, precision in [(1e-3, "mixed"), (1e-5, "mixed"), (1e-7, "double")]:
        keywords = "" if accuracy == 1e-5 else f"coul_accuracy {accuracy}"
        state = subjects().state(lmp, cell, backend, ranks, keywords, precision=precision)
        error = rms(state.forces - subjects().periodic(cell)["forces"])
        estimate = float(re.search(r"mesh of \d+ x \d+ x \d+.* force error (\S+)", state.log)[1])
        print(cell, accuracy, "error", error / accuracy / TWO_CHARGES, "of that asked")
        assert max(error, estimate) < accuracy * TWO_CHARGES
        assert error > estimate / 20


@on_backends("cpu", "kk")
def test_ranks_may_outnumber_the_planes(lmp, subjects, backend):
    backend.executable()
    keywords = "coul_accuracy 1e-3"
    state = subjects().state(lmp, "tiny", backend, 12, keywords)
    assert int(re.search(r"mesh of (\d+) x", state.log)[1]) < 12
    assert_matches(state, results_of(subjects().state(lmp, "tiny", keywords=keywords)))


def test_a_cluster_may_leave_ranks_empty(lmp, subjects):
    subject, atoms = subjects(), cluster()
    atoms.center(vacuum=4)
    atoms.cell[0] *= 3
    state = lmp.evaluate(system_of(atoms), subject.path, ranks=3, before="processors 3 1 1")
    assert_matches(state, subject.models[0].evaluate(atoms))


TILED = "comm_style tiled\nbalance 1.0 rcb"


@pytest.mark.parametrize(
    "cell,ranks,options",
    [
        ("sheared", 1, {"keywords": f"{EXACT} cut_coul 7"}),
        ("tiny", 1, {"keywords": f"{EXACT} cut_coul 3"}),
        ("sheared", 3, {"keywords": f"{EXACT} exchange lammps", "before": "newton off"}),
        ("sheared", 1, {"after": "run 3 post no"}),
        ("cubic", 3, {"after": TILED}),
        ("slab", 4, {"before": "processors 1 1 4"}),
        ("sheared", 1, {"env": {"OMP_NUM_THREADS": "3"}}),
    ],
    ids=["longer", "shorter", "relayed", "second run", "tiled", "empty ranks", "threads"],
)
def test_settings_change_nothing(lmp, subjects, cell, ranks, options):
    assert_matches(subjects().state(lmp, cell, ranks=ranks, **options), subjects().periodic(cell))


def test_real_units(lmp, subjects):
    state = subjects().state(lmp, "sheared", units="real")
    expected = subjects().periodic("sheared")["forces"]
    np.testing.assert_allclose(state.forces / 23.060549, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("cell", ["sheared", "slab"])
@pytest.mark.parametrize("backend,ranks", placements(cpu=(1, 3), kk=(1, 3)))
def test_forces_and_stress_are_the_energys_slopes(lmp, subjects, cell, backend, ranks):
    """halo/check takes finite differences, and compares with a finer mesh."""
    backend.executable()
    for keywords in ("", "coul_accuracy 1e-8"):
        script = subjects(2).script(lmp, keywords, backend, cell) + "halo/check stop yes"
        log = lmp.run(script, backend, ranks).log
        assert "Skipped" not in log
        # The forces are the gradient of the mesh's own energy, however coarse it is.
        table = log.partition("forces, finite differences")[2].partition("virial")[0]
        assert min(float(row.split()[1]) for row in table.strip().splitlines()) < 1e-6


WATER = f"""
    units metal
    read_data "{Path(__file__).parents[3] / "examples/water/water.data"}"
    neighbor 1.0 bin
    """


def water(backend, precision="mixed", keywords=""):
    style = backend.style(keywords, precision)
    return f"{WATER}pair_style {style}\npair_coeff * * water-coulomb.hipnn O H\n"


@pytest.mark.parametrize("backend,ranks", placements(cpu=(1,), cuda=(1,), kk=(1, 3)))
def test_dynamics_conserve_energy(lmp, backend, ranks):
    report = 'print "total $(etotal:%.9f) $(pe:%.9f)"'
    script = f"""{water(backend)}
        velocity all create 300 1 mom yes loop geom
        timestep 0.0001
        fix motion all nve
        thermo_style custom step pe etotal
        run 400 post no every 50 '{report}'"""
    total, potential = lmp.run(script, backend, ranks).values("total").T
    assert np.ptp(total) < 0.01 * np.ptp(potential)


@pytest.mark.parametrize(
    "backend,ranks,keywords",
    [
        pytest.param("cpu", 3, ""),
        pytest.param("kkhost", 1, ""),
        pytest.param("cuda", 1, "", marks=pytest.mark.gpu),
        pytest.param("kk", 1, "", marks=pytest.mark.gpu),
        pytest.param("kk", 1, "device cpu", marks=pytest.mark.gpu),
        pytest.param("kk", 3, "pack host", marks=pytest.mark.gpu),
    ],
)
def test_a_trajectory_under_pressure_and_a_field_is_the_same(lmp, backend, ranks, keywords):
    """A GPU replays these steps, while the cell changes."""

    def end(backend, ranks, keywords=""):
        script = f"""{water(backend, "double", keywords)}
            velocity all create 300 1 mom yes loop geom
            timestep 0.0005
            fix motion all npt temp 300 300 0.05 aniso 1e4 1e4 0.1
            fix field all halo/efield 0.1 0 -0.2
            {measure(steps=30)}"""
        return lmp.run(script, backend, ranks).state()

    state = end(BACKENDS[backend], ranks, keywords)
    assert abs(state.volume / 12.416**3 - 1) > 0.005
    assert_same(state, end(CPU, 1), 1e-8)


@on_backends("cpu", "kk")
def test_the_mesh_follows_a_changing_cell(lmp, backend):
    # The fix changes the box after the forces, so its last step must not.
    script = f"""{water(backend)}
        variable change equal 0.1*(step-(step>49))
        variable rate equal 0
        fix stretch all deform 1 x variable v_change v_rate remap x
        {measure("stretched", steps=50)}
        unfix stretch
        pair_style {backend.style("coul_accuracy 1e-8")}
        pair_coeff * * water-coulomb.hipnn O H
        {measure("exact")}"""
    run = lmp.run(script, backend)
    assert "now long-range Coulomb on a mesh" in run.log
    assert rms(run.state("stretched").forces - run.state("exact").forces) < 1e-5 * TWO_CHARGES


@on_backends("cpu", "kk")
def test_the_dipole_sees_the_atoms_that_a_fix_has_just_moved(lmp, backend):
    report = 'print "rate $(c_dipole[4]:%.12f)"'
    script = f"""{water(backend, "double")}
        velocity all create 300 1 loop geom
        compute dipole all halo/dipole
        thermo_style custom step c_dipole[4]
        fix stretch all deform 10 x scale 1.01 remap x
        run 10 post no
        {report}
        unfix stretch
        run 0 post no
        {report}"""
    during, after = lmp.run(script, backend, 3).values("rate").ravel()
    assert during == pytest.approx(after, abs=1e-8)


@on_backends("cpu", "kk")
def test_a_replicated_cell_has_the_same_energy_for_each_atom(lmp, backend):
    script = f"{water(backend, 'double')}{measure('one')}replicate 3 2 1\n{measure('six')}"
    run = lmp.run(script, backend)
    one, six = run.state("one"), run.state("six")
    assert six.energy / len(six.ids) == pytest.approx(one.energy / len(one.ids), abs=1e-5)
    assert rms(six.forces - np.tile(one.forces, (6, 1))) < 1e-5 * TWO_CHARGES


def test_the_atoms_own_charges_are_kept_and_not_used(lmp, subjects):
    script = subjects().script(lmp, EXACT, atom_style="charge")
    state = lmp.run(f"{script}set type 1 charge -2\n{measure(columns='q')}").state()
    assert_matches(state, subjects().periodic("sheared"))
    np.testing.assert_array_equal(state.columns[:, 0], np.where(state.types == 1, -2, 0))


@on_backends("cpu", "kk")
def test_spreads_include_the_far_part(lmp, subjects, backend):
    backend.executable()
    subject, atoms = subjects(2), CELLS["sheared"]
    after = "compute spread all halo/atom force_spread"
    state = subject.state(lmp, "sheared", backend, 3, after=after, columns="c_spread")
    forces = np.array([evaluate_periodic(model, atoms)["forces"] for model in subject.models])
    expected = np.sqrt(forces.var(axis=0, ddof=1).sum(axis=1))
    np.testing.assert_allclose(state.columns[:, 0], expected, rtol=0, atol=1e-8)
    assert_matches(state, subject.periodic("sheared"))


def test_a_restart_keeps_the_keywords(lmp, subjects):
    script = f"""{subjects().script(lmp, f"cut_coul 5 {EXACT}")}
        write_restart saved
        clear
        read_restart saved
        {measure()}"""
    run = lmp.run(script)
    assert_matches(run.state(), subjects().periodic("sheared"))
    assert "cut_coul 5," in run.log


def test_another_sub_styles_kspace_works_beside_it(lmp, subjects):
    require_style(CPU, "ewald", "KSPACE")
    script = f"""{subjects().script(lmp, atom_style="charge")}
        set type 1 charge -0.8
        set type 2 charge 0.4
        pair_style coul/long 5
        pair_coeff * *
        kspace_style ewald 1e-6
        {measure("theirs")}
        pair_style hybrid/overlay {CPU.style(EXACT)} coul/long 5
        pair_coeff * * halo "{subjects().path}" O H
        pair_coeff * * coul/long
        {measure("both")}"""
    run = lmp.run(script, ranks=3)
    theirs, both, ours = run.state("theirs"), run.state("both"), subjects().periodic("sheared")
    np.testing.assert_allclose(both.forces - theirs.forces, ours["forces"], rtol=0, atol=1e-7)
    assert both.energy - theirs.energy == pytest.approx(ours["energy"], abs=1e-7)


UPGRADE = "delete the kspace_style and kspace_modify lines"
HYBRID = "pair_style hybrid/overlay halo {other}\npair_coeff * * halo {model} O H\n"


@pytest.mark.parametrize(
    "changes,commands,message",
    [
        ({}, "kspace_style pppm 1e-5", UPGRADE),
        ({}, "kspace_style ewald 1e-5", UPGRADE),
        ({"pbc": (False,) * 3}, "kspace_style msm 1e-4", UPGRADE),
        ({}, f"{HYBRID}pair_coeff * * coul/cut\nkspace_style pppm 1e-5", UPGRADE),
        ({"pbc": (True, False, False)}, "", "three, two or no periodic directions"),
        ({}, "dielectric 2", "write dielectric 1.0"),
        ({}, "neigh_modify exclude type 1 2", "exclude type parts some of the model's atoms"),
        ({}, "group a id 1\nneigh_modify exclude group a all", "write neigh_modify exclude none"),
        ({}, f"{HYBRID}pair_coeff * * coul/cut\npair_coeff 1 2 none", "pair_coeff 1 2 parts"),
        ({}, "pair_style halo coul_accuracy 0\npair_coeff * * {model} O H", "from 1e-12 to 0.01"),
    ],
    ids=[
        "pppm",
        "ewald",
        "msm",
        "hybrid",
        "wire",
        "dielectric",
        "types",
        "groups",
        "none",
        "accuracy",
    ],
)
def test_an_unsuitable_script_is_told_what_to_write(lmp, subjects, changes, commands, message):
    script = subjects().script(lmp, cell="charged", atom_style="charge", **changes)
    commands = commands.format(other="coul/cut 3", model=f'"{subjects().path}"')
    assert message in lmp.error(f"{script}{commands}\nrun 0")


def test_atoms_that_the_model_does_not_see_may_be_excluded(lmp, subjects):
    atoms = CELLS["sheared"] + Atoms("He2", [(1, 1, 1), (3, 2, 2)])
    script = f"""{system_of(atoms).read_commands(lmp.folder)}
        pair_style hybrid {CPU.style(EXACT)} zero 3
        pair_coeff * * halo "{subjects().path}" O H NULL
        pair_coeff * 3 zero
        group gas type 3
        neigh_modify exclude group gas all exclude type 3 3
        {measure()}"""
    state, expected = lmp.run(script, ranks=3).state(), subjects().periodic("sheared")
    np.testing.assert_allclose(state.forces[:-2], expected["forces"], rtol=0, atol=1e-8)
    assert state.energy == pytest.approx(expected["energy"], abs=1e-8)


def test_a_periodic_cell_gives_no_heat_flux(lmp, subjects):
    script = f"""{subjects().script(lmp)}
        compute centroid all centroid/stress/atom NULL pair
        compute sum all reduce sum c_centroid[1]
        thermo_style custom step c_sum
        run 0"""
    assert "gives no heat flux" in lmp.error(script)
    script = f"{subjects().script(lmp)}fix flux all halo/flux 1\nrun 0"
    assert "gives no heat flux" in lmp.error(script)


@pytest.mark.parametrize("keyword", ["cut_coul 8", "coul_accuracy 1e-6"])
@pytest.mark.parametrize("model,elements", [("water.hipnn", "O H"), ("Si.sw", "Si Si")])
def test_the_keywords_need_such_a_model(lmp, model, elements, keyword):
    box = system_of(CELLS["tiny"]).read_commands(lmp.folder)
    script = f"{box}pair_style halo {keyword}\npair_coeff * * {model} {elements}"
    assert re.search(
        f"keyword {keyword.split()[0]} .*is for (a model with a long-range|HIP-NN)",
        lmp.error(script),
    )


def test_every_model_is_written_in_format_3(subjects, exported):
    assert model_file.read(subjects().path).version == "3"
    assert model_file.read(exported("coulomb-wolf").path).version == "3"
