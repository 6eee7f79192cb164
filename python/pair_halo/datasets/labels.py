"""Finds the labels of a data set under their usual names, and reads them in ASE's conventions."""

import re
from collections.abc import Mapping

import numpy as np
from ase.stress import full_3x3_to_voigt_6_stress

from pair_halo.datasets.frame import Frame
from pair_halo.datasets.reading import OWN_FIELDS

QUANTITIES = ("energy", "forces", "stress")
_SOURCE = "(ref|reference|dft|qm|true|target|vasp|pbe)"
_STEMS = {"energy": "((total|tot|free)_?)?energy", "forces": "forces?", "stress": "stress|virials?"}
_USUAL = {
    quantity: re.compile(f"({_SOURCE}_?)?({stem})(_{_SOURCE})?", re.IGNORECASE)
    for quantity, stem in _STEMS.items()
}


def _fields(frame: Frame, quantity: str) -> list[str]:
    return list(frame.columns if quantity == "forces" else frame.info)


def _own_fields(frame: Frame) -> list[str]:
    return (frame.text(OWN_FIELDS) or "").split()


class Labels:
    """The first frame that has a quantity settles its key for the whole file.

    `chosen` has the keys that the user named, under energy, forces, stress or virial.
    """

    def __init__(self, chosen: Mapping[str, str | None], skip_missing: bool) -> None:
        self._chosen = {name: key for name, key in chosen.items() if key is not None}
        self._is_virial = "virial" in self._chosen
        if self._is_virial:
            self._chosen["stress"] = self._chosen.pop("virial")
        self._skip_missing = skip_missing
        self._first_without_stress: Frame | None = None
        self.keys = dict(self._chosen)
        self.notes: dict[str, None] = {}  # an ordered set

    def describe(self) -> dict[str, str | None]:
        """How each quantity follows from the file's fields."""
        described = {quantity: self.keys.get(quantity) for quantity in QUANTITIES}
        if self._reads_virial():
            described["stress"] = f"-{described['stress']} / volume"
        return described

    def read(self, frame: Frame, volume: float) -> dict[str, np.ndarray]:
        """`volume` is NaN for a frame without one, which then has no stress."""
        labels = {}
        if key := self._key(frame, "energy"):
            labels["energy"] = frame.numbers(key, 1)[0]
        if key := self._key(frame, "forces"):
            labels["forces"] = frame.vectors(key)
        if volume > 0 and (key := self._key(frame, "stress")):
            labels["stress"] = self._stress(frame, key, volume)
        return labels

    def _reads_virial(self) -> bool:
        return self._is_virial or "virial" in self.keys.get("stress", "").lower()

    def _stress(self, frame: Frame, key: str, volume: float) -> np.ndarray:
        # Programs disagree on the order of a virial's six components, so it needs all nine.
        values = frame.numbers(key, 9) if self._reads_virial() else frame.numbers(key, 6, 9)
        if len(values) == 6:
            self.notes[f"The six values of {key} are taken as xx yy zz yz xz xy."] = None
        else:
            values = full_3x3_to_voigt_6_stress(values.reshape(3, 3))
        return -values / volume if self._reads_virial() else values

    def _key(self, frame: Frame, quantity: str) -> str | None:
        """None if the frame lacks the label and may do so."""
        fields, own = _fields(frame, quantity), _own_fields(frame)
        usual = [name for name in fields if _USUAL[quantity].fullmatch(name) and name not in own]
        if quantity not in self.keys and usual:
            self._settle(frame, quantity, usual)
        key = self.keys.get(quantity)
        if key in (fields if quantity in self._chosen else usual):
            return key
        if self._skip_missing and not (usual and quantity not in self._chosen):
            return None
        if quantity == "stress" and not usual:
            if not all(frame.pbc()):
                return None
            if key is None:  # a whole file may go without
                self._first_without_stress = self._first_without_stress or frame
                return None
        raise self._missing(frame, quantity, usual)

    def _settle(self, frame: Frame, quantity: str, usual: list[str]) -> None:
        if quantity not in usual and len(usual) > 1:
            option = "--stress-key or --virial-key" if quantity == "stress" else f"--{quantity}-key"
            raise frame.error(
                f"{' and '.join(usual)} could each be the {quantity}; choose with {option}"
            )
        self.keys[quantity] = key = quantity if quantity in usual else usual[0]
        if others := [name for name in usual if name != key]:
            self.notes[f"{key} is used, though the frames also have {', '.join(others)}."] = None
        if quantity == "stress" and self._first_without_stress:
            raise self._missing(self._first_without_stress, quantity, [])

    def _missing(self, frame: Frame, quantity: str, usual: list[str]) -> Exception:
        key, fields = self.keys.get(quantity, quantity), _fields(frame, quantity)
        if key in fields:
            return frame.error(
                f"its {key} is pair_halo's own earlier output, and no label; "
                f"to compare with it all the same, give --{quantity}-key {key}"
            )
        if usual and quantity not in self._chosen:
            return frame.error(f"it has {usual[0]} where earlier frames have {key}")
        return frame.error(
            f"the label {key} is missing; the frame has {', '.join(fields) or 'no fields'}. "
            f"Name another with --{quantity}-key, or give --skip-missing"
        )
