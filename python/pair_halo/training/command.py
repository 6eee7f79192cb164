"""`pair-halo train`: from the command line to the model file."""

import itertools
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pair_halo import __version__, model_file
from pair_halo.datasets.arguments import labels_of, reading_options
from pair_halo.datasets.labels import read_labelled
from pair_halo.datasets.predictions import check_outputs
from pair_halo.engine.interface import find_model
from pair_halo.errors import HaloError
from pair_halo.formats.files import scratch_folder, sha256_of
from pair_halo.training.checkpoint import Checkpoint
from pair_halo.training.consistency import require_consistent_labels
from pair_halo.training.examples import Examples
from pair_halo.training.fitting import DivergenceError, Fit, default_steps, step_atoms
from pair_halo.training.frames import Frames
from pair_halo.training.model.hipnn_file import Start, content_of, read_start
from pair_halo.training.model.network import Member, Network
from pair_halo.training.model.new_member import new_member, with_charges
from pair_halo.training.model.shapes import SHAPE_OPTIONS, SIZES, Shape
from pair_halo.training.outliers import far_out
from pair_halo.training.replay import on_device
from pair_halo.training.report import write_and_report

_RATE, _RATE_WITH_INIT = 0.008, 0.003
_LEAST_CUTOFF, _CUTOFF_BONDS = 5.0, 2.15
_SHORT_BOND = 0.02  # a quantile of the distances to nearest neighbours
_REPORTS = 20
_NAMED = 20  # frames in one message
_SAVE_EVERY = 60  # seconds

say = partial(print, flush=True)


def _is_trained_model(path: Path) -> bool:
    try:
        return "trainer" in model_file.read(path).provenance
    except HaloError:
        return False


def check_outputs_of(arguments: Namespace, models: list[Path]) -> None:
    outputs: dict[Path, Any] = {arguments.output: _is_trained_model}
    if arguments.output.suffix != ".hipnn":
        raise HaloError(f"the output is a HIP-NN model, so name it .hipnn, not {arguments.output}")
    if arguments.plot:
        try:
            from pair_halo.datasets import plot
            from pair_halo.training.curve import MARK
        except ImportError as error:
            raise HaloError(f"--plot needs `pip install pair-halo[plot]`: {error}") from error
        plot.check_name(arguments.plot)
        outputs[arguments.plot] = partial(plot.is_earlier_output, mark=MARK)
    check_outputs(outputs, [*arguments.frames, *models], arguments.overwrite)
    for path in outputs:
        with scratch_folder(path.resolve().parent):  # fails now, and not after the training
            pass


