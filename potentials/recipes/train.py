"""Trains a shipped model and leaves a hippynn training folder for `pair-halo export`.

python train.py Si|water|water-coulomb DATA_FOLDER OUTPUT_FOLDER

DATA_FOLDER holds train.extxyz and test.extxyz, in eV and angstrom. The test split is read only to
print the final errors.
"""

import argparse
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
import torch
from ase import Atoms
from batches import Batch, Frame, find_pairs
from dense_sums import predict, weights_first
from ewald import COULOMB_CONSTANT
from hippynn.experiment.assembly import TrainingModules
from hippynn.graphs import GraphModule, inputs, networks, physics, targets
from hippynn.graphs.nodes.indexers import acquire_encoding_padding
from hippynn.graphs.nodes.pairs import OpenPairIndexer
from pytorch_optimizer import SOAP
from short_range import Wall, squeezed_frames, squeezed_loss
from torch import Tensor


@dataclass(frozen=True)
class Recipe:
    network: dict[str, Any]
    epochs: int
    frames_per_step: int
    learning_rate: float
    weight_decay: float
    energy_weight: float  # of the squared error in eV/atom; that of forces in eV/A is 1
    stress_weights: dict[str, float]  # by config_type, of the squared error in eV/A^3
    walls: tuple[Wall, ...]  # their forces follow those on the closest pairs of the training split
    # Each mu and sigma; they are not trained. Narrow sensitivities would memorise the few short
    # pairs, so broad ones cover those.
    sensitivities: tuple[tuple[float, float], ...]
    # By species, for a long-range Coulomb term. The network learns what to add to them.
    charges: tuple[float, ...] = ()


RECIPES = {
    "Si": Recipe(
        network={
            "possible_species": [0, 14],
            "n_features": 32,
            "dist_hard_max": 5.0,
            "n_interaction_layers": 2,
            "n_atom_layers": 3,
            "cusp_reg": 0.1,
        },
        epochs=90,
        frames_per_step=3,
        learning_rate=4e-3,
        weight_decay=0.1,
        energy_weight=60.0,
        stress_weights={"Elastic": 1000.0, "AIMD-NVT": 20.0, "Vacancy": 20.0},
        walls=(Wall((14, 14), 1.7, 1.45, 2.35, 2.8, distances=(1.35, 2.0), frames=1500),),
        sensitivities=(
            (1.2, 7.0),
            (1.75, 13.0),
            *((1 / inverse, 28.0) for inverse in np.linspace(1 / 2.1, 1 / 4.8, 12)),
        ),
    ),
    "water": Recipe(
        network={
            "possible_species": [0, 8, 1],
            "n_features": 16,
            "dist_hard_max": 4.6,
            "n_interaction_layers": 2,
            "n_atom_layers": 2,
            "cusp_reg": 0.1,
        },
        epochs=9,
        frames_per_step=1,
        learning_rate=6e-3,
        weight_decay=0.01,
        energy_weight=10.0,
        stress_weights={},
        walls=(
            Wall((8, 1), 4.5, 2.3, 0.975, 1.25, distances=(0.55, 0.88), frames=150),
            Wall((1, 1), 0.5, 2.2, 1.55, 1.75, distances=(0.85, 1.35), frames=150),
            Wall((8, 8), 0.15, 2.5, 2.8, 2.9, distances=(1.9, 2.4), frames=100),
        ),
        sensitivities=(
            (0.55, 3.3),
            (0.8, 6.0),
            *((1 / inverse, 12.0) for inverse in np.linspace(1 / 0.97, 1 / 4.4, 12)),
        ),
    ),
}
RECIPES["water-coulomb"] = replace(RECIPES["water"], epochs=12, charges=(-0.8, 0.4))

SQUEEZE_EVERY = 2  # steps
NEUTRALITY_WEIGHT = 0.01  # of a frame's squared net charge


def read_frames(path: Path, cutoff: float) -> list[Frame]:
    return [find_pairs(atoms, cutoff) for atoms in ase.io.iread(path)]


def composition(atoms: Atoms, species: list[int]) -> np.ndarray:
    return np.array([np.count_nonzero(atoms.numbers == number) for number in species])


def fit_offsets(frames: list[Frame], species: list[int]) -> np.ndarray:
    """Also notes each frame's labels as tensors, with the energy less its offsets."""
    counts = np.array([composition(frame.atoms, species) for frame in frames])
    energies = np.array([frame.atoms.get_potential_energy() for frame in frames])
    offsets: np.ndarray = np.linalg.lstsq(counts, energies)[0]
    for frame, energy in zip(frames, energies - counts @ offsets, strict=True):
        labels = frame.atoms.calc.results
        frame.atoms.info["labels"] = (float(energy), torch.tensor(labels["forces"]).float())
        if "stress" in labels:
            frame.atoms.info["tensor"] = torch.tensor(frame.atoms.get_stress(voigt=False)).float()
    return offsets


def frame_loss(
    recipe: Recipe, atoms: Atoms, energy: Tensor, forces: Tensor, virial: Tensor
) -> Tensor:
    if "change" in atoms.info:
        return squeezed_loss(atoms, energy, forces)
    true_energy, true_forces = atoms.info["labels"]
    loss: Tensor = (forces - true_forces).square().mean()
    loss = loss + recipe.energy_weight * ((energy - true_energy) / len(atoms)).square()
    if weight := recipe.stress_weights.get(atoms.info["config_type"]):
        loss = loss + weight * (virial / atoms.get_volume() - atoms.info["tensor"]).square().mean()
    return loss


