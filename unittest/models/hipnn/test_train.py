"""`pair-halo train`, on frames that ASE's EMT labels."""

import functools
import io
import re
import signal
import subprocess
import sys
import tracemalloc
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import ase.io
import numpy as np
import pytest
import repulsions
import seeded
import torch
import vesin
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from hippynn.graphs import targets

from pair_halo import batch, model_file
from pair_halo.calculator import HaloCalculator
from pair_halo.cli.main import main
from pair_halo.training import command, consistency, fitting

OFFSETS = {"Cu": -44000.0, "Ag": -4000.0}  # as large as all-electron codes give
QUICK = "--steps", 60, "--learning-rate", 0.03, "--trust-units", "--size", "small"

pytestmark = pytest.mark.filterwarnings("ignore:two atoms are")


@pytest.fixture(autouse=True)
def _in_own_folder_with_small_steps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fitting, "_STEP_ATOMS", 32)


@functools.cache
def _labelled(seed):
    rng = np.random.default_rng(seed)
    atoms = bulk("Cu", a=rng.uniform(3.7, 3.95), cubic=True).repeat((2, 1, 1))
    atoms.symbols[rng.permutation(8)[: rng.integers(2, 6)]] = "Ag"
    atoms.set_cell(atoms.cell @ (np.eye(3) + rng.normal(0, 0.02, (3, 3))), scale_atoms=True)
    atoms.rattle(rng.uniform(0.05, 0.15), seed)
    if seed % 8 == 7:
        atoms = Atoms(atoms.symbols, atoms.positions)
    atoms.calc = EMT()
    energy = atoms.get_potential_energy() + sum(OFFSETS[symbol] for symbol in atoms.symbols)
    stress = atoms.get_stress() if atoms.pbc.all() else None
    return atoms, {"energy": energy, "forces": atoms.get_forces(), "stress": stress}


def frames_of(seeds=range(48), length=1.0, **factors):
    """Alloys, and some clusters. A label can be multiplied by a factor, or left out with None."""
    frames = []
    for source, labels in map(_labelled, seeds):
        atoms = Atoms(source.symbols, source.positions * length, cell=source.cell * length)
        atoms.pbc = source.pbc
        both = ((name, value, factors.get(name, 1)) for name, value in labels.items())
        kept = {
            name: v * factor for name, v, factor in both if v is not None and factor is not None
        }
        atoms.calc = SinglePointCalculator(atoms, **kept)
        frames.append(atoms)
    return frames


def train(frames, *options, output="out.hipnn", status=0):
    source = Path(output).with_name("in.xyz")
    ase.io.write(source, frames)
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        found = main(["train", str(source), "-o", str(output), *map(str, options)])
    assert found == status, printed.getvalue()
    return printed.getvalue()


def refusal(frames, *options):
    printed = train(frames, *options, status=1)
    assert [path.name for path in Path().iterdir()] == ["in.xyz"]
    return printed


