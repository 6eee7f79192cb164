"""Precision, units, and the short range."""

from dataclasses import replace

import numpy as np
import pytest
from suite import DATA, HIPNN, SW, TORCH, Model, fast_backends, on_models, water

from support.backends import CPU, on_backends
from support.lammps import assert_same, measure
from support.systems import System, diamond

OFFSETS = Model("offsets", DATA / "large-offsets.hipnn", water())
KCAL_PER_EV = 23.060549


def mixed(model):
    return replace(model, precision="mixed")


@on_models(SW, OFFSETS)
@fast_backends
def test_mixed_keeps_its_digits_far_from_the_origin(lmp, backend, model):
    lengths = np.diag(model.system.cell)
    box = " ".join(f"{k} final 1e4 {1e4 + a:.17g}" for k, a in zip("xyz", lengths, strict=True))
    script = mixed(model).script(lmp, backend) + f"change_box all {box} remap"
    state = lmp.run(script + measure(), backend, ranks=2).state()
    assert state.positions.min() > 9999
    # In float32, a coordinate of 1e4 has an error of 5e-4, and an energy of 2000 one of 1e-4.
    assert_same(state, model.expected(lmp), 1e-5)


@pytest.mark.parametrize("file", ["Si.sw", "Si.hipnn"])
@fast_backends
def test_minimize_converges_in_mixed(lmp, backend, file):
    model = Model("silicon", file, diamond().rattled(0.05), "mixed")
    script = model.script(lmp, backend) + "minimize 0 1e-4 200 1000"
    # From 1 eV/A down to where float32 energies can no longer guide the line search.
    assert np.abs(lmp.run(script + measure(), backend).state().forces).max() < 3e-3


def total_energies(lmp, backend, script, steps):
    script += f"""
        fix move all nve
        fix log all print 10 "total $(etotal:%.17g)"
        run {steps} post no"""
    return lmp.run(script, backend).values("total")[:, 0]


@pytest.mark.parametrize("file", ["Si.sw", "Si.hipnn"])
@fast_backends
def test_mixed_drifts_no_more_than_double(lmp, backend, file):
    def drift(precision):
        model = Model("silicon", file, diamond().rattled(0.05), precision)
        script = model.script(lmp, backend) + "velocity all create 600 3"
        energies = total_energies(lmp, backend, script, 1000) / 8
        return abs(energies[-30:].mean() - energies[:30].mean())

    in_double = drift("double")
    assert in_double < 1e-5
    assert drift("mixed") < in_double + 1e-6


@pytest.mark.parametrize(
    "model",
    [Model("Si", "Si.hipnn", diamond().rattled(0.1)), Model("water", "water.hipnn", water())],
    ids=["Si", "water"],
)
@on_backends("cuda", "kk")
def test_fast_is_named_and_errs_by_under_a_millielectronvolt(lmp, backend, model):
    fast = replace(model, precision="fast")
    result = lmp.run(fast.script(lmp, backend) + measure() + "\nhalo/check stop yes", backend)
    assert "precision fast" in result.log
    assert "halo/check PASSED" in result.log
    error = np.sqrt(np.mean((result.state().forces - model.expected(lmp).forces) ** 2))
    assert 1e-5 < error < 1e-3


@pytest.mark.parametrize("model", [HIPNN, SW], ids=["hipnn", "sw"])
def test_fast_gives_way_to_mixed_where_it_has_no_kernels(lmp, model):
    result = lmp.run(replace(model, precision="fast").script(lmp, CPU) + measure())
    assert "this run uses precision mixed" in result.log
    assert "precision mixed, kernels" in result.log
    assert_same(result.state(), model.expected(lmp), 1e-4)


@on_models()
@fast_backends
def test_real_units_are_converted_as_lammps_does(lmp, backend, model):
    read = model.system.read_commands(lmp.folder, units="real")
    real = lmp.run(read + model.commands(backend) + measure(units="real"), backend).state()
    scaled = ("energy", "virial", "forces", "atom_energies", "atom_virials")
    in_ev = replace(real, **{name: getattr(real, name) / KCAL_PER_EV for name in scaled})
    model.assert_same(in_ev, model.expected(lmp))


@on_models(SW, HIPNN, TORCH)
def test_reduced_units_are_refused(lmp, model):
    message = lmp.error(model.system.read_commands(lmp.folder, units="lj") + model.commands(CPU))
    assert "lj" in message
    assert str(model.file).rpartition("/")[2] in message


def dimer(distance):
    return System(("Si", "Si"), np.array([[3, 3, 3], [3 + distance, 3, 3]]), np.eye(3) * 12)


@fast_backends
def test_zbl_replaces_the_network_only_at_short_range(lmp, backend):
    def energy(distance, keywords):
        return lmp.evaluate(dimer(distance), "Si.hipnn", backend, keywords=keywords).energy

    def pure_zbl(distance):
        script = dimer(distance).read_commands(lmp.folder) + "pair_style zbl 9 10\n"
        return lmp.run(script + "pair_coeff * * 14 14" + measure()).state().energy

    assert energy(1.81, "zbl 1.0 1.8") == pytest.approx(energy(1.81, ""), abs=1e-10)
    rise = energy(0.5, "zbl 1.0 1.8") - energy(0.9, "zbl/switch 1.0 1.8")
    assert rise == pytest.approx(pure_zbl(0.5) - pure_zbl(0.9), rel=1e-5)


@fast_backends
def test_head_on_collision_with_zbl_conserves_energy(lmp, backend):
    model = Model("silicon", "Si.hipnn", dimer(3.0))
    script = f"""{model.script(lmp, backend, keywords="zbl 1.0 1.8")}
        set atom 1 vx 830
        timestep 4e-6"""
    energies = total_energies(lmp, backend, script, 1200)
    assert energies[0] > 980
    assert np.ptp(energies) < 0.1


@pytest.mark.parametrize("ranks", [1, 3])
@on_models()
@fast_backends
def test_compute_pair_gives_the_closest_distance(lmp, backend, model, ranks):
    script = f"""{model.script(lmp, backend)}
        compute halo all pair halo
        thermo_style custom step c_halo[1]
        run 0 post no
        print "closest $(c_halo[1]:%.17g)" """
    lengths = np.diag(model.system.cell)
    separations = model.system.positions[:, None] - model.system.positions
    distances = np.linalg.norm(separations - np.round(separations / lengths) * lengths, axis=2)
    closest = lmp.run(script, backend, ranks).values("closest")
    assert closest == pytest.approx(distances[distances > 0].min(), abs=1e-6)


@fast_backends
def test_close_atoms_warn_once_and_can_halt_the_run(lmp, backend):
    script = f"""{Model("silicon", "Si.hipnn", dimer(3.0)).script(lmp, backend)}
        group shot id 1
        fix push shot move linear 100 0 0
        compute halo all pair halo
        variable closest equal c_halo[1]
        fix stop all halt 1 v_closest < 0.35 error continue
        run 29 post no
        print "halted $(step)" """
    run = lmp.run(script, backend, ranks=2)
    assert run.values("halted") == 27
    assert run.log.count("cannot tell distances below") == 1