def train(
    recipe: Recipe, epochs: int, network: Any, head: Any, charge_head: Any, frames: list[Frame]
) -> None:
    rng = np.random.default_rng(0)
    cutoff = network.dist_hard_max
    squeezed = squeezed_frames(frames, cutoff, recipe.walls, rng)
    decayed = network.regularization_params()
    parameters = [p for p in network.parameters() if p.requires_grad]
    parameters += head.layers[1:].parameters()
    if charge_head is not None:
        parameters += charge_head.layers[1:].parameters()
    groups = [
        {"params": decayed, "weight_decay": recipe.weight_decay},
        {"params": [p for p in parameters if all(p is not q for q in decayed)], "weight_decay": 0},
    ]
    optimizer = SOAP(groups, betas=(0.95, 0.99), precondition_frequency=20)
    steps = len(frames) // recipe.frames_per_step
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, recipe.learning_rate, epochs * steps, pct_start=0.05, cycle_momentum=False
    )
    for epoch in range(epochs):
        total = 0.0
        for step, chosen in enumerate(np.array_split(rng.permutation(len(frames)), steps)):
            members = [frames[k] for k in chosen]
            if step % SQUEEZE_EVERY == 0:
                members.append(squeezed[rng.integers(len(squeezed))])
            batch = Batch(members, cutoff)
            energies, forces, virials, net_charges = predict(network, head, charge_head, batch)
            results = zip(
                members, energies, forces.split(batch.sizes.tolist()), virials, strict=True
            )
            losses = [frame_loss(recipe, frame.atoms, *result) for frame, *result in results]
            loss = torch.stack(losses).sum() / len(chosen)
            loss = loss + NEUTRALITY_WEIGHT * net_charges.square().mean()
            optimizer.zero_grad()
            torch.autograd.backward(loss, inputs=parameters)
            torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
            optimizer.step()
            schedule.step()
            total += loss.item() / steps
        print(f"epoch {epoch + 1}: loss {total:.5f}, {time.process_time():.0f} s", flush=True)


def report_errors(model: Any, frames: list[Frame]) -> None:
    """Evaluates hippynn's own graph, so that the figures owe nothing to the faster sums."""
    energy_errors, force_errors = [], []
    for atoms in (frame.atoms for frame in frames):
        arrays = atoms.numbers, atoms.positions, atoms.cell.array
        energy, forces = model(*(torch.tensor(array).unsqueeze(0) for array in arrays))
        energy_errors.append((energy.item() - atoms.get_potential_energy()) / len(atoms))
        force_errors.extend((forces.detach().numpy() - atoms.get_forces()).flat)
    energy_rmse, force_rmse = (
        np.sqrt(np.mean(np.square(e))) for e in (energy_errors, force_errors)
    )
    print(f"test RMSE: {1000 * energy_rmse:.2f} meV/atom, {force_rmse:.4f} eV/A")


def coulomb_term(
    features: Any, parents: tuple[Any, ...], offsets: tuple[float, ...]
) -> tuple[Any, Any]:
    """The node of the energy, and the module that predicts the charges."""
    encoder, indexer = acquire_encoding_padding([parents[0]], features.torch_module.species_set)
    all_pairs = OpenPairIndexer("all pairs", (parents[1], encoder, indexer), dist_hard_max=None)
    charges = targets.HChargeNode("charges", features)
    first, *later = charges.torch_module.layers
    first.weight.data = torch.tensor([offsets])
    for layer in later:
        layer.weight.data *= 0.01
        layer.bias.data.zero_()
    term = physics.CoulombEnergyNode("coulomb", (charges, all_pairs, indexer), COULOMB_CONSTANT)
    return term.mol_energies, charges.torch_module


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=int)
    arguments = parser.parse_args()
    recipe = RECIPES[arguments.recipe]
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # the tails of the sensitivities would be slow

    # The soft distances only seed the sensitivities, which are replaced below.
    seeds = {"n_sensitivities": len(recipe.sensitivities), "dist_soft_min": 1, "dist_soft_max": 4}
    settings = recipe.network | seeds
    parents = (
        inputs.SpeciesNode(db_name="Z"),
        inputs.PositionsNode(db_name="R"),
        inputs.CellNode(db_name="cell"),
    )
    features = networks.HipnnQuad("network", parents, periodic=True, module_kwargs=settings)
    energy = targets.HEnergyNode("energy", features, db_name="energy")
    total, charge_head = energy.mol_energy, None
    if recipe.charges:
        coulomb, charge_head = coulomb_term(features, parents, recipe.charges)
        total = total + coulomb
    forces = physics.GradientNode("forces", (total, parents[1]), sign=-1, db_name="forces")
    model = GraphModule(parents, [total, forces])
    network, head = features.torch_module, energy.torch_module

    frames = read_frames(arguments.data / "train.extxyz", network.dist_hard_max)
    offsets = fit_offsets(frames, recipe.network["possible_species"][1:])
    for sensitivity in network.sensitivity_layers:
        sensitivity.requires_grad_(False)
        sensitivity.mu[0], sensitivity.sigma[0] = torch.tensor(recipe.sensitivities).T
    for layer in head.layers[1:]:
        layer.weight.data *= 0.1
    with weights_first(network):
        train(recipe, arguments.epochs or recipe.epochs, network, head, charge_head, frames)
    head.layers[0].weight.data = torch.tensor(offsets).float().unsqueeze(0)

    arguments.output.mkdir(parents=True, exist_ok=True)
    structure = {"training_modules": TrainingModules(model, None, None)}
    torch.save(structure, arguments.output / "experiment_structure.pt")
    torch.save(model.state_dict(), arguments.output / "best_model.pt")
    if not recipe.charges:  # hippynn's graph has no periodic Coulomb sum; see measure.py
        tests = read_frames(arguments.data / "test.extxyz", network.dist_hard_max)
        report_errors(model.double(), tests)


if __name__ == "__main__":
    main()
