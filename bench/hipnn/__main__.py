"""Benchmarks of HIP-NN. Source build/env.sh first; see docs/reference/performance.md."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import extras
import many_gpus
import modes
from interfaces import FEATURES, INTERFACES, interfaces
from nep import MATERIALS, nep
from precision import precision
from report import plot, table
from session import LammpsError, kokkos_lmp, query_gpu
from shapes import SYSTEMS, shapes
from shipped import ROOT, SHIPPED
from workloads import WORKLOADS

# Each measurement, with its default workloads and sizes.
MODES = {
    "compare": (modes.compare, list(WORKLOADS), [32_000, 1000]),
    "interfaces": (interfaces, [], [64, 32_768]),
    "dynamics": (modes.dynamics, [], [32_000, 1000]),
    "ensemble": (modes.ensemble, ["si-ts2", "water-ts2"], [32_000, 1000]),
    "capacity": (modes.capacity, list(modes.LARGEST), []),
    "nep": (nep, [], [1000, 32_768, 1_000_000]),
    "shapes": (shapes, [], [32_000]),
    "precision": (precision, ["water-ts2"], [32_000]),
    "flux": (extras.flux, ["si-ts2"], [32_000, 1000]),
    "coulomb": (extras.coulomb, [], [32_000]),
    "mesh": (extras.mesh, [], [32_000]),
    "flatness": (modes.sizes, ["si-ts2"], [10_000, 32_000, 100_000]),
    "scaling": (modes.scaling, ["si-ts2"], [32_000]),
    "halo": (many_gpus.halo, ["si-ts2", "water-ts2", *many_gpus.TRAINED], [32_000, 262_000]),
    "forecast": (many_gpus.forecast, ["si-ts2", *many_gpus.TRAINED], [1728]),
    "overlap": (many_gpus.overlap, ["si-ts2"], [32_000]),
    "latency": (many_gpus.latency, ["si-ts2"], [4000]),
    "gpus": (many_gpus.gpus, ["si-ts2", "water-ts2"], [32_000]),
}
CPU_MODES = ("flatness", "scaling", "latency", "forecast", "mesh")


def default_style() -> str:
    """The fastest that this machine and LAMMPS offer."""
    if not shutil.which("nvidia-smi") or subprocess.call(["nvidia-smi"], stdout=subprocess.DEVNULL):
        return "cpu"
    features = subprocess.check_output([kokkos_lmp(), "-h"], text=True)
    return "halo/kk" if re.search(r"KOKKOS package API:.*CUDA", features) else "cuda"


def hardware(style: str) -> str:
    if style != "cpu":
        return query_gpu("name")
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return names[0] if names else platform.machine()


def positive(word: str) -> int:
    if int(word) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(word)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python bench/hipnn", description=__doc__)
    commands = parser.add_subparsers(dest="mode", metavar="MODE")
    for name, (measure, workloads, atoms) in MODES.items():
        summary = (measure.__doc__ or "").splitlines()[0]
        add = commands.add_parser(name, help=summary, description=measure.__doc__).add_argument
        if workloads:
            shipped = SHIPPED if name in ("capacity", "flatness", "precision") else {}
            trained = many_gpus.TRAINED if measure.__module__ == "many_gpus" else {}
            choices = [*WORKLOADS, *shipped, *trained]
            add("--workloads", nargs="+", choices=choices, default=workloads)
        add(
            "--atoms",
            nargs="+",
            type=int,
            help=f"approximate sizes (default: {atoms or 'by model'})",
        )
        add("--style", choices=["halo/kk", "cuda", "cpu"], help="cuda and cpu: the plain style")
        add("--keywords", default="", help='for pair_style, such as "memory 70"')
        tested = "fast" if name == "precision" else None
        add("--precision", choices=["mixed", "double", "fast"], default=tested)
        add("--memory", type=float, metavar="GB", help="the model's budget; LAMMPS takes more")
        add("--seconds", type=float, default=0.5, help="to time each case for, at least 20 steps")
        add("--no-pair-time", dest="pair_time", action="store_false", help="spares halo/kk a run")
        add("--models", type=Path, default=ROOT / "build/bench", help="keeps exported models")
        add("--json", type=Path, help="where to save the results")
        if name == "compare":
            add("--no-peer", dest="peer", action="store_false", help="time the plugin alone")
        if name == "interfaces":
            add("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
            add("--interfaces", nargs="*", choices=INTERFACES, default=INTERFACES)
            add("--ranks", nargs="+", type=positive, default=[], help="of plain halo on one GPU")
        if name == "nep":
            add("--gpumd", type=Path, required=True, help="the program")
            add("--material", choices=MATERIALS, default="silicon")
            add(
                "--model", type=Path, nargs="+", help=".hipnn files (default: the shipped -hop one)"
            )
            add("--potential", type=Path, nargs="+", required=True, help="NEP files")
            add("--test", type=Path, help="labelled frames, for the errors")
            add("--steps", type=positive, help="of a run (default: 100 to 1,000, by size)")
            add("--runs", type=positive, default=3, help="of which the median counts")
        if name == "shapes":
            add("--baseline", type=Path, required=True, help="the other build's plugin folder")
            add(
                "--workloads", nargs="+", choices=[*WORKLOADS, *SHIPPED], default=[], help="instead"
            )
            add("--model", type=Path, nargs="+", default=[], help="instead: .hipnn files")
            add("--material", choices=SYSTEMS, default="silicon", help="of those files")
            add("--count", type=positive, default=12)
            add("--seed", type=int, default=0)
            add("--widths", nargs=2, type=positive, default=[8, 48], metavar=("LEAST", "MOST"))
        if name == "precision":
            add("--shipped", nargs="*", choices=SHIPPED, default=list(SHIPPED), help="to check")
            add("--steps", type=int, default=100_000, help="of each NVE run; 0 for none")
            add("--drift-atoms", type=positive, default=1000, help="for the error and the drift")
        if name == "scaling":
            add("--ranks", nargs="+", type=int, default=[1, 2, 4, 8, 16])
        if name == "mesh":
            add("--ranks", nargs="+", type=positive, default=[1, 8])
        if name == "latency":
            add("--ranks", nargs="+", type=int, default=[8])
            add("--delays", nargs=2, type=float, default=[0, 2], metavar="MS", help="to compare")
        if name == "forecast":
            add("--delay", type=float, default=2, metavar="MS", help="of each message")
        if name == "overlap":
            add("--ranks", type=positive, help="default: 8 on cores, and 1 on a GPU")
        if name == "gpus":
            add("--ranks", nargs="+", type=int, help="default: 1, 2, 4 ... up to this node's GPUs")
            add("--launcher", default="mpirun -np", help='such as "srun -n"')
    add = commands.add_parser(
        "plot", help="Draw rate against size, or error against cost."
    ).add_argument
    add("results", type=Path, nargs="+", help="JSON files of compare and capacity, or of nep")
    add("-o", "--output", type=Path, required=True)

    words = sys.argv[1:]
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help")):
        words.insert(0, "compare")
    return parser.parse_args(words)


def main() -> int:
    options = parse_arguments()
    if options.mode == "plot":
        plot(options.results, options.output)
        return 0
    if not shutil.which("lmp") or "LAMMPS_PLUGIN_PATH" not in os.environ:
        sys.exit("lmp or the plugin is not at hand: source build/env.sh first")

    measure, _, atoms = MODES[options.mode]
    options.style = options.style or ("cpu" if options.mode in CPU_MODES else default_style())
    if options.style == "cpu" and (1000 in atoms or measure in (shapes, precision)):
        atoms = [1000]  # one core would take hours over hippynn's larger systems
    options.atoms = options.atoms or atoms
    for keyword in ("precision", "memory"):
        if getattr(options, keyword) is not None:
            options.keywords += f" {keyword} {getattr(options, keyword)}"
    options.pair_time &= options.mode == "compare"
    options.models = options.models.resolve()

    result = {"mode": options.mode, "style": options.style, "hardware": hardware(options.style)}
    if options.mode == "nep":
        result["material"] = options.material
    print(", ".join(result.values()), flush=True)
    try:
        rows = measure(options)
    except (LammpsError, OSError, ValueError) as error:
        sys.exit(str(error))
    print(table(rows))
    if options.json:
        options.json.write_text(json.dumps(result | {"rows": rows}) + "\n")
    return int(any(row["failed"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
