"""What the heat flux, the Born charges and long-range Coulomb add to a step."""

from argparse import Namespace
from dataclasses import replace
from tempfile import NamedTemporaryFile

from modes import Row, named_case
from session import STANDING_STILL, Case, time_cases
from shipped import ROOT

HEAT_FLUX = """
compute ke all ke/atom
compute pe all pe/atom
compute centroid all centroid/stress/atom NULL virial
compute flux all heat/flux ke pe centroid
fix record all ave/time 1 1 1 c_flux[1]
"""
FLUX_FIX = 'fix record all halo/flux 1 file "{file}"'
#: Under Kokkos, any fix on the host makes LAMMPS copy all atoms there and back.
EMPTY_FIX = "variable now equal step\nfix record all ave/time 1 1 1 v_now"
PPPM = "kspace_style pppm 1e-5"
DIPOLE = "compute dipole all halo/dipole\nfix record all ave/time 1 1 1 c_dipole[4]"


def _beside(options: Namespace, plain: Case, others: dict[str, Case]) -> list[Row]:
    base, *timings = time_cases([plain, *others.values()], options.seconds, pair_time=False)
    rows = []
    for label, timing in zip(others, timings, strict=True):
        row: Row = {"workload": plain.name, "with": label, "atoms": plain.system.atoms}
        if base is not None and timing is not None:
            row["plain_ms"], row["step_ms"] = base.step_seconds * 1e3, timing.step_seconds * 1e3
            row["cost"] = timing.step_seconds / base.step_seconds
        rows.append(row | {"failed": "cost" not in row})
    return rows


def flux(options: Namespace) -> list[Row]:
    """A step that asks for the heat flux, through our fix or LAMMPS's computes, in plain steps.

    Two more cases tell LAMMPS's share from the style's. One records only the step's number, and
    the other asks Stillinger-Weber for the flux, which costs next to nothing to compute.
    """
    rows = []
    for plain in (
        named_case(options, name, n) for n in options.atoms for name in options.workloads
    ):
        asking = replace(plain, dynamics=STANDING_STILL + HEAT_FLUX)
        others = {
            "compute heat/flux": asking,
            "fix ave/time alone": replace(plain, dynamics=STANDING_STILL + EMPTY_FIX),
        }
        if plain.system.elements == ("Si",):
            others["compute heat/flux of Si.sw"] = replace(asking, model=ROOT / "potentials/Si.sw")
        with NamedTemporaryFile() as record:
            own = replace(plain, dynamics=STANDING_STILL + FLUX_FIX.format(file=record.name))
            rows += _beside(options, plain, {"fix halo/flux": own} | others)
    return rows


def coulomb(options: Namespace) -> list[Row]:
    """water-coulomb.hipnn under PPPM, beside the same network without charges."""
    rows = []
    for atoms in options.atoms:
        plain = replace(named_case(options, "water.hipnn", atoms), atom_style="charge")
        charged = replace(
            plain, model=ROOT / "potentials/water-coulomb.hipnn", dynamics=STANDING_STILL + PPPM
        )
        others = {
            "PPPM": charged,
            "PPPM, cut_coul 8": replace(charged, keywords=f"{charged.keywords} cut_coul 8"),
            "PPPM and halo/dipole": replace(charged, dynamics=f"{charged.dynamics}\n{DIPOLE}"),
        }
        rows += _beside(options, plain, others)
    return rows