def errors(model, frames):
    results = batch.evaluate(model, frames)
    energy = (results.energy - [atoms.get_potential_energy() for atoms in frames]) / 8
    forces = results.forces - np.concatenate([atoms.get_forces() for atoms in frames])
    stress = [
        r["stress"] - a.get_stress() for r, a in zip(results, frames, strict=True) if a.pbc[0]
    ]
    return np.array([np.sqrt(np.mean(np.square(e))) for e in (energy, forces, stress)])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model of the default shape, and what the command printed."""
    path = tmp_path_factory.mktemp("trained") / "CuAg.hipnn"
    lone = Atoms("Cu", calculator=None)
    lone.calc = SinglePointCalculator(lone, energy=3.5 + OFFSETS["Cu"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "_STEP_ATOMS", 32)
        options = "--steps", 900, "--plot", path.with_suffix(".svg")
        return path, train([lone, *frames_of()], *options, output=path)


def test_it_learns_energies_forces_and_stresses_of_unseen_frames(trained):
    path, printed = trained
    crystals = [atoms for atoms in frames_of(range(100, 115)) if atoms.pbc.all()]
    assert (errors(path, crystals) < [0.02, 0.12, 0.006]).all()  # the forces' RMS is 1.1
    for words in ("1 left out", "validation frames", "Cu-Ag      ", "µs an atom"):
        assert words in printed
    assert sorted(p.suffix for p in path.parent.iterdir()) == [".hipnn", ".svg", ".xyz"]
    assert "RMSE of the stress" in path.with_suffix(".svg").read_text()


@pytest.mark.parametrize("pair", [("Cu", "Cu"), ("Cu", "Ag"), ("Ag", "Ag")])
def test_atoms_repel_at_every_distance_below_the_frames(trained, pair):
    squeezed = []
    for distance in np.linspace(0.2, 1.9, 35):
        atoms = bulk("Cu", a=3.8, cubic=True).repeat(2)
        atoms.symbols[[0, 1]] = pair
        bond = atoms.positions[1] - atoms.positions[0]
        atoms.positions[:2] += np.outer([1, -1], bond) * (1 - distance / np.linalg.norm(bond)) / 2
        squeezed.append(atoms)
    energies = batch.evaluate(trained[0], squeezed).energy
    assert (np.diff(energies) < 0).all()
    assert energies[0] - energies[-1] > 100


def hippynns_model(path):
    """hippynn's own modules, with the file's weights."""
    content = model_file.read(path)
    tensors = {name: torch.tensor(values).double() for name, values in content.tensors.items()}
    cutoff, numbers = content.model["cutoff"], [e["number"] for e in content.model["elements"]]
    (network,), builder = content.model["networks"], seeded.Builder(numbers, cutoff)
    block = network["blocks"][0]
    count, features, _ = tensors["networks.0.blocks.0.interaction.weights"].shape
    shape = {"n_features": features, "n_sensitivities": count, "dist_hard_max": cutoff}
    shape |= {"n_interaction_layers": len(network["blocks"]), "n_atom_layers": block["atom_layers"]}
    if network["class"] == "HipHopnn":
        shape |= {"l_max": block["l_max"], "n_max": block["n_max"], "group_norm": False}
        node = seeded.with_float64_constants(builder.network("HipHopnn", **shape))
    else:
        node = builder.network(network["class"], cusp_reg=block["cusp_reg"], **shape)
    for name, weight in node.torch_module.named_parameters():
        if weight.requires_grad:
            _, b, k, rest = name.split(".", 3)
            rest = re.sub(r"_layer|sensitivity\.|int_|(?<=mixing)_weights|(?<=self)int", "", rest)
            ours = f"atom_layers.{int(k) - 1}.{rest}"
            if k == "0":
                ours = "interaction." + rest.removeprefix("base.")
            weight.data = tensors[f"networks.0.blocks.{b}.{ours}"].view_as(weight)

    def filled(head, prefix):
        offset, *layers = head.torch_module.layers
        offset.weight.data = tensors[f"{prefix}.0.offset"][None]
        for b, layer in enumerate(layers):
            layer.weight.data = tensors[f"{prefix}.0.blocks.{b}.weight"][None]
            layer.bias.data = tensors[f"{prefix}.0.blocks.{b}.bias"]
        return head

    wall, ends = repulsions.RepulsivePotentialPolynomialBySpecies(), np.ix_(numbers, numbers)
    wall.a, wall.t = torch.zeros(2, 48, 48, dtype=torch.float64)
    wall.a[ends], wall.t[ends] = tensors["repulsions.0.strength"], tensors["repulsions.0.shape"]
    total = filled(targets.HEnergyNode("head", node), "energy_heads").main_output
    total = total + repulsions.PairEnergyNode(builder, wall).main_output
    if content.model["coulombs"]:
        charges = filled(targets.HChargeNode("charges", node), "charge_heads")
        total = total + builder.long_range(charges).main_output
    return builder.model(total)


@pytest.mark.parametrize(
    "shape",
    [
        "",
        "--features 2 --atom-layers 0 --l-max 1 --steps 200",  # as many features as elements
        "--blocks 2 --features 5 --n-max 4 --sensitivities 5 --cutoff 4 --long-range",
        "--blocks 3 --reduction norms --features 8 --steps 100",
    ],
)
def test_hippynn_gives_the_same_results_with_the_files_weights(trained, shape):
    path = Path("out.hipnn") if shape else trained[0]
    if shape:
        train(frames_of(range(16)), *QUICK, *shape.split())
    (atoms,) = frames_of([100])
    atoms.positions[1] = atoms.positions[0] + [1.0, 1.1, 0]  # within the wall
    if "long-range" in shape:  # hippynn sums it only in a cluster
        atoms.cell, atoms.pbc = 30 * np.eye(3), False
    expected = hippynns_model(path).evaluate(atoms)
    found = batch.evaluate(HaloCalculator(path, precision="double"), [atoms])[0]
    assert found["energy"] == pytest.approx(expected["energy"], abs=1e-7)
    np.testing.assert_allclose(found["forces"], expected["forces"], atol=1e-7)


def ions(seeds):
    """Clusters of point charges of 1 and -1, most of them beyond each other's cutoff."""
    frames, sites = [], 3.0 * np.indices((2, 2, 2)).reshape(3, -1).T
    for rng in map(np.random.default_rng, seeds):
        q, x = rng.permutation([1, -1] * 4), sites + rng.normal(0, 0.15, (8, 3))
        apart = x[:, None] - x
        r = np.linalg.norm(apart, axis=2) + np.diag([np.inf] * 8)
        terms = 14.399645 * np.outer(q, q) / r
        frames.append(atoms := Atoms(np.where(q > 0, 11, 17), x))
        forces = (apart * (terms / r**2)[..., None]).sum(1)
        atoms.calc = SinglePointCalculator(atoms, energy=terms.sum() / 2, forces=forces)
    return frames


