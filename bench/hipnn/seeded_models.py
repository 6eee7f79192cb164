"""The workloads' networks with hippynn's seeded initial weights, and their exported files.

PyTorch and hippynn are imported on first use: they take seconds, and a run of the plugin alone
needs neither once the files exist.
"""

import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

from pair_halo.export import Options, export
from workloads import ATOM_LAYERS, INTERACTION_LAYERS, NUMBERS, SENSITIVITIES, Workload


def import_hippynn(with_numba: bool = False) -> Any:
    """hippynn without its optional packages, which can take half a minute to import."""
    if "hippynn" not in sys.modules:
        unused = ["pytorch_lightning", "cupy", "h5py", "ase", "matplotlib", "MDAnalysis", "lammps"]
        for name in unused if with_numba else [*unused, "numba"]:
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import hippynn

    return hippynn


def energy_node(workload: Workload, seed: int = 0) -> Any:
    """hippynn's energy node; its first parent is the network."""
    import_hippynn()
    import torch
    from hippynn.graphs import inputs, networks, targets

    parameters = {
        "possible_species": [0, *(NUMBERS[name] for name in workload.material.elements)],
        "n_features": workload.features,
        "n_sensitivities": SENSITIVITIES,
        "dist_soft_min": workload.soft_min,
        "dist_soft_max": workload.soft_max,
        "dist_hard_max": workload.cutoff,
        "n_interaction_layers": INTERACTION_LAYERS,
        "n_atom_layers": ATOM_LAYERS,
    }
    parents = (inputs.SpeciesNode(db_name="Z"), inputs.PositionsNode(db_name="R"))
    torch.manual_seed(seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "HIP-HOP-NN is still in a beta")
        network = getattr(networks, workload.network)("network", parents, module_kwargs=parameters)
    return targets.HEnergyNode("energy", network, db_name="E")


def _save(energy: Any, path: Path) -> Path:
    import torch
    from hippynn.graphs import GraphModule, find_unique_relative, inputs

    kinds = (inputs.SpeciesNode, inputs.PositionsNode)
    model = GraphModule([find_unique_relative(energy, kind) for kind in kinds], [energy.mol_energy])
    torch.save(model, path)
    return path


def model_file(workload: Workload, folder: Path, members: int = 1) -> Path:
    """Export the workload's model, or an ensemble of them, into `folder` unless it is there."""
    path = folder / f"{workload.name}{f'-x{members}' if members > 1 else ''}.hipnn"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            sources = [
                _save(energy_node(workload, seed), Path(scratch, f"seed-{seed}.pt"))
                for seed in range(members)
            ]
            export(sources, path, Options(energy_unit="eV"))
    return path
