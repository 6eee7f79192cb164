"""The weights that training starts from."""

from dataclasses import replace

import numpy as np

from pair_halo.model_file import Json, Tensors, prefixed
from pair_halo.training.model import coulomb
from pair_halo.training.model.invariants import kept_invariants
from pair_halo.training.model.network import Member
from pair_halo.training.model.shapes import Shape

_CUSP_REG = 0.1  # with much less, elastic constants depend on the strain
_LATER_SIZE = 0.3  # of V in later blocks, whose inputs add up over the neighbours
_CHARGE_PER_PAULING = 0.5
# Pauling's electronegativities in tenths, by period. They decide which elements start negative.
_PAULING = """
22 30
10 16 20 26 30 34 40 30
9 13 16 19 22 26 32 30
8 10 14 15 16 17 16 18 19 19 19 17 18 20 22 26 30 30
8 10 12 13 16 22 19 22 23 22 19 17 18 20 21 21 27 26
8 9 11 11 11 11 11 12 12 12 11 12 12 12 13 11 13 13 15 24 19 22 22 23 25 20 16 19 20 20 22 22
7 9 11 13 15 14 14 13
"""


def _sensitivities(bond: float, cutoff: float, count: int) -> Tensors:
    """From a short bond outward. Two broad ones lie inside, where narrow ones would memorise the
    few short pairs."""
    mu = np.geomspace(bond, 0.96 * cutoff, count - 2)
    sigma = 0.8 * mu / np.log(mu[1] / mu[0])
    mu, sigma = np.r_[0.57 * bond, 0.83 * bond, mu], np.r_[3.3 * bond, 6.2 * bond, sigma]
    return {"mu": mu, "sigma": sigma}


def _block(shape: Shape, inputs: int, is_first: bool, rng: np.random.Generator) -> Tensors:
    features, count = shape.features, shape.sensitivities

    def layer(name: str, width: int, spread: float) -> Tensors:
        weight = rng.normal(0, spread, (features, width))
        return {f"{name}.weight": weight, f"{name}.bias": np.zeros(features)}

    usual = 0.7 * features**-0.5
    spread = count**-0.5 * (1 if is_first else _LATER_SIZE * inputs**-0.5)
    own = {"weights": rng.normal(0, spread, (count, features, inputs))}
    own |= layer("self", inputs, 0.5 if is_first else usual) | layer("res", features, usual)
    if inputs != features:
        own["adjust.weight"] = rng.normal(0, 0.5, (features, inputs))
    if shape.reduction == "norms":
        own |= {f"{n}scales": rng.normal(0, 0.7, features) for n in ("vec", "quad")[: shape.l_max]}
    else:
        kept = len(kept_invariants(shape.l_max, shape.n_max))
        own["mixing"] = rng.normal(0, 0.5 * (kept * features) ** -0.5, (features, kept, features))
    tensors = prefixed("interaction", own)
    for k in range(shape.atom_layers):
        for name in ("base", "res"):
            tensors |= layer(f"atom_layers.{k}.{name}", features, usual)
    return tensors


def new_member(
    shape: Shape, cutoffs: list[float], bond: float, elements: int, rng: np.random.Generator
) -> Member:
    """`cutoffs` are those of the blocks, and `bond` is a short one of the frames."""
    reduction: Json = {"n_max": shape.n_max, "group_norm_eps": None}
    name = "HipHopnn"
    if shape.reduction == "norms":
        reduction = {"cusp_reg": _CUSP_REG if shape.l_max else 0.0}
        name = ("Hipnn", "HipnnVec", "HipnnQuad")[shape.l_max]
    block = {"radial": "inverse", "l_max": shape.l_max, "reduction": shape.reduction} | reduction
    block |= {"resnet": True, "atom_layers": shape.atom_layers}
    description = {
        "class": name,
        "element_inputs": list(range(elements)),
        "activation": {"kind": "softplus", "parameter": 1.0, "threshold": 20.0},
        "blocks": [{"cutoff": cutoff} | block for cutoff in cutoffs],
    }
    tensors: Tensors = {}
    for b, cutoff in enumerate(cutoffs):
        own = _block(shape, shape.features if b else elements, b == 0, rng)
        own |= prefixed("interaction", _sensitivities(bond, cutoff, shape.sensitivities))
        head = {"weight": rng.normal(0, 0.7 * shape.features**-0.5, shape.features) / (1 + 2 * b)}
        tensors |= prefixed(f"blocks.{b}", own)
        tensors |= prefixed(f"energy.blocks.{b}", head | {"bias": np.zeros(1)})
    tensors = {name: values.astype(np.float32) for name, values in tensors.items()}
    return Member(description, tensors, np.zeros(elements))


def with_charges(member: Member, numbers: list[int], counts: np.ndarray) -> Member:
    """Adds a Coulomb term if there is none. Its charges start neutral for these `counts` of the
    elements, and not at zero, where the energy has no slope by them."""
    if member.coulomb_constant is not None:
        return member
    pulls = np.array(_PAULING.split(), float).take(np.array(numbers) - 1, mode="clip") / 10
    offsets = np.zeros(member.tensors["blocks.0.interaction.weights"].shape[2], np.float32)
    charges = _CHARGE_PER_PAULING * (np.average(pulls, weights=counts) - pulls)
    offsets[member.description["element_inputs"]] = charges
    head = {
        name.replace("energy", "charge", 1): 0.01 * values
        for name, values in member.tensors.items()
        if name.startswith("energy")
    }
    tensors = member.tensors | head | {"charge.offset": offsets}
    return replace(member, tensors=tensors, coulomb_constant=coulomb.CONSTANT)
