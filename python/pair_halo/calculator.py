"""An ASE calculator over the engine of `pair_style halo`. See docs/ase.md."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import vesin
from ase import Atoms
from ase.calculators.calculator import Calculator, PropertyNotImplementedError, all_changes

from pair_halo.engine import Engine, Evaluation
from pair_halo.errors import HaloError

_VOIGT = [0, 1, 2, 5, 4, 3]  # from xx yy zz xy xz yz
_MEMBER_PROPERTIES = ("member_energies", "member_forces", "energy_spread", "force_spread")
_ASE_NAMES = {"charge": "charges"}


class _PairList:
    """Gives the engine new pairs whenever its old ones may have become incomplete."""

    def __init__(self, engine: Engine, skin: float) -> None:
        if not skin >= 0:
            raise HaloError(f"skin must not be negative, and is {skin}")
        self._engine, self._skin = engine, skin
        self._listed: Atoms | None = None

    def update(self, atoms: Atoms) -> None:
        lost = np.flatnonzero(~np.isfinite(atoms.positions).all(axis=1))
        if len(lost):
            raise HaloError(f"atom {lost[0]} has a position that is not finite")
        if self._covers(atoms):
            return
        periodic = atoms.cell.array[atoms.pbc]
        if not np.isfinite(atoms.cell.array).all() or (
            len(periodic) and np.linalg.matrix_rank(periodic) < len(periodic)
        ):
            raise HaloError("the cell has no extent in a periodic direction")
        self._listed = None
        finder = vesin.NeighborList(cutoff=self._engine.cutoff + self._skin, full_list=True)
        ends, shifts = finder.compute(
            points=atoms.positions,
            box=atoms.cell.complete().array,
            periodic=atoms.pbc,
            quantities="PS",
        )
        self._engine.set_pairs(len(atoms), ends, shifts)
        self._listed = Atoms(positions=atoms.positions, cell=atoms.cell, pbc=atoms.pbc)

    def _covers(self, atoms: Atoms) -> bool:
        old = self._listed
        if old is None or len(old) != len(atoms) or (old.pbc != atoms.pbc).any():
            return False
        moved = np.linalg.norm(atoms.positions - old.positions, axis=1).max(initial=0)
        return bool(2 * moved < self._skin and np.array_equal(old.cell, atoms.cell))


class HaloCalculator(Calculator):
    """Evaluates any model that `pair_style halo` loads, in eV and angstrom.

    `names` maps chemical symbols to the model's names, for beads. `member` picks one member of an
    ensemble in place of their mean. Other keywords go to `Engine`: device, precision, kernels,
    zbl, threads, gpu and units.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        names: Mapping[str, str] | None = None,
        member: int | None = None,
        skin: float = 0.5,
        **keywords: Any,
    ) -> None:
        super().__init__()
        self._model, self._keywords = model, {"names": names, "skin": skin, **keywords}
        self._names, self._member = names or {}, member
        self.engine = Engine(model, **keywords)
        if member is not None and member not in range(self.engine.members):
            raise HaloError(f"member must be from 0 to {self.engine.members - 1}, not {member}")
        self._pairs = _PairList(self.engine, skin)
        self._warning_distance = self.engine.shortest_trusted_distance
        self.implemented_properties = [
            *("energy", "free_energy", "energies", "forces", "stress", "stresses"),
            *(_ASE_NAMES.get(name, name) for name in self.engine.outputs),
            *(_MEMBER_PROPERTIES if self.engine.members > 1 and member is None else ()),
        ]
        for warning in self.engine.warnings:
            warnings.warn(warning, stacklevel=2)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as in another process, opens the model again."""
        return _reopen, (self._model, self._member, self._keywords)

    def member_calculators(self) -> list["HaloCalculator"]:
        """One calculator for each member, for drivers that take an ensemble as a list."""
        return [_reopen(self._model, k, self._keywords) for k in range(self.engine.members)]

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        if system_changes:
            self.results: dict[str, Any] = {}
        has_volume = self.atoms.cell.rank == 3
        if not has_volume and {"stress", "stresses"} & set(properties):
            raise PropertyNotImplementedError("stress needs a cell with three vectors")
        self._pairs.update(self.atoms)
        if set(properties) & set(_MEMBER_PROPERTIES):
            self._calculate_members()
        if "energy" in self.results and set(properties) <= set(self.results):
            return
        outputs = [name for name in self.engine.outputs if _ASE_NAMES.get(name, name) in properties]
        result = self._evaluate(
            self._member, atom_virials="stresses" in properties, outputs=outputs
        )
        self.results |= {
            "energy": result.energy,
            "free_energy": result.energy,
            "energies": result.atom_energies,
            "forces": result.forces,
            **{_ASE_NAMES.get(name, name): values for name, values in result.outputs.items()},
        }
        for name, virial in (("stress", result.virial), ("stresses", result.atom_virials)):
            if has_volume and virial is not None:
                self.results[name] = -virial[..., _VOIGT] / self.atoms.get_volume()

    def _evaluate(self, member: int | None, **requests: Any) -> Evaluation:
        _, examples, kinds = np.unique(self.atoms.numbers, return_index=True, return_inverse=True)
        symbols = (self.atoms.symbols[int(atom)] for atom in examples)
        indices = np.array([self.engine.element_index(self._names.get(s, s)) for s in symbols], int)
        result = self.engine.evaluate(
            self.atoms.positions, self.atoms.cell.array, indices[kinds], member=member, **requests
        )
        if result.closest_distance < self._warning_distance:
            warnings.warn(
                f"two atoms are {result.closest_distance:.3g} apart, and the model is blind below "
                f"{self._warning_distance:.3g}; consider the keyword zbl",
                stacklevel=2,
            )
            self._warning_distance = 0
        return result

    def _calculate_members(self) -> None:
        members = [self._evaluate(index) for index in range(self.engine.members)]
        forces = np.array([member.forces for member in members])
        self.results |= {
            "member_energies": np.array([member.energy for member in members]),
            "member_forces": forces,
            "energy_spread": np.std([member.atom_energies for member in members], axis=0, ddof=1),
            "force_spread": np.sqrt(forces.var(axis=0, ddof=1).sum(axis=1)),
        }


def _reopen(model: str | os.PathLike[str], member: int | None, keywords: Any) -> HaloCalculator:
    return HaloCalculator(model, member=member, **keywords)
