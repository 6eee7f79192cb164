"""The shapes of network that `pair-halo train --size` names."""

from typing import NamedTuple


class Shape(NamedTuple):
    """Of each block. Each field is also an option of the command."""

    features: int
    sensitivities: int
    atom_layers: int
    l_max: int
    n_max: int
    blocks: int = 1
    reduction: str = "invariants"


SIZES = {
    "small": Shape(features=16, sensitivities=8, atom_layers=1, l_max=2, n_max=3),
    "medium": Shape(features=16, sensitivities=14, atom_layers=3, l_max=3, n_max=4),
    "large": Shape(features=32, sensitivities=16, atom_layers=3, l_max=3, n_max=4),
    "deep": Shape(features=16, sensitivities=14, atom_layers=1, l_max=3, n_max=4, blocks=2),
}
SHAPE_OPTIONS = ("size", "cutoff", "later_cutoff", "members", *Shape._fields)
