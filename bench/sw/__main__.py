"""Times Stillinger-Weber silicon at 1000 K beside LAMMPS's sw. Source build/env.sh first.

One LAMMPS process continues one trajectory, taking the styles in turn, so all see the same machine
and the same kind of configuration. Each figure is the median over the rounds.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

POTENTIAL = Path(__file__).resolve().parents[2] / "potentials/Si.sw"
KOKKOS_FLAGS = ["-k", "on", "g", "1", "-sf", "kk", "-pk", "kokkos", "newton", "on", "neigh", "half"]
WARM_UP_STEPS = 200

SYSTEM = """
clear
units metal
lattice diamond 5.431
region box block 0 {cells} 0 {cells} 0 {cells}
create_box 1 box
create_atoms 1 box
mass 1 28.0855
velocity all create 1000 2025 loop geom
neighbor 1.0 bin
neigh_modify delay 5 every 1
timestep 0.001
fix motion all nve
"""


def styles(gpu: bool) -> list[str]:
    """The peer comes first."""
    halo = "halo" if gpu else "halo device cpu"
    return ["sw", f"{halo} precision double", f"{halo} precision mixed"]


def steps_for(atoms: int, gpu: bool) -> int:
    return min(max((200_000_000 if gpu else 500_000) // atoms, 10), 1000)


def measure(sizes: list[int], gpu: bool, rounds: int, blocking: bool) -> list[tuple[float, float]]:
    """Milliseconds of pair time and of the whole step, for each size and style."""
    script = ""
    for cells in sizes:
        coefficients = f'pair_coeff * * "{POTENTIAL}" Si\n'
        script += SYSTEM.format(cells=cells)
        script += f"pair_style {styles(gpu)[-1]}\n{coefficients}run {WARM_UP_STEPS} post no\n"
        for style in styles(gpu) * rounds:
            script += f"pair_style {style}\n{coefficients}run {steps_for(8 * cells**3, gpu)}\n"
    command = [os.environ.get("HALO_KOKKOS_LMP") or "lmp", *KOKKOS_FLAGS] if gpu else ["lmp"]
    result = subprocess.run(
        [*command, "-nocite", "-log", "none"],
        input=script,
        text=True,
        capture_output=True,
        check=False,
        env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_LAUNCH_BLOCKING": str(int(blocking))},
    )
    if result.returncode != 0:
        sys.exit(f"LAMMPS stopped:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    pattern = r"Loop time of (\S+) .* for (\d+) steps.*\s+Performance[\s\S]*?Pair +\| *(\S+)"
    runs = [
        (1e3 * float(pair) / int(steps), 1e3 * float(loop) / int(steps))
        for loop, steps, pair in re.findall(pattern, result.stdout)
    ]
    count = len(styles(gpu))
    medians = []
    for first in range(0, len(runs), count * rounds):
        for turn in range(count):
            pair, step = zip(*runs[first + turn : first + count * rounds : count], strict=True)
            medians.append((statistics.median(pair), statistics.median(step)))
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(prog="python bench/sw", description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="halo/kk against sw/kk, not one core")
    parser.add_argument("--atoms", nargs="+", type=int, help="approximate sizes")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    atoms = options.atoms or [1000, 1_000_000 if options.gpu else 32_768]
    sizes = [max(round((count / 8) ** (1 / 3)), 1) for count in atoms]

    free = measure(sizes, options.gpu, options.rounds, blocking=False)
    # LAMMPS's timers misplace asynchronous work, so pair time on a GPU needs launches that block.
    blocked = measure(sizes, True, options.rounds, blocking=True) if options.gpu else free

    names = styles(options.gpu)
    print("| atoms | style | pair ms | speed-up | step ms | speed-up |")
    print("|--:|---|--:|--:|--:|--:|")
    for row, ((pair, _), (_, step)) in enumerate(zip(blocked, free, strict=True)):
        size, style = divmod(row, len(names))
        name = re.sub(r"^\w+", r"\g<0>/kk", names[style]) if options.gpu else names[style]
        peer_pair, peer_step = blocked[row - style][0], free[row - style][1]
        print(
            f"| {8 * sizes[size] ** 3:,} | `{name}` | {pair:.3g} | {peer_pair / pair:.1f} "
            f"| {step:.3g} | {peer_step / step:.1f} |"
        )


if __name__ == "__main__":
    main()