def device_named(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise HaloError("--device cuda: this PyTorch finds no GPU")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def _torch_settings(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise HaloError("the GPU has too little memory; give --device cpu") from error
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


def _read_frames(arguments: Namespace, start: Start | None) -> Frames:
    files = []
    for path in arguments.frames:
        labels = labels_of(arguments, partial_stress=True)
        files.append((path, read_labelled(path, reading_options(arguments), labels)))
        used = "; ".join(f"{name}: {key or 'none'}" for name, key in labels.describe().items())
        say(f"labels     of {path}: {used}", *labels.notes, sep="\n" + " " * 11)
    return Frames.joined(files, start.elements if start else None)


def _name_frames(heading: str, frames: Frames, faults: dict[int, str]) -> None:
    lines = [f"{frames.names[frame]}: {fault}" for frame, fault in faults.items()]
    if len(lines) > _NAMED:
        lines[_NAMED:] = [f"and {len(lines) - _NAMED} more"]
    say(heading, *lines, sep="\n" + " " * 11)


def _shape_of(arguments: Namespace) -> Shape:
    given = {name: getattr(arguments, name) for name in Shape._fields}
    shape = SIZES[arguments.size or "medium"]._replace(
        **{name: value for name, value in given.items() if value is not None}
    )
    if arguments.later_cutoff and shape.blocks == 1:
        raise HaloError("--later-cutoff is for the blocks after the first; give --blocks 2")
    if shape.reduction == "norms":
        if arguments.n_max or arguments.l_max == 3:
            raise HaloError("--reduction norms takes no --n-max, and an --l-max of at most 2")
        return shape._replace(l_max=min(shape.l_max, 2))
    return shape


def read_start_of(arguments: Namespace, path: Path | None) -> Start | None:
    """Also refuses options of the shape that cannot take effect."""
    if path is None:
        _shape_of(arguments)
        return None
    for name in SHAPE_OPTIONS:
        if getattr(arguments, name) is not None:
            option = name.replace("_", "-")
            raise HaloError(f"--init keeps the model's shape and members; leave out --{option}")
    return read_start(path)


def _new_members(arguments: Namespace, frames: Frames, nearest: np.ndarray) -> list[Member]:
    shape = _shape_of(arguments)
    typical, short = np.quantile(nearest, [0.5, _SHORT_BOND]).tolist()
    first = arguments.cutoff or max(_LEAST_CUTOFF, round(_CUTOFF_BONDS * typical, 1))
    later = arguments.later_cutoff or first
    for option, cutoff in (("--cutoff", first), ("--later-cutoff", later)):
        if cutoff < 1.2 * typical:
            raise HaloError(
                f"{option} {cutoff:g} is too short: neighbours are {typical:.2f} Å apart"
            )
    cutoffs = [first] + [later] * (shape.blocks - 1)
    seeds = (np.random.default_rng([arguments.seed, k]) for k in range(arguments.members or 1))
    return [new_member(shape, cutoffs, short, len(frames.elements), rng) for rng in seeds]


def _introduction(examples: Examples, member: Member, held: int) -> Iterator[str]:
    frames, onsets = examples.frames, examples.wall.onsets
    line = f"{len(examples.training)} for training and {held} for validation"
    if unused := len(frames.names) - len(frames.used):
        line += f"; {unused} left out, as isolated atoms, outliers or without labels"
    yield f"frames     {line}; {np.isfinite(frames.stress[frames.used, 0]).sum()} have a stress"
    yield f"elements   {' '.join(frames.elements)}"
    for b, block in enumerate(member.description["blocks"]):
        count, features, _ = member.tensors[f"blocks.{b}.interaction.weights"].shape
        numbers = block | {"features": features, "sensitivities": count}
        named = (f"{n} {numbers[n]}" for n in ("cutoff", *Shape._fields) if n in numbers)
        yield f"block {b:<5}{', '.join(named).replace('_', '-')}"
    if member.coulomb_constant is not None:
        yield "charges    learned, with long-range Coulomb"
    pairs = itertools.combinations_with_replacement(enumerate(frames.elements), 2)
    walls = (f"{first}-{second} {onsets[i, j]:.2f}" for (i, first), (j, second) in pairs)
    yield f"repulsion  below {', '.join(walls)} Å"


def _train(
    fits: list[Fit],
    validation: np.ndarray,
    checkpoint: Checkpoint,
    saved: list[dict[str, Any]],
    may_end_early: bool,
) -> None:
    """Keeps `saved` current, with each member's learning curve."""
    training = fits[0].examples.training
    sample = training[:: max(1, len(training) // max(len(validation), 20))]
    reports = set(np.linspace(0, fits[0].steps, _REPORTS + 1).round().tolist())
    begun = written = time.monotonic()
    say(f"\n{'RMSE':<13}{'energy, meV/atom':>20}{'forces, eV/Å':>20}")
    say(f"member   step{'training validation':>20}{'training validation':>20}  seconds")
    for k, fit in enumerate(fits):
        if k < len(saved):
            fit.restore(saved[k])
        else:
            fit.fit_offsets()
            saved.append({"curve": []})
        while fit.step < fit.steps:
            fit.advance()
            if is_last := fit.step == fit.steps:
                fit.fit_offsets()
            if is_last or fit.step in reports or time.monotonic() - written > _SAVE_EVERY:
                seen, unseen = fit.errors(sample, validation)
                # Only at the fixed steps, as the clock must not change the result.
                turns = may_end_early and fit.step in reports and fit.watch(seen[1], unseen[1])
                saved[k]["curve"].append([fit.step, *seen, *unseen])
                saved[k] |= fit.state()
                checkpoint.write(saved)
                written = time.monotonic()
                say(
                    f"{k:6}{fit.step:7}{1000 * seen[0]:9.2f}{1000 * unseen[0]:11.2f}"
                    f"{seen[1]:9.4f}{unseen[1]:11.4f}{written - begun:9.0f}"
                    + f"  overfitting: back to the best weights, to end at {fit.steps}"
                    * turns
                )


def _run(arguments: Namespace) -> None:
    start_path = find_model(arguments.init) if arguments.init else None
    check_outputs_of(arguments, [start_path] if start_path else [])
    device = device_named(arguments.device)
    start = read_start_of(arguments, start_path)
    frames = _read_frames(arguments, start)
    frames.require_enough(is_new_model=start is None)
    if outliers := far_out(frames):
        _name_frames("outliers   left out, as far beyond all other frames:", frames, outliers)
        frames.used = np.setdiff1d(frames.used, list(outliers))
        frames.require_enough(is_new_model=start is None)
    nearest = frames.nearest_distances(arguments.trust_units)
    members = start.members if start else _new_members(arguments, frames, nearest)
    if arguments.long_range:
        counts = frames.compositions()[frames.used].sum(0)
        members = [with_charges(member, frames.numbers, counts) for member in members]
    training, validation = frames.split(arguments.validation, np.random.default_rng(arguments.seed))
    examples = Examples(frames, training, members, start.onsets if start else None, arguments.seed)
    steps = arguments.steps or default_steps(examples, device)
    rate = arguments.learning_rate or (_RATE_WITH_INIT if start else _RATE)
    length = f"{'' if arguments.steps else 'up to '}{steps} steps of {step_atoms(device)} atoms"
    settings = f"seed {arguments.seed}, {length}, learning rate {rate:g}"
    settings += f", {len(training)} frames and {len(validation)} for validation"
    if start_path:
        settings += f", from {start_path.name} (sha256 {(sha256_of(start_path) or '')[:16]})"
    shapes = [(m.description, {n: t.shape for n, t in m.tensors.items()}) for m in members]
    checkpoint = Checkpoint(arguments.output, frames, (__version__, settings, shapes))
    saved = checkpoint.read(device)
    say(*_introduction(examples, members[0], len(validation)), sep="\n")
    say(f"training   {length} on the {'CPU' if device.type == 'cpu' else 'GPU'}")

    fits, (sample,) = [], on_device([examples.sample_graph()], device)
    for k, member in enumerate(members):
        network = Network(member, device)
        network.fit_scales(sample, is_new=start is None)
        fits.append(Fit(examples, network, steps, rate, [arguments.seed, k]))
    if saved:
        k, step = len(saved) - 1, saved[-1]["step"]
        say(f"resuming   member {k} at step {step}, from {checkpoint.path}")
    elif not arguments.trust_units:
        require_consistent_labels(examples, fits[0].network)
    try:
        _train(fits, validation, checkpoint, saved, may_end_early=not arguments.steps)
        for fit in fits:
            fit.require_learning()
    except DivergenceError:
        checkpoint.remove()  # it would lead to the same end, and bar the way of a mended command
        raise
    if ignored := fits[0].ignored():
        _name_frames("\noutliers   energies that the fit all but ignored:", frames, ignored)

    provenance = {
        "trainer": f"pair-halo {__version__}: {settings}",
        "source": ", ".join(path.name for path in arguments.frames),
    } | ({"note": arguments.note} if arguments.note else {})
    trained = [fit.network.trained(fit.offsets) for fit in fits]
    content = content_of(trained, frames.elements, examples.wall, provenance)
    for line in write_and_report(content, arguments.output, fits, validation):
        say(line)
    if arguments.plot:
        from pair_halo.training.curve import draw

        draw([member["curve"] for member in saved], arguments.plot)
    checkpoint.remove()


def train(arguments: Namespace) -> None:
    with _torch_settings(arguments.threads):
        _run(arguments)
