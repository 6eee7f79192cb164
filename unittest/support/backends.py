"""The back ends that one test body runs over, and what this machine offers of them."""

import functools
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.requirements import skip_for_want_of


@dataclass(frozen=True)
class Backend:
    name: str
    keywords: str = ""  # of pair_style halo
    flags: tuple = ()  # of lmp
    gpu: bool = False

    def __str__(self):
        return self.name

    @property
    def kokkos(self):
        return "-k" in self.flags

    def style(self, keywords="", precision="double"):
        """What follows `pair_style`, alone or as a sub-style. `precision=None` is the model's."""
        chosen = f"precision {precision}" if precision else ""
        return " ".join(filter(None, ["halo", self.keywords, chosen, keywords]))

    def executable(self):
        """The lmp to run, or a skip if this machine cannot run the back end."""
        lmp = os.environ.get("HALO_LMP") or shutil.which("lmp")
        if not lmp or not plugin_folder():
            skip_for_want_of("lammps", "needs lmp and the plugin: source build/env.sh")
        if self.gpu and not has_gpu():
            skip_for_want_of("gpu", "needs a GPU and a build with CUDA")
        if not self.kokkos:
            return lmp
        lmp = os.environ.get("HALO_KOKKOS_LMP") or lmp
        apis = kokkos_apis(lmp) if (plugin_folder() / "libpair_halo_kokkos.so").exists() else ""
        if not self.gpu and "CUDA" in apis:
            pytest.skip("this LAMMPS runs halo/kk on the GPU, which the back end kk tests")
        if not apis or (self.gpu and "CUDA" not in apis):
            kind = "CUDA" if self.gpu else "the host"
            skip_for_want_of("kokkos", f"needs a LAMMPS with Kokkos for {kind}")
        return lmp


REFERENCE = Backend("reference", "device cpu kernels reference")
CPU = Backend("cpu", "device cpu")
CUDA = Backend("cuda", "device cuda", gpu=True)
KK = Backend("kk", flags=("-k", "on", "g", "1", "-sf", "kk"), gpu=True)
KK_HOST = Backend("kkhost", flags=("-k", "on", "t", "1", "-sf", "kk"))
BACKENDS = {backend.name: backend for backend in (REFERENCE, CPU, CUDA, KK, KK_HOST)}


def backend_params(*names):
    """Parameters for the named back ends, or all, with those on a GPU marked `gpu`."""
    chosen = [BACKENDS[name] for name in names or BACKENDS]
    return [pytest.param(b, id=b.name, marks=[pytest.mark.gpu] if b.gpu else []) for b in chosen]


def on_backends(*names):
    """Runs a test, whose argument is `backend`, over these back ends only."""
    return pytest.mark.parametrize("backend", backend_params(*names))


def plugin_folder():
    folders = [Path(folder) for folder in os.environ.get("LAMMPS_PLUGIN_PATH", "").split(":")]
    return next((folder for folder in folders if (folder / "haloplugin.so").exists()), None)


def _output_of(*command):
    try:
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout
    except OSError:
        return ""


@functools.cache
def has_gpu():
    if "GPU 0" not in _output_of("nvidia-smi", "-L"):
        return False
    return b".nv_fatbin" in (plugin_folder() / "libpair_halo.so").read_bytes()


@functools.cache
def _help_of(lmp):
    return _output_of(lmp, "-h")


def require_style(backend, style, package):
    if style not in _help_of(backend.executable()).split():
        skip_for_want_of("packages", f"needs a LAMMPS whose {package} package has {style}")


def kokkos_apis(lmp):
    """As `lmp -h` lists them, e.g. "CUDA Serial"; empty without Kokkos."""
    return _help_of(lmp).partition("KOKKOS package API:")[2].partition("\n")[0].strip()
