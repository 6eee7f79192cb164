"""Trains with hippynn on energies and forces, on our sums and on its own fastest, in turns.

The peer is Numba on one core, where times are CPU time, and Triton on a GPU.
"""

import argparse
import contextlib
import io
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pair_halo.training import use_in_hippynn

sys.path.insert(0, str(Path(__file__).resolve().parent / "hipnn"))

from report import table
from seeded_models import energy_node, import_hippynn
from workloads import NOISE, NUMBERS, WORKLOADS, Workload

OURS = "pair_halo"
SUMS = ("envsum", "sensesum", "featsum")


def arrays_of(workload: Workload, frames: int, atoms: int) -> dict[str, torch.Tensor]:
    """Rattled copies of the workload's cell, labelled by springs to the unrattled sites."""
    system = workload.material.build(atoms)
    numbers = np.array([NUMBERS[name] for name in system.elements])[system.species]
    shifts = np.random.default_rng(0).normal(scale=NOISE, size=(frames, system.atoms, 3))
    floats = {
        "R": system.positions + shifts,
        "cell": np.tile(system.length * np.eye(3), (frames, 1, 1)),
        "E": np.square(shifts).sum((1, 2))[:, None] / 2,
        "F": -shifts,
    }
    arrays = {name: torch.tensor(x, dtype=torch.get_default_dtype()) for name, x in floats.items()}
    return arrays | {"Z": torch.tensor(np.tile(numbers, (frames, 1)))}


class Training:
    """A seeded run of hippynn's own training loop, with a batch of validation after each epoch."""

    def __init__(self, workload: Workload, steps: int, batch: int, atoms: int, device: str) -> None:
        from hippynn import databases, experiment
        from hippynn.graphs import inputs, loss, physics, targets

        seeded = energy_node(workload).parents[0]
        seeded.torch_module.to(torch.get_default_dtype())  # HIP-HOP's constants are from its import
        positions = inputs.PositionsNode(db_name="R")
        parents = inputs.SpeciesNode(db_name="Z"), positions, inputs.CellNode(db_name="cell")
        network = type(seeded)("network", parents, periodic=True, module=seeded.torch_module)
        energy = targets.HEnergyNode("energy", network, db_name="E")
        forces = physics.GradientNode("forces", (energy, positions), sign=-1, db_name="F")
        total = loss.MSELoss.of_node(energy) / atoms**2 + loss.MSELoss.of_node(forces)
        arrays = arrays_of(workload, (steps + 1) * batch, atoms)
        settings = experiment.SetupParams(
            device,
            stopping_key="loss",
            learning_rate=1e-4,
            batch_size=batch,
            max_epochs=1,
            fraction_train_eval=max(0.1, 1 / steps),  # hippynn fails if this leaves no structure
        )
        with contextlib.redirect_stdout(io.StringIO()):
            modules, names = experiment.assemble_for_training(total, {"loss": total})
            self.database = databases.Database(arrays, **names, seed=0, pin_memory=False)
            self.database.make_explicit_split("valid", torch.arange(batch))
            self.database.split_the_rest("train")
            self.modules, self.controller, self.tracker = experiment.setup_training(
                modules, settings
            )

    def epoch(self, after_step: Callable[[], None] = lambda: None) -> float:
        """Returns the validation loss."""
        from hippynn.experiment.routines import training_loop

        torch.manual_seed(self.tracker.current_epoch)
        with contextlib.redirect_stdout(io.StringIO()):
            training_loop(
                *(self.modules, self.database, self.controller, self.tracker),
                callbacks=None,
                batch_callbacks=[lambda *_: after_step()],
                store_all_better=False,
                store_best=False,
                store_every=0,
                quiet=True,
            )
        return float(self.tracker.epoch_metric_values[-1]["valid"]["loss"])


