"""Disturbs the parameters of MoS2.mx2, fits them back to forces, and writes a parameter file."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import ase.build
import ase.io
import numpy as np
import torch
from ase import Atoms
from ase.io.formats import UnknownFileTypeError
from scipy.optimize import least_squares
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import pair_halo.torch as halo
from pair_halo.calculator import HaloCalculator
from pair_halo.errors import HaloError
from pair_halo.training import StillingerWeberMX2

NOISE = 1e-3  # eV/Å: the error of the labels that the last column is worked out for


def rattled_sheets() -> list[Atoms]:
    """Three small sheets, labelled by the native kernels."""
    frames = []
    for seed, spacing in enumerate((3.1, 3.2, 3.3)):
        sheet = ase.build.mx2("MoS2", a=spacing, size=(4, 4, 1), vacuum=10)
        sheet.rattle(0.1, seed=seed)
        sheet.calc = HaloCalculator("MoS2.mx2", device="cpu")
        sheet.get_forces()
        frames.append(sheet)
    return frames


def forces_of(frames: Sequence[Atoms]) -> np.ndarray:
    if not frames:
        raise HaloError("there is no structure to fit")
    for index, frame in enumerate(frames):
        if frame.calc is None or "forces" not in frame.calc.results:
            raise HaloError(f"structure {index} has no forces")
        if not np.isfinite(frame.calc.results["forces"]).all():
            raise HaloError(f"structure {index} has a force that is not finite")
    return np.concatenate([frame.calc.results["forces"] for frame in frames])


def trainable(layer: StillingerWeberMX2) -> dict[str, torch.Tensor]:
    return {name: x for name, x in layer.named_parameters() if x.requires_grad}


def disturb(layer: StillingerWeberMX2, fraction: float, seed: int) -> None:
    """Moves each trainable value up or down by `fraction` of itself."""
    random = np.random.default_rng(seed)
    for x in trainable(layer).values():
        x.data *= torch.tensor(1 + fraction * random.choice([-1, 1], len(x)))


def fit(layer: StillingerWeberMX2, graph: halo.Graph, forces: np.ndarray) -> np.ndarray:
    """Levenberg-Marquardt. Returns the relative standard errors, for labels that err by 1 eV/Å."""
    parameters = list(trainable(layer).values())
    start = parameters_to_vector(parameters).detach()
    if forces.size < len(start):
        raise HaloError(f"{forces.size} force components cannot fix {len(start)} parameters")

    # The unknowns are logarithms, so no value changes its sign.
    def residuals(logs: np.ndarray, training: bool = False) -> torch.Tensor:
        vector_to_parameters(start * torch.tensor(logs).exp(), parameters)
        return (halo.predict(layer, graph, training).forces - torch.tensor(forces)).flatten()

    def jacobian(logs: np.ndarray) -> np.ndarray:
        # J^T w is linear in w, so its gradients give J with one pass for each parameter.
        errors = residuals(logs, training=True)
        w = torch.zeros_like(errors, requires_grad=True)
        products = torch.cat(torch.autograd.grad(errors, parameters, w, create_graph=True))
        columns = [torch.autograd.grad(x, w, retain_graph=True)[0] for x in products]
        return (torch.stack(columns, 1) * parameters_to_vector(parameters).detach()).numpy()

    tolerances = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
    found = least_squares(residuals, np.zeros(len(start)), jacobian, method="lm", **tolerances)
    residuals(found.x)
    matters = found.jac.any(axis=0)
    errors = np.full(len(start), np.inf)
    errors[matters] = np.linalg.norm(np.linalg.pinv(found.jac[:, matters]), axis=1)
    return errors


def labels(layer: StillingerWeberMX2) -> list[str]:
    m, x = layer.elements
    rows = {3: (f"{m}-{m}", f"{m}-{x}", f"{x}-{x}"), 2: (f"{x}-{m}-{x}", f"{m}-{x}-{m}")}
    named = trainable(layer).items()
    return [f"{name.rstrip('_')} {row}" for name, values in named for row in rows[len(values)]]


def recover(frames: Sequence[Atoms], output: Path, seed: int) -> None:
    forces = forces_of(frames)
    layer = StillingerWeberMX2("MoS2.mx2")
    graph = halo.batch([layer.graph(frame) for frame in frames])

    def state(title: str) -> np.ndarray:
        error = np.sqrt(np.square(halo.predict(layer, graph).forces.numpy() - forces).mean())
        print(f"RMS force error, {title}: {error:.1e} eV/A")
        return parameters_to_vector(trainable(layer).values()).detach().numpy()

    published = state("published")
    disturb(layer, 0.05, seed)
    disturbed = state("disturbed")
    errors = NOISE * fit(layer, graph, forces)
    fitted = state("fitted")
    layer.write(output)

    print(f"\n{'':<18} published  disturbed     fitted   off by  if labels err by {NOISE} eV/A")
    for name, *values, error in zip(
        labels(layer), published, disturbed, fitted, errors, strict=True
    ):
        off = f"{abs(values[2] / values[0] - 1):8.0e} {error:8.0e}"
        print(f"{name:<17}", *(f"{x:10.6f}" for x in values), off if error < np.inf else "  unused")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the parameter file to write")
    parser.add_argument("--data", type=Path, help="structures with forces, in a format of ASE's")
    parser.add_argument("--seed", type=int, default=0, help="of the disturbance")
    options = parser.parse_args()
    try:
        frames = ase.io.read(options.data, ":") if options.data else rattled_sheets()
        recover(frames, options.output, options.seed)
    except UnknownFileTypeError as error:
        raise SystemExit(f"ASE cannot read {options.data}: {error}") from None
    except (HaloError, OSError) as error:
        raise SystemExit(error) from None
