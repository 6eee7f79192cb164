"""Which LAMMPS ./run takes, on machines that are faked by an nvidia-smi and an nvcc."""

import pytest
from installs import ROOT, shell

CHOOSE = f"""
    unset ${{!HALO_@}}
    source "{ROOT}/setup/common.sh"
    source "{ROOT}/setup/choice.sh"
"""


def choice(folder, gpus="", cuda="13.0", cached=None, settings=""):
    nvcc = f"echo Cuda compilation tools, release {cuda}, V{cuda}.88"
    for name, text in {"nvidia-smi": f"printf '%s\\n' {gpus}", "nvcc": nvcc}.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)
    if cached:
        (folder / "pair_halo" / cached).mkdir(parents=True)
        (folder / "pair_halo" / cached / "complete").touch()
    command = (
        f'{settings}\nPATH=$PWD:$PATH\n(choose_lammps; echo "$origin ${{lammps##*/}} $build") || :'
    )
    return shell(CHOOSE + command, folder, XDG_CACHE_HOME=folder).strip()


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({}, "wheel lammps-20250722 build"),
        ({"gpus": "7.0"}, "wheel lammps-20250722 build"),
        ({"gpus": "6.1 9.0"}, "source lammps-20260704-kokkos-cuda build"),
        ({"gpus": "9.0", "cuda": "12.1"}, "source lammps-20250204-kokkos-cuda build"),
        ({"gpus": "9.0", "cuda": "11.8"}, "wheel lammps-20250722 build"),
        (
            {"cached": "lammps-20260704-kokkos-cuda/build"},
            "source lammps-20260704-kokkos-cuda build",
        ),
        ({"gpus": "9.0", "settings": "HALO_KOKKOS=off"}, "wheel lammps-20250722 build"),
        ({"cached": "lammps-20250204/build"}, "source lammps-20250204 build"),
        ({"settings": "HALO_LAMMPS=20250204"}, "source lammps-20250204 build"),
        ({"settings": "HALO_LAMMPS=20260704"}, "source lammps-20260704 build-20260704"),
        ({"settings": "HALO_LAMMPS_FLAGS=-O3"}, "source lammps-20250204 build"),
        ({"gpus": "9.0", "settings": "HALO_KOKKOS_LAMMPS=/own"}, "source lammps-20250204 build"),
    ],
)
def test_choice(tmp_path, machine, expected):
    assert choice(tmp_path, **machine) == expected


@pytest.mark.parametrize(
    "setting", ["HALO_KOKKOS=yes", "HALO_LAMMPS=2025", "HALO_LAMMPS_SOURCE=/no"]
)
def test_bad_setting_is_named(tmp_path, setting):
    name, value = setting.split("=")
    assert choice(tmp_path, settings=setting).startswith(f"error: {name} is {value}")
