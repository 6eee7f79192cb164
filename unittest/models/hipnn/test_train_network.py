"""The network that `pair-halo train` differentiates, against the engine, and its steps on a GPU."""

from pathlib import Path

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.data import atomic_numbers
from structures import cluster, structures

from pair_halo import batch, model_file
from pair_halo.calculator import HaloCalculator
from pair_halo.engine.interface import find_model
from pair_halo.errors import HaloError
from pair_halo.training import fitting, replay
from pair_halo.training.examples import Examples
from pair_halo.training.frames import Frames
from pair_halo.training.model.hipnn_file import content_of, read_start
from pair_halo.training.model.network import Network
from pair_halo.training.model.new_member import new_member, with_charges
from pair_halo.training.model.shapes import Shape
from support.requirements import skip_for_want_of

CPU = torch.device("cpu")

pytestmark = pytest.mark.filterwarnings("ignore:two atoms are")


def examples_of(members, elements):
    """Crystals, one thinner than the cutoff, a slab, a cluster and a lone atom, labelled anyhow."""
    numbers = [atomic_numbers[name] for name in elements]
    systems = [*structures(numbers).values(), cluster(), Atoms("H")]
    systems[2].pbc = [True, True, False]
    for atoms in systems[3:]:
        atoms.numbers = np.resize(numbers, len(atoms))
    whole = batch.Structures.from_atoms(systems)
    whole.numbers, whole.symbols = np.array([numbers.index(z) for z in whole.numbers]), elements
    rng, used = np.random.default_rng(0), np.arange(len(systems))
    labels = (rng.normal(size=size) for size in (5, whole.positions.shape, (5, 6)))
    frames = Frames(whole, *labels, list("abcde"), used)
    frames.stress[2:] = np.nan
    return Examples(frames, used, members, np.full((len(elements),) * 2, 0.5), 0)


def fit_of(member, examples, device=CPU):
    network = Network(member, device)
    network.fit_scales(*replay.on_device([examples.sample_graph()], device), is_new=False)
    return fitting.Fit(examples, network, 100, 1e-3, [0])


def charged_member():
    shape = Shape(features=6, sensitivities=6, atom_layers=1, l_max=3, n_max=4, blocks=2)
    member = new_member(shape, [4.0, 3.0], 1.0, 2, np.random.default_rng(0))
    member = with_charges(member, [8, 1], np.array([1, 3]))  # so no frame is neutral
    member.tensors["charge.blocks.1.weight"] *= 30
    return member


def assert_same_results(path, folder):
    """In the engine, in training, and in the engine once training has written the model again."""
    members, elements, _ = read_start(path)
    examples = examples_of(members, elements)
    fits = [fit_of(member, examples) for member in members]
    predictions = [fit.predict(examples.training) for fit in fits]
    energy, forces, stress = (np.mean(part, axis=0) for part in zip(*predictions, strict=True))
    trained = [fit.network.trained(fit.offsets) for fit in fits]
    model_file.write(folder / "again.hipnn", content_of(trained, elements, examples.wall, {}))
    keywords = {"coul_accuracy": 1e-7} if members[0].coulomb_constant else {}
    for model in (path, folder / "again.hipnn"):
        calculator = HaloCalculator(model, precision="double", device="cpu", **keywords)
        expected = batch.evaluate(calculator, examples.frames.structures)
        tolerance = 2e-4 * max(1, expected.forces.std())
        np.testing.assert_allclose(energy, expected.energy / examples.sizes, rtol=0, atol=tolerance)
        np.testing.assert_allclose(forces, expected.forces, rtol=0, atol=5 * tolerance)
        np.testing.assert_allclose(stress[:2], expected.stress[:2], rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "name",
    [
        *("plain", "vec", "hop", "hop-l0-n1", "hop-l1-n2-bare", "hop-l2-n4-bare", "hop-l3-n3-bare"),
        *("gaussian", "bottleneck", "no-resnet", "resnet-widths", "no-adjust", "large-offsets"),
        *("activation-celu", "activation-gelu-tanh", "activation-identity", "mixed-ensemble"),
    ],
)
def test_it_is_the_model_that_hippynn_made(exported, name, tmp_path):
    assert_same_results(exported(name).path, tmp_path)


def test_a_model_in_kcal_is_converted(tmp_path):
    content = model_file.read(find_model("water-coulomb.hipnn"))
    content.model["units"]["energy"] = {"base": "kcal/mol", "scale": 2.0, "label": "2 kcal/mol"}
    model_file.write(tmp_path / "kcal.hipnn", content)
    assert_same_results(tmp_path / "kcal.hipnn", tmp_path)


def test_its_ewald_sum_is_the_engines_in_crystals_slabs_and_clusters(tmp_path):
    member = charged_member()
    wall = examples_of([member], ["O", "H"]).wall
    model_file.write(tmp_path / "charged.hipnn", content_of([member], ["O", "H"], wall, {}))
    assert_same_results(tmp_path / "charged.hipnn", tmp_path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("coulomb-wolf", "not long-ranged"),
        ("output-charges", "charges beside"),
        ("weighted-sum", "several networks"),
        ("repulsion-exponential", "not named as chemical elements"),
    ],
)
def test_what_it_cannot_go_on_from_is_named(exported, name, cause):
    with pytest.raises(HaloError, match=cause):
        read_start(Path(exported(name).path))


def weights_after(steps, device):
    member = charged_member()
    fit = fit_of(member, examples_of([member], ["O", "H"]), device)
    before = torch.cat([stack.detach().flatten().cpu() for stack in fit.network.stacks])
    for _ in range(steps):
        fit.advance()
    return torch.cat([stack.detach().flatten().cpu() for stack in fit.network.stacks]) - before


@pytest.fixture
def plain_descent(monkeypatch):
    """SOAP's bases would magnify rounding. Small steps meet frames of every kind and size."""
    monkeypatch.setattr(fitting, "_STEP_ATOMS", 25)
    monkeypatch.setattr(fitting, "_GPU_BATCHES", 1)

    def step(self, gradients, factors):
        for weight, gradient in zip(self._weights, gradients, strict=True):
            weight -= factors[0] * gradient.view_as(weight)

    monkeypatch.setattr(fitting.soap.Soap, "step", step)


def test_padding_with_zeros_changes_no_step(plain_descent, monkeypatch):
    expected, shapes = weights_after(12, CPU), []

    def padded(self, *parts):
        arrays = [array for part in parts for array in part]
        needed = [array.shape for array in arrays]
        shapes[:] = replay.grown(shapes or needed, needed)
        room = replay.Padded(arrays, shapes, CPU)
        room.fill(arrays)
        return self._step(*replay._like(parts, iter(room.tensors)))

    monkeypatch.setattr(replay.Replay, "__call__", padded)
    assert (weights_after(12, CPU) - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.gpu
def test_replayed_steps_are_those_of_the_cpu(plain_descent):
    if not torch.cuda.is_available():
        skip_for_want_of("gpu", "Torch finds no GPU")
    expected = weights_after(40, CPU)
    assert (weights_after(40, torch.device("cuda")) - expected).norm() < 1e-3 * expected.norm()
