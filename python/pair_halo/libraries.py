"""Finds pair_halo's shared libraries."""

import os
from pathlib import Path


def find_library(name: str) -> Path | None:
    """Looks for lib<name>.so beside the plugin: in LAMMPS_PLUGIN_PATH, then inside this package."""
    listed = os.environ.get("LAMMPS_PLUGIN_PATH", "").split(os.pathsep)
    folders = [*map(Path, filter(None, listed)), Path(__file__).parent / "lib" / "pair_halo"]
    paths = (folder / f"lib{name}.so" for folder in folders)
    return next((path for path in paths if path.is_file()), None)
