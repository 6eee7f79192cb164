"""Drives LAMMPS from Python: silicon's lattice constant and bulk modulus from energy and volume."""

import numpy as np
from lammps import lammps

GPA_PER_EV_PER_CUBIC_ANGSTROM = 160.21766

lmp = lammps(cmdargs=["-log", "none", "-screen", "none"])
lmp.commands_string("""
    units        metal
    lattice      diamond 5.47
    region       box block 0 1 0 1 0 1
    create_box   1 box
    create_atoms 1 box
    mass         1 28.0855
    pair_style   halo precision double
    pair_coeff   * * Si.hipnn Si
""")

volumes, energies = [], []
for a in np.linspace(5.40, 5.54, 8):
    lmp.command(f"change_box all x final 0 {a} y final 0 {a} z final 0 {a} remap units box")
    lmp.command("run 0")
    volumes.append(lmp.get_thermo("vol"))
    energies.append(lmp.get_thermo("pe"))
lmp.close()

energy = np.polynomial.Polynomial.fit(volumes, energies, 3)
extrema = np.asarray(energy.deriv().roots().real, float)
volume = extrema[np.argmin(np.abs(extrema - np.mean(volumes)))]
modulus = volume * energy.deriv(2)(volume) * GPA_PER_EV_PER_CUBIC_ANGSTROM
print(f"lattice constant {volume ** (1 / 3):.3f} A, bulk modulus {modulus:.0f} GPa")
