"""Times `pair-halo train` beside TorchNEP (`pip install torchnep==1.0.7`), on the same frames.

Source build/env.sh first. Each is a new process on the GPU, timed from its start. Ours runs with
its defaults to the end. TorchNEP is stopped after the first epoch whose forces meet `--error` on
the test frames. It validates on those and need not meet any error of energy, which favours it.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import ase.io
import numpy as np

from pair_halo import batch
from pair_halo.calculator import HaloCalculator

NEP = "cutoff 5 5; n_max 10 8; basis_size 10 10; l_max 4 2 1; neuron 50; batch 8; epoch 2000"
TRAIN_NEP = """
import sys, torchnep
_, training, test, mode = sys.argv
options = {"run_seed": 0, "prediction_interval": 0, "use_compile": mode == "compiled"}
torchnep.train_nep("nep.in", training, valid_file=test, **options)
"""


def ours(training: Path, test: Path, folder: Path) -> float:
    start, model = time.perf_counter(), folder / "model.hipnn"
    command = [sys.executable, "-m", "pair_halo", "train", str(training), "-o", str(model)]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    seconds, frames = time.perf_counter() - start, ase.io.read(test, ":")
    found = batch.evaluate(HaloCalculator(model, device="cpu"), frames)
    energy = (found.energy - [a.get_potential_energy() for a in frames]) / list(map(len, frames))
    forces = found.forces - np.concatenate([atoms.get_forces() for atoms in frames])
    e, f = (np.sqrt(np.mean(np.square(errors))) for errors in (energy, forces))
    print(f"pair-halo train: {seconds:.1f} s; test RMSE {1000 * e:.2f} meV/atom, {f:.4f} eV/A")
    return seconds


def theirs(training: Path, test: Path, folder: Path, arguments: argparse.Namespace) -> float:
    elements = sorted({symbol for atoms in ase.io.iread(training) for symbol in atoms.symbols})
    lines = f"type {len(elements)} {' '.join(elements)}; {NEP}; {arguments.nep}"
    (folder / "nep.in").write_text(lines.replace("; ", "\n"))
    start, mode = time.perf_counter(), "eager" if arguments.eager else "compiled"
    command, epochs = [sys.executable, "-c", TRAIN_NEP, str(training), str(test), mode], []
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as child:
        limit = threading.Timer(arguments.limit, child.terminate)
        limit.start()
        for line in child.stdout or ():
            if found := re.search(r"Epoch.*test E (\S+) F (\S+)", line):
                epochs.append((time.perf_counter() - start, float(found[1]), float(found[2])))
                if epochs[-1][2] <= arguments.error:
                    break
        seconds = time.perf_counter() - start
        limit.cancel()
        child.terminate()
    if not epochs:
        sys.exit(f"TorchNEP, {mode}: no epoch ended within {seconds:.1f} s")
    _, e, f = min(epochs, key=lambda epoch: epoch[2])
    print(f"TorchNEP, {mode}: {seconds:.1f} s; test RMSE {1000 * e:.2f} meV/atom, {f:.4f} eV/A")
    print(f"  {len(epochs)} epochs, of which the first ended after {epochs[0][0]:.1f} s")
    if f > arguments.error:
        print("  It did not meet the error, so it needs longer than this.")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--error", type=float, default=0.107, help="in eV/A")
    parser.add_argument("--limit", type=float, default=600, help="TorchNEP's seconds")
    parser.add_argument("--eager", action="store_true", help="TorchNEP does not compile its step")
    parser.add_argument("--nep", default="", help="further lines of nep.in, with '; ' between")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = arguments.training.resolve(), arguments.test.resolve(), Path(folder)
        print(f"ours over TorchNEP's: {ours(*paths) / theirs(*paths, arguments):.2f}")


if __name__ == "__main__":
    main()
