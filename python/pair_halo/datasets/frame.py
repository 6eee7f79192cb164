"""One structure of a data set. Its fields stay text, so they are written as they were read."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from ase.data import atomic_numbers, chemical_symbols

from pair_halo.errors import HaloError

_TRUTH = {"t": True, "true": True, "1": True, "f": False, "false": False, "0": False}
_COLUMN_KINDS = {"f": "R", "i": "I", "u": "I", "b": "L"}
_LIKE_A_CELL = re.compile(r"\W*(lattice|cell|box)\W*", re.IGNORECASE)
_WORD = re.compile(r"""[^\s,"'\[\]{}]+""")


class Column(NamedTuple):
    kind: str  # R, I, L or S, as in `Properties`
    components: list[Sequence[str]]  # [width][atoms]


def quoted(text: str) -> str:
    """As a value of the comment line."""
    if re.fullmatch(r"[\w.+:/@-]+", text):
        return text
    return '"' + re.sub(r"[\r\n]", " ", re.sub(r'["\\]', r"\\\g<0>", text)) + '"'


def unquoted(value: str) -> str:
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if value[:1] in ('"', "'") else value


def words_of(values: np.ndarray) -> list[str]:
    """Numbers get every digit that is needed to read them back exactly."""
    if values.dtype.kind == "b":
        return ["T" if value else "F" for value in values.flat]
    return list(map(str, values.ravel().tolist()))


def _symbol(word: str) -> str:
    """`si`, `SI` and `14` are Si. Other words stay as they are, for beads."""
    if word.isdecimal() and int(word) < len(chemical_symbols):
        return str(chemical_symbols[int(word)])
    return word.capitalize() if word.capitalize() in atomic_numbers else word


@dataclass
class Frame:
    source: str
    index: int
    line: int | None = None
    atoms: int = 0
    info: dict[str, str] = field(default_factory=dict)  # values with their quotes
    columns: dict[str, Column] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"frame {self.index}" + (f" (line {self.line})" if self.line else "")

    def error(self, cause: str) -> HaloError:
        return HaloError(f"{self.source}, {self}: {cause}")

    def text(self, key: str) -> str | None:
        return unquoted(self.info[key]) if key in self.info else None

    def numbers(self, key: str, *counts: int) -> np.ndarray:
        """A value of the comment line, which must have one of these counts."""
        words = _WORD.findall(self.info[key].replace("_JSON", ""))
        if len(words) not in counts:
            wanted = " or ".join(map(str, counts))
            raise self.error(f"{key}={self.info[key]} has {len(words)} values, and needs {wanted}")
        return self._parse(key, words)

    def vectors(self, name: str) -> np.ndarray:
        """A column of shape [atoms, 3]."""
        components = self.columns[name].components
        if len(components) != 3:
            raise self.error(f"the column {name} is {len(components)} wide, and must be 3")
        return np.column_stack([self._parse(name, words, "atom") for words in components])

    def scalars(self, name: str) -> np.ndarray:
        return self._parse(name, self.columns[name].components[0], "atom")

    def _parse(self, name: str, words: Sequence[str], item: str = "") -> np.ndarray:
        try:
            values = np.array(words, float)
        except ValueError:
            values = np.array([_fortran_number(word) for word in words])
        if not (finite := np.isfinite(values)).all():
            k = finite.argmin()
            place = f"{name} of {item} {k}" if item else name
            raise self.error(f"{place} has {words[k]!r}, which is not a finite number")
        return values

    def symbols(self, names: Collection[str]) -> list[str]:
        """A word among `names` is taken as it is spelt."""
        words = self.columns["species" if "species" in self.columns else "Z"].components[0]
        symbol_of = {word: word if word in names else _symbol(word) for word in set(words)}
        return [symbol_of[word] for word in words]

    def cell(self) -> np.ndarray:
        if "Lattice" not in self.info:
            return np.zeros((3, 3))
        return self.numbers("Lattice", 9).reshape(3, 3)

    def pbc(self) -> list[bool]:
        has_cell = "Lattice" in self.info
        if "pbc" not in self.info:
            if not has_cell and (key := next(filter(_LIKE_A_CELL.fullmatch, self.info), None)):
                raise self.error(f'{key} is not read: write Lattice="...", or else pbc="F F F"')
            return [has_cell] * 3
        words = _WORD.findall(self.info["pbc"].lower())
        if len(words) not in (1, 3) or not set(words) <= set(_TRUTH):
            raise self.error(f'pbc={self.info["pbc"]} must be like pbc="T T F"')
        if not has_cell and any(_TRUTH[word] for word in words):
            raise self.error('it is periodic, and has no Lattice="..."')
        return [_TRUTH[word] for word in words] * (3 // len(words))

    def set_numbers(self, key: str, values: np.ndarray | float) -> None:
        self.info[key] = quoted(" ".join(words_of(np.asarray(values))))

    def set_column(self, name: str, values: np.ndarray) -> None:
        table = values.reshape(self.atoms, int(np.prod(values.shape[1:])))
        kind = _COLUMN_KINDS.get(values.dtype.kind, "S")
        self.columns[name] = Column(kind, [words_of(component) for component in table.T])


def _fortran_number(word: str) -> float:
    """Takes 1.5D-3 too. NaN for what is no number."""
    try:
        return float(word.lower().replace("d", "e"))
    except ValueError:
        return np.nan
