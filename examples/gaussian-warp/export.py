"""Exports the Gaussian pair model whose kernel is written in Warp."""

import argparse
from pathlib import Path

from gaussian_warp import CUTOFF, DECLARATIONS, Gaussian

import pair_halo.torch as halo


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, metavar="OUT.pt2")
    parser.add_argument("--undeclared", action="store_true", help="see validation fail")
    arguments = parser.parse_args()
    declarations = [] if arguments.undeclared else DECLARATIONS
    try:
        report = halo.export(
            Gaussian(), arguments.output, cutoff=CUTOFF, elements=["Si"], declarations=declarations
        )
    except halo.ValidationError as error:
        raise SystemExit(error) from None
    print(report)


if __name__ == "__main__":
    main()
