"""Makes a stand-in for a trained ensemble: copies of one model, with noise on their weights."""

import argparse
from pathlib import Path

import numpy as np

from pair_halo import model_file

MEMBERS = 4
NOISE = 0.01


def noisy_copies(single: model_file.ModelFile) -> model_file.ModelFile:
    rng = np.random.default_rng(1)
    (network,), (head,) = single.model["networks"], single.model["energy_heads"]
    model = single.model | {
        "members": MEMBERS,
        "networks": [network | {"member": member} for member in range(MEMBERS)],
        "energy_heads": [head | {"network": member} for member in range(MEMBERS)],
    }
    tensors = {}
    for member in range(MEMBERS):
        for name, tensor in single.tensors.items():
            scale = rng.normal(1, NOISE if name.endswith(".weights") else 0, tensor.shape)
            tensors[name.replace(".0.", f".{member}.", 1)] = (tensor * scale).astype(tensor.dtype)
    return model_file.ModelFile(model, tensors, {"note": "Noisy copies of one model; not trained"})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    model_file.write(arguments.output, noisy_copies(model_file.read(arguments.model)))
