"""Times the trainable MoS2 layer on one core, in CPU time, in turns with the native kernels."""

import argparse
import statistics
import time
from pathlib import Path

import ase.build
import ase.io
import torch

import pair_halo.torch as halo
from pair_halo.calculator import HaloCalculator
from pair_halo.training import StillingerWeberMX2

TURNS = 20
CALLS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--structure", type=Path, help="in place of a rattled sheet of 288 atoms")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.structure:
        atoms = ase.io.read(options.structure)
    else:
        atoms = ase.build.mx2("MoS2", a=3.2, size=(12, 8, 1), vacuum=10)
        atoms.rattle(0.05, seed=0)
    layer = StillingerWeberMX2("MoS2.mx2")
    graph = layer.graph(atoms)
    native = HaloCalculator("MoS2.mx2", device="cpu")
    calls = {
        "energy and forces": lambda: halo.predict(layer, graph),
        "with the neighbour search": lambda: halo.predict(layer, layer.graph(atoms)),
        "with a force loss's gradient": lambda: (
            halo.predict(layer, graph, training=True).forces.square().sum().backward()
        ),
        "native kernels, through ASE": lambda: native.calculate(atoms, ["forces"]),
    }
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(TURNS):
        for name, call in calls.items():
            start = time.process_time()
            for _ in range(CALLS):
                call()
            seconds[name].append((time.process_time() - start) / CALLS)
    print(f"{len(atoms)} atoms, {len(graph.vectors)} edges, float64")
    for name, times in seconds.items():
        print(f"{name:<30} {1e3 * statistics.median(times):6.2f} ms")


if __name__ == "__main__":
    main()
