"""compute halo/atom, the members' energies, and the profile."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from suite import CHARGES, DATA, DRIFT, ENSEMBLE, HIPNN, TORCH, fast_backends, water

from support.backends import CPU, REFERENCE, on_backends
from support.lammps import assert_same, measure

EXAMPLE = Path(__file__).parents[3] / "examples" / "uncertainty"


@pytest.mark.parametrize("ranks", [1, 3])
@fast_backends
def test_ensemble_outputs_equal_hippynn(lmp, backend, ranks):
    members = json.loads((DATA / "ensemble.json").read_text())
    script = f"""{ENSEMBLE.script(lmp, backend)}
        compute out all halo/atom force_spread hierarchicality energy_spread
        compute halo all pair halo
        fix log all print 1 "members $(c_halo[2]:%.17g) $(c_halo[3]:%.17g) $(c_halo[4]:%.17g)"
        {measure(columns="c_out[*]")}"""
    run = lmp.run(script, backend, ranks)
    state = run.state()
    expected = [
        np.sqrt(np.var(members["forces"], axis=0, ddof=1).sum(axis=1)),
        np.mean(members["hierarchicality"], axis=0),
        np.std(members["energies"], axis=0, ddof=1),
    ]
    assert state.columns == pytest.approx(np.transpose(expected), rel=0, abs=1e-8)
    assert state.forces == pytest.approx(np.mean(members["forces"], axis=0), rel=0, abs=1e-8)
    assert run.values("members")[0] == pytest.approx(members["energy"], rel=0, abs=1e-8)


@pytest.mark.parametrize(
    ("model", "names", "columns"),
    [
        (ENSEMBLE, "force_spread", "c_out"),
        (CHARGES, "charge", "c_out"),
        (TORCH, "features charge", "c_out[*]"),
    ],
    ids=["spread", "charge", "torch"],
)
@fast_backends
def test_outputs_in_a_run_are_current_and_change_nothing(lmp, backend, model, names, columns):
    compute = f"group odd id 1:99:2\ncompute out odd halo/atom {names}\n"
    start = model.script(lmp, backend) + DRIFT
    plain = lmp.run(start + measure(steps=6), backend, ranks=2).state()
    often = f"dump often all custom 1 often {columns}\n"
    script = start + compute + often + measure(columns=columns, steps=6) + "write_data final.data"
    state = lmp.run(script, backend, ranks=2).state()
    model.assert_same(state, plain)

    again = "units metal\nread_data final.data\n" + model.commands(REFERENCE) + compute
    expected = lmp.run(again + measure(columns=columns)).state().columns
    assert state.columns == pytest.approx(expected, rel=0, abs=10 * model.tolerance)
    assert state.columns[::2].any(axis=1).all()
    assert not state.columns[1::2].any()


def test_compute_picks_its_instance_under_hybrid(lmp):
    script = f"""{water().read_commands(lmp.folder)}
        pair_style hybrid/overlay {CPU.style()} {CPU.style()}
        {HIPNN.coeff(substyle="halo 1")}
        {CHARGES.coeff(substyle="halo 2")}
        compute out all halo/atom 2 charge"""
    state = lmp.run(script + measure(columns="c_out")).state()
    alone = CHARGES.script(lmp, CPU) + "compute out all halo/atom charge" + measure(columns="c_out")
    assert state.columns == pytest.approx(lmp.run(alone).state().columns, abs=1e-12)


def test_unknown_output_lists_those_of_the_model(lmp):
    script = HIPNN.script(lmp, CPU) + "compute out all halo/atom force_spread"
    assert re.search("not an ensemble.*hierarchicality", lmp.error(script, ranks=2, fresh=True))


@fast_backends
def test_profile_and_trace(lmp, backend):
    def run(keywords):
        script = HIPNN.script(lmp, backend, keywords=keywords) + DRIFT + measure(steps=4)
        return lmp.run(script, backend, ranks=2).state()

    plain, traced = run(""), run("trace steps.json")
    assert_same(traced, plain)
    assert "time per stage" not in plain.log
    assert "time per stage, over 4 evaluations" in traced.log
    for stage in ("graph", "layer 1", "layer 2", "halo", "forces"):
        assert re.search(rf"^  .*{stage}.* +[\d.]+ +[\d.]+ +[\d.]+$", traced.log, re.MULTILINE)
    assert re.search(r"Halo per rank and evaluation: [\d.]+ messages, [1-9]", traced.log)

    events = json.loads((lmp.folder / "steps.json").read_text())
    steps = [event for event in events if event["name"] == "pair halo"]
    assert sorted(event["pid"] for event in steps) == [0] * 4 + [1] * 4
    for event in (event for event in events if event["ph"] == "X"):
        assert any(
            step["pid"] == event["pid"]
            and step["ts"] <= event["ts"] <= step["ts"] + step["dur"] - event["dur"] + 0.01
            for step in steps
        )


def test_example_halts_and_saves_the_uncertain_frame(lmp):
    silicon = EXAMPLE.parents[1] / "potentials" / "Si.hipnn"
    CPU.executable()
    command = [sys.executable, EXAMPLE / "make_ensemble.py", silicon, lmp.folder / "ensemble.hipnn"]
    subprocess.run(command, check=True)
    run = lmp.run(f'variable threshold index 0.02\ninclude "{EXAMPLE}/in.halt"', fresh=True)
    assert 0 < int(re.search(r"saved uncertain.dump at step (\d+)", run.log)[1]) < 2000
    assert np.loadtxt(lmp.folder / "uncertain.dump", skiprows=9)[:, 5].max() > 0.02


@pytest.mark.parametrize("newton", ["on", "off"])
@fast_backends
def test_a_watched_step_evaluates_each_member_once(lmp, backend, newton):
    def run(watch):
        script = f"newton {newton}\n" + ENSEMBLE.script(lmp, backend, keywords="trace steps.json")
        flags = ("-pk", "kokkos", "neigh", "half") if backend.kokkos and newton == "on" else ()
        state = lmp.run(script + DRIFT + watch, backend, ranks=2, flags=flags).state()
        events = json.loads((lmp.folder / "steps.json").read_text())
        return state, sum(event["name"] == "graph" and event["pid"] == 0 for event in events)

    plain, unwatched = run(measure(steps=6))
    watch = "compute out all halo/atom force_spread\ndump often all custom 2 often c_out\n"
    state, watched = run(watch + measure(columns="c_out", steps=6))
    assert_same(state, plain)
    assert watched - unwatched == 3 * 2  # three steps have three members in place of their mean


@pytest.mark.parametrize("formula", ["ramp(1,0.5)", "v_one-0.02*x[1]", "1-1e-5*temp"])
@on_backends("kk", "kkhost")
def test_fix_adapt_sees_the_atoms_if_its_variable_does(lmp, backend, formula):
    def state(backend):
        script = f"""atom_modify map array
            {HIPNN.script(lmp, backend)}{DRIFT}
            variable one index 1
            variable scale equal 1
            fix scale all adapt 1 pair halo scale * * v_scale
            run 2
            variable inner equal {formula}
            variable scale equal v_inner
            thermo_style custom step temp
            run 8"""
        return lmp.run(script + "\nunfix scale" + measure(), backend).state()

    assert_same(state(backend), state(CPU))


@on_backends("cpu", "kk", "kkhost")
def test_fix_adapt_renews_a_tail_correction_from_the_present_atoms(lmp, backend):
    """The correction counts each rank's types on the host, while atoms change their rank."""
    cutoff, epsilon, sigma = 4, 0.01, 0.9
    script = f"""{HIPNN.system.read_commands(lmp.folder, HIPNN.elements)}
        pair_style hybrid/overlay {HIPNN.style(backend)} lj/cut {cutoff}
        {HIPNN.coeff(substyle="halo")}
        pair_coeff * * lj/cut 0 {sigma}
        pair_coeff 1 1 lj/cut {epsilon} {sigma}
        pair_modify tail yes
        {DRIFT}
        variable scale equal ramp(1,0.5)
        fix scale all adapt 1 pair halo scale * * v_scale
        fix log all print 1 "tail $(etail:%.17g)"
        thermo_style custom step etail
        thermo 1
        thermo_modify norm no
        run 40 post no"""
    found = lmp.run(script, backend, ranks=2).values("tail")
    count = HIPNN.system.symbols.count(HIPNN.elements[0])
    ratio = sigma / cutoff
    energy = 8 / 9 * np.pi * count**2 * epsilon * sigma**3 * (ratio**9 - 3 * ratio**3)
    assert len(found) >= 40
    np.testing.assert_allclose(found, energy / np.linalg.det(HIPNN.system.cell), rtol=1e-12)
