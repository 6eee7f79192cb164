"""Frames from LAMMPS's own files.

ASE reads a whole dump at once, takes a frame that is cut short for one with fewer atoms, takes atom
types for atomic numbers, and gives forces an energy of 0.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from ase import Atoms

from pair_halo.datasets.frame import Frame

DUMP_FORMAT = "lammps-dump-text"


def split_dump(stream: Iterable[str], source: str) -> Iterator[tuple[Frame, list[str], list[str]]]:
    """Each frame, still empty, with the lines of its header and those of its atoms."""
    lines, number = iter(stream), 1
    for index in itertools.count():
        frame, header = Frame(source, index, number), []
        for line in lines:
            header.append(line)
            if line.startswith("ITEM: ATOMS"):
                break
        else:
            if "".join(header).strip():
                raise frame.error("the file is truncated before ITEM: ATOMS")
            return
        if not "".join(header).lstrip().startswith("ITEM:"):
            raise frame.error("expected ITEM: TIMESTEP; is the previous frame's count too small?")
        if sum("ITEM: TIMESTEP" in line for line in header) > 1:
            raise frame.error("it is truncated before ITEM: ATOMS")
        if not (count := _item(header, "NUMBER OF ATOMS")).isdecimal():
            raise frame.error("ITEM: NUMBER OF ATOMS is not followed by a count")
        rows = list(itertools.takewhile(_is_whole_row, itertools.islice(lines, int(count))))
        if len(rows) < int(count):
            raise frame.error(f"it is truncated after {len(rows)} of {count} atoms")
        number += len(header) + len(rows)
        yield frame, header, rows


def _is_whole_row(line: str) -> bool:
    return line.endswith("\n") and "ITEM:" not in line and not line.isspace()


def _item(header: list[str], name: str) -> str:
    pairs = itertools.pairwise(map(str.strip, header))
    return next((value for title, value in pairs if title == f"ITEM: {name}"), "")


def mend(frame: Frame, atoms: Atoms, names: Mapping[str, str], has_elements: bool) -> None:
    """`names` gives the element of an atom type."""
    frame.info.pop("energy", None)
    types = atoms.arrays.get("type", atoms.numbers)
    is_known = has_elements or "masses" in atoms.arrays or (types != atoms.numbers).any()
    if not is_known and (unnamed := [kind for kind in np.unique(types) if str(kind) not in names]):
        raise frame.error(
            f"the file does not say which element atom type {unnamed[0]} is; "
            f"give --names {unnamed[0]}=ELEMENT"
        )
    symbols = [
        names.get(str(kind), symbol) for kind, symbol in zip(types, atoms.symbols, strict=True)
    ]
    frame.set_column("species", np.array(symbols, str))
