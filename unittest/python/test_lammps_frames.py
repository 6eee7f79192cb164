"""LAMMPS's dumps and data files, as the frames of `evaluate` and `compare`."""

import gzip
from pathlib import Path

import ase.io
import pytest
from ase.build import bulk

# Diamond silicon at Stillinger and Weber's minimum.
CRYSTAL = bulk("Si", a=5.431, cubic=True)
ENERGY = -16 * 2.1683


def dump(column="element", word="Si"):
    header = "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n8\nITEM: BOX BOUNDS pp pp pp\n"
    header += "0 5.431\n" * 3 + f"ITEM: ATOMS id {column} fx fy fz x y z\n"
    rows = (f"{k} {word} 0 0 0 {x} {y} {z}\n" for k, (x, y, z) in enumerate(CRYSTAL.positions, 1))
    return header + "".join(rows)


def test_a_dump_gets_no_invented_energy(command):
    text = "ITEM: UNITS\nmetal\n" + f"ITEM: TIME\n0\n{dump()}" * 2 + "\n"
    Path("in.lammpstrj.gz").write_bytes(gzip.compress(text.encode()))
    command("evaluate", "Si.sw", "in.lammpstrj.gz", "-o", "out.xyz")
    frames = ase.io.read("out.xyz", ":")
    assert [atoms.info["halo_energy"] for atoms in frames] == pytest.approx([ENERGY] * 2)
    assert list(frames[0].calc.results) == ["forces"]
    words = "compare", "Si.sw", "in.lammpstrj.gz", "--tolerance", 1e-8
    assert "the label energy is missing" in command(*words, status=1)
    assert "passed" in command(*words, "--skip-missing")


@pytest.mark.parametrize("rest", ["", dump()])
@pytest.mark.parametrize("end", [-3, dump().rindex("8 Si"), dump().index("ITEM: BOX")])
def test_a_truncated_dump_names_its_frame(command, end, rest):
    Path("in.lammpstrj").write_text(dump() * 2 + dump()[:end] + rest)
    printed = command("evaluate", "Si.sw", "in.lammpstrj", "-o", "out.xyz", status=1)
    assert "frame 2 (line 35)" in printed
    assert "truncated" in printed
    assert not Path("out.xyz").exists()


@pytest.mark.parametrize("file_format", ["lammps-dump-text", "lammps-data"])
def test_atom_types_are_no_atomic_numbers(command, file_format):
    if file_format == "lammps-data":
        ase.io.write("in", CRYSTAL, file_format)
    else:
        Path("in").write_text(dump("type", 1))
    words = "in", "--format", file_format, "-o", "out.xyz"
    assert "give --names 1=ELEMENT" in command("evaluate", "water.hipnn", *words, status=1)
    command("evaluate", "Si.sw", *words, "--names", "1=Si")
    found = ase.io.read("out.xyz")
    assert found.get_chemical_formula() == "Si8"
    assert found.info["halo_energy"] == pytest.approx(ENERGY)
