"""`pair-halo train --teacher`, with Stillinger-Weber as the teacher."""

from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import units
from ase.build import bulk
from ase.md.langevin import Langevin

from pair_halo import batch, model_file
from pair_halo.calculator import HaloCalculator
from pair_halo.cli.main import main
from pair_halo.training import distilling, fitting

TEACHER = "--teacher", "Si.sw", "--temperatures", 300, 1200


@pytest.fixture
def distil(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fitting, "_STEP_ATOMS", 32)
    small = {"FIRST_FRAMES": 20, "WALKERS": 3, "ROUND_FRAMES": 24, "WALK": 120, "MOST_ROUNDS": 2}
    for name, value in small.items():
        monkeypatch.setattr(distilling, f"_{name}", value)
    ase.io.write("start.xyz", bulk("Si", cubic=True))

    def run(*options, status=0):
        found = main(["train", "start.xyz", "-o", "out.hipnn", *map(str, options)])
        printed = "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    return run


def test_the_student_has_the_teachers_forces_on_the_teachers_trajectory(distil):
    options = *TEACHER, "--steps", 250, "--size", "small", "--learning-rate", 0.02
    options += "--device", "cpu"  # only there does a seed repeat a run
    printed = distil(*options)
    atoms, frames = bulk("Si", cubic=True), []
    atoms.calc = HaloCalculator("Si.sw")
    rng = np.random.default_rng(1)
    dynamics = Langevin(atoms, 2 * units.fs, temperature_K=800, friction=0.1, fixcm=False, rng=rng)
    dynamics.attach(lambda: frames.append(atoms.copy()), 30)
    dynamics.run(600)
    student, teacher = (batch.evaluate(model, frames).forces for model in ("out.hipnn", "Si.sw"))
    assert (student - teacher).std() < 0.1 * teacher.std()

    # What it reports is the error on the last frames, and those it did not train on.
    fresh = ase.io.read("out.hipnn.rounds/2.extxyz", ":")
    fresh = [frame for frame in fresh if frame.info["config_type"] == "dynamics"]
    student, teacher = (batch.evaluate(model, fresh).forces for model in ("out.hipnn", "Si.sw"))
    assert f"and {(student - teacher).std():.3g} eV/Å" in printed
    assert not Path("out.hipnn.rounds/2.hipnn").exists()

    whole = Path("out.hipnn").read_bytes()
    for name in ("out.hipnn", "out.hipnn.rounds/1.hipnn", "out.hipnn.rounds/2.extxyz"):
        Path(name).unlink()  # as if it had been killed in the second round
    assert "other inputs or options" in distil(*options, "--seed", 1, status=1)
    distil(*options)
    assert Path("out.hipnn").read_bytes() == whole
    distil(*options, "--note", "a credit")
    assert model_file.read(Path("out.hipnn")).provenance["note"] == "a credit"


def test_every_start_is_run_in_each_round_until_one_gains_nothing(distil, monkeypatch):
    monkeypatch.setattr(distilling, "_MOST_ROUNDS", 5)
    monkeypatch.setattr(distilling, "_GAIN", 0.01)
    ase.io.write("start.xyz", [bulk("Si").repeat((2, 1, n)) for n in range(1, 6)])
    distil(*TEACHER, "--steps", 120, "--size", "small", "--learning-rate", 0.02)
    for number in (1, 2):
        frames = ase.io.read(f"out.hipnn.rounds/{number}.extxyz", ":")
        sizes = {len(atoms) for atoms in frames if atoms.info["config_type"] == "dynamics"}
        assert sizes == {4, 8, 12, 16, 20}
    assert not Path("out.hipnn.rounds/2.hipnn").exists()


def test_a_walker_that_blows_up_costs_the_others_no_steps(monkeypatch):
    walkers, sizes, evaluate = [bulk("Si", cubic=True) for _ in range(3)], [], batch.evaluate
    for k, atoms in enumerate(walkers):
        atoms.info = {"temperature": 300, "walker": k}

    def spoiling(model, system):
        sizes.append(len(system.sizes))
        if len(sizes) == 7:
            system.positions[8] = np.nan
        return evaluate(model, system)

    monkeypatch.setattr(batch, "evaluate", spoiling)
    left = distilling._walked(HaloCalculator("Si.sw"), walkers, 10, np.random.default_rng(0))
    assert [atoms.info["walker"] for atoms in left] == [0, 2]
    assert sizes == [3] * 7 + [2] * 4


def test_what_cannot_work_is_refused_before_anything_is_written(distil):
    assert "need each other" in distil(*TEACHER[:2], status=1)
    assert "lower one first" in distil(*TEACHER[:3], 900, 300, status=1)
    ase.io.write("start.xyz", bulk("Ge", cubic=True))
    assert "Ge is no chemical element of the teacher" in distil(*TEACHER, status=1)
    assert [path.name for path in Path().iterdir()] == ["start.xyz"]


def test_a_start_in_bohr_is_named(distil):
    ase.io.write("start.xyz", bulk("Si", a=5.43 / units.Bohr, cubic=True))
    assert "give --distance-unit" in distil(*TEACHER, status=1)
