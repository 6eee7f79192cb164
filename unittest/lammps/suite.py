"""The models that every script is tried with."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from support.backends import CPU, REFERENCE, on_backends, plugin_folder
from support.lammps import assert_same, measure
from support.requirements import skip_for_want_of
from support.systems import System, diamond

DATA = Path(__file__).parent / "data"

NVE = "velocity all create 300 7 loop geom\nfix move all nve\nneighbor 0.7 bin\n"
# Fast enough for atoms to change their rank, and for a list build every few steps.
DRIFT = NVE + "velocity all set 90 70 50 sum yes\n"
TILED = "comm_style tiled\nfix balance all balance 5 0.9 rcb\n"
SHEAR = np.array([[1, 0, 0], [0.12, 1, 0], [-0.08, 0.1, 1]])

# The reference kernels give the expected values, so they are not among these.
fast_backends = on_backends("cpu", "cuda", "kk", "kkhost")


def water():
    """Eight molecules, turned at random, at the liquid's density."""
    rng = np.random.default_rng(5)
    molecule = np.array([[0, 0, 0], [0.757, 0.586, 0], [-0.757, 0.586, 0]])
    positions = [
        (np.array(site) + 0.5) * 3.104 + molecule @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
        for site in np.ndindex(2, 2, 2)
    ]
    return System(("O", "H", "H") * 8, np.vstack(positions), np.eye(3) * 6.208).rattled(0.03)


def zincblende(first, second, a):
    return diamond(first, second, a).repeated(2, 1, 1).rattled(0.08)


@dataclass(frozen=True)
class Model:
    """A model of two elements, with a periodic system of them."""

    name: str
    file: str
    system: System
    precision: str = "double"
    tolerance: float = 1e-9

    @property
    def elements(self):
        return self.system.elements

    def style(self, backend, keywords=""):
        if self.name == "torch" and not (plugin_folder() / "libhalo_torch.so").exists():
            skip_for_want_of("torch", "needs a build with LibTorch")
        return backend.style(keywords, self.precision)

    def coeff(self, *names, substyle=""):
        return f'pair_coeff * * {substyle} "{self.file}" {" ".join(names or self.elements)}\n'

    def commands(self, backend, keywords=""):
        backend.executable()
        return f"pair_style {self.style(backend, keywords)}\n{self.coeff()}"

    def script(self, lmp, backend, system=None, keywords=""):
        """Reads the system and sets up the style."""
        read = (system or self.system).read_commands(lmp.folder, self.elements)
        return read + self.commands(backend, keywords)

    def state(self, lmp, backend=CPU, system=None, ranks=1, keywords=""):
        script = self.script(lmp, backend, system, keywords)
        return lmp.run(script + measure(), backend, ranks).state()

    def expected(self, lmp, system=None):
        return self.state(lmp, REFERENCE, system)

    def assert_same(self, state, expected):
        largest = np.abs(expected.forces).max(initial=1)
        assert_same(state, expected, self.tolerance * largest)


SW = Model("sw", "CdTe.sw", zincblende("Cd", "Te", 6.48))
HIPNN = Model("hipnn", "water.hipnn", water())
CHARGES = Model("charges", DATA / "alf-charges.hipnn", water())
ENSEMBLE = Model("ensemble", DATA / "ensemble.hipnn", water())
ONE_BLOCK = Model("one-block", "water-hop.hipnn", water(), "mixed", 2e-4)  # as one GPU kernel
TORCH = Model("torch", DATA / "message-passing.pt", zincblende("Si", "C", 5.9), "mixed", 5e-5)


def on_models(*models):
    chosen = models or (SW, HIPNN, CHARGES, TORCH)
    return pytest.mark.parametrize("model", chosen, ids=lambda model: model.name)


def second_rank_elsewhere(lmp):
    """An environment in which the second rank starts in an empty folder."""
    (lmp.folder / "elsewhere").mkdir()
    wrapper = lmp.folder / "wrapper"
    wrapper.write_text(
        '#!/bin/sh\n[ "$OMPI_COMM_WORLD_RANK$PMI_RANK" = 1 ] && cd elsewhere\nexec "$@"\n'
    )
    wrapper.chmod(0o755)
    return {"HALO_LMP_WRAPPER": str(wrapper)}