def test_long_range_finds_the_charges_of_ions():
    train(ions(range(40)), *QUICK, "--cutoff", 3.6, "--steps", 300, "--long-range")
    unseen = ions(range(100, 105))
    found = batch.evaluate("out.hipnn", unseen, ["charges"])
    expected = np.concatenate([np.where(atoms.numbers == 11, 1, -1) for atoms in unseen])
    np.testing.assert_allclose(found.per_atom["charges"], expected, atol=0.15)
    forces = np.concatenate([atoms.get_forces() for atoms in unseen])
    assert (found.forces - forces).std() < 0.1 * forces.std()


def test_memory_grows_no_faster_than_the_neighbour_lists(monkeypatch):
    for name, bound in (  # of what stops growing, but only with many frames
        ("examples._SQUEEZED_FRAMES", 5),
        ("examples._SAMPLE_ATOMS", 64),
        ("fitting._EVALUATION_ATOMS", 64),
        ("frames._SAMPLE", 8),
    ):
        monkeypatch.setattr(f"pair_halo.training.{name}", bound)
    monkeypatch.setattr(fitting.Fit, "require_learning", lambda fit: None)
    frames, peaks = frames_of(range(16)), []
    for copies in (1, 1, 7):  # the first run imports and fills caches
        tracemalloc.start()
        train(
            frames * copies, *QUICK, "--steps", 1, "--blocks", 2, "--cutoff", 7, "--device", "cpu"
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    edges = sum(len(vesin.ase_neighbor_list("i", atoms, 7.0)[0]) for atoms in frames)
    assert peaks[2] - peaks[1] < 6 * edges * (2 * 8 + 3 * 8)  # two indices and a vector


def test_init_goes_on_from_the_model(trained):
    unseen = frames_of(range(100, 115))
    options = "--init", trained[0], "--steps", 5, "--learning-rate", 1e-5, "--trust-units"
    train(frames_of(range(30, 60)), *options)
    before, after = (batch.evaluate(model, unseen).forces for model in (trained[0], "out.hipnn"))
    assert 0 < np.abs(after - before).max() < 0.02


def test_init_keeps_the_bonds_that_the_new_frames_lack():
    rng, frames = np.random.default_rng(0), []
    for _ in range(12):  # of hydrogen alone
        atoms = Atoms("H4", [(0, 0, 0), (1.5, 0, 0), (0, 1.7, 0), (1.5, 1.7, 0)])
        atoms.positions += rng.normal(0, 0.05, (4, 3))
        (labels,) = batch.evaluate("water.hipnn", [atoms])
        atoms.calc = SinglePointCalculator(atoms, energy=labels["energy"], forces=labels["forces"])
        frames.append(atoms)
    train(frames, "--init", "water.hipnn", "--steps", 2, "--learning-rate", 1e-7, "--trust-units")
    water = Atoms("OH2", [(0, 0, 0), (0.96, 0, 0), (-0.24, 0.93, 0)])
    before, after = (batch.evaluate(m, [water]).forces for m in ("water.hipnn", "out.hipnn"))
    np.testing.assert_allclose(after, before, atol=1e-3)


def test_a_round_of_active_learning_mends_what_the_ensemble_doubts():
    """The tutorial's chain. The first frames are nearly at rest, and the run is hot."""
    frames = sorted(frames_of(range(0, 160, 2)), key=lambda atoms: atoms.get_forces().std())
    options = "--steps", 120, "--learning-rate", 0.02, "--trust-units"
    train(frames[:12], *options, "--size", "small", "--members", 2, output="first.hipnn")
    for k, atoms in enumerate(frames):
        atoms.info["rank"] = k
    ase.io.write("run.xyz", frames)
    assert main(["evaluate", "first.hipnn", "run.xyz", "--select", "12", "-o", "picked.xyz"]) == 0
    picked = [atoms.info["rank"] for atoms in ase.io.iread("picked.xyz")]
    assert min(picked) >= 12
    train(frames[:12] + [frames[k] for k in picked], *options, "--init", "first.hipnn")
    unseen = [atoms for k, atoms in enumerate(frames) if k >= 50 and k not in picked]
    assert errors("out.hipnn", unseen)[1] < 0.7 * errors("first.hipnn", unseen)[1]


def test_a_run_that_memorises_noise_ends_early_and_is_the_better_for_it(monkeypatch):
    frames, rng = frames_of(range(20)), np.random.default_rng(0)
    for atoms in frames:
        atoms.calc.results["forces"] = atoms.get_forces() + rng.normal(0, 0.5, (8, 3))
    monkeypatch.setattr(command, "default_steps", lambda *_: 400)
    options = *QUICK[2:], "--validation", 0.3, "--device", "cpu"
    assert "overfitting" in train(frames, *options)
    assert "overfitting" not in train(frames, *options, "--steps", 400, output="whole.hipnn")
    unseen = [atoms for atoms in frames_of(range(100, 130)) if atoms.pbc.all()]
    assert errors("out.hipnn", unseen)[1] < 0.9 * errors("whole.hipnn", unseen)[1]


def test_a_killed_ensemble_resumes_to_the_very_file_that_its_seed_gives():
    frames, options = frames_of(range(16)), (*QUICK, "--members", 2, "--device", "cpu")
    train(frames, *options, output="whole.hipnn")
    script = """if True:
        import os, signal, sys
        from pair_halo.cli.main import main
        from pair_halo.training import fitting
        fitting._STEP_ATOMS, advance, calls = 32, fitting.Fit.advance, iter(range(94, -1, -1))
        fitting.Fit.advance = lambda fit: (
            advance(fit) if next(calls) else os.kill(os.getpid(), signal.SIGKILL)
        )
        main(sys.argv[1:])"""
    words = [sys.executable, "-c", script, "train", "in.xyz", "-o", "out.hipnn", *map(str, options)]
    assert subprocess.run(words, capture_output=True).returncode == -signal.SIGKILL
    assert not Path("out.hipnn").exists()
    assert "other frames or options" in train(frames, *options, "--seed", 1, status=1)
    assert "member 1 at step 33" in train(frames, *options)
    assert Path("out.hipnn").read_bytes() == Path("whole.hipnn").read_bytes()
    assert not Path("out.hipnn.checkpoint").exists()
    members = batch.evaluate("out.hipnn", frames[:1], ["member_forces"]).member_forces
    assert np.abs(members[0] - members[1]).max() > 0.01


def test_stresses_are_taken_where_crystals_have_them():
    frames = frames_of(range(5)) + frames_of(range(5, 12), stress=None) + frames_of([12], stress=0)
    assert "5 have a stress" in train(frames, *QUICK)


def test_frames_may_lack_some_labels():
    frames = frames_of(range(8), forces=None) + frames_of(range(8, 24), energy=None, stress=None)
    assert "is missing" in refusal(frames, *QUICK)
    train(frames, *QUICK, "--skip-missing")
    assert (errors("out.hipnn", frames_of(range(7))) < [0.2, 0.5, 0.1]).all()


def test_a_violent_frame_and_a_failed_calculation_spoil_neither_the_run_nor_the_energies():
    frames, dimer = frames_of(range(32)), Atoms("Cu2", [(0, 0, 0), (0.8, 0, 0)])
    energy, forces = 2 * OFFSETS["Cu"] + 300, [(-900, 0, 0), (900, 0, 0)]
    dimer.calc = SinglePointCalculator(dimer, energy=energy, forces=forces)
    frames[9].calc.results["energy"] = 0.0
    train([dimer, *frames], *QUICK)
    assert (errors("out.hipnn", frames_of(range(7))) < [0.2, 0.5, 0.1]).all()


def squeezed(distance, seed=None, **labels):
    """A dimer, or the frame `seed`, with a pair at this distance. EMT gives the other labels."""
    atoms = Atoms("Cu2", [(0, 0, 0), (2, 0, 0)]) if seed is None else frames_of([seed])[0]
    atoms.set_distance(0, 1, distance)
    atoms.calc = EMT()
    energy = atoms.get_potential_energy() + sum(OFFSETS[symbol] for symbol in atoms.symbols)
    labels = {"energy": energy, "forces": atoms.get_forces()} | labels
    atoms.calc = SinglePointCalculator(atoms, **labels)
    return atoms


def named(printed):
    return [int(number) for number in re.findall(r"in\.xyz, frame (\d+)", printed)]


@pytest.fixture(params=[1, fitting._GPU_BATCHES], ids=["batches of a CPU", "batches of a GPU"])
def either_batches(request, monkeypatch):
    monkeypatch.setattr(fitting, "_batches_of_a_step", lambda device: request.param)


@pytest.mark.parametrize(
    "outliers",
    [
        lambda: [squeezed(0.8), *frames_of([50], energy=0)],
        lambda: [squeezed(0.8, forces=np.zeros((2, 3)), energy=2 * OFFSETS["Cu"])],
        lambda: [squeezed(0.7, 50), squeezed(1.0, 51), squeezed(1.3, 52)],
        lambda: frames_of(range(50, 55), energy=0),
        lambda: [frames_of([50], forces=factor)[0] for factor in (7, 25, 1000)],
        lambda: frames_of([50], stress=1 / units.GPa),
    ],
    ids=["violent and failed", "no force", "collapsing", "failed", "forces", "stress"],
)
def test_frames_far_out_are_named_and_change_nothing(either_batches, outliers):
    frames, bad, options = frames_of(range(32)), outliers(), (*QUICK, "--device", "cpu")
    assert "outliers" not in train(frames, *options, output="clean.hipnn")
    assert named(train(frames + bad, *options)) == list(range(32, 32 + len(bad)))
    found, clean = (model_file.read(Path(name)).tensors for name in ("out.hipnn", "clean.hipnn"))
    np.testing.assert_equal(found, clean)  # the wall too


def test_an_energy_that_is_some_ev_off_is_let_go_and_named(either_batches):
    frames = frames_of(range(32))
    frames[9].calc.results["energy"] += 8 * 2
    assert named(train(frames, *QUICK, "--steps", 200)) == [9]
    assert (errors("out.hipnn", frames_of(range(7))) < [0.04, 0.2, 0.02]).all()


def test_a_dimer_curve_is_learnt_as_far_in_as_a_network_can(either_batches):
    curve = [squeezed(distance) for distance in np.arange(0.6, 4, 0.2)]
    printed = train(curve + frames_of(range(32)), *QUICK, "--steps", 300)
    assert named(printed) == [0, 1]  # with 770 and 430 eV/A
    assert "Cu-Cu 0.93" in printed
    expected = [atoms.get_forces() for atoms in curve[2:]]
    found = batch.evaluate("out.hipnn", curve[2:]).forces - np.concatenate(expected)
    assert found.std() < 0.2 * np.std(expected)


def test_forces_beyond_a_networks_reach_are_left_out_however_many(monkeypatch):
    monkeypatch.setattr(fitting, "_STEP_ATOMS", 192)
    curve = [squeezed(distance) for distance in np.arange(0.4, 1.5, 0.04)]
    steep = [k for k, atoms in enumerate(curve) if abs(atoms.get_forces()).max() > 300]
    frames = curve + frames_of(range(32))
    assert len(steep) ** 2 > len(frames)
    assert named(train(frames, *QUICK, "--steps", 300, "--device", "cpu")) == steep
    assert (errors("out.hipnn", frames_of(range(7))) < [0.04, 0.2, 0.02]).all()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"forces": None}, "the label forces is missing"),
        ({"forces": 0}, "all forces are zero"),
        ({"seeds": range(9)}, "too few frames"),
        ({"length": 1 / units.Bohr}, "--distance-unit bohr"),
        ({"length": 0.1}, "too small for its atoms"),
        ({"energy": 23.06, "forces": 23.06, "stress": 23.06}, "suggests kcal/mol"),
        ({"energy": 1 / units.Ha, "forces": units.Bohr / units.Ha}, "suggests hartree"),
        ({"energy": 1 / units.Ha}, "the energy varies about 0.0"),
        ({"stress": 1 / units.GPa}, "the stress varies about"),
        ({"stress": -1}, "the stress varies about -"),
    ],
)
def test_bad_labels_are_named(monkeypatch, changes, words):
    monkeypatch.setattr(consistency, "_STEPS", 150)
    assert words in refusal(frames_of(**changes))


