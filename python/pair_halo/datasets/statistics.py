"""Gathers the errors of a comparison frame by frame. It keeps a few numbers for each frame."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pair_halo.datasets.frame import Frame
from pair_halo.datasets.labels import QUANTITIES

_MOST_POINTS = 100_000  # of each quantity, for a plot
NO_CONFIG_TYPE = "(none)"


@dataclass
class Errors:
    """Of one quantity, over the components of some frames or atoms."""

    count: int = 0
    absolute: float = 0
    squared: float = 0
    largest: float = -1
    frame: int = -1
    atom: int | None = None

    def add(self, errors: np.ndarray, frame: int, atoms: np.ndarray | None = None) -> None:
        """`atoms` numbers the rows of `errors`."""
        sizes = np.abs(errors).ravel()
        self.count += len(sizes)
        self.absolute += float(sizes.sum())
        self.squared += float(sizes @ sizes)
        if sizes[worst := sizes.argmax()] > self.largest:
            self.largest, self.frame = float(sizes[worst]), frame
            self.atom = None if atoms is None else int(atoms[worst // 3])

    def figures(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "mae": self.absolute / self.count,
            "rmse": (self.squared / self.count) ** 0.5,
            "max": self.largest,
            "worst_frame": self.frame,
        } | ({} if self.atom is None else {"worst_atom": self.atom})


class Sample:
    """Rows of (reference, model, config_type's index). It thins them when they grow too many, but
    keeps the worst."""

    def __init__(self) -> None:
        self._parts: list[np.ndarray] = []
        self._size, self.share = 0, 1.0
        self._random = np.random.default_rng(0)
        self._worst, self._worst_error = np.zeros((0, 3)), -1.0

    def add(self, reference: np.ndarray, model: np.ndarray, group: int) -> None:
        rows = np.column_stack([reference.ravel(), model.ravel(), np.full(model.size, group)])
        errors = np.abs(rows[:, 1] - rows[:, 0])
        if errors.max() > self._worst_error:
            self._worst, self._worst_error = rows[[errors.argmax()]], errors.max()
        self._parts.append(self._thinned(rows, self.share))
        self._size += len(self._parts[-1])
        while self._size > _MOST_POINTS:
            self._parts = [self._thinned(np.concatenate(self._parts), 0.5)]
            self._size, self.share = len(self._parts[0]), self.share / 2

    def _thinned(self, rows: np.ndarray, share: float) -> np.ndarray:
        return rows if share == 1 else rows[self._random.random(len(rows)) < share]

    def rows(self) -> np.ndarray:
        return np.concatenate([*self._parts, self._worst[: int(self.share < 1)]])


@dataclass(slots=True)
class _Energy:
    """Per atom. Energies wait for the offsets, which need the whole file."""

    frame: int
    config_type: str
    fractions: dict[str, float]
    reference: float
    model: float


class Statistics:
    def __init__(self, keeps_samples: bool) -> None:
        self.frames = self.atoms = 0
        self.config_types: dict[str, int] = {}
        self.samples = {quantity: Sample() for quantity in QUANTITIES} if keeps_samples else {}
        self.frames_with = dict.fromkeys(QUANTITIES, 0)
        self.offsets: dict[str, float] = {}
        self.offsets_are_unique = True
        self._energies: list[_Energy] = []
        self._errors: dict[tuple[str, str], dict[str, Errors]] = defaultdict(
            lambda: defaultdict(Errors)
        )

    def add(
        self, frame: Frame, symbols: np.ndarray, model: Mapping, reference: Mapping[str, Any]
    ) -> None:
        self.frames, self.atoms = self.frames + 1, self.atoms + frame.atoms
        config_type = frame.text("config_type") or NO_CONFIG_TYPE
        self.config_types.setdefault(config_type, len(self.config_types))
        atoms_of = {str(name): np.flatnonzero(symbols == name) for name in np.unique(symbols)}
        for quantity in reference.keys() & set(QUANTITIES):
            self.frames_with[quantity] += 1
        if "energy" in reference:
            fractions = {name: len(atoms) / frame.atoms for name, atoms in atoms_of.items()}
            energies = (float(side["energy"]) / frame.atoms for side in (reference, model))
            self._energies.append(_Energy(frame.index, config_type, fractions, *energies))
        if "forces" in reference:
            pair = reference["forces"], model["forces"]
            errors = self._add("forces", frame.index, config_type, *pair, np.arange(frame.atoms))
            for name, atoms in atoms_of.items():
                self._errors["element", name]["forces"].add(errors[atoms], frame.index, atoms)
        if "stress" in reference:
            errors = self._add(
                "stress", frame.index, config_type, reference["stress"], model["stress"]
            )
            for name in atoms_of:
                self._errors["element", name]["stress"].add(errors, frame.index)

    def _add(
        self,
        quantity: str,
        frame: int,
        config_type: str,
        reference: np.ndarray,
        model: np.ndarray,
        atoms: np.ndarray | None = None,
    ) -> np.ndarray:
        errors: np.ndarray = model - reference
        for group in (("all", ""), ("config_type", config_type)):
            self._errors[group][quantity].add(errors, frame, atoms)
        if self.samples:
            self.samples[quantity].add(reference, model, self.config_types[config_type])
        return errors

    def finish(self, removes_offsets: bool) -> None:
        """Fits the offsets by least squares to the errors per atom, and gathers those."""
        if not self._energies:
            return
        elements = sorted({name for energy in self._energies for name in energy.fractions})
        fractions = np.array([[e.fractions.get(n, 0) for n in elements] for e in self._energies])
        reference, model = np.array([(e.reference, e.model) for e in self._energies]).T
        offsets, _, rank, _ = np.linalg.lstsq(fractions, model - reference, rcond=1e-10)
        self.offsets = dict(zip(elements, offsets.tolist(), strict=True))
        self.offsets_are_unique = rank == len(elements)
        if removes_offsets:
            model = model - fractions @ offsets
        for k, energy in enumerate(self._energies):
            pair = reference[k : k + 1], model[k : k + 1]
            errors = self._add("energy", energy.frame, energy.config_type, *pair)
            for name in energy.fractions:
                self._errors["element", name]["energy"].add(errors, energy.frame)

    def figures(self, kind: str) -> dict[str, dict[str, dict[str, Any]]]:
        """By the name of each group of that kind, and then by quantity."""
        return {
            name: {q: errors[q].figures() for q in QUANTITIES if q in errors}
            for (its_kind, name), errors in sorted(self._errors.items())
            if its_kind == kind
        }