class Stopwatch:
    """Adds up the time in a set of kernels, which it enters in hippynn's registry as `name`."""

    def __init__(self, kernels: str, now: Callable[[], float]) -> None:
        from hippynn.custom_kernels import MessagePassingKernels as Registry

        self.name, self.now = f"timed {kernels}", now
        self.seconds = dict.fromkeys(SUMS, 0.0)
        self.steps: list[dict[str, float]] = []
        plain = Registry.get_implementation(kernels)
        Registry(self.name, *(self._timed(name, getattr(plain, f"{name}_impl")) for name in SUMS))

    def _timed(self, name: str, kernel: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        def timed(*arguments: torch.Tensor) -> torch.Tensor:
            start = self.now()
            result = kernel(*arguments)
            self.seconds[name] += self.now() - start
            return result

        return timed

    def reset(self) -> None:
        self.seconds = dict.fromkeys(SUMS, 0.0)

    def end_step(self) -> None:
        self.steps.append(self.seconds | {"sums": sum(self.seconds.values())})
        self.reset()

    def median_ms(self, name: str) -> float:
        return 1e3 * statistics.median(step[name] for step in self.steps)


def gpu_clock() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def compare(
    workload: Workload, watches: dict[str, Stopwatch], options: argparse.Namespace
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A row for the sums in a step, and one for the epoch, which runs without the stopwatch."""
    from hippynn import set_custom_kernels

    sizes = options.steps, options.batch, options.atoms
    runs = {kernels: Training(workload, *sizes, options.device) for kernels in watches}
    epochs: dict[str, list[float]] = {kernels: [] for kernels in watches}
    losses: dict[str, list[float]] = {kernels: [] for kernels in watches}
    for turn in range(options.turns + 1):  # the first compiles the peer's kernels
        for kernels, watch in watches.items():
            set_custom_kernels(kernels)
            start = watch.now()
            losses[kernels].append(runs[kernels].epoch())
            if turn == 0:
                watch.steps.clear()
                continue
            epochs[kernels].append(watch.now() - start)
            set_custom_kernels(watch.name)
            watch.reset()
            runs[kernels].epoch(watch.end_step)

    (ours, our_watch), (peer, peer_watch) = watches.items()
    atoms = options.batch * workload.material.build(options.atoms).atoms
    step: dict[str, Any] = {"workload": workload.name, "atoms": atoms}
    for name in SUMS:
        step[f"{name}_ms"] = f"{our_watch.median_ms(name):.1f} / {peer_watch.median_ms(name):.1f}"
    step |= {"ms": our_watch.median_ms("sums"), f"{peer}_ms": peer_watch.median_ms("sums")}
    step["share"] = step["ms"] / step[f"{peer}_ms"]
    seconds, peer_seconds = map(statistics.median, epochs.values())
    epoch = {"workload": workload.name, "s": seconds, f"{peer}_s": peer_seconds}
    difference = np.abs(np.divide(losses[ours], losses[peer]) - 1).max()
    return step, epoch | {"share": seconds / peer_seconds, "losses_differ": f"{difference:.0e}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_device = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default_device)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--atoms", type=int, default=80, help="of a structure, roughly")
    parser.add_argument("--batch", type=int, help="structures in a step: 2, or 64 on a GPU")
    parser.add_argument("--steps", type=int, default=4, help="in an epoch")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--double", action="store_true", help="float64 in place of float32")
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    options.batch = options.batch or (64 if on_gpu else 2)
    if not on_gpu:
        os.environ["NUMBA_NUM_THREADS"] = "1"
        torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64 if options.double else torch.float32)

    hippynn = import_hippynn(with_numba=not on_gpu)
    hippynn.settings.WARN_LOW_DISTANCES = False
    hippynn.settings.PROGRESS = None
    use_in_hippynn()
    warnings.filterwarnings("ignore", "Using non-standard custom kernel")
    peer, now = ("triton", gpu_clock) if on_gpu else ("numba", time.process_time)
    watches = {kernels: Stopwatch(kernels, now) for kernels in (OURS, peer)}
    rows = [compare(WORKLOADS[name], watches, options) for name in options.workloads]
    print(f"The sums in a step, ours / {peer}:\n{table([row[0] for row in rows])}\n")
    print(f"An epoch of {options.steps} steps and validation:\n{table([row[1] for row in rows])}")


if __name__ == "__main__":
    main()
