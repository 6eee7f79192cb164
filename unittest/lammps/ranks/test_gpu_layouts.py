"""A trajectory on the GPU, however it is split, packed and chunked, equals that of one CPU rank."""

import functools
import re
from dataclasses import replace

import pytest
from suite import CHARGES, DRIFT, ENSEMBLE, HIPNN, ONE_BLOCK, TILED, on_models, water

from support.backends import CPU, on_backends
from support.lammps import assert_same, measure

# ranks, keywords, commands
LAYOUTS = {
    "1": (1, "", ""),
    "1-unfolded": (1, "fold no", ""),
    "1-unfolded-host-packing": (1, "fold no pack host", ""),
    "1-unfolded-overlapped": (1, "fold no overlap yes", ""),
    "2": (2, "", ""),
    "2-overlapped": (2, "overlap yes", ""),
    "2-host-packing": (2, "pack host", ""),
    "2-relayed": (2, "exchange lammps", ""),
    "2-tiled": (2, "", TILED),
    "4": (4, "", ""),
    "4-unfolded": (4, "pack device fold no", ""),
    "4-tiled": (4, "", TILED),
    "8": (8, "", ""),
}


@functools.cache
def system():
    return water().repeated(6, 5, 5).rattled(0.02)


def script(lmp, backend, keywords="", after=""):
    return HIPNN.script(lmp, backend, system(), keywords) + DRIFT + after + measure(steps=20)


@pytest.fixture(scope="module")
def known():
    return {}


@pytest.mark.parametrize("layout", LAYOUTS)
@on_backends("kk", "cuda")
def test_equals_one_cpu_rank(lmp, known, backend, layout):
    ranks, keywords, after = LAYOUTS[layout]
    whole = lmp.run(script(lmp, backend, keywords, after), backend, ranks).state()
    if not known:
        known["cpu"] = lmp.run(script(lmp, CPU), CPU).state()
    assert_same(whole, known["cpu"], 1e-8)
    assert re.search(f"device cuda .* {ranks} ranks? per GPU", whole.log)

    budget = 0.75e-6 * whole.kilobytes_per_atom * len(whole.ids) / ranks
    chunked = lmp.run(script(lmp, backend, f"{keywords} memory {budget}", after), backend, ranks)
    assert chunked.state().kilobytes_per_atom < 0.9 * whole.kilobytes_per_atom
    assert_same(chunked.state(), known["cpu"], 1e-8)


@on_models(HIPNN, CHARGES, ENSEMBLE, ONE_BLOCK)
@on_backends("kk", "cuda")
def test_every_overlap_follows_the_folded_trajectory(lmp, backend, model):
    """Kernels that run side by side can race only if they last. One wrong step would show."""
    model = replace(model, precision="mixed", tolerance=2e-4)
    large = water().repeated(12, 10, 10).rattled(0.02)
    motion = DRIFT + "timestep 0.00025\n" + measure(steps=50)  # past the first turn of each overlap

    def last_state(ranks, keywords=""):
        script = "newton off\n" + model.script(lmp, backend, large, keywords) + motion
        return lmp.run(script, backend, ranks).state()

    folded = last_state(1)
    model.assert_same(last_state(1, "fold no"), folded)
    model.assert_same(last_state(1, "fold no positions direct"), folded)
    model.assert_same(last_state(2), folded)
