"""Times hippynn's network, called directly for the energy and the pair gradients.

It has frozen weights, its fastest kernels and a ready pair list, and pays for no ghosts, lists or
integration. No route of hippynn into LAMMPS can therefore be faster.
"""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch

import cores
from floor import Machine, Work, count_work
from seeded_models import energy_node, import_hippynn
from workloads import SENSITIVITIES, System, Workload

# Triton tunes its kernels on the first system that it sees. This many atoms fill a GPU.
TUNING_ATOMS = 4000


@dataclass(frozen=True)
class PeerResult:
    seconds: float
    energy: float
    force_norm: float
    work: Work


def _import_hippynn(device: str) -> Any:
    if device == "cpu":
        os.environ["NUMBA_NUM_THREADS"] = "1"
        torch.set_num_threads(1)
    hippynn = import_hippynn(with_numba=device == "cpu")
    hippynn.settings.WARN_LOW_DISTANCES = False  # the check waits for the device
    hippynn.custom_kernels.set_custom_kernels("triton" if device == "cuda" else "numba")
    return hippynn


def _seconds(call: Callable[[], Any], device: str, repeats: int) -> float:
    """The median time of `call`, after one call that warms up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        call()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def _shorten_triton_trials() -> None:
    """Triton's tuner spends 0.1 s on each of some 200 variants; three launches rank them too."""
    from hippynn.custom_kernels import env_triton

    def trial(launch: Callable[[], None], quantiles: tuple[float, ...]) -> list[float]:
        launch()
        events = [torch.cuda.Event(enable_timing=True) for _ in range(3)]
        for event in events[:-1]:
            event.record()
            launch()
        events[-1].record()
        torch.cuda.synchronize()
        best = min(events[0].elapsed_time(events[1]), events[1].elapsed_time(events[2]))
        return [best] * len(quantiles)

    for name in ("envsum", "sensesum", "featsum"):
        getattr(env_triton, f"{name}_kernel").do_bench = trial


def _compile_triton_kernel(
    name: str, sensitivities: int, width: int, atoms: int, pairs: int
) -> None:
    kernels = _import_hippynn("cuda").custom_kernels
    _shorten_triton_trials()
    sense = torch.zeros(pairs, sensitivities, device="cuda")
    features = torch.zeros(atoms, width, device="cuda")
    environment = torch.zeros(atoms, sensitivities, width, device="cuda")
    first = torch.arange(pairs, device="cuda") % atoms
    operands = {
        "envsum": (sense, features),
        "sensesum": (environment, features),
        "featsum": (environment, sense),
    }
    getattr(kernels, name)(*operands[name], first, first.clone())


def _compile_triton_kernels(workloads: list[Workload]) -> None:
    """Fill Triton's disk cache on all cores; one process would compile for minutes."""
    tasks = set()
    for workload in workloads:
        system = workload.material.build(TUNING_ATOMS)
        # Triton compiles apart for counts that 16 divides, so small stand-ins keep the remainder.
        counts = 32 + system.atoms % 16, 64 + len(system.pairs(workload.cutoff)[0]) % 16
        for layer, width in enumerate(workload.input_widths()):
            for name in ("envsum", "sensesum", "featsum")[: 3 if layer else 2]:
                tasks.add((name, SENSITIVITIES * workload.components, width, *counts))
    largest_first = sorted(tasks, key=lambda task: -task[1] * task[2])
    workers = min(len(tasks), len(os.sched_getaffinity(0)))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(_compile_triton_kernel, *task) for task in largest_first]
        _import_hippynn("cuda")  # while they work
        for job in jobs:
            job.result()


def _measure_machine(device: str) -> Machine:
    size, elements = (8192, 2**28) if device == "cuda" else (1024, 2**25)
    matrix = torch.rand(size, size, device=device)
    source, target = torch.ones(2, elements, device=device)

    def product_flops() -> float:
        return 2 * size**3 / _seconds(lambda: matrix @ matrix, device, 3)

    vector_flops = matrix_flops = product_flops()
    if device == "cuda":
        matrix = matrix.half()
        # Three half-precision products make one that is as accurate as float32.
        matrix_flops = max(vector_flops, product_flops() / 3)
    else:
        # PyTorch's BLAS is below the peak on some processors, so NumPy's gets a try too. Its best
        # trial counts: a shared core can run at half speed for a while.
        vector_flops = matrix_flops = max(vector_flops, float(cores.product_flops(size).max()))
    bandwidth = 2 * 4 * elements / _seconds(lambda: target.copy_(source), device, 3)
    return Machine(vector_flops, matrix_flops, bandwidth)


class Peer:
    def __init__(self, device: str, workloads: list[Workload]) -> None:
        self.device = device
        if device == "cuda":
            print("Compiling hippynn's Triton kernels", flush=True)
            _compile_triton_kernels(workloads)
        self.version = _import_hippynn(device).__version__
        if device == "cuda":
            print("Tuning them", flush=True)
            _shorten_triton_trials()
            for workload in workloads:
                self._prepare(workload, workload.material.build(TUNING_ATOMS))[0]()
        self.machine = _measure_machine(device)
        torch.cuda.empty_cache()

    def _prepare(self, workload: Workload, system: System) -> tuple[Callable[[], Any], Any, Any]:
        """The call to time, the network, and the pair list."""
        energy = energy_node(workload)
        network, head = (
            node.torch_module.to(self.device).requires_grad_(False)
            for node in (energy.parents[0], energy)
        )
        first, second, vectors = (
            torch.tensor(array, device=self.device) for array in system.pairs(workload.cutoff)
        )
        vectors = vectors.float().requires_grad_()
        species = torch.tensor(system.species, device=self.device)
        one_hot = torch.nn.functional.one_hot(species, len(system.elements)).float()

        def step() -> tuple[Any, Any]:
            directions = () if workload.components == 1 else (vectors,)
            features = network(one_hot, first, second, vectors.norm(dim=1), *directions)
            total = sum(layer(z).sum() for layer, z in zip(head.layers, features, strict=True))
            return total, torch.autograd.grad(total, vectors)[0]

        return step, network, (first, second, vectors.detach())

    def measure(self, workload: Workload, system: System) -> PeerResult | None:
        """None if the system does not fit into the GPU."""
        try:
            step, network, (first, second, vectors) = self._prepare(workload, system)
            energy, gradients = step()
            seconds = _seconds(step, self.device, 7 if self.device == "cuda" else 3)
        except torch.cuda.OutOfMemoryError:
            return None
        finally:
            torch.cuda.empty_cache()
        forces = gradients.new_zeros(system.atoms, 3)
        forces.index_add_(0, first, gradients).index_add_(0, second, -gradients)
        sense = network.sensitivity_layers[0](vectors[:100_000].norm(dim=1))
        active = (sense > 1e-7 * sense.amax(dim=1, keepdim=True)).sum().item() / len(sense)
        work = count_work(workload, len(first) / system.atoms, active, self.machine)
        return PeerResult(seconds, energy.item(), forces.norm().item(), work)