def test_bad_frames_are_named():
    frames = frames_of(range(12))
    frames[3].symbols[0] = "Au"
    frames[3].calc.atoms = frames[3].copy()
    assert "Au occurs only in one frame (in.xyz, frame 3)" in refusal(frames)
    frames = frames_of(range(12))
    frames[5].positions[2] = frames[5].positions[4]
    frames[5].calc.atoms = frames[5].copy()
    assert "frame 5: the atoms 2 and 4 are 0 Å apart" in refusal(frames)


def test_a_run_that_fails_leaves_nothing():
    frames = frames_of(range(12))
    assert "stopped being finite" in refusal(frames, *QUICK, "--learning-rate", 1e8)
    assert "learnt nothing" in refusal(frames, *QUICK, "--learning-rate", 1e-9)
    assert "the model of --init only Si" in refusal(frames, "--init", "Si.hipnn")
    assert "give --blocks 2" in refusal(frames, "--later-cutoff", 4)
    assert "takes no --n-max" in refusal(frames, "--reduction", "norms", "--n-max", 3)
    frames[7].pbc, frames[7].cell = [True, False, False], [9, 0, 0]
    frames[7].calc.atoms = frames[7].copy()
    assert "frame 7 is periodic in one direction" in refusal(frames, *QUICK, "--long-range")
    assert "leave out --size" in refusal(frames, *QUICK, "--init", "Si.hipnn")
    Path("out.hipnn").write_text("precious")
    assert "--overwrite" in train(frames, *QUICK, status=1)
    assert Path("out.hipnn").read_text() == "precious"
