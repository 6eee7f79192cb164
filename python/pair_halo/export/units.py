"""Names of units, and their sizes in the base units of the model file."""

import math
import re
from dataclasses import dataclass, replace

from pair_halo.errors import HaloError

_KCAL_PER_MOL_IN_AN_EV = 23.060549  # as in LAMMPS
_HARTREE = 27.211386245988  # eV, CODATA 2018
_BOHR = 0.529177210903  # angstrom, CODATA 2018


@dataclass(frozen=True)
class Unit:
    base: str
    scale: float
    label: str


REDUCED = Unit("lj", 1.0, "lj")
ANGSTROM = Unit("angstrom", 1.0, "angstrom")
ENERGY_UNITS = (
    Unit("eV", 1.0, "eV"),
    Unit("eV", 1e-3, "meV"),
    Unit("eV", _HARTREE, "Hartree"),
    Unit("eV", _HARTREE / 2, "Rydberg"),
    Unit("kcal/mol", 1.0, "kcal/mol"),
    Unit("kcal/mol", 1 / 4.184, "kJ/mol"),
    REDUCED,
)
DISTANCE_UNITS = (ANGSTROM, Unit("angstrom", 10.0, "nm"), Unit("angstrom", _BOHR, "bohr"), REDUCED)
_ALIASES = {"ha": "hartree", "ry": "rydberg", "a": "angstrom", "å": "angstrom", "ang": "angstrom"}


def _parse(text: str, known: tuple[Unit, ...], quantity: str) -> Unit:
    """Reads a name, or a multiple such as "0.5 eV"."""
    multiple, name = 1.0, text.strip().lower()
    if match := re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?)[\s*]*(.*)", name):
        multiple, name = float(match[1]), match[2]
    for unit in known:
        if unit.label.lower() == _ALIASES.get(name, name) and 0 < multiple < math.inf:
            label = unit.label if multiple == 1 else f"{multiple:.10g} {unit.label}"
            return Unit(unit.base, multiple * unit.scale, label)
    names = ", ".join(unit.label for unit in known)
    raise HaloError(f"unknown {quantity} unit `{text}`; use one of {names}")


def energy_unit(text: str, mliap_factor: float | None) -> Unit:
    """An ML-IAP file's factor must turn the named unit into one of LAMMPS's; it is kept exactly."""
    unit = _parse(text, ENERGY_UNITS, "energy")
    if mliap_factor is None:
        return unit
    sizes = {"eV": _KCAL_PER_MOL_IN_AN_EV, "kcal/mol": 1.0} if unit.base != "lj" else {"lj": 1.0}
    for base, size in sizes.items():
        if math.isclose(unit.scale * sizes[unit.base], mliap_factor * size, rel_tol=1e-3):
            return replace(unit, base=base, scale=mliap_factor)
    raise HaloError(
        f"the ML-IAP file multiplies energies by {mliap_factor:.10g}, which does not turn "
        f"{unit.label} into {' or '.join(sizes)}; --energy-unit is the unit of the training data"
    )


def distance_unit(text: str | None, energy: Unit, mliap_factor: float | None) -> Unit:
    """ML-IAP evaluates the model at its factor times the distance in LAMMPS."""
    default = REDUCED if energy.base == "lj" else ANGSTROM
    unit = default if text is None else _parse(text, DISTANCE_UNITS, "distance")
    if unit.base != default.base:
        raise HaloError(f"{energy.label} and {unit.label} mix reduced and physical units")
    if mliap_factor is None:
        return unit
    if mliap_factor <= 0:
        raise HaloError(f"the ML-IAP file's distance_unit is {mliap_factor:g}")
    scale = 1 / mliap_factor
    if text is None:
        return Unit(unit.base, scale, f"{scale:.10g} {unit.base}")
    if not math.isclose(unit.scale, scale, rel_tol=1e-3):
        raise HaloError(
            f"the ML-IAP file multiplies distances by {mliap_factor:.10g}, so its model is in "
            f"units of {scale:.10g} {unit.base}, not {unit.label}; export the training folder"
        )
    return replace(unit, scale=scale)
