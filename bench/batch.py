"""Times the batch function beside a loop over the ASE calculator and hippynn's Predictor.

Source build/env.sh first. All evaluate the same network on the same rattled silicon cells of 64
atoms, from host arrays to energies and forces in host arrays, with the neighbour search included.
"""

import argparse
import functools
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms
from ase.build import bulk

from pair_halo.batch import Results, Structures, evaluate
from pair_halo.calculator import HaloCalculator

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "bench/hipnn"))

from seeded_models import energy_node, import_hippynn, model_file  # noqa: E402
from workloads import NOISE, SILICON, WORKLOADS  # noqa: E402

WORKLOAD = WORKLOADS["si-ts2"]
PEER_BATCH_SIZES = {"cuda": (256, 1024, 2048), "cpu": (4, 16)}


def make_frames(count: int) -> list[Atoms]:
    crystal = bulk("Si", a=SILICON.spacing, cubic=True).repeat(2)
    random = np.random.default_rng(0)
    frames = []
    for _ in range(count):
        strain = np.eye(3) + random.uniform(-0.02, 0.02, (3, 3))
        positions = crystal.positions @ strain + random.normal(0, NOISE, (len(crystal), 3))
        frames.append(Atoms(crystal.numbers, positions, cell=crystal.cell @ strain, pbc=True))
    return frames


def timed(call: Callable[[], Any], repeats: int) -> tuple[float, float]:
    """The first call's time, and the median of the next `repeats`."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times[0], statistics.median(times[1:] or times)


def show(name: str, seconds: float, ours: float, remark: str = "") -> None:
    print(f"| {name} | {seconds:.3g} | {seconds / ours:.1f} | {remark} |", flush=True)


def time_loop(calculator: HaloCalculator, frames: list[Atoms], expected: Results) -> float:
    calculator.get_forces(frames[-1])
    start = time.perf_counter()
    forces = [calculator.get_forces(atoms) for atoms in frames]
    seconds = time.perf_counter() - start
    np.testing.assert_allclose(forces, expected.forces.reshape(-1, 64, 3)[: len(frames)], atol=1e-3)
    return seconds


def time_command(model: Path, frames: list[Atoms], device: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        ase.io.write(Path(folder, "in.extxyz"), frames)
        words = ["evaluate", str(model), "in.extxyz", "-o", "out.extxyz", "--device", device]
        command = [sys.executable, "-m", "pair_halo", *words]
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


def make_predictor(device: str) -> Any:
    """The workload's network behind hippynn's periodic pair finder, with its fastest kernels."""
    from peer import Peer

    Peer(device, [WORKLOAD])  # compiles and tunes those kernels
    hippynn = import_hippynn()
    hippynn.settings.PROGRESS = None
    from hippynn.graphs import Predictor, inputs, networks, physics, targets

    seeded = energy_node(WORKLOAD)
    network = seeded.parents[0]
    positions = inputs.PositionsNode(db_name="R")
    given = inputs.SpeciesNode(db_name="Z"), positions, inputs.CellNode(db_name="cell")
    periodic = getattr(networks, WORKLOAD.network)(
        "network", given, periodic=True, module_kwargs=network.module_kwargs
    )
    energy = targets.HEnergyNode("energy", periodic)
    for node, source in ((periodic, network), (energy, seeded)):
        node.torch_module.load_state_dict(source.torch_module.state_dict())
        node.torch_module.requires_grad_(False)
    forces = physics.GradientNode("forces", (energy.mol_energy, positions), -1)
    return Predictor(list(given), [energy.mol_energy, forces], model_device=device)


def time_predictor(structures: Structures, expected: Results, device: str, ours: float) -> None:
    predictor = make_predictor(device)
    import torch

    arrays = {
        "Z": torch.tensor(structures.numbers).reshape(-1, 64),
        "R": torch.tensor(structures.positions).float().reshape(-1, 64, 3),
        "cell": torch.tensor(structures.cells).float(),
    }
    for size in PEER_BATCH_SIZES[device]:
        predict = functools.partial(predictor, **arrays, batch_size=size)
        seconds = timed(predict, 3)[1]
        error = np.abs(predict()["forces"].numpy().reshape(-1, 3) - expected.forces).max()
        share = error / np.abs(expected.forces).max()
        show(f"hippynn's Predictor, {size} a batch", seconds, ours, f"forces agree to {share:.0e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--structures", type=int, default=10_000)
    parser.add_argument("--loop", type=int, metavar="N", help="time the loop on N, and scale it")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--models", type=Path, default=ROOT / "build/bench", metavar="FOLDER")
    arguments = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(1) as pool:  # the peer imports hippynn its way
        model = pool.apply(model_file, (WORKLOAD, arguments.models.resolve()))
    calculator = HaloCalculator(model, device=arguments.device, skin=0)
    device = calculator.engine.device
    frames = make_frames(arguments.structures)
    structures = Structures.from_atoms(frames)

    print(f"{len(frames)} structures of 64 atoms, {WORKLOAD.name}, device {device}\n")
    print("| route | seconds | over the batch | |\n|---|---:|---:|---|")
    first, ours = timed(lambda: evaluate(calculator, structures), 9)
    show("batch function, on arrays", ours, ours, f"its first call takes {first:.3g} s")
    show(
        "batch function, on a list of Atoms",
        timed(lambda: evaluate(calculator, frames), 5)[1],
        ours,
    )
    expected = evaluate(calculator, structures)
    looped = frames[: arguments.loop]
    seconds = time_loop(calculator, looped, expected) * len(frames) / len(looped)
    show("loop over the ASE calculator", seconds, ours, f"timed on {len(looped)}")
    show("pair-halo evaluate", time_command(model, frames, device), ours, "start, read and write")
    time_predictor(structures, expected, device, ours)


if __name__ == "__main__":
    main()
