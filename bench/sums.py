"""Times envsum, sensesum and featsum beside hippynn's fastest kernels, in float32."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import hippynn
import torch

import pair_halo.torch as halo

sys.path.insert(0, str(Path(__file__).resolve().parent / "hipnn"))

from report import table
from workloads import SENSITIVITIES, WORKLOADS


def least_time(function: Callable[..., torch.Tensor], arguments: Sequence[torch.Tensor]) -> float:
    times = []
    for _ in range(7):
        start = time.perf_counter()
        function(*arguments).flatten()[0].item()  # waits for the GPU
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--workloads", nargs="+", choices=WORKLOADS, default=["si-ts2", "water-plain"]
    )
    parser.add_argument("--atoms", type=int, default=32_000 if device == "cuda" else 1000)
    options = parser.parse_args()
    if not halo.sums.HAS_NATIVE_KERNELS:
        sys.exit("needs libhalo_torch: source build/env.sh")
    hippynn.custom_kernels.set_custom_kernels("triton" if device == "cuda" else "numba")

    rows = []
    for workload in (WORKLOADS[name] for name in options.workloads):
        system = workload.material.build(options.atoms)
        pairs = [torch.tensor(atoms, device=device) for atoms in system.pairs(workload.cutoff)[:2]]
        sense = torch.randn(len(pairs[0]), workload.components * SENSITIVITIES, device=device)
        features = torch.randn(system.atoms, workload.features, device=device)
        env = halo.envsum(sense, features, *pairs)
        sums = {"envsum": (sense, features), "sensesum": (env, features), "featsum": (env, sense)}
        for name, factors in sums.items():
            ours, theirs = (
                1e3 * least_time(getattr(module, name), [*factors, *pairs])
                for module in (halo, hippynn.custom_kernels)
            )
            times = {"ms": ours, "hippynn_ms": theirs, "ratio": theirs / ours}
            rows.append({"workload": workload.name, "atoms": system.atoms, "sum": name, **times})
    print(table(rows))


if __name__ == "__main__":
    main()
