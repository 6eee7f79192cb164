"""`pair-halo train`."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path

from pair_halo.datasets import arguments as data_arguments
from pair_halo.errors import HaloError
from pair_halo.training.model.shapes import SIZES


def _within(kind: type, low: float, high: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value: float = kind(text)
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            name = "whole number" if kind is int else "number"
            raise ArgumentTypeError(f"{text!r} is not a {name} from {low:g} to {high:g}")
        return value

    return parse


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("frames", nargs="+", type=Path, metavar="FRAMES", help="files, or DeePMD folders")
    add("-o", "--output", required=True, type=Path, metavar="MODEL.hipnn")
    add("--members", type=_within(int, 1, 64), metavar="N", help="train an ensemble")
    add("--long-range", action="store_true", help="add learned charges and their Coulomb energy")
    add("--init", metavar="MODEL", help="go on from this model")
    add("--plot", type=Path, metavar="F.png", help="draw the learning curve")
    add("--note", metavar="TEXT", help="stored in the file, such as a credit")
    add("--overwrite", action="store_true", help="let an output replace any file")

    add = parser.add_argument_group(
        "from a model; FRAMES are then starting structures"
    ).add_argument
    add("--teacher", metavar="MODEL", help="any model that pair_style halo loads")
    add(
        "--temperatures", nargs=2, type=_within(float, 1, 1e5), metavar=("LOW", "HIGH"), help="in K"
    )

    add = parser.add_argument_group("the shape; a number overrides that of --size").add_argument
    add("--size", choices=SIZES, help="default: medium")
    add("--cutoff", type=_within(float, 1, 12), metavar="R", help="in Å (default: from the frames)")
    add("--blocks", type=_within(int, 1, 16), metavar="N", help="interaction layers")
    add("--later-cutoff", type=_within(float, 1, 12), metavar="R", help="of blocks after the first")
    add("--reduction", choices=("invariants", "norms"), help="HIP-HOP-NN, or HIP-NN-TS")
    add("--features", type=_within(int, 2, 256), metavar="N")
    add("--sensitivities", type=_within(int, 4, 64), metavar="N")
    add("--atom-layers", type=_within(int, 0, 32), metavar="N")
    add("--l-max", type=_within(int, 0, 3), metavar="L")
    add("--n-max", type=_within(int, 2, 4), metavar="N")

    add = parser.add_argument_group("the run").add_argument
    add("--steps", type=_within(int, 1, 1e9), metavar="N", help="default: from the frames")
    add("--learning-rate", type=_within(float, 1e-9, 1e9), metavar="X", help="at its peak")
    share = _within(float, 0, 0.5)
    add("--validation", type=share, default=0.05, metavar="X", help="its share (default: 0.05)")
    add("--seed", type=_within(int, 0, 1e9), default=0, metavar="N")
    add("--device", choices=("auto", "cpu", "cuda"), default="auto")
    add("--threads", type=_within(int, 1, 1024), default=1, metavar="N", help="default: 1")
    add("--trust-units", action="store_true", help="train even if the units look wrong")
    data_arguments.add_reading_arguments(parser)
    data_arguments.add_label_arguments(parser)


def run(arguments: Namespace) -> None:
    try:
        from pair_halo.training.command import train
        from pair_halo.training.distilling import distil
    except ImportError as error:
        raise HaloError(f"train needs `pip install pair-halo[ase,torch]`: {error}") from error
    with data_arguments.plain_warnings():
        (distil if arguments.teacher or arguments.temperatures else train)(arguments)
