"""`pair-halo train --teacher`: the student samples, the teacher labels, and the student is trained
again, until that gains nothing on fresh frames.

Each round leaves its frames, its model and its log in a folder beside the output. A file appears
only when it is whole, so the same command goes on from the first that is missing.
"""

import hashlib
import math
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms, units
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import atomic_numbers

from pair_halo import __version__, batch, model_file
from pair_halo.calculator import HaloCalculator
from pair_halo.cli.dimers import DimerScan
from pair_halo.datasets import arguments as data_arguments
from pair_halo.datasets.reading import read_chunks, structures_of
from pair_halo.engine.interface import find_model
from pair_halo.errors import HaloError, StructureError
from pair_halo.formats.files import replacing, sha256_of
from pair_halo.training.command import check_outputs_of, device_named, read_start_of, say, train
from pair_halo.training.examples import rms
from pair_halo.training.model.graphs import atoms_of
from pair_halo.training.model.shapes import SHAPE_OPTIONS
from pair_halo.training.outliers import VIOLENT
from pair_halo.training.report import speed_of

_FIRST_FRAMES = 60
_WALKERS = 8  # or one for each starting structure
_ROUND_FRAMES = 64  # or one of each walker
_WALK = 1200  # time steps
_FRICTION = 0.02  # of the velocity, in one time step
_STRAIN = 0.02
_TRIAL_RATTLE, _WIDEST_RATTLE = 0.02, 0.15  # angstrom
_GAIN = 0.95  # a round must lower the force error to this share
_MOST_ROUNDS = 12
_ROUND_STEPS = {"cpu": 3000, "cuda": 1200}


def _read_starts(arguments: Namespace, teacher: HaloCalculator) -> list[Atoms]:
    options, starts = data_arguments.reading_options(arguments), []
    for path in arguments.frames:
        for frames in read_chunks(path, options):
            found = structures_of(frames, options)
            names = np.array([options.names.get(symbol, symbol) for symbol in found.symbols])
            for k, frame in enumerate(frames):
                atoms = atoms_of(found, k)
                symbols = names[found.numbers[atoms]].tolist()
                for symbol in dict.fromkeys(symbols):
                    if not atomic_numbers.get(symbol) or symbol not in teacher.engine.elements:
                        raise frame.error(f"{symbol} is no chemical element of the teacher")
                if len(symbols) < 2:
                    raise frame.error("dynamics needs two atoms or more; repeat the cell")
                starts.append(
                    Atoms(symbols, found.positions[atoms], cell=found.cells[k], pbc=found.pbc[k])
                )
    return starts


def _strained(atoms: Atoms, rng: np.random.Generator) -> Atoms:
    """Only along the periodic vectors."""
    strain = rng.normal(0, _STRAIN / 2, (3, 3)) + rng.normal(0, _STRAIN) * np.eye(3)
    periodic = atoms.cell.array * atoms.pbc[:, None]
    within = np.linalg.pinv(periodic) @ periodic
    deformation = np.eye(3) + within @ (strain + strain.T) / 2 @ within
    cell = atoms.cell.array @ deformation
    return Atoms(atoms.numbers, atoms.positions @ deformation, cell=cell, pbc=atoms.pbc)


def _in_turn(starts: Sequence[Atoms], count: int, rng: np.random.Generator) -> list[Atoms]:
    return [starts[k] for k in np.resize(rng.permutation(len(starts)), count).tolist()]


def _walked(
    student: HaloCalculator, walkers: list[Atoms], steps: int, rng: np.random.Generator
) -> list[Atoms]:
    """Takes steps of Langevin dynamics, and returns the walkers that did not blow up.

    They move as one batch, which a GPU evaluates in the time of one; ASE's dynamics cannot do that.
    """
    while walkers and steps:
        system = batch.Structures.from_atoms(walkers)
        masses = np.concatenate([atoms.get_masses() for atoms in walkers])[:, None]
        velocities = np.concatenate([atoms.get_velocities() for atoms in walkers])
        heat = np.repeat([units.kB * atoms.info["temperature"] for atoms in walkers], system.sizes)
        kicks = np.sqrt(_FRICTION * (2 - _FRICTION) * heat[:, None] / masses)
        time_step, lost = min(3, 0.5 * math.sqrt(masses.min())) * units.fs, None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # an early student lets atoms come close
            while steps:
                try:
                    forces = batch.evaluate(student, system).forces
                except StructureError as fault:
                    lost = fault.index
                    break
                before = velocities + time_step * forces / masses
                velocities = (1 - _FRICTION) * before + kicks * rng.normal(size=before.shape)
                system.positions += time_step * (before + velocities) / 2
                steps -= 1
        for k, atoms in enumerate(walkers):
            atoms.positions = system.positions[atoms_of(system, k)]
            atoms.set_velocities(velocities[atoms_of(system, k)])
        walkers = [atoms for k, atoms in enumerate(walkers) if k != lost]
    return [a for a in walkers if a.get_temperature() < 10 * a.info["temperature"] + 1000]


