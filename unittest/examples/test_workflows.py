"""The examples that put the style under another of LAMMPS's tools, beside pair_style sw."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import processes
from support.backends import CPU, require_style

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
STILLINGER_WEBER = ("-var", "model", "Si.sw", "-var", "a", "5.431")


@pytest.fixture
def run(tmp_path):
    def run_example(name, *flags, ranks=1, style=None):
        """Returns what LAMMPS printed, and the example's folder. `style` replaces halo."""
        for needed in (name, "water"):
            shutil.copytree(EXAMPLES / needed, tmp_path / needed, dirs_exist_ok=True)
        script = tmp_path / name / f"in.{name}"
        if style:
            script.write_text(re.sub("pair_style .*", f"pair_style {style}", script.read_text()))
        process = processes.start(CPU.executable(), ranks, [*flags, "-in", script], script.parent)
        output = processes.read_output(process, timeout=300)
        assert process.returncode == 0, output
        return output, script.parent

    return run_example


def printed_by(script, folder):
    return subprocess.check_output([sys.executable, script], cwd=folder, text=True)


def test_neb_finds_the_barrier_of_pair_style_sw(run):
    def barriers(style):
        output, _ = run("neb", "-partition", "3x1", ranks=3, style=style)
        return np.array(re.findall(r"^ +\d+ .*", output, re.M)[-1].split()[6:8], float)

    expected = barriers("sw")
    assert expected.min() > 0.1
    assert barriers(None) == pytest.approx(expected, abs=1e-3)


def test_dynamical_matrix_is_that_of_pair_style_sw(run):
    require_style(CPU, "dynamical_matrix", "PHONON")

    def matrix(style):
        return np.loadtxt(
            run("phonons", *STILLINGER_WEBER, style=style)[1] / "dynamical-matrix.txt"
        )

    expected = matrix("sw")
    assert matrix(None) == pytest.approx(expected, abs=1e-8 * np.abs(expected).max())


def test_silicons_phonons_are_near_the_measured_ones(run):
    require_style(CPU, "dynamical_matrix", "PHONON")
    lines = printed_by("frequencies.py", run("phonons")[1])
    terahertz, modes = np.array(re.findall(r"(\S+) THz, (\d+)", lines), float).T
    assert list(modes) == [3, 6, 6, 6, 3]  # by symmetry: Gamma, X, X, X, Gamma
    # Neutron scattering gives 4.5, 12.3 and 13.9 THz at X, and 15.5 at Gamma.
    assert terahertz == pytest.approx([0, 4.5, 12.3, 13.9, 15.5], abs=1.1)


@pytest.mark.parametrize("ranks", [1, 2])
def test_work_of_a_colvars_restraint_is_the_energy_gained(run, ranks):
    require_style(CPU, "colvars", "COLVARS")
    output, folder = run("colvars", ranks=ranks)
    total = [float(value) for value in re.findall(r"^ +\d+ +\S+ +\S+ +(-\S+) *$", output, re.M)]
    _, distance, work = np.loadtxt(folder / "pull.colvars.traj")[-1]
    assert distance == pytest.approx(3.0, abs=0.15)
    assert total[-1] - total[0] == pytest.approx(work, rel=0.02)


def test_path_integral_gives_water_its_zero_point_motion(run):
    output, _ = run("pimd", "-partition", "4x1", "-var", "steps", "200", ranks=4)
    classical = 1.5 * 8.617333e-5 * 300
    # Four beads cannot give more than four times the classical value.
    assert 1.5 < float(re.search(r"kinetic energy (\S+)", output)[1]) / classical < 4


def test_python_drives_lammps_to_silicons_bulk_modulus(tmp_path):
    CPU.executable()
    printed = printed_by(EXAMPLES / "python/equation_of_state.py", tmp_path)
    a, modulus = map(float, re.search(r"constant (\S+) A, bulk modulus (\S+)", printed).groups())
    # From the DFT data of Zuo et al.: (C11 + 2 C12) / 3 with 153 and 57 GPa.
    assert a == pytest.approx(5.4687, abs=0.01)
    assert modulus == pytest.approx(89, abs=10)


@pytest.mark.parametrize(
    ("model", "papers"),
    [
        ("Si.hipnn Si Si", {"Lubbers2018", "Chigaev2023"}),
        ("Si.sw Si Si", {"Stillinger1985"}),
        ("MoS2.mx2 Mo S", {"Stillinger1985", "Wen2017"}),
    ],
)
def test_papers_behind_a_model_are_cited(tmp_path, model, papers):
    script = "units metal\nregion box block 0 9 0 9 0 9\ncreate_box 2 box\npair_style halo\n"
    subprocess.run(
        [CPU.executable(), "-cite", "cited.bib"],
        input=f"{script}pair_coeff * * {model}\n".encode(),
        cwd=tmp_path,
        env=processes.MPI_DEFAULTS | os.environ,
        check=True,
    )
    assert set(re.findall(r"@Article\{(\w+)", (tmp_path / "cited.bib").read_text())) == papers
