"""Writes the trained model, and tells what the engine finds of that very file."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pair_halo import batch, model_file
from pair_halo.calculator import HaloCalculator
from pair_halo.cli.dimers import DimerScan
from pair_halo.datasets.summary import UNITS
from pair_halo.errors import HaloError
from pair_halo.formats.files import replacing
from pair_halo.training.examples import Results, rms
from pair_halo.training.fitting import Fit
from pair_halo.training.model.graphs import subset

_AGREEMENT = 1e-3  # eV/A, or of the forces' RMS if that is more
_TIMED_ATOMS = 20000


def _by_engine(calculator: HaloCalculator, structures: batch.Structures) -> Results:
    results = batch.evaluate(calculator, structures)
    return Results(results.energy / structures.sizes, results.forces, results.stress)


def speed_of(calculator: HaloCalculator, sample: batch.Structures) -> str:
    count = -(-_TIMED_ATOMS * len(sample.sizes) // len(sample.positions))
    structures = subset(sample, np.resize(np.arange(len(sample.sizes)), count))
    batch.evaluate(calculator, structures)  # which allocates
    start = time.perf_counter()
    batch.evaluate(calculator, structures)
    each = 1e6 * (time.perf_counter() - start) / len(structures.positions)
    where = "one core" if calculator.engine.device == "cpu" else "the GPU"
    return f"Speed on {where}, with a new neighbour search: {each:.2g} µs an atom"


def write_and_report(
    content: model_file.ModelFile, path: Path, fits: Sequence[Fit], validation: np.ndarray
) -> Iterator[str]:
    examples, device = fits[0].examples, fits[0].network.device.type
    structures = subset(examples.frames.structures, validation)
    with replacing(path) as draft:
        model_file.write(draft, content)
        calculator = HaloCalculator(draft, device="cpu" if device == "cpu" else "auto")
        found = _by_engine(calculator, structures)
        trained = np.mean([fit.predict(validation).forces for fit in fits], axis=0)
        if not rms(found.forces - trained) <= _AGREEMENT * max(1, rms(trained)):
            raise HaloError("the engine's forces differ from the trained network's; report this")
    yield f"\nWrote {path}. Its errors on the {len(validation)} validation frames:"
    yield f"{'':<8}{'RMSE':>10}{'MAE':>10}{'labels vary by':>16}"
    for (name, unit), ours, label in zip(
        UNITS.items(), found, examples.labels(validation), strict=True
    ):
        if (is_known := np.isfinite(label)).any():
            errors, spread = (ours - label)[is_known], label[is_known].std()
            yield f"{name:<8}{rms(errors):10.3g}{abs(errors).mean():10.3g}{spread:16.3g}  {unit}"
    yield ""
    yield from DimerScan(path, content.model).summary()
    yield ""
    yield speed_of(calculator, structures)
