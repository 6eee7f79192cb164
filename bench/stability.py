"""Runs a model at a fixed temperature in LAMMPS, and tells whether the system stays steady.

Source build/env.sh first. With several models, each takes the same run, and their radial
distribution functions are compared with the first one's.
"""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import ase.io
import numpy as np
import vesin
from ase import Atoms
from ase.build import bulk

from pair_halo.engine.interface import find_model

SHELLS = np.arange(0, 6.01, 0.05)
SCRIPT = """
units metal
read_data start.data
replicate {repeat} {repeat} {repeat}
pair_style halo
pair_coeff * * "{model}" {elements}
{masses}
neighbor 1.0 bin
velocity all create {temperature} {seed}
timestep {time_step}
fix heat all nvt temp {temperature} {temperature} 0.1
compute pair all pair halo
compute msd all msd com yes
fix trace all ave/time {every} 1 {every} c_pair[1] c_thermo_pe c_thermo_temp c_msd[4] file trace.txt
group chosen type {chosen}
dump frames chosen custom {stride} frames.dump id type x y z
timer timeout {limit}
run {steps} post no
timer timeout off
unfix trace
undump frames
run 100 post no
"""


def distribution(frames: list[Atoms]) -> np.ndarray:
    counts = sum(np.histogram(vesin.ase_neighbor_list("d", a, 6.0), SHELLS)[0] for a in frames)
    ideal = len(frames[0]) ** 2 / frames[0].get_volume() * 4 / 3 * np.pi * np.diff(SHELLS**3)
    return np.asarray(counts / len(frames) / ideal)


def run(model: str, atoms: Atoms, arguments: argparse.Namespace, folder: Path) -> np.ndarray:
    elements = sorted(set(atoms.symbols))
    ase.io.write(folder / "start.data", atoms, "lammps-data", specorder=elements, masses=True)
    words = vars(arguments) | {
        "model": find_model(model).resolve(),
        "elements": " ".join(elements),
        "masses": f"mass * {arguments.mass}" if arguments.mass else "",
        "chosen": elements.index(arguments.element or elements[-1]) + 1,
        "stride": max(1, arguments.steps // 400),
    }
    command = [*shlex.split(arguments.lmp), "-log", "none", "-in", "in.run"]
    (folder / "in.run").write_text(SCRIPT.format(**words))
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode or not (
        loops := re.findall(r"Loop time of (\S+) .* for (\d+) steps", done.stdout)
    ):
        sys.exit(done.stdout + done.stderr)
    count = len(atoms) * arguments.repeat**3
    _, closest, energy, heat, msd = np.loadtxt(folder / "trace.txt").T
    quarters = " ".join(f"{part.mean() / count:.4f}" for part in np.array_split(energy, 4))
    frames = ase.io.read(folder / "frames.dump", ":", "lammps-dump-text")
    g, r = distribution(frames[len(frames) // 4 :]), (SHELLS[1:] + SHELLS[:-1]) / 2
    dip = g.argmax() + g[g.argmax() :][:20].argmin()
    arguments.steps = int(loops[0][1])  # so the later models end where the limit ended this
    length = arguments.steps * arguments.time_step
    print(f"{model}: {count} atoms for {length:g} ps at {heat[len(heat) // 2 :].mean():.0f} K")
    print(f"  {10 * float(loops[1][0]):.3g} ms a step, in 100 more without output")
    print(f"  closest pair {closest.min():.3f} A, mean squared displacement {msd[-1]:.1f} A^2")
    print(f"  eV/atom in each quarter of the run: {quarters}")
    print(f"  g(r) peaks with {g.max():.2f} at {r[g.argmax()]:.3f} A", end="")
    print(f", and falls to {g[dip]:.2f} at {r[dip]:.3f} A")
    return g


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="+")
    add("--start", type=Path, help="its first frame (default: 216 atoms of silicon)")
    add("--repeat", type=int, default=1, help="along each axis")
    add("--temperature", type=float, default=3500)
    add("--time-step", type=float, default=0.002, help="in ps")
    add("--steps", type=int, default=25000)
    add("--limit", default="off", help="seconds after which a run ends")
    add("--every", type=int, default=1, help="steps between looks at the closest pair")
    add("--mass", type=float, help="of all atoms; it allows longer steps, and leaves g(r) as it is")
    add("--element", help="of g(r), over the last three quarters (default: the last by name)")
    add("--output", type=Path, help="a table of each shell's radii and each model's g(r)")
    add("--seed", type=int, default=1)
    add("--lmp", default="lmp", help="the command, with its options")
    arguments = parser.parse_args()
    silicon = bulk("Si", a=5.469, cubic=True).repeat(3)
    atoms = ase.io.read(arguments.start, 0) if arguments.start else silicon
    found = []
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            found.append(run(model, atoms, arguments, Path(folder)))
        if len(found) > 1:
            print(f"  g(r) differs from the first by at most {abs(found[-1] - found[0]).max():.3f}")
        if arguments.output:
            np.savetxt(arguments.output, np.c_[SHELLS[:-1], SHELLS[1:], np.transpose(found)])


if __name__ == "__main__":
    main()
