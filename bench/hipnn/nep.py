"""Error against cost: HIP-NN models beside NEP potentials in an installed GPUMD."""

import os
import re
import shutil
import statistics
import subprocess
import tempfile
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator

from modes import Row
from pair_halo.calculator import HaloCalculator
from session import Case, Session
from shipped import SHIPPED, Shipped
from workloads import SILICON, System


def perfect_crystal(atoms: int) -> System:
    """One cubic cell of diamond, which both programs replicate."""
    cells = max(1, round((atoms / len(SILICON.sites)) ** (1 / 3)))
    positions = (SILICON.sites + 1 / 8) * SILICON.spacing
    species = np.zeros(len(positions), np.int64)
    return System(SILICON.elements, species, positions, SILICON.spacing, (cells,) * 3)


MATERIALS = {
    "silicon": replace(SHIPPED["Si.hipnn"], name="Si-hop.hipnn", build=perfect_crystal),
    "water": replace(SHIPPED["water.hipnn"], name="water-hop.hipnn"),
}


def write_gpumd_input(
    folder: Path, potential: Path, material: Shipped, system: System, runs: list[int]
) -> None:
    shutil.copyfile(potential, folder / "nep.txt")
    lattice = " ".join(map(str, (system.length * np.eye(3)).flat))
    structure = [
        str(len(system.species)),
        f'pbc="T T T" Lattice="{lattice}" Properties=species:S:1:pos:R:3',
        *(
            f"{system.elements[species]} {x:.9f} {y:.9f} {z:.9f}"
            for species, (x, y, z) in zip(system.species, system.positions, strict=True)
        ),
    ]
    commands = [
        f"replicate {' '.join(map(str, system.copies))}",
        "potential nep.txt",
        f"velocity {material.kelvin}",
        f"time_step {material.picoseconds * 1e3}",
        *(f"ensemble nve\nrun {steps}" for steps in runs),
    ]
    (folder / "model.xyz").write_text("\n".join(structure) + "\n")
    (folder / "run.in").write_text("\n".join(commands) + "\n")


def time_gpumd(
    program: Path, potential: Path, material: Shipped, system: System, runs: list[int]
) -> list[float]:
    """Seconds a step of each run, by GPUMD's own clock."""
    # GPUMD would spread over all the GPUs that it sees.
    first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    with tempfile.TemporaryDirectory() as scratch:
        write_gpumd_input(Path(scratch), potential, material, system, runs)
        result = subprocess.run(
            [program.resolve()],
            cwd=scratch,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": first_gpu},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
    seconds = re.findall(r"^Time used for this run = (\S+) second", result.stdout, re.MULTILINE)
    if result.returncode != 0 or len(seconds) != len(runs):
        last_lines = "\n".join(result.stdout.splitlines()[-12:])
        raise ValueError(f"{program} failed with status {result.returncode}:\n{last_lines}")
    return [float(total) / steps for total, steps in zip(seconds, runs, strict=True)]


def _calculator(model: Path, is_nep: bool) -> Calculator:
    if not is_nep:
        return HaloCalculator(model, device="cpu")
    from torchnep.ase_calculator import NEP

    return NEP(str(model))


def _errors(calculator: Calculator, frames: list[Atoms]) -> Row:
    """RMS, in meV an atom and eV/Å."""
    energies, forces = [], []
    for frame in frames:
        atoms = frame.copy()
        atoms.calc = calculator
        energies.append((atoms.get_potential_energy() - frame.get_potential_energy()) / len(atoms))
        forces.append(atoms.get_forces() - frame.get_forces())
    return {
        "energy_rmse": 1e3 * float(np.sqrt(np.mean(np.square(energies)))),
        "force_rmse": float(np.sqrt(np.mean(np.square(np.concatenate(forces))))),
    }


def _add_ratio(row: Row, peers: list[Row]) -> None:
    """Against the most accurate NEP whose force error is no lower; without errors, the first."""
    error = row.get("force_rmse", 0)
    if no_better := [peer for peer in peers if peer.get("force_rmse", 0) >= error]:
        peer = min(no_better, key=lambda peer: peer.get("force_rmse", 0))
        row.update(against=peer["workload"], ratio=peer["step_ms"] / row["step_ms"])


def nep(options: Namespace) -> list[Row]:
    """HIP-NN models beside NEP potentials in GPUMD: the cost of a step, and the test errors.

    All start from the same atoms, a perfect crystal of silicon at 1000 K or liquid water at 300 K,
    and take the same steps of NVE. The errors of a NEP need the package torchnep.
    """
    material = MATERIALS[options.material]
    models = [path.resolve() for path in options.model or [material.path]]
    columns: dict[Path, Row] = {}
    for path in [*options.potential, *models]:
        is_nep = path in options.potential
        columns[path] = {"workload": path.name, "program": "GPUMD" if is_nep else "pair_halo"}
        if options.test:
            columns[path] |= _errors(_calculator(path, is_nep), ase.io.read(options.test, ":"))

    def row_of(path: Path, system: System, steps: int, seconds: list[float]) -> Row:
        timing = {
            "atoms": system.atoms,
            "steps": steps,
            "step_ms": 1e3 * statistics.median(seconds),
        }
        return columns[path] | timing | {"failed": False}

    rows = []
    for atoms in options.atoms:
        system = material.build(atoms)
        steps = options.steps or int(np.clip(3e7 // system.atoms, 100, 1000))
        warm_up = min(steps, 100)
        runs = [steps] * options.runs
        peers = []
        for path in options.potential:
            seconds = time_gpumd(options.gpumd, path, material, system, [warm_up, *runs])[1:]
            peers.append(row_of(path, system, steps, seconds))
        rows += peers
        case = Case(
            "", models[0], system, options.style, options.keywords, material.motion, warm_up
        )
        with closing(Session(case)) as session:
            for path in models:
                session.set_up(replace(case, name=path.name, model=path))
                rows.append(row_of(path, system, steps, [session.run(steps)[0] for _ in runs]))
                _add_ratio(rows[-1], peers)
    return rows
