"""Streams extended XYZ.

ASE's reader indexes the whole file first and ends silently at a blank line, and its writer rounds
columns to eight decimals.
"""

import itertools
import re
import warnings
from collections.abc import Iterable, Iterator

from pair_halo.datasets.frame import Column, Frame, quoted, unquoted

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'(?!\S)"""
_BRACKETED = r"\{[^{}]*\}|\[(?:[^\[\]]|\[[^\[\]]*\])*\]"
# `key= other=1` is an empty value, as ASE writes it, but `key = 1` is a pair.
_PAIR = re.compile(
    rf"({_QUOTED}|[^\s=]+)(?:\s*(=)(?:\s+(?![^\s=\"']+=))?({_QUOTED}|{_BRACKETED}|\S*))?"
)
_PROPERTIES = re.compile(r"([^:]+):([RILS]):([1-9]\d{0,3})(?::|$)", re.IGNORECASE)
# Other programs spell these in other cases, and a missed Lattice would turn a crystal to a cluster.
_KEYS = {"lattice": "Lattice", "properties": "Properties", "pbc": "pbc"}
_COLUMNS = {"species": "species", "pos": "pos", "positions": "pos"}
_PLAIN = "species:S:1:pos:R:3"


def _closed(word: str) -> str:
    """In quotes if it is empty, or if ASE would read on from a stray quote or bracket in it."""
    return word if re.fullmatch(rf"{_QUOTED}|{_BRACKETED}|[^\"'\[{{\\]+", word) else quoted(word)


def _read_comment(frame: Frame, comment: str) -> None:
    if not re.search(r"=|\bLattice\W+\d+\.?\d*\s+-?\d", comment):
        frame.info |= {"comment": quoted(comment)} if comment else {}
        return
    for key, equals, value in _PAIR.findall(comment):
        key = _KEYS.get(unquoted(key).lower(), key)
        if value.startswith('"') and not re.fullmatch(_QUOTED, value):
            raise frame.error(f"the value of {key} has no closing quote")
        key, value = _closed(key), _closed(value) if equals else "T"
        if frame.info.setdefault(key, value) != value:
            raise frame.error(f"{key} is given twice, as {frame.info[key]} and {value}")


def _read_columns(frame: Frame, lines: list[str]) -> None:
    layout = unquoted(frame.info.pop("Properties", ""))
    if _PROPERTIES.sub("", layout):
        raise frame.error(f"Properties={layout} must be like {_PLAIN}")
    columns = [(n, kind.upper(), int(w)) for n, kind, w in _PROPERTIES.findall(layout or _PLAIN)]
    width = sum(column[2] for column in columns)
    rows = [line.split() for line in lines]
    if not layout and rows and len(rows[0]) > width:  # plain XYZ may have further, unnamed columns
        columns.append(("unnamed", "S", len(rows[0]) - width))
        width = len(rows[0])
    if set(map(len, rows)) - {width}:
        atom, row = next((k, row) for k, row in enumerate(rows) if len(row) != width)
        raise frame.error(
            f"atom {atom} of {frame.atoms} has {len(row)} fields where {width} are expected: "
            f"{lines[atom].strip()[:80]!r}"
        )
    components = zip(*rows, strict=True) if rows else itertools.repeat(())
    for name, kind, count in columns:
        name = _COLUMNS.get(name.lower(), name)
        if name in frame.columns:
            raise frame.error(f"Properties has {name} twice")
        frame.columns[name] = Column(kind, list(itertools.islice(components, count)))
    if "pos" not in frame.columns or not {"species", "Z"} & set(frame.columns):
        raise frame.error(f"Properties={layout} needs species and pos")


def _check_open_end(frame: Frame, lines: list[str]) -> None:
    """A file without a last newline may be cut inside a number. Its column's decimals can tell."""
    *above, last = (len("".join(line.split()[-1:]).partition(".")[2]) for line in lines)
    if len(set(above)) == 1 and above[0] > max(last, 3):
        raise frame.error(
            "the file is truncated: it ends in the middle of a number (if not, add a newline)"
        )
    if set(above) != {last}:
        warnings.warn(f"{frame.source} has no last newline; is its end missing?", stacklevel=1)


def _set_vectors(frame: Frame, rows: list[list[str]]) -> None:
    """A cell may follow the atoms as lines VEC1 to VEC3."""
    if [(row[0], len(row)) for row in rows] != [(f"VEC{k + 1}", 4) for k in range(len(rows))]:
        raise frame.error("the lines VEC1 to VEC3 must come in order, with three numbers each")
    numbers = [word for row in rows for word in row[1:]] + ["0"] * (9 - 3 * len(rows))
    frame.info["Lattice"] = quoted(" ".join(numbers))
    frame.info["pbc"] = quoted(" ".join("T" if k < len(rows) else "F" for k in range(3)))


def read(stream: Iterable[str], source: str) -> Iterator[Frame]:
    lines, number = iter(stream), 1
    line = next(lines, "")
    for index in itertools.count():
        while line.isspace():
            line, number = next(lines, ""), number + 1
        if not line:
            return
        frame = Frame(source, index, number)
        if "\0" in line:
            raise frame.error("this is not UTF-8 text")
        if not re.fullmatch(r"\s*\d{1,9}\s*", line):
            advice = "; is the previous frame's count too small?" if index else ""
            raise frame.error(f"expected the number of atoms, not {line.strip()[:80]!r}{advice}")
        frame.atoms = int(line)
        comment, block = next(lines, ""), list(itertools.islice(lines, frame.atoms))
        if not comment or len(block) < frame.atoms:
            raise frame.error(f"the file is truncated after {len(block)} of {frame.atoms} atoms")
        _read_comment(frame, comment.strip())
        _read_columns(frame, block)
        if block and not block[-1].endswith("\n"):
            _check_open_end(frame, block)
        line, number = next(lines, ""), number + 2 + frame.atoms
        vectors = []
        while line.lstrip().startswith("VEC"):
            vectors.append(line.split())
            line, number = next(lines, ""), number + 1
        if vectors:
            _set_vectors(frame, vectors)
        yield frame


def text_of(frame: Frame) -> str:
    layout = ":".join(f"{n}:{c.kind}:{len(c.components)}" for n, c in frame.columns.items())
    info = {"Lattice": frame.info.get("Lattice"), "Properties": quoted(layout), **frame.info}
    comment = " ".join(f"{key}={value}" for key, value in info.items() if value is not None)
    components = [words for column in frame.columns.values() for words in column.components]
    rows = map(" ".join, zip(*components, strict=True))
    return "\n".join([str(frame.atoms), comment, *rows, ""])
