"""Model export, data sets and an ASE calculator for the LAMMPS pair style halo."""

__version__ = "0.1.0"
