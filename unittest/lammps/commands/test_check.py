"""halo/check passes what is right, fails what is wrong, and leaves no trace."""

import re
from dataclasses import replace

import numpy as np
import pytest
from suite import CHARGES, DRIFT, HIPNN, SHEAR, SW, TORCH, Model, fast_backends, on_models, water

from support.backends import CPU, on_backends
from support.lammps import measure
from support.systems import diamond


def verdicts(log):
    """Each test of the table, without its count of atoms."""
    rows = re.findall(r"^  (?:\d+ )?(\S.*?)  .*(pass|FAIL)$", log, re.MULTILINE)
    assert ("halo/check PASSED" in log) == all(verdict == "pass" for _, verdict in rows)
    return dict(rows)


@pytest.mark.parametrize("ranks", [1, 3])
@on_models(SW, HIPNN, replace(HIPNN, name="mixed", precision="mixed"), CHARGES, TORCH)
@fast_backends
def test_passes(lmp, backend, model, ranks):
    script = model.script(lmp, backend, model.system.deformed(SHEAR)) + "halo/check stop yes"
    assert list(verdicts(lmp.run(script, backend, ranks).log).values()) == ["pass"] * 6


@pytest.mark.parametrize("omitted", ["forward", "reverse"])
@on_models(HIPNN, TORCH)
@fast_backends
def test_fails_without_an_exchange(lmp, backend, model, omitted):
    script = model.script(lmp, backend) + f"run 0 post no\nhalo/check omit {omitted}"
    found = verdicts(lmp.run(script, backend, ranks=2).log)
    assert found["forces, reference"] == "FAIL"
    assert found["atom energies, reference"] == ("FAIL" if omitted == "forward" else "pass")
    if model is HIPNN:
        assert found["forces, finite differences"] == "FAIL"
        assert found["virial per atom, finite strains"] == "FAIL"


@on_backends("kk", "cuda")
def test_sees_the_way_back_of_overlapped_steps(lmp, backend):
    """After five steps a GPU's kernels write that message themselves."""
    model = replace(HIPNN, precision="mixed")
    script = model.script(lmp, backend, keywords="fold no overlap yes") + "run 5 post no\n"
    assert set(verdicts(lmp.run(script + "halo/check", backend).log).values()) == {"pass"}
    found = verdicts(lmp.run(script + "halo/check omit reverse", backend).log)
    assert found["forces, reference"] == "FAIL"


def test_failure_can_stop_the_script(lmp):
    script = HIPNN.script(lmp, CPU, keywords="fold no") + "halo/check omit reverse stop yes"
    assert "halo/check failed" in lmp.error(script, fresh=True)


@pytest.mark.parametrize(("gradient", "verdict"), [("lammps", "FAIL"), ("exact", "pass")])
def test_finds_forces_that_are_not_a_gradient(lmp, gradient, verdict):
    model = Model("silicon", "Si.sw", diamond().repeated(2, 1, 1).rattled(0.2))
    script = model.script(lmp, CPU, keywords=f"maxdelcs 0.1 0.4 gradient {gradient}")
    found = verdicts(lmp.run(script + "halo/check").log)
    assert (found["forces, reference"], found["forces, finite differences"]) == ("pass", verdict)


@fast_backends
def test_samples_a_large_system_and_says_so(lmp, backend):
    script = SW.script(lmp, backend, SW.system.repeated(3, 5, 5).rattled(0.02).deformed(SHEAR))
    log = lmp.run(script + "halo/check atoms 400", backend, ranks=2).log
    assert list(verdicts(log).values()) == ["pass"] * 4
    assert "samples the middle of a sphere" in log


def test_sample_catches_a_missing_exchange_and_names_what_it_skips(lmp):
    script = HIPNN.script(lmp, CPU, water().repeated(4, 4, 4))
    log = lmp.run(script + "halo/check atoms 1400 omit forward", ranks=2).log
    assert verdicts(log)["atom energies, reference"] == "FAIL"
    assert "Skipped the reference forces: that needs halo/check atoms 1536" in log


def test_checks_each_instance_under_hybrid(lmp):
    script = f"""{HIPNN.system.read_commands(lmp.folder)}
        pair_style hybrid/overlay {CPU.style()} zbl 1 2 {CPU.style()}
        {HIPNN.coeff(substyle="halo 1")}
        {CHARGES.coeff("NULL", "H", substyle="halo 2")}
        pair_coeff * * zbl 1 1
        halo/check stop yes"""
    assert re.findall(r"(\d+) forces, reference", lmp.run(script, ranks=2).log) == ["24", "16"]


@fast_backends
def test_leaves_the_system_as_it_was(lmp, backend):
    # On a GPU, the thermostat's random numbers do not repeat from run to run.
    thermostat = "" if backend.gpu else "fix heat all langevin 300 300 0.1 5"

    def run(command):
        script = f"""{HIPNN.script(lmp, backend)}{DRIFT}
            {thermostat}
            run 7 post no
            {command}
            write_dump all custom between id xu yu zu vx vy vz fx fy fz modify sort id &
                format float %.17g"""
        state = lmp.run(script + measure(steps=5), backend, ranks=2).state()
        return np.loadtxt(lmp.folder / "between", skiprows=9), state

    (between, end), (between_checked, end_checked) = run(""), run("halo/check")
    assert between_checked == pytest.approx(between, rel=0, abs=1e-10)
    HIPNN.assert_same(end_checked, end)


@on_models(SW, HIPNN)
@fast_backends
def test_passes_in_two_dimensions(lmp, backend, model):
    script = f"""units metal
        dimension 2
        lattice hex 2.6
        region box block 0 6 0 4 -0.5 0.5
        create_box 2 box
        create_atoms 1 box
        mass * 28
        displace_atoms all random 0.1 0.1 0 1 units box
        {model.commands(backend)}
        halo/check"""
    assert list(verdicts(lmp.run(script, backend, ranks=2).log).values()) == ["pass"] * 6


def test_runs_under_any_memory_budget_that_a_run_does(lmp):
    silicon = Model("silicon", "Si.hipnn", diamond().repeated(3, 3, 3).rattled(), "mixed")
    script = silicon.script(lmp, CPU, keywords="memory 0.002") + "run 0 post no\nhalo/check"
    log = lmp.run(script).log
    assert list(verdicts(log).values()) == ["pass"] * 6
    assert "coarse" not in log
