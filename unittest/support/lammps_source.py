import os
from pathlib import Path


def lammps_files(pattern):
    """Files of LAMMPS's source tree; none if it is not at hand."""
    if not os.environ.get("LAMMPS_SOURCE_DIR"):
        return []
    tree = Path(os.environ["LAMMPS_SOURCE_DIR"])
    return sorted((tree.parent if tree.name == "src" else tree).glob(pattern))