class _Sampler:
    def __init__(self, teacher: HaloCalculator, starts: list[Atoms], arguments: Namespace) -> None:
        self._teacher, self._starts = teacher, starts
        self._low, self._high = arguments.temperatures
        self._walkers = max(_WALKERS, len(starts))
        self._stops = max(1, _ROUND_FRAMES // self._walkers)

    def is_whole(self, dynamics: list[Atoms]) -> bool:
        """Whether no walker of a round blew up."""
        return len(dynamics) == self._walkers * self._stops

    def _rattled(self, atoms: Atoms, rng: np.random.Generator) -> Atoms:
        """As far as the highest temperature would, were all modes as stiff as the mean."""
        trial, noise = atoms.copy(), rng.normal(size=(len(atoms), 3))
        trial.positions += _TRIAL_RATTLE * noise
        before, after = batch.evaluate(self._teacher, [atoms, trial])
        stiffness = ((before["forces"] - after["forces"]) * noise).mean() / _TRIAL_RATTLE
        width = math.sqrt(units.kB * self._high / max(stiffness, 1e-9))
        rattled = _strained(atoms, rng)
        rattled.positions += rng.uniform(0.2, 1.2) * min(width, _WIDEST_RATTLE) * noise
        rattled.info["config_type"] = "rattled"
        return rattled

    def first_frames(self, rng: np.random.Generator) -> list[Atoms]:
        count = max(_FIRST_FRAMES, 2 * len(self._starts))
        return [self._rattled(atoms, rng) for atoms in _in_turn(self._starts, count, rng)]

    def frames_of(self, student: HaloCalculator, rng: np.random.Generator) -> list[Atoms]:
        """Half of the walkers are strained, and each leaves a rattled copy of its last frame. One
        ends early where the student fails."""
        walkers, last, frames = [], {}, []
        for k, start in enumerate(_in_turn(self._starts, self._walkers, rng)):
            atoms = _strained(start, rng) if rng.random() < 0.5 else start.copy()
            temperature = self._low + (self._high - self._low) * k / (self._walkers - 1)
            atoms.info = {"config_type": "dynamics", "temperature": temperature, "walker": k}
            spread = np.sqrt(atoms.get_masses()[:, None] * units.kB * temperature)
            atoms.set_momenta(spread * rng.normal(size=(len(atoms), 3)))
            walkers.append(atoms)
        for _ in range(self._stops):
            walkers = _walked(student, walkers, _WALK // self._stops, rng)
            for atoms in walkers:
                frame = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc)
                frame.info, last[atoms.info["walker"]] = dict(atoms.info), frame
                frames.append(frame)
        return frames + [self._rattled(frame, rng) for frame in last.values()]

    def write_labelled(self, frames: list[Atoms], path: Path) -> None:
        kept = []
        for atoms in frames:
            with suppress(StructureError):
                found = batch.evaluate(self._teacher, [atoms])[0]
                stress = found["stress"] if atoms.pbc.all() else None
                labels = {"energy": found["energy"], "forces": found["forces"], "stress": stress}
                atoms.calc = SinglePointCalculator(atoms, **labels)
                kept += [atoms] * bool(abs(found["forces"]).max() < VIOLENT)
        if len(kept) < len(frames) / 2 or not kept:
            raise HaloError(
                f"the teacher finds most frames for {path} absurd, or the student's dynamics blew "
                "up; check the starting structures and their unit, or lower --temperatures"
            )
        if not any(atoms.get_forces().any() for atoms in kept):
            raise HaloError(
                "the teacher finds no force on any atom; if the starting structures are not in "
                "angstrom, give --distance-unit"
            )
        with replacing(path) as draft:
            ase.io.write(draft, kept, "extxyz")


def _errors(student: HaloCalculator, frames: list[Atoms]) -> tuple[float, float]:
    """The RMSE of the energy per atom and of the forces."""
    results = batch.evaluate(student, frames)
    energy = (results.energy - [a.get_potential_energy() for a in frames]) / np.diff(
        results.first_atom
    )
    return rms(energy), rms(results.forces - np.concatenate([a.get_forces() for a in frames]))


def _folder_of(arguments: Namespace, sources: Sequence[Path]) -> Path:
    folder: Path = arguments.output.with_name(arguments.output.name + ".rounds")
    free = ("output", "overwrite", "note", "device", "threads", "run", "frames", "teacher", "init")
    settings = sorted(item for item in vars(arguments).items() if item[0] not in free)
    files = [file for path in sources for file in (path, *sorted(path.rglob("*")))]
    run = repr((__version__, settings, [sha256_of(file) for file in files]))
    mark, digest = folder / "run.sha256", hashlib.sha256(run.encode()).hexdigest()
    folder.mkdir(exist_ok=True)
    if not any(not path.name.startswith(".") for path in folder.iterdir()):
        with replacing(mark) as draft:
            draft.write_text(digest)
    if not mark.is_file() or mark.read_bytes() != digest.encode():
        raise HaloError(
            f"{folder} is from a run with other inputs or options; repeat that run's command to go "
            "on with it, remove the folder, or choose another output"
        )
    return folder


def _train_round(arguments: Namespace, folder: Path, number: int) -> None:
    parser = ArgumentParser()  # the rounds' own files state all, so its defaults serve
    data_arguments.add_reading_arguments(parser)
    data_arguments.add_label_arguments(parser)
    changes = vars(parser.parse_args([])) | {
        "frames": [folder / f"{k}.extxyz" for k in range(number + 1)],
        "output": folder / f"{number}.hipnn",
        "steps": arguments.steps or _ROUND_STEPS[device_named(arguments.device).type],
        "trust_units": True,
    }
    if number:
        changes |= dict.fromkeys(SHAPE_OPTIONS)
        changes["init"] = folder / f"{number - 1}.hipnn"
    with (folder / f"{number}.log").open("a", encoding="utf-8") as log, redirect_stdout(log):
        train(Namespace(**vars(arguments) | changes))


def distil(arguments: Namespace) -> None:
    if not (arguments.teacher and arguments.temperatures):
        raise HaloError("--teacher MODEL and --temperatures LOW HIGH need each other")
    if arguments.plot:
        raise HaloError("--plot draws one training, and --teacher has several; leave it out")
    low, high = arguments.temperatures
    if low > high:
        raise HaloError("--temperatures takes the lower one first")
    teacher = HaloCalculator(arguments.teacher, device=arguments.device, threads=arguments.threads)
    inputs = [teacher.model.path, *([find_model(arguments.init)] if arguments.init else [])]
    check_outputs_of(arguments, inputs)
    starts = _read_starts(arguments, teacher)
    try:
        batch.evaluate(teacher, starts)
    except StructureError as fault:
        raise HaloError(f"the teacher refuses the starting {fault}") from None
    read_start_of(arguments, inputs[1] if arguments.init else None)
    sampler = _Sampler(teacher, starts, arguments)
    folder = _folder_of(arguments, [*arguments.frames, *inputs])
    say(f"Each round's frames, model and log go to {folder}.")
    say("RMSE against the teacher, on fresh frames of the student's own dynamics:")
    say(f"round  frames{'meV/atom':>10}{'eV/Å':>9}  eV/Å of the round before")
    if not (path := folder / "0.extxyz").exists():
        sampler.write_labelled(
            sampler.first_frames(np.random.default_rng([arguments.seed, 0])), path
        )
    students: list[HaloCalculator] = []
    for number in range(_MOST_ROUNDS):
        if not (path := folder / f"{number}.hipnn").exists():
            _train_round(arguments, folder, number)
        students.append(HaloCalculator(path, device=arguments.device))
        if not (path := folder / f"{number + 1}.extxyz").exists():
            rng = np.random.default_rng([arguments.seed, number + 1])
            sampler.write_labelled(sampler.frames_of(students[-1], rng), path)
        fresh = [
            a
            for a in ase.io.iread(path, do_not_split_by_at_sign=True)
            if a.info["config_type"] == "dynamics"
        ]
        if not fresh:
            raise HaloError(
                "the student's dynamics blow up at once; lower --temperatures, or give more --steps"
            )
        errors = [_errors(student, fresh) for student in students[-2:]]
        (energy, force), before = errors[-1], errors[0][1] if number else math.inf
        say(
            f"{number:5}{len(fresh):8}{1000 * energy:10.2f}{force:9.4f}"
            + f"  {before:.4f}" * bool(number)
        )
        is_stable = sampler.is_whole(fresh)
        if is_stable and force > _GAIN * before:
            break
    else:
        if not is_stable:
            raise HaloError(
                f"the student's dynamics still fail after {_MOST_ROUNDS} rounds; check that the "
                "teacher's are stable at these temperatures"
            )
        say(f"The error was still falling after {_MOST_ROUNDS} rounds.")

    content = model_file.read(students[-1].model.path)
    content.provenance["source"] = (
        f"{number + 1} rounds with the teacher {teacher.model.path.name}, at {low:g} to {high:g} K"
    )
    if arguments.note:  # a resumed run may have another than its rounds
        content.provenance["note"] = arguments.note
    model_file.write(arguments.output, content)
    say(f"\nWrote {arguments.output}. Its RMSE on {len(fresh)} frames that it never trained on:")
    say(f"{1000 * energy:.3g} meV/atom and {force:.3g} eV/Å\n")
    say(*DimerScan(arguments.output, content.model).summary(), sep="\n")
    say(f"\n{speed_of(students[-1], batch.Structures.from_atoms(fresh))}")
